// Winograd's one-dimensional transforms, each applied to `size` bytes of channels at once, in whole vectors. The points
// are 0, one to three pairs ±p, and infinity, in that order. F(m, r), of m outputs and r taps, has m + r - 1 of them.
// The values at a pair are an even part plus and minus an odd part, which halves the arithmetic.

import { multiplyAdd } from "../simd/lanes";

/** One pair of points, with the constants that its transforms need. The binding computes a table of three. */
@unmanaged
class Pair {
  point: f32;
  square: f32;
  lessSquare: f32;
}

/** The constants are loaded because V8 builds a literal vector anew at each use. @inline */
function pointOf(pairs: usize, index: i32): v128 {
  return v128.load32_splat(pairs + offsetof<Pair>() * index, offsetof<Pair>("point"));
}

/** @inline */
function squareOf(pairs: usize, index: i32): v128 {
  return v128.load32_splat(pairs + offsetof<Pair>() * index, offsetof<Pair>("square"));
}

/** @inline */
function lessSquareOf(pairs: usize, index: i32): v128 {
  return v128.load32_splat(pairs + offsetof<Pair>() * index, offsetof<Pair>("lessSquare"));
}

/** @inline */
export function storePair(even: v128, odd: v128, to: usize, toStep: usize): void {
  v128.store(to, f32x4.add(even, odd));
  v128.store(to + toStep, f32x4.sub(even, odd));
}

/** A line of a patch of the input, `fromStep` apart, becomes as many points, `toStep` apart. @inline */
export function inputsToPoints(
  points: i32,
  pairs: usize,
  from: usize,
  fromStep: usize,
  to: usize,
  toStep: usize,
  size: usize,
): void {
  if (points === 6) toSixPoints(pairs, from, fromStep, to, toStep, size);
  else if (points === 8) toEightPoints(pairs, from, fromStep, to, toStep, size);
  else toFourPoints(from, fromStep, to, toStep, size);
}

// Read the inputs as the powers of x. The value at a point is then the product of (x - q) over the other points q, and
// multiplying by one pair's (x^2 - q^2) takes input i to `input[i + 2] - q^2 * input[i]`.

function toFourPoints(from: usize, fromStep: usize, to: usize, toStep: usize, size: usize): void {
  for (const end = from + size; from < end; from += 16, to += 16) {
    const x1 = v128.load(from + fromStep);
    const x2 = v128.load(from + 2 * fromStep);
    v128.store(to, f32x4.sub(x2, v128.load(from)));
    storePair(x2, x1, to + toStep, toStep);
    v128.store(to + 3 * toStep, f32x4.sub(v128.load(from + 3 * fromStep), x1));
  }
}

function toSixPoints(pairs: usize, from: usize, fromStep: usize, to: usize, toStep: usize, size: usize): void {
  const a = pointOf(pairs, 0);
  const b = pointOf(pairs, 1);
  const lessAA = lessSquareOf(pairs, 0);
  const lessBB = lessSquareOf(pairs, 1);
  for (const end = from + size; from < end; from += 16, to += 16) {
    const x2 = v128.load(from + 2 * fromStep);
    const x4 = v128.load(from + 4 * fromStep);
    const evenA = multiplyAdd(lessBB, x2, x4);
    const evenB = multiplyAdd(lessAA, x2, x4);
    v128.store(to, multiplyAdd(lessAA, multiplyAdd(lessBB, v128.load(from), x2), evenA));
    const x1 = v128.load(from + fromStep);
    const x3 = v128.load(from + 3 * fromStep);
    const oddA = multiplyAdd(lessBB, x1, x3);
    storePair(evenA, f32x4.mul(a, oddA), to + toStep, toStep);
    storePair(evenB, f32x4.mul(b, multiplyAdd(lessAA, x1, x3)), to + 3 * toStep, toStep);
    v128.store(to + 5 * toStep, multiplyAdd(lessAA, oddA, multiplyAdd(lessBB, x3, v128.load(from + 5 * fromStep))));
  }
}

function toEightPoints(pairs: usize, from: usize, fromStep: usize, to: usize, toStep: usize, size: usize): void {
  const lessAA = lessSquareOf(pairs, 0);
  const lessBB = lessSquareOf(pairs, 1);
  const lessCC = lessSquareOf(pairs, 2);
  for (const end = from + size; from < end; from += 16, to += 16) {
    const x2 = v128.load(from + 2 * fromStep);
    const x4 = v128.load(from + 4 * fromStep);
    const x6 = v128.load(from + 6 * fromStep);
    const c2 = multiplyAdd(lessCC, x2, x4);
    const c4 = multiplyAdd(lessCC, x4, x6);
    const evenA = multiplyAdd(lessBB, c2, c4);
    const evenB = multiplyAdd(lessAA, c2, c4);
    const evenC = multiplyAdd(lessAA, multiplyAdd(lessBB, x2, x4), multiplyAdd(lessBB, x4, x6));
    const c0 = multiplyAdd(lessCC, v128.load(from), x2);
    v128.store(to, multiplyAdd(lessAA, multiplyAdd(lessBB, c0, c2), evenA));

    const x1 = v128.load(from + fromStep);
    const x3 = v128.load(from + 3 * fromStep);
    const x5 = v128.load(from + 5 * fromStep);
    const oddC = multiplyAdd(lessAA, multiplyAdd(lessBB, x1, x3), multiplyAdd(lessBB, x3, x5));
    storePair(evenC, f32x4.mul(pointOf(pairs, 2), oddC), to + 5 * toStep, toStep);
    const c1 = multiplyAdd(lessCC, x1, x3);
    const c3 = multiplyAdd(lessCC, x3, x5);
    const oddA = multiplyAdd(lessBB, c1, c3);
    storePair(evenA, f32x4.mul(pointOf(pairs, 0), oddA), to + toStep, toStep);
    storePair(evenB, f32x4.mul(pointOf(pairs, 1), multiplyAdd(lessAA, c1, c3)), to + 3 * toStep, toStep);
    const c5 = multiplyAdd(lessCC, x5, v128.load(from + 7 * fromStep));
    v128.store(to + 7 * toStep, multiplyAdd(lessAA, oddA, multiplyAdd(lessBB, c3, c5)));
  }
}

/** A line of points becomes a line of outputs: output i is the sum of the values, each times its point to the i. */
export function pointsToOutputs(
  points: i32,
  outputs: i32,
  pairs: usize,
  from: usize,
  fromStep: usize,
  to: usize,
  toStep: usize,
  size: usize,
): void {
  for (const end = from + size; from < end; from += 16, to += 16) {
    let evenA = evenPart(from + fromStep, fromStep);
    let oddA = oddPart(pairs, 0, from + fromStep, fromStep);
    let evenB = f32x4.splat(0);
    let oddB = evenB;
    let evenC = evenB;
    let oddC = evenB;
    if (points > 4) {
      evenB = evenPart(from + 3 * fromStep, fromStep);
      oddB = oddPart(pairs, 1, from + 3 * fromStep, fromStep);
    }
    if (points > 6) {
      evenC = evenPart(from + 5 * fromStep, fromStep);
      oddC = oddPart(pairs, 2, from + 5 * fromStep, fromStep);
    }
    // Only the first output has the value at 0, and only the last the value at infinity.
    v128.store(to, f32x4.add(sumOfThree(evenA, evenB, evenC), v128.load(from)));
    let at = to + toStep;
    let y = sumOfThree(oddA, oddB, oddC);
    for (let left = outputs - 2; left > 0; left -= 2) {
      v128.store(at, y);
      at += toStep;
      const aa = squareOf(pairs, 0);
      const bb = squareOf(pairs, 1);
      const cc = squareOf(pairs, 2);
      evenA = f32x4.mul(aa, evenA);
      evenB = f32x4.mul(bb, evenB);
      evenC = f32x4.mul(cc, evenC);
      y = sumOfThree(evenA, evenB, evenC);
      if (left === 1) break;
      v128.store(at, y);
      at += toStep;
      oddA = f32x4.mul(aa, oddA);
      oddB = f32x4.mul(bb, oddB);
      oddC = f32x4.mul(cc, oddC);
      y = sumOfThree(oddA, oddB, oddC);
    }
    v128.store(at, f32x4.add(y, v128.load(from + (points - 1) * fromStep)));
  }
}

/** @inline */
function evenPart(pair: usize, step: usize): v128 {
  return f32x4.add(v128.load(pair), v128.load(pair + step));
}

/** @inline */
function oddPart(pairs: usize, index: i32, pair: usize, step: usize): v128 {
  return f32x4.mul(pointOf(pairs, index), f32x4.sub(v128.load(pair), v128.load(pair + step)));
}

/** @inline */
function sumOfThree(a: v128, b: v128, c: v128): v128 {
  return f32x4.add(f32x4.add(a, b), c);
}

/** The transpose of `pointsToOutputs` for four outputs, which evaluates them as a polynomial. Gradients take it. */
export function outputsToPoints(
  points: i32,
  pairs: usize,
  from: usize,
  fromStep: usize,
  to: usize,
  toStep: usize,
  size: usize,
): void {
  for (const end = from + size; from < end; from += 16, to += 16) {
    const y0 = v128.load(from);
    const y1 = v128.load(from + fromStep);
    const y2 = v128.load(from + 2 * fromStep);
    const y3 = v128.load(from + 3 * fromStep);
    v128.store(to, y0);
    evaluatePair(pairs, 0, y0, y1, y2, y3, to + toStep, toStep);
    evaluatePair(pairs, 1, y0, y1, y2, y3, to + 3 * toStep, toStep);
    if (points === 8) evaluatePair(pairs, 2, y0, y1, y2, y3, to + 5 * toStep, toStep);
    v128.store(to + (points - 1) * toStep, y3);
  }
}

/** @inline */
function evaluatePair(
  pairs: usize,
  index: i32,
  y0: v128,
  y1: v128,
  y2: v128,
  y3: v128,
  to: usize,
  toStep: usize,
): void {
  const square = squareOf(pairs, index);
  storePair(multiplyAdd(square, y2, y0), f32x4.mul(pointOf(pairs, index), multiplyAdd(square, y3, y1)), to, toStep);
}
