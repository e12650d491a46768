// Rotary position embeddings.

import { copyRow } from "../gemm/rows";
import { reportFault } from "../runtime/fault";
import { Flag } from "../runtime/types";
import { multiplyAdd } from "../simd/lanes";
import { floats, storeInRow, tileEnd } from "./rows";

/** Pitches are in bytes, and the features of a head are adjacent. The output is [items, length, heads, width]. */
@unmanaged
export class RopeArgs {
  input: usize;
  itemPitch: u32;
  headPitch: u32;
  tokenPitch: u32;
  output: usize;
  /** `rows` rows of `pairs` floats. */
  cos: usize;
  sin: usize;
  rows: i32;
  pairs: i32;
  /** The row of each token, as int32 or int64. If it is 0, the tokens take the rows in order. */
  positions: usize;
  widePositions: Flag;
  /** Each item has positions of its own. */
  isPerItem: Flag;
  interleaved: Flag;
  length: i32;
  heads: i32;
  width: i32;
  tokens: i32;
  tokensPerTile: i32;
}

function turnHalves(from: usize, to: usize, cos: usize, sin: usize, bytes: usize): void {
  for (let at: usize = 0; at < bytes; at += 16) {
    const real = v128.load(from + at);
    const imaginary = v128.load(from + bytes + at);
    const c = v128.load(cos + at);
    const s = v128.load(sin + at);
    storeInRow(to, at, bytes, multiplyAdd(real, c, f32x4.neg(f32x4.mul(imaginary, s))));
    storeInRow(to + bytes, at, bytes, multiplyAdd(real, s, f32x4.mul(imaginary, c)));
  }
}

function turnNeighbours(from: usize, to: usize, cos: usize, sin: usize, bytes: usize): void {
  for (let at: usize = 0; at < bytes; at += 16, cos += 8, sin += 8) {
    const x = v128.load(from + at);
    const c = v128.load64_zero(cos);
    const s = v128.load64_zero(sin);
    const crossed = f32x4.mul(v128.shuffle<f32>(x, x, 1, 0, 3, 2), v128.shuffle<f32>(f32x4.neg(s), s, 0, 4, 1, 5));
    storeInRow(to, at, bytes, multiplyAdd(x, v128.shuffle<f32>(c, c, 0, 0, 1, 1), crossed));
  }
}

/** A tile is all the heads of some tokens. @kernel */
export function rope(args: RopeArgs, tile: i32, _scratch: usize): void {
  const bytes = floats(args.pairs);
  const first = tile * args.tokensPerTile;
  let to = args.output + floats(args.width) * args.heads * first;
  for (let token = first, end = tileEnd(first, args.tokensPerTile, args.tokens); token < end; token++) {
    const place = token % args.length;
    const entry = args.isPerItem ? token : place;
    let row: i64 = entry;
    if (args.widePositions) row = load<i64>(args.positions + 2 * floats(entry));
    else if (args.positions) row = load<i32>(args.positions + floats(entry));
    if (<u64>row >= <u64>args.rows) {
      reportFault(<f64>row, args.rows);
      return;
    }
    const cos = args.cos + bytes * <usize>row;
    const sin = args.sin + bytes * <usize>row;
    let from = args.input + args.itemPitch * (token / args.length) + args.tokenPitch * place;
    for (let head = 0; head < args.heads; head++, from += args.headPitch, to += floats(args.width)) {
      if (args.interleaved) turnNeighbours(from, to, cos, sin, 2 * bytes);
      else turnHalves(from, to, cos, sin, bytes);
      copyRow(from + 2 * bytes, to + 2 * bytes, args.width - 2 * args.pairs);
    }
  }
}
