// 8-bit matrix products and convolutions.

import { ITEM_SIZE } from "../../core/dtype.js";
import { broadcastStrides, channelsLastStrides, contiguousStrides, mergeDims } from "../../core/layout.js";
import type { Node } from "../../core/op.js";
import { numel } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import type { ConvGeometry } from "../../ops/conv-geometry.js";
import {
  type CodeProductAttrs,
  type CodeProductInputs,
  quantizedConvOp,
  quantizedMatmulOp,
} from "../../ops/quantized/product.js";
import * as kernels from "../generated/kernels.js";
import type { Launch, Pointer } from "../step-code.js";
import { type Binding, bind, type Steps } from "../steps.js";
import { evenBlock, roundUp } from "./products/loops.js";
import { tileWork } from "./products/tiling.js";

const { CODE_PANEL_COLUMNS, DotKind, SumOutput } = kernels;

type ProductNode<Attrs = unknown> = Node<CodeProductInputs, CodeProductAttrs & Attrs>;

/** What the kernels' arguments have in common. */
type ProductArgs = Pick<kernels.CodeGemmArgs, keyof kernels.CodeGemmArgs & keyof kernels.CodeDepthwiseArgs>;

/** Matrices of weights, as strides on one value. */
type WeightMatrices = Pick<
  kernels.PackCodesArgs,
  "matrixStride" | "columns" | "columnStride" | "taps" | "tapStride" | "channels" | "channelStride"
> & { readonly count: number };

/** Where the rows of each item are read and written. Strides count elements. */
type RowLayout = Pick<
  kernels.CodeGemmArgs,
  "rows" | "inputRowStride" | "inputItemStride" | "outRowStride" | "outItemStride" | "columnItemStride"
>;

/** The most that a tile's rows take, so that they stay in the second-level cache while the panels pass. */
const TILE_ROW_BYTES = 256 * 1024;
const TILE_ROWS = 64;

/** A product of codes costs about a quarter of what one of floats does, which counts as two operations. */
const PRODUCT_WORK = 0.5;
const DEPTHWISE_PRODUCT_WORK = 4;

/** Each tile gathers or converts its rows anew, which this many panels make up for. */
const LEAST_TILE_PANELS = 8;

export function rowMajor(steps: Steps, value: Value | undefined): Pointer | undefined {
  return value && steps.at(steps.arranged(value, contiguousStrides(value.shape)));
}

function productArgs(steps: Steps, node: ProductNode, input: Value, weights: Pointer): ProductArgs {
  const [, weight, inputZero, weightZero, bias, scale, shift, outZero] = node.inputs;
  const { range } = node.attrs;
  const [out] = node.outputs;
  return {
    input: steps.at(input),
    inputZero: steps.at(inputZero),
    inputSigned: input.dtype === "int8",
    weights,
    weightZero: rowMajor(steps, weightZero),
    weightZeroPerColumn: weightZero !== undefined && weightZero.numel > 1,
    weightSigned: weight.dtype === "int8",
    bias: rowMajor(steps, bias),
    scale: rowMajor(steps, scale),
    scalePerColumn: scale !== undefined && scale.numel > 1,
    shift: rowMajor(steps, shift),
    output: range ? SumOutput.Codes : scale ? SumOutput.Floats : SumOutput.Integers,
    out: steps.at(out),
    outZero: steps.at(outZero),
    outSigned: out.dtype === "int8",
    least: range?.least ?? 0,
    most: range?.most ?? 0,
  };
}

function packWeights(steps: Steps, weight: Value, matrices: WeightMatrices, panelBytes: number): Pointer {
  const panels = Math.ceil(matrices.columns / CODE_PANEL_COLUMNS);
  const laneDepth = steps.settings.int8Dot === DotKind.Wide ? 2 : 4;
  const launch = { tiles: matrices.count * panels, work: 4 * weight.numel };
  const args = { ...matrices, signed: weight.dtype === "int8", laneDepth, panels, panelBytes };
  return steps.prepared({
    key: `codes ${Object.values(args)}`,
    sources: [weight],
    bytes: launch.tiles * panelBytes,
    fill: (own, target) => kernels.packCodes(own, launch, { ...args, source: own.at(weight), target, reverse: false }),
    restore: (own, target, source) => kernels.packCodes(own, launch, { ...args, source, target, reverse: true }),
  });
}

function planGemm(
  steps: Steps,
  node: ProductNode,
  [input, weight]: readonly [Value, Value],
  matrices: WeightMatrices,
  layout: RowLayout,
): [Launch, kernels.CodeGemmArgs] {
  const { count, columns } = matrices;
  const dot: kernels.DotKind = steps.settings.int8Dot;
  const depth = matrices.taps * matrices.channels;
  const panels = Math.ceil(columns / CODE_PANEL_COLUMNS);
  const panelBytes = kernels.CODE_PANEL_HEADER + CODE_PANEL_COLUMNS * roundUp(Math.max(depth, 1), 4);
  // The spare vector takes what a loose copy spills, and keeps rows from sharing a cache set.
  const scratchRowStride = roundUp(depth, 16) * (dot === DotKind.Wide ? 2 : 1) + 16;
  const tileRows = evenBlock(layout.rows, Math.min(TILE_ROWS, TILE_ROW_BYTES / scratchRowStride), 4);
  // Finishing a sum costs as much as some 24 of its terms.
  const sumWork = (depth + 24) * PRODUCT_WORK;
  const work = count * roundUp(layout.rows, 4) * columns * sumWork;
  const wantedPanels = tileWork(steps.settings, work) / (tileRows * CODE_PANEL_COLUMNS * sumWork);
  const tilePanels = evenBlock(panels, Math.max(wantedPanels, LEAST_TILE_PANELS), 1);
  const itemSize = ITEM_SIZE[node.outputs[0].dtype];
  return [
    {
      tiles: count * Math.ceil(layout.rows / tileRows) * Math.ceil(panels / tilePanels),
      work,
      scratch: kernels.CODE_GEMM_SCRATCH + tileRows * scratchRowStride,
    },
    {
      ...productArgs(steps, node, input, packWeights(steps, weight, matrices, panelBytes)),
      ...layout,
      outRowStride: layout.outRowStride * itemSize,
      outItemStride: layout.outItemStride * itemSize,
      weightItemStride: panels * panelBytes,
      dot,
      wideZeros: node.inputs[2]?.dtype === "int32",
      depth,
      columns,
      tileRows,
      tilePanels,
      panelBytes,
      scratchRowStride,
    },
  ];
}

/** `matrices` broadcast to `batch`, with one stride from each to the next. It copies only if they have no such stride. */
function batched(steps: Steps, matrices: Value, batch: readonly number[]): [Value, number] {
  const shape = [...batch, ...matrices.shape.slice(-2)];
  const strides = broadcastStrides(matrices, shape);
  const [runs] = mergeDims(batch, [strides]).strides;
  if (runs.length <= 1) return [matrices, runs[0] ?? 0];
  const copy = steps.temporary({ dtype: matrices.dtype, shape });
  steps.copy(matrices, copy);
  return [copy, numel(shape.slice(-2))];
}

function prepareMatmul(steps: Steps, node: ProductNode): void {
  const [a, b] = node.inputs;
  const { shape } = node.outputs[0];
  const [depth, columns] = b.shape.slice(-2);
  // Against one matrix, the whole batch is one list of rows.
  const batch = numel(b.shape.slice(0, -2)) === 1 ? undefined : shape.slice(0, -2);
  const rowsInOrder = steps.arranged(a, contiguousStrides(a.shape));
  const [input, inputItemStride] = batch ? batched(steps, rowsInOrder, batch) : [rowsInOrder, 0];
  const [weight, matrixStride] = batch ? batched(steps, b, batch) : [b, 0];
  const count = numel(batch ?? []);
  const rows = numel(shape.slice(0, -1)) / count;
  const [channelStride, columnStride] = weight.strides.slice(-2);
  const [launch, args] = planGemm(
    steps,
    node,
    [input, weight],
    { count, matrixStride, columns, columnStride, taps: 1, tapStride: 0, channels: depth, channelStride },
    {
      rows,
      inputRowStride: depth,
      inputItemStride,
      outRowStride: columns,
      outItemStride: rows * columns,
      columnItemStride: 0,
    },
  );
  kernels.codeGemm(steps, launch, args);
}

/** Two `Slide`s. One spatial dimension is the width of an image that is one pixel high. */
function slidesOf({ inputs: [x, weight], outputs: [out], attrs }: ProductNode<ConvGeometry>): number[][] {
  const slides = attrs.stride.map((stride, dim) => {
    const sizes = [x, out, weight].map(({ shape }) => shape[2 + dim]);
    return [...sizes, stride, attrs.dilation[dim], attrs.padBefore[dim]];
  });
  return slides.length === 1 ? [[1, 1, 1, 1, 1, 0], ...slides] : slides;
}

function prepareConv(steps: Steps, node: ProductNode<ConvGeometry>): void {
  const [x, weight] = node.inputs;
  const { groups, stride, padBefore, padAfter } = node.attrs;
  const input = steps.arranged(x, channelsLastStrides(x.shape));
  const filters = steps.arranged(weight, contiguousStrides(weight.shape));
  const [filterCount, channels] = weight.shape;
  if (channels === 1 && groups === filterCount && groups > 1) {
    prepareDepthwise(steps, node, input, filters);
    return;
  }
  const taps = numel(weight.shape.slice(2));
  const columns = filterCount / groups;
  const columnStride = channels * taps;
  const matrixStride = columns * columnStride;
  const [launch, args] = planGemm(
    steps,
    node,
    [input, filters],
    { count: groups, matrixStride, columns, columnStride, taps, tapStride: 1, channels, channelStride: taps },
    {
      rows: node.outputs[0].numel / filterCount,
      inputRowStride: x.shape[1],
      inputItemStride: channels,
      outRowStride: filterCount,
      outItemStride: columns,
      columnItemStride: columns,
    },
  );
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
      const source = { source: own.at(filters), signed: filters.dtype === "int8", channels, taps };
      const zeros = { zero: rowMajor(own, zero), zeroPerChannel: zero !== undefined && zero.numel > 1 };
      kernels.packDepthwiseCodes(own, { tiles: blocks, work: filters.numel }, { ...source, ...zeros, target });
    },
  });
  const [inputWidth, width] = [input, out].map(({ shape }) => shape[shape.length - 1]);
  const lines = out.numel / channels / width;
  const work = out.numel * taps * DEPTHWISE_PRODUCT_WORK;
  const tileLines = evenBlock(lines, (lines * tileWork(steps.settings, work)) / work, 1);
  const scratch = kernels.ENCODER_BYTES + blocks * 128 + 4 * (taps + 1) + channels * (inputWidth + 1) + 32;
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

export const codeProductBindings: readonly Binding[] = [
  /* @__PURE__ */ bind(quantizedMatmulOp, { prepare: prepareMatmul }),
  /* @__PURE__ */ bind(quantizedConvOp, { supports: ([x]) => x.rank <= 4, prepare: prepareConv }),
];
