// 8-bit matrix products, and the tiling and packing that convolutions share with them.

import { ITEM_SIZE } from "../../core/dtype.js";
import { broadcastStrides, contiguousStrides, mergeDims } from "../../core/layout.js";
import type { Node } from "../../core/op.js";
import { numel } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import type { CodeSumInputs } from "../../ops/quantized/combine.js";
import type { CodeRange } from "../../ops/quantized/convert.js";
import {
  type CodeProductAttrs,
  type CodeProductInputs,
  quantizedMatmulOp,
  sumInputsOf,
} from "../../ops/quantized/product.js";
import * as kernels from "../generated/kernels.js";
import type { Launch, Pointer } from "../step-code.js";
import { type Binding, bind, type Steps } from "../steps.js";
import { evenBlock, roundUp } from "./products/loops.js";
import { tileWork } from "./products/tiling.js";

const { CODE_PANEL_COLUMNS, DotKind, SumOutput } = kernels;

export type ProductNode<Attrs = unknown> = Node<CodeProductInputs, CodeProductAttrs & Attrs>;

/** What the kernels' arguments have in common. */
type ProductArgs = Pick<kernels.CodeGemmArgs, keyof kernels.CodeGemmArgs & keyof kernels.CodeDepthwiseArgs>;

type SumArgs = Omit<kernels.AddCodesArgs, "count">;

/** Matrices of weights, as strides on one value. */
export type WeightMatrices = Pick<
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
const TILE_ROWS = 128;

/** Short rows come in greater numbers, as many as stay in the first-level cache, to pay for setting up each panel. */
const SHORT_ROW_BYTES = 16 * 1024;

/** A product of codes costs about a quarter of what one of floats does, which counts as two operations. */
export const PRODUCT_WORK = 0.5;

/** Each tile gathers or converts its rows anew, which this many panels make up for. */
const LEAST_TILE_PANELS = 8;

export function rowMajor(steps: Steps, value: Value | undefined): Pointer | undefined {
  return value && steps.at(steps.arranged(value, contiguousStrides(value.shape)));
}

const NO_SUM: Omit<SumArgs, "out"> = {
  a: undefined,
  aRatio: undefined,
  aZero: undefined,
  aSigned: false,
  b: undefined,
  bRatio: undefined,
  bZero: undefined,
  bSigned: false,
  sumZero: undefined,
  sumSigned: false,
  sumLeast: 0,
  sumMost: 0,
};

export function sumArgs(steps: Steps, inputs: CodeSumInputs, range: CodeRange, out: Value): SumArgs {
  const [a, aRatio, aZero, b, bRatio, bZero, sumZero] = inputs;
  return {
    a: steps.at(steps.arranged(a, out.strides)),
    aRatio: steps.at(aRatio),
    aZero: steps.at(aZero),
    aSigned: a.dtype === "int8",
    b: steps.at(steps.arranged(b, out.strides)),
    bRatio: steps.at(bRatio),
    bZero: steps.at(bZero),
    bSigned: b.dtype === "int8",
    out: steps.at(out),
    sumZero: steps.at(sumZero),
    sumSigned: range.dtype === "int8",
    sumLeast: range.least,
    sumMost: range.most,
  };
}

export function productArgs(steps: Steps, node: ProductNode, input: Value, weights: Pointer): ProductArgs {
  const [, weight, inputZero, weightZero, bias, scale, shift, outZero] = node.inputs;
  const { range } = node.attrs;
  const [out] = node.outputs;
  return {
    ...NO_SUM,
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

export function panelBytesOf({ taps, channels }: WeightMatrices): number {
  return kernels.CODE_PANEL_HEADER + CODE_PANEL_COLUMNS * roundUp(taps * channels, 4);
}

export function packWeights(steps: Steps, weight: Value, matrices: WeightMatrices): Pointer {
  const panelBytes = panelBytesOf(matrices);
  const panels = Math.ceil(matrices.columns / CODE_PANEL_COLUMNS);
  const scratch = CODE_PANEL_COLUMNS * roundUp(matrices.taps * matrices.channels, 16);
  const launch = { tiles: matrices.count * panels, work: 4 * weight.numel, scratch };
  const args = { ...matrices, signed: weight.dtype === "int8", panels, panelBytes };
  return steps.prepared({
    key: `codes ${Object.values(args)}`,
    sources: [weight],
    bytes: launch.tiles * panelBytes,
    fill: (own, target) => kernels.packCodes(own, launch, { ...args, source: own.at(weight), target, reverse: false }),
    restore: (own, target, source) => kernels.packCodes(own, launch, { ...args, source, target, reverse: true }),
  });
}

/** Taking rows apart for the narrow dot costs about as much as one panel's products. */
const LEAST_NARROW_PANELS = 3;

function dotFor({ settings: { int8Dot } }: Steps, depth: number, panels: number): kernels.DotKind {
  const suitsNarrow = depth > 0 && panels >= LEAST_NARROW_PANELS;
  return int8Dot === DotKind.Narrow && !suitsNarrow ? DotKind.Wide : int8Dot;
}

export function panelsInTile({ settings }: Steps, panels: number, work: number, panelWork: number): number {
  return evenBlock(panels, Math.max(tileWork(settings, work) / panelWork, LEAST_TILE_PANELS), 2);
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
  const panelBytes = panelBytesOf(matrices);
  // The spare vector takes what a loose copy spills, and keeps rows from sharing a cache set.
  const scratchRowStride = roundUp(depth, 16) + 16;
  const wantedRows = Math.max(
    Math.min(TILE_ROWS, TILE_ROW_BYTES / scratchRowStride),
    SHORT_ROW_BYTES / scratchRowStride,
  );
  const tileRows = evenBlock(layout.rows, Math.min(wantedRows, kernels.CODE_TILE_ROWS), kernels.CODE_GROUP_ROWS);
  // Finishing a sum costs as much as some 24 of its terms.
  const sumWork = (depth + 24) * PRODUCT_WORK;
  const work = count * (layout.rows + 1) * columns * sumWork;
  const tilePanels = panelsInTile(steps, panels, work, tileRows * CODE_PANEL_COLUMNS * sumWork);
  const [out] = node.outputs;
  const { sumRange } = node.attrs;
  const itemSize = ITEM_SIZE[out.dtype];
  return [
    {
      tiles: count * Math.ceil(layout.rows / tileRows) * Math.ceil(panels / tilePanels),
      work,
      scratch: kernels.CODE_GEMM_SCRATCH + 3 * tileRows * scratchRowStride + 2 * panelBytes,
    },
    {
      ...productArgs(steps, node, input, packWeights(steps, weight, matrices)),
      ...(sumRange && sumArgs(steps, sumInputsOf(node.inputs, out), sumRange, out)),
      ...layout,
      outRowStride: layout.outRowStride * itemSize,
      outItemStride: layout.outItemStride * itemSize,
      weightItemStride: panels * panelBytes,
      wideZeros: node.inputs[2]?.dtype === "int32",
      dot: dotFor(steps, depth, panels),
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

export const codeMatmulBinding: Binding = /* @__PURE__ */ bind(quantizedMatmulOp, { prepare: prepareMatmul });
