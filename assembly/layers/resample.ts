// Weighted sums along the middle dimension of [outer, size, inner]. A line is one run of `inner` elements.

import { ceilDiv } from "../runtime/types";
import { loadApart, multiplyAdd, pickBytes } from "../simd/lanes";
import { floats, storeInRow, tileEnd } from "./rows";
import { countOf, firstOf, Windows } from "./windows";

/** A tile is up to `innerPerTile` elements of each of `partsPerTile` parts. The kernel says what a part is. */
@unmanaged
export class ResampleArgs {
  input: usize;
  output: usize;
  windows: usize;
  /** `width` floats for each window: one for each input that it reads, or just one for all. */
  weights: usize;
  width: i32;
  parts: i32;
  partsPerTile: i32;
  inner: i32;
  innerPerTile: i32;
}

/** Writes the weighted sum of `count` lines, which begin at `lines` and lie `step` bytes apart. @inline */
export function blendLines(
  output: usize,
  bytes: usize,
  lines: usize,
  step: usize,
  count: i32,
  weights: usize,
  weightStep: usize,
): void {
  let at: usize = 0;
  for (; at + 64 <= bytes; at += 64) {
    let a = f32x4.splat(0);
    let b = a;
    let c = a;
    let d = a;
    for (let left = count, line = lines + at, weight = weights; left > 0; left--, line += step, weight += weightStep) {
      const w = v128.load32_splat(weight);
      a = multiplyAdd(v128.load(line), w, a);
      b = multiplyAdd(v128.load(line, 16), w, b);
      c = multiplyAdd(v128.load(line, 32), w, c);
      d = multiplyAdd(v128.load(line, 48), w, d);
    }
    v128.store(output + at, a);
    v128.store(output + at, b, 16);
    v128.store(output + at, c, 32);
    v128.store(output + at, d, 48);
  }
  for (; at < bytes; at += 16) {
    let sum = f32x4.splat(0);
    for (let left = count, line = lines + at, weight = weights; left > 0; left--, line += step, weight += weightStep) {
      sum = multiplyAdd(v128.load(line), v128.load32_splat(weight), sum);
    }
    storeInRow(output, at, bytes, sum);
  }
}

/** A part is one line of the output. @kernel */
export function resample(args: ResampleArgs, tile: i32, _scratch: usize): void {
  const windows = changetype<Windows>(args.windows);
  const tilesAcross = ceilDiv(args.inner, args.innerPerTile);
  const firstInner = (tile % tilesAcross) * args.innerPerTile;
  const bytes = floats(min(args.innerPerTile, args.inner - firstInner));
  const lineBytes = floats(args.inner);
  const step = lineBytes * windows.step;
  const weightStep: usize = args.width > 1 ? 4 : 0;
  const first = (tile / tilesAcross) * args.partsPerTile;
  let input = args.input + lineBytes * windows.inputSize * (first / windows.outputSize) + floats(firstInner);
  let output = args.output + lineBytes * first + floats(firstInner);
  let window = first % windows.outputSize;
  for (let left = min(args.partsPerTile, args.parts - first); left > 0; left--, output += lineBytes) {
    const lines = input + lineBytes * firstOf(windows, window);
    const weights = args.weights + floats(window * args.width);
    blendLines(output, bytes, lines, step, countOf(windows, window), weights, weightStep);
    if (++window === windows.outputSize) {
      window = 0;
      input += lineBytes * windows.inputSize;
    }
  }
}

/** The places of the four bytes of lane `i` are `i` times the first of these, plus the second. */
const LANE_BYTES = memory.data<u32>([0x04040404, 0x03020100]);

/**
 * Four rows from `row` on, four outputs to a vector, for as long as those read from one vector of inputs at each tap, as
 * they do when a row grows. Returns how many outputs of each row are done.
 */
function blendNearby(args: ResampleArgs, row: i32): i32 {
  const windows = changetype<Windows>(args.windows);
  const inputBytes = floats(windows.inputSize);
  const outputBytes = floats(windows.outputSize);
  const step = floats(windows.step);
  const width = floats(args.width);
  const weightStep: usize = width > 4 ? 4 : 0;
  const input = args.input + inputBytes * row;
  let output = args.output + outputBytes * row;
  let window = 0;
  for (const last = windows.outputSize - 4; window <= last; window += 4, output += 16) {
    const entries = args.windows + offsetof<Windows>() + floats(window);
    let counts = v128.load(entries + outputBytes);
    const lanes = i32x4.sub(v128.load(entries), v128.load32_splat(entries));
    if (v128.any_true(i32x4.shr_u(lanes, 2))) break;
    const order = i32x4.add(i32x4.mul(lanes, v128.load32_splat(LANE_BYTES)), v128.load32_splat(LANE_BYTES + 4));
    const zero = i32x4.splat(0);
    let a = zero;
    let b = a;
    let c = a;
    let d = a;
    let at = input + floats(load<i32>(entries));
    let weight = args.weights + width * window;
    for (let isRead = i32x4.gt_s(counts, zero); v128.any_true(isRead); isRead = i32x4.gt_s(counts, zero)) {
      // A window that has ended takes zeros, since even a weight of 0 would pass on an infinity as a NaN.
      const picks = v128.or(order, v128.not(isRead));
      const w = loadApart(weight, width);
      a = multiplyAdd(pickBytes(v128.load(at), picks), w, a);
      b = multiplyAdd(pickBytes(v128.load(at + inputBytes), picks), w, b);
      c = multiplyAdd(pickBytes(v128.load(at + 2 * inputBytes), picks), w, c);
      d = multiplyAdd(pickBytes(v128.load(at + 3 * inputBytes), picks), w, d);
      counts = i32x4.add(counts, isRead);
      at += step;
      weight += weightStep;
    }
    v128.store(output, a);
    v128.store(output + outputBytes, b);
    v128.store(output + 2 * outputBytes, c);
    v128.store(output + 3 * outputBytes, d);
  }
  return window;
}

/**
 * For lines of one element. A part is one outer index, and four of them share a vector. Past the last part, the last one
 * stands in. @kernel
 */
export function resampleRows(args: ResampleArgs, tile: i32, _scratch: usize): void {
  const windows = changetype<Windows>(args.windows);
  const inputBytes = floats(windows.inputSize);
  const outputBytes = floats(windows.outputSize);
  const step = floats(windows.step);
  const weightStep: usize = args.width > 1 ? 4 : 0;
  const first = tile * args.partsPerTile;
  for (let row = first, end = tileEnd(first, args.partsPerTile, args.parts); row < end; row += 4) {
    const second = <usize>min(1, end - 1 - row);
    const third = <usize>min(2, end - 1 - row);
    const fourth = <usize>min(3, end - 1 - row);
    const input = args.input + inputBytes * row;
    for (let window = end - row >= 4 ? blendNearby(args, row) : 0; window < windows.outputSize; window++) {
      const output = args.output + outputBytes * row + floats(window);
      let sum = f32x4.splat(0);
      let at = input + floats(firstOf(windows, window));
      let weight = args.weights + floats(window * args.width);
      for (let left = countOf(windows, window); left > 0; left--, at += step, weight += weightStep) {
        let column = v128.load32_zero(at);
        column = v128.load32_lane(at + inputBytes * second, column, 1);
        column = v128.load32_lane(at + inputBytes * third, column, 2);
        column = v128.load32_lane(at + inputBytes * fourth, column, 3);
        sum = multiplyAdd(column, v128.load32_splat(weight), sum);
      }
      v128.store32_lane(output, sum, 0);
      v128.store32_lane(output + outputBytes * second, sum, 1);
      v128.store32_lane(output + outputBytes * third, sum, 2);
      v128.store32_lane(output + outputBytes * fourth, sum, 3);
    }
  }
}

/** Adds each line of the input to the lines of its window. Those overlap, so a part is one outer index. @kernel */
export function resampleTransposed(args: ResampleArgs, tile: i32, _scratch: usize): void {
  const windows = changetype<Windows>(args.windows);
  const tilesAcross = ceilDiv(args.inner, args.innerPerTile);
  const firstInner = (tile % tilesAcross) * args.innerPerTile;
  const bytes = floats(min(args.innerPerTile, args.inner - firstInner));
  const lineBytes = floats(args.inner);
  const height = lineBytes * windows.inputSize;
  const first = (tile / tilesAcross) * args.partsPerTile;
  for (let outer = first, end = tileEnd(first, args.partsPerTile, args.parts); outer < end; outer++) {
    const output = args.output + height * outer + floats(firstInner);
    if (tilesAcross === 1) memory.fill(output, 0, height);
    else for (let line: usize = 0; line < height; line += lineBytes) memory.fill(output + line, 0, bytes);
    let input = args.input + lineBytes * windows.outputSize * outer + floats(firstInner);
    for (let window = 0; window < windows.outputSize; window++, input += lineBytes) {
      for (let tap = 0; tap < countOf(windows, window); tap++) {
        const line = output + lineBytes * (firstOf(windows, window) + tap * windows.step);
        const weight = args.weights + floats(window * args.width + (args.width > 1 ? tap : 0));
        addScaled(line, input, bytes, weight);
      }
    }
  }
}

/** The tail is scalar: a vector load that overlaps a narrower store just made would stall. @inline */
function addScaled(sums: usize, terms: usize, bytes: usize, weight: usize): void {
  const weights = v128.load32_splat(weight);
  let at: usize = 0;
  for (; at + 16 <= bytes; at += 16) {
    v128.store(sums + at, multiplyAdd(v128.load(terms + at), weights, v128.load(sums + at)));
  }
  for (; at < bytes; at += 4) store<f32>(sums + at, load<f32>(terms + at) * load<f32>(weight) + load<f32>(sums + at));
}
