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
