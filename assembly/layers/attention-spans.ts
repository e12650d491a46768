// Attention for a few queries, as in decoding, where the time goes into reading the keys and values. They are read
// where they lie, once for all the heads that share them. Long runs of them are cut into spans, so that even one head
// keeps several threads busy, and a second step merges the spans.

import { addWeightedRow, clearRow, prefetch } from "../gemm/rows";
import { ceilDiv, wordAt } from "../runtime/types";
import { multiplyAdd } from "../simd/lanes";
import {
  AttentionArgs,
  beginRunning,
  endOfSeen,
  finishQuery,
  firstSeen,
  locateHead,
  outputOf,
  pendingScale,
  Running,
  relativeWeight,
  weighKeys,
} from "./attention-query";
import { blendLines } from "./resample";
import { floats, rescaleRow, withinRow } from "./rows";

/** How many keys have their scores at once. No span is shorter, but for the last. @shared */
export const SPAN_BLOCK: i32 = 256;

/** @shared */
export const MOST_SPANS: i32 = 8;

/** Where the sums begin in a partial result, after its `Running`. */
const SUMS_AT: usize = 16;

/** The values of this many keys stay in the first-level cache while each head and each run of columns takes its turn. */
const VALUES_AT_ONCE = 64;

/** The bytes from the scores of one head to those of the next. */
const SCORES_PITCH: usize = 4 * SPAN_BLOCK;

/** How far ahead of their use keys are fetched. */
const KEYS_AHEAD = 8;

@unmanaged
export class AttentionSpanArgs extends AttentionArgs {
  /** A partial result for each item, query, span and head, with room for whole vectors. */
  partials: usize;
  partialPitch: u32;
  /** How many spans all the keys would make. A query that sees fewer keys leaves the last ones out. */
  spans: i32;
}

/** It follows from the keys that are seen alone, and so neither threads nor the capacity change a result. @inline */
function spanLength(seen: i32): i32 {
  return max(SPAN_BLOCK, (ceilDiv(seen, MOST_SPANS) + 15) & ~15);
}

/** `head` counts through all the items. */
function partialOf(args: AttentionSpanArgs, head: i32, query: i32, span: i32): usize {
  const item = head / args.heads;
  const place = ((item * args.queries + query) * args.spans + span) * args.heads + (head % args.heads);
  return args.partials + args.partialPitch * place;
}

/** The sums of neighbouring lanes: two from `x`, then two from `y`. @inline */
function addPairs(x: v128, y: v128): v128 {
  return f32x4.add(v128.shuffle<f32>(x, y, 0, 2, 4, 6), v128.shuffle<f32>(x, y, 1, 3, 5, 7));
}

/**
 * Stores the dot products of a query with four keys, and those of the next head's too if the constant `isPair` is true.
 * Where fewer keys are `left`, the last one repeats. @inline
 */
function dotFour(args: AttentionArgs, query: usize, keyA: usize, left: i32, scores: usize, isPair: bool): void {
  const bytes = floats(args.keyWidth);
  const next = query + <usize>wordAt(args.headPitches, 1);
  const keyB = keyA + (left > 1 ? args.keyPitch : 0);
  const keyC = keyB + (left > 2 ? args.keyPitch : 0);
  const keyD = keyC + (left > 3 ? args.keyPitch : 0);
  let a = f32x4.splat(0);
  let b = a;
  let c = a;
  let d = a;
  let e = a;
  let f = a;
  let g = a;
  let h = a;
  let at: usize = 0;
  for (; at + 16 <= bytes; at += 16) {
    const q = v128.load(query + at);
    const r = isPair ? v128.load(next + at) : q;
    let key = v128.load(keyA + at);
    a = multiplyAdd(q, key, a);
    if (isPair) e = multiplyAdd(r, key, e);
    key = v128.load(keyB + at);
    b = multiplyAdd(q, key, b);
    if (isPair) f = multiplyAdd(r, key, f);
    key = v128.load(keyC + at);
    c = multiplyAdd(q, key, c);
    if (isPair) g = multiplyAdd(r, key, g);
    key = v128.load(keyD + at);
    d = multiplyAdd(q, key, d);
    if (isPair) h = multiplyAdd(r, key, h);
  }
  if (!isPair && at < bytes) {
    const q = v128.load(query + at);
    a = f32x4.add(a, withinRow(f32x4.mul(q, v128.load(keyA + at)), at, bytes));
    b = f32x4.add(b, withinRow(f32x4.mul(q, v128.load(keyB + at)), at, bytes));
    c = f32x4.add(c, withinRow(f32x4.mul(q, v128.load(keyC + at)), at, bytes));
    d = f32x4.add(d, withinRow(f32x4.mul(q, v128.load(keyD + at)), at, bytes));
  }
  v128.store(scores, addPairs(addPairs(a, b), addPairs(c, d)));
  if (isPair) v128.store(scores + SCORES_PITCH, addPairs(addPairs(e, f), addPairs(g, h)));
}

/**
 * The dot products of `count` keys with the query of each head that shares them. The rows of a cache are adjacent, and
 * their values are fetched on the way, since memory delivers two streams faster than one.
 */
function scoreKeys(args: AttentionArgs, queries: usize, keys: usize, values: usize, count: i32, scores: usize): void {
  const headPitch = <usize>wordAt(args.headPitches, 1);
  const heads = args.headsPerKeyHead;
  const isCache = args.keyPitch === floats(args.keyWidth) && args.valuePitch === floats(args.valueWidth);
  // Only a lone head handles a width that ends within a vector.
  const paired = args.keyWidth & 3 ? 0 : heads & ~1;
  for (; count > 0; count -= 4, keys += 4 * args.keyPitch, values += 4 * args.valuePitch, scores += 16) {
    if (isCache && count >= KEYS_AHEAD + 4) {
      prefetch(keys + KEYS_AHEAD * args.keyPitch, 4 * args.keyPitch, scores);
      prefetch(values, 4 * args.valuePitch, scores);
    }
    let head = 0;
    for (; head < paired; head += 2)
      dotFour(args, queries + headPitch * head, keys, count, scores + SCORES_PITCH * head, true);
    for (; head < heads; head++)
      dotFour(args, queries + headPitch * head, keys, count, scores + SCORES_PITCH * head, false);
  }
}

/** Adds 16 columns of `count` weighted values to a head's sums, and to the next head's if `isPair`. @inline */
function addSixteen(
  args: AttentionSpanArgs,
  values: usize,
  count: i32,
  weights: usize,
  sums: usize,
  isPair: bool,
): void {
  const pitch = args.valuePitch;
  const next = sums + args.partialPitch;
  let a = v128.load(sums);
  let b = v128.load(sums, 16);
  let c = v128.load(sums, 32);
  let d = v128.load(sums, 48);
  let e = isPair ? v128.load(next) : a;
  let f = isPair ? v128.load(next, 16) : a;
  let g = isPair ? v128.load(next, 32) : a;
  let h = isPair ? v128.load(next, 48) : a;
  const end = weights + floats(count);
  do {
    const v = v128.load32_splat(weights);
    const w = isPair ? v128.load32_splat(weights + SCORES_PITCH) : v;
    let value = v128.load(values);
    a = multiplyAdd(value, v, a);
    if (isPair) e = multiplyAdd(value, w, e);
    value = v128.load(values, 16);
    b = multiplyAdd(value, v, b);
    if (isPair) f = multiplyAdd(value, w, f);
    value = v128.load(values, 32);
    c = multiplyAdd(value, v, c);
    if (isPair) g = multiplyAdd(value, w, g);
    value = v128.load(values, 48);
    d = multiplyAdd(value, v, d);
    if (isPair) h = multiplyAdd(value, w, h);
    values += pitch;
    weights += 4;
  } while (weights !== end);
  v128.store(sums, a);
  v128.store(sums, b, 16);
  v128.store(sums, c, 32);
  v128.store(sums, d, 48);
  if (!isPair) return;
  v128.store(next, e);
  v128.store(next, f, 16);
  v128.store(next, g, 32);
  v128.store(next, h, 48);
}

/** Adds `count` weighted values, at least one, to the sums of each head that shares them. */
function addValues(args: AttentionSpanArgs, values: usize, count: i32, weights: usize, sums: usize): void {
  const whole = floats(args.valueWidth & ~15);
  const rest = args.valueWidth & 15;
  for (
    let left = args.headsPerKeyHead;
    left > 0;
    left -= 2, weights += 2 * SCORES_PITCH, sums += 2 * args.partialPitch
  ) {
    for (let at: usize = 0; at < whole; at += 64) {
      if (left > 1) addSixteen(args, values + at, count, weights, sums + at, true);
      else addSixteen(args, values + at, count, weights, sums + at, false);
    }
    for (let head = 0; rest > 0 && head < min(left, 2); head++) {
      for (let key = 0; key < count; key++) {
        const weight = load<f32>(weights + SCORES_PITCH * head + floats(key));
        addWeightedRow(weight, values + args.valuePitch * key + whole, sums + args.partialPitch * head + whole, rest);
      }
    }
  }
}

/**
 * A tile is one span of one head of keys, for one query. The scratch takes 64 bytes, and a float for each key of a block
 * and each head that shares it.
 * @kernel
 */
export function attendToSpan(args: AttentionSpanArgs, tile: i32, scratch: usize): void {
  const query = tile % args.queries;
  const span = (tile / args.queries) % args.spans;
  const firstHead = (tile / args.queries / args.spans) * args.headsPerKeyHead;
  const head = locateHead(args, firstHead, scratch);
  const start = firstSeen(args, head, query);
  const end = endOfSeen(args, head, query);
  const length = spanLength(end - start);
  const firstKey = start + span * length;
  const endKey = min(firstKey + length, end);
  const queries = head.query + args.queryPitch * query;
  const scores = scratch + 64;
  const partials = partialOf(args, firstHead, query, span);
  for (let key = firstKey; key < endKey; key += SPAN_BLOCK) {
    const count = min(SPAN_BLOCK, endKey - key);
    const values = head.value + args.valuePitch * key;
    scoreKeys(args, queries, head.key + args.keyPitch * key, values, count, scores);
    for (let member = 0, partial = partials; member < args.headsPerKeyHead; member++, partial += args.partialPitch) {
      const sums = partial + SUMS_AT;
      if (key === firstKey) {
        beginRunning(partial);
        clearRow(sums, (args.valueWidth + 3) & ~3);
      }
      // Of all that weighing reads, only the mask may differ between these heads.
      if (args.mask) locateHead(args, firstHead + member, scratch);
      const keep = weighKeys(
        args,
        head,
        query,
        key,
        count,
        scores + SCORES_PITCH * member,
        changetype<Running>(partial),
      );
      if (keep !== 1) rescaleRow(sums, sums, floats(args.valueWidth), 0, keep, 0);
    }
    for (let done = 0; done < count; done += VALUES_AT_ONCE) {
      const taken = min(VALUES_AT_ONCE, count - done);
      addValues(args, values + args.valuePitch * done, taken, scores + floats(done), partials + SUMS_AT);
    }
  }
}

/** A tile is one query of one head. The scratch takes 128 bytes. @kernel */
export function mergeSpans(args: AttentionSpanArgs, tile: i32, scratch: usize): void {
  const query = tile % args.queries;
  const head = locateHead(args, tile / args.queries, scratch);
  const running = beginRunning(scratch + 64);
  const weights = scratch + 80;
  const seen = endOfSeen(args, head, query) - firstSeen(args, head, query);
  const spans = ceilDiv(seen, spanLength(seen));
  const partials = partialOf(args, tile / args.queries, query, 0);
  const pitch = args.partialPitch * args.heads;
  for (let span = 0; span < spans; span++) {
    running.maximum = max(running.maximum, changetype<Running>(partials + pitch * span).maximum);
  }
  for (let span = 0; span < spans; span++) {
    const partial = changetype<Running>(partials + pitch * span);
    const isLower = partial.maximum < running.maximum;
    const weight: f32 = isLower ? relativeWeight(partial.maximum, running.maximum, pendingScale(args)) : 1;
    store<f32>(weights + floats(span), weight);
    running.total += weight * partial.total;
  }
  blendLines(outputOf(args, head, query), floats(args.valueWidth), partials + SUMS_AT, pitch, spans, weights, 4);
  finishQuery(args, head, query, running);
}
