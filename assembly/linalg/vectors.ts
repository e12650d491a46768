// Vectors of float64. Matrices here are row-major, and every algorithm is arranged so that its vectors are rows.
// A pitch or a stride is in bytes, and may be negative by wrapping round.

import { multiplyAddDoubles } from "../simd/lanes";

export const DOUBLE: usize = 8;

/** The size of `count` float64 elements. @inline */
export function doubles(count: i32): usize {
  return (<usize>count) << 3;
}

/** @inline */
export function get(x: usize, index: i32): f64 {
  return load<f64>(x + doubles(index));
}

/** @inline */
export function put(x: usize, index: i32, element: f64): void {
  store<f64>(x + doubles(index), element);
}

/** @inline */
export function clear(x: usize, count: i32): void {
  memory.fill(x, 0, doubles(count));
}

/** Ones on the diagonal, and zeros elsewhere. */
export function setIdentity(matrix: usize, rows: i32, columns: i32): void {
  clear(matrix, rows * columns);
  for (let i = 0; i < min(rows, columns); i++) put(matrix, i * columns + i, 1);
}

export function dot(x: usize, y: usize, count: i32): f64 {
  const end = x + doubles(count);
  let a = f64x2.splat(0);
  let b = a;
  let c = a;
  let d = a;
  for (; end - x >= 64; x += 64, y += 64) {
    a = multiplyAddDoubles(v128.load(x), v128.load(y), a);
    b = multiplyAddDoubles(v128.load(x, 16), v128.load(y, 16), b);
    c = multiplyAddDoubles(v128.load(x, 32), v128.load(y, 32), c);
    d = multiplyAddDoubles(v128.load(x, 48), v128.load(y, 48), d);
  }
  a = f64x2.add(f64x2.add(a, b), f64x2.add(c, d));
  let sum = f64x2.extract_lane(a, 0) + f64x2.extract_lane(a, 1);
  for (; x < end; x += DOUBLE, y += DOUBLE) sum += load<f64>(x) * load<f64>(y);
  return sum;
}

/** `y += factor * x` */
export function addMultiple(y: usize, factor: f64, x: usize, count: i32): void {
  const end = x + doubles(count);
  const factors = f64x2.splat(factor);
  for (; end - x >= 32; x += 32, y += 32) {
    v128.store(y, multiplyAddDoubles(v128.load(x), factors, v128.load(y)));
    v128.store(y, multiplyAddDoubles(v128.load(x, 16), factors, v128.load(y, 16)), 16);
  }
  for (; x < end; x += DOUBLE, y += DOUBLE) store<f64>(y, load<f64>(y) + factor * load<f64>(x));
}

/** A reciprocal would round twice, and overflow for a tiny divisor. */
export function divide(x: usize, divisor: f64, count: i32): void {
  const end = x + doubles(count);
  for (; end - x >= 16; x += 16) v128.store(x, f64x2.div(v128.load(x), f64x2.splat(divisor)));
  if (x < end) store<f64>(x, load<f64>(x) / divisor);
}

/** `x` becomes `cosine * x + sine * y`, and `y` becomes `cosine * y - sine * x`. */
export function rotate(x: usize, y: usize, cosine: f64, sine: f64, count: i32): void {
  const end = x + doubles(count);
  const cosines = f64x2.splat(cosine);
  const sines = f64x2.splat(sine);
  const negatedSines = f64x2.splat(-sine);
  for (; end - x >= 16; x += 16, y += 16) {
    const a = v128.load(x);
    const b = v128.load(y);
    v128.store(x, multiplyAddDoubles(a, cosines, f64x2.mul(b, sines)));
    v128.store(y, multiplyAddDoubles(b, cosines, f64x2.mul(a, negatedSines)));
  }
  if (x === end) return;
  const last = load<f64>(x);
  store<f64>(x, cosine * last + sine * load<f64>(y));
  store<f64>(y, cosine * load<f64>(y) - sine * last);
}

export function swap(x: usize, y: usize, count: i32): void {
  for (const end = x + doubles(count); x < end; x += DOUBLE, y += DOUBLE) {
    const element = load<f64>(x);
    store<f64>(x, load<f64>(y));
    store<f64>(y, element);
  }
}

/** The index of the first NaN, or else of the first element of the greatest size. */
export function indexOfLargest(x: usize, stride: usize, count: i32): i32 {
  let index = 0;
  let most: f64 = 0;
  for (let i = 0; i < count; i++, x += stride) {
    const size = abs(load<f64>(x));
    if (size <= most) continue;
    if (size !== size) return i;
    most = size;
    index = i;
  }
  return index;
}

/** The greatest size of an element, or NaN if there is one. */
export function largest(x: usize, count: i32): f64 {
  return count > 0 ? abs(get(x, indexOfLargest(x, DOUBLE, count))) : 0;
}
