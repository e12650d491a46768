// Where the greatest or least element of each line is. The first of equals wins, and a NaN beats every number.

import { ElementType, Flag } from "../runtime/types";
import { choose, loadApart } from "../simd/lanes";
import { AxisArgs, blockEnd, firstInner, firstOuter, lineAt, lineStep } from "./axis";

@unmanaged
export class ExtremeArgs extends AxisArgs {
  greatest: Flag;
}

/** From this length on, few vectors of a row hold a new extreme. Shorter rows take a lane each. */
const LONG_ROW = 128;

/** With these bits flipped, the wanted extreme is the greatest, and an unsigned integer compares as a signed one. @inline */
function flipOf<T>(args: ExtremeArgs): v128 {
  const ones = i32x4.splat(-1);
  const signs = sizeof<T>() === 4 ? i32x4.shl(ones, 31) : i64x2.shl(ones, 63);
  const zero = i32x4.splat(0);
  return v128.xor(args.greatest ? zero : isFloat<T>() ? signs : ones, args.type === ElementType.Uint64 ? signs : zero);
}

/** @inline */
function beats<T>(x: v128, best: v128): v128 {
  return isFloat<T>() ? v128.andnot(v128.eq<T>(best, best), v128.le<T>(x, best)) : v128.gt<T>(x, best);
}

/** A vector of elements that lie `apart` bytes from each other. @inline */
function loadLanes<T>(address: usize, apart: usize): v128 {
  if (apart === sizeof<T>()) return v128.load(address);
  return sizeof<T>() === 4
    ? loadApart(address, apart)
    : v128.load64_lane(address + apart, v128.load64_zero(address), 1);
}

/** Writes the places in a vector of lines that begin `apart` bytes from each other. */
function placeInLanes<T>(args: ExtremeArgs, source: usize, apart: usize, target: usize): void {
  const step = lineStep(args);
  const flip = flipOf<T>(args);
  let best = v128.xor(loadLanes<T>(source, apart), flip);
  let places = i32x4.splat(0);
  for (let i = 1, length = args.length; i < length; i++) {
    source += step;
    const x = v128.xor(loadLanes<T>(source, apart), flip);
    const isBetter = beats<T>(x, best);
    best = choose(isBetter, x, best);
    places = choose(isBetter, sizeof<T>() === 4 ? i32x4.splat(i) : i64x2.splat(i), places);
  }
  v128.store(target, sizeof<T>() === 4 ? i64x2.extend_low_i32x4_u(places) : places);
  if (sizeof<T>() === 4) v128.store(target, i64x2.extend_high_i32x4_u(places), 16);
}

/** A new extreme is rare, so the branches cost little, and neighbours that hold none are passed two vectors at a time. */
function placeInLine<T>(args: ExtremeArgs, source: usize): i32 {
  const step = lineStep(args);
  const length = args.length;
  const flip = flipOf<T>(args);
  const run = 32 / sizeof<T>();
  let best = v128.xor(v128.load_splat<T>(source), flip);
  let place = 0;
  for (let i = 0; i < length; ) {
    const end = min(i + run, length);
    if (step === sizeof<T>() && end < length) {
      const early = beats<T>(v128.xor(v128.load(source), flip), best);
      if (!v128.any_true(v128.or(early, beats<T>(v128.xor(v128.load(source, 16), flip), best)))) {
        i = end;
        source += 32;
        continue;
      }
    }
    for (; i < end; i++, source += step) {
      const x = v128.xor(v128.load_splat<T>(source), flip);
      const isBetter = beats<T>(x, best);
      best = choose(isBetter, x, best);
      place = select(i, place, v128.any_true(isBetter));
    }
  }
  return place;
}

function locate<T>(args: ExtremeArgs, tile: i32): void {
  const lanes = 16 / sizeof<T>();
  const first = firstOuter(args, tile);
  const left = firstInner(args, tile);
  const right = blockEnd(left, args.innerPerTile, args.inner);
  const end = blockEnd(first, args.outerPerTile, args.outer);
  let outer = first;
  for (; args.inner === 1 && args.length < LONG_ROW && outer + lanes <= end; outer += lanes) {
    placeInLanes<T>(args, lineAt(args, outer, 0), args.length * sizeof<T>(), args.target + ((<usize>outer) << 3));
  }
  for (; outer < end; outer++) {
    for (let inner = left; inner < right; inner++) {
      const source = lineAt(args, outer, inner);
      const target = args.target + ((<usize>outer * args.inner + inner) << 3);
      if (right - inner >= lanes) {
        placeInLanes<T>(args, source, sizeof<T>(), target);
        inner += lanes - 1;
      } else store<i64>(target, placeInLine<T>(args, source));
    }
  }
}

/** The source has 32 or 64 bits and is not uint32. The target is int64 [outer, inner]. @kernel */
export function locateExtremes(args: ExtremeArgs, tile: i32, _scratch: usize): void {
  if (args.type === ElementType.Float32) locate<f32>(args, tile);
  else if (args.type === ElementType.Float64) locate<f64>(args, tile);
  else if (args.type === ElementType.Int32) locate<i32>(args, tile);
  else locate<i64>(args, tile);
}
