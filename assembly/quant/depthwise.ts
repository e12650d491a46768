// 8-bit depthwise convolution, channels-last, 16 channels and two taps at a time. Interleaving the codes of two taps
// lets the 16-bit dot do both, and leaves room in the weights to subtract their zero points once, when they are packed.

import { Flag } from "../runtime/types";
import { storeLanes } from "../simd/lanes";
import { ENCODER_BYTES, Encoder, encode, fillLoosely, flipOf, scaled, storeCodes, zeroPointAt } from "./codes";
import { slideAt } from "./conv";
import { CodeProductArgs, encoderFor, SumOutput, scalesAt, signedWeightZero, wordsAt } from "./product";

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
      words = scaled(words, scalesAt(args, channel, end), wordsAt(args.shift, channel, end));
    }
    storeLanes(pixel + (channel << 2), words, end - channel);
  }
}

/** @inline */
function widenedAt(signed: bool, address: usize): v128 {
  return signed ? v128.load8x8_s(address) : v128.load8x8_u(address);
}

/** Adds the products of two taps for the first four of eight channels. @inline */
function addLow(sums: v128, a: v128, b: v128, weights: v128): v128 {
  return i32x4.add(sums, i32x4.dot_i16x8_s(v128.shuffle<i16>(a, b, 0, 8, 1, 9, 2, 10, 3, 11), weights));
}

/** @inline */
function addHigh(sums: v128, a: v128, b: v128, weights: v128): v128 {
  return i32x4.add(sums, i32x4.dot_i16x8_s(v128.shuffle<i16>(a, b, 4, 12, 5, 13, 6, 14, 7, 15), weights));
}

/** Pixels whose taps lie alike: at `taps` for the first, and `step` further on for each next one. */
@unmanaged
class PixelRun {
  /** For each 16 channels, four vectors each of starting sums, scales and shifts. */
  columns: usize;
  taps: usize;
  tapsEnd: usize;
  step: usize;
  out: usize;
  count: i32;
}

/** `signed` is a constant. @inline */
function convolvePixels(signed: bool, args: CodeDepthwiseArgs, scratch: usize, run: PixelRun): void {
  const tapsEnd = run.tapsEnd;
  const channels = args.channels;
  const isEncoded = args.output === SumOutput.Codes;
  let moved: usize = 0;
  for (let count = run.count, out = run.out; count > 0; count--, moved += run.step, out += pixelBytesOf(args)) {
    let weights = args.weights;
    for (let channel = 0; channel < channels; channel += 16) {
      const numbers = run.columns + channel * 12;
      let s0 = v128.load(numbers);
      let s1 = v128.load(numbers, 16);
      let s2 = v128.load(numbers, 32);
      let s3 = v128.load(numbers, 48);
      const offset = moved + channel;
      let pair = run.taps;
      do {
        weights += DEPTHWISE_PAIR_BYTES;
        const first = load<usize>(pair) + offset;
        const second = load<usize>(pair, 4) + offset;
        let a = widenedAt(signed, first);
        let b = widenedAt(signed, second);
        s0 = addLow(s0, a, b, v128.load(weights));
        s1 = addHigh(s1, a, b, v128.load(weights, 16));
        a = widenedAt(signed, first + 8);
        b = widenedAt(signed, second + 8);
        s2 = addLow(s2, a, b, v128.load(weights, 32));
        s3 = addHigh(s3, a, b, v128.load(weights, 48));
        pair += 8;
      } while (pair < tapsEnd);
      weights += DEPTHWISE_PAIR_BYTES;
      if (isEncoded) {
        const x0 = scaled(s0, v128.load(numbers, 64), v128.load(numbers, 128));
        const x1 = scaled(s1, v128.load(numbers, 80), v128.load(numbers, 144));
        const x2 = scaled(s2, v128.load(numbers, 96), v128.load(numbers, 160));
        const x3 = scaled(s3, v128.load(numbers, 112), v128.load(numbers, 176));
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

function convolveSigned(args: CodeDepthwiseArgs, scratch: usize, run: PixelRun): void {
  convolvePixels(true, args, scratch, run);
}

function convolveUnsigned(args: CodeDepthwiseArgs, scratch: usize, run: PixelRun): void {
  convolvePixels(false, args, scratch, run);
}

/** Scratch has the encoder, a run in 32 bytes, 12 bytes for each channel, the places of the taps, and a line of padding. @kernel */
export function codeDepthwise(args: CodeDepthwiseArgs, tile: i32, scratch: usize): void {
  const down = slideAt(args.slides, 0);
  const across = slideAt(args.slides, 1);
  const channels = args.channels;
  const wholeChannels = (channels + 15) & ~15;
  const pairs = pairsOf(down.taps * across.taps);
  const columns = scratch + ENCODER_BYTES + 32;
  const taps = columns + wholeChannels * 12;
  const tapsEnd = taps + pairs * 8;
  const padding = tapsEnd;
  const lineBytes = <usize>channels * across.inputSize;

  const run = changetype<PixelRun>(scratch + ENCODER_BYTES);
  run.columns = columns;
  run.taps = taps;
  run.tapsEnd = tapsEnd;
  run.step = channels * across.stride;
  encoderFor(args, scratch);
  const zero = i32x4.splat(zeroPointAt(args.inputZero, args.inputSigned) - flipOf(args.inputSigned));
  for (let channel = 0; channel < wholeChannels; channel += 4) {
    const place = (channel & 15) * 4;
    const sums = v128.load(args.weights + (channel >> 4) * (1 + pairs) * DEPTHWISE_PAIR_BYTES + place);
    const numbers = columns + (channel & ~15) * 12 + place;
    v128.store(numbers, i32x4.sub(wordsAt(args.bias, channel, channels), i32x4.mul(sums, zero)));
    v128.store(numbers, scalesAt(args, channel, channels), 64);
    v128.store(numbers, wordsAt(args.shift, channel, channels), 128);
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
      run.out = args.out + (<usize>line * across.outputSize + x) * pixelBytesOf(args);
      run.count = count;
      if (args.inputSigned) convolveSigned(args, scratch, run);
      else convolveUnsigned(args, scratch, run);
    }
  }
}
