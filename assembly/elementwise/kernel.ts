// The one kernel for elementwise ops, chains of them, casts and strided copies. It runs a short program on a block of
// elements at a time, so that a chain passes over memory once and its intermediate values stay in the L1 cache.

import { ceilDiv, ElementType, wordAt } from "../runtime/types";
import { loadBlock, Operand, storeBlock } from "./block";
import { Opcode } from "./opcode";
import { evaluateFloat, evaluateInteger } from "./scalar";
import { evaluateVectors, Register } from "./vector";

/** 4 KB of floats for each register, so that half a dozen fit a 32 KB L1 cache. @shared */
export const BLOCK_ELEMENTS: i32 = 1024;

/** A block of the widest elements, and slack that also keeps registers out of each other's cache sets. @shared */
export const REGISTER_BYTES: i32 = 8192 + 320;

/** The scratch before the first register, for the `Register` records. @shared */
export const REGISTER_TABLE_BYTES: i32 = 1024;

/** The iteration space is some outer dimensions, then rows, then columns. */
@unmanaged
export class ElementwiseArgs {
  /** What the program computes in: Float32, Float64, Int64 or Uint64. */
  domain: ElementType;
  /** `Operand`s: the inputs, which start in the registers of the same index, and then the output. */
  operands: usize;
  inputCount: i32;
  /** `Instruction`s. The last gives the result; with none, the result is the first input. */
  program: usize;
  instructionCount: i32;
  /** For each outer dimension, innermost first: its size, then each operand's stride in bytes. */
  outerDims: usize;
  rows: i32;
  columns: i32;
  blockRows: i32;
  blockColumns: i32;
  blockCount: i32;
  blocksPerTile: i32;
}

/** Operands and target are indices of registers. */
@unmanaged
class Instruction {
  opcode: Opcode;
  target: i32;
  a: i32;
  b: i32;
  c: i32;
}

/** An input's register remembers the block that it holds, since a broadcast one is often the same from block to block. */
@unmanaged
class HoldingRegister extends Register {
  source: usize;
  rows: u16;
  columns: u16;
}

/** @inline */
function registerAt(scratch: usize, index: i32): HoldingRegister {
  return changetype<HoldingRegister>(scratch + index * offsetof<HoldingRegister>());
}

/** @inline */
function spaceOf(scratch: usize, index: i32): usize {
  return scratch + REGISTER_TABLE_BYTES + index * REGISTER_BYTES;
}

/** @inline */
function operandAt(args: ElementwiseArgs, index: i32): Operand {
  return changetype<Operand>(args.operands + index * offsetof<Operand>());
}

function blockAddress(args: ElementwiseArgs, index: i32, outer: u32, row: i32, column: i32): usize {
  const operand = operandAt(args, index);
  let address = operand.address + row * operand.rowStride + column * operand.columnStride;
  for (let dim = args.outerDims; outer; dim += (args.inputCount + 2) << 2) {
    const size = <u32>wordAt(dim, 0);
    address += (outer % size) * <u32>wordAt(dim, 1 + index);
    outer /= size;
  }
  return address;
}

/** Whether a block of the operand already is what a register holds, so that it need not be moved. @inline */
function isRegisterShaped<T>(operand: Operand, domain: ElementType, rows: i32, columns: i32): bool {
  const isGapless = operand.columnStride === sizeof<T>() && (rows === 1 || operand.rowStride === columns * sizeof<T>());
  return isGapless && operand.type === domain;
}

function evaluateScalars<T extends number>(
  opcode: Opcode,
  a: Register,
  b: Register,
  c: Register,
  to: usize,
  count: i32,
): void {
  for (let i: usize = 0; i < <usize>count; i++) {
    const x = load<T>(a.address + i * (a.step >> 1));
    const y = load<T>(b.address + i * (b.step >> 1));
    const z = load<T>(c.address + i * (c.step >> 1));
    if (isFloat<T>()) store<f64>(to + (i << 3), evaluateFloat(opcode, x, y, z));
    else store<T>(to + (i << 3), evaluateInteger<T>(opcode, x, y, z));
  }
}

function runBlock<T extends number>(args: ElementwiseArgs, outer: i32, row: i32, column: i32, scratch: usize): void {
  const rows = min(args.blockRows, args.rows - row);
  const columns = min(args.blockColumns, args.columns - column);
  const count = rows * columns;

  for (let index = 0; index < args.inputCount; index++) {
    const operand = operandAt(args, index);
    const register = registerAt(scratch, index);
    const address = blockAddress(args, index, outer, row, column);
    if (address === register.source && rows === register.rows && columns === register.columns) continue;
    register.source = address;
    register.rows = <u16>rows;
    register.columns = <u16>columns;
    const isUniform = operand.columnStride === 0 && (rows === 1 || operand.rowStride === 0);
    register.step = isUniform ? 0 : 16;
    register.address = spaceOf(scratch, index);
    if (isUniform) loadBlock<T>(operand, address, 1, 1, register.address);
    else if (isRegisterShaped<T>(operand, args.domain, rows, columns)) register.address = address;
    else loadBlock<T>(operand, address, rows, columns, register.address);
  }

  const output = operandAt(args, args.inputCount);
  const destination = blockAddress(args, args.inputCount, outer, row, column);
  const writesDirectly = isRegisterShaped<T>(output, args.domain, rows, columns) && (count & 3) === 0;
  let result = registerAt(scratch, 0);
  for (let index = 0; index < args.instructionCount; index++) {
    const instruction = changetype<Instruction>(args.program + index * offsetof<Instruction>());
    const a = registerAt(scratch, instruction.a);
    const b = registerAt(scratch, instruction.b);
    const c = registerAt(scratch, instruction.c);
    const isFinal = writesDirectly && index === args.instructionCount - 1;
    const to = isFinal ? destination : spaceOf(scratch, instruction.target);
    if (sizeof<T>() === 4) evaluateVectors(instruction.opcode, a, b, c, to, ((count + 3) & ~3) << 2);
    else evaluateScalars<T>(instruction.opcode, a, b, c, to, count);
    if (isFinal) return;
    result = registerAt(scratch, instruction.target);
    result.address = to;
    result.step = 16;
  }
  storeBlock<T>(output, destination, rows, columns, result.address, result.step);
}

/** @kernel */
export function elementwise(args: ElementwiseArgs, tile: i32, scratch: usize): void {
  const across = <i32>((<u32>args.columns + args.blockColumns - 1) / args.blockColumns);
  const down = ceilDiv(args.rows, args.blockRows);
  const first = tile * args.blocksPerTile;
  let column = first % across;
  let row = (first / across) % down;
  let outer = first / across / down;
  for (let index = 0; index < args.inputCount; index++) registerAt(scratch, index).source = 0;
  for (let left = min(args.blocksPerTile, args.blockCount - first); left > 0; left--) {
    const top = row * args.blockRows;
    const start = column * args.blockColumns;
    if (args.domain === ElementType.Float32) runBlock<f32>(args, outer, top, start, scratch);
    else if (args.domain === ElementType.Float64) runBlock<f64>(args, outer, top, start, scratch);
    else if (args.domain === ElementType.Int64) runBlock<i64>(args, outer, top, start, scratch);
    else runBlock<u64>(args, outer, top, start, scratch);
    if (++column < across) continue;
    column = 0;
    if (++row < down) continue;
    row = 0;
    outer++;
  }
}
