// Non-maximum suppression: boxes are taken by falling score, and kept unless they overlap a kept one too much.

import { Flag } from "../runtime/types";
import { collectEntries, entryAt, keyOfFloat, sortEntries } from "./entries";

/** Four kept boxes: a vector each of their tops, lefts, bottoms, rights and areas. @shared */
export const KEPT_GROUP_BYTES: i32 = 80;

@unmanaged
export class SuppressionArgs {
  /** Float32 [rows / classes, count, 4] and [rows, count]. */
  boxes: usize;
  scores: usize;
  rows: i32;
  classes: i32;
  count: i32;
  /** A box is its centre and its size, and not two corners. */
  isCentered: Flag;
  /** How many boxes of a row may be kept. */
  most: i32;
  mostOverlap: f32;
  /** Only greater scores count, and equal ones too unless it `isStrict`. */
  leastScore: f32;
  isStrict: Flag;
  /** Int64: the item, class and index of each kept box. */
  target: usize;
  /** Int32: how many there are. */
  total: usize;
  /** Room for twice `count + 8` entries, and for `most` kept boxes. */
  entries: usize;
  kept: usize;
}

/** Top, left, bottom and right. A centred box has its axes the other way round, which changes no overlap. */
function cornersOf(box: usize, isCentered: Flag): v128 {
  const one = v128.load64_splat(box);
  const other = v128.load64_splat(box, 8);
  if (isCentered) return f32x4.add(one, f32x4.mul(other, f32x4(-0.5, -0.5, 0.5, 0.5)));
  return v128.shuffle<f64>(f32x4.min(one, other), f32x4.max(one, other), 0, 2);
}

/** Keeps the box as number `count`, unless it overlaps one of those before. */
function tryToKeep(corners: v128, kept: usize, count: i32, mostOverlap: f32): bool {
  const top = v128.shuffle<f32>(corners, corners, 0, 0, 0, 0);
  const left = v128.shuffle<f32>(corners, corners, 1, 1, 1, 1);
  const bottom = v128.shuffle<f32>(corners, corners, 2, 2, 2, 2);
  const right = v128.shuffle<f32>(corners, corners, 3, 3, 3, 3);
  const area = f32x4.mul(f32x4.sub(bottom, top), f32x4.sub(right, left));
  const zero = f32x4.splat(0);
  const limit = f32x4.splat(mostOverlap);
  for (let group = kept, rest = count; rest > 0; group += KEPT_GROUP_BYTES, rest -= 4) {
    const height = f32x4.sub(f32x4.pmin(v128.load(group, 32), bottom), f32x4.pmax(v128.load(group), top));
    const width = f32x4.sub(f32x4.pmin(v128.load(group, 48), right), f32x4.pmax(v128.load(group, 16), left));
    const shared = f32x4.mul(f32x4.pmax(height, zero), f32x4.pmax(width, zero));
    const union = f32x4.sub(f32x4.add(v128.load(group, 64), area), shared);
    const overlaps = i32x4.bitmask(f32x4.gt(f32x4.div(shared, union), limit));
    if (overlaps && ctz(overlaps) < rest) return false;
  }
  const lane = kept + <usize>(count >> 2) * KEPT_GROUP_BYTES + ((count & 3) << 2);
  v128.store32_lane(lane, top, 0);
  v128.store32_lane(lane, left, 0, 16);
  v128.store32_lane(lane, bottom, 0, 32);
  v128.store32_lane(lane, right, 0, 48);
  v128.store32_lane(lane, area, 0, 64);
  return true;
}

/** One tile. Needs `SORT_SCRATCH_BYTES`. @kernel */
export function suppressBoxes(args: SuppressionArgs, _tile: i32, scratch: usize): void {
  const count = args.count;
  // The keys fall as the scores rise, and those of NaNs lie beyond infinity's.
  const low = -reinterpret<i32>(<f32>Infinity);
  const high = keyOfFloat(changetype<usize>(args) + offsetof<SuppressionArgs>("leastScore"), -1) - args.isStrict;
  let total = 0;
  for (let row = 0; row < args.rows; row++) {
    const item = row / args.classes;
    const scores = args.scores + ((<usize>row * count) << 2);
    const candidates = collectEntries(scores, count, -1, low, high, args.entries, scratch);
    const sorted = sortEntries(args.entries, candidates, entryAt(args.entries, count + 8), scratch);
    for (let place = 0, kept = 0; place < candidates && kept < args.most; place++) {
      const index = load<i32>(entryAt(sorted, place));
      const corners = cornersOf(args.boxes + ((<usize>item * count + index) << 4), args.isCentered);
      if (!tryToKeep(corners, args.kept, kept, args.mostOverlap)) continue;
      const target = args.target + 24 * <usize>total;
      store<i64>(target, item);
      store<i64>(target, row % args.classes, 8);
      store<i64>(target, index, 16);
      kept++;
      total++;
    }
  }
  store<i32>(args.total, total);
}
