// Products with a matrix of floats that is read where it lies, [columns][depth], in 16 or 32 bits.

import { readVector, sizeShift } from "../elementwise/convert";
import { Epilogue, finishRow } from "../gemm/epilogue";
import { bytes } from "../gemm/loops";
import { packedBytes } from "../gemm/pack";
import { beginProduct, multiply, PRODUCT_SCRATCH, setLeft, setRight } from "../gemm/product";
import { copyVectors } from "../gemm/rows";
import { PANEL_STEP, STRIP_DEPTH, STRIP_PITCH } from "../gemm/strip";
import { ceilDiv, ElementType } from "../runtime/types";
import { fromBFloat16, widenFloat16s } from "../simd/half";
import { firstLanes, multiplyAdd, storeTransposed, sumLanes } from "../simd/lanes";

@unmanaged
export class FloatProductArgs extends Epilogue {
  input: usize;
  weights: usize;
  type: ElementType;
  rows: i32;
  depth: i32;
  columns: i32;
  /** Both are multiples of 8. */
  tileRows: i32;
  tileColumns: i32;
  stripRows: i32;
}

/**
 * For many rows. The factors trade places, so that no weight has to be transposed: the input comes packed into panels,
 * and a few rows of weights at a time are widened into the micro-kernel's strip.
 * Scratch: a product's, the tile's sums with a row for each column, and 4 rows of the tile. @kernel
 */
export function floatsByStrip(args: FloatProductArgs, tile: i32, scratch: usize): void {
  const depth = args.depth;
  const columnTiles = ceilDiv(args.columns, args.tileColumns);
  const firstRow = (tile / columnTiles) * args.tileRows;
  const rows = min(args.tileRows, args.rows - firstRow);
  const first = (tile % columnTiles) * args.tileColumns;
  const count = min(args.tileColumns, args.columns - first);
  const sums = scratch + PRODUCT_SCRATCH;
  const pitch = bytes(args.tileRows);
  const product = beginProduct(scratch, args.stripRows);
  for (let column = 0; column < count; column += args.stripRows) {
    const height = min(args.stripRows, count - column);
    for (let k = 0; k < depth; k += STRIP_DEPTH) {
      const length = min(STRIP_DEPTH, depth - k);
      for (let i = 0; i < height; i++) {
        const weights = args.weights + ((<usize>(first + column + i) * depth + k) << sizeShift(args.type));
        widen(args.type, weights, length, product.strip + STRIP_PITCH * i);
      }
      setLeft(product, product.strip, STRIP_PITCH, height);
      setRight(product, args.input + packedBytes(depth, firstRow) + PANEL_STEP * k, length, rows);
      product.panelStride = PANEL_STEP * depth;
      multiply(product, sums + pitch * column, pitch, k > 0);
    }
  }
  const turned = sums + pitch * args.tileColumns;
  const turnedPitch = bytes(args.tileColumns);
  for (let row = 0; row < rows; row += 4) {
    for (let column = 0, from = sums + bytes(row); column < count; column += 4, from += 4 * pitch) {
      const to = turned + bytes(column);
      storeTransposed(
        v128.load(from),
        v128.load(from + pitch),
        v128.load(from + 2 * pitch),
        v128.load(from + 3 * pitch),
        to,
        turnedPitch,
      );
    }
    for (let i = 0; i < min(4, rows - row); i++) {
      const place = args.output + bytes((firstRow + row + i) * args.columns + first);
      finishRow(args, turned + turnedPitch * i, place, first, count, product.edge);
    }
  }
}

/** It may write up to 7 floats more. @inline */
function widen(type: ElementType, weights: usize, count: i32, floats: usize): void {
  if (type === ElementType.Float16) widenFloat16s(weights, count, floats, 16);
  else if (type === ElementType.BFloat16) widenBFloat16s(weights, count, floats);
  else copyVectors(weights, floats, bytes(count));
}

function widenBFloat16s(halves: usize, count: i32, floats: usize): void {
  for (const end = floats + bytes(count); floats < end; floats += 16, halves += 8) {
    v128.store(floats, fromBFloat16(v128.load16x4_u(halves)));
  }
}

/**
 * A float16 whose exponent and fraction are moved to a float32's places is that number over 2^112, subnormals
 * included. So the input takes the factor, and a weight costs two instructions.
 */
const FLOAT16_SCALE_BITS: i32 = (127 + 112) << 23;

/** The bits of a float32 that a float16 fills, those that a bfloat16 does, and the factor that moves a low half there. */
const HALF_MASKS = memory.data<u32>([0x8fffe000, 0xffff0000, 1 << 13]);

/**
 * For a few rows and 16-bit weights. As with quantized weights, it streams the two halves of its tile side by side.
 * Scratch: the tile's sums, and then the rows. @kernel
 */
export function halvesByRow(args: FloatProductArgs, tile: i32, scratch: usize): void {
  const depth = args.depth;
  const first = tile * args.tileColumns;
  const count = min(args.tileColumns, args.columns - first);
  const half = (count + 1) >> 1;
  const whole = depth & ~15;
  const rows = scratch + bytes(args.rows * args.tileColumns);
  // A 32-bit lane holds two weights, so the input's even elements are parted from its odd ones.
  const scale = args.type === ElementType.Float16 ? i32x4.splat(FLOAT16_SCALE_BITS) : f32x4.splat(1);
  for (let row = 0, to = rows; row < args.rows; row++) {
    for (let from = args.input + bytes(row * depth), end = from + bytes(whole); from !== end; from += 32, to += 32) {
      const low = f32x4.mul(v128.load(from), scale);
      const high = f32x4.mul(v128.load(from, 16), scale);
      v128.store(to, v128.shuffle<f32>(low, high, 0, 2, 4, 6));
      v128.store(to, v128.shuffle<f32>(low, high, 1, 3, 5, 7), 16);
    }
  }
  for (let column = 0; column < half; column++) {
    const other = min(column + half, count - 1);
    const left = args.weights + <usize>(first + column) * depth * 2;
    const right = args.weights + <usize>(first + other) * depth * 2;
    for (let row = 0; row < args.rows; row++) {
      const parted = rows + bytes(row * whole);
      const pair =
        args.type === ElementType.Float16
          ? dotFloat16s(parted, left, right, whole)
          : dotBFloat16s(parted, left, right, whole);
      const input = args.input + bytes(row * depth);
      const sums = scratch + bytes(row * args.tileColumns);
      store<f32>(sums + bytes(column), finishDot(args, f32x4.extract_lane(pair, 0), input, left));
      store<f32>(sums + bytes(other), finishDot(args, f32x4.extract_lane(pair, 1), input, right));
    }
  }
  for (let row = 0; row < args.rows; row++) {
    const place = args.output + bytes(row * args.columns + first);
    finishRow(args, scratch + bytes(row * args.tileColumns), place, first, count, rows);
  }
}

function dotFloat16s(input: usize, left: usize, right: usize, depth: i32): v128 {
  return dotPair(true, input, left, right, depth);
}

function dotBFloat16s(input: usize, left: usize, right: usize, depth: i32): v128 {
  return dotPair(false, input, left, right, depth);
}

/** Two dots, in the first two lanes. They are not finite if the quick conversion fell short. @inline */
function dotPair(isFloat16: bool, input: usize, left: usize, right: usize, depth: i32): v128 {
  const mask = v128.load32_splat(isFloat16 ? HALF_MASKS : HALF_MASKS + 4);
  const raiseEven = v128.load32_splat(HALF_MASKS, 8);
  let left0 = f32x4.splat(0);
  let left1 = left0;
  let right0 = left0;
  let right1 = left0;
  let peaks = left0;
  for (const end = input + bytes(depth); input !== end; input += 64, left += 32, right += 32) {
    const a = v128.load(left);
    const b = v128.load(right);
    left0 = addEight(isFloat16, left0, a, input, mask, raiseEven);
    right0 = addEight(isFloat16, right0, b, input, mask, raiseEven);
    const c = v128.load(left, 16);
    const d = v128.load(right, 16);
    left1 = addEight(isFloat16, left1, c, input + 32, mask, raiseEven);
    right1 = addEight(isFloat16, right1, d, input + 32, mask, raiseEven);
    if (isFloat16) peaks = i16x8.max_u(peaks, i16x8.max_u(largerMagnitudes(a, b), largerMagnitudes(c, d)));
  }
  if (isFloat16 && v128.any_true(i16x8.ge_u(peaks, i16x8.splat(<i16>0xf800)))) return f32x4.splat(NaN);
  return f32x4.replace_lane(f32x4.splat(sumLanes(f32x4.add(left0, left1))), 1, sumLanes(f32x4.add(right0, right1)));
}

/** With their signs shifted out. @inline */
function largerMagnitudes(a: v128, b: v128): v128 {
  return i16x8.max_u(i16x8.add(a, a), i16x8.add(b, b));
}

/** @inline */
function addEight(isFloat16: bool, sums: v128, halves: v128, input: usize, mask: v128, raiseEven: v128): v128 {
  const even = isFloat16 ? v128.and(i32x4.dot_i16x8_s(halves, raiseEven), mask) : i32x4.shl(halves, 16);
  const odd = v128.and(isFloat16 ? i32x4.shr_s(halves, 3) : halves, mask);
  return multiplyAdd(odd, v128.load(input, 16), multiplyAdd(even, v128.load(input), sums));
}

/** Adds the last few terms to the quick sum, or all of them anew if a weight is not finite or an input is too large. @inline */
function finishDot(args: FloatProductArgs, quick: f32, input: usize, weights: usize): f32 {
  if (!(abs(quick) <= f32.MAX_VALUE)) return exactDot(args, 0, input, weights);
  return args.depth & 15 ? quick + exactDot(args, args.depth & ~15, input, weights) : quick;
}

function exactDot(args: FloatProductArgs, k: i32, input: usize, weights: usize): f32 {
  let sums = f32x4.splat(0);
  for (; k < args.depth; k += 4) {
    const products = f32x4.mul(v128.load(input + bytes(k)), readVector(weights + (k << 1), args.type));
    sums = f32x4.add(sums, v128.and(products, firstLanes(args.depth - k)));
  }
  return sumLanes(sums);
}
