// Attention over blocks of keys, with a running softmax, so that no more than one block of scores ever exists.
//
// Everything is held transposed, in panels of 8 queries: scoresᵀ = K Qᵀ and sumsᵀ += Vᵀ scoresᵀ. A vector's lanes are then
// queries. The softmax needs no sums across lanes, and the scores come out already packed for the second product.

import { ceilDiv } from "../runtime/types";
import { choose, multiplyAdd } from "../simd/lanes";
import { expOfNonPositive } from "../simd/math";
import { AttentionArgs, applyMask, Head, locateHead, maskLanes, visibleKeys } from "./attention-head";
import { floats, storeInRow } from "./rows";

/** A block of keys and one of values, at a width of 64, stay in the first-level cache together. @shared */
export const ATTENTION_KEY_BLOCK: i32 = 64;

/** One row of a panel: a float for each of 8 queries. */
const PANEL_ROW: usize = 32;

/** Writes the columns of the matrix with rows `a` to `d` as four vectors, `pitch` bytes apart. @inline */
function storeTransposed(to: usize, pitch: usize, a: v128, b: v128, c: v128, d: v128): void {
  const lowAB = v128.shuffle<f32>(a, b, 0, 4, 1, 5);
  const lowCD = v128.shuffle<f32>(c, d, 0, 4, 1, 5);
  const highAB = v128.shuffle<f32>(a, b, 2, 6, 3, 7);
  const highCD = v128.shuffle<f32>(c, d, 2, 6, 3, 7);
  v128.store(to, v128.shuffle<f64>(lowAB, lowCD, 0, 2));
  v128.store(to + pitch, v128.shuffle<f64>(lowAB, lowCD, 1, 3));
  v128.store(to + 2 * pitch, v128.shuffle<f64>(highAB, highCD, 0, 2));
  v128.store(to + 3 * pitch, v128.shuffle<f64>(highAB, highCD, 1, 3));
}

/** Transposes four rows of `width` floats, rounded up to 4. Where fewer `rows` are left, the last one repeats. */
function packRows(from: usize, fromPitch: usize, rows: i32, width: i32, to: usize, toPitch: usize): void {
  const b = from + fromPitch * min(1, rows - 1);
  const c = from + fromPitch * min(2, rows - 1);
  const d = from + fromPitch * min(3, rows - 1);
  for (let at: usize = 0; at < floats(width); at += 16, to += 4 * toPitch) {
    storeTransposed(to, toPitch, v128.load(from + at), v128.load(b + at), v128.load(c + at), v128.load(d + at));
  }
}

/**
 * Adds `left @ panel` to `rows` rows of `sums`, rounded up to 4, once those are multiplied by the panel row at `keep`.
 * Without `keep` they are replaced. Each four rows of `left` are `depth` vectors, `leftPitch` bytes from the next four.
 */
function multiplyPanel(
  left: usize,
  leftPitch: usize,
  rows: i32,
  panel: usize,
  depth: i32,
  sums: usize,
  keep: usize,
): void {
  const panelEnd = panel + PANEL_ROW * depth;
  for (; rows > 0; rows -= 4, left += leftPitch, sums += 4 * PANEL_ROW) {
    let low0 = f32x4.splat(0);
    let high0 = low0;
    let low1 = low0;
    let high1 = low0;
    let low2 = low0;
    let high2 = low0;
    let low3 = low0;
    let high3 = low0;
    let a = left;
    let b = panel;
    do {
      const low = v128.load(b);
      const high = v128.load(b, 16);
      let factor = v128.load32_splat(a);
      low0 = multiplyAdd(factor, low, low0);
      high0 = multiplyAdd(factor, high, high0);
      factor = v128.load32_splat(a, 4);
      low1 = multiplyAdd(factor, low, low1);
      high1 = multiplyAdd(factor, high, high1);
      factor = v128.load32_splat(a, 8);
      low2 = multiplyAdd(factor, low, low2);
      high2 = multiplyAdd(factor, high, high2);
      factor = v128.load32_splat(a, 12);
      low3 = multiplyAdd(factor, low, low3);
      high3 = multiplyAdd(factor, high, high3);
      a += 16;
      b += PANEL_ROW;
    } while (b < panelEnd);
    storePanelRow(sums, keep, low0, high0);
    storePanelRow(sums + PANEL_ROW, keep, low1, high1);
    storePanelRow(sums + 2 * PANEL_ROW, keep, low2, high2);
    storePanelRow(sums + 3 * PANEL_ROW, keep, low3, high3);
  }
}

/** @inline */
function storePanelRow(row: usize, keep: usize, low: v128, high: v128): void {
  v128.store(row, keep ? multiplyAdd(v128.load(row), v128.load(keep), low) : low);
  v128.store(row, keep ? multiplyAdd(v128.load(row, 16), v128.load(keep, 16), high) : high, 16);
}

/** Scales and masks the scores of four queries, from `query` on, for `count` keys. Returns each query's largest. */
function finishScores(args: AttentionArgs, head: Head, query: i32, firstKey: i32, count: i32, scores: usize): v128 {
  const scale = f32x4.splat(args.scale);
  const isBool = args.maskIsBool !== 0;
  const maskPitch = <usize>args.maskQueryPitch;
  const itemBytes: usize = isBool ? 1 : 4;
  const lastQuery = args.queries - 1;
  const mask = head.mask ? head.mask + itemBytes * firstKey + maskPitch * min(query, lastQuery) : 0;
  const end = scores + PANEL_ROW * count;
  // A block of the same form follows the scores.
  const transposedMask = scores + PANEL_ROW * ATTENTION_KEY_BLOCK;
  if (mask) {
    const b = mask + (query < lastQuery ? maskPitch : 0);
    const c = b + (query + 1 < lastQuery ? maskPitch : 0);
    const d = c + (query + 2 < lastQuery ? maskPitch : 0);
    for (let key = 0; key < count; key += 4) {
      const at = itemBytes * key;
      const rowA = maskLanes(mask + at, isBool);
      const rowB = maskLanes(b + at, isBool);
      const to = transposedMask + PANEL_ROW * key;
      storeTransposed(to, PANEL_ROW, rowA, rowB, maskLanes(c + at, isBool), maskLanes(d + at, isBool));
    }
  }
  const hidden = f32x4.splat(-Infinity);
  const crossesDiagonal = visibleKeys(args, query) < firstKey + count;
  // Negative in the lanes of the queries that see the key.
  let pastLastSeen = i32x4.sub(i32x4.splat(firstKey - 1 - query - args.causalOffset), i32x4(0, 1, 2, 3));
  let largest = hidden;
  for (let row = scores; row < end; row += PANEL_ROW) {
    let score = f32x4.mul(v128.load(row), scale);
    if (mask) score = applyMask(score, v128.load(row, <usize>ATTENTION_KEY_BLOCK * PANEL_ROW), isBool, hidden);
    if (crossesDiagonal) {
      score = choose(i32x4.shr_s(pastLastSeen, 31), score, hidden);
      pastLastSeen = i32x4.add(pastLastSeen, i32x4.splat(1));
    }
    v128.store(row, score);
    largest = f32x4.pmax(largest, score);
  }
  return largest;
}

// The state of a panel is these three rows, then its sums, then its queries.
const MAXIMUM: usize = 0;
const TOTAL: usize = PANEL_ROW;
const KEEP: usize = 2 * PANEL_ROW;
const SUMS: usize = 3 * PANEL_ROW;

/** Turns the scores of four queries into weights, and sets the factor that brings earlier sums to the new maximum. */
function advanceSoftmax(state: usize, scores: usize, count: i32, largest: v128): void {
  const before = v128.load(state, MAXIMUM);
  const maximum = f32x4.pmax(before, largest);
  // While every key so far is hidden, the weights must be 0 and not NaN.
  const shift = v128.and(maximum, f32x4.gt(maximum, f32x4.splat(-Infinity)));
  const keep = expOfNonPositive(f32x4.sub(before, shift));
  let total = f32x4.splat(0);
  for (let row = scores, end = scores + PANEL_ROW * count; row < end; row += PANEL_ROW) {
    const weight = expOfNonPositive(f32x4.sub(v128.load(row), shift));
    v128.store(row, weight);
    total = f32x4.add(total, weight);
  }
  v128.store(state, maximum, MAXIMUM);
  v128.store(state, multiplyAdd(v128.load(state, TOTAL), keep, total), TOTAL);
  v128.store(state, keep, KEEP);
}

/** Packs `count` values as the left factor of a product: for each four columns, a vector from each value. */
function packValues(from: usize, pitch: usize, count: i32, width: i32, to: usize): void {
  for (const end = to + 16 * <usize>count; to < end; to += 16, from += pitch) {
    for (let at: usize = 0; at < floats(width); at += 16) {
      v128.store(to + at * ATTENTION_KEY_BLOCK, v128.load(from + at));
    }
  }
}

/** Writes the results of up to four queries, by way of four vectors at `staging`. */
function storeResults(args: AttentionArgs, state: usize, output: usize, rows: i32, staging: usize): void {
  const total = v128.load(state, TOTAL);
  let factor = f32x4.div(f32x4.splat(1), total);
  if (args.zeroMaskedRows) factor = v128.and(factor, f32x4.ne(total, f32x4.splat(0)));
  const bytes = floats(args.valueWidth);
  for (let at: usize = 0, sums = state + SUMS; at < bytes; at += 16, sums += 4 * PANEL_ROW) {
    const a = f32x4.mul(v128.load(sums), factor);
    const b = f32x4.mul(v128.load(sums + PANEL_ROW), factor);
    const c = f32x4.mul(v128.load(sums + 2 * PANEL_ROW), factor);
    storeTransposed(staging, 16, a, b, c, f32x4.mul(v128.load(sums + 3 * PANEL_ROW), factor));
    for (let row = 0; row < rows; row++) {
      storeInRow(output + bytes * args.heads * row, at, bytes, v128.load(staging + 16 * row));
    }
  }
}

/**
 * With both widths rounded up to 4, the scratch takes 64 bytes, `ATTENTION_KEY_BLOCK * (16 + keyWidth + valueWidth)`
 * floats, and `3 + keyWidth + valueWidth` floats for each of `queriesPerTile`, which is a multiple of 8.
 * @kernel
 */
export function attendInBlocks(args: AttentionArgs, tile: i32, scratch: usize): void {
  const blocks = ceilDiv(args.queries, args.queriesPerTile);
  const head = locateHead(args, tile / blocks, scratch);
  // Under a causal mask the last queries take longest, so they go first.
  const firstQuery = (blocks - 1 - (tile % blocks)) * args.queriesPerTile;
  const endQuery = min(firstQuery + args.queriesPerTile, args.queries);
  const keyBytes = floats((args.keyWidth + 3) & ~3);
  const valueBytes = floats((args.valueWidth + 3) & ~3);
  const scores = scratch + 64;
  const keys = scores + 2 * PANEL_ROW * ATTENTION_KEY_BLOCK;
  const values = keys + keyBytes * ATTENTION_KEY_BLOCK;
  const states = values + valueBytes * ATTENTION_KEY_BLOCK;
  const queriesInState = SUMS + 8 * valueBytes;
  const stateBytes = queriesInState + 8 * keyBytes;

  for (let query = firstQuery, state = states; query < endQuery; query += 8, state += stateBytes) {
    memory.fill(state, 0, queriesInState);
    for (let half = 0; half < 2; half++) {
      const first = min(query + 4 * half, endQuery - 1);
      const from = head.query + <usize>args.queryPitch * first;
      packRows(from, args.queryPitch, endQuery - first, args.keyWidth, state + queriesInState + 16 * half, PANEL_ROW);
      v128.store(state + 16 * half, f32x4.splat(-Infinity), MAXIMUM);
    }
  }

  for (let firstKey = 0, endKey = visibleKeys(args, endQuery - 1); firstKey < endKey; firstKey += ATTENTION_KEY_BLOCK) {
    const inBlock = min(ATTENTION_KEY_BLOCK, endKey - firstKey);
    for (let key = 0; key < inBlock; key += 4) {
      const from = head.key + <usize>args.keyPitch * (firstKey + key);
      packRows(from, args.keyPitch, inBlock - key, args.keyWidth, keys + keyBytes * key, 16);
    }
    packValues(head.value + <usize>args.valuePitch * firstKey, args.valuePitch, inBlock, args.valueWidth, values);

    for (let query = firstQuery, state = states; query < endQuery; query += 8, state += stateBytes) {
      const count = min(inBlock, visibleKeys(args, query + 7) - firstKey);
      if (count <= 0) continue;
      multiplyPanel(keys, 4 * keyBytes, count, state + queriesInState, args.keyWidth, scores, 0);
      for (let half = 0; half < 2; half++) {
        const largest = finishScores(args, head, query + 4 * half, firstKey, count, scores + 16 * half);
        advanceSoftmax(state + 16 * half, scores + 16 * half, count, largest);
      }
      multiplyPanel(values, 16 * ATTENTION_KEY_BLOCK, args.valueWidth, scores, count, state + SUMS, state + KEEP);
    }
  }

  for (let query = firstQuery; query < endQuery; query += 4) {
    const state = states + stateBytes * ((query - firstQuery) >> 3) + floats((query - firstQuery) & 4);
    const output = head.output + floats(args.valueWidth * args.heads) * query;
    storeResults(args, state, output, min(4, endQuery - query), scores);
  }
}
