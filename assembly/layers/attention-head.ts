// What both attention kernels share: their arguments, and how they find and mask one head.

import { Flag, wordAt } from "../runtime/types";
import { choose } from "../simd/lanes";
import { floats } from "./rows";

/** Pitches are the bytes from one row to the next; within a row, elements are adjacent. The output is [B, S, H, E]. */
@unmanaged
export class AttentionArgs {
  query: usize;
  key: usize;
  value: usize;
  mask: usize;
  output: usize;
  /** For the query, key, value and mask in turn: the bytes from one item to the next, and from one head to the next. */
  headPitches: usize;
  queryPitch: u32;
  keyPitch: u32;
  valuePitch: u32;
  maskQueryPitch: u32;
  heads: i32;
  headsPerKeyHead: i32;
  queries: i32;
  queriesPerTile: i32;
  keys: i32;
  keyWidth: i32;
  valueWidth: i32;
  scale: f32;
  /** Query `i` sees the keys up to `i + causalOffset`. Without a causal mask it is the number of keys. */
  causalOffset: i32;
  maskIsBool: Flag;
  zeroMaskedRows: Flag;
}

/** The first row of one head in each operand. */
@unmanaged
export class Head {
  query: usize;
  key: usize;
  value: usize;
  mask: usize;
  output: usize;
}

/** Finds head `index`, counted through all the items, and keeps the result at `place`. */
export function locateHead(args: AttentionArgs, index: i32, place: usize): Head {
  const item = index / args.heads;
  const queryHead = index % args.heads;
  const keyHead = queryHead / args.headsPerKeyHead;
  const head = changetype<Head>(place);
  head.query = args.query + headOffset(args, 0, item, queryHead);
  head.key = args.key + headOffset(args, 1, item, keyHead);
  head.value = args.value + headOffset(args, 2, item, keyHead);
  head.mask = args.mask + headOffset(args, 3, item, queryHead);
  head.output = args.output + floats((item * args.queries * args.heads + queryHead) * args.valueWidth);
  return head;
}

/** @inline */
function headOffset(args: AttentionArgs, operand: i32, item: i32, head: i32): usize {
  return <usize>(item * wordAt(args.headPitches, 2 * operand) + head * wordAt(args.headPitches, 2 * operand + 1));
}

/** How many keys, from the first on, `query` sees. @inline */
export function visibleKeys(args: AttentionArgs, query: i32): i32 {
  return max(min(query + args.causalOffset + 1, args.keys), 0);
}

/** Four elements of a mask, one in each lane. @inline */
export function maskLanes(address: usize, isBool: bool): v128 {
  return isBool ? i32x4.extend_low_i16x8_u(v128.load8x8_u(address)) : v128.load(address);
}

/** A bool mask puts `hidden` where it is false, and a float mask is added. @inline */
export function applyMask(scores: v128, mask: v128, isBool: bool, hidden: v128): v128 {
  return isBool ? choose(i32x4.neg(mask), scores, hidden) : f32x4.add(scores, mask);
}
