// Moves a block of rows and columns between an operand, with any type and strides, and a gapless register.

import { ElementType } from "../runtime/types";
import { storeTransposed } from "../simd/lanes";
import { hasVectorForm, readElement, readVector, sizeShift, writeElement, writeVector } from "./convert";

/** An entry of the operand table. Strides are in bytes. */
@unmanaged
export class Operand {
  address: usize;
  type: ElementType;
  rowStride: usize;
  columnStride: usize;
}

/** Four columns of floats that lie down the rows in memory, as 4x4 tiles. Returns how many rows that covers. */
function loadTransposed(from: usize, columnStride: usize, rows: i32, to: usize, rowBytes: usize): i32 {
  for (let row = 0; row + 4 <= rows; row += 4, from += 16, to += 4 * rowBytes) {
    const a = v128.load(from);
    const b = v128.load(from + columnStride);
    const c = v128.load(from + 2 * columnStride);
    const d = v128.load(from + 3 * columnStride);
    storeTransposed(a, b, c, d, to, rowBytes);
  }
  return rows & ~3;
}

/** May write up to three floats past the row, where the next row goes or the register has slack. */
function loadFloatRow(from: usize, type: ElementType, stride: usize, start: usize, end: usize): void {
  if (stride === 0) {
    const repeated = f32x4.splat(readElement<f32>(from, type));
    for (let to = start; to < end; to += 16) v128.store(to, repeated);
  } else if (type === ElementType.Float32) {
    if (stride === 4) for (let to = start; to < end; to += 16, from += 16) v128.store(to, v128.load(from));
    else for (let to = start; to < end; to += 4, from += stride) store<u32>(to, load<u32>(from));
  } else if (stride === 1 << sizeShift(type) && hasVectorForm(type)) {
    for (let to = start; to < end; to += 16, from += 4 * stride) v128.store(to, readVector(from, type));
  } else for (let to = start; to < end; to += 4, from += stride) store<f32>(to, readElement<f32>(from, type));
}

function loadFloats(operand: Operand, from: usize, rows: i32, columns: i32, to: usize): void {
  const rowBytes = (<usize>columns) << 2;
  const rowStride = operand.rowStride;
  const columnStride = operand.columnStride;
  let row = 0;
  if (operand.type === ElementType.Float32 && rowStride === 4 && columnStride > 4 && columns >= 4) {
    for (let next = 0; next < columns; next += 4) {
      const column = min(next, columns - 4);
      row = loadTransposed(from + column * columnStride, columnStride, rows, to + (column << 2), rowBytes);
    }
  }
  for (; row < rows; row++) {
    const start = to + row * rowBytes;
    loadFloatRow(from + row * rowStride, operand.type, columnStride, start, start + rowBytes);
  }
}

export function loadBlock<T extends number>(operand: Operand, from: usize, rows: i32, columns: i32, to: usize): void {
  if (sizeof<T>() === 4) {
    loadFloats(operand, from, rows, columns, to);
    return;
  }
  for (let row = 0; row < rows; row++, from += operand.rowStride) {
    for (let column = 0; column < columns; column++, to += sizeof<T>()) {
      store<T>(to, readElement<T>(from + column * operand.columnStride, operand.type));
    }
  }
}

/** Writes exactly the block. `step` is 0 when `from` holds one vector that stands for all. */
export function storeBlock<T extends number>(
  operand: Operand,
  to: usize,
  rows: i32,
  columns: i32,
  from: usize,
  step: usize,
): void {
  const type = operand.type;
  const stride = operand.columnStride;
  const elementStep: usize = step ? sizeof<T>() : 0;
  const byVector = sizeof<T>() === 4 && stride === 1 << sizeShift(type) && hasVectorForm(type);
  for (let row = 0; row < rows; row++, to += operand.rowStride) {
    let at = to;
    let left = columns;
    if (byVector && type === ElementType.Float32) {
      for (; left >= 4; left -= 4, at += 16, from += step) v128.store(at, v128.load(from));
    } else if (byVector) {
      for (; left >= 4; left -= 4, at += 4 * stride, from += step) writeVector(at, type, v128.load(from));
    }
    for (; left > 0; left--, at += stride, from += elementStep) writeElement<T>(at, type, load<T>(from));
  }
}
