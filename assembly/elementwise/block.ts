// Moves a block of rows and columns between an operand, with any type and strides, and a gapless register.

import { ElementType } from "../runtime/types";
import { storeTransposed } from "../simd/lanes";
import { castRun, needsNoCast } from "./cast";
import { sizeShift } from "./convert";

/** A block of the widest elements, and slack that also keeps registers out of each other's cache sets. @shared */
export const REGISTER_BYTES: i32 = 8192 + 320;

/** How many registers `loadBlock` and `storeBlock` need at `spare`. @shared */
export const SPARE_REGISTERS: i32 = 2;

/** From this many bytes on, the engine's own copy, with its wider vectors, repays the call. */
const LONG_COPY: usize = 512;

/** An entry of the operand table. Strides are in bytes, and an input's may be negative. */
@unmanaged
export class Operand {
  address: usize;
  type: ElementType;
  rowStride: usize;
  columnStride: usize;

  isGapless(rows: i32, columns: i32): bool {
    const size: usize = 1 << sizeShift(this.type);
    return this.columnStride === size && (rows === 1 || this.rowStride === columns * size);
  }

  isTransposed(): bool {
    return this.rowStride === 1 << sizeShift(this.type) && <isize>this.columnStride > <isize>this.rowStride;
  }
}

/** @inline */
function moveEach<T>(from: usize, fromStep: usize, to: usize, toStep: usize, count: i32): void {
  for (; count > 0; count--, from += fromStep, to += toStep) store<T>(to, load<T>(from));
}

/** The vector that goes `at` bytes into a row whose elements come in order, in reverse or all from one place. @inline */
function vectorAt(from: usize, at: usize, step: isize, order: v128, first: v128): v128 {
  if (step === 0) return first;
  return step > 0 ? v128.load(from + at) : i8x16.swizzle(v128.load(from - at), order);
}

/** Fills 16 bytes or more, of which the last vector may overlap. `step` is a constant. @inline */
function moveVectors(from: usize, step: isize, to: usize, bytes: usize, order: v128): void {
  const last = bytes - 16;
  const first = i8x16.swizzle(v128.load(from), order);
  for (let at: usize = 0; at < last; at += 16) v128.store(to + at, vectorAt(from, at, step, order, first));
  v128.store(to + last, vectorAt(from, last, step, order, first));
}

/** Four columns of 32 bits that lie down the rows in memory, as 4x4 tiles. @inline */
function moveTransposed(from: usize, fromColumn: usize, to: usize, toRow: usize, rows: i32): void {
  for (; rows > 0; rows -= 4, from += 16, to += 4 * toRow) {
    const a = v128.load(from);
    const b = v128.load(from + fromColumn);
    const c = v128.load(from + 2 * fromColumn);
    const d = v128.load(from + 3 * fromColumn);
    storeTransposed(a, b, c, d, to, toRow);
  }
}

/** Copies exactly the block, whose elements take `1 << shift` bytes. */
export function moveBlock(
  from: usize,
  fromRow: usize,
  fromColumn: usize,
  to: usize,
  toRow: usize,
  toColumn: usize,
  rows: i32,
  columns: i32,
  shift: usize,
): void {
  const size: usize = 1 << shift;
  const bytes = (<usize>columns) << shift;
  const step = <isize>fromColumn >> shift;
  if (toColumn === size && bytes >= 16 && abs(step) <= 1) {
    let order = i8x16(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    if (step === 0) order = v128.and(order, i8x16.splat(<i8>(size - 1)));
    if (step < 0) {
      order = v128.xor(order, i8x16.splat(<i8>(16 - size)));
      from -= 16 - size;
    }
    for (; rows > 0; rows--, from += fromRow, to += toRow) {
      if (step === 0) moveVectors(from, 0, to, bytes, order);
      else if (step < 0) moveVectors(from, -1, to, bytes, order);
      else if (bytes < LONG_COPY) moveVectors(from, 1, to, bytes, order);
      else memory.copy(to, from, bytes);
    }
    return;
  }

  // Each element is repeated, as in nearest upsampling, and a vector holds the repeats of several.
  if (step === 0 && fromRow === size && toColumn === size && toRow === bytes && !(bytes & (bytes - 1))) {
    const places = i8x16(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    const sources = i8x16.shl(i8x16.shr_u(places, <i32>ctz(bytes)), <i32>shift);
    const order = v128.or(sources, v128.and(places, i8x16.splat(<i8>(size - 1))));
    const rowsPerVector = 16 >> <i32>ctz(bytes);
    for (; rows >= rowsPerVector; rows -= rowsPerVector, from += rowsPerVector << (<i32>shift), to += 16) {
      v128.store(to, i8x16.swizzle(v128.load(from), order));
    }
  }

  if (size === 4 && fromRow === 4 && toColumn === 4 && rows >= 4 && columns >= 4) {
    const tiled = rows & ~3;
    for (let next = 0; next < columns; next += 4) {
      const column = min(next, columns - 4);
      moveTransposed(from + column * fromColumn, fromColumn, to + (column << 2), toRow, tiled);
    }
    from += tiled << 2;
    to += tiled * toRow;
    rows -= tiled;
  }

  // The inner loop goes down the rows where they are many times longer, or are what lies together.
  const goesDown = rows > 4 * columns || (fromRow === size && rows >= 8);
  const fromStep = goesDown ? fromRow : fromColumn;
  const toStep = goesDown ? toRow : toColumn;
  const count = goesDown ? rows : columns;
  for (let left = goesDown ? columns : rows; left > 0; left--) {
    if (shift === 0) moveEach<u8>(from, fromStep, to, toStep, count);
    else if (shift === 1) moveEach<u16>(from, fromStep, to, toStep, count);
    else if (shift === 2) moveEach<u32>(from, fromStep, to, toStep, count);
    else moveEach<u64>(from, fromStep, to, toStep, count);
    from += goesDown ? fromColumn : fromRow;
    to += goesDown ? toColumn : toRow;
  }
}

/** Where the block is, gapless and as `domain`: in `register`, unless it already was so at `from`. */
export function loadBlock(
  operand: Operand,
  from: usize,
  rows: i32,
  columns: i32,
  domain: ElementType,
  register: usize,
  spare: usize,
): usize {
  const count = rows * columns;
  const casts = !needsNoCast(operand.type, domain);
  // A cast reads further past its last element than memory allows.
  if (!operand.isGapless(rows, columns) || (casts && count & 15)) {
    const shift = sizeShift(operand.type);
    const to = casts ? spare + REGISTER_BYTES : register;
    moveBlock(from, operand.rowStride, operand.columnStride, to, columns << shift, 1 << shift, rows, columns, shift);
    from = to;
  }
  if (casts) castRun(operand.type, domain, from, register, count, spare);
  return casts ? register : from;
}

/** Writes exactly the block, from gapless elements of `domain`, or from one that stands for all if it `isUniform`. */
export function storeBlock(
  operand: Operand,
  to: usize,
  rows: i32,
  columns: i32,
  domain: ElementType,
  from: usize,
  isUniform: bool,
  spare: usize,
): void {
  const count = isUniform ? 1 : rows * columns;
  if (!needsNoCast(domain, operand.type)) {
    const isDirect = !(count & 15) && operand.isGapless(rows, columns);
    castRun(domain, operand.type, from, isDirect ? to : spare + REGISTER_BYTES, count, spare);
    if (isDirect) return;
    from = spare + REGISTER_BYTES;
  }
  const shift = sizeShift(operand.type);
  const stride: usize = isUniform ? 0 : 1 << shift;
  moveBlock(from, stride * columns, stride, to, operand.rowStride, operand.columnStride, rows, columns, shift);
}
