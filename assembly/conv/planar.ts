// Convolution with vectors along the width, so that no lane depends on the number of channels or filters.
//
// A tile copies its part of the input to planes in the cache: one for each channel and each phase of the stride, with
// the padding written out. Each term of the sum is then one weight times a run of a plane, and a whole block of rows is
// one such run. A transposed convolution is a convolution for each phase of its stride, with the taps that reach it.
//
// Winograd's algorithm along the width is more of the same: the pixels of a patch are phases, whose planes are
// transformed to points where they lie. Each point has its own sums, which are transformed to the phases of the output.

import { Opcode } from "../elementwise/opcode";
import { unaryRow } from "../elementwise/vector";
import { biasFrom, Epilogue, residualFor, scaleFrom } from "../gemm/epilogue";
import { bytes } from "../gemm/loops";
import { clearRow, copyRow } from "../gemm/rows";
import { ceilDiv, wordAt } from "../runtime/types";
import { clamp, loadApart, multiplyAdd, storeLanes } from "../simd/lanes";
import { joinPhases, splitPhases } from "./phases";
import { inputsToPoints, pointsToOutputs } from "./winograd-transforms";

/** The most pixels that are summed at a time, and so read and written past the end of a run. @shared */
export const PLANAR_RUN: i32 = 32;

/** The outputs of a patch of Winograd's. @shared */
export const PLANAR_PATCH: i32 = 4;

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
  /** Along the width, a spare plane makes an even number of them odd. */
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
  /**
   * For each plane of sums but its twins, a count of terms and the share of the bias that it starts from. Then for
   * each term, its offsets in the planes and in a filter.
   */
  terms: usize;
  /** The floats of a plane, of the input or of sums, and of a row of either with its phases joined. */
  planePitch: i32;
  linePitch: i32;
  /** The planes of sums that a filter has for one row of the output: one for each point of each phase. */
  sumPlanes: i32;
  /** So many of them in a row take the same terms, each from the next planes: the phases of a patch's dilation. */
  twins: i32;
  /** Winograd's points, or 1, and their table of pairs. */
  points: i32;
  pairs: usize;
  /** The most filters that are summed at once: 4 or 6, as the registers allow. It never changes a result. */
  blockFilters: i32;
}

/**
 * Scratch: two lines, the sums of `blockFilters`, the planes of the input and three spare ones, the biases, and for
 * each term its offset and `blockFilters` weights. @kernel
 */
export function convolvePlanar(args: PlanarArgs, tile: i32, scratch: usize): void {
  const height = changetype<Extent>(args.height);
  const width = changetype<Extent>(args.width);
  const left = (tile % width.tiles) * width.tileSize;
  const top = ((tile / width.tiles) % height.tiles) * height.tileSize;
  const item = tile / (width.tiles * height.tiles * args.groups);
  const group = (tile / (width.tiles * height.tiles)) % args.groups;
  const pitch = bytes(args.planePitch);
  const ownSums = scratch + bytes(2 * args.linePitch);
  const planes = ownSums + pitch * args.sumPlanes * args.blockFilters;
  const stream = planes + pitch * (args.channels * height.inputPhases * (width.inputPhases | 1) + 3) + BIAS_BYTES;
  const input = args.input + args.itemStride * item + args.channelStride * group * args.channels;
  copyToPlanes(args, input, top, left, planes, scratch);

  const x = left * width.outputPhases;
  const pixels = min(width.tileSize * width.outputPhases, width.outputSize - x);
  const columns = ceilDiv(pixels, width.outputPhases);
  const outputRowStride: usize = height.outputStride * height.outputPhases;

  for (let filter = 0, block = 0; filter < args.filters; filter += block) {
    block = nextBlock(args.filters - filter, args.blockFilters);
    const weights = args.weights + args.weightGroupStride * group + args.weightFilterStride * filter;
    const channel = group * args.filters + filter;
    const image = args.output + args.outputItemStride * item + args.filterStride * channel + width.outputStride * x;
    // Rows are summed one by one where that wastes less than the halos between them would. They then go straight to
    // the output if they can, where the waits for memory hide behind the arithmetic.
    const run = block > 2 ? 8 : PLANAR_RUN / block;
    const isByRows = columns >= 4 * run || ((columns + run - 1) & -run) <= width.planeSize;
    const isDirect = isByRows && columns >= run && width.outputStride === 4 && width.outputPhases === 1;
    const filterStride = isDirect ? <usize>args.filterStride : pitch * args.sumPlanes;
    const rowStride = isDirect ? outputRowStride : bytes(width.planeSize);

    for (let phase = 0, terms = args.terms; phase < height.outputPhases; phase++) {
      const y = top * height.outputPhases + phase;
      if (y >= height.outputSize) break;
      const rows = min(height.tileSize, ceilDiv(height.outputSize - y, height.outputPhases));
      const corner = image + height.outputStride * y;
      const sums = isDirect ? corner : ownSums;
      const last = bytes(isByRows ? max(columns - run, 0) : ((rows - 1) * width.planeSize + columns - 1) & -run);
      for (let plane = 0; plane < args.sumPlanes; plane += args.twins, terms += 8 + 8 * wordAt(terms, 0)) {
        for (let i = 0; i < block; i++) {
          const bias = args.bias && !args.scale ? load<f32>(args.bias + bytes(channel + i)) : 0;
          store<f32>(stream - BIAS_BYTES + bytes(i), bias * load<f32>(terms, 4));
        }
        const end = writeStream(terms, weights, args.weightFilterStride, block, stream);
        for (let twin = 0; twin < args.twins; twin++) {
          for (let row = 0, runs = isByRows ? rows : 1; row < runs; row++) {
            const from = planes + pitch * twin + bytes(row * width.planeSize);
            const to = sums + pitch * (plane + twin) + rowStride * row;
            if (block === 1) sumOneFilter(from, stream, end, to, last);
            else if (block === 2) sumTwoFilters(from, stream, end, to, last, filterStride);
            else if (block === 4) sumFourFilters(from, stream, end, to, last, filterStride);
            else sumSixFilters(from, stream, end, to, last, filterStride);
          }
        }
      }
      for (let i = 0; i < block; i++) {
        const place = corner + args.filterStride * i;
        finishFilter(args, sums + filterStride * i, rowStride, rows, pixels, place, channel + i, scratch);
      }
    }
  }
}

/** Blocks of 4, 2 and 1 make up what whole blocks leave. @inline */
function nextBlock(left: i32, most: i32): i32 {
  return left < 4 ? min(left, 2) : left < 6 || left === 8 ? 4 : most;
}

/** Puts each term's weights after its offset, so that one pointer walks both. */
function writeStream(terms: usize, weights: usize, filterStride: usize, block: i32, stream: usize): usize {
  const step = bytes(block + 1);
  const end = stream + step * wordAt(terms, 0);
  for (let to = stream, term = terms + 8; to !== end; to += step, term += 8) {
    const weight = weights + load<usize>(term, 4);
    store<u32>(to, load<u32>(term));
    store<u32>(to, load<u32>(weight), 4);
    if (block === 1) continue;
    store<u32>(to, load<u32>(weight + filterStride), 8);
    if (block === 2) continue;
    store<u32>(to, load<u32>(weight + 2 * filterStride), 12);
    store<u32>(to, load<u32>(weight + 3 * filterStride), 16);
    if (block === 4) continue;
    store<u32>(to, load<u32>(weight + 4 * filterStride), 20);
    store<u32>(to, load<u32>(weight + 5 * filterStride), 24);
  }
  return end;
}

function copyToPlanes(args: PlanarArgs, image: usize, top: i32, left: i32, planes: usize, line: usize): void {
  const height = changetype<Extent>(args.height);
  const width = changetype<Extent>(args.width);
  const pitch = bytes(args.planePitch);
  const step = width.inputStep;
  const phases = width.inputPhases;
  const length = (width.planeSize - 1) * step + phases;
  const x = width.start + left * step;
  const first = min(max(-x, 0), length);
  const end = max(min(width.inputSize - x, length), first);
  // A row that needs no padding is split from where it lies, if the last block of 4 is inside it too.
  const isSplitInPlace = step > 1 && x >= 0 && x + length + 3 * step <= width.inputSize && width.inputStride === 4;
  const area = height.planeSize * width.planeSize;
  image += width.inputStride * (x + first);

  for (let part = 0; part < args.channels * height.inputPhases; part++, planes += pitch * (phases | 1)) {
    const channel = image + args.channelStride * (part / height.inputPhases);
    let y = height.start + top * height.inputStep + (part % height.inputPhases);
    for (let row = planes; row < planes + bytes(area); row += bytes(width.planeSize), y += height.inputStep) {
      const from = channel + height.inputStride * y;
      let padded = step > 1 ? line : row;
      if (<u32>y >= <u32>height.inputSize) clearRow(padded, length);
      else if (isSplitInPlace) padded = from;
      else {
        clearRow(padded, first);
        copyStrided(from, width.inputStride, padded + bytes(first), 4, end - first);
        clearRow(padded + bytes(end), length - end);
      }
      if (step > 1) splitPhases(padded, step, phases, row, pitch, width.planeSize);
    }
    // Stale bits after a plane could be subnormal, and so slow.
    for (let phase = 0; phase < phases; phase++) clearRow(planes + pitch * phase + bytes(area), PLANAR_RUN);
    const spacing = pitch * (phases / args.points);
    for (let at = planes; args.points > 1 && at < planes + spacing; at += pitch) {
      inputsToPoints(args.points, args.pairs, at, spacing, at, spacing, bytes(area));
    }
  }
}

function copyStrided(from: usize, fromStride: usize, to: usize, toStride: usize, count: i32): void {
  if (fromStride === 4 && toStride === 4) {
    copyRow(from, to, count);
    return;
  }
  for (; toStride === 4 && count >= 4; count -= 4, from += 4 * fromStride, to += 16) {
    v128.store(to, loadApart(from, fromStride));
  }
  for (; fromStride === 4 && count >= 4; count -= 4, from += 16, to += 4 * toStride) {
    store<u32>(to, load<u32>(from));
    store<u32>(to + toStride, load<u32>(from, 4));
    store<u32>(to + 2 * toStride, load<u32>(from, 8));
    store<u32>(to + 3 * toStride, load<u32>(from, 12));
  }
  for (; count > 0; count--, from += fromStride, to += toStride) store<u32>(to, load<u32>(from));
}

function sumOneFilter(planes: usize, stream: usize, end: usize, to: usize, last: usize): void {
  sumLongRuns(1, planes, stream, end, to, last, 64);
}

function sumTwoFilters(planes: usize, stream: usize, end: usize, to: usize, last: usize, pitch: usize): void {
  sumLongRuns(2, planes, stream, end, to, last, pitch);
}

/**
 * Sums runs up to the one that starts at `last`, which may overlap the one before. The last four vectors of sums are
 * the second filter's, or else further pixels. `filters` is a constant, so the tests on it compile away. @inline
 */
function sumLongRuns(
  filters: i32,
  planes: usize,
  stream: usize,
  end: usize,
  to: usize,
  last: usize,
  pitch: usize,
): void {
  // As in the product's micro-kernel, these loads make V8 keep their addresses in registers.
  v128.load32_splat(stream, 4);
  if (filters > 1) v128.load32_splat(stream, 8);
  const size = bytes(PLANAR_RUN / filters);
  for (let next: usize = 0; next < last + size; next += size) {
    const first = planes + min(next, last);
    let sum0 = v128.load32_splat(stream - BIAS_BYTES);
    let sum1 = sum0;
    let sum2 = sum0;
    let sum3 = sum0;
    let sum4 = filters > 1 ? v128.load32_splat(stream - BIAS_BYTES, 4) : sum0;
    let sum5 = sum4;
    let sum6 = sum4;
    let sum7 = sum4;
    let term = stream;
    /** @unroll */
    while (term !== end) {
      const run = first + load<usize>(term);
      const weight = v128.load32_splat(term, 4);
      const otherWeight = filters > 1 ? v128.load32_splat(term, 8) : weight;
      const pixels0 = v128.load(run);
      sum0 = multiplyAdd(weight, pixels0, sum0);
      sum4 = multiplyAdd(otherWeight, filters > 1 ? pixels0 : v128.load(run, 64), sum4);
      const pixels1 = v128.load(run, 16);
      sum1 = multiplyAdd(weight, pixels1, sum1);
      sum5 = multiplyAdd(otherWeight, filters > 1 ? pixels1 : v128.load(run, 80), sum5);
      const pixels2 = v128.load(run, 32);
      sum2 = multiplyAdd(weight, pixels2, sum2);
      sum6 = multiplyAdd(otherWeight, filters > 1 ? pixels2 : v128.load(run, 96), sum6);
      const pixels3 = v128.load(run, 48);
      sum3 = multiplyAdd(weight, pixels3, sum3);
      sum7 = multiplyAdd(otherWeight, filters > 1 ? pixels3 : v128.load(run, 112), sum7);
      term += bytes(filters + 1);
    }
    const at = to + min(next, last);
    storeTwo(sum0, sum1, at);
    storeTwo(sum2, sum3, at + 32);
    storeTwo(sum4, sum5, at + pitch);
    storeTwo(sum6, sum7, at + pitch + 32);
  }
}

function sumFourFilters(planes: usize, stream: usize, end: usize, to: usize, last: usize, pitch: usize): void {
  sumFilters(4, planes, stream, end, to, last, pitch);
}

function sumSixFilters(planes: usize, stream: usize, end: usize, to: usize, last: usize, pitch: usize): void {
  sumFilters(6, planes, stream, end, to, last, pitch);
}

/** As `sumLongRuns`, on runs of 8 pixels. @inline */
function sumFilters(
  filters: i32,
  planes: usize,
  stream: usize,
  end: usize,
  to: usize,
  last: usize,
  pitch: usize,
): void {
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

/** Takes one filter's sums to the output at `place`, which may be where they are. */
function finishFilter(
  args: PlanarArgs,
  sums: usize,
  sumsStride: usize,
  rows: i32,
  pixels: i32,
  place: usize,
  channel: i32,
  line: usize,
): void {
  const height = changetype<Extent>(args.height);
  const width = changetype<Extent>(args.width);
  const pitch = bytes(args.planePitch);
  const phases = width.outputPhases;
  const columns = ceilDiv(pixels, phases);
  const spacing = pitch * (phases / PLANAR_PATCH);
  const size = sumsStride * (rows - 1) + bytes(columns);
  for (let at = sums; args.points > 1 && at < sums + spacing; at += pitch) {
    pointsToOutputs(args.points, PLANAR_PATCH, args.pairs, at, spacing, at, spacing, size);
  }
  const bias = args.scale ? biasFrom(args, channel) : 0;
  const clamps = args.low > -Infinity || args.high < Infinity;
  const hasEpilogue = clamps || (args.scale | args.residual) !== 0 || args.curve !== Opcode.copy;
  const spare = line + bytes(args.linePitch);
  // Only then does a join write nothing past its pixels, so that it may go straight to the output.
  const fitsBlocks = width.outputStride === 4 && (phases === 2 || phases % 4 === 0) && pixels % (4 * phases) === 0;
  for (; rows > 0; rows--, sums += sumsStride, place += height.outputStride * height.outputPhases) {
    let row = sums;
    if (phases > 1) {
      row = fitsBlocks ? place : line;
      joinPhases(sums, pitch, phases, row, columns);
    }
    if (hasEpilogue) {
      const residual = residualFor(args, place);
      if (residual) copyStrided(residual, width.outputStride, spare, 4, pixels);
      const to = width.outputStride === 4 ? place : row;
      finishPixels(args, row, to, pixels, scaleFrom(args, channel), bias, spare);
      row = to;
    }
    if (row !== place) copyStrided(row, 4, place, width.outputStride, pixels);
  }
}

/** The epilogue for pixels of one channel. `spare` holds their residual, if there is one. */
function finishPixels(
  args: Epilogue,
  from: usize,
  to: usize,
  count: i32,
  scale: usize,
  bias: usize,
  spare: usize,
): void {
  const scales = scale ? v128.load32_splat(scale) : f32x4.splat(1);
  const biases = bias ? v128.load32_splat(bias) : f32x4.splat(0);
  const low = f32x4.splat(args.low);
  const high = f32x4.splat(args.high);
  const hasResidual = args.residual !== 0;
  for (let at: usize = 0, left = count; left > 0; at += 16, left -= 4) {
    let x = multiplyAdd(v128.load(from + at), scales, biases);
    if (hasResidual) x = f32x4.add(x, v128.load(spare + at));
    storeLanes(to + at, clamp(x, low, high), left);
  }
  if (args.curve !== Opcode.copy) unaryRow(args.curve, to, count, spare);
}
