// The simple primitives on the lanes of every type but float32.

import { ElementType } from "../runtime/types";
import { choose } from "../simd/lanes";
import { sizeShift } from "./convert";
import { evaluateDoubles } from "./doubles";
import { evaluateIntegers } from "./integers";
import { Opcode } from "./opcode";
import { Register } from "./register";
import { evaluateFloats } from "./vector";

/** @inline */
function less<T>(a: v128, b: v128): v128 {
  if (isFloat<T>() || isSigned<T>() || sizeof<T>() < 8) return v128.lt<T>(a, b);
  const top = i64x2.splat(i64.MIN_VALUE);
  return i64x2.lt_s(v128.xor(a, top), v128.xor(b, top));
}

/** @inline */
function atMost<T>(a: v128, b: v128): v128 {
  return isFloat<T>() ? f64x2.le(a, b) : v128.not(less<T>(b, a));
}

/** `pmax` passes on a NaN in its first operand. One in the second sets every bit, which is a NaN too. @inline */
function greatest<T>(a: v128, b: v128): v128 {
  if (isFloat<T>()) return v128.or(f64x2.pmax(a, b), f64x2.ne(b, b));
  return sizeof<T>() < 8 ? v128.max<T>(a, b) : choose(less<T>(a, b), b, a);
}

/** @inline */
function least<T>(a: v128, b: v128): v128 {
  if (isFloat<T>()) return v128.or(f64x2.pmin(a, b), f64x2.ne(b, b));
  return sizeof<T>() < 8 ? v128.min<T>(a, b) : choose(less<T>(a, b), a, b);
}

/** Wasm cannot multiply bytes, but the low byte of a product of words is that of their low bytes. @inline */
function product<T>(a: v128, b: v128): v128 {
  if (sizeof<T>() > 1) return v128.mul<T>(a, b);
  const high = i16x8.shl(i16x8.mul(i16x8.shr_u(a, 8), i16x8.shr_u(b, 8)), 8);
  return v128.or(high, i16x8.shr_u(i16x8.shl(i16x8.mul(a, b), 8), 8));
}

/** The float64 1 is ten set bits after two clear ones. Shifts spare V8 from building a constant at each use. @inline */
function oneWhere<T>(mask: v128): v128 {
  return isFloat<T>() ? i64x2.shr_u(i64x2.shl(mask, 54), 2) : v128.neg<T>(mask);
}

/** @inline */
function sign<T>(x: v128, zero: v128): v128 {
  return v128.sub<T>(oneWhere<T>(less<T>(zero, x)), oneWhere<T>(less<T>(x, zero)));
}

/** Each loop is spelt out, since the compiler would merge inlined copies of one loop and choose at each vector. */
function evaluateLanes<T>(opcode: Opcode, a: Register, b: Register, c: Register, to: usize, end: usize): void {
  const zero = i32x4.splat(0);
  const iStep = a.step;
  const jStep = b.step;
  const kStep = c.step;
  let i = a.address;
  let j = b.address;
  let k = c.address;
  // biome-ignore format: a table, one primitive to a line
  switch (opcode) {
    case Opcode.neg: for (; to < end; to += 16, i += iStep) v128.store(to, v128.neg<T>(v128.load(i))); return;
    case Opcode.abs: for (; to < end; to += 16, i += iStep) v128.store(to, v128.abs<T>(v128.load(i))); return;
    case Opcode.sign: for (; to < end; to += 16, i += iStep) v128.store(to, sign<T>(v128.load(i), zero)); return;
    case Opcode.relu: for (; to < end; to += 16, i += iStep) v128.store(to, v128.andnot(v128.load(i), less<T>(v128.load(i), zero))); return;
    case Opcode.add: for (; to < end; to += 16, i += iStep, j += jStep) v128.store(to, v128.add<T>(v128.load(i), v128.load(j))); return;
    case Opcode.sub: for (; to < end; to += 16, i += iStep, j += jStep) v128.store(to, v128.sub<T>(v128.load(i), v128.load(j))); return;
    case Opcode.mul: for (; to < end; to += 16, i += iStep, j += jStep) v128.store(to, product<T>(v128.load(i), v128.load(j))); return;
    case Opcode.maximum: for (; to < end; to += 16, i += iStep, j += jStep) v128.store(to, greatest<T>(v128.load(i), v128.load(j))); return;
    case Opcode.minimum: for (; to < end; to += 16, i += iStep, j += jStep) v128.store(to, least<T>(v128.load(i), v128.load(j))); return;
    case Opcode.eq: for (; to < end; to += 16, i += iStep, j += jStep) v128.store(to, oneWhere<T>(v128.eq<T>(v128.load(i), v128.load(j)))); return;
    case Opcode.ne: for (; to < end; to += 16, i += iStep, j += jStep) v128.store(to, oneWhere<T>(v128.ne<T>(v128.load(i), v128.load(j)))); return;
    case Opcode.lt: for (; to < end; to += 16, i += iStep, j += jStep) v128.store(to, oneWhere<T>(less<T>(v128.load(i), v128.load(j)))); return;
    case Opcode.le: for (; to < end; to += 16, i += iStep, j += jStep) v128.store(to, oneWhere<T>(atMost<T>(v128.load(i), v128.load(j)))); return;
    case Opcode.gate: for (; to < end; to += 16, i += iStep, j += jStep) v128.store(to, v128.andnot(v128.load(i), atMost<T>(v128.load(j), zero))); return;
    case Opcode.where: for (; to < end; to += 16, i += iStep, j += jStep, k += kStep) v128.store(to, v128.bitselect(v128.load(k), v128.load(j), v128.eq<T>(v128.load(i), zero))); return;
    case Opcode.clamp: for (; to < end; to += 16, i += iStep, j += jStep, k += kStep) v128.store(to, least<T>(greatest<T>(v128.load(i), v128.load(j)), v128.load(k))); return;
  }
  if (isFloat<T>()) {
    // biome-ignore format: a table, one primitive to a line
    switch (opcode) {
      case Opcode.floor: for (; to < end; to += 16, i += iStep) v128.store(to, f64x2.floor(v128.load(i))); return;
      case Opcode.ceil: for (; to < end; to += 16, i += iStep) v128.store(to, f64x2.ceil(v128.load(i))); return;
      case Opcode.round: for (; to < end; to += 16, i += iStep) v128.store(to, f64x2.nearest(v128.load(i))); return;
      case Opcode.trunc: for (; to < end; to += 16, i += iStep) v128.store(to, f64x2.trunc(v128.load(i))); return;
      case Opcode.sqrt: for (; to < end; to += 16, i += iStep) v128.store(to, f64x2.sqrt(v128.load(i))); return;
      case Opcode.rsqrt: for (; to < end; to += 16, i += iStep) v128.store(to, f64x2.div(f64x2.splat(1), f64x2.sqrt(v128.load(i)))); return;
      case Opcode.div: for (; to < end; to += 16, i += iStep, j += jStep) v128.store(to, f64x2.div(v128.load(i), v128.load(j))); return;
    }
  } else if (sizeof<T>() === 1) {
    // biome-ignore format: a table, one primitive to a line
    switch (opcode) {
      case Opcode.bitwiseAnd: for (; to < end; to += 16, i += iStep, j += jStep) v128.store(to, v128.and(v128.load(i), v128.load(j))); return;
      case Opcode.bitwiseOr: for (; to < end; to += 16, i += iStep, j += jStep) v128.store(to, v128.or(v128.load(i), v128.load(j))); return;
      case Opcode.bitwiseXor: for (; to < end; to += 16, i += iStep, j += jStep) v128.store(to, v128.xor(v128.load(i), v128.load(j))); return;
    }
  }
  // An integer is its own floor.
  for (; to < end; to += 16, i += iStep) v128.store(to, v128.load(i));
}

/**
 * Writes `count` results at `to`, and up to a vector's end. `domain` is Float32, Float64, Uint8, Int32, Int64 or Uint64;
 * only the last two divide, shift or raise integers.
 */
export function evaluate(
  domain: ElementType,
  opcode: Opcode,
  a: Register,
  b: Register,
  c: Register,
  to: usize,
  count: i32,
): void {
  const end = to + ((<usize>count) << sizeShift(domain));
  const isCurve = opcode >= Opcode.exp && opcode < Opcode.add && opcode !== Opcode.relu;
  const isSimple = !isCurve && (opcode < Opcode.truncDivide || opcode > Opcode.bitwiseRightShift);
  // Bitwise primitives take every integer as bytes.
  const isBitwise = opcode >= Opcode.bitwiseAnd && opcode <= Opcode.bitwiseXor;
  if (domain === ElementType.Float32) evaluateFloats(opcode, a, b, c, to, (end - to + 15) & ~15);
  else if (domain === ElementType.Float64 && !isSimple)
    evaluateDoubles(opcode, a.address, a.step, b.address, b.step, to, end, false);
  else if (!isSimple) evaluateIntegers(opcode, a, b, to, end, domain === ElementType.Uint64);
  else if (domain === ElementType.Float64) evaluateLanes<f64>(opcode, a, b, c, to, end);
  else if (domain === ElementType.Uint8 || isBitwise) evaluateLanes<u8>(opcode, a, b, c, to, end);
  else if (domain === ElementType.Int32) evaluateLanes<i32>(opcode, a, b, c, to, end);
  else if (domain === ElementType.Int64) evaluateLanes<i64>(opcode, a, b, c, to, end);
  else evaluateLanes<u64>(opcode, a, b, c, to, end);
}
