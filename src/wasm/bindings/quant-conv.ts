// 8-bit convolutions: as a product, depthwise, or by Winograd's algorithm.

import { channelsLastStrides, contiguousStrides, hasStrides, isContiguous } from "../../core/layout.js";
import { numel, sameShape } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import type { ConvGeometry } from "../../ops/conv-geometry.js";
import { quantizedAddOp } from "../../ops/quantized/combine.js";
import { quantizedConvOp, sumInputsOf } from "../../ops/quantized/product.js";
import * as kernels from "../generated/kernels.js";
import { isFullByteDot } from "../int8-dot.js";
import { type Binding, bind, type Steps } from "../steps.js";
import { evenBlock, inOddCacheLines, roundUp } from "./products/loops.js";
import { tileWork } from "./products/tiling.js";
import {
  PRODUCT_WORK,
  type ProductNode,
  packWeights,
  panelBytesOf,
  panelsInTile,
  planGemm,
  productArgs,
  rowMajor,
  TILE_ROW_BYTES,
  type WeightMatrices,
} from "./quant-product.js";

const { CODE_PANEL_COLUMNS, CODE_POINTS } = kernels;

/** In floating-point operations, as `PRODUCT_WORK` is. */
const DEPTHWISE_PRODUCT_WORK = 4;

/** Two `Slide`s. One spatial dimension is the width of an image that is one pixel high. */
function slidesOf({ inputs: [x, weight], outputs: [out], attrs }: ProductNode<ConvGeometry>): number[][] {
  const slides = attrs.stride.map((stride, dim) => {
    const sizes = [x, out, weight].map(({ shape }) => shape[2 + dim]);
    return [...sizes, stride, attrs.dilation[dim], attrs.padBefore[dim]];
  });
  return slides.length === 1 ? [[1, 1, 1, 1, 1, 0], ...slides] : slides;
}

function channelsLast(steps: Steps, x: Value): Value {
  const [items, channels] = x.shape;
  const strides = channelsLastStrides(x.shape);
  if (channels > 4 || !isContiguous(x) || hasStrides(x, strides) || x.numel === 0) return steps.arranged(x, strides);
  const pixels = steps.temporary({ dtype: x.dtype, shape: x.shape, strides });
  const args = { planes: steps.at(x), channels, pixels: numel(x.shape.slice(2)), out: steps.at(pixels) };
  kernels.interleaveCodes(steps, { tiles: items, work: 4 * x.numel, scratch: 16 }, args);
  return pixels;
}

/** A matrix for each group, of filters that are contiguous. */
function matricesOf({ shape: [filters, channels, ...kernel] }: Value, count: number): WeightMatrices {
  const taps = numel(kernel);
  const columns = filters / count;
  const columnStride = channels * taps;
  const matrixStride = columns * columnStride;
  return { count, matrixStride, columns, columnStride, taps, tapStride: 1, channels, channelStride: taps };
}

function prepareConv(steps: Steps, node: ProductNode<ConvGeometry>): void {
  const [x, weight] = node.inputs;
  const { groups, stride, padBefore, padAfter } = node.attrs;
  const input = channelsLast(steps, x);
  const filters = steps.arranged(weight, contiguousStrides(weight.shape));
  const [filterCount, channels] = weight.shape;
  const isDepthwise = channels === 1 && groups === filterCount && groups > 1;
  if (isDepthwise || suitsWinograd(steps, node)) {
    (isDepthwise ? prepareDepthwise : prepareWinograd)(steps, node, input, filters);
    // These kernels leave a sum to a step of its own, in place.
    const { inputs, outputs, attrs } = node;
    if (attrs.sumRange) steps.emit(quantizedAddOp, sumInputsOf(inputs, outputs[0]), attrs.sumRange, outputs);
    return;
  }
  const matrices = matricesOf(filters, groups);
  const { taps, columns } = matrices;
  const [launch, args] = planGemm(steps, node, [input, filters], matrices, {
    rows: node.outputs[0].numel / filterCount,
    inputRowStride: x.shape[1],
    inputItemStride: channels,
    outRowStride: filterCount,
    outItemStride: columns,
    columnItemStride: columns,
  });
  const isPointwise = taps === 1 && stride.every((step, dim) => step === 1 && !padBefore[dim] && !padAfter[dim]);
  if (isPointwise) kernels.codeGemm(steps, launch, args);
  else kernels.codeConv(steps, launch, { ...args, slides: steps.table(slidesOf(node).flat()) });
}

function prepareDepthwise(steps: Steps, node: ProductNode<ConvGeometry>, input: Value, filters: Value): void {
  const zero = node.inputs[3];
  const [out] = node.outputs;
  const channels = filters.shape[0];
  const taps = filters.numel / channels;
  const blocks = Math.ceil(channels / 16);
  const weights = steps.prepared({
    key: "depthwise codes",
    sources: zero ? [filters, zero] : [filters],
    bytes: blocks * (1 + Math.ceil(taps / 2)) * kernels.DEPTHWISE_PAIR_BYTES,
    fill(own, target) {
      const source = { source: own.at(filters), signed: filters.dtype === "int8" };
      const zeros = { zero: rowMajor(own, zero), zeroPerChannel: zero !== undefined && zero.numel > 1 };
      const args = { ...source, ...zeros, channels, taps, target };
      kernels.packDepthwiseCodes(own, { tiles: blocks, work: filters.numel }, args);
    },
  });
  const [inputWidth, width] = [input, out].map(({ shape }) => shape[shape.length - 1]);
  const lines = out.numel / channels / width;
  const work = out.numel * taps * DEPTHWISE_PRODUCT_WORK;
  const tileLines = evenBlock(lines, (lines * tileWork(steps.settings, work)) / work, 1);
  const scratch = kernels.ENCODER_BYTES + blocks * 192 + 4 * (taps + 1) + channels * (inputWidth + 1) + 64;
  kernels.codeDepthwise(
    steps,
    { tiles: Math.ceil(lines / tileLines), work, scratch },
    {
      ...productArgs(steps, node, input, weights),
      slides: steps.table(slidesOf(node).flat()),
      channels,
      lines,
      tileLines,
    },
  );
}

/** Four times the sum of more channels could overflow 32 bits. */
const MOST_WINOGRAD_CHANNELS = Math.floor(2 ** 29 / (9 * 255 * 255));

/** Fewer channels do not pay for the transforms. */
const LEAST_WINOGRAD_CHANNELS = 16;

/** Transforming the filters takes as long as multiplying them by this many patches. */
const FILTER_PATCHES = 2;

/** The time of a pixel's 9 direct products, in products of points. */
const DIRECT_PIXEL_COST = 5;

function patchesOf({ shape: [items, , ...sides] }: Value): number {
  return items * numel(sides.map((side) => Math.ceil(side / kernels.CODE_PATCH_OUTPUTS)));
}

/** Its points need the wide dot, and a dot of whole bytes is as fast without it. */
function suitsWinograd({ settings }: Steps, { inputs, outputs, attrs }: ProductNode<ConvGeometry>): boolean {
  const [filters, channels, ...kernel] = inputs[1].shape;
  return (
    settings.winograd &&
    !isFullByteDot(settings.int8Dot) &&
    sameShape(kernel, [3, 3]) &&
    [attrs.groups, ...attrs.stride, ...attrs.dilation].every((step) => step === 1) &&
    [filters, channels].every((count) => count % 8 === 0 && count >= LEAST_WINOGRAD_CHANNELS) &&
    channels <= MOST_WINOGRAD_CHANNELS &&
    CODE_POINTS * (patchesOf(outputs[0]) + FILTER_PATCHES) < (DIRECT_PIXEL_COST * outputs[0].numel) / filters
  );
}

function prepareWinograd(steps: Steps, node: ProductNode<ConvGeometry>, input: Value, weight: Value): void {
  const [filters, channels] = weight.shape;
  const panels = filters / CODE_PANEL_COLUMNS;
  const matrices = matricesOf(weight, 1);
  const patches = patchesOf(node.outputs[0]);
  const patchBytes = 2 * CODE_POINTS * channels;
  const tilePatches = evenBlock(patches, Math.min(kernels.CODE_TILE_PATCHES, (2 * TILE_ROW_BYTES) / patchBytes), 4);
  const panelWork = CODE_POINTS * CODE_PANEL_COLUMNS * channels * PRODUCT_WORK;
  const work = patches * panels * panelWork;
  const tilePanels = panelsInTile(steps, panels, work, tilePatches * panelWork);
  const patchPlane = inOddCacheLines(2 * channels * tilePatches);
  const filterPlane = inOddCacheLines(2 * channels * CODE_PANEL_COLUMNS);
  kernels.codeWinograd(
    steps,
    {
      tiles: Math.ceil(patches / tilePatches) * Math.ceil(panels / tilePanels),
      work,
      scratch: kernels.CODE_WINOGRAD_SCRATCH + roundUp(channels, 64) + CODE_POINTS * (patchPlane + filterPlane),
    },
    {
      ...productArgs(steps, node, input, packWeights(steps, weight, matrices)),
      slides: steps.table(slidesOf(node).flat()),
      channels,
      filters,
      patches,
      tilePatches,
      tilePanels,
      panelBytes: panelBytesOf(matrices),
      patchPlane,
      filterPlane,
    },
  );
}

export const codeConvBinding: Binding = /* @__PURE__ */ bind(quantizedConvOp, {
  supports: ([x]) => x.rank <= 4,
  prepare: prepareConv,
});
