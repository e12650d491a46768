// Weighted sums, or maxima, of the pixels of an image that has its channels last. The pixels and weights of four points
// are listed at a time, and then each point reads them a few vectors of channels at a time.

import { moveBlock } from "../elementwise/block";
import { ceilDiv, Flag, wordAt } from "../runtime/types";
import { multiplyAdd } from "../simd/lanes";

/** A tap of four points is three vectors: their pixels' offsets, their weights, and whether they are inside. @shared */
export const SAMPLE_TAP_BYTES: i32 = 48;

/** Scratch starts with this many zeros, which stand for the channels of a pixel outside the image. @shared */
export const SAMPLE_ZERO_BYTES: i32 = 64;

/** All steps are in bytes. */
@unmanaged
export class SampleArgs {
  image: usize;
  itemStep: u32;
  channels: i32;
  /** Int32 [count]: the image that each set of points reads. */
  items: usize;
  count: i32;
  points: i32;
  /**
   * Five words for each spatial axis: its size, its step, its taps, and their coordinates and weights as float32
   * [taps, count, points]. Without weights, its two taps interpolate at the one coordinate.
   */
  axes: usize;
  axisCount: i32;
  takesMax: Flag;
  /** Float32 [count, channels, points]. */
  target: usize;
  /** A multiple of 4. */
  pointsPerTile: i32;
  /** The bytes of one point's results in scratch: its channels, in whole vectors. */
  rowBytes: u32;
}

/** Lists each combination of the axes' taps for the four points at byte `at` of their tables, and returns its bytes. */
function listTaps(args: SampleArgs, at: usize, list: usize): usize {
  const one = f32x4.splat(1);
  v128.store(list, i32x4.splat(0));
  v128.store(list, one, 16);
  v128.store(list, i32x4.splat(-1), 32);
  let bytes: usize = SAMPLE_TAP_BYTES;
  for (let axis = args.axes, end = axis + 20 * args.axisCount; axis < end; axis += 20) {
    const weights = <usize>wordAt(axis, 4);
    let taps = wordAt(axis, 2);
    // The first tap's combinations overwrite those so far, so it comes last.
    for (let tap = taps - 1; tap >= 0; tap--) {
      const place = weights ? at + ((<usize>tap * args.count * args.points) << 2) : at;
      const position = v128.load(wordAt(axis, 3) + place);
      const below = f32x4.floor(position);
      const past = f32x4.sub(position, below);
      const weight = weights ? v128.load(weights + place) : tap ? past : f32x4.sub(one, past);
      const pixel = i32x4.add(i32x4.trunc_sat_f32x4_s(below), i32x4.splat(weights ? 0 : tap));
      const isInside = v128.and(i32x4.lt_u(pixel, v128.load32_splat(axis)), f32x4.eq(below, below));
      // Tables are as wide as their widest point, and the others' last taps add nothing.
      if (tap && tap === taps - 1 && !args.takesMax && !v128.any_true(v128.or(isInside, weight))) {
        taps--;
        continue;
      }
      const offset = v128.and(i32x4.mul(pixel, v128.load32_splat(axis, 4)), isInside);
      for (let from = list, to = list + bytes * tap; from < list + bytes; from += SAMPLE_TAP_BYTES) {
        v128.store(to, i32x4.add(v128.load(from), offset));
        v128.store(to, f32x4.mul(v128.load(from, 16), weight), 16);
        v128.store(to, v128.and(v128.load(from, 32), isInside), 32);
        to += SAMPLE_TAP_BYTES;
      }
    }
    bytes *= taps;
  }
  return bytes;
}

/** Where a tap's channels are, given how far those of the image's first pixel are from `zeros`. @inline */
function channelsOf(tap: usize, distance: usize, zeros: usize): usize {
  return zeros + ((distance + load<usize>(tap)) & load<usize>(tap, 32));
}

/** Scratch holds the zeros, a row for each of `pointsPerTile`, and a tap for each combination of the axes'. @kernel */
export function samplePoints(args: SampleArgs, tile: i32, zeros: usize): void {
  const takesMax = args.takesMax;
  const identity = f32x4.splat(takesMax ? <f32>-Infinity : -0);
  const rowBytes = args.rowBytes;
  const rows = zeros + SAMPLE_ZERO_BYTES;
  const list = rows + rowBytes * args.pointsPerTile;
  for (let at = zeros; at < rows; at += 16) v128.store(at, i32x4.splat(0));
  const blocks = ceilDiv(args.points, args.pointsPerTile);
  const set = tile / blocks;
  const column = (tile % blocks) * args.pointsPerTile;
  const first = <usize>set * args.points + column;
  const distance = args.image + args.itemStep * wordAt(args.items, set) - zeros;
  const count = min(args.pointsPerTile, args.points - column);
  let end = list;
  for (let i = 0; i < count; i++) {
    if ((i & 3) === 0) end = list + listTaps(args, (first + i) << 2, list);
    const lane = list + ((i & 3) << 2);
    const target = rows + rowBytes * i;
    let at: usize = 0;
    for (; at + 64 <= rowBytes && !takesMax; at += 64) {
      let a = identity;
      let b = identity;
      let c = identity;
      let d = identity;
      for (let tap = lane; tap < end; tap += SAMPLE_TAP_BYTES) {
        const from = channelsOf(tap, distance + at, zeros);
        const weight = v128.load32_splat(tap, 16);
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
      for (let tap = lane; tap < end; tap += SAMPLE_TAP_BYTES) {
        const pixel = v128.load(channelsOf(tap, distance + at, zeros));
        const weight = v128.load32_splat(tap, 16);
        total = takesMax ? f32x4.max(total, f32x4.mul(pixel, weight)) : multiplyAdd(pixel, weight, total);
      }
      v128.store(target + at, total);
    }
  }
  const planes = args.target + ((<usize>set * args.channels * args.points + column) << 2);
  moveBlock(rows, 4, rowBytes, planes, (<usize>args.points) << 2, 4, args.channels, count, 2);
}
