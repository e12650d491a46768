// Moves a block of rows and columns between an operand, with any type and strides, and a gapless register.

import { ElementType } from "../runtime/types";
import { pickBytes, storeTransposed } from "../simd/lanes";
import { castRun, needsNoCast } from "./cast";
import { sizeShift } from "./convert";

/** A block of the widest elements, and slack that also keeps registers out of each other's cache sets. @shared */
export const REGISTER_BYTES: i32 = 8192 + 320;

/** How many registers `loadBlock` and `storeBlock` need at `spare`. @shared */
export const SPARE_REGISTERS: i32 = 2;

/** From this many bytes on, the engine's own copy, with its wider vectors, repays the call. */
const LONG_COPY: usize = 2048;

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
}

/** @inline */
function moveEach<T>(from: usize, fromStep: usize, to: usize, toStep: usize, count: i32): void {
  for (; count > 0; count--, from += fromStep, to += toStep) store<T>(to, load<T>(from));
}

/** The vector that goes `at` bytes into a row whose elements come in order, in reverse or all from one place. @inline */
function vectorAt(from: usize, at: usize, step: isize, order: v128, first: v128): v128 {
  if (step === 0) return first;
  return step > 0 ? v128.load(from + at) : pickBytes(v128.load(from - at), order);
}

/** Fills 16 bytes or more, of which the last vector may overlap. `step` is a constant. @inline */
function moveVectors(from: usize, step: isize, to: usize, bytes: usize, order: v128): void {
  const last = bytes - 16;
  const first = pickBytes(v128.load(from), order);
  for (let at: usize = 0; at < last; at += 16) v128.store(to + at, vectorAt(from, at, step, order, first));
  v128.store(to + last, vectorAt(from, last, step, order, first));
}

/** A transposition finishes this many columns before the next, so that it reads and writes whole cache lines. */
const STRIP_COLUMNS: i32 = 16;

/** Stores four rows of four bytes. @inline */
function storeByteRows(abcd: v128, to: usize, toRow: usize): void {
  v128.store32_lane(to, abcd, 0);
  v128.store32_lane(to + toRow, abcd, 1);
  v128.store32_lane(to + 2 * toRow, abcd, 2);
  v128.store32_lane(to + 3 * toRow, abcd, 3);
}

/** Stores eight rows of four bytes, from the interleaved bytes of columns a and b, and those of c and d. @inline */
function storeBytePairs(ab: v128, cd: v128, to: usize, toRow: usize): void {
  storeByteRows(v128.shuffle<u16>(ab, cd, 0, 8, 1, 9, 2, 10, 3, 11), to, toRow);
  storeByteRows(v128.shuffle<u16>(ab, cd, 4, 12, 5, 13, 6, 14, 7, 15), to + 4 * toRow, toRow);
}

/** @inline */
function earlyBytes(a: v128, b: v128): v128 {
  return v128.shuffle<u8>(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
}

/** @inline */
function lateBytes(a: v128, b: v128): v128 {
  return v128.shuffle<u8>(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
}

/** Moves `bytes`, in whole vectors, of each of 4 or more columns that lie down the rows. The last four may overlap. */
function moveTransposed(
  from: usize,
  fromColumn: usize,
  to: usize,
  toRow: usize,
  bytes: usize,
  columns: i32,
  shift: usize,
): void {
  for (let strip = 0; strip < columns; strip += STRIP_COLUMNS) {
    const end = min(strip + STRIP_COLUMNS, columns);
    for (let at: usize = 0; at < bytes; at += 16) {
      const row = to + (at >> shift) * toRow;
      for (let next = strip; next < end; next += 4) {
        const column = <usize>min(next, columns - 4);
        const source = from + at + column * fromColumn;
        const target = row + (column << shift);
        const a = v128.load(source);
        const b = v128.load(source + fromColumn);
        const c = v128.load(source + 2 * fromColumn);
        const d = v128.load(source + 3 * fromColumn);
        if (shift === 2) storeTransposed(a, b, c, d, target, toRow);
        else if (shift) {
          v128.store(target, v128.shuffle<u64>(a, b, 0, 2));
          v128.store(target, v128.shuffle<u64>(c, d, 0, 2), 16);
          v128.store(target + toRow, v128.shuffle<u64>(a, b, 1, 3));
          v128.store(target + toRow, v128.shuffle<u64>(c, d, 1, 3), 16);
        } else {
          storeBytePairs(earlyBytes(a, b), earlyBytes(c, d), target, toRow);
          storeBytePairs(lateBytes(a, b), lateBytes(c, d), target + 8 * toRow, toRow);
        }
      }
    }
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
      v128.store(to, pickBytes(v128.load(from), order));
    }
  }

  if (size !== 2 && fromRow === size && toColumn === size && columns >= 4) {
    const tiledBytes = ((<usize>rows) << shift) & ~15;
    const tiled = <i32>(tiledBytes >> shift);
    moveTransposed(from, fromColumn, to, toRow, tiledBytes, columns, shift);
    from += tiledBytes;
    to += tiled * toRow;
    rows -= tiled;
  }

  if (rows === 0) return;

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
