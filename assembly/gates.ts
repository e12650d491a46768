// The gates of LSTMs and GRUs. Each has one kernel for both ways, since backward begins with all of forward.
//
// A row's gates are opened in the scratch, one curve after another, since in a single loop each would wait for the one
// before. The scratch takes five runs of `size` floats, and a vector on each side.

import { Opcode } from "./elementwise/opcode";
import { unaryRow } from "./elementwise/vector";
import { copyVectors } from "./gemm/rows";
import { floats, lanesLeft, tileEnd } from "./layers/rows";
import { multiplyAdd, storeLanes } from "./simd/lanes";

/** Every array is row-major. A row of sums has a run of `size` floats for each gate. */
@unmanaged
export class GatesArgs {
  rows: i32;
  rowsPerTile: i32;
  size: i32;
  sums: usize;
  /** An LSTM's memory, or a GRU's last output. */
  memory: usize;
  /** Forwards, the output. Backwards, its gradient. */
  output: usize;
  /** Both are 0 forwards. */
  gradSums: usize;
  gradMemory: usize;
}

@unmanaged
export class LstmGatesArgs extends GatesArgs {
  /** Forwards, the result. Backwards, its gradient, or 0. */
  nextMemory: usize;
}

@unmanaged
export class GruGatesArgs extends GatesArgs {
  /** What the memory adds to the sums. It lacks the last run if there is a `recalledNew`. */
  recalled: usize;
  /** If not 0, that run, from a memory that has been reset. */
  recalledNew: usize;
  /** It has all three runs in either case. */
  gradRecalled: usize;
}

/** @inline */
function throughSigmoid(grad: v128, y: v128): v128 {
  return f32x4.mul(grad, f32x4.mul(y, f32x4.sub(f32x4.splat(1), y)));
}

/** @inline */
function throughTanh(grad: v128, y: v128): v128 {
  return f32x4.mul(grad, f32x4.sub(f32x4.splat(1), f32x4.mul(y, y)));
}

/** The gates are input, forget, cell and output. @kernel */
export function lstmGates(args: LstmGatesArgs, tile: i32, scratch: usize): void {
  const run = floats(args.size);
  const gates = scratch + 16;
  const first = tile * args.rowsPerTile;
  for (let row = first, end = tileEnd(first, args.rowsPerTile, args.rows); row < end; row++) {
    copyVectors(args.sums + run * 4 * row, gates, 4 * run);
    unaryRow(Opcode.sigmoid, gates, 2 * args.size, scratch);
    unaryRow(Opcode.tanh, gates + 2 * run, args.size, scratch);
    unaryRow(Opcode.sigmoid, gates + 3 * run, args.size, scratch);
    for (let column: usize = 0; column < run; column += 16) {
      const at = run * row + column;
      const gate = gates + column;
      const added = f32x4.mul(v128.load(gate), v128.load(gate + 2 * run));
      const next = multiplyAdd(v128.load(gate + run), v128.load(args.memory + at), added);
      v128.store(gate + 4 * run, next);
      if (!args.gradSums) storeLanes(args.nextMemory + at, next, lanesLeft(column, run));
    }
    unaryRow(Opcode.tanh, gates + 4 * run, args.size, scratch);

    for (let column: usize = 0; column < run; column += 16) {
      const lanes = lanesLeft(column, run);
      const at = run * row + column;
      const gate = gates + column;
      const emitted = v128.load(gate + 3 * run);
      const shown = v128.load(gate + 4 * run);
      if (!args.gradSums) {
        storeLanes(args.output + at, f32x4.mul(emitted, shown), lanes);
        continue;
      }
      const taken = v128.load(gate);
      const kept = v128.load(gate + run);
      const fresh = v128.load(gate + 2 * run);
      const gradOutput = v128.load(args.output + at);
      let total = throughTanh(f32x4.mul(gradOutput, emitted), shown);
      if (args.nextMemory) total = f32x4.add(total, v128.load(args.nextMemory + at));
      const gradSums = args.gradSums + run * 4 * row + column;
      storeLanes(gradSums, throughSigmoid(f32x4.mul(total, fresh), taken), lanes);
      storeLanes(gradSums + run, throughSigmoid(f32x4.mul(total, v128.load(args.memory + at)), kept), lanes);
      storeLanes(gradSums + 2 * run, throughTanh(f32x4.mul(total, taken), fresh), lanes);
      storeLanes(gradSums + 3 * run, throughSigmoid(f32x4.mul(gradOutput, shown), emitted), lanes);
      storeLanes(args.gradMemory + at, f32x4.mul(total, kept), lanes);
    }
  }
}

/** The gates are reset, update and new. @kernel */
export function gruGates(args: GruGatesArgs, tile: i32, scratch: usize): void {
  const run = floats(args.size);
  const gates = scratch + 16;
  const isReset = args.recalledNew !== 0;
  const first = tile * args.rowsPerTile;
  for (let row = first, end = tileEnd(first, args.rowsPerTile, args.rows); row < end; row++) {
    const sums = args.sums + run * 3 * row;
    const recalled = args.recalled + run * (isReset ? 2 : 3) * row;
    const recalledNew = isReset ? args.recalledNew + run * row : recalled + 2 * run;
    const skipped = isReset ? run : 0;
    for (let at = skipped; at < 2 * run; at += 16) {
      v128.store(gates + at, f32x4.add(v128.load(sums + at), v128.load(recalled + at)));
    }
    unaryRow(Opcode.sigmoid, gates + skipped, lanesLeft(skipped, 2 * run), scratch);
    for (let at: usize = 0; at < run; at += 16) {
      const sum = multiplyAdd(
        resetGate(gates + at, isReset),
        v128.load(recalledNew + at),
        v128.load(sums + 2 * run + at),
      );
      v128.store(gates + 2 * run + at, sum);
    }
    unaryRow(Opcode.tanh, gates + 2 * run, args.size, scratch);

    for (let column: usize = 0; column < run; column += 16) {
      const lanes = lanesLeft(column, run);
      const at = run * row + column;
      const kept = v128.load(gates + run + column);
      const fresh = v128.load(gates + 2 * run + column);
      const gap = f32x4.sub(v128.load(args.memory + at), fresh);
      if (!args.gradSums) {
        storeLanes(args.output + at, multiplyAdd(kept, gap, fresh), lanes);
        continue;
      }
      const reset = resetGate(gates + column, isReset);
      const gradOutput = v128.load(args.output + at);
      const gradMemory = f32x4.mul(gradOutput, kept);
      const gradNew = throughTanh(f32x4.sub(gradOutput, gradMemory), fresh);
      const gradReset = throughSigmoid(f32x4.mul(gradNew, v128.load(recalledNew + column)), reset);
      const gradUpdate = throughSigmoid(f32x4.mul(gradOutput, gap), kept);
      const gateAt = run * 3 * row + column;
      storeGates(args.gradSums + gateAt, run, gradReset, gradUpdate, gradNew, lanes);
      storeGates(args.gradRecalled + gateAt, run, gradReset, gradUpdate, f32x4.mul(gradNew, reset), lanes);
      storeLanes(args.gradMemory + at, gradMemory, lanes);
    }
  }
}

/** Once the memory has been reset the gate is 1, which also gives it a gradient of 0. @inline */
function resetGate(gate: usize, isReset: bool): v128 {
  return isReset ? f32x4.splat(1) : v128.load(gate);
}

/** @inline */
function storeGates(to: usize, run: usize, first: v128, second: v128, third: v128, lanes: i32): void {
  storeLanes(to, first, lanes);
  storeLanes(to + run, second, lanes);
  storeLanes(to + 2 * run, third, lanes);
}
