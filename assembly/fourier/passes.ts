// Cooley and Tukey's FFT, in place, so that a line of 1,024 points stays in L1. The points start in digit-reversed
// order. Each pass joins `radix` neighbouring spectra, of `part` bytes each, into one, all the way from `x` to `end`.
// `step` is the distance in `roots` between the powers of the joined spectrum's root of unity.

import { multiplyAddDoubles } from "../simd/lanes";
import { COMPLEX, complexes, crossPart, times, timesMinusI, timesParts } from "./complex";

/** The parts of a longer spectrum are finished one at a time, while each is in cache. */
const CACHED_POINTS = 1024;

/** The radix of the pass that makes a spectrum of this length. So a pass of two can only be the first. */
function radixOf(length: i32): i32 {
  if ((length & (length - 1)) === 0) return min(length, 4);
  let radix = 3;
  while (length % radix) radix += 2;
  return radix;
}

/** Lists, for each point, the byte offset at which the passes want it. */
export function listPlaces(places: usize, length: i32): void {
  store<usize>(places, 0);
  for (let listed: usize = 4; length > 1; ) {
    const radix = radixOf(length);
    length /= radix;
    for (let at = listed; at < listed * radix; at += 4) {
      store<usize>(places + at, load<usize>(places + at - listed) + complexes(length));
    }
    listed *= radix;
  }
}

function passOfTwo(x: usize, end: usize): void {
  for (; x < end; x += 2 * COMPLEX) {
    const a = v128.load(x);
    const b = v128.load(x, 16);
    v128.store(x, f64x2.add(a, b));
    v128.store(x, f64x2.sub(a, b), 16);
  }
}

/** @inline */
function butterflyOfFour(at: usize, part: usize, b: v128, c: v128, d: v128): void {
  const a = v128.load(at);
  const evenSum = f64x2.add(a, c);
  const evenDifference = f64x2.sub(a, c);
  const oddSum = f64x2.add(b, d);
  const oddDifference = timesMinusI(f64x2.sub(b, d));
  v128.store(at, f64x2.add(evenSum, oddSum));
  v128.store(at + part, f64x2.add(evenDifference, oddDifference));
  v128.store(at + 2 * part, f64x2.sub(evenSum, oddSum));
  v128.store(at + 3 * part, f64x2.sub(evenDifference, oddDifference));
}

function passOfFour(x: usize, end: usize, part: usize, roots: usize, step: usize): void {
  for (let at = x; at < end; at += 4 * part) {
    butterflyOfFour(at, part, v128.load(at + part), v128.load(at + 2 * part), v128.load(at + 3 * part));
  }
  for (let first = x + COMPLEX, angle = step; first < x + part; first += COMPLEX, angle += step) {
    const real1 = v128.load64_splat(roots + angle);
    const cross1 = crossPart(roots + angle);
    const real2 = v128.load64_splat(roots + 2 * angle);
    const cross2 = crossPart(roots + 2 * angle);
    const real3 = v128.load64_splat(roots + 3 * angle);
    const cross3 = crossPart(roots + 3 * angle);
    let at = first;
    do {
      const b = timesParts(v128.load(at + part), real1, cross1);
      const c = timesParts(v128.load(at + 2 * part), real2, cross2);
      const d = timesParts(v128.load(at + 3 * part), real3, cross3);
      butterflyOfFour(at, part, b, c, d);
      at += 4 * part;
    } while (at < end);
  }
}

/** Inputs and outputs pair up from both ends: a pair's sum meets only cosines, and its difference only sines. */
function butterflyOfOdd(
  at: usize,
  part: usize,
  radix: i32,
  roots: usize,
  angle: usize,
  turn: usize,
  pairs: usize,
): void {
  const first = v128.load(at);
  const pairsEnd = pairs + complexes(radix - 1);
  let total = first;
  for (let j = 1, pair = pairs; pair < pairsEnd; j++, pair += 2 * COMPLEX) {
    const a = times(v128.load(at + part * j), roots + angle * j);
    const b = times(v128.load(at + part * (radix - j)), roots + angle * (radix - j));
    v128.store(pair, f64x2.add(a, b));
    v128.store(pair, timesMinusI(f64x2.sub(b, a)), 16);
    total = f64x2.add(total, f64x2.add(a, b));
  }
  v128.store(at, total);
  const circle = turn * radix;
  for (let k = 1; 2 * k < radix; k++) {
    let even = first;
    let odd = f64x2.splat(0);
    for (let pair = pairs, root = turn * k; pair < pairsEnd; pair += 2 * COMPLEX, root += turn * k) {
      if (root >= circle) root -= circle;
      even = multiplyAddDoubles(v128.load(pair), v128.load64_splat(roots + root), even);
      odd = multiplyAddDoubles(v128.load(pair, 16), v128.load64_splat(roots + root, 8), odd);
    }
    v128.store(at + part * k, f64x2.add(even, odd));
    v128.store(at + part * (radix - k), f64x2.sub(even, odd));
  }
}

function makeSpectra(x: usize, end: usize, length: i32, roots: usize, step: usize, scratch: usize): void {
  if (length === 1) return;
  const radix = radixOf(length);
  const inner = length / radix;
  const part = complexes(inner);
  const batch = length > CACHED_POINTS ? part : end - x;
  for (let at = x; at < end; at += batch) makeSpectra(at, at + batch, inner, roots, step * radix, scratch);

  if (radix === 2) passOfTwo(x, end);
  else if (radix === 4) passOfFour(x, end, part, roots, step);
  else {
    for (; x < end; x += complexes(length)) {
      for (let k = 0; k < inner; k++)
        butterflyOfOdd(x + complexes(k), part, radix, roots, step * k, step * inner, scratch);
    }
  }
}

/** The forward transform of points that are in their listed places. `scratch` holds as many as the largest radix. */
export function transform(x: usize, length: i32, roots: usize, scratch: usize): void {
  makeSpectra(x, x + complexes(length), length, roots, COMPLEX, scratch);
}
