// The one sort. An entry is an element's index and then a signed 32-bit key, and entries with equal keys keep their order.

import { ceilDiv } from "../runtime/types";

/** @shared */
export const SORT_ENTRY_BYTES: i32 = 8;

const MOST_DIGIT_BITS: i32 = 11;

/** The scratch that `sortEntries` needs: a counter for each value of a digit. @shared */
export const SORT_SCRATCH_BYTES: i32 = 8192;

/** Up to this many entries, comparing every pair is faster than counting digits. */
const MOST_RANKED: i32 = 96;

/** More entries than this are first split by their top digit, so that the other passes stay in the cache. */
const MOST_CACHED: i32 = 1 << 17;

/** The address of the entry at `place`. @inline */
export function entryAt(entries: usize, place: i32): usize {
  return entries + <usize>place * SORT_ENTRY_BYTES;
}

/** @inline */
export function keyOf(entry: usize): i32 {
  return load<i32>(entry, 4);
}

/**
 * Keys that sort as four floats do, or the other way if `flip` is all ones. Both zeros have one key, and every NaN has
 * the greatest. @inline
 */
export function keysOfFloats(x: v128, flip: v128): v128 {
  const magnitude = i32x4.min_s(f32x4.abs(x), i32x4.splat(0x7f800001));
  const negates = v128.xor(f32x4.lt(x, f32x4.splat(0)), flip);
  return i32x4.sub(v128.xor(magnitude, negates), negates);
}

/** The key of the float at `address`. */
export function keyOfFloat(address: usize, flip: i32): i32 {
  return i32x4.extract_lane(keysOfFloats(v128.load32_splat(address), i32x4.splat(flip)), 0);
}

/**
 * Makes an entry of each of `length` floats whose key is from `low` to `high`, and returns how many those are. It may
 * write one entry more. How many keys are below `low` goes to `tally`.
 */
export function collectEntries(
  floats: usize,
  length: i32,
  flip: i32,
  low: i32,
  high: i32,
  entries: usize,
  tally: usize,
): i32 {
  const flips = i32x4.splat(flip);
  const lows = i32x4.splat(low);
  const highs = i32x4.splat(high);
  const lengths = i32x4.splat(length);
  let below = i32x4.splat(0);
  let indices = i32x4(0, 1, 2, 3);
  let to = entries;
  for (const end = floats + ((<usize>length) << 2); floats < end; floats += 16) {
    const keys = keysOfFloats(v128.load(floats), flips);
    const exists = i32x4.lt_s(indices, lengths);
    const isBelow = v128.and(i32x4.lt_s(keys, lows), exists);
    const wanted = i32x4.bitmask(v128.andnot(exists, v128.or(isBelow, i32x4.gt_s(keys, highs))));
    if (wanted) {
      const early = v128.shuffle<i32>(indices, keys, 0, 4, 1, 5);
      const late = v128.shuffle<i32>(indices, keys, 2, 6, 3, 7);
      v128.store64_lane(to, early, 0);
      to = entryAt(to, wanted & 1);
      v128.store64_lane(to, early, 1);
      to = entryAt(to, (wanted >> 1) & 1);
      v128.store64_lane(to, late, 0);
      to = entryAt(to, (wanted >> 2) & 1);
      v128.store64_lane(to, late, 1);
      to = entryAt(to, wanted >> 3);
    }
    below = i32x4.sub(below, isBelow);
    indices = i32x4.add(indices, i32x4.splat(4));
  }
  below = i32x4.add(below, v128.shuffle<i32>(below, below, 2, 3, 0, 1));
  store<i32>(tally, i32x4.extract_lane(below, 0) + i32x4.extract_lane(below, 1));
  return <i32>((to - entries) / SORT_ENTRY_BYTES);
}

/** @inline */
function rotated(x: v128): v128 {
  return v128.shuffle<i32>(x, x, 1, 2, 3, 0);
}

/** The keys of four entries. @inline */
function keysAt(entries: usize): v128 {
  return v128.shuffle<i32>(v128.load(entries), v128.load(entries, 16), 1, 3, 5, 7);
}

/** An entry's place is the number of lesser keys, plus that of the equal ones before it. No branch depends on a key. */
function sortByRanks(entries: usize, end: usize, sorted: usize, scratch: usize): void {
  const ties = scratch + 4 * MOST_RANKED;
  for (let own = entries, at: usize = 0; own < end; own = entryAt(own, 8), at += 32) {
    const early = keysAt(own);
    const late = keysAt(entryAt(own, 4));
    let earlyRanks = i32x4.splat(0);
    let lateRanks = earlyRanks;
    v128.store(ties + at, earlyRanks);
    v128.store(ties + at, earlyRanks, 16);
    for (let other = entries; other < end; other += SORT_ENTRY_BYTES) {
      const key = v128.load32_splat(other, 4);
      earlyRanks = i32x4.sub(earlyRanks, i32x4.gt_s(early, key));
      lateRanks = i32x4.sub(lateRanks, i32x4.gt_s(late, key));
    }
    v128.store(scratch + at, earlyRanks);
    v128.store(scratch + at, lateRanks, 16);
  }
  for (; entries < end; entries += SORT_ENTRY_BYTES, scratch += 4) {
    const rank = load<i32>(scratch);
    const earlier = load<i32>(ties + (rank << 2));
    store<i32>(ties + (rank << 2), earlier + 1);
    store<i64>(entryAt(sorted, rank + earlier), load<i64>(entries));
  }
}

/** One pass of a radix sort, on the `bits` bits from `shift` up of each key less `least`. */
function sortByDigit(entries: usize, end: usize, sorted: usize, least: i32, shift: i32, bits: i32, bins: usize): void {
  const mask = (1 << bits) - 1;
  const binsEnd = bins + (4 << bits);
  for (let bin = bins; bin < binsEnd; bin += 16) v128.store(bin, i32x4.splat(0));
  for (let entry = entries; entry < end; entry += SORT_ENTRY_BYTES) {
    const bin = bins + ((((keyOf(entry) - least) >>> shift) & mask) << 2);
    store<usize>(bin, load<usize>(bin) + SORT_ENTRY_BYTES);
  }
  for (let bin = bins; bin < binsEnd; bin += 4) {
    const bytes = load<usize>(bin);
    store<usize>(bin, sorted);
    sorted += bytes;
  }
  for (let entry = entries; entry < end; entry += SORT_ENTRY_BYTES) {
    const bin = bins + ((((keyOf(entry) - least) >>> shift) & mask) << 2);
    const to = load<usize>(bin);
    store<usize>(bin, to + SORT_ENTRY_BYTES);
    store<i64>(to, load<i64>(entry));
  }
}

/** Sorts, in place, each run of entries whose keys less `least` are equal from bit `shift` up. */
function sortRuns(entries: usize, end: usize, spare: usize, least: i32, shift: i32, scratch: usize): void {
  for (let run = entries, next = run; run < end; run = next) {
    const digit = (keyOf(run) - least) >>> shift;
    while (next < end && (keyOf(next) - least) >>> shift === digit) next += SORT_ENTRY_BYTES;
    const sorted = sortEntries(run, <i32>((next - run) / SORT_ENTRY_BYTES), spare, scratch);
    if (sorted !== run) memory.copy(run, sorted, next - run);
  }
}

/** Sorts `count` entries, back and forth to `spare`, and returns whichever holds the result. It may read 7 more. */
export function sortEntries(entries: usize, count: i32, spare: usize, scratch: usize): usize {
  if (count <= MOST_RANKED) {
    sortByRanks(entries, entryAt(entries, count), spare, scratch);
    return spare;
  }
  // Only the bits that differ take a pass, and whole numbers or close ones have few of those.
  const first = v128.load32_splat(entries, 4);
  let lows = first;
  let highs = first;
  let differing = i32x4.splat(0);
  for (let entry = entries, end = entryAt(entries, count); entry < end; entry = entryAt(entry, 4)) {
    const keys = keysAt(min(entry, entryAt(end, -4)));
    lows = i32x4.min_s(lows, keys);
    highs = i32x4.max_s(highs, keys);
    differing = v128.or(differing, v128.xor(keys, first));
  }
  // Each turn brings one more lane into the first.
  for (let turn = 0; turn < 3; turn++) {
    lows = i32x4.min_s(lows, rotated(lows));
    highs = i32x4.max_s(highs, rotated(highs));
    differing = v128.or(differing, rotated(differing));
  }
  const least = i32x4.extract_lane(lows, 0);
  const top = 32 - clz(i32x4.extract_lane(highs, 0) - least);
  const widest = min(30 - clz(count), MOST_DIGIT_BITS);
  let shift = ctz(i32x4.extract_lane(differing, 0));
  if (count > MOST_CACHED && top - shift > 2 * widest) {
    sortByDigit(entries, entryAt(entries, count), spare, least, top - widest, widest, scratch);
    sortRuns(spare, entryAt(spare, count), entries, least, top - widest, scratch);
    return spare;
  }
  while (shift < top) {
    const bits = ceilDiv(top - shift, ceilDiv(top - shift, widest));
    sortByDigit(entries, entryAt(entries, count), spare, least, shift, bits, scratch);
    const sorted = spare;
    spare = entries;
    entries = sorted;
    shift += bits;
  }
  return entries;
}
