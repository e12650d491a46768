import { broadcastStrides, contiguousStrides } from "../../core/layout.js";
import type { Node } from "../../core/op.js";
import { numel, type Shape } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import type { EpilogueAttrs, ProductInputs } from "../../ops/epilogue.js";
import { matmulOp } from "../../ops/matmul.js";
import * as kernels from "../generated/kernels.js";
import { allFloat32, type Binding, bind, type Steps } from "../steps.js";
import { type Epilogue, epilogueOf, windowOn } from "./products/epilogue.js";
import { gemm, packed, packedSize } from "./products/gemm.js";
import { evenBlock, FLOAT, type Loops, loopsOf, loopTable, nested, ONCE, roundUp } from "./products/loops.js";
import { productWork, tileWork } from "./products/tiling.js";

/** Up to this many rows, reading B where it lies beats packing it first. */
const SKINNY_ROWS = 8;

/** The floats of a skinny tile's sums, which stay in L1. */
const SKINNY_SUMS = 4096;

function prepareMatmul(steps: Steps, node: Node<ProductInputs, EpilogueAttrs>): void {
  let [a, b] = node.inputs;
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
  const [depth, columns] = b.shape.slice(-2);
  const a = depth <= 1 || left.strides[left.rank - 1] === 1 ? left : rowMajor(steps, left);
  const items = batchLoops(a, batch);
  const rows = loopsOf(a, -2, -1);

  // A matrix that a stride of 0 repeats is packed once.
  const distinct = b.shape.slice(0, -2).map((size, dim) => (b.strides[dim] === 0 ? 1 : size));
  const matrices = {
    batch: { sizes: distinct, strides: b.strides },
    depth: loopsOf(b, -2, -1),
    columns: loopsOf(b, -1),
  };
  const panelStrides = contiguousStrides(distinct).map((stride) => stride * packedSize(depth, columns));
  const panelBatch = {
    sizes: batch,
    strides: broadcastStrides({ shape: distinct, strides: panelStrides, offset: 0 }, batch),
  };
  gemm(
    steps,
    {
      a: steps.at(a),
      aLoops: { batch: isShared ? ONCE : items, rows: isShared ? nested(items, rows) : rows, depth: loopsOf(a, -1) },
      panels: packed(steps, b, matrices),
      panelBatch,
      columns,
      grouped: false,
    },
    epilogue,
  );
}

function multiplySkinny(steps: Steps, left: Value, b: Value, batch: Shape, rows: number, epilogue: Epilogue): void {
  const a = rowMajor(steps, left);
  const [depth, columns] = b.shape.slice(-2);
  const [depthStride, columnStride] = b.strides.slice(-2);
  // Memory is the limit, so even one row costs as much as the most.
  const work = productWork({ batch: numel(batch), rows: SKINNY_ROWS, depth, columns });
  const share = tileWork(steps.settings, work) / (2 * SKINNY_ROWS * depth);
  // Contiguous rows of B are read in long runs, for the sake of prefetching.
  const widest = Math.min(Math.max(share, depthStride === 1 ? 4 : 256), SKINNY_SUMS / rows);
  const tileColumns = evenBlock(columns, widest, 4);
  kernels.skinnyGemm(
    steps,
    { tiles: numel(batch) * Math.ceil(columns / tileColumns), work, scratch: roundUp(rows * tileColumns * FLOAT, 64) },
    {
      ...epilogue,
      a: steps.at(a),
      aBatchLoops: loopTable(steps, batchLoops(a, batch)),
      aStride: depth * FLOAT,
      b: steps.at(b),
      bBatchLoops: loopTable(steps, batchLoops(b, batch)),
      depthStride: depthStride * FLOAT,
      columnStride: columnStride * FLOAT,
      rows,
      depth,
      columns,
      tileColumns,
    },
  );
}

function batchLoops({ shape, strides }: Value, batch: Shape): Loops {
  return { sizes: batch, strides: broadcastStrides({ shape: shape.slice(0, -2), strides, offset: 0 }, batch) };
}

function rowMajor(steps: Steps, value: Value): Value {
  return steps.arranged(value, contiguousStrides(value.shape));
}

function transposed(value: Value): Value {
  const swapped = (list: Shape): Shape => [...list.slice(0, -2), list[value.rank - 1], list[value.rank - 2]];
  return windowOn(value, swapped(value.shape), swapped(value.strides));
}

export const matmulBindings: readonly Binding[] = [
  /* @__PURE__ */ bind(matmulOp, { supports: allFloat32, prepare: prepareMatmul }),
];
