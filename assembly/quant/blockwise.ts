// Floats times 4-bit or 8-bit weights that have a scale for each block of a column. The weights are read as they are
// stored. Each block of the input is first rounded to 16-bit integers, which costs 1/65534 of its largest element and
// lets the products use a dot that every engine has.

import { ceilDiv } from "../runtime/types";
import { firstLanes, multiplyAdd, sumLanes } from "../simd/lanes";

@unmanaged
export class BlockwiseArgs {
  rows: i32;
  depth: i32;
  columns: i32;
  bits: i32;
  /** A multiple of 32. */
  blockSize: i32;
  blocks: i32;
  input: usize;
  /** For each row: its integers, then a scale for each block, then the sum of each block, then a vector of zeros. */
  rounded: usize;
  roundedStride: u32;
  weights: usize;
  scales: usize;
  /** Packed as the weights are, each column starting a byte. If absent they are all the middle code. */
  zeros: usize;
  bias: usize;
  out: usize;
  tileRows: i32;
  tileColumns: i32;
}

/** Four floats of a row, with zeros past its end. @inline */
function floatsAt(row: usize, k: i32, depth: i32): v128 {
  return k < depth ? v128.and(v128.load(row + ((<usize>k) << 2)), firstLanes(depth - k)) : f32x4.splat(0);
}

/** Stores integers `k` to `k + 3` so that vector `t` of a run meets field `t` of the weights' 16-bit lanes. @inline */
function storeIntegers(integers: usize, k: i32, words: v128, bits: i32): void {
  const lane = integers + (bits === 4 ? (k & ~31) * 2 + ((k & 31) >> 1) : (k & ~15) * 2 + (k & 15));
  const third = lane + (bits === 4 ? 32 : 2);
  v128.store16_lane(lane, words, 0);
  v128.store16_lane(lane, words, 2, 16);
  v128.store16_lane(third, words, 4);
  v128.store16_lane(third, words, 6, 16);
}

/** Rounds one row. @kernel */
export function roundBlocks(args: BlockwiseArgs, row: i32, _scratch: usize): void {
  const depth = args.depth;
  const floats = args.input + <usize>row * depth * 4;
  const integers = args.rounded + args.roundedStride * row;
  const scales = integers + args.blocks * args.blockSize * 2;
  for (let block = 0; block < args.blocks; block++) {
    const first = block * args.blockSize;
    const end = first + args.blockSize;
    // Magnitudes order as their bits do, with NaN on top: it reaches the result through the scale.
    let peaks = i32x4.splat(0);
    for (let k = first; k < end; k += 4) peaks = i32x4.max_s(peaks, f32x4.abs(floatsAt(floats, k, depth)));
    peaks = i32x4.max_s(peaks, v128.shuffle<i32>(peaks, peaks, 2, 3, 0, 1));
    peaks = i32x4.max_s(peaks, v128.shuffle<i32>(peaks, peaks, 1, 0, 3, 2));
    const scale = max<f32>(f32x4.extract_lane(peaks, 0) / 32767, f32.MIN_NORMAL_VALUE);
    const factor = f32x4.splat(1 / scale);
    let sums = f32x4.splat(0);
    for (let k = first; k < end; k += 4) {
      const whole = f32x4.nearest(f32x4.mul(floatsAt(floats, k, depth), factor));
      sums = f32x4.add(sums, whole);
      storeIntegers(integers, k, i32x4.trunc_sat_f32x4_s(whole), args.bits);
    }
    store<f32>(scales + (block << 2), scale);
    store<f32>(scales + ((args.blocks + block) << 2), sumLanes(sums) * scale);
  }
  v128.store(scales + (args.blocks << 3), f32x4.splat(0));
}

/** Adds the products of 32 weights and the integers at `run`. @inline */
function addRun(sums: v128, run: usize, w0: v128, w1: v128, w2: v128, w3: v128): v128 {
  const first = i32x4.add(i32x4.dot_i16x8_s(w0, v128.load(run)), i32x4.dot_i16x8_s(w1, v128.load(run, 16)));
  const second = i32x4.add(i32x4.dot_i16x8_s(w2, v128.load(run, 32)), i32x4.dot_i16x8_s(w3, v128.load(run, 48)));
  return i32x4.add(i32x4.add(first, second), sums);
}

/** @inline */
function addBlock(total: v128, sums: v128, scale: v128, rowScale: usize): v128 {
  return multiplyAdd(f32x4.convert_i32x4_s(sums), f32x4.mul(scale, v128.load32_splat(rowScale)), total);
}

/** The zero points of a column, each times its block's scale, as floats at `to`. Whole vectors end in zeros. @inline */
function scaleZeros(bits: i32, args: BlockwiseArgs, column: i32, to: usize): void {
  const blocks = args.blocks;
  const scales = args.scales + <usize>blocks * column * 4;
  const zeros = args.zeros ? args.zeros + <usize>ceilDiv(blocks * bits, 8) * column : 0;
  for (let block = 0; block < blocks; block += 4) {
    let codes = i32x4.splat(1 << (bits - 1));
    if (zeros && bits === 8) codes = i32x4.extend_low_i16x8_u(v128.load8x8_u(zeros + block));
    else if (zeros) {
      const raised = i32x4.mul(v128.load16_splat(zeros + (block >> 1)), i32x4(1 << 28, 1 << 24, 1 << 20, 1 << 16));
      codes = i32x4.shr_u(raised, 28);
    }
    const scaled = f32x4.mul(f32x4.convert_i32x4_s(codes), v128.load(scales + (block << 2)));
    v128.store(to + (block << 2), block + 4 > blocks ? v128.and(scaled, firstLanes(blocks - block)) : scaled);
  }
}

/** Takes the zero points' share off the lanes of a product, and stores their sum. @inline */
function finish(args: BlockwiseArgs, row: i32, column: i32, total: v128, scaledZeros: usize): void {
  const blocks = args.blocks;
  const blockSums = args.rounded + args.roundedStride * row + blocks * (args.blockSize * 2 + 4);
  let share = f32x4.splat(0);
  for (let at = 0; at < 4 * blocks; at += 16) {
    share = multiplyAdd(v128.load(scaledZeros + at), v128.load(blockSums + at), share);
  }
  const bias: f32 = args.bias ? load<f32>(args.bias + ((<usize>column) << 2)) : 0;
  store<f32>(args.out + ((<usize>row * args.columns + column) << 2), sumLanes(f32x4.sub(total, share)) + bias);
}

/** One column times `height` rows, which share the unpacking. The first three arguments are constants. @inline */
function multiplyColumn(
  bits: i32,
  isOneRun: bool,
  height: i32,
  args: BlockwiseArgs,
  row: i32,
  column: i32,
  scaledZeros: usize,
): void {
  const blockBytes = (args.blockSize * bits) >> 3;
  const stride = args.roundedStride;
  const mask = i16x8.splat(bits === 4 ? 0xf : 0xff);
  let weights = args.weights + <usize>args.blocks * blockBytes * column;
  let scales = args.scales + <usize>args.blocks * column * 4;
  let run = args.rounded + stride * row;
  let rowScales = run + args.blocks * args.blockSize * 2;
  let total0 = f32x4.splat(0);
  let total1 = total0;
  let total2 = total0;
  for (const end = scales + (args.blocks << 2); scales < end; scales += 4, rowScales += 4) {
    const blockEnd = weights + blockBytes;
    let sums0 = i32x4.splat(0);
    let sums1 = sums0;
    let sums2 = sums0;
    do {
      const codes = v128.load(weights);
      const later = bits === 4 ? i16x8.shr_u(codes, 8) : v128.load(weights, 16);
      const w0 = v128.and(codes, mask);
      const w1 = bits === 4 ? v128.and(i16x8.shr_u(codes, 4), mask) : i16x8.shr_u(codes, 8);
      const w2 = v128.and(later, mask);
      const w3 = bits === 4 ? i16x8.shr_u(codes, 12) : i16x8.shr_u(later, 8);
      sums0 = addRun(sums0, run, w0, w1, w2, w3);
      if (height > 1) {
        sums1 = addRun(sums1, run + stride, w0, w1, w2, w3);
        sums2 = addRun(sums2, run + 2 * stride, w0, w1, w2, w3);
      }
      weights += 4 * bits;
      run += 64;
    } while (!isOneRun && weights < blockEnd);
    const scale = v128.load32_splat(scales);
    total0 = addBlock(total0, sums0, scale, rowScales);
    if (height > 1) {
      total1 = addBlock(total1, sums1, scale, rowScales + stride);
      total2 = addBlock(total2, sums2, scale, rowScales + 2 * stride);
    }
  }
  finish(args, row, column, total0, scaledZeros);
  if (height > 1) {
    finish(args, row + 1, column, total1, scaledZeros);
    finish(args, row + 2, column, total2, scaledZeros);
  }
}

/** One column at a time, so that decoding streams through the weights in order. @inline */
function multiplyTile(bits: i32, isOneRun: bool, args: BlockwiseArgs, tile: i32, scratch: usize): void {
  const columnTiles = ceilDiv(args.columns, args.tileColumns);
  const firstRow = (tile / columnTiles) * args.tileRows;
  const endRow = min(firstRow + args.tileRows, args.rows);
  const firstColumn = (tile % columnTiles) * args.tileColumns;
  for (let column = firstColumn; column < min(firstColumn + args.tileColumns, args.columns); column++) {
    scaleZeros(bits, args, column, scratch);
    let row = firstRow;
    for (; row + 3 <= endRow; row += 3) multiplyColumn(bits, isOneRun, 3, args, row, column, scratch);
    for (; row < endRow; row++) multiplyColumn(bits, isOneRun, 1, args, row, column, scratch);
  }
}

/** Scratch: a float for each block, in whole vectors. @kernel */
export function nibbleGemm(args: BlockwiseArgs, tile: i32, scratch: usize): void {
  multiplyTile(4, false, args, tile, scratch);
}

/** The same for blocks of 32, the usual size, which need no loop of their own. @kernel */
export function shortNibbleGemm(args: BlockwiseArgs, tile: i32, scratch: usize): void {
  multiplyTile(4, true, args, tile, scratch);
}

/** The same for 8 bits. @kernel */
export function byteGemm(args: BlockwiseArgs, tile: i32, scratch: usize): void {
  multiplyTile(8, false, args, tile, scratch);
}
