// Passes over one row of float32. Lengths are in bytes, so that one counter indexes every operand.

import { choose, firstLanes, multiplyAdd, storeLanes, sumLanes } from "../simd/lanes";
import { exp2OfNonPositive } from "../simd/math";

/** Rows of `size` elements, one after another. A tile is `rowsPerTile` of them. */
@unmanaged
export class RowArgs {
  input: usize;
  output: usize;
  rows: i32;
  rowsPerTile: i32;
  size: i32;
}

/** The bytes that `count` float32 take. @inline */
export function floats(count: i32): usize {
  return (<usize>count) << 2;
}

/** Where the tile that begins at `first` ends, when `total` things are cut into tiles of `perTile`. @inline */
export function tileEnd(first: i32, perTile: i32, total: i32): i32 {
  return first + min(perTile, total - first);
}

/** How many elements are left of a row of `bytes`, from byte `at` on. @inline */
export function lanesLeft(at: usize, bytes: usize): i32 {
  return <i32>((bytes - at) >> 2);
}

/** `x`, the vector at byte `at` of a row of `bytes`, with zeros past the row's end. @inline */
export function withinRow(x: v128, at: usize, bytes: usize): v128 {
  return at + 16 <= bytes ? x : v128.and(x, firstLanes(lanesLeft(at, bytes)));
}

/** Stores the vector at byte `at` of a row of `bytes`, and nothing past the row's end. @inline */
export function storeInRow(row: usize, at: usize, bytes: usize, x: v128): void {
  if (at + 16 <= bytes) v128.store(row + at, x);
  else storeLanes(row + at, x, lanesLeft(at, bytes));
}

/** The largest element that is not NaN. */
export function rowMaximum(row: usize, bytes: usize): f32 {
  let a = f32x4.splat(-Infinity);
  let b = a;
  let at: usize = 0;
  for (; at + 64 <= bytes; at += 64) {
    a = f32x4.pmax(f32x4.pmax(a, v128.load(row + at)), v128.load(row + at, 16));
    b = f32x4.pmax(f32x4.pmax(b, v128.load(row + at, 32)), v128.load(row + at, 48));
  }
  for (; at < bytes; at += 16) a = f32x4.pmax(a, choose(firstLanes(lanesLeft(at, bytes)), v128.load(row + at), a));
  a = f32x4.pmax(a, b);
  a = f32x4.pmax(a, v128.shuffle<f32>(a, a, 2, 3, 0, 1));
  return max(f32x4.extract_lane(a, 0), f32x4.extract_lane(a, 1));
}

/** `exp(scale * (x - maximum))`, where `slope` is `softmaxSlope(scale)`. @inline */
export function softmaxWeight(x: v128, maximum: v128, slope: v128): v128 {
  return exp2OfNonPositive(f32x4.mul(f32x4.sub(x, maximum), slope));
}

/** @inline */
export function softmaxSlope(scale: f32): v128 {
  return f32x4.splat(<f32>(scale * Math.LOG2E));
}

/** Writes `exp(scale * (input - maximum))` to `output`, which may be `input`, and returns the sum. `scale` is positive. */
export function exponentiateRow(input: usize, output: usize, bytes: usize, maximum: f32, scale: f32): f32 {
  const shift = f32x4.splat(maximum);
  const slope = softmaxSlope(scale);
  let total: f64 = 0;
  for (let at: usize = 0; at < bytes; ) {
    const end = blockEnd(at, bytes);
    let sum = f32x4.splat(0);
    // With no store between them, the four share one load of each constant.
    for (; at + 64 <= end; at += 64) {
      const a = softmaxWeight(v128.load(input + at), shift, slope);
      const b = softmaxWeight(v128.load(input + at, 16), shift, slope);
      const c = softmaxWeight(v128.load(input + at, 32), shift, slope);
      const d = softmaxWeight(v128.load(input + at, 48), shift, slope);
      v128.store(output + at, a);
      v128.store(output + at, b, 16);
      v128.store(output + at, c, 32);
      v128.store(output + at, d, 48);
      sum = f32x4.add(sum, f32x4.add(f32x4.add(a, b), f32x4.add(c, d)));
    }
    for (; at < end; at += 16) {
      const power = softmaxWeight(v128.load(input + at), shift, slope);
      storeInRow(output, at, bytes, power);
      sum = f32x4.add(sum, withinRow(power, at, bytes));
    }
    total += sumLanes(sum);
  }
  return <f32>total;
}

/** Writes `(input - center) * scale + shift` to `output`, which may be `input`. */
export function rescaleRow(input: usize, output: usize, bytes: usize, center: f32, scale: f32, shift: f32): void {
  const centers = f32x4.splat(center);
  const scales = f32x4.splat(scale);
  const shifts = f32x4.splat(shift);
  let at: usize = 0;
  for (; at + 32 <= bytes; at += 32) {
    const low = multiplyAdd(f32x4.sub(v128.load(input + at), centers), scales, shifts);
    const high = multiplyAdd(f32x4.sub(v128.load(input + at, 16), centers), scales, shifts);
    v128.store(output + at, low);
    v128.store(output + at, high, 16);
  }
  for (; at < bytes; at += 16) {
    storeInRow(output, at, bytes, multiplyAdd(f32x4.sub(v128.load(input + at), centers), scales, shifts));
  }
}

/** Multiplies `row` by `factors`, in place. It may go on to the end of a vector. */
export function multiplyRow(row: usize, factors: usize, bytes: usize): void {
  for (let at: usize = 0; at < bytes; at += 16) {
    v128.store(row + at, f32x4.mul(v128.load(row + at), v128.load(factors + at)));
  }
}

/** Long sums are taken in blocks that add up in float64, so that their error does not grow with the row. @inline */
export function blockEnd(at: usize, bytes: usize): usize {
  return at + min<usize>(bytes - at, 4096);
}

export function rowSum(row: usize, bytes: usize): f64 {
  let total: f64 = 0;
  for (let at: usize = 0; at < bytes; ) {
    const end = blockEnd(at, bytes);
    let a = f32x4.splat(0);
    let b = a;
    for (; at + 64 <= end; at += 64) {
      a = f32x4.add(a, f32x4.add(v128.load(row + at), v128.load(row + at, 16)));
      b = f32x4.add(b, f32x4.add(v128.load(row + at, 32), v128.load(row + at, 48)));
    }
    for (; at < end; at += 16) a = f32x4.add(a, withinRow(v128.load(row + at), at, bytes));
    total += sumLanes(f32x4.add(a, b));
  }
  return total;
}

export function rowDot(left: usize, right: usize, bytes: usize): f64 {
  let total: f64 = 0;
  for (let at: usize = 0; at < bytes; ) {
    const end = blockEnd(at, bytes);
    let a = f32x4.splat(0);
    let b = a;
    for (; at + 32 <= end; at += 32) {
      a = multiplyAdd(v128.load(left + at), v128.load(right + at), a);
      b = multiplyAdd(v128.load(left + at, 16), v128.load(right + at, 16), b);
    }
    for (; at < end; at += 16) {
      a = f32x4.add(a, withinRow(f32x4.mul(v128.load(left + at), v128.load(right + at)), at, bytes));
    }
    total += sumLanes(f32x4.add(a, b));
  }
  return total;
}
