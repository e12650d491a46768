// Winograd's one-dimensional transforms, each applied to `size` bytes of channels at once, in whole vectors. Six points
// serve F(4, 3) and F(2, 5): 0, ±NEAR, ±FAR and infinity. Four points serve F(2, 3): 0, ±1 and infinity.

import { multiplyAdd } from "../simd/lanes";

/** Exact in binary, and closer to 1 than the usual 1 and 2 are, which cuts the rounding error. @shared */
export const WINOGRAD_NEAR: f32 = 0.625;
/** @shared */
export const WINOGRAD_FAR: f32 = 1.5;

const NEAR_SQUARED: f32 = WINOGRAD_NEAR * WINOGRAD_NEAR;
const FAR_SQUARED: f32 = WINOGRAD_FAR * WINOGRAD_FAR;

/** Inputs `fromStep` apart become points `toStep` apart. @inline */
export function toPoints(points: i32, from: usize, fromStep: usize, to: usize, toStep: usize, size: usize): void {
  if (points === 6) toSixPoints(from, fromStep, to, toStep, size);
  else toFourPoints(from, fromStep, to, toStep, size);
}

/** Points `fromStep` apart become 2 or 4 outputs `toStep` apart. @inline */
export function fromPoints(
  points: i32,
  outputs: i32,
  from: usize,
  fromStep: usize,
  to: usize,
  toStep: usize,
  size: usize,
): void {
  if (points === 6) fromSixPoints(outputs, from, fromStep, to, toStep, size);
  else fromFourPoints(from, fromStep, to, toStep, size);
}

function toSixPoints(from: usize, fromStep: usize, to: usize, toStep: usize, size: usize): void {
  const near = f32x4.splat(WINOGRAD_NEAR);
  const far = f32x4.splat(WINOGRAD_FAR);
  const lessNearSquared = f32x4.splat(-NEAR_SQUARED);
  const lessFarSquared = f32x4.splat(-FAR_SQUARED);
  for (const end = from + size; from < end; from += 16, to += 16) {
    const x2 = v128.load(from + 2 * fromStep);
    const x4 = v128.load(from + 4 * fromStep);
    const nearEven = multiplyAdd(lessFarSquared, x2, x4);
    const farEven = multiplyAdd(lessNearSquared, x2, x4);
    v128.store(to, multiplyAdd(lessNearSquared, multiplyAdd(lessFarSquared, v128.load(from), x2), nearEven));
    const x1 = v128.load(from + fromStep);
    const x3 = v128.load(from + 3 * fromStep);
    const nearOdd = multiplyAdd(lessFarSquared, x1, x3);
    const farOdd = multiplyAdd(lessNearSquared, x1, x3);
    storePair(nearEven, f32x4.mul(near, nearOdd), to + toStep, toStep);
    storePair(farEven, f32x4.mul(far, farOdd), to + 3 * toStep, toStep);
    const last = multiplyAdd(lessFarSquared, x3, v128.load(from + 5 * fromStep));
    v128.store(to + 5 * toStep, multiplyAdd(lessNearSquared, nearOdd, last));
  }
}

function toFourPoints(from: usize, fromStep: usize, to: usize, toStep: usize, size: usize): void {
  for (const end = from + size; from < end; from += 16, to += 16) {
    const x1 = v128.load(from + fromStep);
    const x2 = v128.load(from + 2 * fromStep);
    v128.store(to, f32x4.sub(x2, v128.load(from)));
    storePair(x2, x1, to + toStep, toStep);
    v128.store(to + 3 * toStep, f32x4.sub(v128.load(from + 3 * fromStep), x1));
  }
}

/** The values at a point and at its negative. @inline */
function storePair(even: v128, odd: v128, to: usize, toStep: usize): void {
  v128.store(to, f32x4.add(even, odd));
  v128.store(to + toStep, f32x4.sub(even, odd));
}

function fromSixPoints(outputs: i32, from: usize, fromStep: usize, to: usize, toStep: usize, size: usize): void {
  const near = f32x4.splat(WINOGRAD_NEAR);
  const far = f32x4.splat(WINOGRAD_FAR);
  const nearSquared = f32x4.splat(NEAR_SQUARED);
  const farSquared = f32x4.splat(FAR_SQUARED);
  for (const end = from + size; from < end; from += 16, to += 16) {
    const atNear = v128.load(from + fromStep);
    const atLessNear = v128.load(from + 2 * fromStep);
    const atFar = v128.load(from + 3 * fromStep);
    const atLessFar = v128.load(from + 4 * fromStep);
    const nearEven = f32x4.add(atNear, atLessNear);
    const farEven = f32x4.add(atFar, atLessFar);
    const nearOdd = f32x4.mul(near, f32x4.sub(atNear, atLessNear));
    const farOdd = f32x4.mul(far, f32x4.sub(atFar, atLessFar));
    v128.store(to, f32x4.add(f32x4.add(nearEven, farEven), v128.load(from)));
    const atInfinity = v128.load(from + 5 * fromStep);
    if (outputs === 2) v128.store(to + toStep, f32x4.add(f32x4.add(nearOdd, farOdd), atInfinity));
    else {
      v128.store(to + toStep, f32x4.add(nearOdd, farOdd));
      v128.store(to + 2 * toStep, multiplyAdd(farSquared, farEven, f32x4.mul(nearSquared, nearEven)));
      v128.store(to + 3 * toStep, multiplyAdd(farSquared, farOdd, multiplyAdd(nearSquared, nearOdd, atInfinity)));
    }
  }
}

function fromFourPoints(from: usize, fromStep: usize, to: usize, toStep: usize, size: usize): void {
  for (const end = from + size; from < end; from += 16, to += 16) {
    const atOne = v128.load(from + fromStep);
    const atLessOne = v128.load(from + 2 * fromStep);
    v128.store(to, f32x4.add(f32x4.add(atOne, atLessOne), v128.load(from)));
    v128.store(to + toStep, f32x4.add(f32x4.sub(atOne, atLessOne), v128.load(from + 3 * fromStep)));
  }
}
