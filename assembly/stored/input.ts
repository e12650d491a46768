// Products with panels multiply integers. So each run of the input is first rounded, to steps of 1/127 of its largest
// magnitude where a dot takes bytes, and of 1/32767 otherwise.

import { Flag } from "../runtime/types";
import { firstLanes, sumLanes } from "../simd/lanes";
import { PanelArgs, runCount } from "./panel";

/** How a product multiplies codes by the input's integers. All three are exact. @shared */
export enum RunDot {
  /** Both are 16 bits wide, which every engine can do. */
  Words,
  /** Bytes, whose sums stay in 16 bits for a whole run. That takes codes of 6 bits at most. */
  Pairs,
  /** Bytes, four to a 32-bit lane. */
  Quads,
}

@unmanaged
export class PanelProductArgs extends PanelArgs {
  input: usize;
  rows: i32;
  dot: RunDot;
  /** The code that counts as 0 in the dots, and whether the runs have offsets then. */
  centre: i32;
  hasOffsets: Flag;
  /** The engine's dot takes signed bytes, so codes of 8 bits are centred before it. */
  signsCodes: Flag;
  /** The rounded input: for each strip of rows, for each run, a record for each row of the strip. */
  records: usize;
  stripRows: i32;
  tileRows: i32;
  /** A multiple of 8. */
  tileColumns: i32;
}

// A record starts with its scale. Then comes what a dot's sum must start from so as to count codes from the centre,
// then the sum of the floats, which meets the run's offset, and then the integers.
export const START_AT: usize = 4;
export const SUM_AT: usize = 8;
export const INTEGERS_AT: usize = 16;

/** @shared */
export const BYTE_RECORD: i32 = 48;

/** @shared */
export const WORD_RECORD: i32 = 80;

/** Adding this to a float below 2^22 leaves it, rounded to even, in the low bits. */
const ROUNDER: f32 = 12582912;

/** @inline */
export function recordBytes(dot: RunDot): usize {
  return dot === RunDot.Words ? WORD_RECORD : BYTE_RECORD;
}

/** Rounds one strip, whose rows past the input's last one repeat that. Scratch: a run of floats. @kernel */
export function roundInput(args: PanelProductArgs, strip: i32, scratch: usize): void {
  const size = args.runSize;
  const pitch = recordBytes(args.dot) * args.stripRows;
  for (let row = 0; row < args.stripRows; row++) {
    const floats = args.input + <usize>min(strip * args.stripRows + row, args.rows - 1) * args.depth * 4;
    let record = args.records + pitch * runCount(args) * strip + recordBytes(args.dot) * row;
    for (let k = 0, end = runCount(args) * size; k < end; k += size, record += pitch) {
      const isWhole = k + size <= args.depth;
      for (let i = 0; !isWhole && i < size; i += 4) {
        const left = args.depth - k - i;
        v128.store(
          scratch + (i << 2),
          v128.and(v128.load(left > 0 ? floats + ((k + i) << 2) : floats), firstLanes(left)),
        );
      }
      roundRun(args, isWhole ? floats + (k << 2) : scratch, record);
    }
  }
}

/** @inline */
function roundRun(args: PanelProductArgs, floats: usize, record: usize): void {
  const end = floats + (args.runSize << 2);
  const isWords = args.dot === RunDot.Words;
  // Magnitudes order as their bits do, with NaN on top: it reaches the result through the scale.
  let peaks = i32x4.splat(0);
  let total = peaks;
  for (let at = floats; at !== end; at += 16) {
    peaks = i32x4.max_s(peaks, f32x4.abs(v128.load(at)));
    total = f32x4.add(total, v128.load(at));
  }
  peaks = i32x4.max_s(peaks, v128.shuffle<i32>(peaks, peaks, 2, 3, 0, 1));
  peaks = i32x4.max_s(peaks, v128.shuffle<i32>(peaks, peaks, 1, 0, 3, 2));
  const scale = f32x4.div(peaks, f32x4.splat(isWords ? 32767 : 127));
  const factor = f32x4.div(f32x4.splat(1), f32x4.pmax(scale, f32x4.splat(f32.MIN_NORMAL_VALUE)));
  const rounder = f32x4.splat(ROUNDER);
  let sums = i32x4.splat(0);
  for (let at = floats, to = record + INTEGERS_AT; at !== end; at += 32, to += isWords ? 16 : 8) {
    const first = i32x4.sub(f32x4.add(f32x4.mul(v128.load(at), factor), rounder), rounder);
    const second = i32x4.sub(f32x4.add(f32x4.mul(v128.load(at, 16), factor), rounder), rounder);
    sums = i32x4.add(sums, i32x4.add(first, second));
    const words = i16x8.narrow_i32x4_s(first, second);
    // A quad splits into its even and its odd bytes.
    if (isWords) v128.store(to, v128.shuffle<i16>(words, words, 0, 2, 1, 3, 4, 6, 5, 7));
    else v128.store64_lane(to, i8x16.narrow_i16x8_s(words, words), 0);
  }
  const centre = args.signsCodes ? 0 : args.centre;
  const low = -centre * (i32x4.extract_lane(sums, 0) + i32x4.extract_lane(sums, 1));
  const high = -centre * (i32x4.extract_lane(sums, 2) + i32x4.extract_lane(sums, 3));
  v128.store32_lane(record, scale, 0);
  store<i32>(record, args.dot === RunDot.Pairs ? (low & 0xffff) | (high << 16) : low + high, START_AT);
  store<f32>(record, sumLanes(total), SUM_AT);
}
