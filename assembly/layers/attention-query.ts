// What the attention kernels share: their arguments, and the running softmax of one query.

import { drawMaskPart } from "../random";
import { reportFault } from "../runtime/fault";
import { Flag, wordAt } from "../runtime/types";
import { choose } from "../simd/lanes";
import { exp, tanh } from "../simd/math";
import { blendLines } from "./resample";
import { exponentiateRow, floats, rescaleRow, rowMaximum, softmaxSlope, softmaxWeight } from "./rows";

/** Pitches are the bytes from one row to the next; within a row, elements are adjacent. The output is [B, S, H, E]. */
@unmanaged
export class AttentionArgs {
  query: usize;
  key: usize;
  value: usize;
  mask: usize;
  /** If not 0, how many keys each item has filled. The first query's position then counts from the end of them. */
  lengths: usize;
  /** If not 0, a score for each head that takes a share of the softmax and has no value. */
  sinks: usize;
  output: usize;
  /** For the query, key, value, mask and lengths in turn: the bytes from one item to the next, and from one head to the next. */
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
  /** If not 0, the scaled scores are squashed into ±softcap. */
  softcap: f32;
  /** The position of the first query among the keys. */
  offset: i32;
  causal: Flag;
  /** If not 0, how many keys a query sees up to its own position. */
  window: i32;
  maskIsBool: Flag;
  zeroMaskedRows: Flag;
  zeroNanRows: Flag;
  /** If not 0, the state of the generator that draws dropout's mask of [B, H, S, T]. */
  generator: usize;
  /** The share of the weights that dropout keeps, and its factor for those. */
  keptShare: f32;
  keptScale: f32;
}

/** The first row of one head in each operand. */
@unmanaged
export class Head {
  query: usize;
  key: usize;
  value: usize;
  mask: usize;
  output: usize;
  sink: usize;
  /** How many keys are filled, and the position of the first query among them. */
  keys: i32;
  offset: i32;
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
  head.sink = args.sinks + floats(queryHead);
  head.keys = args.keys;
  head.offset = args.offset;
  if (args.lengths) {
    const length = load<i32>(args.lengths + headOffset(args, 4, item, 0));
    if (<u32>length > <u32>args.keys) reportFault(length, args.keys);
    else head.keys = length;
    head.offset += head.keys - args.queries;
  }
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

/** Where the keys that `query` sees end. @inline */
export function endOfSeen(args: AttentionArgs, head: Head, query: i32): i32 {
  return args.causal ? max(min(query + head.offset + 1, head.keys), 0) : head.keys;
}

/** The first key that `query` sees, which is never past `endOfSeen`. @inline */
export function firstSeen(args: AttentionArgs, head: Head, query: i32): i32 {
  return args.window ? max(min(query + head.offset + 1 - args.window, head.keys), 0) : 0;
}

/** Over the keys so far, a query's largest score, and the sum of its weights relative to that. */
@unmanaged
export class Running {
  maximum: f32;
  total: f32;
}

/** The state before the first key, kept at `place`. @inline */
export function beginRunning(place: usize): Running {
  const running = changetype<Running>(place);
  running.maximum = -Infinity;
  running.total = 0;
  return running;
}

/** The weight of a score of `x` beside one of `maximum`, which is no less. */
export function relativeWeight(x: f32, maximum: f32, scale: f32): f32 {
  return f32x4.extract_lane(softmaxWeight(f32x4.splat(x), f32x4.splat(maximum), softmaxSlope(scale)), 0);
}

/** Where nothing is added to the scores and their order stays, the exponential applies the scale at no cost. @inline */
function scalesLater(args: AttentionArgs): bool {
  return !args.mask && args.softcap === 0 && args.scale > 0;
}

/** The factor that a running maximum still lacks. @inline */
export function pendingScale(args: AttentionArgs): f32 {
  return scalesLater(args) ? args.scale : 1;
}

/** Scales, caps and masks scores in place. It may go on to the end of a vector. */
function maskScores(args: AttentionArgs, scores: usize, bytes: usize, mask: usize): void {
  let scale = f32x4.splat(args.scale);
  const end = scores + bytes;
  if (args.softcap !== 0) {
    const slope = f32x4.splat(args.scale / args.softcap);
    for (let at = scores; at < end; at += 16) v128.store(at, tanh(f32x4.mul(v128.load(at), slope)));
    scale = f32x4.splat(args.softcap);
  }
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
  const seen = max(min(endOfSeen(args, head, query) - firstKey, count), 0);
  const mask = head.mask + args.maskQueryPitch * query + (args.maskIsBool ? <usize>firstKey : floats(firstKey));
  if (!scalesLater(args)) maskScores(args, scores, floats(seen), args.mask ? mask : 0);
  const scale = pendingScale(args);
  const bytes = floats((count + 15) & ~15);
  const tooEarly = floats(max(min(firstSeen(args, head, query) - firstKey, seen), 0));
  for (let at: usize = 0; at < tooEarly; at += 4) store<f32>(scores + at, -Infinity);
  for (let at = floats(seen); at < bytes; at += 4) store<f32>(scores + at, -Infinity);

  const before = running.maximum;
  const maximum = max(before, rowMaximum(scores, bytes));
  // While every key so far is hidden, the weights must be 0 and not NaN.
  const total = exponentiateRow(scores, scores, bytes, maximum > -Infinity ? maximum : 0, scale);
  const keep: f32 = before > -Infinity && maximum > before ? relativeWeight(before, maximum, scale) : 1;
  running.maximum = maximum;
  running.total = running.total * keep + total;
  return keep;
}

/** Dropout's factors for `count` keys of a query. `head` counts through all the items. `room` takes 32 floats more. */
export function dropoutFactors(
  args: AttentionArgs,
  head: i32,
  query: i32,
  firstKey: i32,
  count: i32,
  room: usize,
): usize {
  const first = (<u64>head * args.queries + query) * args.keys + firstKey;
  return drawMaskPart(args.generator, first, count, args.keptShare, args.keptScale, room);
}

const ZERO_WEIGHT = memory.data<f32>([0]);

/** Divides a query's sums by its total. Where that is zero so are they, and the result is NaN. */
export function finishQuery(args: AttentionArgs, head: Head, query: i32, running: Running): void {
  const output = outputOf(args, head, query);
  const bytes = floats(args.valueWidth);
  let total = running.total;
  if (args.sinks && total > 0) {
    total += f32x4.extract_lane(exp(f32x4.splat(load<f32>(head.sink) - running.maximum * pendingScale(args))), 0);
  }
  if (args.zeroNanRows && !(total > 0)) {
    // Weights of zero still pass on a NaN among the values.
    blendLines(output, bytes, head.value, args.valuePitch, endOfSeen(args, head, query), ZERO_WEIGHT, 0);
  } else rescaleRow(output, output, bytes, 0, total === 0 && args.zeroMaskedRows ? 0 : 1 / total, 0);
}
