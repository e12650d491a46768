// Casts a run of neighbouring elements, as convert.ts does one. There are up to three passes, so that few loops serve
// every pair of types: narrow types widen to 32 bits, the wide types turn into each other, and 32 bits narrow again.

import { ElementType } from "../runtime/types";
import { fromBFloat16, toBFloat16, toFloat16, widenFloat16s } from "../simd/half";
import { readElement, sizeShift, writeElement } from "./convert";

/** The wide type that holds each value of `type`. @inline */
function widened(type: ElementType): ElementType {
  if (type === ElementType.Uint32) return ElementType.Int64;
  if (sizeShift(type) >= 2) return type;
  return type <= ElementType.BFloat16 ? ElementType.Float32 : ElementType.Int32;
}

function widen(type: ElementType, from: usize, to: usize, count: i32): void {
  const end = from + ((<usize>count) << sizeShift(type));
  // biome-ignore format: a table, one type to a line
  switch (type) {
    case ElementType.Float16: widenFloat16s(from, count, to, 16); break;
    case ElementType.BFloat16: for (; from < end; from += 8, to += 16) v128.store(to, fromBFloat16(v128.load16x4_u(from))); break;
    case ElementType.Int8: for (; from < end; from += 4, to += 16) v128.store(to, i32x4.extend_low_i16x8_s(v128.load8x8_s(from))); break;
    case ElementType.Int16: for (; from < end; from += 8, to += 16) v128.store(to, v128.load16x4_s(from)); break;
    case ElementType.Uint16: for (; from < end; from += 8, to += 16) v128.store(to, v128.load16x4_u(from)); break;
    case ElementType.Uint32: for (; from < end; from += 8, to += 16) v128.store(to, v128.load32x2_u(from)); break;
    default:
      for (; from < end; from += 8, to += 32) {
        const words = v128.load8x8_u(from);
        v128.store(to, i32x4.extend_low_i16x8_u(words));
        v128.store(to, i32x4.extend_high_i16x8_u(words), 16);
      }
  }
}

/** Wasm has no lanes for these. @inline */
function toFloats<From extends number, To extends number>(from: usize, end: usize, to: usize): void {
  for (; from < end; from += sizeof<From>(), to += sizeof<To>()) store<To>(to, <To>load<From>(from));
}

/** To integers of 64 bits, or of their low 32. The bits of 1.5 * 2^52 plus a smaller whole number end in that number. */
function truncate(isFloat32: bool, isInt32: bool, from: usize, end: usize, to: usize): void {
  const offset = f64x2.splat(6755399441055744);
  const limit = f64x2.splat(1e15);
  for (; from < end; from += isFloat32 ? 8 : 16, to += isInt32 ? 8 : 16) {
    const x = isFloat32 ? f64x2.promote_low_f32x4(v128.load64_zero(from)) : v128.load(from);
    let whole = i64x2.sub(f64x2.add(f64x2.trunc(x), offset), offset);
    if (i64x2.bitmask(f64x2.lt(f64x2.abs(x), limit)) !== 3)
      whole = i64x2(<i64>f64x2.extract_lane(x, 0), <i64>f64x2.extract_lane(x, 1));
    if (isInt32) v128.store64_lane(to, lowHalves(whole, whole), 0);
    else v128.store(to, whole);
  }
}

/** The low halves of four 64-bit lanes. @inline */
function lowHalves(a: v128, b: v128): v128 {
  return v128.shuffle<u32>(a, b, 0, 2, 4, 6);
}

/** Between two wide types. */
function recast(type: ElementType, target: ElementType, from: usize, to: usize, count: i32): void {
  const end = from + ((<usize>count) << sizeShift(type));
  if (type === ElementType.Int32) {
    if (target === ElementType.Float32)
      for (; from < end; from += 16, to += 16) v128.store(to, f32x4.convert_i32x4_s(v128.load(from)));
    else if (target === ElementType.Float64)
      for (; from < end; from += 8, to += 16) v128.store(to, f64x2.convert_low_i32x4_s(v128.load64_zero(from)));
    else {
      for (; from < end; from += 16, to += 32) {
        v128.store(to, v128.load32x2_s(from));
        v128.store(to, v128.load32x2_s(from, 8), 16);
      }
    }
  } else if (type >= ElementType.Int64 && target === ElementType.Int32) {
    for (; from < end; from += 32, to += 16) v128.store(to, lowHalves(v128.load(from), v128.load(from, 16)));
  } else if (type === ElementType.Float32 && target === ElementType.Float64) {
    for (; from < end; from += 8, to += 16) v128.store(to, f64x2.promote_low_f32x4(v128.load64_zero(from)));
  } else if (type === ElementType.Float64 && target === ElementType.Float32) {
    for (; from < end; from += 16, to += 8) v128.store64_lane(to, f32x4.demote_f64x2_zero(v128.load(from)), 0);
  } else if (type === ElementType.Float32 && target === ElementType.Int32) {
    for (; from < end; from += 16, to += 16) v128.store(to, i32x4.trunc_sat_f32x4_s(v128.load(from)));
  } else if (target === ElementType.Uint64) {
    for (; from < end; from += 1 << sizeShift(type), to += 8)
      writeElement<f64>(to, target, readElement<f64>(from, type));
  } else if (type <= ElementType.Float64)
    truncate(type === ElementType.Float32, sizeShift(target) === 2, from, end, to);
  else if (type === ElementType.Int64) {
    if (target === ElementType.Float32) toFloats<i64, f32>(from, end, to);
    else toFloats<i64, f64>(from, end, to);
  } else if (target === ElementType.Float32) toFloats<u64, f32>(from, end, to);
  else toFloats<u64, f64>(from, end, to);
}

/** The low words of eight 32-bit lanes. @inline */
function lowWords(a: v128, b: v128, mask: v128): v128 {
  return i16x8.narrow_i32x4_u(v128.and(a, mask), v128.and(b, mask));
}

/** Eight 32-bit lanes as words that are 0 where the lanes are, as far as `bits` go. @inline */
function saturatedWords(from: usize, bits: v128): v128 {
  return i16x8.narrow_i32x4_s(v128.and(v128.load(from), bits), v128.and(v128.load(from, 16), bits));
}

/** Eight 64-bit lanes likewise. Two words of one lane saturate to a word that is 0 only if both are. @inline */
function saturatedPairs(from: usize, bits: v128): v128 {
  return i16x8.narrow_i32x4_s(saturatedWords(from, bits), saturatedWords(from + 32, bits));
}

/** From any wide type. Only a float's sign does not count. */
function toBools(type: ElementType, from: usize, to: usize, count: i32): void {
  const end = to + count;
  const one = i8x16.splat(1);
  if (sizeShift(type) === 2) {
    const bits = i32x4.splat(type === ElementType.Float32 ? i32.MAX_VALUE : -1);
    for (; to < end; from += 64, to += 16) {
      const bytes = i8x16.narrow_i16x8_s(saturatedWords(from, bits), saturatedWords(from + 32, bits));
      v128.store(to, i8x16.min_u(bytes, one));
    }
  } else {
    const bits = i64x2.splat(type === ElementType.Float64 ? i64.MAX_VALUE : -1);
    for (; to < end; from += 128, to += 16) {
      const bytes = i8x16.narrow_i16x8_s(saturatedPairs(from, bits), saturatedPairs(from + 64, bits));
      v128.store(to, i8x16.min_u(bytes, one));
    }
  }
}

function narrow(target: ElementType, from: usize, to: usize, count: i32): void {
  const end = from + ((<usize>count) << 2);
  if (sizeShift(target)) {
    const mask = i32x4.splat(0xffff);
    for (; from < end; from += 32, to += 16) {
      let a = v128.load(from);
      let b = v128.load(from, 16);
      if (target <= ElementType.BFloat16) {
        a = target === ElementType.Float16 ? toFloat16(a) : toBFloat16(a);
        b = target === ElementType.Float16 ? toFloat16(b) : toBFloat16(b);
      }
      v128.store(to, lowWords(a, b, mask));
    }
  } else {
    const bits = i32x4.splat(0xff);
    for (; from < end; from += 64, to += 16) {
      v128.store(to, i8x16.narrow_i16x8_u(saturatedWords(from, bits), saturatedWords(from + 32, bits)));
    }
  }
}

/** Whether the bits of an element of `type` already are those of its cast. @inline */
export function needsNoCast(type: ElementType, target: ElementType): bool {
  const areIntegers = min(type, target) >= ElementType.Int8 && target !== ElementType.Bool;
  return type === target || (areIntegers && sizeShift(type) === sizeShift(target));
}

/**
 * Casts `count` elements, rounded up to a multiple of 16, between types that need it. `spare` has room
 * for them in their wide type.
 */
export function castRun(
  type: ElementType,
  target: ElementType,
  from: usize,
  to: usize,
  count: i32,
  spare: usize,
): void {
  if (!sizeShift(type) && target === ElementType.Bool) {
    const one = i8x16.splat(1);
    for (let i: usize = 0; i < <usize>count; i += 16) v128.store(to + i, i8x16.min_u(v128.load(from + i), one));
    return;
  }
  if (type === ElementType.Bool && (target === ElementType.Float16 || target === ElementType.BFloat16)) {
    const one = i16x8.splat(target === ElementType.Float16 ? 0x3c00 : 0x3f80);
    for (let i: usize = 0; i < <usize>count; i += 8) v128.store(to + 2 * i, i16x8.mul(v128.load8x8_u(from + i), one));
    return;
  }
  const wide = widened(type);
  if (wide !== type) {
    const isLast = needsNoCast(wide, target);
    widen(type, from, isLast ? to : spare, count);
    if (isLast) return;
    from = spare;
  }
  if (target === ElementType.Bool) {
    toBools(wide, from, to, count);
    return;
  }
  const narrows = sizeShift(target) < 2;
  let carrier = widened(target);
  // A float32 would stop at the end of int32.
  if (target === ElementType.Uint32) carrier = wide === ElementType.Float32 ? target : ElementType.Int32;
  if (carrier !== wide) {
    // This never widens before a narrowing, so it can work in place.
    recast(wide, carrier, from, narrows ? spare : to, count);
    from = spare;
  }
  if (narrows) narrow(target, from, to, count);
}
