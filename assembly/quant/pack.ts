import { Flag } from "../runtime/types";
import { flipOf } from "./codes";
import { CODE_PANEL_COLUMNS, CODE_PANEL_HEADER, DotKind, NARROW_WEIGHT } from "./panel";

/** Before the panels stands the `DotKind` that they are packed for. @shared */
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

function areNarrow(weights: usize, count: usize, signed: Flag): bool {
  // This takes the narrow weights to the unsigned codes from 0 to twice the bound.
  const offset = NARROW_WEIGHT + (signed ? 0 : 128);
  const offsets = i8x16.splat(<i8>offset);
  const bound = i8x16.splat(<i8>(2 * NARROW_WEIGHT));
  let i: usize = 0;
  while (i + 16 <= count && !v128.any_true(i8x16.gt_u(i8x16.add(v128.load(weights + i), offsets), bound))) i += 16;
  while (i < count && ((load<u8>(weights + i) + offset) & 0xff) <= 2 * NARROW_WEIGHT) i++;
  return i === count;
}

/** Writes the header. One tile. @kernel */
export function chooseDot(args: ChooseDotArgs, _tile: i32, _scratch: usize): void {
  const wouldSaturate = args.dot === DotKind.Narrow && !areNarrow(args.source, args.count, args.signed);
  store<DotKind>(args.target, wouldSaturate ? DotKind.Wide : args.dot);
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
  /** Writes `source` from `target` instead. */
  reverse: Flag;
}

/** Packs one panel: the sums of its columns, then for each column in turn the signed codes that one lane multiplies. @kernel */
export function packCodes(args: PackCodesArgs, tile: i32, _scratch: usize): void {
  const laneDepth = load<DotKind>(args.target) === DotKind.Wide ? 2 : 4;
  const panel = args.target + PACKED_CODES_HEADER + <usize>tile * args.panelBytes;
  const reverse = args.reverse;
  if (!reverse) memory.fill(panel, 0, args.panelBytes);
  const first = (tile % args.panels) * CODE_PANEL_COLUMNS;
  const matrix = args.source + args.matrixStride * (tile / args.panels);
  const flip = flipOf(args.signed) ^ 0x80;
  const inLane = laneDepth - 1;
  const channels = args.channels;
  const channelStride = args.channelStride;
  for (let column = 0; column < min(CODE_PANEL_COLUMNS, args.columns - first); column++) {
    const lane = panel + CODE_PANEL_HEADER + column * laneDepth;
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
}
