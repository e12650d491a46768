// Weighted sums, or maxima, of the rows of a table. An image that has its channels last is sampled so.

import { Flag } from "../runtime/types";
import { multiplyAdd, storeLanes } from "../simd/lanes";

@unmanaged
export class BlendArgs {
  /** Float32 [rows, columns]. */
  table: usize;
  columns: i32;
  /** Int32 and float32 [taps, points]. */
  rows: usize;
  weights: usize;
  taps: i32;
  points: i32;
  takesMax: Flag;
  /** Float32 [points, columns]. */
  target: usize;
  pointsPerTile: i32;
}

/** @inline */
function combine(takesMax: Flag, total: v128, address: usize, weight: v128): v128 {
  if (takesMax) return f32x4.max(total, f32x4.mul(v128.load(address), weight));
  return multiplyAdd(v128.load(address), weight, total);
}

/** Needs 8 bytes of scratch for each tap, where a point's addresses and weights lie side by side. @kernel */
export function blendRows(args: BlendArgs, tile: i32, scratch: usize): void {
  const takesMax = args.takesMax;
  const identity = f32x4.splat(takesMax ? <f32>-Infinity : -0);
  const rowBytes = (<usize>args.columns) << 2;
  const tapStep = (<usize>args.points) << 2;
  const tapsEnd = scratch + ((<usize>args.taps) << 3);
  const first = tile * args.pointsPerTile;
  for (let point = first, end = min(first + args.pointsPerTile, args.points); point < end; point++) {
    for (let tap = scratch, at = (<usize>point) << 2; tap < tapsEnd; tap += 8, at += tapStep) {
      store<usize>(tap, args.table + rowBytes * load<u32>(args.rows + at));
      store<f32>(tap, load<f32>(args.weights + at), 4);
    }
    const target = args.target + rowBytes * point;
    let at: usize = 0;
    for (; at + 64 <= rowBytes && !takesMax; at += 64) {
      let a = identity;
      let b = identity;
      let c = identity;
      let d = identity;
      for (let tap = scratch; tap < tapsEnd; tap += 8) {
        const from = load<usize>(tap) + at;
        const weight = v128.load32_splat(tap, 4);
        a = multiplyAdd(v128.load(from), weight, a);
        b = multiplyAdd(v128.load(from, 16), weight, b);
        c = multiplyAdd(v128.load(from, 32), weight, c);
        d = multiplyAdd(v128.load(from, 48), weight, d);
      }
      v128.store(target + at, a);
      v128.store(target + at, b, 16);
      v128.store(target + at, c, 32);
      v128.store(target + at, d, 48);
    }
    for (; at < rowBytes; at += 16) {
      let total = identity;
      for (let tap = scratch; tap < tapsEnd; tap += 8) {
        total = combine(takesMax, total, load<usize>(tap) + at, v128.load32_splat(tap, 4));
      }
      storeLanes(target + at, total, <i32>((rowBytes - at) >> 2));
    }
  }
}
