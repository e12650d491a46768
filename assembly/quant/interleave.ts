// An image from outside has a plane for each colour, and convolution reads whole pixels.

import { storeCodes } from "./codes";

/** From [items, channels, pixels] to [items, pixels, channels], with 2 to 4 channels. A tile is an item. */
@unmanaged
export class InterleaveCodesArgs {
  planes: usize;
  channels: i32;
  pixels: i32;
  out: usize;
}

/** @kernel */
export function interleaveCodes(args: InterleaveCodesArgs, tile: i32, scratch: usize): void {
  const channels = args.channels;
  const pixels = <usize>args.pixels;
  for (let i = 0; i < 16; i++) store<u8>(scratch + i, <u8>(4 * (i % channels) + i / channels));
  const order = v128.load(scratch);
  const start = pixels * channels * tile;
  const end = args.out + start + pixels * channels;
  // Missing planes repeat the last one, and the order leaves them out.
  const third = pixels * min(2, channels - 1);
  const fourth = pixels * (channels - 1);
  for (let from = args.planes + start, to = args.out + start; to < end; from += 4, to += 4 * channels) {
    let codes = v128.load32_lane(from + pixels, v128.load32_zero(from), 1);
    codes = v128.load32_lane(from + fourth, v128.load32_lane(from + third, codes, 2), 3);
    storeCodes(to, i8x16.swizzle(codes, order), <i32>min<usize>(end - to, 16));
  }
}
