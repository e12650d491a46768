// Symmetric eigenvalues and singular values. Reflectors reduce the matrix to a diagonal `d` and the band `e` above it,
// and implicit QR sweeps with Wilkinson's shift then remove the band. See Golub and Van Loan, "Matrix Computations", 8.3
// and 8.6. The matrix must be finite, and scaled so that its largest element is about 1.

import { factorLq, formQ, makeReflector, multiplyByQ, reflect } from "./reflectors";
import { addMultiple, clear, DOUBLE, divide, dot, doubles, get, put, rotate, setIdentity, swap } from "./vectors";

/** An element below this counts as zero, whatever its neighbours are, so that no product of four underflows. */
const NEGLIGIBLE: f64 = f64.EPSILON * f64.EPSILON;

/** A value takes about two sweeps. This only bounds the time on input that never settles. */
const MOST_SWEEPS_PER_VALUE = 60;

/** The cosine and sine of the rotation that takes (f, g) to its first axis. It also rotates the vectors `x` and `y`. */
function turn(f: f64, g: f64, x: usize, y: usize, length: i32): v128 {
  const radius = sqrt(f * f + g * g);
  if (radius < 1e-150) return f64x2(1, 0);
  const rotation = f64x2.div(f64x2(f, g), f64x2.splat(radius));
  rotate(x, y, cosineOf(rotation), sineOf(rotation), length);
  return rotation;
}

/** @inline */
function cosineOf(rotation: v128): f64 {
  return f64x2.extract_lane(rotation, 0);
}

/** @inline */
function sineOf(rotation: v128): f64 {
  return f64x2.extract_lane(rotation, 1);
}

/** The eigenvalue of [[a, b], [b, c]] that is nearer to c. */
function wilkinsonShift(a: f64, b: f64, c: f64): f64 {
  const half = (a - c) / 2;
  return c - (b * b) / (half + copysign(sqrt(half * half + b * b), half));
}

function isNegligible(element: f64, neighbour: f64, otherNeighbour: f64): bool {
  return abs(element) <= NEGLIGIBLE + (f64.EPSILON / 2) * (abs(neighbour) + abs(otherNeighbour));
}

/** Where the block that ends at `last` begins: after a negligible element of the band, which becomes zero. */
function blockStart(d: usize, e: usize, last: i32): i32 {
  let first = last;
  while (first > 0 && !isNegligible(get(e, first - 1), get(d, first - 1), get(d, first))) first--;
  if (first > 0) put(e, first - 1, 0);
  return first;
}

/** Sorts so that `way * d` ascends. The rows of X and Y, which have these lengths, go with their values. */
function sortValues(d: usize, size: i32, way: f64, x: usize, xLength: i32, y: usize, yLength: i32): void {
  for (let i = 0; i < size; i++) {
    let least = i;
    for (let j = i + 1; j < size; j++) if (way * get(d, j) < way * get(d, least)) least = j;
    swap(d + doubles(i), d + doubles(least), 1);
    swap(x + doubles(i * xLength), x + doubles(least * xLength), xLength);
    swap(y + doubles(i * yLength), y + doubles(least * yLength), yLength);
  }
}

/** It reads and updates only the upper triangle. `p` is room for a row. */
function tridiagonalize(a: usize, size: i32, d: usize, e: usize, set: usize, p: usize): void {
  const diagonal = doubles(size + 1);
  clear(set, size * size);
  for (let j = 0; j < size; j++, a += diagonal) {
    put(d, j, load<f64>(a));
    const count = size - j - 1;
    const v = set + diagonal * (j + 1);
    put(e, j, count > 0 ? makeReflector(v, a + DOUBLE, DOUBLE, count) : 0);
    clear(p, count);
    for (let i = 0; i < count; i++) {
      const row = a + diagonal * (i + 1);
      put(p, i, get(p, i) + dot(row, v + doubles(i), count - i));
      addMultiple(p + doubles(i + 1), get(v, i), row + DOUBLE, count - i - 1);
    }
    addMultiple(p, -dot(p, v, count) / 2, v, count);
    for (let i = 0; i < count; i++) {
      const row = a + diagonal * (i + 1);
      addMultiple(row, -get(v, i), p + doubles(i), count - i);
      addMultiple(row, -get(p, i), v + doubles(i), count - i);
    }
  }
}

function sweepTridiagonal(d: usize, e: usize, first: i32, last: i32, vectors: usize, length: i32): void {
  let f = get(d, first) - wilkinsonShift(get(d, last - 1), get(e, last - 1), get(d, last));
  let bulge = get(e, first);
  for (let j = first; j < last; j++) {
    const row = vectors + doubles(j * length);
    const rotation = turn(f, bulge, row, row + doubles(length), length);
    const c = cosineOf(rotation);
    const s = sineOf(rotation);
    if (j > first) put(e, j - 1, c * f + s * bulge);
    const change = s * (get(d, j + 1) - get(d, j)) + 2 * c * get(e, j);
    put(d, j, get(d, j) + s * change);
    put(d, j + 1, get(d, j + 1) - s * change);
    f = c * change - get(e, j);
    bulge = s * get(e, j + 1);
    put(e, j + 1, c * get(e, j + 1));
  }
  put(e, last - 1, f);
}

/**
 * Ascending eigenvalues, and an eigenvector in each of the `length` rows of `vectors`: all of them or none. `work` holds
 * `size + 2` rows. Returns whether it converged.
 */
export function decomposeSymmetric(
  a: usize,
  size: i32,
  d: usize,
  vectors: usize,
  length: i32,
  work: usize,
  scratch: usize,
): bool {
  const e = work;
  const set = work + doubles(2 * size);
  tridiagonalize(a, size, d, e, set, work + doubles(size));
  formQ(vectors, length, set, length, length, scratch);
  for (let last = size - 1, sweeps = 0; last > 0; ) {
    const first = blockStart(d, e, last);
    if (first === last) last--;
    else if (sweeps++ > MOST_SWEEPS_PER_VALUE * size) return false;
    else sweepTridiagonal(d, e, first, last, vectors, length);
  }
  sortValues(d, size, 1, vectors, length, 0, 0);
  return true;
}

/** `sums` is room for a row. Both sets of reflectors must start as zeros. */
function bidiagonalize(
  a: usize,
  pitch: usize,
  size: i32,
  d: usize,
  e: usize,
  left: usize,
  right: usize,
  sums: usize,
): void {
  for (let j = 0; j < size; j++, a += pitch + DOUBLE) {
    const count = size - j - 1;
    const u = left + doubles((size + 1) * j);
    const v = right + doubles((size + 1) * (j + 1));
    const beside = a + DOUBLE;
    put(d, j, makeReflector(u, a, pitch, count + 1));
    clear(sums, count);
    for (let i = 0; i <= count; i++) addMultiple(sums, get(u, i), beside + pitch * i, count);
    addMultiple(beside, -get(u, 0), sums, count);
    put(e, j, count > 0 ? makeReflector(v, beside, DOUBLE, count) : 0);
    for (let i = 1; i <= count; i++) {
      addMultiple(beside + pitch * i, -get(u, i), sums, count);
      reflect(beside + pitch * i, v, count);
    }
  }
}

/** A negligible element of the diagonal would stall the sweeps. This splits the block there, if there is one. */
function splitAtZero(d: usize, e: usize, first: i32, last: i32, left: usize, length: i32): bool {
  for (let i = first; i < last; i++) {
    if (!isNegligible(get(d, i), get(e, i), i > first ? get(e, i - 1) : 0)) continue;
    let bulge = get(e, i);
    put(d, i, 0);
    put(e, i, 0);
    for (let j = i + 1; j <= last; j++) {
      const rotation = turn(get(d, j), bulge, left + doubles(j * length), left + doubles(i * length), length);
      put(d, j, cosineOf(rotation) * get(d, j) + sineOf(rotation) * bulge);
      bulge = -sineOf(rotation) * get(e, j);
      put(e, j, cosineOf(rotation) * get(e, j));
    }
    return true;
  }
  return false;
}

function sweepBidiagonal(
  d: usize,
  e: usize,
  first: i32,
  last: i32,
  left: usize,
  right: usize,
  pitch: usize,
  length: i32,
): void {
  const above = last - 1 > first ? get(e, last - 2) : 0;
  const inner = get(d, last - 1);
  const band = get(e, last - 1);
  const corner = get(d, last);
  const shift = wilkinsonShift(inner * inner + above * above, inner * band, corner * corner + band * band);
  let f = get(d, first) * get(d, first) - shift;
  let bulge = get(d, first) * get(e, first);
  for (let j = first; j < last; j++) {
    let rotation = turn(f, bulge, right + pitch * j, right + pitch * (j + 1), length);
    let c = cosineOf(rotation);
    let s = sineOf(rotation);
    if (j > first) put(e, j - 1, c * f + s * bulge);
    f = c * get(d, j) + s * get(e, j);
    bulge = s * get(d, j + 1);
    const beside = c * get(e, j) - s * get(d, j);
    const next = c * get(d, j + 1);

    rotation = turn(f, bulge, left + doubles(j * length), left + doubles((j + 1) * length), length);
    c = cosineOf(rotation);
    s = sineOf(rotation);
    put(d, j, c * f + s * bulge);
    put(d, j + 1, c * next - s * beside);
    f = c * beside + s * next;
    bulge = s * get(e, j + 1);
    put(e, j + 1, c * get(e, j + 1));
  }
  put(e, last - 1, f);
}

/**
 * Descending singular values of a matrix with no more rows than columns. Unless `width` is 0, the rows of `left` get the
 * left vectors, and `width` rows of `right` the right ones. `work` holds the matrix, two squares and two columns.
 * Returns whether it converged.
 */
export function decomposeWide(
  a: usize,
  size: i32,
  columns: i32,
  d: usize,
  left: usize,
  right: usize,
  width: i32,
  work: usize,
  scratch: usize,
): bool {
  const pitch = doubles(columns);
  const length = min(size, width);
  const e = work;
  const leftSet = work + doubles(2 * size);
  const rightSet = leftSet + doubles(size * size);
  const wideSet = rightSet + doubles(size * size);
  // The sweeps then rotate only vectors of the shorter length.
  if (columns > size) factorLq(a, size, columns, wideSet, scratch);
  clear(leftSet, 2 * size * size);
  bidiagonalize(a, pitch, size, d, e, leftSet, rightSet, work + doubles(size));
  formQ(left, length, leftSet, length, length, scratch);
  setIdentity(right, width, columns);
  multiplyByQ(right, pitch, length, true, rightSet, length, length, scratch);

  for (let last = size - 1, sweeps = 0; last > 0; ) {
    const first = blockStart(d, e, last);
    if (first === last) last--;
    else if (sweeps++ > MOST_SWEEPS_PER_VALUE * size) return false;
    else if (!splitAtZero(d, e, first, last, left, length))
      sweepBidiagonal(d, e, first, last, left, right, pitch, length);
  }
  for (let i = 0; i < size; i++) {
    if (get(d, i) < 0) divide(right + pitch * i, -1, length);
    put(d, i, abs(get(d, i)));
  }
  sortValues(d, size, -1, left, length, right, width > 0 ? columns : 0);
  if (columns > size) multiplyByQ(right, pitch, width, false, wideSet, size, columns, scratch);
  return true;
}
