// 16-bit floats, one in the low half of each 32-bit lane. Narrowing rounds to nearest, ties to even.

import { choose } from "./lanes";

// V8 builds a literal vector anew at each use, so constants are loaded.

const SIGN = memory.data<u32>([0x80000000]);
/** The difference of the exponent biases, 127 - 15, in a float32's exponent field. */
const REBIAS = memory.data<i32>([112 << 23]);
/** The least normal float16, and the least float32 whose exponent float16 lacks. */
const NORMAL_RANGE = memory.data<i32>([113 << 23, 143 << 23]);
const EXPONENT = memory.data<i32>([0xff << 23]);
/** Makes a power of two 2^13 times larger. Its low bits take away what the exponent's biases leave too much. */
const ROUNDER = memory.data<i32>([(13 << 23) + (-(113 << 10) & 0xffff)]);
const NOT_A_NUMBER = memory.data<i32>([0x7e00]);

export function fromFloat16(halves: v128): v128 {
  const leastNormal = v128.load32_splat(NORMAL_RANGE);
  const normal = i32x4.add(i32x4.shr_u(i32x4.shl(halves, 17), 4), v128.load32_splat(REBIAS));
  // A subnormal has been given a leading 1 and half the scale.
  const number = f32x4.pmin(normal, f32x4.sub(f32x4.add(normal, normal), leastNormal));
  const notFinite = v128.and(f32x4.ge(normal, v128.load32_splat(NORMAL_RANGE, 4)), v128.load32_splat(EXPONENT));
  return v128.or(v128.or(number, notFinite), v128.and(i32x4.shl(halves, 16), v128.load32_splat(SIGN)));
}

/** The exponents' bits, and the two of `widenNormal`. */
export const WIDENING = memory.data<i32>([0x7c007c00, 0x70000000, (127 - 112) << 23]);

/** Whether no float16 is zero or subnormal, among `count` that are rounded up to a multiple of 8. @inline */
export function areNormal(halves: usize, count: i32): bool {
  const exponents = v128.load32_splat(WIDENING);
  let least = exponents;
  for (const end = halves + (count << 1); halves < end; halves += 16) {
    least = i16x8.min_u(least, v128.and(v128.load(halves), exponents));
  }
  return i16x8.all_true(least);
}

/**
 * Four float16s that are neither zero nor subnormal. Under three set bits the largest exponent is float32's largest too,
 * and any other is 112 too high. @inline
 */
export function widenNormal(halves: usize, highBits: v128, scale: v128): v128 {
  return f32x4.mul(v128.or(i32x4.shl(v128.load16x4_s(halves), 13), highBits), scale);
}

/**
 * Widens `count` neighbouring float16s, rounded up to a multiple of 8, to vectors that are `step` bytes apart. Zeros and
 * subnormals, which are rare among weights and scales, take the longer way.
 */
export function widenFloat16s(halves: usize, count: i32, to: usize, step: usize): void {
  const exponents = v128.load32_splat(WIDENING);
  const highBits = v128.load32_splat(WIDENING, 4);
  const scale = v128.load32_splat(WIDENING, 8);
  for (const end = halves + (count << 1); halves < end; halves += 16, to += step << 1) {
    if (i16x8.all_true(v128.and(v128.load(halves), exponents))) {
      v128.store(to, widenNormal(halves, highBits, scale));
      v128.store(to + step, widenNormal(halves + 8, highBits, scale));
    } else {
      for (let i = 0; i < 2; i++) v128.store(to + step * i, fromFloat16(v128.load16x4_u(halves + (i << 3))));
    }
  }
}

/** Beside a number 2^13 times larger, float32 steps as float16 does, so their sum has the rounded digits in its low bits. */
export function toFloat16(x: v128): v128 {
  const magnitude = i32x4.min_s(f32x4.abs(x), v128.load32_splat(NORMAL_RANGE, 4));
  const power = i32x4.max_s(v128.and(magnitude, v128.load32_splat(EXPONENT)), v128.load32_splat(NORMAL_RANGE));
  const rounded = f32x4.add(magnitude, i32x4.add(power, v128.load32_splat(ROUNDER)));
  const unsigned = i32x4.shl(i32x4.add(rounded, i32x4.shr_u(power, 13)), 16);
  const number = i32x4.shr_u(v128.or(unsigned, v128.and(x, v128.load32_splat(SIGN))), 16);
  return choose(f32x4.eq(x, x), number, v128.load32_splat(NOT_A_NUMBER));
}

/** @inline */
export function fromBFloat16(halves: v128): v128 {
  return i32x4.shl(halves, 16);
}

export function toBFloat16(x: v128): v128 {
  const odd = v128.and(i32x4.shr_u(x, 16), i32x4.splat(1));
  const rounded = i32x4.shr_u(i32x4.add(i32x4.add(x, i32x4.splat(0x7fff)), odd), 16);
  return choose(f32x4.eq(x, x), rounded, i32x4.splat(0x7fc0));
}
