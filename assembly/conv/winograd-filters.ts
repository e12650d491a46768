// Between a filter's taps and its points. A matrix drives the transform, so one routine serves both directions.

import { bytes } from "../gemm/loops";
import { addWeightedRow, clearRow } from "../gemm/rows";
import { multiplyAdd } from "../simd/lanes";
import { storePair } from "./winograd-transforms";

/** How many floats of each plane are transformed at a time, so that the first product stays in L1. @shared */
export const PLANE_BLOCK: i32 = 256;

/** The binding writes it as a table. The floats follow: [outputs][inputs]. */
@unmanaged
export class Matrix {
  inputs: i32;
  outputs: i32;
}

/** @inline */
function elementAt(matrix: Matrix, index: i32): usize {
  return changetype<usize>(matrix) + offsetof<Matrix>() + bytes(index);
}

@unmanaged
export class TransformPlanesArgs {
  /** A `Matrix` for each side. */
  outer: usize;
  inner: usize;
  /** [inputs][inputs] planes, `fromPlane` bytes apart. */
  from: usize;
  fromPlane: i32;
  /** [outputs][outputs][count], where `count` is a multiple of 4. */
  to: usize;
  count: i32;
}

/** @kernel */
export function transformPlanes(args: TransformPlanesArgs, tile: i32, scratch: usize): void {
  const at = bytes(tile * PLANE_BLOCK);
  const count = min(PLANE_BLOCK, args.count - tile * PLANE_BLOCK);
  const outer = changetype<Matrix>(args.outer);
  const inner = changetype<Matrix>(args.inner);
  transformRectangles(outer, inner, args.from + at, args.fromPlane, args.to + at, bytes(args.count), count, scratch);
}

/** to = outer @ from @ inner.T, for `count` rectangles side by side. `halfway` holds [inputs][outputs][PLANE_BLOCK]. */
export function transformRectangles(
  outer: Matrix,
  inner: Matrix,
  from: usize,
  fromPlane: usize,
  to: usize,
  toPlane: usize,
  count: i32,
  halfway: usize,
): void {
  if (outer.outputs === 1) {
    transformLine(inner, from, fromPlane, to, toPlane, count);
    return;
  }
  const block = bytes(PLANE_BLOCK);
  const row = block * inner.outputs;
  for (; count > 0; count -= PLANE_BLOCK, from += block, to += block) {
    const some = min(count, PLANE_BLOCK);
    for (let y = 0; y < outer.inputs; y++) {
      transformLine(inner, from + fromPlane * inner.inputs * y, fromPlane, halfway + row * y, block, some);
    }
    for (let x = 0; x < inner.outputs; x++) {
      transformLine(outer, halfway + block * x, row, to + toPlane * x, toPlane * inner.outputs, some);
    }
  }
}

function transformLine(matrix: Matrix, from: usize, fromStep: usize, to: usize, toStep: usize, count: i32): void {
  if (matrix.inputs === 3 && matrix.outputs >= 6) {
    threeTapsToPoints(matrix, from, fromStep, to, toStep, count);
    return;
  }
  for (let output = 0; output < matrix.outputs; output++, to += toStep) {
    clearRow(to, count);
    for (let input = 0; input < matrix.inputs; input++) {
      const weight = load<f32>(elementAt(matrix, output * matrix.inputs + input));
      if (weight !== 0) addWeightedRow(weight, from + fromStep * input, to, count);
    }
  }
}

/** The transform that a model repeats on every run, so it uses what it knows: the points are 0, pairs and infinity. */
function threeTapsToPoints(matrix: Matrix, from: usize, fromStep: usize, to: usize, toStep: usize, count: i32): void {
  const atZero = v128.load32_splat(elementAt(matrix, 0));
  const a0 = v128.load32_splat(elementAt(matrix, 3));
  const a1 = v128.load32_splat(elementAt(matrix, 4));
  const a2 = v128.load32_splat(elementAt(matrix, 5));
  const b0 = v128.load32_splat(elementAt(matrix, 9));
  const b1 = v128.load32_splat(elementAt(matrix, 10));
  const b2 = v128.load32_splat(elementAt(matrix, 11));
  const last = matrix.outputs - 1;
  for (const end = from + bytes(count); from < end; from += 16, to += 16) {
    const tap0 = v128.load(from);
    const tap1 = v128.load(from + fromStep);
    const tap2 = v128.load(from + 2 * fromStep);
    v128.store(to, f32x4.mul(atZero, tap0));
    storePair(multiplyAdd(a2, tap2, f32x4.mul(a0, tap0)), f32x4.mul(a1, tap1), to + toStep, toStep);
    storePair(multiplyAdd(b2, tap2, f32x4.mul(b0, tap0)), f32x4.mul(b1, tap1), to + 3 * toStep, toStep);
    if (last > 5) {
      const c0 = f32x4.mul(v128.load32_splat(elementAt(matrix, 15)), tap0);
      const c1 = f32x4.mul(v128.load32_splat(elementAt(matrix, 16)), tap1);
      storePair(multiplyAdd(v128.load32_splat(elementAt(matrix, 17)), tap2, c0), c1, to + 5 * toStep, toStep);
    }
    v128.store(to + last * toStep, tap2);
  }
}
