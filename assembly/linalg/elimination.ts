// Triangular solves, LU and Cholesky. They go by halves or by blocks, so that nearly all the work is in products.

import { addProduct } from "./product";
import { addMultiple, clear, DOUBLE, divide, doubles, get, indexOfLargest, put, swap } from "./vectors";

/** Up to this many rows or columns are eliminated one at a time. */
const LEAF = 8;
const CHOLESKY_BLOCK = 16;

/** About half, in whole panels of the product. @inline */
function halfOf(count: i32): i32 {
  return (count / 2 + 3) & ~3;
}

/** Replaces B, of `size` rows, with the X for which `T X = B`. It reads only the lower triangle of T. */
export function solveLower(
  t: usize,
  tPitch: usize,
  tStride: usize,
  isUnit: bool,
  b: usize,
  pitch: usize,
  size: i32,
  columns: i32,
  scratch: usize,
): void {
  if (size > LEAF) {
    const half = halfOf(size);
    const below = t + tPitch * half;
    const rest = b + pitch * half;
    solveLower(t, tPitch, tStride, isUnit, b, pitch, half, columns, scratch);
    addProduct(rest, pitch, -1, below, tPitch, tStride, b, pitch, DOUBLE, size - half, half, columns, scratch);
    solveLower(below + tStride * half, tPitch, tStride, isUnit, rest, pitch, size - half, columns, scratch);
    return;
  }
  for (let i = 0; i < size; i++, t += tPitch) {
    const row = b + pitch * i;
    for (let j = 0; j < i; j++) addMultiple(row, -load<f64>(t + tStride * j), b + pitch * j, columns);
    if (!isUnit) divide(row, load<f64>(t + tStride * i), columns);
  }
}

/** For T and B with no gaps. An upper triangle, read from its last element back, is a lower one. */
export function solveTriangle(
  t: usize,
  isUpper: bool,
  isUnit: bool,
  b: usize,
  size: i32,
  columns: i32,
  scratch: usize,
): void {
  const way = isUpper ? -1 : 1;
  if (isUpper) {
    t += doubles(size * size - 1);
    b += doubles((size - 1) * columns);
  }
  solveLower(t, doubles(way * size), doubles(way), isUnit, b, doubles(way * columns), size, columns, scratch);
}

/** Eliminates `count` columns from `first` on, and brings those up to `end` up to date. See `factorLu`. */
function eliminate(
  a: usize,
  rows: i32,
  columns: i32,
  first: i32,
  count: i32,
  end: i32,
  b: usize,
  width: i32,
  scratch: usize,
): f64 {
  const pitch = doubles(columns);
  const next = first + count;
  let sign: f64 = 1;
  if (count > LEAF) {
    const half = halfOf(count);
    sign = eliminate(a, rows, columns, first, half, next, b, width, scratch);
    sign *= eliminate(a, rows, columns, first + half, count - half, next, b, width, scratch);
  } else {
    for (let k = first; k < next; k++) {
      const row = a + pitch * k;
      const best = k + indexOfLargest(row + doubles(k), pitch, rows - k);
      if (best !== k) {
        swap(row, a + pitch * best, columns);
        swap(b + doubles(k * width), b + doubles(best * width), width);
        sign = -sign;
      }
      const pivot = get(row, k);
      for (let i = k + 1; i < rows && pivot !== 0; i++) {
        const other = a + pitch * i;
        const factor = get(other, k) / pivot;
        put(other, k, factor);
        addMultiple(other + doubles(k + 1), -factor, row + doubles(k + 1), next - k - 1);
      }
    }
  }
  if (next === end) return sign;
  const corner = a + pitch * first + doubles(first);
  const right = corner + doubles(count);
  const down = pitch * count;
  solveLower(corner, pitch, DOUBLE, true, right, pitch, count, end - next, scratch);
  addProduct(
    right + down,
    pitch,
    -1,
    corner + down,
    pitch,
    DOUBLE,
    right,
    pitch,
    DOUBLE,
    rows - next,
    count,
    end - next,
    scratch,
  );
  return sign;
}

/**
 * Gaussian elimination with partial pivoting. A becomes U, with L below its diagonal. The rows of B, which are `width`
 * long, are swapped as those of A are. Returns the sign of that permutation.
 */
export function factorLu(a: usize, rows: i32, columns: i32, b: usize, width: i32, scratch: usize): f64 {
  return eliminate(a, rows, columns, 0, min(rows, columns), columns, b, width, scratch);
}

export function clearBelowDiagonal(a: usize, size: i32): void {
  for (let i = 1; i < size; i++) clear(a + doubles(i * size), i);
}

/** Replaces the upper triangle of A with the U for which `A = Uᵀ U`. Returns 0, or the order of a minor that has none. */
export function factorCholesky(a: usize, size: i32, scratch: usize): i32 {
  const pitch = doubles(size);
  for (let first = 0; first < size; first += CHOLESKY_BLOCK) {
    const count = min(size - first, CHOLESKY_BLOCK);
    const above = a + doubles(first);
    addProduct(
      above + pitch * first,
      pitch,
      -1,
      above,
      DOUBLE,
      pitch,
      above,
      pitch,
      DOUBLE,
      count,
      first,
      size - first,
      scratch,
    );
    for (let k = first; k < first + count; k++) {
      const column = a + doubles(k);
      const row = column + pitch * k;
      for (let i = first; i < k; i++) addMultiple(row, -load<f64>(column + pitch * i), column + pitch * i, size - k);
      const pivot = load<f64>(row);
      if (!(pivot > 0)) return k + 1;
      store<f64>(row, sqrt(pivot));
      divide(row + DOUBLE, sqrt(pivot), size - k - 1);
    }
  }
  clearBelowDiagonal(a, size);
  return 0;
}
