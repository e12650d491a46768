// Pooling of codes, 16 channels at a time. The list of a window's places counts four bytes to an element.

import { MaxPoolArgs, nextWindow } from "../layers/max-pool";
import { tileEnd } from "../layers/rows";
import { Flag } from "../runtime/types";
import { ENCODER_BYTES, Encoder, encode, flipOf, storeCodes, zeroPointAt } from "./codes";

@unmanaged
export class MaxPoolCodesArgs extends MaxPoolArgs {
  signed: Flag;
}

/** @inline */
function codesAt(input: usize, entry: usize, flips: v128): v128 {
  return v128.xor(v128.load(input + (load<usize>(entry) >> 2)), flips);
}

/** @kernel */
export function maxPoolCodes(args: MaxPoolCodesArgs, tile: i32, scratch: usize): void {
  const flips = i8x16.splat(<i8>flipOf(args.signed));
  const channels = args.channels;
  const first = tile * args.pixelsPerTile;
  let listEnd: usize = 0;
  for (let pixel = first, end = tileEnd(first, args.pixelsPerTile, args.pixels); pixel < end; pixel++) {
    listEnd = nextWindow(args, pixel, scratch, listEnd);
    for (let channel = 0; channel < channels; channel += 16) {
      const input = args.input + channel;
      let most = i8x16.splat(0);
      for (let entry = scratch; entry < listEnd; entry += 4) most = i8x16.max_u(most, codesAt(input, entry, flips));
      storeCodes(args.output + pixel * channels + channel, v128.xor(most, flips), channels - channel);
    }
  }
}

@unmanaged
export class AvgPoolCodesArgs extends MaxPoolCodesArgs {
  /** The input's scale over the result's. */
  ratio: usize;
  inputZero: usize;
  /** What each sum is divided by, or 0 for the number of its terms. */
  divisor: i32;
  outZero: usize;
  outSigned: Flag;
  least: i32;
  most: i32;
}

/** @inline */
function meansOf(sums: v128, scale: v128): v128 {
  return f32x4.mul(f32x4.convert_i32x4_s(sums), scale);
}

/** The scratch has the encoder before the list. @kernel */
export function avgPoolCodes(args: AvgPoolCodesArgs, tile: i32, scratch: usize): void {
  const encoder = Encoder.at(scratch, args.outZero, args.outSigned, args.least, args.most);
  const list = scratch + ENCODER_BYTES;
  const flips = i8x16.splat(<i8>flipOf(args.signed));
  const channels = args.channels;
  const first = tile * args.pixelsPerTile;
  let listEnd: usize = 0;
  for (let pixel = first, end = tileEnd(first, args.pixelsPerTile, args.pixels); pixel < end; pixel++) {
    listEnd = nextWindow(args, pixel, list, listEnd);
    const terms = <i32>((listEnd - list) >> 2);
    const scale = f32x4.splat(load<f32>(args.ratio) / <f32>(args.divisor ? args.divisor : max(terms, 1)));
    for (let channel = 0; channel < channels; channel += 16) {
      let s0 = i32x4.splat(-terms * zeroPointAt(args.inputZero, args.signed));
      let s1 = s0;
      let s2 = s0;
      let s3 = s0;
      for (let entry = list; entry < listEnd; entry += 4) {
        const codes = codesAt(args.input + channel, entry, flips);
        const low = i16x8.extend_low_i8x16_u(codes);
        const high = i16x8.extend_high_i8x16_u(codes);
        s0 = i32x4.add(s0, i32x4.extend_low_i16x8_u(low));
        s1 = i32x4.add(s1, i32x4.extend_high_i16x8_u(low));
        s2 = i32x4.add(s2, i32x4.extend_low_i16x8_u(high));
        s3 = i32x4.add(s3, i32x4.extend_high_i16x8_u(high));
      }
      const means = encode(encoder, meansOf(s0, scale), meansOf(s1, scale), meansOf(s2, scale), meansOf(s3, scale));
      storeCodes(args.output + pixel * channels + channel, means, channels - channel);
    }
  }
}
