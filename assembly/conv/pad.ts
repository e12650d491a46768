// Dense convolutions read a zero-padded, channels-last copy of their input, which spares their loops every border case.

import { bytes } from "../gemm/loops";
import { clearRow, copyRow } from "../gemm/rows";
import { axisAt, DEPTH, HEIGHT, WIDTH } from "./axes";

@unmanaged
export class PadImageArgs {
  input: usize;
  /** Here the output of each axis is the padded image. */
  axes: usize;
  itemStride: u32;
  channelStride: u32;
  channels: i32;
  output: usize;
  rows: i32;
  tileRows: i32;
}

/** @kernel */
export function padImage(args: PadImageArgs, tile: i32, _scratch: usize): void {
  const depth = axisAt(args.axes, DEPTH);
  const height = axisAt(args.axes, HEIGHT);
  const rowLength = axisAt(args.axes, WIDTH).outputSize * args.channels;
  const end = min(args.rows, (tile + 1) * args.tileRows);
  for (let row = tile * args.tileRows; row < end; row++) {
    const plane = row / height.outputSize;
    const y = (row % height.outputSize) - height.padBefore;
    const z = (plane % depth.outputSize) - depth.padBefore;
    const to = args.output + bytes(row * rowLength);
    if (<u32>y < <u32>height.inputSize && <u32>z < <u32>depth.inputSize) {
      const item = args.input + args.itemStride * (plane / depth.outputSize);
      padRow(args, item + depth.inputStride * z + height.inputStride * y, to);
    } else clearRow(to, rowLength);
  }
}

function padRow(args: PadImageArgs, from: usize, to: usize): void {
  const width = axisAt(args.axes, WIDTH);
  const channels = args.channels;
  const first = min(max(width.padBefore, 0), width.outputSize);
  const end = max(min(width.padBefore + width.inputSize, width.outputSize), first);
  clearRow(to, first * channels);
  clearRow(to + bytes(end * channels), (width.outputSize - end) * channels);

  const fromStride: usize = width.inputStride;
  const toStride = bytes(channels);
  from += fromStride * (first - width.padBefore);
  const start = to + toStride * first;
  const stop = to + toStride * end;
  if (args.channelStride !== 4) {
    for (let channel = 0; channel < channels; channel++) {
      let source = from + args.channelStride * channel;
      for (let at = start + bytes(channel); at < stop; at += toStride, source += fromStride) {
        store<u32>(at, load<u32>(source));
      }
    }
  } else if (fromStride === toStride) copyRow(from, start, (end - first) * channels);
  else for (let at = start; at < stop; at += toStride, from += fromStride) copyRow(from, at, channels);
}
