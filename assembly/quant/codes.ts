// 8-bit codes. Kernels compute on unsigned ones: flipping the top bit of a signed code and of its zero point adds 128
// to both, and so leaves their difference alone.

import { Flag } from "../runtime/types";
import { multiplyAdd } from "../simd/lanes";

/** What to XOR with a code to make it unsigned, or to make it signed again. @inline */
export function flipOf(signed: Flag): i32 {
  return signed ? 0x80 : 0;
}

/** The zero point at `address` as an unsigned code. An absent one is the code 0. @inline */
export function zeroPointAt(address: usize, signed: Flag): i32 {
  return (address ? <i32>load<u8>(address) : 0) ^ flipOf(signed);
}

/** Adding 1.5 * 2^23 to a float leaves its nearest integer, halves to even, in the low bits. */
const ROUNDER: f32 = 12582912;
const ROUNDER_BITS: i32 = 0x4b400000;

/** Turns floats into codes. Its vectors live in scratch, since V8 would rebuild a constant at each use. */
@unmanaged
export class Encoder {
  rounder: v128;
  floor: v128;
  origin: v128;
  ceiling: v128;
  flip: v128;

  /** `least` and `most` bound the codes, in their own signedness. */
  static at(scratch: usize, zeroPoint: usize, signed: Flag, least: i32, most: i32): Encoder {
    const encoder = changetype<Encoder>(scratch);
    const flip = flipOf(signed);
    const origin = ROUNDER_BITS - zeroPointAt(zeroPoint, signed);
    encoder.rounder = f32x4.splat(ROUNDER);
    encoder.floor = i32x4.splat(origin + least + flip);
    encoder.origin = i32x4.splat(origin);
    encoder.ceiling = i8x16.splat(<i8>(most + flip));
    encoder.flip = i8x16.splat(<i8>flip);
    return encoder;
  }
}

/** The scratch that an `Encoder` takes. @shared */
export const ENCODER_BYTES: i32 = 128;

/** The bits of a float order as its value does, so this also saturates what is too large to round. @inline */
function roundAndShift(encoder: Encoder, x: v128): v128 {
  return i32x4.sub(i32x4.max_s(f32x4.add(x, encoder.rounder), encoder.floor), encoder.origin);
}

/** Sixteen floats, already divided by their scale, as codes. @inline */
export function encode(encoder: Encoder, x0: v128, x1: v128, x2: v128, x3: v128): v128 {
  const low = i16x8.narrow_i32x4_s(roundAndShift(encoder, x0), roundAndShift(encoder, x1));
  const high = i16x8.narrow_i32x4_s(roundAndShift(encoder, x2), roundAndShift(encoder, x3));
  return v128.xor(i8x16.min_u(i8x16.narrow_i16x8_u(low, high), encoder.ceiling), encoder.flip);
}

/** @inline */
export function scaled(sums: v128, scale: v128, shift: v128): v128 {
  return multiplyAdd(f32x4.convert_i32x4_s(sums), scale, shift);
}

function storeFewCodes(address: usize, codes: v128, count: i32): void {
  let word = i64x2.extract_lane(codes, 0);
  if (count >= 8) {
    store<i64>(address, word);
    word = i64x2.extract_lane(codes, 1);
  }
  for (let i = count & 8; i < count; i++, word >>= 8) store<u8>(address + i, <u8>word);
}

/** Stores the first `count` codes (all of them from 16 up), and touches nothing after them. @inline */
export function storeCodes(address: usize, codes: v128, count: i32): void {
  if (count >= 16) v128.store(address, codes);
  else storeFewCodes(address, codes, count);
}

/** Copies in whole vectors, and so may write 15 bytes too many. For short runs it beats `memory.copy`. @inline */
export function copyLoosely(to: usize, from: usize, bytes: i32): void {
  for (let i = 0; i < bytes; i += 16) v128.store(to + i, v128.load(from + i));
}

/** Fills in whole vectors, and so may write 15 bytes too many. @inline */
export function fillLoosely(to: usize, pattern: v128, bytes: i32): void {
  for (let i = 0; i < bytes; i += 16) v128.store(to + i, pattern);
}
