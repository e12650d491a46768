// Packed weights are panels of 8 columns, each a `CodePanel` and then its steps. Every dot reads the same ones.

import { Flag } from "../runtime/types";
import { flipOf } from "./codes";
import { measureRuns } from "./narrow";
import { BYTE_STEP, CODE_PANEL_COLUMNS, CODE_PANEL_HEADER, CodePanel } from "./panel";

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
  panelBytes: u32;
  /** Writes `source` from `target` instead. */
  reverse: Flag;
}

function couldWrap(steps: usize, bytes: usize): bool {
  let found = i16x8.splat(0);
  for (let at: usize = 0; at < bytes; at += 16)
    found = v128.or(found, i16x8.eq(v128.load(steps + at), i8x16.splat(-128)));
  return v128.any_true(found);
}

/** Packs one panel. Scratch: its steps, for a depth that is rounded up to 16. @kernel */
export function packCodes(args: PackCodesArgs, tile: i32, scratch: usize): void {
  const panel = changetype<CodePanel>(args.target + <usize>tile * args.panelBytes);
  const channels = args.channels;
  const depth = <usize>((args.taps * channels + 15) & ~15);
  const reverse = args.reverse;
  // The steps are put together in scratch, where zeros follow them for `measureRuns`.
  const steps = reverse ? panel.steps : scratch;
  memory.fill(scratch, 0, CODE_PANEL_COLUMNS * depth);

  const first = (tile % args.panels) * CODE_PANEL_COLUMNS;
  const matrix = args.source + args.matrixStride * (tile / args.panels);
  const flip = flipOf(args.signed) ^ 0x80;
  const channelStride = args.channelStride;
  for (let column = 0; column < CODE_PANEL_COLUMNS; column++) {
    const lane = steps + column * 4;
    let sum = 0;
    for (let tap = 0, k = 0; tap < args.taps && first + column < args.columns; tap++) {
      let from = matrix + args.columnStride * (first + column) + args.tapStride * tap;
      for (const end = k + channels; k < end; k++, from += channelStride) {
        const packed = lane + (k & ~3) * CODE_PANEL_COLUMNS + (k & 3);
        const code = <i8>(load<u8>(reverse ? packed : from) ^ flip);
        store<i8>(reverse ? from : packed, code);
        sum += code;
      }
    }
    if (!reverse) store<i32>(changetype<usize>(panel) + (column << 2), sum);
  }
  if (reverse) return;
  const bytes = args.panelBytes - CODE_PANEL_HEADER;
  memory.copy(panel.steps, steps, bytes);
  panel.squares = f32x4.pmax(measureRuns(steps, BYTE_STEP, depth), measureRuns(steps + 16, BYTE_STEP, depth));
  panel.couldWrap = couldWrap(steps, bytes);
}
