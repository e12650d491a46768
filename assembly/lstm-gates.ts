// An LSTM's gates, forwards and backwards. A row of sums has four runs of `size` floats: input, forget, cell, output.

import { floats, lanesLeft, tileEnd } from "./layers/rows";
import { multiplyAdd, storeLanes } from "./simd/lanes";
import { sigmoid, tanh } from "./simd/math";

/** Every array is row-major. */
@unmanaged
export class LstmGatesArgs {
  rows: i32;
  rowsPerTile: i32;
  size: i32;
  sums: usize;
  memory: usize;
  /** Forwards, the two results. Backwards, their gradients, of which the second may be 0. */
  output: usize;
  nextMemory: usize;
  /** Both are 0 forwards. */
  gradSums: usize;
  gradMemory: usize;
}

/** @inline */
function throughSigmoid(grad: v128, y: v128): v128 {
  return f32x4.mul(grad, f32x4.mul(y, f32x4.sub(f32x4.splat(1), y)));
}

/** @inline */
function throughTanh(grad: v128, y: v128): v128 {
  return f32x4.mul(grad, f32x4.sub(f32x4.splat(1), f32x4.mul(y, y)));
}

/** One kernel for both ways, since the backward one begins with all of the forward one. @kernel */
export function lstmGates(args: LstmGatesArgs, tile: i32, _scratch: usize): void {
  const run = floats(args.size);
  const first = tile * args.rowsPerTile;
  for (let row = first, end = tileEnd(first, args.rowsPerTile, args.rows); row < end; row++) {
    for (let column: usize = 0; column < run; column += 16) {
      const lanes = lanesLeft(column, run);
      const at = run * row + column;
      const gateAt = run * 4 * row + column;
      const sums = args.sums + gateAt;
      const memory = v128.load(args.memory + at);
      const taken = sigmoid(v128.load(sums));
      const kept = sigmoid(v128.load(sums + run));
      const fresh = tanh(v128.load(sums + 2 * run));
      const emitted = sigmoid(v128.load(sums + 3 * run));
      const next = multiplyAdd(kept, memory, f32x4.mul(taken, fresh));
      const shown = tanh(next);
      if (!args.gradSums) {
        storeLanes(args.output + at, f32x4.mul(emitted, shown), lanes);
        storeLanes(args.nextMemory + at, next, lanes);
        continue;
      }
      const gradOutput = v128.load(args.output + at);
      let total = throughTanh(f32x4.mul(gradOutput, emitted), shown);
      if (args.nextMemory) total = f32x4.add(total, v128.load(args.nextMemory + at));
      const gradSums = args.gradSums + gateAt;
      storeLanes(gradSums, throughSigmoid(f32x4.mul(total, fresh), taken), lanes);
      storeLanes(gradSums + run, throughSigmoid(f32x4.mul(total, memory), kept), lanes);
      storeLanes(gradSums + 2 * run, throughTanh(f32x4.mul(total, taken), fresh), lanes);
      storeLanes(gradSums + 3 * run, throughSigmoid(f32x4.mul(gradOutput, shown), emitted), lanes);
      storeLanes(args.gradMemory + at, f32x4.mul(total, kept), lanes);
    }
  }
}
