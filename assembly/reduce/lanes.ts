// Folds with the elementwise primitives, a block at a time: for every dtype but float32, and for its shortest lines.

import { loadBlock, Operand, REGISTER_BYTES, storeBlock } from "../elementwise/block";
import { sizeShift } from "../elementwise/convert";
import { Opcode } from "../elementwise/opcode";
import { Register } from "../elementwise/register";
import { evaluate } from "../elementwise/typed";
import { ElementType } from "../runtime/types";

/** The most elements that one call may give. */
export const MOST_TOTALS: i32 = 1024;

/** A long line is folded into this many running totals, which are then folded by halves. */
const RUNNING_TOTALS: i32 = 256;

/** Room for two `Register`s and an `Operand`, the totals, a block of terms and the spare registers. @shared */
export const FOLD_SCRATCH: i32 = 64 + 4 * REGISTER_BYTES;

/**
 * Folds `length` rows of `columns` elements, `step` bytes apart, into one row at `target`. It does so for each of `outers`
 * such arrays, which follow each other.
 */
export function foldInLanes(
  opcode: Opcode,
  type: ElementType,
  lanes: ElementType,
  resultType: ElementType,
  source: usize,
  step: usize,
  outers: i32,
  length: i32,
  columns: i32,
  target: usize,
  scratch: usize,
): void {
  const totals = changetype<Register>(scratch);
  const terms = changetype<Register>(scratch + 8);
  const operand = changetype<Operand>(scratch + 16);
  const sums = scratch + 64;
  const spare = sums + 2 * REGISTER_BYTES;
  const rowBytes = (<usize>columns) << sizeShift(lanes);
  totals.address = sums;
  totals.step = terms.step = 16;
  operand.type = type;
  operand.rowStride = outers > 1 ? step * length : step;
  operand.columnStride = 1 << sizeShift(type);

  let taken = 1;
  while (outers === 1 && 2 * taken <= min(length, RUNNING_TOTALS / columns)) taken *= 2;
  // A sum starts from 0, so that it is never -0. The others start from their first terms.
  if (opcode === Opcode.add) memory.fill(sums, 0, rowBytes * outers * taken);
  for (let done = 0; done < length || taken > 1; ) {
    if (done + taken > length) {
      taken >>= 1;
      terms.address = sums + rowBytes * taken;
    } else {
      const from = source + step * done;
      terms.address = loadBlock(operand, from, outers * taken, columns, lanes, sums + REGISTER_BYTES, spare);
      done += taken;
      if (from === source && opcode !== Opcode.add) {
        memory.copy(sums, terms.address, rowBytes * outers * taken);
        continue;
      }
    }
    evaluate(lanes, opcode, totals, terms, terms, sums, outers * taken * columns);
  }

  operand.type = resultType;
  operand.columnStride = 1 << sizeShift(resultType);
  storeBlock(operand, target, 1, outers * columns, lanes, sums, false, spare);
}
