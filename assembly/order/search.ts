// Where elements belong among sorted ones. A block of them takes each step of the bisection together, so that no load
// waits for the one before it.

import { sizeShift } from "../elementwise/convert";
import { ceilDiv, ElementType, Flag } from "../runtime/types";
import { storeLanes } from "../simd/lanes";

/** @shared */
export const SOUGHT_PER_TILE: i32 = 1024;

@unmanaged
export class SearchArgs {
  /** [rows, length] and [rows, count], in float32, float64 or int64. */
  sorted: usize;
  sought: usize;
  type: ElementType;
  length: i32;
  count: i32;
  /** Equal elements count as below. */
  right: Flag;
  /** Int32 [rows, count]. */
  target: usize;
}

/** All ones in each lane whose probe, at `place` among `probes`, is below its key. A NaN key passes every probe. @inline */
function passesFloats(probes: usize, place: usize, keys: v128, right: v128): v128 {
  let found = v128.load32_zero(probes + (load<usize>(place) << 2));
  found = v128.load32_lane(probes + (load<usize>(place, 4) << 2), found, 1);
  found = v128.load32_lane(probes + (load<usize>(place, 8) << 2), found, 2);
  found = v128.load32_lane(probes + (load<usize>(place, 12) << 2), found, 3);
  return v128.or(v128.or(f32x4.lt(found, keys), f32x4.ne(keys, keys)), v128.and(f32x4.eq(found, keys), right));
}

/** The same for two keys of 64 bits, in the first two lanes. @inline */
function passesWide(isWhole: bool, probes: usize, place: usize, keys: v128, right: v128): v128 {
  const first = v128.load64_zero(probes + (load<usize>(place) << 3));
  const found = v128.load64_lane(probes + (load<usize>(place, 4) << 3), first, 1);
  const passes = isWhole
    ? v128.or(i64x2.lt_s(found, keys), v128.and(i64x2.eq(found, keys), right))
    : v128.or(v128.or(f64x2.lt(found, keys), f64x2.ne(keys, keys)), v128.and(f64x2.eq(found, keys), right));
  return v128.shuffle<i32>(passes, passes, 0, 2, 0, 2);
}

/** Needs 4 bytes of scratch for each of `SOUGHT_PER_TILE`. @kernel */
export function searchRows(args: SearchArgs, tile: i32, scratch: usize): void {
  const type = args.type;
  const shift = sizeShift(type);
  const right = i32x4.splat(-args.right);
  const blocks = ceilDiv(args.count, SOUGHT_PER_TILE);
  const row = <usize>(tile / blocks);
  const column = (tile % blocks) * SOUGHT_PER_TILE;
  const first = row * args.count + column;
  const end = scratch + (min(SOUGHT_PER_TILE, args.count - column) << 2);
  for (let place = scratch; place < end; place += 16) v128.store(place, i32x4.splat(0));
  // Each answer is from the place so far to `span` further on.
  for (let span = args.length; span > 0; span >>= 1) {
    const step = (span + 1) >> 1;
    const steps = i32x4.splat(step);
    const probes = args.sorted + ((row * args.length + step - 1) << shift);
    let keys = args.sought + (first << shift);
    if (type === ElementType.Float32) {
      for (let place = scratch; place < end; place += 16, keys += 16) {
        const passes = passesFloats(probes, place, v128.load(keys), right);
        v128.store(place, i32x4.add(v128.load(place), v128.and(steps, passes)));
      }
    } else {
      for (let place = scratch; place < end; place += 8, keys += 16) {
        const passes = passesWide(type === ElementType.Int64, probes, place, v128.load(keys), right);
        v128.store64_lane(place, i32x4.add(v128.load64_zero(place), v128.and(steps, passes)), 0);
      }
    }
  }
  for (let place = scratch, to = args.target + (first << 2); place < end; place += 16, to += 16) {
    storeLanes(to, v128.load(place), <i32>(end - place) >> 2);
  }
}
