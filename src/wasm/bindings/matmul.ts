import { broadcastStrides, contiguousStrides } from "../../core/layout.js";
import type { Node } from "../../core/op.js";
import { numel, type Shape } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import type { EpilogueAttrs, ProductInputs } from "../../ops/epilogue.js";
import { matmulOp } from "../../ops/matmul.js";
import * as kernels from "../generated/kernels.js";
import type { Pointer } from "../step-code.js";
import { type Binding, bind, type Steps } from "../steps.js";
import { type Epilogue, epilogueOf, windowOn } from "./products/epilogue.js";
import { gemm, pack, packed, packedBytes, packedSize } from "./products/gemm.js";
import {
  batchTable,
  DOUBLE,
  evenBlock,
  FLOAT,
  type Loops,
  loop,
  loopsOf,
  nested,
  ONCE,
  roundUp,
  type Strided,
} from "./products/loops.js";
import { productWork, tileWork } from "./products/tiling.js";

/** Up to this many rows, reading B where it lies beats packing it first. */
export const SKINNY_ROWS = 8;

/** The floats of a skinny tile's sums, which stay in L1. */
const SKINNY_SUMS = 4096;

function prepareMatmul(steps: Steps, node: Node<ProductInputs, EpilogueAttrs>): void {
  let [a, b] = node.inputs;
  if (a.dtype === "float64") {
    multiplyDoubles(steps, a, b, node.outputs[0]);
    return;
  }
  const epilogue = epilogueOf(steps, node);
  // One column is the transpose of one row, and the two lie alike in memory.
  if (b.shape[b.rank - 1] === 1 && !epilogue.scale && !epilogue.bias) [a, b] = [transposed(b), transposed(a)];

  const batch = node.outputs[0].shape.slice(0, -2);
  const isShared = numel(b.shape.slice(0, -2)) === 1;
  const rows = a.shape[a.rank - 2] * (isShared ? numel(batch) : 1);
  const readsInPlace = rows <= SKINNY_ROWS && !steps.isStable(b) && b.strides.slice(-2).includes(1);
  if (readsInPlace) multiplySkinny(steps, a, b, isShared ? [] : batch, rows, epilogue);
  else multiplyPacked(steps, a, b, batch, isShared, epilogue);
}

/** When all the items share B, their rows make one tall product. */
function multiplyPacked(
  steps: Steps,
  left: Value,
  b: Value,
  batch: Shape,
  isShared: boolean,
  epilogue: Epilogue,
): void {
  const depth = b.shape[b.rank - 2];
  const columns = b.shape[b.rank - 1];
  // Strips can be copied from columns, but not across the items of a batch, and a lone row has no strip.
  const isByColumns = left.rank === 2 && left.shape[0] > 1 && left.strides[0] === 1 && left.strides[1] > 1;
  const a = isByColumns
    ? { shape: left.shape, strides: left.strides, pointer: steps.at(left) }
    : withContiguousRows(steps, left);
  const items = batchLoops(a, batch);
  const rows = loopsOf(a, -2, -1);
  const distinct = isShared ? ONCE : distinctMatrices(b);
  gemm(
    steps,
    {
      a: a.pointer,
      aLoops: { batch: isShared ? ONCE : items, rows: isShared ? nested(items, rows) : rows, depth: loop(depth, 1) },
      columnStride: isByColumns ? left.strides[1] : 0,
      panels: packed(steps, b, { batch: distinct, depth: loopsOf(b, -2, -1), columns: loopsOf(b, -1) }),
      panelBatch: isShared ? ONCE : batchLoops(stacked(distinct.sizes, depth, columns), batch),
      columns,
      grouped: false,
    },
    epilogue,
  );
}

/** The loops over a batch, in which a matrix that a stride of 0 repeats comes once. */
function distinctMatrices({ shape, strides }: Value): Loops {
  return { sizes: shape.slice(0, -2).map((size, dim) => (strides[dim] === 0 ? 1 : size)), strides };
}

/** How `pack` lays out a batch of matrices: one after another, each a whole number of panels wide. */
function stacked(batch: Shape, rows: number, columns: number): Strided {
  const shape = [...batch, rows, packedSize(1, columns)];
  return { shape, strides: contiguousStrides(shape) };
}

function withContiguousRows(steps: Steps, a: Value): Strided & { readonly pointer: Pointer } {
  const depth = a.shape[a.rank - 1];
  if (depth <= 1 || a.strides[a.rank - 1] === 1) return { shape: a.shape, strides: a.strides, pointer: steps.at(a) };
  const matrices = { batch: distinctMatrices(a), depth: loopsOf(a, -2, -1), columns: loopsOf(a, -1) };
  const pointer = steps.workspace(packedBytes(matrices));
  pack(steps, steps.at(a), matrices, pointer, "rows");
  const { shape, strides } = stacked(matrices.batch.sizes, a.shape[a.rank - 2], depth);
  return { shape, strides, pointer };
}

export function multiplySkinny(
  steps: Steps,
  left: Value,
  b: Value,
  batch: Shape,
  rows: number,
  epilogue: Epilogue,
): void {
  const a = steps.arranged(left, contiguousStrides(left.shape));
  const [depth, columns] = b.shape.slice(-2);
  const [depthStride, columnStride] = b.strides.slice(-2);
  // Memory is the limit, so even one row costs as much as the most.
  const work = productWork({ batch: numel(batch), rows: SKINNY_ROWS, depth, columns });
  const share = tileWork(steps.settings, work) / (2 * SKINNY_ROWS * depth);
  // Contiguous rows of B are read in long runs, for the sake of prefetching.
  const widest = Math.min(Math.max(share, depthStride === 1 ? 4 : 256), SKINNY_SUMS / rows);
  const tileColumns = evenBlock(columns, widest, 4);
  const sums = rows * tileColumns * (depth > kernels.SKINNY_DEPTH ? 2 : 1);
  kernels.skinnyGemm(
    steps,
    { tiles: numel(batch) * Math.ceil(columns / tileColumns), work, scratch: roundUp(sums * FLOAT, 64) },
    {
      ...epilogue,
      a: steps.at(a),
      aBatchLoops: batchTable(steps, batchLoops(a, batch)),
      aStride: depth * FLOAT,
      b: steps.at(b),
      bBatchLoops: batchTable(steps, batchLoops(b, batch)),
      depthStride: depthStride * FLOAT,
      columnStride: columnStride * FLOAT,
      rows,
      depth,
      columns,
      tileColumns,
    },
  );
}

function multiplyDoubles(steps: Steps, a: Value, b: Value, output: Value): void {
  const [batch, [rows, columns]] = [output.shape.slice(0, -2), output.shape.slice(-2)];
  const depth = a.shape[a.rank - 1];
  const [[aPitch, aStride], [bPitch, bStride]] = [a, b].map(({ strides }) => strides.slice(-2).map((n) => n * DOUBLE));
  // A table of loops counts in floats, and an element is two of them.
  const items = ({ shape, strides }: Value): Pointer | undefined =>
    batchTable(steps, batchLoops({ shape, strides: strides.map((stride) => 2 * stride) }, batch));
  const blocks = Math.ceil(rows / kernels.DOUBLE_TILE_ROWS) * Math.ceil(columns / kernels.DOUBLE_TILE_COLUMNS);
  kernels.doubleGemm(
    steps,
    { tiles: numel(batch) * blocks, work: 4 * output.numel * depth, scratch: kernels.DOUBLE_PRODUCT_SCRATCH },
    {
      a: steps.at(a),
      aBatchLoops: items(a),
      aPitch,
      aStride,
      b: steps.at(b),
      bBatchLoops: items(b),
      bPitch,
      bStride,
      output: steps.at(output),
      rows,
      depth,
      columns,
    },
  );
}

function batchLoops({ shape, strides }: Strided, batch: Shape): Loops {
  if (batch.length === 0) return ONCE;
  return { sizes: batch, strides: broadcastStrides({ shape: shape.slice(0, -2), strides, offset: 0 }, batch) };
}

function transposed(value: Value): Value {
  const swapped = (list: Shape): Shape => [...list.slice(0, -2), list[value.rank - 1], list[value.rank - 2]];
  return windowOn(value, swapped(value.shape), swapped(value.strides));
}

export const matmulBindings: readonly Binding[] = [
  /* @__PURE__ */ bind(matmulOp, {
    supports: ([a]) => a.dtype === "float32" || a.dtype === "float64",
    prepare: prepareMatmul,
  }),
];
