// What both attention kernels share: their arguments, and the running softmax of one query.

import { Flag, wordAt } from "../runtime/types";
import { choose } from "../simd/lanes";
import { blendLines } from "./resample";
import { exponentiateRow, floats, rescaleRow, rowMaximum, softmaxSlope, softmaxWeight } from "./rows";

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
  keys: i32;
  keyWidth: i32;
  valueWidth: i32;
  scale: f32;
  /** Query `i` sees the keys up to `i + causalOffset`. Without a causal mask it is the number of keys. */
  causalOffset: i32;
  maskIsBool: Flag;
  zeroMaskedRows: Flag;
  zeroNanRows: Flag;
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

/** @inline */
export function outputOf(args: AttentionArgs, head: Head, query: i32): usize {
  return head.output + floats(args.valueWidth * args.heads) * query;
}

/** How many keys, from the first on, `query` sees. @inline */
export function visibleKeys(args: AttentionArgs, query: i32): i32 {
  return max(min(query + args.causalOffset + 1, args.keys), 0);
}

/** Over the keys so far, a query's largest score, and the sum of its weights relative to that. */
@unmanaged
export class Running {
  maximum: f32;
  total: f32;
}

/** Scales and masks scores in place. It may go on to the end of a vector. */
function maskScores(args: AttentionArgs, scores: usize, bytes: usize, mask: usize): void {
  const scale = f32x4.splat(args.scale);
  const end = scores + bytes;
  if (args.maskIsBool) {
    const hidden = f32x4.splat(-Infinity);
    for (; scores < end; scores += 16, mask += 4) {
      const isSeen = i32x4.neg(i32x4.extend_low_i16x8_u(v128.load8x8_u(mask)));
      v128.store(scores, choose(isSeen, f32x4.mul(v128.load(scores), scale), hidden));
    }
  } else if (mask) {
    for (; scores < end; scores += 16, mask += 16) {
      v128.store(scores, f32x4.add(f32x4.mul(v128.load(scores), scale), v128.load(mask)));
    }
  } else for (; scores < end; scores += 16) v128.store(scores, f32x4.mul(v128.load(scores), scale));
}

/**
 * Turns a query's dot products with `count` keys into weights, in place; there must be room for a multiple of 16.
 * Returns the factor that makes the sums over earlier keys relative to the new maximum.
 */
export function weighKeys(
  args: AttentionArgs,
  head: Head,
  query: i32,
  firstKey: i32,
  count: i32,
  scores: usize,
  running: Running,
): f32 {
  const seen = max(min(visibleKeys(args, query) - firstKey, count), 0);
  const mask = head.mask + args.maskQueryPitch * query + (args.maskIsBool ? <usize>firstKey : floats(firstKey));
  // Where nothing is added to the scores and their order stays, the exponential applies the scale at no cost.
  const scalesLater = !args.mask && args.scale > 0;
  if (!scalesLater) maskScores(args, scores, floats(seen), args.mask ? mask : 0);
  const scale: f32 = scalesLater ? args.scale : 1;
  const bytes = floats((count + 15) & ~15);
  for (let at = floats(seen); at < bytes; at += 4) store<f32>(scores + at, -Infinity);

  const before: f32 = firstKey > 0 ? running.maximum : -Infinity;
  const maximum = max(before, rowMaximum(scores, bytes));
  // While every key so far is hidden, the weights must be 0 and not NaN.
  const total = exponentiateRow(scores, scores, bytes, maximum > -Infinity ? maximum : 0, scale);
  const hasGrown = firstKey > 0 && maximum > before;
  const keep: f32 = hasGrown
    ? f32x4.extract_lane(softmaxWeight(f32x4.splat(before), f32x4.splat(maximum), softmaxSlope(scale)), 0)
    : 1;
  running.maximum = maximum;
  running.total = firstKey > 0 ? running.total * keep + total : total;
  return keep;
}

/** Writes the weighted sum of the first `count` values. */
export function sumValues(args: AttentionArgs, head: Head, count: i32, weights: usize, step: usize, to: usize): void {
  blendLines(to, floats(args.valueWidth), head.value, args.valuePitch, count, weights, step);
}

const ZERO_WEIGHT = memory.data<f32>([0]);

/** Divides a query's sums by its total. Where that is zero so are they, and the result is NaN. */
export function finishQuery(args: AttentionArgs, head: Head, query: i32, running: Running): void {
  const output = outputOf(args, head, query);
  const total = running.total;
  // Weights of zero still pass on a NaN among the values.
  if (args.zeroNanRows && !(total > 0)) sumValues(args, head, visibleKeys(args, query), ZERO_WEIGHT, 0, output);
  else rescaleRow(output, output, floats(args.valueWidth), 0, total === 0 && args.zeroMaskedRows ? 0 : 1 / total, 0);
}
