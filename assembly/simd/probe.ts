// How this engine computes what relaxed SIMD leaves open. The host passes the operands, so no optimizer can work the
// answer out in a way of its own.

import { byteDot, saturatingByteDot } from "./byte-dot";
import { multiplyAdd } from "./lanes";

/** The sum of four products of two bytes. */
export function probeByteDot(weight: i8, code: i8, saturating: bool): i32 {
  const weights = i8x16.splat(weight);
  const codes = i8x16.splat(code);
  const zeros = i32x4.splat(0);
  const sums = saturating ? saturatingByteDot(weights, codes, zeros, i16x8.splat(1)) : byteDot(weights, codes, zeros);
  return i32x4.extract_lane(sums, 0);
}

export function probeMultiplyAdd(a: f32, b: f32, c: f32): f32 {
  return f32x4.extract_lane(multiplyAdd(f32x4.splat(a), f32x4.splat(b), f32x4.splat(c)), 0);
}
