// Conversions between floats and codes with one scale for the whole tensor, and the sum of two tensors of codes.

import { Flag } from "../runtime/types";
import { multiplyAdd, storeLanes } from "../simd/lanes";
import { Encoder, encode, flipOf, storeCodes, zeroPointAt } from "./codes";

/** Elements in a tile. @shared */
export const CODE_RUN: i32 = 16384;

/** Codes stand for (code - zero) * scale. */
@unmanaged
export class CodeConversionArgs {
  count: i32;
  floats: usize;
  codes: usize;
  signed: Flag;
  scale: usize;
  zero: usize;
}

/** @inline */
function lengthOf(count: i32, tile: i32): i32 {
  return min(CODE_RUN, count - tile * CODE_RUN);
}

/** @inline */
function floatsOf(args: CodeConversionArgs, tile: i32): usize {
  return args.floats + <usize>tile * CODE_RUN * 4;
}

/** It divides, as ONNX does: multiplying by the reciprocal would move some ties. @kernel */
export function quantizeFloats(args: CodeConversionArgs, tile: i32, scratch: usize): void {
  const least = -flipOf(args.signed);
  const encoder = Encoder.at(scratch, args.zero, args.signed, least, least + 255);
  const scale = v128.load32_splat(args.scale);
  const length = lengthOf(args.count, tile);
  const codes = args.codes + tile * CODE_RUN;
  const floats = floatsOf(args, tile);
  // The last vectors of a short tail are read at its end again, so as to stay within the input.
  const last = floats + ((length - 1) & ~3) * 4;
  for (let i = 0; i < length; i += 16) {
    const from = floats + i * 4;
    const x0 = f32x4.div(v128.load(from), scale);
    const x1 = f32x4.div(v128.load(min(from + 16, last)), scale);
    const x2 = f32x4.div(v128.load(min(from + 32, last)), scale);
    const x3 = f32x4.div(v128.load(min(from + 48, last)), scale);
    storeCodes(codes + i, encode(encoder, x0, x1, x2, x3), length - i);
  }
}

/** @kernel */
export function dequantizeCodes(args: CodeConversionArgs, tile: i32, _scratch: usize): void {
  const flips = i8x16.splat(<i8>flipOf(args.signed));
  const zero = i32x4.splat(zeroPointAt(args.zero, args.signed));
  const scale = v128.load32_splat(args.scale);
  const length = lengthOf(args.count, tile);
  const codes = args.codes + tile * CODE_RUN;
  const floats = floatsOf(args, tile);
  for (let i = 0; i < length; i += 4) {
    const words = i32x4.extend_low_i16x8_u(i16x8.extend_low_i8x16_u(v128.xor(v128.load32_zero(codes + i), flips)));
    storeLanes(floats + i * 4, f32x4.mul(f32x4.convert_i32x4_s(i32x4.sub(words, zero)), scale), length - i);
  }
}

/** `bounds` has two vectors for each tile of `floats`: the least and the greatest of its elements and zero. */
@unmanaged
export class CodeRangeArgs extends CodeConversionArgs {
  bounds: usize;
}

/** NaNs are passed over. @kernel */
export function boundFloats(args: CodeRangeArgs, tile: i32, _scratch: usize): void {
  let from = floatsOf(args, tile);
  const end = from + lengthOf(args.count, tile) * 4;
  let low = f32x4.splat(0);
  let high = low;
  for (; from + 32 <= end; from += 32) {
    const x0 = v128.load(from);
    const x1 = v128.load(from, 16);
    low = f32x4.pmin(f32x4.pmin(low, x0), x1);
    high = f32x4.pmax(f32x4.pmax(high, x0), x1);
  }
  for (; from < end; from += 4) {
    low = f32x4.pmin(low, v128.load32_splat(from));
    high = f32x4.pmax(high, v128.load32_splat(from));
  }
  v128.store(args.bounds + tile * 32, low);
  v128.store(args.bounds + tile * 32, high, 16);
}

/** Writes the scale and the unsigned zero point that cover `bounds`. One tile. @kernel */
export function coverBounds(args: CodeRangeArgs, _tile: i32, _scratch: usize): void {
  let low: f32 = 0;
  let high: f32 = 0;
  const words = ((<u32>args.count + CODE_RUN - 1) / CODE_RUN) * 8;
  for (let i: u32 = 0; i < words; i++) {
    const bound = load<f32>(args.bounds + i * 4);
    low = min(low, bound);
    high = max(high, bound);
  }
  const step = (high - low) / 255;
  const scale: f32 = step > 0 ? step : 1;
  store<f32>(args.scale, scale);
  store<u8>(args.zero, <u8>min<i32>(<i32>nearest(-low / scale), 255));
}

/** The sum of two tensors of codes. Each has its scale, already divided by the sum's, and either may lie at `out`. */
@unmanaged
export class CodeSumArgs {
  a: usize;
  aRatio: usize;
  aZero: usize;
  aSigned: Flag;
  b: usize;
  bRatio: usize;
  bZero: usize;
  bSigned: Flag;
  out: usize;
  sumZero: usize;
  sumSigned: Flag;
  sumLeast: i32;
  sumMost: i32;
}

/** Four of 16 unsigned codes, as floats. `quarter` is a constant. @inline */
function quarterOf(codes: v128, quarter: i32): v128 {
  const half = quarter < 2 ? i16x8.extend_low_i8x16_u(codes) : i16x8.extend_high_i8x16_u(codes);
  return f32x4.convert_i32x4_s(quarter & 1 ? i32x4.extend_high_i16x8_u(half) : i32x4.extend_low_i16x8_u(half));
}

/** Adds `rows` runs of `length` codes, which lie `stride` apart from `start` on. */
export function addRows(
  args: CodeSumArgs,
  scratch: usize,
  start: usize,
  rows: i32,
  stride: usize,
  length: usize,
): void {
  const encoder = Encoder.at(scratch, args.sumZero, args.sumSigned, args.sumLeast, args.sumMost);
  const aFlips = i8x16.splat(<i8>flipOf(args.aSigned));
  const bFlips = i8x16.splat(<i8>flipOf(args.bSigned));
  const aRatio = v128.load32_splat(args.aRatio);
  const bRatio = v128.load32_splat(args.bRatio);
  const aShare = load<f32>(args.aRatio) * <f32>zeroPointAt(args.aZero, args.aSigned);
  const bShare = load<f32>(args.bRatio) * <f32>zeroPointAt(args.bZero, args.bSigned);
  const origin = f32x4.splat(-aShare - bShare);
  const aCodes = args.a;
  const bCodes = args.b;
  const out = args.out;
  for (; rows > 0; rows--, start += stride) {
    for (let i = start, end = start + length; i < end; i += 16) {
      const a = v128.xor(v128.load(aCodes + i), aFlips);
      const b = v128.xor(v128.load(bCodes + i), bFlips);
      const x0 = multiplyAdd(quarterOf(a, 0), aRatio, multiplyAdd(quarterOf(b, 0), bRatio, origin));
      const x1 = multiplyAdd(quarterOf(a, 1), aRatio, multiplyAdd(quarterOf(b, 1), bRatio, origin));
      const x2 = multiplyAdd(quarterOf(a, 2), aRatio, multiplyAdd(quarterOf(b, 2), bRatio, origin));
      const x3 = multiplyAdd(quarterOf(a, 3), aRatio, multiplyAdd(quarterOf(b, 3), bRatio, origin));
      storeCodes(out + i, encode(encoder, x0, x1, x2, x3), <i32>(end - i));
    }
  }
}

@unmanaged
export class AddCodesArgs extends CodeSumArgs {
  count: i32;
}

/** @kernel */
export function addCodes(args: AddCodesArgs, tile: i32, scratch: usize): void {
  addRows(args, scratch, tile * CODE_RUN, 1, 0, lengthOf(args.count, tile));
}
