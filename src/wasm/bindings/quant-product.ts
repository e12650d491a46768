// 8-bit matrix products and convolutions.

import { ITEM_SIZE } from "../../core/dtype.js";
import {
  broadcastStrides,
  channelsLastStrides,
  contiguousStrides,
  hasStrides,
  isContiguous,
  isDense,
  mergeDims,
} from "../../core/layout.js";
import type { Node } from "../../core/op.js";
import { numel, sameShape } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import type { ConvGeometry } from "../../ops/conv-geometry.js";
import {
  type CodeProductAttrs,
  type CodeProductInputs,
  quantizedConvOp,
  quantizedMatmulOp,
} from "../../ops/quantized/product.js";
import * as kernels from "../generated/kernels.js";
import { isFullByteDot } from "../int8-dot.js";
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
const TILE_ROWS = 72;

/** The micro-kernels take 3 or 4 rows at a time. */
const ROW_UNIT = 12;

/** Short rows come in greater numbers, as many as stay in the first-level cache, to pay for setting up each panel. */
const SHORT_ROW_BYTES = 16 * 1024;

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

type PanelSize = Pick<kernels.PackCodesArgs, "panelBytes" | "stepsBytes">;

/** The saturating dot's table of steps holds depths in 16 bits. */
const MOST_SORTED_DEPTH = 2 ** 16;

function panelSizeOf({ settings }: Steps, depth: number): PanelSize {
  const count = Math.ceil(depth / 4);
  const stepsBytes = 4 * CODE_PANEL_COLUMNS * count;
  const tableBytes = settings.int8Dot === DotKind.Saturating ? roundUp(4 + 2 * count, 16) : 0;
  return { stepsBytes, panelBytes: kernels.CODE_PANEL_HEADER + stepsBytes + tableBytes };
}

function packWeights(steps: Steps, weight: Value, matrices: WeightMatrices, size: PanelSize): Pointer {
  const panels = Math.ceil(matrices.columns / CODE_PANEL_COLUMNS);
  const launch = { tiles: matrices.count * panels, work: 4 * weight.numel, scratch: size.stepsBytes };
  const signed = weight.dtype === "int8";
  const args = { ...matrices, ...size, signed, panels };
  const { int8Dot } = steps.settings;
  const canSort = isDense(weight) && matrices.taps * matrices.channels <= MOST_SORTED_DEPTH;
  const dot = int8Dot === DotKind.Saturating && !canSort ? DotKind.Wide : int8Dot;
  return steps.prepared({
    key: `codes ${Object.values(args)}`,
    sources: [weight],
    bytes: kernels.PACKED_CODES_HEADER + launch.tiles * size.panelBytes,
    fill(own, target) {
      const source = own.at(weight);
      kernels.chooseDot(own, { tiles: 1, work: 0 }, { source, signed, count: weight.numel, dot, target });
      kernels.packCodes(own, launch, { ...args, source, target, reverse: false });
    },
    restore: (own, target, source) => kernels.packCodes(own, launch, { ...args, source, target, reverse: true }),
  });
}

function panelsInTile({ settings }: Steps, panels: number, work: number, panelWork: number): number {
  return evenBlock(panels, Math.max(tileWork(settings, work) / panelWork, LEAST_TILE_PANELS), 1);
}

function planGemm(
  steps: Steps,
  node: ProductNode,
  [input, weight]: readonly [Value, Value],
  matrices: WeightMatrices,
  layout: RowLayout,
): [Launch, kernels.CodeGemmArgs] {
  const { count, columns } = matrices;
  const depth = matrices.taps * matrices.channels;
  const panels = Math.ceil(columns / CODE_PANEL_COLUMNS);
  const size = panelSizeOf(steps, depth);
  // The spare vector takes what a loose copy spills, and keeps rows from sharing a cache set.
  const scratchRowStride = roundUp(depth, 16) * (isFullByteDot(steps.settings.int8Dot) ? 1 : 2) + 16;
  const wantedRows = Math.max(
    Math.min(TILE_ROWS, TILE_ROW_BYTES / scratchRowStride),
    SHORT_ROW_BYTES / scratchRowStride,
  );
  const tileRows = evenBlock(layout.rows, Math.min(wantedRows, kernels.CODE_TILE_ROWS), ROW_UNIT);
  // Finishing a sum costs as much as some 24 of its terms.
  const sumWork = (depth + 24) * PRODUCT_WORK;
  const work = count * (layout.rows + 1) * columns * sumWork;
  const tilePanels = panelsInTile(steps, panels, work, tileRows * CODE_PANEL_COLUMNS * sumWork);
  const itemSize = ITEM_SIZE[node.outputs[0].dtype];
  return [
    {
      tiles: count * Math.ceil(layout.rows / tileRows) * Math.ceil(panels / tilePanels),
      work,
      scratch: kernels.CODE_GEMM_SCRATCH + tileRows * scratchRowStride,
    },
    {
      ...productArgs(steps, node, input, packWeights(steps, weight, matrices, size)),
      ...layout,
      outRowStride: layout.outRowStride * itemSize,
      outItemStride: layout.outItemStride * itemSize,
      weightItemStride: panels * size.panelBytes,
      wideZeros: node.inputs[2]?.dtype === "int32",
      depth,
      columns,
      tileRows,
      tilePanels,
      ...size,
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

function channelsLast(steps: Steps, x: Value): Value {
  const [items, channels] = x.shape;
  const strides = channelsLastStrides(x.shape);
  if (channels > 4 || !isContiguous(x) || hasStrides(x, strides) || x.numel === 0) return steps.arranged(x, strides);
  const pixels = steps.temporary({ dtype: x.dtype, shape: x.shape, strides });
  const args = { planes: steps.at(x), channels, pixels: numel(x.shape.slice(2)), out: steps.at(pixels) };
  kernels.interleaveCodes(steps, { tiles: items, work: 4 * x.numel, scratch: 16 }, args);
  return pixels;
}

function prepareConv(steps: Steps, node: ProductNode<ConvGeometry>): void {
  const [x, weight] = node.inputs;
  const { groups, stride, padBefore, padAfter } = node.attrs;
  const input = channelsLast(steps, x);
  const filters = steps.arranged(weight, contiguousStrides(weight.shape));
  const [filterCount, channels] = weight.shape;
  if (channels === 1 && groups === filterCount && groups > 1) {
    prepareDepthwise(steps, node, input, filters);
    return;
  }
  if (suitsWinograd(steps, node)) {
    prepareWinograd(steps, node, input, filters);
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
      const args = { ...centredFilters(own, filters, zero), channels, taps, target };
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

/** Fewer channels do not pay for the transforms, and fewer patches not for weights that are 3.6 times as large. */
const LEAST_WINOGRAD_CHANNELS = 16;
const LEAST_WINOGRAD_PATCHES = 32;

function patchesOf({ shape: [items, , height, width] }: Value): number {
  return items * Math.ceil(height / 2) * Math.ceil(width / 2);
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
    outputs[0].shape.slice(2).every((size) => size > 1) &&
    patchesOf(outputs[0]) >= LEAST_WINOGRAD_PATCHES
  );
}

/** Filters that are packed with their zero points taken off, by one of these kernels. */
function centredFilters(steps: Steps, filters: Value, zero: Value | undefined) {
  const source = { source: steps.at(filters), signed: filters.dtype === "int8" };
  return { ...source, zero: rowMajor(steps, zero), zeroPerChannel: zero !== undefined && zero.numel > 1 };
}

function prepareWinograd(steps: Steps, node: ProductNode<ConvGeometry>, input: Value, weight: Value): void {
  const { CODE_POINTS, CODE_TILE_PATCHES } = kernels;
  const zero = node.inputs[3];
  const [filters, channels] = weight.shape;
  const panels = filters / CODE_PANEL_COLUMNS;
  const weights = steps.prepared({
    key: "winograd codes",
    sources: zero ? [weight, zero] : [weight],
    bytes: 2 * CODE_POINTS * filters * channels,
    fill(own, target) {
      const launch = { tiles: panels, work: 16 * weight.numel, scratch: 32 };
      kernels.packWinogradCodes(own, launch, { ...centredFilters(own, weight, zero), channels, target });
    },
  });
  const patches = patchesOf(node.outputs[0]);
  const patchBytes = 2 * CODE_POINTS * channels;
  const tilePatches = evenBlock(patches, Math.min(CODE_TILE_PATCHES, (2 * TILE_ROW_BYTES) / patchBytes), 4);
  const panelWork = CODE_POINTS * CODE_PANEL_COLUMNS * channels * PRODUCT_WORK;
  const work = patches * panels * panelWork;
  const tilePanels = panelsInTile(steps, panels, work, tilePatches * panelWork);
  // A cache line more, so that the points of a patch fall in different sets.
  const pointsPlane = roundUp(2 * channels * tilePatches, 128) + 64;
  kernels.codeWinograd(
    steps,
    {
      tiles: Math.ceil(patches / tilePatches) * Math.ceil(panels / tilePanels),
      work,
      scratch: kernels.CODE_WINOGRAD_SCRATCH + roundUp(channels, 16) + CODE_POINTS * pointsPlane,
    },
    {
      ...productArgs(steps, node, input, weights),
      slides: steps.table(slidesOf(node).flat()),
      channels,
      filters,
      patches,
      tilePatches,
      tilePanels,
      pointsPlane,
    },
  );
}

export const codeProductBindings: readonly Binding[] = [
  /* @__PURE__ */ bind(quantizedMatmulOp, { prepare: prepareMatmul }),
  /* @__PURE__ */ bind(quantizedConvOp, { supports: ([x]) => x.rank <= 4, prepare: prepareConv }),
];
