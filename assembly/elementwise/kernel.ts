// The one kernel for elementwise ops, chains of them, casts and strided copies. It runs a short program on a block of
// elements at a time, so that a chain passes over memory once and its intermediate values stay in the L1 cache.

import { ceilDiv, ElementType, wordAt } from "../runtime/types";
import { loadBlock, moveBlock, Operand, REGISTER_BYTES, SPARE_REGISTERS, storeBlock } from "./block";
import { sizeShift } from "./convert";
import { Opcode } from "./opcode";
import { Register } from "./register";
import { evaluate } from "./typed";

/** 4 KB of floats for each register, so that half a dozen fit a 32 KB L1 cache. @shared */
export const BLOCK_ELEMENTS: i32 = 1024;

/** The scratch holds the `Register` records, then the spare registers, then the program's. @shared */
export const REGISTER_TABLE_BYTES: i32 = 1024;

/** The iteration space is some outer dimensions, then rows, then columns. */
@unmanaged
export class ElementwiseArgs {
  /** What the program computes in: see `evaluate`. With no instructions it is the input's type. */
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
  return scratch + REGISTER_TABLE_BYTES + (SPARE_REGISTERS + index) * REGISTER_BYTES;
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

function runBlock(args: ElementwiseArgs, outer: i32, row: i32, column: i32, scratch: usize): void {
  const rows = min(args.blockRows, args.rows - row);
  const columns = min(args.blockColumns, args.columns - column);
  const count = rows * columns;
  const domain = args.domain;
  const spare = scratch + REGISTER_TABLE_BYTES;
  const output = operandAt(args, args.inputCount);
  const destination = blockAddress(args, args.inputCount, outer, row, column);

  for (let index = 0; index < args.inputCount; index++) {
    const operand = operandAt(args, index);
    const register = registerAt(scratch, index);
    const address = blockAddress(args, index, outer, row, column);
    if (!args.instructionCount && operand.type === output.type) {
      moveBlock(
        address,
        operand.rowStride,
        operand.columnStride,
        destination,
        output.rowStride,
        output.columnStride,
        rows,
        columns,
        sizeShift(domain),
      );
      return;
    }
    if (address === register.source && rows === register.rows && columns === register.columns) continue;
    register.source = address;
    register.rows = <u16>rows;
    register.columns = <u16>columns;
    const isUniform = operand.columnStride === 0 && (rows === 1 || operand.rowStride === 0);
    register.step = isUniform ? 0 : 16;
    const space = spaceOf(scratch, index);
    register.address = loadBlock(
      operand,
      address,
      isUniform ? 1 : rows,
      isUniform ? 16 : columns,
      domain,
      space,
      spare,
    );
  }

  const writesDirectly =
    output.type === domain && output.isGapless(rows, columns) && !((count << sizeShift(domain)) & 15);
  let result = registerAt(scratch, 0);
  for (let index = 0; index < args.instructionCount; index++) {
    const instruction = changetype<Instruction>(args.program + index * offsetof<Instruction>());
    const a = registerAt(scratch, instruction.a);
    const b = registerAt(scratch, instruction.b);
    const c = registerAt(scratch, instruction.c);
    const isFinal = writesDirectly && index === args.instructionCount - 1;
    const to = isFinal ? destination : spaceOf(scratch, instruction.target);
    evaluate(domain, instruction.opcode, a, b, c, to, count);
    if (isFinal) return;
    result = registerAt(scratch, instruction.target);
    result.address = to;
    result.step = 16;
  }
  storeBlock(output, destination, rows, columns, domain, result.address, !result.step, spare);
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
    runBlock(args, outer, row * args.blockRows, column * args.blockColumns, scratch);
    if (++column < across) continue;
    column = 0;
    if (++row < down) continue;
    row = 0;
    outer++;
  }
}
