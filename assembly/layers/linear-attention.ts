// The recurrence of linear attention. The columns of a state never mix, so a tile takes a few through all the tokens,
// and they stay in the first-level cache.

import { copyRow } from "../gemm/rows";
import { ceilDiv } from "../runtime/types";
import { multiplyAdd } from "../simd/lanes";
import { blendLines } from "./resample";
import { floats } from "./rows";

/** @shared */
export const STATE_COLUMNS: i32 = 32;

const PITCH: usize = 4 * STATE_COLUMNS;

/** All are row-major, with the shapes of the op. */
@unmanaged
export class LinearAttentionArgs {
  query: usize;
  key: usize;
  value: usize;
  past: usize;
  decay: usize;
  /** If 0, values are written as they are. */
  rates: usize;
  output: usize;
  present: usize;
  /** How many query heads read each state. */
  group: i32;
  length: i32;
  keyWidth: i32;
  valueWidth: i32;
}

/** Writes the sum of the state's rows, each times its weight. */
function readState(to: usize, columns: i32, state: usize, rows: i32, weights: usize): void {
  blendLines(to, floats(columns), state, PITCH, rows, weights, 4);
}

/** The scratch holds the tile's columns of the state, one more row of them, and a key. @kernel */
export function linearAttention(args: LinearAttentionArgs, tile: i32, scratch: usize): void {
  const rows = args.keyWidth;
  const blocks = ceilDiv(args.valueWidth, STATE_COLUMNS);
  const head = tile / blocks;
  const first = (tile % blocks) * STATE_COLUMNS;
  const columns = min(STATE_COLUMNS, args.valueWidth - first);
  const valueBytes = floats(args.valueWidth);
  const stateAt = valueBytes * rows * head + floats(first);
  const written = scratch + PITCH * rows;
  const decayedKey = written + PITCH;

  for (let row = 0; row < rows; row++) copyRow(args.past + stateAt + valueBytes * row, scratch + PITCH * row, columns);
  for (let time = 0; time < args.length; time++) {
    const token = head * args.length + time;
    const key = args.key + floats(rows) * token;
    const decay = args.decay + floats(rows) * token;
    let value = args.value + valueBytes * token + floats(first);
    if (args.rates) {
      for (let at: usize = 0; at < floats(rows); at += 4) {
        store<f32>(decayedKey + at, load<f32>(key + at) * load<f32>(decay + at));
      }
      readState(written, columns, scratch, rows, decayedKey);
      const rate = v128.load32_splat(args.rates + floats(token));
      for (let at: usize = 0; at < floats(columns); at += 16) {
        v128.store(written + at, f32x4.mul(rate, f32x4.sub(v128.load(value + at), v128.load(written + at))));
      }
      value = written;
    }
    for (let at: usize = 0; at < floats(columns); at += 32) {
      // Past the last column, the second vector repeats the first. It lands in a part of the scratch that nothing reads.
      const low = v128.load(value + at);
      const high = at + 16 < floats(columns) ? v128.load(value + at, 16) : low;
      for (let row: usize = 0, to = scratch + at; row < floats(rows); row += 4, to += PITCH) {
        const kept = v128.load32_splat(decay + row);
        const weight = v128.load32_splat(key + row);
        v128.store(to, multiplyAdd(weight, low, f32x4.mul(kept, v128.load(to))));
        v128.store(to, multiplyAdd(weight, high, f32x4.mul(kept, v128.load(to, 16))), 16);
      }
    }
    for (let member = 0; member < args.group; member++) {
      const place = (head * args.group + member) * args.length + time;
      readState(
        args.output + valueBytes * place + floats(first),
        columns,
        scratch,
        rows,
        args.query + floats(rows) * place,
      );
    }
  }
  for (let row = 0; row < rows; row++)
    copyRow(scratch + PITCH * row, args.present + stateAt + valueBytes * row, columns);
}
