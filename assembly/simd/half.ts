// 16-bit floats, one in the low half of each 32-bit lane. Narrowing rounds to nearest, ties to even.

import { choose } from "./lanes";

const SIGN: i32 = 0x80000000;

/** The difference of the exponent biases, 127 - 15, in a float32's exponent field. */
const REBIAS: i32 = 112 << 23;

/** Next to 0.5 a float32 steps by 2^-24, as a subnormal half does. */
const ONE_HALF: i32 = 0x3f000000;

export function fromFloat16(halves: v128): v128 {
  const magnitude = v128.and(halves, i32x4.splat(0x7fff));
  const normal = i32x4.add(i32x4.shl(magnitude, 13), i32x4.splat(REBIAS));
  const subnormal = f32x4.sub(v128.or(magnitude, i32x4.splat(ONE_HALF)), i32x4.splat(ONE_HALF));
  const notFinite = v128.and(i32x4.gt_s(magnitude, i32x4.splat(0x7bff)), i32x4.splat(0x7f800000));
  const unsigned = choose(i32x4.lt_s(magnitude, i32x4.splat(0x400)), subnormal, v128.or(normal, notFinite));
  return v128.or(unsigned, v128.and(i32x4.shl(halves, 16), i32x4.splat(SIGN)));
}

/** V8 builds a literal vector anew at each use, so loops load these: the exponents' bits, and the two of `widenNormal`. */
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

export function toFloat16(x: v128): v128 {
  const magnitude = f32x4.abs(x);
  const odd = v128.and(i32x4.shr_u(magnitude, 13), i32x4.splat(1));
  const rounded = i32x4.shr_s(i32x4.add(i32x4.add(magnitude, i32x4.splat(0xfff - REBIAS)), odd), 13);
  const normal = i32x4.min_s(rounded, i32x4.splat(0x7c00));
  const subnormal = i32x4.sub(f32x4.add(magnitude, i32x4.splat(ONE_HALF)), i32x4.splat(ONE_HALF));
  const number = choose(i32x4.lt_s(magnitude, i32x4.splat(113 << 23)), subnormal, normal);
  const sign = i32x4.shr_u(v128.and(x, i32x4.splat(SIGN)), 16);
  return choose(f32x4.eq(x, x), v128.or(number, sign), i32x4.splat(0x7e00));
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
