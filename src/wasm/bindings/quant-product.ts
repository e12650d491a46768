// 8-bit matrix products, and the tiling and packing that convolutions share with them.

import { ITEM_SIZE } from "../../core/dtype.js";
import { broadcastStrides, contiguousStrides, isDense, mergeDims } from "../../core/layout.js";
import type { Node } from "../../core/op.js";
import { numel } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { type CodeProductAttrs, type CodeProductInputs, quantizedMatmulOp } from "../../ops/quantized/product.js";
import * as kernels from "../generated/kernels.js";
import { isFullByteDot } from "../int8-dot.js";
import type { Launch, Pointer } from "../step-code.js";
import { type Binding, bind, type Steps } from "../steps.js";
import { evenBlock, roundUp } from "./products/loops.js";
import { tileWork } from "./products/tiling.js";

const { CODE_PANEL_COLUMNS, DotKind, SumOutput } = kernels;

export type ProductNode<Attrs = unknown> = Node<CodeProductInputs, CodeProductAttrs & Attrs>;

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
export const TILE_ROW_BYTES = 256 * 1024;
const TILE_ROWS = 72;

/** The micro-kernels take 3 or 4 rows at a time. */
const ROW_UNIT = 12;

/** Short rows come in greater numbers, as many as stay in the first-level cache, to pay for setting up each panel. */
const SHORT_ROW_BYTES = 16 * 1024;

/** A product of codes costs about a quarter of what one of floats does, which counts as two operations. */
export const PRODUCT_WORK = 0.5;

/** Each tile gathers or converts its rows anew, which this many panels make up for. */
const LEAST_TILE_PANELS = 8;

export function rowMajor(steps: Steps, value: Value | undefined): Pointer | undefined {
  return value && steps.at(steps.arranged(value, contiguousStrides(value.shape)));
}

export function productArgs(steps: Steps, node: ProductNode, input: Value, weights: Pointer): ProductArgs {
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

/** What follows a panel's steps: the saturating dot's table of them, or the signed dot's flag. */
function trailerBytes(dot: kernels.DotKind, stepCount: number): number {
  if (dot === DotKind.Saturating) return roundUp(4 + 2 * stepCount, 16);
  return dot === DotKind.Signed ? 16 : 0;
}

function panelSizeOf({ settings }: Steps, depth: number): PanelSize {
  const count = Math.ceil(depth / 4);
  const stepsBytes = 4 * CODE_PANEL_COLUMNS * count;
  return { stepsBytes, panelBytes: kernels.CODE_PANEL_HEADER + stepsBytes + trailerBytes(settings.int8Dot, count) };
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

export function panelsInTile({ settings }: Steps, panels: number, work: number, panelWork: number): number {
  return evenBlock(panels, Math.max(tileWork(settings, work) / panelWork, LEAST_TILE_PANELS), 1);
}

export function planGemm(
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

export const codeMatmulBinding: Binding = /* @__PURE__ */ bind(quantizedMatmulOp, { prepare: prepareMatmul });
