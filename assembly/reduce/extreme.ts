// Where the greatest or least element of each line is. The first of equals wins, and a NaN beats every number.

import { ElementType, Flag } from "../runtime/types";
import { choose, loadApart } from "../simd/lanes";
import { AxisArgs, blockEnd, firstInner, firstOuter, lineAt, lineStep } from "./axis";
import { Combiner } from "./scalar";
import { foldRowBy } from "./vector";

@unmanaged
export class ExtremeArgs extends AxisArgs {
  greatest: Flag;
}

/** From this length on a row fills vectors by itself. Shorter ones take a lane each. */
const LONG_ROW = 16;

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

/** @inline */
function loadLanes(address: usize, apart: usize): v128 {
  return apart === 4 ? v128.load(address) : loadApart(address, apart);
}

/** Writes the places in four lines that begin `apart` bytes from each other. */
function placeInFourLines(args: ExtremeArgs, source: usize, apart: usize, target: usize): void {
  const step = lineStep(args);
  const sign = i32x4.splat(args.greatest ? 0 : i32.MIN_VALUE);
  let best = v128.xor(loadLanes(source, apart), sign);
  let places = i32x4.splat(0);
  for (let i = 1; i < args.length; i++) {
    const x = v128.xor(loadLanes(source + step * i, apart), sign);
    const isBetter = v128.andnot(f32x4.eq(best, best), f32x4.le(x, best));
    best = choose(isBetter, x, best);
    places = choose(isBetter, i32x4.splat(i), places);
  }
  v128.store(target, i64x2.extend_low_i32x4_u(places));
  v128.store(target, i64x2.extend_high_i32x4_u(places), 16);
}

/** A new extreme is rare, so the branch costs little. @inline */
function placeAmong<T extends number>(source: usize, step: usize, length: i32, greatest: bool): i32 {
  let best = load<T>(source);
  let place = 0;
  for (let i = 0; i < length; i++, source += step) {
    const x = load<T>(source);
    if (greatest ? x <= best : x >= best) continue;
    if (x !== x) return i;
    best = x;
    place = i;
  }
  return place;
}

function placeInLine(args: ExtremeArgs, source: usize): i32 {
  const step = lineStep(args);
  const length = args.length;
  const greatest = <bool>args.greatest;
  // biome-ignore format: a table, one type to a line
  switch (args.type) {
    case ElementType.Float32: return args.inner === 1 && length >= LONG_ROW ? placeInRow(args, source) : placeAmong<f32>(source, step, length, greatest);
    case ElementType.Float64: return placeAmong<f64>(source, step, length, greatest);
    case ElementType.Int32: return placeAmong<i32>(source, step, length, greatest);
    case ElementType.Int64: return placeAmong<i64>(source, step, length, greatest);
    default: return placeAmong<u64>(source, step, length, greatest);
  }
}

/** The source has 32 or 64 bits and is not uint32. The target is int64 [outer, inner]. @kernel */
export function locateExtremes(args: ExtremeArgs, tile: i32, _scratch: usize): void {
  const isFloat32 = args.type === ElementType.Float32;
  const first = firstOuter(args, tile);
  const left = firstInner(args, tile);
  const right = blockEnd(left, args.innerPerTile, args.inner);
  const end = blockEnd(first, args.outerPerTile, args.outer);
  let outer = first;
  if (isFloat32 && args.inner === 1 && args.length < LONG_ROW) {
    for (; outer + 4 <= end; outer += 4) {
      placeInFourLines(args, lineAt(args, outer, 0), args.length << 2, args.target + ((<usize>outer) << 3));
    }
  }
  for (; outer < end; outer++) {
    for (let inner = left; inner < right; ) {
      const source = lineAt(args, outer, inner);
      const target = args.target + ((<usize>outer * args.inner + inner) << 3);
      if (isFloat32 && right - inner >= 4) {
        placeInFourLines(args, source, 4, target);
        inner += 4;
      } else {
        store<i64>(target, placeInLine(args, source));
        inner++;
      }
    }
  }
}
