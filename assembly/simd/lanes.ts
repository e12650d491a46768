// Small vector operations. This folder is the only place that tells plain SIMD from relaxed SIMD.

/** For kernels that are only ever chosen with relaxed SIMD, so that the plain build leaves them out. */
export const HAS_RELAXED_SIMD: bool = ASC_FEATURE_RELAXED_SIMD;

/** `a * b + c`, with one rounding where the engine has a fused multiply-add. @inline */
export function multiplyAdd(a: v128, b: v128, c: v128): v128 {
  if (ASC_FEATURE_RELAXED_SIMD) return f32x4.relaxed_madd(a, b, c);
  return f32x4.add(f32x4.mul(a, b), c);
}

/** `multiplyAdd`, on two float64 lanes. @inline */
export function multiplyAddDoubles(a: v128, b: v128, c: v128): v128 {
  if (ASC_FEATURE_RELAXED_SIMD) return f64x2.relaxed_madd(a, b, c);
  return f64x2.add(f64x2.mul(a, b), c);
}

/** `whenSet` in the lanes where `mask` is all ones, and `otherwise` where it is all zeros. @inline */
export function choose(mask: v128, whenSet: v128, otherwise: v128): v128 {
  if (ASC_FEATURE_RELAXED_SIMD) return i32x4.relaxed_laneselect(whenSet, otherwise, mask);
  return v128.bitselect(whenSet, otherwise, mask);
}

/** The bytes of `x` at `places`, each of which is under 16, or has its top bit set and gives 0. @inline */
export function pickBytes(x: v128, places: v128): v128 {
  if (ASC_FEATURE_RELAXED_SIMD) return i8x16.relaxed_swizzle(x, places);
  return i8x16.swizzle(x, places);
}

/** The four 32-bit elements from `address` on that lie `step` bytes apart. @inline */
export function loadApart(address: usize, step: usize): v128 {
  const early = v128.load32_lane(address + step, v128.load32_zero(address), 1);
  return v128.load32_lane(address + 3 * step, v128.load32_lane(address + 2 * step, early, 2), 3);
}

/** Clamps `x`, and passes its NaNs on. `pmin` and `pmax` are one instruction on x86; `min` and `max` are eight. @inline */
export function clamp(x: v128, low: v128, high: v128): v128 {
  return f32x4.pmin(f32x4.pmax(x, low), high);
}

/** All ones in the first `count` lanes. @inline */
export function firstLanes(count: i32): v128 {
  return i32x4.lt_s(i32x4(0, 1, 2, 3), i32x4.splat(count));
}

/** The sum of the four lanes. @inline */
export function sumLanes(x: v128): f32 {
  const pairs = f32x4.add(x, v128.shuffle<f32>(x, x, 2, 3, 0, 1));
  return f32x4.extract_lane(pairs, 0) + f32x4.extract_lane(pairs, 1);
}

/** Stores the first `count` 32-bit lanes (all of them from 4 up), and touches nothing after them. @inline */
export function storeLanes(address: usize, x: v128, count: i32): void {
  if (count >= 4) {
    v128.store(address, x);
    return;
  }
  if (count >= 2) v128.store64_lane(address, x, 0);
  if (count === 1) v128.store32_lane(address, x, 0);
  if (count === 3) v128.store32_lane(address, x, 2, 8);
}

/** Stores the columns of the 4x4 floats whose rows are `a` to `d`, `step` bytes apart. @inline */
export function storeTransposed(a: v128, b: v128, c: v128, d: v128, to: usize, step: usize): void {
  const abLow = v128.shuffle<f32>(a, b, 0, 4, 1, 5);
  const cdLow = v128.shuffle<f32>(c, d, 0, 4, 1, 5);
  const abHigh = v128.shuffle<f32>(a, b, 2, 6, 3, 7);
  const cdHigh = v128.shuffle<f32>(c, d, 2, 6, 3, 7);
  v128.store(to, v128.shuffle<f64>(abLow, cdLow, 0, 2));
  v128.store(to + step, v128.shuffle<f64>(abLow, cdLow, 1, 3));
  v128.store(to + 2 * step, v128.shuffle<f64>(abHigh, cdHigh, 0, 2));
  v128.store(to + 3 * step, v128.shuffle<f64>(abHigh, cdHigh, 1, 3));
}
