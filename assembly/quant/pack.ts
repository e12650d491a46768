// Packed weights are a header and then panels. A panel has the sums of its 8 columns, and then steps: for each column in
// turn, the signed codes that one lane multiplies, which are 2 for the wide dot and otherwise 4.

import { Flag } from "../runtime/types";
import { flipOf } from "./codes";
import { BYTE_STEP, CODE_PANEL_COLUMNS, CODE_PANEL_HEADER, DotKind, NARROW_WEIGHT } from "./panel";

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

/** With one weight in 7 this large, half of the steps could saturate, and widening those costs all that the dot gains. */
function hasManyLargeWeights(args: ChooseDotArgs): bool {
  const samples = min(args.count, SAMPLES);
  let large: u32 = 0;
  for (let i: u32 = 0; i < samples; i++) {
    const code = load<u8>(args.source + <usize>((<u64>i * args.count) / samples));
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

/** @inline */
function pairSizes(weights: usize): v128 {
  return i16x8.abs(i16x8.extadd_pairwise_i8x16_s(v128.load(weights)));
}

/** Puts last the steps that could saturate. After the steps come how many are safe, and the depth of each, as u16s. */
function sortSteps(sorted: usize, inOrder: usize, bytes: usize): void {
  const table = sorted + bytes;
  const bound = i16x8.splat(<i16>(2 * NARROW_WEIGHT));
  let safe: usize = 0;
  let firstUnsafe = bytes / BYTE_STEP;
  for (let from = inOrder, depth = 0; safe < firstUnsafe; from += BYTE_STEP, depth += 4) {
    const saturates = v128.any_true(i16x8.gt_s(i16x8.max_s(pairSizes(from), pairSizes(from + 16)), bound));
    const place = saturates ? --firstUnsafe : safe++;
    copyStep(sorted + BYTE_STEP * place, from);
    store<u16>(table + 2 * place, <u16>depth, 2);
  }
  store<u16>(table, <u16>safe);
}

function unsortSteps(inOrder: usize, sorted: usize, bytes: usize): void {
  for (let place: usize = 0; place < bytes / BYTE_STEP; place++) {
    const depth = <usize>load<u16>(sorted + bytes + 2 * place, 2);
    copyStep(inOrder + depth * CODE_PANEL_COLUMNS, sorted + BYTE_STEP * place);
  }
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
  if (!reverse && steps === scratch) sortSteps(panel + CODE_PANEL_HEADER, steps, args.stepsBytes);
}
