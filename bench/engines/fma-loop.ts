// AssemblyScript: multiply-adds that never leave the registers, which no matrix product can outrun.

/** Twelve independent chains hide the instruction's latency, and with two constants fit in x86's 16 registers. */
export function spin(rounds: i32, factor: f32, addend: f32): f32 {
  const m = f32x4.splat(factor);
  const n = f32x4.splat(addend);
  let c0 = f32x4.splat(0);
  let c1 = f32x4.splat(1);
  let c2 = f32x4.splat(2);
  let c3 = f32x4.splat(3);
  let c4 = f32x4.splat(4);
  let c5 = f32x4.splat(5);
  let c6 = f32x4.splat(6);
  let c7 = f32x4.splat(7);
  let c8 = f32x4.splat(8);
  let c9 = f32x4.splat(9);
  let c10 = f32x4.splat(10);
  let c11 = f32x4.splat(11);
  for (let round = 0; round < rounds; round++) {
    c0 = ASC_FEATURE_RELAXED_SIMD ? f32x4.relaxed_madd(c0, m, n) : f32x4.add(f32x4.mul(c0, m), n);
    c1 = ASC_FEATURE_RELAXED_SIMD ? f32x4.relaxed_madd(c1, m, n) : f32x4.add(f32x4.mul(c1, m), n);
    c2 = ASC_FEATURE_RELAXED_SIMD ? f32x4.relaxed_madd(c2, m, n) : f32x4.add(f32x4.mul(c2, m), n);
    c3 = ASC_FEATURE_RELAXED_SIMD ? f32x4.relaxed_madd(c3, m, n) : f32x4.add(f32x4.mul(c3, m), n);
    c4 = ASC_FEATURE_RELAXED_SIMD ? f32x4.relaxed_madd(c4, m, n) : f32x4.add(f32x4.mul(c4, m), n);
    c5 = ASC_FEATURE_RELAXED_SIMD ? f32x4.relaxed_madd(c5, m, n) : f32x4.add(f32x4.mul(c5, m), n);
    c6 = ASC_FEATURE_RELAXED_SIMD ? f32x4.relaxed_madd(c6, m, n) : f32x4.add(f32x4.mul(c6, m), n);
    c7 = ASC_FEATURE_RELAXED_SIMD ? f32x4.relaxed_madd(c7, m, n) : f32x4.add(f32x4.mul(c7, m), n);
    c8 = ASC_FEATURE_RELAXED_SIMD ? f32x4.relaxed_madd(c8, m, n) : f32x4.add(f32x4.mul(c8, m), n);
    c9 = ASC_FEATURE_RELAXED_SIMD ? f32x4.relaxed_madd(c9, m, n) : f32x4.add(f32x4.mul(c9, m), n);
    c10 = ASC_FEATURE_RELAXED_SIMD ? f32x4.relaxed_madd(c10, m, n) : f32x4.add(f32x4.mul(c10, m), n);
    c11 = ASC_FEATURE_RELAXED_SIMD ? f32x4.relaxed_madd(c11, m, n) : f32x4.add(f32x4.mul(c11, m), n);
  }
  return f32x4.extract_lane(
    f32x4.add(f32x4.add(sum4(c0, c1, c2, c3), sum4(c4, c5, c6, c7)), sum4(c8, c9, c10, c11)),
    0,
  );
}

function sum4(a: v128, b: v128, c: v128, d: v128): v128 {
  return f32x4.add(f32x4.add(a, b), f32x4.add(c, d));
}
