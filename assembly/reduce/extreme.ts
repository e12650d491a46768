// Where the greatest or least element of each line is. The first of equals wins, and a NaN beats every number.

import { ElementType, Flag } from "../runtime/types";
import { choose } from "../simd/lanes";
import { AxisArgs, blockEnd, firstInner, firstOuter, lineAt, lineStep } from "./axis";
import { Combiner, isFloatType, sortKey } from "./scalar";
import { foldRowBy } from "./vector";

@unmanaged
export class ExtremeArgs extends AxisArgs {
  greatest: Flag;
}

/** Finding the value and then its place takes two plain passes, which beat one that carries indices. */
function placeInRow(args: ExtremeArgs, source: usize): i32 {
  const extreme = f32x4.splat(foldRowBy(args.greatest ? Combiner.Max : Combiner.Min, source, args.length));
  let matches = 0;
  let place = 0;
  for (; !matches; place += 4, source += 16) {
    const x = v128.load(source);
    matches = i32x4.bitmask(v128.or(f32x4.eq(x, extreme), f32x4.ne(x, x)));
  }
  return place - 4 + ctz(matches);
}

/** The places in four adjacent lines. */
function placesInColumns(args: ExtremeArgs, source: usize): v128 {
  const step = lineStep(args);
  const sign = i32x4.splat(args.greatest ? 0 : i32.MIN_VALUE);
  let best = v128.xor(v128.load(source), sign);
  let places = i32x4.splat(0);
  for (let i = 1; i < args.length; i++) {
    const x = v128.xor(v128.load(source + step * i), sign);
    const isBetter = v128.andnot(f32x4.eq(best, best), f32x4.le(x, best));
    best = choose(isBetter, x, best);
    places = choose(isBetter, i32x4.splat(i), places);
  }
  return places;
}

function placeByKeys(args: ExtremeArgs, source: usize): i32 {
  const step = lineStep(args);
  let best: u64 = 0;
  let place = 0;
  for (let i = 0; i < args.length; i++) {
    let key = sortKey(args.type, source + step * i);
    if (key === u64.MAX_VALUE && isFloatType(args.type)) return i;
    if (!args.greatest) key = ~key;
    if (key > best) {
      best = key;
      place = i;
    }
  }
  return place;
}

/** The target is int64 [outer, inner]. @kernel */
export function locateExtremes(args: ExtremeArgs, tile: i32, _scratch: usize): void {
  const isFloat32 = args.type === ElementType.Float32;
  const first = firstOuter(args, tile);
  const left = firstInner(args, tile);
  const right = blockEnd(left, args.innerPerTile, args.inner);
  for (let outer = first, end = blockEnd(first, args.outerPerTile, args.outer); outer < end; outer++) {
    for (let inner = left; inner < right; ) {
      const source = lineAt(args, outer, inner);
      const target = args.target + ((<usize>outer * args.inner + inner) << 3);
      if (isFloat32 && right - inner >= 4) {
        const places = placesInColumns(args, source);
        v128.store(target, i64x2.extend_low_i32x4_u(places));
        v128.store(target, i64x2.extend_high_i32x4_u(places), 16);
        inner += 4;
      } else {
        store<i64>(target, isFloat32 && args.inner === 1 ? placeInRow(args, source) : placeByKeys(args, source));
        inner++;
      }
    }
  }
}
