/** Every other signed byte, widened to 16 bits. @inline */
export function evenBytes(bytes: v128): v128 {
  return i16x8.shr_s(i16x8.shl(bytes, 8), 8);
}

/** @inline */
export function oddBytes(bytes: v128): v128 {
  return i16x8.shr_s(bytes, 8);
}

/**
 * Adds to each lane of `sums` the four products of its bytes in `weights`, which are signed, and in `codes`. Engines
 * differ on a code past 127: x86 reads it as unsigned and may saturate. ARM reads it as signed and may add each pair of
 * products in 16 bits, where -128 * -128 twice wraps. Plain SIMD has no such instruction and spells out ARM's, wrap and
 * all, which is slow but lets any machine test that variant.
 * @inline
 */
export function byteDot(weights: v128, codes: v128, sums: v128): v128 {
  if (ASC_FEATURE_RELAXED_SIMD) return i32x4.relaxed_dot_i8x16_i7x16_add_s(weights, codes, sums);
  const pairs = i16x8.add(
    i16x8.mul(evenBytes(weights), evenBytes(codes)),
    i16x8.mul(oddBytes(weights), oddBytes(codes)),
  );
  return i32x4.add(sums, i32x4.extadd_pairwise_i16x8_s(pairs));
}

/**
 * `byteDot` as x86 does it without VNNI, where two products add up in 16 bits and may saturate. Engines would make `ones`,
 * which has 1 in each 16-bit lane, anew for every dot. Plain SIMD spells this out too.
 * @inline
 */
export function saturatingByteDot(weights: v128, codes: v128, sums: v128, ones: v128): v128 {
  return i32x4.add(sums, i32x4.dot_i16x8_s(saturatedPairs(weights, codes), ones));
}

/** The 16-bit sums of that dot. @inline */
export function saturatedPairs(weights: v128, codes: v128): v128 {
  if (ASC_FEATURE_RELAXED_SIMD) return i16x8.relaxed_dot_i8x16_i7x16_s(weights, codes);
  const even = i16x8.mul(evenBytes(weights), i16x8.shr_u(i16x8.shl(codes, 8), 8));
  return i16x8.add_sat_s(even, i16x8.mul(oddBytes(weights), i16x8.shr_u(codes, 8)));
}
