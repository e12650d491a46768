// Householder reflectors. Each is `I - v vᵀ`, where v is zero or has a squared norm of 2. A set of them is a matrix
// whose row j is one v, with zeros before column j.

import { solveTriangle } from "./elimination";
import { addProduct, DOUBLE_PRODUCT_SCRATCH } from "./product";
import { addMultiple, clear, DOUBLE, divide, dot, doubles, largest, setIdentity } from "./vectors";

/** This many reflectors are applied at once, to this many rows at a time. */
const BLOCK = 32;
const BLOCK_ROWS = 256;

/** What is needed after a product's scratch: a block's inner products with itself, and with the rows. @shared */
export const REFLECTOR_SCRATCH: i32 = 8 * 32 * (32 + 256);

/** Writes to `v` the reflector that takes `x` to its first axis, and returns where on it, with LAPACK's sign. */
export function makeReflector(v: usize, x: usize, stride: usize, count: i32): f64 {
  for (let i = 0; i < count; i++) store<f64>(v + doubles(i), load<f64>(x + stride * i));
  const first = load<f64>(v);
  const rest = largest(v + DOUBLE, count - 1);
  if (rest === 0) {
    store<f64>(v, 0);
    return first;
  }
  // Scaled so that no square overflows or vanishes.
  const scale = max(rest, abs(first));
  divide(v, scale, count);
  const norm = copysign(sqrt(dot(v, v, count)), first);
  const head = load<f64>(v) + norm;
  store<f64>(v, head);
  divide(v, sqrt(norm * head), count);
  return -norm * scale;
}

export function reflect(x: usize, v: usize, count: i32): void {
  addMultiple(x, -dot(x, v, count), v, count);
}

/**
 * Reflects `rows` rows in each of `count` reflectors. How much of one reflector a row loses depends on the earlier ones
 * only through their inner products, so a triangular solve finds all those amounts between two products.
 */
function reflectInBlock(
  x: usize,
  pitch: usize,
  rows: i32,
  v: usize,
  vPitch: usize,
  count: i32,
  length: i32,
  lastFirst: bool,
  scratch: usize,
): void {
  if (min(rows, count) < 4) {
    for (let row = 0; row < rows; row++) {
      for (let j = 0; j < count; j++) reflect(x + pitch * row, v + vPitch * (lastFirst ? count - 1 - j : j), length);
    }
    return;
  }
  const gram = scratch + DOUBLE_PRODUCT_SCRATCH;
  const amounts = gram + doubles(BLOCK * BLOCK);
  clear(gram, count * count);
  addProduct(gram, doubles(count), 1, v, vPitch, DOUBLE, v, DOUBLE, vPitch, count, length, count, scratch);
  for (; rows > 0; rows -= BLOCK_ROWS, x += pitch * BLOCK_ROWS) {
    const part = min(rows, BLOCK_ROWS);
    clear(amounts, count * part);
    addProduct(amounts, doubles(part), 1, v, vPitch, DOUBLE, x, DOUBLE, pitch, count, length, part, scratch);
    solveTriangle(gram, lastFirst, true, amounts, count, part, scratch);
    addProduct(x, pitch, -1, amounts, DOUBLE, doubles(part), v, vPitch, DOUBLE, part, count, length, scratch);
  }
}

/** `A = L Q`. A becomes L, and Q is the product of a set of `min(rows, columns)` reflectors, from the last to the first. */
export function factorLq(a: usize, rows: i32, columns: i32, set: usize, scratch: usize): void {
  const pitch = doubles(columns);
  const diagonal = pitch + DOUBLE;
  const count = min(rows, columns);
  clear(set, count * columns);
  for (let first = 0; first < count; first += BLOCK) {
    const next = min(first + BLOCK, count);
    for (let j = first; j < next; j++) {
      const row = a + diagonal * j;
      const v = set + diagonal * j;
      store<f64>(row, makeReflector(v, row, DOUBLE, columns - j));
      clear(row + DOUBLE, columns - j - 1);
      for (let i = 1; i < next - j; i++) reflect(row + pitch * i, v, columns - j);
    }
    const below = a + pitch * next + doubles(first);
    reflectInBlock(
      below,
      pitch,
      rows - next,
      set + diagonal * first,
      pitch,
      next - first,
      columns - first,
      false,
      scratch,
    );
  }
}

/** Multiplies X by the Q of a set. If X is the identity, the rows above a reflector's own are known not to change. */
export function multiplyByQ(
  x: usize,
  pitch: usize,
  rows: i32,
  isIdentity: bool,
  set: usize,
  count: i32,
  length: i32,
  scratch: usize,
): void {
  for (let first = (count - 1) & -BLOCK; first >= 0; first -= BLOCK) {
    const skipped = isIdentity ? first : 0;
    const corner = x + pitch * skipped + doubles(first);
    const v = set + doubles(first * length + first);
    reflectInBlock(
      corner,
      pitch,
      rows - skipped,
      v,
      doubles(length),
      min(count - first, BLOCK),
      length - first,
      true,
      scratch,
    );
  }
}

/** Writes the first `rows` rows of the Q of a set. */
export function formQ(q: usize, rows: i32, set: usize, count: i32, length: i32, scratch: usize): void {
  setIdentity(q, rows, length);
  multiplyByQ(q, doubles(length), rows, true, set, count, length, scratch);
}
