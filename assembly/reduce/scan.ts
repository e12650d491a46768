// Running sums and products. The totals are float64 or 64-bit integers, two to a vector.

import { ElementType, Flag } from "../runtime/types";
import { AxisArgs, blockEnd, firstInner, firstOuter, lineAt, lineStep } from "./axis";

/** The elements are float32, float64 or 64-bit integers. The target has their type, and may be the source. */
@unmanaged
export class RunningArgs extends AxisArgs {
  multiplies: Flag;
}

/** Takes the element at `source` into `total`, and stores that. If it `isPair`, so with the next element. @inline */
function advance(type: ElementType, multiplies: Flag, total: v128, source: usize, target: usize, isPair: bool): v128 {
  if (type === ElementType.Float32) {
    const x = f64x2.promote_low_f32x4(v128.load64_zero(source));
    total = multiplies ? f64x2.mul(total, x) : f64x2.add(total, x);
    if (isPair) v128.store64_lane(target, f32x4.demote_f64x2_zero(total), 0);
    else v128.store32_lane(target, f32x4.demote_f64x2_zero(total), 0);
    return total;
  }
  const x = v128.load(source);
  if (type === ElementType.Float64) total = multiplies ? f64x2.mul(total, x) : f64x2.add(total, x);
  else total = multiplies ? i64x2.mul(total, x) : i64x2.add(total, x);
  if (isPair) v128.store(target, total);
  else v128.store64_lane(target, total, 0);
  return total;
}

/** Adds `count` adjacent floats, a multiple of four, to their totals. */
function addFloats(source: usize, target: usize, totals: usize, count: i32): void {
  for (; count > 0; count -= 4, source += 16, target += 16, totals += 32) {
    const low = f64x2.add(v128.load(totals), f64x2.promote_low_f32x4(v128.load64_zero(source)));
    const high = f64x2.add(v128.load(totals, 16), f64x2.promote_low_f32x4(v128.load64_zero(source, 8)));
    v128.store(totals, low);
    v128.store(totals, high, 16);
    v128.store(target, v128.shuffle<f64>(f32x4.demote_f64x2_zero(low), f32x4.demote_f64x2_zero(high), 0, 2));
  }
}

/** Needs 8 bytes of scratch for each of `innerPerTile`, in whole vectors. @kernel */
export function runningTotals(args: RunningArgs, tile: i32, scratch: usize): void {
  const type = args.type;
  const multiplies = args.multiplies;
  const size = args.itemSize;
  const step = lineStep(args);
  const shift = args.target - args.source;
  const identity = type > ElementType.Float64 ? i64x2.splat(multiplies) : f64x2.splat(multiplies ? 1 : -0);
  const inner = firstInner(args, tile);
  const columns = min(args.innerPerTile, args.inner - inner);
  const inFours = type === ElementType.Float32 && !multiplies ? columns & ~3 : 0;
  const first = firstOuter(args, tile);
  for (let outer = first; outer < blockEnd(first, args.outerPerTile, args.outer); outer++) {
    let row = lineAt(args, outer, inner);
    if (columns === 1) {
      for (let left = args.length, total = identity; left > 0; left--, row += step) {
        total = advance(type, multiplies, total, row, row + shift, false);
      }
      continue;
    }
    for (let i = 0; i < columns; i += 2) v128.store(scratch + (i << 3), identity);
    for (let left = args.length; left > 0; left--, row += step) {
      if (inFours) addFloats(row, row + shift, scratch, inFours);
      for (let i = inFours, at = row + i * size; i < columns; i += 2, at += 2 * size) {
        const totals = scratch + (i << 3);
        v128.store(totals, advance(type, multiplies, v128.load(totals), at, at + shift, i + 1 < columns));
      }
    }
  }
}
