// Depthwise convolution and its transpose, on channels-last images. Pixels of a row that see the same taps form a run;
// the taps that fall in the padding are left out of its list, so no copy of the input is needed.

import { Opcode } from "../elementwise/opcode";
import { unaryRow } from "../elementwise/vector";
import { Epilogue, finishRow } from "../gemm/epilogue";
import { bytes } from "../gemm/loops";
import { PANEL_STEP } from "../gemm/strip";
import { Flag } from "../runtime/types";
import { clamp, multiplyAdd, storeLanes } from "../simd/lanes";
import { axisAt, DEPTH, HEIGHT, sourceOf, WIDTH } from "./axes";

@unmanaged
export class DepthwiseArgs extends Epilogue {
  input: usize;
  itemStride: u32;
  axes: usize;
  transposed: Flag;
  /** A packed matrix of [taps][channels]. */
  weights: usize;
  taps: i32;
  channels: i32;
  pixels: i32;
  tilePixels: i32;
}

/** The addresses that one tap reads for the first pixel of a run. */
@unmanaged
class Tap {
  input: usize;
  weights: usize;
}

const TAP_BYTES: usize = 8;

/** A tile is a range of output pixels. The scratch holds two words for each tap, and at least four. @kernel */
export function depthwise(args: DepthwiseArgs, tile: i32, scratch: usize): void {
  const rowPixels = axisAt(args.axes, WIDTH).outputSize;
  const end = min(args.pixels, (tile + 1) * args.tilePixels);
  for (let pixel = tile * args.tilePixels; pixel < end; ) {
    const x = pixel % rowPixels;
    const count = min(rowPixels - x, end - pixel);
    const place = args.output + bytes(pixel * args.channels);
    convolveSpan(args, pixel / rowPixels, x, x + count, place, scratch);
    if (!finishesInRegisters(args)) {
      for (let i = 0, at = place; i < count; i++, at += bytes(args.channels))
        finishRow(args, at, at, 0, args.channels, scratch);
    } else if (args.curve !== Opcode.copy) unaryRow(args.curve, place, count * args.channels, scratch);
    pixel += count;
  }
}

/** @inline */
function finishesInRegisters(args: DepthwiseArgs): bool {
  return !args.scale && !args.residual;
}

/** The pixels from `first` up to `end` in one row. A transposed filter sees the same taps at every stride-th pixel. */
function convolveSpan(args: DepthwiseArgs, row: i32, first: i32, end: i32, place: usize, taps: usize): void {
  const width = axisAt(args.axes, WIDTH);
  const step = args.transposed ? width.stride : 1;
  const inputStep = args.transposed ? width.inputStride : width.inputStride * width.stride;
  const outputStep = bytes(step * args.channels);
  // From `innerFirst` up to `innerEnd`, no tap reaches past either side.
  const reach = (width.taps - 1) * width.dilation;
  const innerFirst = args.transposed ? reach - width.padBefore : (width.padBefore + width.stride - 1) / width.stride;
  const innerEnd = args.transposed
    ? width.inputSize * width.stride - width.padBefore
    : (width.inputSize + width.padBefore - reach + width.stride - 1) / width.stride;

  for (let phase = first; phase < min(first + step, end); phase++) {
    for (let x = phase; x < end; ) {
      const count = x >= innerFirst && x < innerEnd ? (min(innerEnd, end) - x + step - 1) / step : 1;
      const tapsEnd = listTaps(args, row, x, taps);
      let to = place + bytes((x - first) * args.channels);
      let shift: usize = 0;
      let left = count;
      for (; left >= 3; left -= 3, to += 3 * outputStep, shift += 3 * inputStep) {
        convolveThreePixels(args, taps, tapsEnd, shift, inputStep, to, outputStep);
      }
      for (; left > 0; left--, to += outputStep, shift += inputStep) convolvePixel(args, taps, tapsEnd, shift, to, 0);
      x += count * step;
    }
  }
}

/** Lists the taps of one pixel that lie inside the input, and returns the end of the list. */
function listTaps(args: DepthwiseArgs, row: i32, x: i32, list: usize): usize {
  const depth = axisAt(args.axes, DEPTH);
  const height = axisAt(args.axes, HEIGHT);
  const width = axisAt(args.axes, WIDTH);
  const plane = row / height.outputSize;
  const item = args.input + args.itemStride * (plane / depth.outputSize);
  for (let tapZ = 0; tapZ < depth.taps; tapZ++) {
    const z = sourceOf(depth, plane % depth.outputSize, tapZ, args.transposed);
    for (let tapY = 0; z >= 0 && tapY < height.taps; tapY++) {
      const y = sourceOf(height, row - plane * height.outputSize, tapY, args.transposed);
      for (let tapX = 0; y >= 0 && tapX < width.taps; tapX++) {
        const source = sourceOf(width, x, tapX, args.transposed);
        if (source < 0) continue;
        const tap = changetype<Tap>(list);
        tap.input = item + depth.inputStride * z + height.inputStride * y + width.inputStride * source;
        tap.weights = args.weights + PANEL_STEP * ((tapZ * height.taps + tapY) * width.taps + tapX);
        list += TAP_BYTES;
      }
    }
  }
  return list;
}

// Three pixels by eight channels: the six sums and the eight vectors of a tap fit in x86's 16 registers.
function convolveThreePixels(
  args: DepthwiseArgs,
  taps: usize,
  tapsEnd: usize,
  shift: usize,
  inputStep: usize,
  to: usize,
  outputStep: usize,
): void {
  const finishes = finishesInRegisters(args);
  const bias = finishes ? args.bias : 0;
  const whole = bytes(args.channels & ~7);
  for (let at: usize = 0; at < whole; at += 32) {
    let left0 = bias ? v128.load(bias + at) : f32x4.splat(0);
    let right0 = bias ? v128.load(bias + at, 16) : f32x4.splat(0);
    let left1 = left0;
    let right1 = right0;
    let left2 = left0;
    let right2 = right0;
    const panel = at * args.taps;
    for (let list = taps; list < tapsEnd; list += TAP_BYTES) {
      const tap = changetype<Tap>(list);
      const weights = tap.weights + panel;
      const input = tap.input + (shift + at);
      const leftWeight = v128.load(weights);
      const rightWeight = v128.load(weights, 16);
      left0 = multiplyAdd(v128.load(input), leftWeight, left0);
      right0 = multiplyAdd(v128.load(input, 16), rightWeight, right0);
      left1 = multiplyAdd(v128.load(input + inputStep), leftWeight, left1);
      right1 = multiplyAdd(v128.load(input + inputStep, 16), rightWeight, right1);
      left2 = multiplyAdd(v128.load(input + 2 * inputStep), leftWeight, left2);
      right2 = multiplyAdd(v128.load(input + 2 * inputStep, 16), rightWeight, right2);
    }
    const low = f32x4.splat(finishes ? args.low : -Infinity);
    const high = f32x4.splat(finishes ? args.high : Infinity);
    v128.store(to + at, clamp(left0, low, high));
    v128.store(to + at, clamp(right0, low, high), 16);
    v128.store(to + at + outputStep, clamp(left1, low, high));
    v128.store(to + at + outputStep, clamp(right1, low, high), 16);
    v128.store(to + at + 2 * outputStep, clamp(left2, low, high));
    v128.store(to + at + 2 * outputStep, clamp(right2, low, high), 16);
  }
  for (let i = 0; i < 3 && args.channels & 7; i++) {
    convolvePixel(args, taps, tapsEnd, shift + inputStep * i, to + outputStep * i, args.channels & ~7);
  }
}

/** One pixel, from `channel` on. */
function convolvePixel(args: DepthwiseArgs, taps: usize, tapsEnd: usize, shift: usize, to: usize, channel: i32): void {
  const finishes = finishesInRegisters(args);
  const bias = finishes ? args.bias : 0;
  const low = f32x4.splat(finishes ? args.low : -Infinity);
  const high = f32x4.splat(finishes ? args.high : Infinity);
  const panelStride = PANEL_STEP * args.taps;
  for (; channel + 16 <= args.channels; channel += 16) {
    const at = bytes(channel);
    let sum0 = bias ? v128.load(bias + at) : f32x4.splat(0);
    let sum1 = bias ? v128.load(bias + at, 16) : sum0;
    let sum2 = bias ? v128.load(bias + at, 32) : sum0;
    let sum3 = bias ? v128.load(bias + at, 48) : sum0;
    const panel = at * args.taps;
    for (let list = taps; list < tapsEnd; list += TAP_BYTES) {
      const weights = changetype<Tap>(list).weights + panel;
      const input = changetype<Tap>(list).input + (shift + at);
      sum0 = multiplyAdd(v128.load(input), v128.load(weights), sum0);
      sum1 = multiplyAdd(v128.load(input, 16), v128.load(weights, 16), sum1);
      sum2 = multiplyAdd(v128.load(input, 32), v128.load(weights + panelStride), sum2);
      sum3 = multiplyAdd(v128.load(input, 48), v128.load(weights + panelStride, 16), sum3);
    }
    v128.store(to + at, clamp(sum0, low, high));
    v128.store(to + at, clamp(sum1, low, high), 16);
    v128.store(to + at, clamp(sum2, low, high), 32);
    v128.store(to + at, clamp(sum3, low, high), 48);
  }
  for (; channel < args.channels; channel += 4) {
    const at = bytes(channel);
    let sum = bias ? v128.load(bias + at) : f32x4.splat(0);
    const column = panelStride * (channel >> 3) + bytes(channel & 7);
    for (let list = taps; list < tapsEnd; list += TAP_BYTES) {
      const tap = changetype<Tap>(list);
      sum = multiplyAdd(v128.load(tap.input + (shift + at)), v128.load(tap.weights + column), sum);
    }
    storeLanes(to + at, clamp(sum, low, high), args.channels - channel);
  }
}
