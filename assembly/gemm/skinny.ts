// Products with so few rows that packing B would cost more than it saves. They read B once, where it lies.

import { ceilDiv } from "../runtime/types";
import { firstLanes, multiplyAdd, sumLanes } from "../simd/lanes";
import { Epilogue, finishRow } from "./epilogue";
import { bytes, offsetAt } from "./loops";
import { addRow, addWeightedRow, clearRow } from "./rows";

/** A float32 sum drifts as it outgrows its terms, so each run of this many is summed apart. @shared */
export const SKINNY_DEPTH: i32 = 8192;

/** A's rows are contiguous, and the output is row-major. */
@unmanaged
export class SkinnyArgs extends Epilogue {
  a: usize;
  aBatchLoops: usize;
  aStride: u32;
  b: usize;
  bBatchLoops: usize;
  /** In bytes. One of the two is 4. */
  depthStride: u32;
  columnStride: u32;
  rows: i32;
  depth: i32;
  columns: i32;
  /** A multiple of 4. */
  tileColumns: i32;
}

/** The scratch holds the sums of a tile: all the rows, by `tileColumns`. Past SKINNY_DEPTH, twice. @kernel */
export function skinnyGemm(args: SkinnyArgs, tile: i32, scratch: usize): void {
  const columnBlocks = ceilDiv(args.columns, args.tileColumns);
  const column = (tile % columnBlocks) * args.tileColumns;
  const item = tile / columnBlocks;
  const columns = min(args.tileColumns, args.columns - column);
  const a = args.a + offsetAt(args.aBatchLoops, item);
  const b = args.b + offsetAt(args.bBatchLoops, item) + args.columnStride * column;
  const count = args.rows * args.tileColumns;
  let done = 0;
  do {
    const depth = min(SKINNY_DEPTH, args.depth - done);
    const sums = done ? scratch + bytes(count) : scratch;
    if (args.depthStride === 4) dotColumns(args, a + bytes(done), b + bytes(done), depth, columns, sums);
    else combineRows(args, a + bytes(done), b + args.depthStride * done, depth, columns, sums);
    if (done) addRow(sums, scratch, count);
    done += depth;
  } while (done < args.depth);
  for (let row = 0; row < args.rows; row++) {
    const place = args.output + bytes((item * args.rows + row) * args.columns + column);
    finishRow(args, scratch + bytes(row * args.tileColumns), place, column, columns, scratch);
  }
}

/** For contiguous columns. Past the last column, the last one stands in. */
function dotColumns(args: SkinnyArgs, a: usize, b: usize, depth: i32, columns: i32, sums: usize): void {
  const stride = args.columnStride;
  for (let n = 0; n < columns; n += 4) {
    const b1 = b + stride * min(n + 1, columns - 1);
    const b2 = b + stride * min(n + 2, columns - 1);
    const b3 = b + stride * min(n + 3, columns - 1);
    for (let row = 0; row < args.rows; row++) {
      dotFour(a + args.aStride * row, b + stride * n, b1, b2, b3, depth, sums + bytes(row * args.tileColumns + n));
    }
  }
}

function dotFour(a: usize, b0: usize, b1: usize, b2: usize, b3: usize, depth: i32, to: usize): void {
  let sum0 = f32x4.splat(0);
  let sum1 = sum0;
  let sum2 = sum0;
  let sum3 = sum0;
  const whole = bytes(depth & ~3);
  for (let at: usize = 0; at < whole; at += 16) {
    const x = v128.load(a + at);
    sum0 = multiplyAdd(x, v128.load(b0 + at), sum0);
    sum1 = multiplyAdd(x, v128.load(b1 + at), sum1);
    sum2 = multiplyAdd(x, v128.load(b2 + at), sum2);
    sum3 = multiplyAdd(x, v128.load(b3 + at), sum3);
  }
  if (depth & 3) {
    const x = v128.load(a + whole);
    const mask = firstLanes(depth & 3);
    sum0 = f32x4.add(sum0, v128.and(mask, f32x4.mul(x, v128.load(b0 + whole))));
    sum1 = f32x4.add(sum1, v128.and(mask, f32x4.mul(x, v128.load(b1 + whole))));
    sum2 = f32x4.add(sum2, v128.and(mask, f32x4.mul(x, v128.load(b2 + whole))));
    sum3 = f32x4.add(sum3, v128.and(mask, f32x4.mul(x, v128.load(b3 + whole))));
  }
  v128.store(to, f32x4(sumLanes(sum0), sumLanes(sum1), sumLanes(sum2), sumLanes(sum3)));
}

/** For contiguous rows: each row of the result is a weighted sum of B's, taken four at a time. */
function combineRows(args: SkinnyArgs, a: usize, b: usize, depth: i32, columns: i32, sums: usize): void {
  clearRow(sums, args.rows * args.tileColumns);
  for (let k = 0; k < depth; ) {
    const count = depth - k >= 4 ? 4 : 1;
    const from = b + args.depthStride * k;
    for (let row = 0; row < args.rows; row++) {
      const weights = a + args.aStride * row + bytes(k);
      const to = sums + bytes(row * args.tileColumns);
      if (count === 4) addFourRows(weights, from, args.depthStride, to, columns);
      else addWeightedRow(load<f32>(weights), from, to, columns);
    }
    k += count;
  }
}

function addFourRows(weights: usize, from: usize, stride: usize, to: usize, count: i32): void {
  const weight0 = v128.load32_splat(weights);
  const weight1 = v128.load32_splat(weights, 4);
  const weight2 = v128.load32_splat(weights, 8);
  const weight3 = v128.load32_splat(weights, 12);
  for (const end = to + bytes(count); to < end; to += 16, from += 16) {
    let sum = multiplyAdd(weight0, v128.load(from), v128.load(to));
    sum = multiplyAdd(weight1, v128.load(from + stride), sum);
    sum = multiplyAdd(weight2, v128.load(from + 2 * stride), sum);
    v128.store(to, multiplyAdd(weight3, v128.load(from + 3 * stride), sum));
  }
}
