// The arithmetic of one run, which the products of one row and of many share.

import { byteDot, saturatedPairs } from "../simd/byte-dot";
import { multiplyAdd } from "../simd/lanes";
import { RunDot } from "./input";

/** For a 16-bit lane: a 1, and its low byte. They are loaded, since V8 builds a literal vector anew at each use. */
export const ONES = memory.data<u32>([0x00010001]);
export const LOW_BYTES = memory.data<u32>([0x00ff00ff]);

/**
 * Adds the products of some codes and the input's integers. Pairs may wrap on the way: counted from the centre, the
 * whole run's sum fits. `dot` is a constant. @inline
 */
export function addDot(dot: RunDot, sums: v128, codes: v128, integers: v128): v128 {
  if (dot === RunDot.Words) return i32x4.add(sums, i32x4.dot_i16x8_s(codes, integers));
  return dot === RunDot.Pairs ? i16x8.add(sums, saturatedPairs(integers, codes)) : byteDot(integers, codes, sums);
}

/** Adds a run's finished sums to the total of each column. `ones` has 1 in each 16-bit lane. @inline */
export function addRun(dot: RunDot, total: v128, sums: v128, scales: v128, inputScale: v128, ones: v128): v128 {
  const whole = dot === RunDot.Pairs ? i32x4.dot_i16x8_s(sums, ones) : sums;
  return multiplyAdd(f32x4.convert_i32x4_s(whole), f32x4.mul(scales, inputScale), total);
}
