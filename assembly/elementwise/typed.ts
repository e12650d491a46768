// The simple primitives on the lanes of every type but float32. These loops wait for memory, so one serves all of a type's.

import { ElementType } from "../runtime/types";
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

/** @inline */
function greatest<T>(a: v128, b: v128): v128 {
  if (isFloat<T>() || sizeof<T>() < 8) return v128.max<T>(a, b);
  return v128.bitselect(b, a, less<T>(a, b));
}

/** @inline */
function least<T>(a: v128, b: v128): v128 {
  if (isFloat<T>() || sizeof<T>() < 8) return v128.min<T>(a, b);
  return v128.bitselect(a, b, less<T>(a, b));
}

/** Wasm cannot multiply bytes, but the low byte of a product of words is that of their low bytes. @inline */
function product<T>(a: v128, b: v128): v128 {
  if (sizeof<T>() > 1) return v128.mul<T>(a, b);
  const high = i16x8.shl(i16x8.mul(i16x8.shr_u(a, 8), i16x8.shr_u(b, 8)), 8);
  return v128.or(high, i16x8.shr_u(i16x8.shl(i16x8.mul(a, b), 8), 8));
}

/** @inline */
function primitive<T>(opcode: Opcode, a: v128, b: v128, third: usize, one: v128): v128 {
  const zero = i32x4.splat(0);
  // biome-ignore format: a table, one primitive to a line
  switch (opcode) {
    case Opcode.neg: return v128.neg<T>(a);
    case Opcode.abs: return v128.abs<T>(a);
    case Opcode.sign: return v128.sub<T>(v128.and(less<T>(zero, a), one), v128.and(less<T>(a, zero), one));
    case Opcode.relu: return v128.andnot(a, less<T>(a, zero));
    case Opcode.add: return v128.add<T>(a, b);
    case Opcode.sub: return v128.sub<T>(a, b);
    case Opcode.mul: return product<T>(a, b);
    case Opcode.maximum: return greatest<T>(a, b);
    case Opcode.minimum: return least<T>(a, b);
    case Opcode.eq: return v128.and(one, v128.eq<T>(a, b));
    case Opcode.ne: return v128.andnot(one, v128.eq<T>(a, b));
    case Opcode.lt: return v128.and(one, less<T>(a, b));
    case Opcode.le: return v128.and(one, atMost<T>(a, b));
    case Opcode.bitwiseAnd: return v128.and(a, b);
    case Opcode.bitwiseOr: return v128.or(a, b);
    case Opcode.bitwiseXor: return v128.xor(a, b);
    case Opcode.gate: return v128.andnot(a, atMost<T>(b, zero));
    case Opcode.where: return v128.bitselect(v128.load(third), b, v128.eq<T>(a, zero));
    case Opcode.clamp: return least<T>(greatest<T>(a, b), v128.load(third));
  }
  // An integer is its own floor.
  if (!isFloat<T>()) return a;
  // biome-ignore format: a table, one primitive to a line
  switch (opcode) {
    case Opcode.floor: return f64x2.floor(a);
    case Opcode.ceil: return f64x2.ceil(a);
    case Opcode.round: return f64x2.nearest(a);
    case Opcode.trunc: return f64x2.trunc(a);
    case Opcode.sqrt: return f64x2.sqrt(a);
    case Opcode.rsqrt: return f64x2.div(one, f64x2.sqrt(a));
    default: return f64x2.div(a, b);
  }
}

function evaluateLanes<T extends number>(
  opcode: Opcode,
  a: Register,
  b: Register,
  c: Register,
  to: usize,
  end: usize,
): void {
  const aStep = a.step;
  const bStep = b.step;
  const cStep = c.step;
  let i = a.address;
  let j = b.address;
  const one = v128.splat<T>(<T>1);
  for (let k = c.address; to < end; to += 16, i += aStep, j += bStep, k += cStep) {
    v128.store(to, primitive<T>(opcode, v128.load(i), v128.load(j), k, one));
  }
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
  if (domain === ElementType.Float32) evaluateFloats(opcode, a, b, c, to, (end - to + 15) & ~15);
  else if (domain === ElementType.Float64 && !isSimple)
    evaluateDoubles(opcode, a.address, a.step, b.address, b.step, to, end, false);
  else if (!isSimple) evaluateIntegers(opcode, a, b, to, end, domain === ElementType.Uint64);
  else if (domain === ElementType.Float64) evaluateLanes<f64>(opcode, a, b, c, to, end);
  else if (domain === ElementType.Uint8) evaluateLanes<u8>(opcode, a, b, c, to, end);
  else if (domain === ElementType.Int32) evaluateLanes<i32>(opcode, a, b, c, to, end);
  else if (domain === ElementType.Int64) evaluateLanes<i64>(opcode, a, b, c, to, end);
  else evaluateLanes<u64>(opcode, a, b, c, to, end);
}
