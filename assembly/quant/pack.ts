import { Flag } from "../runtime/types";
import { flipOf } from "./codes";
import { CODE_PANEL_COLUMNS, CODE_PANEL_HEADER } from "./panel";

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
  /** How many consecutive codes of a column one lane multiplies: 2 or 4. */
  laneDepth: i32;
  target: usize;
  panels: i32;
  panelBytes: i32;
  /** Writes `source` from `target` instead. */
  reverse: Flag;
}

/** Packs one panel: the sums of its columns, then `laneDepth` signed codes of each column in turn. @kernel */
export function packCodes(args: PackCodesArgs, tile: i32, _scratch: usize): void {
  const panel = args.target + <usize>tile * args.panelBytes;
  const reverse = args.reverse;
  if (!reverse) memory.fill(panel, 0, args.panelBytes);
  const first = (tile % args.panels) * CODE_PANEL_COLUMNS;
  const matrix = args.source + args.matrixStride * (tile / args.panels);
  const flip = flipOf(args.signed) ^ 0x80;
  const inLane = args.laneDepth - 1;
  const channels = args.channels;
  const channelStride = args.channelStride;
  for (let column = 0; column < min(CODE_PANEL_COLUMNS, args.columns - first); column++) {
    const lane = panel + CODE_PANEL_HEADER + column * args.laneDepth;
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
