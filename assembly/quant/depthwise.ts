// 8-bit depthwise convolution, channels-last, 16 channels and two taps at a time. Interleaving the codes of two taps
// lets the 16-bit dot do both, and leaves room in the weights to subtract their zero points once, when they are packed.

import { Flag } from "../runtime/types";
import { storeLanes } from "../simd/lanes";
import { ENCODER_BYTES, Encoder, encode, fillLoosely, flipOf, scaled, storeCodes, zeroPointAt } from "./codes";
import { slideAt } from "./conv";
import { SumOutput } from "./panel";
import { CodeProductArgs, encoderFor, scalesAt, signedWeightZero, wordsAt } from "./product";

/** Sixteen channels take this much for their sums of weights, and as much again for each pair of taps. @shared */
export const DEPTHWISE_PAIR_BYTES: i32 = 64;

@unmanaged
export class PackDepthwiseCodesArgs {
  /** Row-major [channels, taps]. */
  source: usize;
  signed: Flag;
  zero: usize;
  zeroPerChannel: Flag;
  channels: i32;
  taps: i32;
  target: usize;
}

/** @inline */
function pairsOf(taps: i32): i32 {
  return (taps + 1) >> 1;
}

/** Packs 16 channels. @kernel */
export function packDepthwiseCodes(args: PackDepthwiseCodesArgs, tile: i32, _scratch: usize): void {
  const bytes = (1 + pairsOf(args.taps)) * DEPTHWISE_PAIR_BYTES;
  const block = args.target + <usize>tile * bytes;
  memory.fill(block, 0, bytes);
  for (let lane = 0, channel = tile * 16; lane < 16 && channel < args.channels; lane++, channel++) {
    const zero = signedWeightZero(args.zero, args.zeroPerChannel, args.signed, channel) + 128;
    let sum = 0;
    for (let tap = 0; tap < args.taps; tap++) {
      const weight = (<i32>load<u8>(args.source + <usize>channel * args.taps + tap) ^ flipOf(args.signed)) - zero;
      store<i16>(block + (1 + (tap >> 1)) * DEPTHWISE_PAIR_BYTES + lane * 4 + (tap & 1) * 2, <i16>weight);
      sum += weight;
    }
    store<i32>(block + lane * 4, sum);
  }
}

/** A tile is `tileLines` lines of the output, counted through all the images. */
@unmanaged
export class CodeDepthwiseArgs extends CodeProductArgs {
  slides: usize;
  channels: i32;
  lines: i32;
  tileLines: i32;
}

/** @inline */
function pixelBytesOf(args: CodeDepthwiseArgs): usize {
  return args.output === SumOutput.Codes ? args.channels : args.channels << 2;
}

/** Stores a pixel's 16 channels from `first` on, as integers or floats. */
function storeWords(args: CodeDepthwiseArgs, pixel: usize, sums: usize, first: i32): void {
  const end = args.channels;
  for (let channel = first; channel < min(first + 16, end); channel += 4, sums += 16) {
    let words = v128.load(sums);
    if (args.output === SumOutput.Floats) {
      words = f32x4.add(scaled(words, scalesAt(args, channel, end)), wordsAt(args.shift, channel, end));
    }
    storeLanes(pixel + (channel << 2), words, end - channel);
  }
}

/**
 * Computes `count` pixels whose taps lie alike: at `taps` for the first, and `step` further on for each next one.
 * `columns` has four vectors of starting sums and four of scales for each 16 channels.
 */
function convolvePixels(
  args: CodeDepthwiseArgs,
  scratch: usize,
  columns: usize,
  taps: usize,
  tapsEnd: usize,
  step: usize,
  out: usize,
  count: i32,
): void {
  const channels = args.channels;
  const isEncoded = args.output === SumOutput.Codes;
  const flips = i8x16.splat(<i8>flipOf(args.inputSigned));
  for (let moved: usize = 0; count > 0; count--, moved += step, out += pixelBytesOf(args)) {
    let weights = args.weights;
    for (let channel = 0; channel < channels; channel += 16) {
      const numbers = columns + channel * 8;
      let s0 = v128.load(numbers);
      let s1 = v128.load(numbers, 16);
      let s2 = v128.load(numbers, 32);
      let s3 = v128.load(numbers, 48);
      const offset = moved + channel;
      let pair = taps;
      do {
        weights += DEPTHWISE_PAIR_BYTES;
        const a = v128.xor(v128.load(load<usize>(pair) + offset), flips);
        const b = v128.xor(v128.load(load<usize>(pair, 4) + offset), flips);
        const low = i8x16.shuffle(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
        const high = i8x16.shuffle(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
        s0 = i32x4.add(s0, i32x4.dot_i16x8_s(i16x8.extend_low_i8x16_u(low), v128.load(weights)));
        s1 = i32x4.add(s1, i32x4.dot_i16x8_s(i16x8.extend_high_i8x16_u(low), v128.load(weights, 16)));
        s2 = i32x4.add(s2, i32x4.dot_i16x8_s(i16x8.extend_low_i8x16_u(high), v128.load(weights, 32)));
        s3 = i32x4.add(s3, i32x4.dot_i16x8_s(i16x8.extend_high_i8x16_u(high), v128.load(weights, 48)));
        pair += 8;
      } while (pair < tapsEnd);
      weights += DEPTHWISE_PAIR_BYTES;
      if (isEncoded) {
        const x0 = scaled(s0, v128.load(numbers, 64));
        const x1 = scaled(s1, v128.load(numbers, 80));
        const x2 = scaled(s2, v128.load(numbers, 96));
        const x3 = scaled(s3, v128.load(numbers, 112));
        storeCodes(out + channel, encode(changetype<Encoder>(scratch), x0, x1, x2, x3), channels - channel);
      } else {
        v128.store(scratch, s0);
        v128.store(scratch, s1, 16);
        v128.store(scratch, s2, 32);
        v128.store(scratch, s3, 48);
        storeWords(args, out, scratch, channel);
      }
    }
  }
}

/** Scratch has the encoder, 8 bytes for each channel, the places of the taps, and a line of padding. @kernel */
export function codeDepthwise(args: CodeDepthwiseArgs, tile: i32, scratch: usize): void {
  const down = slideAt(args.slides, 0);
  const across = slideAt(args.slides, 1);
  const channels = args.channels;
  const wholeChannels = (channels + 15) & ~15;
  const pairs = pairsOf(down.taps * across.taps);
  const columns = scratch + ENCODER_BYTES;
  const taps = columns + wholeChannels * 8;
  const tapsEnd = taps + pairs * 8;
  const padding = tapsEnd;
  const lineBytes = <usize>channels * across.inputSize;

  encoderFor(args, scratch);
  const zero = i32x4.splat(zeroPointAt(args.inputZero, args.inputSigned));
  for (let channel = 0; channel < wholeChannels; channel += 4) {
    const place = (channel & 15) * 4;
    const sums = v128.load(args.weights + (channel >> 4) * (1 + pairs) * DEPTHWISE_PAIR_BYTES + place);
    const numbers = columns + (channel & ~15) * 8 + place;
    v128.store(numbers, i32x4.sub(wordsAt(args.bias, channel, channels), i32x4.mul(sums, zero)));
    v128.store(numbers, scalesAt(args, channel, channels), 64);
  }
  fillLoosely(padding, i8x16.splat(args.inputZero ? load<i8>(args.inputZero) : 0), <i32>lineBytes);
  // An odd tap out is paired with weights of zero.
  store<usize>(tapsEnd - 4, padding);

  for (let line = tile * args.tileLines; line < min((tile + 1) * args.tileLines, args.lines); line++) {
    const image = args.input + lineBytes * down.inputSize * (line / down.outputSize);
    const top = down.startOf(line % down.outputSize);
    for (let x = 0, count = 0; x < across.outputSize; x += count) {
      const left = across.startOf(x);
      const room = across.inputSize - 1 - left - (across.taps - 1) * across.dilation;
      count = across.holdsAllFrom(left) ? min(room / across.stride + 1, across.outputSize - x) : 1;
      let tap = taps;
      for (let i = down.taps, atY = top; i > 0; i--, atY += down.dilation) {
        for (let j = across.taps, atX = left; j > 0; j--, atX += across.dilation, tap += 4) {
          const isInside = down.holds(atY) && across.holds(atX);
          store<usize>(tap, isInside ? image + lineBytes * atY + <usize>channels * atX : padding);
        }
      }
      const out = args.out + (<usize>line * across.outputSize + x) * pixelBytesOf(args);
      convolvePixels(args, scratch, columns, taps, tapsEnd, channels * across.stride, out, count);
    }
  }
}
