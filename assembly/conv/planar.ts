// Convolution with vectors along the width, so that no lane depends on the number of channels or filters.
//
// A tile copies its part of the input to planes in the cache: one for each channel and each phase of the stride, with
// the padding written out. Each term of the sum is then one weight times a run of a plane, and a whole block of rows is
// one such run. A transposed convolution is a convolution for each phase of its stride, with the taps that reach it.

import { Opcode } from "../elementwise/opcode";
import { unaryRow } from "../elementwise/vector";
import { Epilogue, residualFor } from "../gemm/epilogue";
import { bytes } from "../gemm/loops";
import { clearRow, copyRow } from "../gemm/rows";
import { ceilDiv, wordAt } from "../runtime/types";
import { clamp, multiplyAdd, storeLanes } from "../simd/lanes";

/** The most pixels that are summed at a time, and so read and written past the end of a run. @shared */
export const PLANAR_RUN: i32 = 32;

/** The sums start from the floats that lie this far before the stream of terms. */
const BIAS_BYTES: usize = 64;

/** The height or the width. The binding writes it as a table. Strides are in bytes, and the rest in pixels. */
@unmanaged
class Extent {
  inputSize: i32;
  inputStride: u32;
  /** Pixel `i` of a plane is the input at `start + i * inputStep + phase`, where `i` counts from the first tile's. */
  start: i32;
  inputStep: i32;
  inputPhases: i32;
  /** The sums of a tile, and the pixels of its planes. */
  tileSize: i32;
  planeSize: i32;
  tiles: i32;
  /** Sum `i` is the output at `i * outputPhases + phase`. */
  outputPhases: i32;
  outputSize: i32;
  outputStride: u32;
}

@unmanaged
export class PlanarArgs extends Epilogue {
  input: usize;
  itemStride: u32;
  channelStride: u32;
  outputItemStride: u32;
  filterStride: u32;
  height: usize;
  width: usize;
  groups: i32;
  /** In one group, as `filters` is. */
  channels: i32;
  filters: i32;
  weights: usize;
  weightGroupStride: u32;
  weightFilterStride: u32;
  /** For each phase of the output, a count of terms. Then for each term, its offsets in the planes and in a filter. */
  terms: usize;
  /** The floats from one plane to the next, and from one filter's sums to the next. */
  planePitch: i32;
  /** The most filters that are summed at once: 4 or 6, as the registers allow. It never changes a result. */
  blockFilters: i32;
}

/**
 * Scratch: a plane for each of `blockFilters` sums, one for a row of the residual, those of the input, the biases,
 * and for each term its offset and `blockFilters` weights. @kernel
 */
export function convolvePlanar(args: PlanarArgs, tile: i32, scratch: usize): void {
  const height = changetype<Extent>(args.height);
  const width = changetype<Extent>(args.width);
  const left = (tile % width.tiles) * width.tileSize;
  const top = ((tile / width.tiles) % height.tiles) * height.tileSize;
  const item = tile / (width.tiles * height.tiles * args.groups);
  const group = (tile / (width.tiles * height.tiles)) % args.groups;
  const pitch = bytes(args.planePitch);
  const spare = scratch + pitch * args.blockFilters;
  const planes = spare + pitch;
  const stream = planes + pitch * args.channels * height.inputPhases * width.inputPhases + BIAS_BYTES;
  copyToPlanes(
    args,
    args.input + args.itemStride * item + args.channelStride * group * args.channels,
    top,
    left,
    planes,
  );

  const outputStride: usize = width.outputStride * width.outputPhases;
  const outputRowStride: usize = height.outputStride * height.outputPhases;
  const clamps = args.low > -Infinity || args.high < Infinity;
  const hasEpilogue = clamps || (args.scale | args.residual) !== 0 || args.curve !== Opcode.copy;

  for (let filter = 0, block = 0; filter < args.filters; filter += block) {
    block = nextBlock(args.filters - filter, args.blockFilters);
    const filters = min(block, args.filters - filter);
    const weights = args.weights + args.weightGroupStride * group + args.weightFilterStride * filter;
    const channel = group * args.filters + filter;
    const image = args.output + args.outputItemStride * item + args.filterStride * channel;
    for (let i = 0; i < block; i++) {
      const bias = i < filters && args.bias && !args.scale ? load<f32>(args.bias + bytes(channel + i)) : 0;
      store<f32>(stream - BIAS_BYTES + bytes(i), bias);
    }
    for (let phase = 0, terms = args.terms; phase < height.outputPhases * width.outputPhases; phase++) {
      const end = writeStream(terms, weights, args.weightFilterStride, filters, block, stream);
      terms += 4 + 8 * wordAt(terms, 0);
      const y = top * height.outputPhases + phase / width.outputPhases;
      const x = left * width.outputPhases + (phase % width.outputPhases);
      const rows = min(height.tileSize, ceilDiv(height.outputSize - y, height.outputPhases));
      const columns = min(width.tileSize, ceilDiv(width.outputSize - x, width.outputPhases));
      if (rows <= 0 || columns <= 0) continue;
      const corner = image + height.outputStride * y + width.outputStride * x;

      // Long rows are summed straight into the output, where the waits for memory hide behind the arithmetic.
      const run = block === 1 ? PLANAR_RUN : 8;
      const isDirect = outputStride === 4 && columns >= 4 * run && filters === block;
      const sums = isDirect ? corner : scratch;
      const filterStride = isDirect ? <usize>args.filterStride : pitch;
      const rowStride = isDirect ? outputRowStride : bytes(width.planeSize);
      const last = bytes(isDirect ? columns - run : ((rows - 1) * width.planeSize + columns - 1) & -run);
      for (let row = 0, runs = isDirect ? rows : 1; row < runs; row++) {
        const from = planes + bytes(row * width.planeSize);
        const to = sums + rowStride * row;
        if (block === 1) sumOneFilter(from, stream, end, to, last);
        else if (block === 4) sumFourFilters(from, stream, end, to, last, filterStride);
        else sumSixFilters(from, stream, end, to, last, filterStride);
      }
      for (let i = 0; i < filters; i++) {
        const place = corner + args.filterStride * i;
        const plane = sums + filterStride * i;
        if (hasEpilogue) finishPlane(args, plane, rowStride, rows, columns, place, channel + i, spare);
        for (let row = 0; !isDirect && row < rows; row++) {
          copyStrided(plane + rowStride * row, 4, place + outputRowStride * row, outputStride, columns);
        }
      }
    }
  }
}

/** Blocks of 4 make up what whole blocks leave, and single filters the last two. @inline */
function nextBlock(left: i32, most: i32): i32 {
  return left < 3 ? 1 : left < 5 || left === 7 || left === 8 ? 4 : most;
}

/** Puts each term's weights after its offset, so that one pointer walks both. Spare places repeat the last filter. */
function writeStream(
  terms: usize,
  weights: usize,
  filterStride: usize,
  filters: i32,
  block: i32,
  stream: usize,
): usize {
  const step = bytes(block + 1);
  const end = stream + step * wordAt(terms, 0);
  const second = filterStride * min(1, filters - 1);
  const third = filterStride * min(2, filters - 1);
  const fourth = filterStride * min(3, filters - 1);
  const fifth = filterStride * min(4, filters - 1);
  const sixth = filterStride * min(5, filters - 1);
  for (let to = stream, term = terms + 4; to !== end; to += step, term += 8) {
    const weight = weights + load<usize>(term, 4);
    store<u32>(to, load<u32>(term));
    store<u32>(to, load<u32>(weight), 4);
    if (block === 1) continue;
    store<u32>(to, load<u32>(weight + second), 8);
    store<u32>(to, load<u32>(weight + third), 12);
    store<u32>(to, load<u32>(weight + fourth), 16);
    if (block === 4) continue;
    store<u32>(to, load<u32>(weight + fifth), 20);
    store<u32>(to, load<u32>(weight + sixth), 24);
  }
  return end;
}

function copyToPlanes(args: PlanarArgs, image: usize, top: i32, left: i32, plane: usize): void {
  const height = changetype<Extent>(args.height);
  const width = changetype<Extent>(args.width);
  const phases = height.inputPhases * width.inputPhases;
  const pitch = bytes(args.planePitch);
  const length = width.planeSize;
  for (let phase = 0; phase < phases; phase++, plane += pitch) {
    const x = width.start + left * width.inputStep + (phase % width.inputPhases);
    const first = min(ceilDiv(max(-x, 0), width.inputStep), length);
    const end = max(min(ceilDiv(width.inputSize - x, width.inputStep), length), first);
    const firstY = height.start + top * height.inputStep + phase / width.inputPhases;
    for (let channel = 0; channel < args.channels; channel++) {
      const from = image + args.channelStride * channel + width.inputStride * (x + first * width.inputStep);
      const start = plane + pitch * phases * channel;
      // What is not copied is cleared, up to the next plane: stale bits could be subnormal, and so slow.
      let cleared = start;
      for (let row = 0, y = firstY; row < height.planeSize; row++, y += height.inputStep) {
        if (<u32>y >= <u32>height.inputSize) continue;
        const to = start + bytes(row * length + first);
        clearRow(cleared, <i32>((to - cleared) >> 2));
        copyStrided(from + height.inputStride * y, width.inputStride * width.inputStep, to, 4, end - first);
        cleared = to + bytes(end - first);
      }
      clearRow(cleared, <i32>((start + pitch - cleared) >> 2));
    }
  }
}

function copyStrided(from: usize, fromStride: usize, to: usize, toStride: usize, count: i32): void {
  if (fromStride === 4 && toStride === 4) {
    copyRow(from, to, count);
    return;
  }
  for (; fromStride === 8 && toStride === 4 && count >= 4; count -= 4, from += 32, to += 16) {
    v128.store(to, v128.shuffle<f32>(v128.load(from), v128.load(from, 16), 0, 2, 4, 6));
  }
  for (; toStride === 4 && count >= 4; count -= 4, from += 4 * fromStride, to += 16) {
    const pair = v128.load32_lane(from + fromStride, v128.load32_zero(from), 1);
    v128.store(to, v128.load32_lane(from + 3 * fromStride, v128.load32_lane(from + 2 * fromStride, pair, 2), 3));
  }
  for (; fromStride === 4 && count >= 4; count -= 4, from += 16, to += 4 * toStride) {
    store<u32>(to, load<u32>(from));
    store<u32>(to + toStride, load<u32>(from, 4));
    store<u32>(to + 2 * toStride, load<u32>(from, 8));
    store<u32>(to + 3 * toStride, load<u32>(from, 12));
  }
  for (; count > 0; count--, from += fromStride, to += toStride) store<u32>(to, load<u32>(from));
}

/** Sums runs up to the one that starts at `last`, which may overlap the one before. */
function sumOneFilter(planes: usize, stream: usize, end: usize, to: usize, last: usize): void {
  // As in the product's micro-kernel, this load makes V8 keep its address in a register.
  v128.load32_splat(stream, 4);
  for (let next: usize = 0; next < last + 128; next += 128) {
    const at = min(next, last);
    const first = planes + at;
    let sum0 = v128.load32_splat(stream - BIAS_BYTES);
    let sum1 = sum0;
    let sum2 = sum0;
    let sum3 = sum0;
    let sum4 = sum0;
    let sum5 = sum0;
    let sum6 = sum0;
    let sum7 = sum0;
    for (let term = stream; term !== end; term += 8) {
      const run = first + load<usize>(term);
      const weight = v128.load32_splat(term, 4);
      sum0 = multiplyAdd(weight, v128.load(run), sum0);
      sum1 = multiplyAdd(weight, v128.load(run, 16), sum1);
      sum2 = multiplyAdd(weight, v128.load(run, 32), sum2);
      sum3 = multiplyAdd(weight, v128.load(run, 48), sum3);
      sum4 = multiplyAdd(weight, v128.load(run, 64), sum4);
      sum5 = multiplyAdd(weight, v128.load(run, 80), sum5);
      sum6 = multiplyAdd(weight, v128.load(run, 96), sum6);
      sum7 = multiplyAdd(weight, v128.load(run, 112), sum7);
    }
    storeTwo(sum0, sum1, to + at);
    storeTwo(sum2, sum3, to + at + 32);
    storeTwo(sum4, sum5, to + at + 64);
    storeTwo(sum6, sum7, to + at + 96);
  }
}

function sumFourFilters(planes: usize, stream: usize, end: usize, to: usize, last: usize, pitch: usize): void {
  sumFilters(4, planes, stream, end, to, last, pitch);
}

function sumSixFilters(planes: usize, stream: usize, end: usize, to: usize, last: usize, pitch: usize): void {
  sumFilters(6, planes, stream, end, to, last, pitch);
}

/** `filters` is a constant, so the tests on it compile away. @inline */
function sumFilters(
  filters: i32,
  planes: usize,
  stream: usize,
  end: usize,
  to: usize,
  last: usize,
  pitch: usize,
): void {
  // These loads keep their addresses in registers, as in `sumOneFilter`.
  v128.load32_splat(stream, 4);
  v128.load32_splat(stream, 8);
  v128.load32_splat(stream, 12);
  v128.load32_splat(stream, 16);
  if (filters > 4) v128.load32_splat(stream, 20);
  if (filters > 4) v128.load32_splat(stream, 24);
  const biases = stream - BIAS_BYTES;
  for (let next: usize = 0; next < last + 32; next += 32) {
    const first = planes + min(next, last);
    let left0 = v128.load32_splat(biases, 0);
    let right0 = left0;
    let left1 = v128.load32_splat(biases, 4);
    let right1 = left1;
    let left2 = v128.load32_splat(biases, 8);
    let right2 = left2;
    let left3 = v128.load32_splat(biases, 12);
    let right3 = left3;
    let left4 = filters > 4 ? v128.load32_splat(biases, 16) : left0;
    let right4 = left4;
    let left5 = filters > 4 ? v128.load32_splat(biases, 20) : left0;
    let right5 = left5;
    let term = stream;
    /** @unroll */
    while (term !== end) {
      const run = first + load<usize>(term);
      const left = v128.load(run);
      const right = v128.load(run, 16);
      const weight0 = v128.load32_splat(term, 4);
      left0 = multiplyAdd(weight0, left, left0);
      right0 = multiplyAdd(weight0, right, right0);
      const weight1 = v128.load32_splat(term, 8);
      left1 = multiplyAdd(weight1, left, left1);
      right1 = multiplyAdd(weight1, right, right1);
      const weight2 = v128.load32_splat(term, 12);
      left2 = multiplyAdd(weight2, left, left2);
      right2 = multiplyAdd(weight2, right, right2);
      const weight3 = v128.load32_splat(term, 16);
      left3 = multiplyAdd(weight3, left, left3);
      right3 = multiplyAdd(weight3, right, right3);
      if (filters > 4) {
        const weight4 = v128.load32_splat(term, 20);
        left4 = multiplyAdd(weight4, left, left4);
        right4 = multiplyAdd(weight4, right, right4);
        const weight5 = v128.load32_splat(term, 24);
        left5 = multiplyAdd(weight5, left, left5);
        right5 = multiplyAdd(weight5, right, right5);
      }
      term += bytes(filters + 1);
    }
    const at = to + min(next, last);
    storeTwo(left0, right0, at);
    storeTwo(left1, right1, at + pitch);
    storeTwo(left2, right2, at + 2 * pitch);
    storeTwo(left3, right3, at + 3 * pitch);
    if (filters > 4) storeTwo(left4, right4, at + 4 * pitch);
    if (filters > 4) storeTwo(left5, right5, at + 5 * pitch);
  }
}

/** @inline */
function storeTwo(left: v128, right: v128, to: usize): void {
  v128.store(to, left);
  v128.store(to, right, 16);
}

/** Takes the sums for the output at `place` through the epilogue, where they are. They have their bias unless there is a scale. */
function finishPlane(
  args: PlanarArgs,
  sums: usize,
  sumsStride: usize,
  rows: i32,
  columns: i32,
  place: usize,
  channel: i32,
  spare: usize,
): void {
  const height = changetype<Extent>(args.height);
  const width = changetype<Extent>(args.width);
  const stride: usize = width.outputStride * width.outputPhases;
  const scale = args.scale ? v128.load32_splat(args.scale + bytes(channel)) : f32x4.splat(1);
  const bias = args.bias && args.scale ? v128.load32_splat(args.bias + bytes(channel)) : f32x4.splat(0);
  const low = f32x4.splat(args.low);
  const high = f32x4.splat(args.high);
  for (; rows > 0; rows--, sums += sumsStride, place += height.outputStride * height.outputPhases) {
    const residual = residualFor(args, place);
    if (residual) copyStrided(residual, stride, spare, 4, columns);
    for (let at: usize = 0, left = columns; left > 0; at += 16, left -= 4) {
      let x = multiplyAdd(v128.load(sums + at), scale, bias);
      if (residual) x = f32x4.add(x, v128.load(spare + at));
      storeLanes(sums + at, clamp(x, low, high), left);
    }
    if (args.curve !== Opcode.copy) unaryRow(args.curve, sums, columns, spare);
  }
}
