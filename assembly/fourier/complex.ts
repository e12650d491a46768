// A vector holds one complex float64: its real part, then its imaginary part.

import { cos, sin } from "../runtime/host";
import { multiplyAddDoubles } from "../simd/lanes";

export const COMPLEX: usize = 16;

/** The size of `count` complex numbers. @inline */
export function complexes(count: i32): usize {
  return (<usize>count) << 4;
}

/** @inline */
export function swapParts(z: v128): v128 {
  return v128.shuffle<f64>(z, z, 1, 0);
}

/** @inline */
export function conjugate(z: v128): v128 {
  return v128.shuffle<f64>(z, f64x2.neg(z), 0, 3);
}

/** @inline */
export function timesMinusI(z: v128): v128 {
  return v128.shuffle<f64>(z, f64x2.neg(z), 1, 2);
}

/** The second half of a factor, as `timesParts` takes it: its imaginary part, negated and as it is. @inline */
export function crossPart(factor: usize): v128 {
  return f64x2.mul(v128.load64_splat(factor, 8), f64x2(-1, 1));
}

/** For a factor that a loop keeps in registers. `real` has its real part twice. @inline */
export function timesParts(z: v128, real: v128, cross: v128): v128 {
  return multiplyAddDoubles(z, real, f64x2.mul(swapParts(z), cross));
}

/** `z` times the number at `factor`. @inline */
export function times(z: v128, factor: usize): v128 {
  return timesParts(z, v128.load64_splat(factor), crossPart(factor));
}

/** `exp(-2πi k / n)`. Whole quarter turns are taken out first, which makes them exact and keeps the angle small. */
export function rootOfUnity(k: f64, n: f64): v128 {
  const quarters = nearest((4 * k) / n);
  const angle = ((quarters * n - 4 * k) / n) * (Math.PI / 2);
  let root = f64x2(cos(angle), sin(angle));
  for (let turns = <i32>quarters; turns > 0; turns--) root = timesMinusI(root);
  return root;
}

/** The first `count` powers of `exp(-2πi / n)`. Most are the product of two others, since sines are slow. */
export function listRoots(roots: usize, count: i32, n: i32): void {
  for (let k = 0; k < count; k++) {
    const fine = k & 31;
    const isProduct = fine > 0 && fine < k;
    const root = isProduct ? times(v128.load(roots + complexes(k - fine)), roots + complexes(fine)) : rootOfUnity(k, n);
    v128.store(roots + complexes(k), root);
  }
}
