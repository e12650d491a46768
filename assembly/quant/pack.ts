// Packed weights are a header and then panels. A panel has the sums of its 8 columns, and then steps: for each column in
// turn, the signed codes that one lane multiplies, which are 2 for the wide dot and otherwise 4.

import { Flag } from "../runtime/types";
import { flipOf } from "./codes";
import { BYTE_STEP, CODE_PANEL_COLUMNS, CODE_PANEL_HEADER, DotKind, NARROW_WEIGHT, StepTable } from "./panel";

/** The header holds the `DotKind` that the panels are packed for. @shared */
export const PACKED_CODES_HEADER: i32 = 32;

@unmanaged
export class ChooseDotArgs {
  /** Weights with no gaps between them. */
  source: usize;
  signed: Flag;
  count: u32;
  /** The engine's best. */
  dot: DotKind;
  target: usize;
}

const SAMPLES: u32 = 2048;

/** A large prime, since a round stride would see only a few of the channels. */
const SAMPLE_STRIDE: u64 = 2654435761;

/** With one weight in 7 this large, half of the steps could saturate, and widening those costs all that the dot gains. */
function hasManyLargeWeights(args: ChooseDotArgs): bool {
  const samples = min(args.count, SAMPLES);
  let large: u32 = 0;
  for (let i: u32 = 0; i < samples; i++) {
    const code = load<u8>(args.source + <usize>((<u64>i * SAMPLE_STRIDE) % args.count));
    if (abs((<i32>code ^ flipOf(args.signed)) - 128) > NARROW_WEIGHT) large++;
  }
  return large > samples / 7;
}

/** Writes the header. The choice bears on speed alone. One tile. @kernel */
export function chooseDot(args: ChooseDotArgs, _tile: i32, _scratch: usize): void {
  const isSlower = args.dot === DotKind.Saturating && hasManyLargeWeights(args);
  store<DotKind>(args.target, isSlower ? DotKind.Wide : args.dot);
}

/** Matrices of weights, read by strides. A column runs over the channels of each tap in turn. */
@unmanaged
export class PackCodesArgs {
  source: usize;
  signed: Flag;
  matrixStride: u32;
  columns: i32;
  columnStride: u32;
  taps: i32;
  tapStride: u32;
  channels: i32;
  channelStride: u32;
  target: usize;
  panels: i32;
  panelBytes: i32;
  /** The size of a panel's steps. */
  stepsBytes: u32;
  /** Writes `source` from `target` instead. */
  reverse: Flag;
}

/** @inline */
function copyStep(to: usize, from: usize): void {
  v128.store(to, v128.load(from));
  v128.store(to, v128.load(from, 16), 16);
}

/** The sum of each pair's positive weights, or of its negative ones. @inline */
function pairSums(weights: usize, positive: bool): v128 {
  const zeros = i8x16.splat(0);
  const codes = v128.load(weights);
  return i16x8.extadd_pairwise_i8x16_s(positive ? i8x16.max_s(codes, zeros) : i8x16.min_s(codes, zeros));
}

/** Whether the 16-bit sums of half a step, and of half of `other` if there is one, can hold their products with any codes. */
function halfFits(step: usize, other: usize): bool {
  let most = pairSums(step, true);
  let least = pairSums(step, false);
  if (other) {
    most = i16x8.add(most, pairSums(other, true));
    least = i16x8.add(least, pairSums(other, false));
  }
  return !v128.any_true(i16x8.gt_s(i16x8.max_s(most, i16x8.neg(least)), i16x8.splat(<i16>(2 * NARROW_WEIGHT))));
}

/** @inline */
function fits(step: usize, other: usize): bool {
  return halfFits(step, other) && halfFits(step + 16, other ? other + 16 : 0);
}

/** The step of `inOrder` that an entry of the table stands for. @inline */
function stepAt(inOrder: usize, entry: usize): usize {
  return inOrder + <usize>load<u16>(entry) * CODE_PANEL_COLUMNS;
}

/** @inline */
function swapEntries(a: usize, b: usize): void {
  const depth = load<u16>(a);
  store<u16>(a, load<u16>(b));
  store<u16>(b, depth);
}

/** How many steps are tried as a step's partner. */
const PARTNERS: usize = 24;

/** Moves to the front the steps that can share their sums with a partner. Returns where those end. */
function coupleSteps(inOrder: usize, first: usize, end: usize): usize {
  while (first < end) {
    const step = stepAt(inOrder, first);
    const last = min(first + 2 * PARTNERS, end);
    let partner = first + 2;
    while (partner < last && !fits(step, stepAt(inOrder, partner))) partner += 2;
    if (partner < last) {
      swapEntries(first + 2, partner);
      first += 4;
    } else {
      end -= 2;
      swapEntries(first, end);
    }
  }
  return first;
}

/** Writes the steps in the order of a `StepTable`, and then that table. */
function sortSteps(sorted: usize, inOrder: usize, bytes: usize): void {
  const table = changetype<StepTable>(sorted + bytes);
  const entries = table.entries;
  let safeEnd = entries;
  let firstUnsafe = entries + 2 * (bytes / BYTE_STEP);
  for (let step = inOrder, depth = 0; safeEnd < firstUnsafe; step += BYTE_STEP, depth += 4) {
    const isSafe = fits(step, 0);
    store<u16>(isSafe ? safeEnd : firstUnsafe - 2, <u16>depth);
    if (isSafe) safeEnd += 2;
    else firstUnsafe -= 2;
  }
  table.safe = <u16>((safeEnd - entries) / 2);
  table.coupled = <u16>((coupleSteps(inOrder, entries, safeEnd) - entries) / 2);
  for (let at: usize = 0, entry = entries; at < bytes; at += BYTE_STEP, entry += 2) {
    copyStep(sorted + at, stepAt(inOrder, entry));
  }
}

function unsortSteps(inOrder: usize, sorted: usize, bytes: usize): void {
  let entry = changetype<StepTable>(sorted + bytes).entries;
  for (let at: usize = 0; at < bytes; at += BYTE_STEP, entry += 2) copyStep(stepAt(inOrder, entry), sorted + at);
}

/** Whether some pair of weights is -128 twice: no other can take the signed dot's 16-bit sums past 32767. */
function couldWrap(steps: usize, bytes: usize): bool {
  let found = i16x8.splat(0);
  for (let at: usize = 0; at < bytes; at += 16)
    found = v128.or(found, i16x8.eq(v128.load(steps + at), i8x16.splat(-128)));
  return v128.any_true(found);
}

/** Packs one panel. Scratch: its steps. @kernel */
export function packCodes(args: PackCodesArgs, tile: i32, scratch: usize): void {
  const dot = load<DotKind>(args.target);
  const panel = args.target + PACKED_CODES_HEADER + <usize>tile * args.panelBytes;
  const steps = dot === DotKind.Saturating ? scratch : panel + CODE_PANEL_HEADER;
  const reverse = args.reverse;
  if (!reverse) {
    memory.fill(panel, 0, CODE_PANEL_HEADER);
    memory.fill(steps, 0, args.stepsBytes);
  } else if (steps === scratch) unsortSteps(steps, panel + CODE_PANEL_HEADER, args.stepsBytes);

  const first = (tile % args.panels) * CODE_PANEL_COLUMNS;
  const matrix = args.source + args.matrixStride * (tile / args.panels);
  const flip = flipOf(args.signed) ^ 0x80;
  const laneDepth = dot === DotKind.Wide ? 2 : 4;
  const inLane = laneDepth - 1;
  const channels = args.channels;
  const channelStride = args.channelStride;
  for (let column = 0; column < min(CODE_PANEL_COLUMNS, args.columns - first); column++) {
    const lane = steps + column * laneDepth;
    let sum = 0;
    for (let tap = 0, k = 0; tap < args.taps; tap++) {
      let from = matrix + args.columnStride * (first + column) + args.tapStride * tap;
      for (const end = k + channels; k < end; k++, from += channelStride) {
        const packed = lane + (k & ~inLane) * CODE_PANEL_COLUMNS + (k & inLane);
        const code = <i8>(load<u8>(reverse ? packed : from) ^ flip);
        store<i8>(reverse ? from : packed, code);
        sum += code;
      }
    }
    if (!reverse) store<i32>(panel + (column << 2), sum);
  }
  if (reverse) return;
  if (dot === DotKind.Saturating) sortSteps(panel + CODE_PANEL_HEADER, steps, args.stepsBytes);
  if (dot === DotKind.Signed) store<Flag>(steps + args.stepsBytes, couldWrap(steps, args.stepsBytes));
}
