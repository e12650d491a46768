// The primitives that take many instructions, on float64 lanes. Float32 widens to these for its rarer functions, which
// are then as good as correctly rounded. Functions that share a series share a loop.

import {
  atan2,
  erf,
  expLess,
  fmod,
  logPlus,
  one,
  onlyWhere,
  pow,
  roughExp2,
  roughLog2OfPower,
  timesSignOf,
  turnedSine,
} from "../simd/double-math";
import { choose } from "../simd/lanes";
import { Opcode } from "./opcode";
import { Register } from "./register";
import { evaluateFloat } from "./scalar";

/** @inline */
function halved(x: v128): v128 {
  return f64x2.mul(x, f64x2.splat(0.5));
}

/** @inline */
function exponential(opcode: Opcode, a: v128): v128 {
  const isLogistic = opcode >= Opcode.sigmoid;
  let x = a;
  if (opcode > Opcode.expm1) x = isLogistic ? f64x2.neg(a) : f64x2.abs(opcode === Opcode.tanh ? f64x2.add(a, a) : a);
  const grown = expLess(x, opcode === Opcode.exp || isLogistic ? f64x2.splat(0) : one());
  if (opcode === Opcode.exp) return grown;
  if (opcode === Opcode.expm1) return timesSignOf(a, f64x2.abs(grown));
  const next = f64x2.add(grown, one());
  if (isLogistic) return f64x2.div(opcode === Opcode.silu ? a : one(), next);
  if (opcode === Opcode.cosh) return halved(f64x2.add(next, f64x2.div(one(), next)));
  if (opcode === Opcode.tanh) return timesSignOf(a, f64x2.div(grown, f64x2.add(next, one())));
  return timesSignOf(a, halved(f64x2.add(grown, f64x2.div(grown, next))));
}

/** The function of `a` is log1p of this, but for its sign and a factor. @inline */
function excessOverOne(opcode: Opcode, a: v128): v128 {
  if (opcode === Opcode.log1p) return a;
  const size = f64x2.abs(a);
  if (opcode === Opcode.atanh) return f64x2.div(f64x2.add(size, size), f64x2.sub(one(), size));
  if (opcode === Opcode.acosh) {
    const excess = f64x2.sub(a, one());
    return onlyWhere(f64x2.ge(a, one()), f64x2.add(excess, f64x2.sqrt(f64x2.mul(excess, f64x2.add(a, one())))));
  }
  const square = f64x2.mul(a, a);
  return f64x2.add(size, f64x2.div(square, f64x2.add(f64x2.sqrt(f64x2.add(square, one())), one())));
}

/** @inline */
function logarithmic(opcode: Opcode, a: v128, isFloat32: bool): v128 {
  const isNearOne = opcode === Opcode.log1p || opcode > Opcode.log10;
  let x = a;
  let correction = f64x2.splat(0);
  if (isNearOne) {
    const excess = excessOverOne(opcode, a);
    x = f64x2.add(excess, one());
    correction = f64x2.div(f64x2.sub(excess, f64x2.sub(x, one())), x);
  }
  const logarithm = logPlus(x, correction);
  if (opcode === Opcode.log) return logarithm;
  if (isNearOne) return timesSignOf(a, f64x2.abs(opcode === Opcode.atanh ? halved(logarithm) : logarithm));
  const scaled = f64x2.mul(logarithm, f64x2.splat(opcode === Opcode.log2 ? Math.LOG2E : Math.LOG10E));
  if (isFloat32) return scaled;
  // The product misses the whole logarithms of 8 and 1000 by a unit, which only float32 rounds away.
  return v128.or(scaled, f64x2.lt(f64x2.abs(f64x2.sub(scaled, f64x2.nearest(scaled))), f64x2.splat(1e-12)));
}

/** @inline */
function normal(opcode: Opcode, a: v128): v128 {
  const area = erf(opcode === Opcode.erf ? a : f64x2.mul(a, f64x2.splat(Math.SQRT1_2)));
  return opcode === Opcode.erf ? area : f64x2.mul(halved(a), f64x2.add(area, one()));
}

/** @inline */
function circular(opcode: Opcode, a: v128): v128 {
  const result = turnedSine(f64x2.abs(a), i64(opcode === Opcode.cos), opcode === Opcode.tan);
  return opcode === Opcode.cos ? result : timesSignOf(a, result);
}

/** @inline */
function angular(opcode: Opcode, a: v128, b: v128): v128 {
  if (opcode === Opcode.atan) b = one();
  else if (opcode < Opcode.atan) b = f64x2.sqrt(f64x2.mul(f64x2.sub(one(), a), f64x2.add(one(), a)));
  return atan2(opcode === Opcode.acos ? b : a, opcode === Opcode.acos ? a : b);
}

/** @inline */
function dividing(opcode: Opcode, a: v128, b: v128): v128 {
  if (opcode === Opcode.truncDivide) return f64x2.trunc(f64x2.div(a, b));
  const rest = fmod(a, b);
  if (opcode === Opcode.fmod) return rest;
  const wraps = f64x2.lt(timesSignOf(b, rest), f64x2.splat(0));
  if (opcode === Opcode.remainder) return choose(wraps, f64x2.add(rest, b), rest);
  return f64x2.sub(f64x2.nearest(f64x2.div(f64x2.sub(a, rest), b)), v128.and(wraps, one()));
}

/** A negative base needs a whole exponent, and an odd one keeps its sign. @inline */
function raised(a: v128, b: v128): v128 {
  const zero = f64x2.splat(0);
  const isWhole = f64x2.eq(b, f64x2.trunc(b));
  const isOdd = v128.and(isWhole, f64x2.ne(halved(b), f64x2.trunc(halved(b))));
  const size = v128.andnot(pow(f64x2.abs(a), b), v128.and(f64x2.eq(a, zero), f64x2.gt(b, zero)));
  return v128.or(timesSignOf(v128.and(a, isOdd), size), v128.andnot(f64x2.lt(a, zero), isWhole));
}

/** Only the lanes that are NaN, so that each result depends on its lane alone, however the elements fall into vectors. */
function mendOnHost(opcode: Opcode, a: v128, b: v128, result: v128): v128 {
  const first = evaluateFloat(opcode, f64x2.extract_lane(a, 0), f64x2.extract_lane(b, 0));
  const second = evaluateFloat(opcode, f64x2.extract_lane(a, 1), f64x2.extract_lane(b, 1));
  return choose(f64x2.eq(result, result), result, f64x2(first, second));
}

/** @inline */
function loadPair(address: usize, isFloat32: bool): v128 {
  return isFloat32 ? f64x2.promote_low_f32x4(v128.load64_zero(address)) : v128.load(address);
}

/** `series` is a constant, the first opcode of its family. @inline */
function seriesLoop(
  series: Opcode,
  opcode: Opcode,
  left: usize,
  leftStep: usize,
  right: usize,
  rightStep: usize,
  to: usize,
  end: usize,
  isFloat32: bool,
): void {
  const shift = <usize>isFloat32;
  for (; to < end; to += 16 >> shift, left += leftStep >> shift, right += rightStep >> shift) {
    const a = loadPair(left, isFloat32);
    let result = i64x2.splat(-1);
    if (series === Opcode.exp) result = exponential(opcode, a);
    if (series === Opcode.log) result = logarithmic(opcode, a, isFloat32);
    if (series === Opcode.erf) result = normal(opcode, a);
    if (series === Opcode.sin) result = circular(opcode, a);
    if (series === Opcode.asin) result = angular(opcode, a, loadPair(right, isFloat32));
    if (series === Opcode.truncDivide) result = dividing(opcode, a, loadPair(right, isFloat32));
    if (series === Opcode.pow) result = raised(a, v128.load(right));
    if (v128.any_true(f64x2.ne(result, result))) {
      result = mendOnHost(opcode, loadPair(left, isFloat32), loadPair(right, isFloat32), result);
    }
    if (isFloat32) v128.store64_lane(to, f32x4.demote_f64x2_zero(result), 0);
    else v128.store(to, result);
  }
}

/** The operands' steps are those of a `Register`. */
export function evaluateDoubles(
  opcode: Opcode,
  a: usize,
  aStep: usize,
  b: usize,
  bStep: usize,
  to: usize,
  end: usize,
  isFloat32: bool,
): void {
  // biome-ignore format: a table, one family to two lines
  switch (opcode) {
    case Opcode.exp: case Opcode.expm1: case Opcode.sinh: case Opcode.cosh: case Opcode.tanh: case Opcode.sigmoid: case Opcode.silu:
      seriesLoop(Opcode.exp, opcode, a, aStep, b, bStep, to, end, isFloat32); break;
    case Opcode.log: case Opcode.log1p: case Opcode.log2: case Opcode.log10: case Opcode.asinh: case Opcode.acosh: case Opcode.atanh:
      seriesLoop(Opcode.log, opcode, a, aStep, b, bStep, to, end, isFloat32); break;
    case Opcode.erf: case Opcode.gelu:
      seriesLoop(Opcode.erf, opcode, a, aStep, b, bStep, to, end, isFloat32); break;
    case Opcode.sin: case Opcode.cos: case Opcode.tan:
      seriesLoop(Opcode.sin, opcode, a, aStep, b, bStep, to, end, isFloat32); break;
    case Opcode.asin: case Opcode.acos: case Opcode.atan: case Opcode.atan2:
      seriesLoop(Opcode.asin, opcode, a, aStep, b, bStep, to, end, isFloat32); break;
    case Opcode.truncDivide: case Opcode.floorDivide: case Opcode.fmod: case Opcode.remainder:
      seriesLoop(Opcode.truncDivide, opcode, a, aStep, b, bStep, to, end, isFloat32); break;
    case Opcode.pow:
      seriesLoop(Opcode.pow, opcode, a, aStep, b, bStep, to, end, false); break;
    default:
      for (; to < end; to += 8, a += aStep >> 1, b += bStep >> 1) store<f64>(to, evaluateFloat(opcode, load<f64>(a), load<f64>(b)));
  }
}

/** @inline */
function lowPair(x: v128): v128 {
  return f64x2.promote_low_f32x4(x);
}

/** @inline */
function highHalf(x: v128): v128 {
  return v128.shuffle<f64>(x, x, 1, 1);
}

/** @inline */
function highPair(x: v128): v128 {
  return lowPair(highHalf(x));
}

/** @inline */
function joined(low: v128, high: v128): v128 {
  return v128.shuffle<f64>(f32x4.demote_f64x2_zero(low), f32x4.demote_f64x2_zero(high), 0, 2);
}

/** The root of a half, the least normal number, infinity and a half. */
const POWER_CONSTANTS = memory.data<u32>([0x3f3504f3, 0x00800000, 0x7f800000, 0x3f000000]);

/** @inline */
function powerConstant(index: usize): v128 {
  return v128.load32_splat(POWER_CONSTANTS + (index << 2));
}

/** Corrects `power`, that of the sizes of `x` as if they were normal, where `x` is not positive and normal. @inline */
function withSpecialBases(power: v128, x: v128, y: v128): v128 {
  const zero = f32x4.splat(0);
  const size = f32x4.abs(x);
  const half = f32x4.mul(y, powerConstant(3));
  const isWhole = f32x4.eq(y, f32x4.trunc(y));
  const isOdd = v128.and(isWhole, f32x4.ne(half, f32x4.trunc(half)));
  const isNormal = v128.andnot(f32x4.lt(size, powerConstant(2)), f32x4.lt(size, powerConstant(1)));
  const vanishes = v128.and(f32x4.eq(x, zero), f32x4.gt(y, zero));
  // All ones is a NaN, which the host mends.
  const unsigned = choose(isNormal, power, v128.not(vanishes));
  return v128.or(v128.or(unsigned, v128.and(v128.xor(x, size), isOdd)), v128.andnot(f32x4.lt(x, zero), isWhole));
}

/** `pow` of float32. Each turn takes one vector's logarithms and raises those of the one before, so that neither waits long. */
export function raiseFloats(bases: Register, exponents: Register, start: usize, end: usize): void {
  const iStep = bases.step;
  const jStep = exponents.step;
  let low = f64x2.splat(0);
  let high = low;
  for (let to = start, i = bases.address, j = exponents.address; to <= end; to += 16, i += iStep, j += jStep) {
    const earlierLow = low;
    const earlierHigh = high;
    if (to < end) {
      const size = f32x4.abs(v128.load(i));
      const field = i32x4.shr_s(i32x4.sub(size, powerConstant(0)), 23);
      const mantissa = i32x4.sub(size, i32x4.shl(field, 23));
      low = roughLog2OfPower(lowPair(mantissa), f64x2.convert_low_i32x4_s(field), loadPair(j, true));
      high = roughLog2OfPower(highPair(mantissa), f64x2.convert_low_i32x4_s(highHalf(field)), loadPair(j + 8, true));
    }
    if (to === start) continue;
    let power = joined(roughExp2(earlierLow), roughExp2(earlierHigh));
    const x = v128.load(i - iStep);
    const y = v128.load(j - jStep);
    // A step of the exponent either way sets the sign bit of any number that is not positive and normal.
    const step = powerConstant(1);
    if (i32x4.bitmask(v128.or(i32x4.sub(x, step), i32x4.add(x, step)))) power = withSpecialBases(power, x, y);
    if (i32x4.bitmask(f32x4.ne(power, power))) {
      const mended = mendOnHost(Opcode.pow, lowPair(x), lowPair(y), lowPair(power));
      power = joined(mended, mendOnHost(Opcode.pow, highPair(x), highPair(y), highPair(power)));
    }
    v128.store(to - 16, power);
  }
}
