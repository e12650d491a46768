// Floats times 4-bit weights that have a scale for each block of a column. The weights are read as they are stored,
// two to a byte. Each block of the input is first rounded to 16-bit integers, which costs 1/65534 of its largest element
// and lets the products use a dot that every engine has.

import { ceilDiv } from "../runtime/types";
import { firstLanes, multiplyAdd, sumLanes } from "../simd/lanes";

@unmanaged
export class Int4Args {
  rows: i32;
  depth: i32;
  columns: i32;
  /** A multiple of 32. */
  blockSize: i32;
  blocks: i32;
  input: usize;
  /** For each row: its integers, then a scale for each block, then the sum of each block. */
  rounded: usize;
  roundedStride: u32;
  weights: usize;
  scales: usize;
  /** Two to a byte, each column starting a byte. If absent they are all 8. */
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

/** Rounds one row. Of each 32 integers, vector `t` gets those that meet nibble `t` of each 16-bit lane. @kernel */
export function roundForInt4(args: Int4Args, row: i32, _scratch: usize): void {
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
      const words = i32x4.trunc_sat_f32x4_s(whole);
      const lane = integers + (k & ~31) * 2 + ((k & 31) >> 1);
      v128.store16_lane(lane, words, 0);
      v128.store16_lane(lane, words, 2, 16);
      v128.store16_lane(lane, words, 4, 32);
      v128.store16_lane(lane, words, 6, 48);
    }
    store<f32>(scales + (block << 2), scale);
    store<f32>(scales + ((args.blocks + block) << 2), sumLanes(sums) * scale);
  }
}

/** Lanes that add up to a row times the codes of a column. */
function codeProducts(args: Int4Args, integers: usize, weights: usize, scales: usize, nibble: v128): v128 {
  const blockBytes = args.blockSize >> 1;
  let rowScales = integers + args.blocks * args.blockSize * 2;
  let total = f32x4.splat(0);
  for (const end = scales + (args.blocks << 2); scales < end; scales += 4, rowScales += 4) {
    const blockEnd = weights + blockBytes;
    let sums = i32x4.splat(0);
    do {
      const codes = v128.load(weights);
      const p0 = i32x4.dot_i16x8_s(v128.and(codes, nibble), v128.load(integers));
      const p1 = i32x4.dot_i16x8_s(v128.and(i16x8.shr_u(codes, 4), nibble), v128.load(integers, 16));
      const p2 = i32x4.dot_i16x8_s(v128.and(i16x8.shr_u(codes, 8), nibble), v128.load(integers, 32));
      const p3 = i32x4.dot_i16x8_s(i16x8.shr_u(codes, 12), v128.load(integers, 48));
      sums = i32x4.add(sums, i32x4.add(i32x4.add(p0, p1), i32x4.add(p2, p3)));
      weights += 16;
      integers += 64;
    } while (weights < blockEnd);
    const scale = f32x4.mul(v128.load32_splat(scales), v128.load32_splat(rowScales));
    total = multiplyAdd(f32x4.convert_i32x4_s(sums), scale, total);
  }
  return total;
}

/** Lanes that add up to a row times the zero points of a column. */
function zeroProducts(blocks: i32, blockSums: usize, zeros: usize, scales: usize): v128 {
  let total = f32x4.splat(0);
  for (let block = 0; block < blocks; block += 4) {
    const nibbles = i32x4.splat(zeros ? <i32>load<u16>(zeros + (block >> 1)) : 0x8888);
    const masked = f32x4.convert_i32x4_s(v128.and(nibbles, i32x4(0xf, 0xf0, 0xf00, 0xf000)));
    const product = f32x4.mul(v128.load(scales + (block << 2)), v128.load(blockSums + (block << 2)));
    total = multiplyAdd(masked, block + 4 > blocks ? v128.and(product, firstLanes(blocks - block)) : product, total);
  }
  return f32x4.mul(total, f32x4(1, 1.0 / 16, 1.0 / 256, 1.0 / 4096));
}

/** One row and one column at a time, so that decoding streams through the weights in order. @kernel */
export function int4Gemm(args: Int4Args, tile: i32, _scratch: usize): void {
  const columnTiles = ceilDiv(args.columns, args.tileColumns);
  const firstRow = (tile / columnTiles) * args.tileRows;
  const firstColumn = (tile % columnTiles) * args.tileColumns;
  const blocks = <usize>args.blocks;
  const paddedDepth = blocks * args.blockSize;
  for (let row = firstRow; row < min(firstRow + args.tileRows, args.rows); row++) {
    const integers = args.rounded + args.roundedStride * row;
    const blockSums = integers + paddedDepth * 2 + blocks * 4;
    for (let column = firstColumn; column < min(firstColumn + args.tileColumns, args.columns); column++) {
      const scales = args.scales + blocks * column * 4;
      const zeros = args.zeros ? args.zeros + ((blocks + 1) >> 1) * column : 0;
      const codes = codeProducts(args, integers, args.weights + (paddedDepth >> 1) * column, scales, i16x8.splat(15));
      const sum = sumLanes(f32x4.sub(codes, zeroProducts(args.blocks, blockSums, zeros, scales)));
      const bias: f32 = args.bias ? load<f32>(args.bias + ((<usize>column) << 2)) : 0;
      store<f32>(args.out + ((<usize>row * args.columns + column) << 2), sum + bias);
    }
  }
}
