// Elementary functions of four float32 lanes, with no branches. Each passes NaN on and keeps the sign of a zero.
// The polynomials are minimax fits, lowest power first. A stated error is the largest over a dense sweep, on either binary.
//
// Constants are loaded from tables. V8 rebuilds a vector literal from integer registers at each use, inside loops too,
// which takes up to four instructions; a splat load takes one, and none of the arithmetic units.

import { choose, clamp, multiplyAdd } from "./lanes";

/** Entry `index` of a table of 32-bit constants, in every lane. @inline */
function entry(table: usize, index: i32): v128 {
  return v128.load32_splat(table + ((<usize>index) << 2));
}

const ZERO = memory.data<f32>([0]);
const HALF = memory.data<f32>([0.5]);
const ONE = memory.data<f32>([1]);
const MINUS_ONE = memory.data<f32>([-1]);
const INFINITE = memory.data<u32>([0x7f800000]);
const SIGN_BIT = memory.data<u32>([0x80000000]);

/** The one constant at `address`, in every lane. @inline */
function splat(address: usize): v128 {
  return v128.load32_splat(address);
}

/** `x` with its sign bit set wherever that of `model` is. @inline */
function signedLike(model: v128, x: v128): v128 {
  return v128.or(x, v128.and(model, splat(SIGN_BIT)));
}

/** `c[0] + c[1] x + ... + c[degree] x^degree`, for a constant degree from 2 to 7. @inline */
function polynomial(c: usize, degree: i32, x: v128): v128 {
  let sum = entry(c, degree);
  if (degree > 6) sum = multiplyAdd(sum, x, entry(c, 6));
  if (degree > 5) sum = multiplyAdd(sum, x, entry(c, 5));
  if (degree > 4) sum = multiplyAdd(sum, x, entry(c, 4));
  if (degree > 3) sum = multiplyAdd(sum, x, entry(c, 3));
  if (degree > 2) sum = multiplyAdd(sum, x, entry(c, 2));
  sum = multiplyAdd(sum, x, entry(c, 1));
  return multiplyAdd(sum, x, entry(c, 0));
}

// e^x = 2^n e^r, where n = round(x / ln 2) and r = x - n ln 2.

const LOG2_E = memory.data<f32>([1.442695]);
/** The first part has so few bits that its product with any exponent is exact. */
const MINUS_LN_2 = memory.data<f32>([-0.693145751953125, -1.4286068e-6]);
/** Adding 1.5 * 2^23 rounds to an integer n. With 126 more, the sum's low bits are the exponent field of 2^(n - 1). */
const EXPONENT_ROUNDER = memory.data<f32>([12583038]);
/** At the low end 2^(n - 1) has an exponent field of 0, and so is 0. At the high end the result overflows. */
const EXP_DOMAIN = memory.data<f32>([-87.5, 89]);
const TWICE_EXP = memory.data<f32>([2, 1.9999994, 0.99998295, 0.33335274, 0.083796196, 0.016580567]);
const EXPM1_OVER_R = memory.data<f32>([1, 0.49999997, 0.16666543, 0.0416672, 0.008366538, 0.0013882518]);
/** Past these, e^x - 1 is -1 and tanh(x / 2) is 1, to the last bit. */
const SATURATION = memory.data<f32>([-20, 20]);

/** @inline */
function roundExponent(x: v128): v128 {
  return multiplyAdd(x, splat(LOG2_E), splat(EXPONENT_ROUNDER));
}

/** r, given the result of `roundExponent`. @inline */
function reduceByLn2(x: v128, rounded: v128): v128 {
  const n = f32x4.sub(rounded, splat(EXPONENT_ROUNDER));
  return multiplyAdd(n, entry(MINUS_LN_2, 1), multiplyAdd(n, entry(MINUS_LN_2, 0), x));
}

/** @inline */
function expInDomain(x: v128): v128 {
  const rounded = roundExponent(x);
  return f32x4.mul(polynomial(TWICE_EXP, 5, reduceByLn2(x, rounded)), i32x4.shl(rounded, 23));
}

/** (e^x - 1) / 2. @inline */
function halfExpm1InDomain(x: v128): v128 {
  const rounded = roundExponent(x);
  const r = reduceByLn2(x, rounded);
  const halfScale = i32x4.shl(rounded, 23);
  const expm1OfR = f32x4.mul(r, polynomial(EXPM1_OVER_R, 5, r));
  return multiplyAdd(halfScale, expm1OfR, f32x4.sub(halfScale, splat(HALF)));
}

/** Relative error under 2.5e-7. A result under 1.7e-38 is 0, so that none is subnormal. @inline */
export function exp(x: v128): v128 {
  return expInDomain(clamp(x, entry(EXP_DOMAIN, 0), entry(EXP_DOMAIN, 1)));
}

/** `exp` for x <= 0, one instruction shorter. @inline */
export function expOfNonPositive(x: v128): v128 {
  return expInDomain(f32x4.pmax(x, entry(EXP_DOMAIN, 0)));
}

// A power of two needs no product in its range reduction. But a caller's x / ln 2 is rounded, which adds 1e-7 |x| to the
// relative error of e^x: good enough only where small results are added to large ones, as in a softmax.

const EXP2_DOMAIN = memory.data<f32>([-126, 129]);
const TWICE_EXP2 = memory.data<f32>([2, 1.3862939, 0.48044482, 0.11101468, 0.019343103, 0.0026529355]);

/** @inline */
function exp2InDomain(x: v128): v128 {
  const rounded = f32x4.add(x, splat(EXPONENT_ROUNDER));
  const fraction = f32x4.sub(x, f32x4.sub(rounded, splat(EXPONENT_ROUNDER)));
  return f32x4.mul(polynomial(TWICE_EXP2, 5, fraction), i32x4.shl(rounded, 23));
}

/** 2^x for x <= 0, with the error of `exp`. @inline */
export function exp2OfNonPositive(x: v128): v128 {
  return exp2InDomain(f32x4.pmax(x, entry(EXP2_DOMAIN, 0)));
}

/** Relative error under 2.5e-7. @inline */
export function expm1(x: v128): v128 {
  const half = halfExpm1InDomain(clamp(x, entry(SATURATION, 0), entry(EXP_DOMAIN, 1)));
  return signedLike(x, f32x4.add(half, half));
}

/** Relative error under 2.5e-7, and never outside [-1, 1]. @inline */
export function tanh(x: v128): v128 {
  const half = halfExpm1InDomain(f32x4.pmin(f32x4.abs(f32x4.add(x, x)), entry(SATURATION, 1)));
  return signedLike(x, f32x4.div(half, f32x4.add(half, splat(ONE))));
}

/** Relative error under 3e-7, down to where `exp` gives 0. @inline */
export function sigmoid(x: v128): v128 {
  const small = expOfNonPositive(v128.or(x, splat(SIGN_BIT)));
  const one = splat(ONE);
  return f32x4.div(choose(i32x4.shr_s(x, 31), small, one), f32x4.add(small, one));
}

// log x = n ln 2 + log(1 + f), where x = 2^n (1 + f) and 1 + f lies between the square roots of 1/2 and 2.

const SQRT_HALF = memory.data<f32>([0.70710677]);
const LEAST_NORMAL = memory.data<u32>([0x00800000]);
const SUBNORMAL_EXPONENT = memory.data<i32>([-149]);
const LOG1P_PAST_LINEAR = memory.data<f32>([
  -0.4999999, 0.3333395, -0.25001755, 0.19962072, -0.16570508, 0.14917974, -0.14307521, 0.08734841,
]);

/** `log(x * 2^exponent) + correction`, for a normal, positive `x`. @inline */
function logOfNormal(x: v128, exponent: v128, correction: v128): v128 {
  const n = i32x4.shr_s(i32x4.sub(x, splat(SQRT_HALF)), 23);
  const f = f32x4.sub(i32x4.sub(x, i32x4.shl(n, 23)), splat(ONE));
  const minusN = f32x4.convert_i32x4_s(i32x4.neg(i32x4.add(n, exponent)));
  const smallTerms = multiplyAdd(minusN, entry(MINUS_LN_2, 1), correction);
  const rest = multiplyAdd(f32x4.mul(f, f), polynomial(LOG1P_PAST_LINEAR, 7, f), smallTerms);
  return multiplyAdd(minusN, entry(MINUS_LN_2, 0), f32x4.add(f, rest));
}

/** `logarithm` where `x` is positive and finite; elsewhere, the infinity or NaN that is the logarithm of `x`. @inline */
function withLogLimits(x: v128, logarithm: v128): v128 {
  const zero = splat(ZERO);
  const infinity = splat(INFINITE);
  const belowInfinity = choose(f32x4.lt(x, infinity), logarithm, x);
  // All ones is a NaN.
  return v128.or(choose(f32x4.eq(x, zero), f32x4.neg(infinity), belowInfinity), f32x4.lt(x, zero));
}

/** Relative error under 2e-7. @inline */
export function log(x: v128): v128 {
  // The bits of a subnormal, read as an integer, are its value times 2^149.
  const isSubnormal = i32x4.lt_s(x, splat(LEAST_NORMAL));
  const normal = choose(isSubnormal, f32x4.convert_i32x4_s(x), x);
  return withLogLimits(x, logOfNormal(normal, v128.and(isSubnormal, splat(SUBNORMAL_EXPONENT)), splat(ZERO)));
}

/** Relative error under 2e-7. @inline */
export function log1p(x: v128): v128 {
  const sum = f32x4.add(x, splat(ONE));
  const lostInSum = f32x4.sub(x, f32x4.sub(sum, splat(ONE)));
  return signedLike(x, withLogLimits(sum, logOfNormal(sum, splat(ZERO), f32x4.div(lostInSum, sum))));
}

/** Twice the inverse sinh of the root of (x - 1) / 2, where nothing overflows. Relative error under 3e-7. @inline */
export function acosh(x: v128): v128 {
  const one = splat(ONE);
  const square = f32x4.mul(f32x4.sub(x, one), splat(HALF));
  const root = f32x4.sqrt(square);
  // `pmin` drops the NaN of two infinities.
  const rest = f32x4.pmin(root, f32x4.div(square, f32x4.add(f32x4.sqrt(f32x4.add(square, one)), one)));
  const half = log1p(f32x4.add(root, rest));
  return f32x4.add(half, half);
}

// erf x = x P(x^2) / Q(x^2). At the ends of the domain that is safely past 1, so the clamped result is exactly 1.

const ERF_DOMAIN = memory.data<f32>([-4.4, 4.4]);
const ERF_P = memory.data<f32>([1.1283791, 0.19155033, 0.05287545, 0.0038081636, 0.00028468802, 2.025911e-6]);
const ERF_Q = memory.data<f32>([1, 0.5030897, 0.114559636, 0.015055093, 0.0011707267, 3.7831847e-5]);

/** Relative error under 5e-7, and never outside [-1, 1]. @inline */
export function erf(x: v128): v128 {
  const bounded = clamp(x, entry(ERF_DOMAIN, 0), entry(ERF_DOMAIN, 1));
  const square = f32x4.mul(bounded, bounded);
  const ratio = f32x4.div(f32x4.mul(bounded, polynomial(ERF_P, 5, square)), polynomial(ERF_Q, 5, square));
  return clamp(ratio, splat(MINUS_ONE), splat(ONE));
}

// sin x is a sine or cosine of r = x - n pi/2, by the two low bits of n = round(2x / pi).

const TWO_OVER_PI = memory.data<f32>([0.63661975]);
const ROUNDER = memory.data<f32>([12582912]);
/** The first three parts have 11 bits each, so their products with n are exact while n has 13. */
const MINUS_HALF_PI = memory.data<f32>([-1.5703125, -0.0004837512969970703, -7.549533620476723e-8, -2.563344e-12]);
const SIN_OVER_R = memory.data<f32>([1, -0.16666654, 0.008332151, -0.00019513954]);
const COS = memory.data<f32>([1, -0.49999884, 0.041655686, -0.0013590625]);

/** sin(x + quarterTurns pi/2). @inline */
function turnedSine(x: v128, quarterTurns: i32): v128 {
  const rounded = multiplyAdd(x, splat(TWO_OVER_PI), splat(ROUNDER));
  const n = f32x4.sub(rounded, splat(ROUNDER));
  let r = multiplyAdd(n, entry(MINUS_HALF_PI, 0), x);
  r = multiplyAdd(n, entry(MINUS_HALF_PI, 1), r);
  r = multiplyAdd(n, entry(MINUS_HALF_PI, 2), r);
  r = multiplyAdd(n, entry(MINUS_HALF_PI, 3), r);
  const square = f32x4.mul(r, r);
  const quadrant = quarterTurns ? i32x4.add(rounded, i32x4.splat(quarterTurns)) : rounded;
  const isOdd = i32x4.shr_s(i32x4.shl(quadrant, 31), 31);
  const unsigned = choose(isOdd, polynomial(COS, 3, square), f32x4.mul(r, polynomial(SIN_OVER_R, 3, square)));
  return v128.xor(unsigned, v128.and(i32x4.shl(quadrant, 30), splat(SIGN_BIT)));
}

/** Relative error under 2.5e-7 for |x| <= 8192, and unbounded beyond. @inline */
export function sin(x: v128): v128 {
  return turnedSine(x, 0);
}

/** Relative error under 2.5e-7 for |x| <= 8192, and unbounded beyond. @inline */
export function cos(x: v128): v128 {
  return turnedSine(x, 1);
}

// An angle in the first octant is atan t or pi/4 + atan t, for a t within tan(pi/8). The other octants mirror it.

const TAN_EIGHTH_PI = memory.data<f32>([0.41421357]);
const QUARTER_HALF_AND_PI = memory.data<f32>([0.7853982, 1.5707964, 3.1415927]);
const ATAN_PAST_LINEAR = memory.data<f32>([-0.33333313, 0.19998442, -0.14243065, 0.10590773, -0.06071304]);

/** Relative error under 3e-7. @inline */
export function atan2(y: v128, x: v128): v128 {
  const one = splat(ONE);
  const low = f32x4.pmin(f32x4.abs(y), f32x4.abs(x));
  const high = f32x4.pmax(f32x4.abs(x), f32x4.abs(y));
  // `pmin` drops the NaN of two infinities or two zeros, which have the slopes 1 and 0.
  const slope = v128.andnot(f32x4.pmin(one, f32x4.div(low, high)), f32x4.eq(high, splat(ZERO)));
  const isUpper = f32x4.gt(slope, splat(TAN_EIGHTH_PI));
  const t = choose(isUpper, f32x4.div(f32x4.sub(slope, one), f32x4.add(slope, one)), slope);
  const square = f32x4.mul(t, t);
  let angle = multiplyAdd(f32x4.mul(t, square), polynomial(ATAN_PAST_LINEAR, 4, square), t);
  angle = f32x4.add(angle, v128.and(isUpper, entry(QUARTER_HALF_AND_PI, 0)));
  angle = choose(f32x4.ne(high, f32x4.abs(x)), f32x4.sub(entry(QUARTER_HALF_AND_PI, 1), angle), angle);
  angle = choose(i32x4.shr_s(x, 31), f32x4.sub(entry(QUARTER_HALF_AND_PI, 2), angle), angle);
  return v128.or(signedLike(y, angle), v128.not(f32x4.le(low, high)));
}

// Activations of the form x g(x). At minus infinity that is a product with zero: NaN, as it is when spelt out in ops.

/** -2 sqrt(2 / pi) (1 + 0.044715 x^2) / ln 2, as a polynomial in x^2. */
const GELU_TANH_SLOPE = memory.data<f32>([-2.3022082, -0.10294324]);
const SILU_SLOPE = memory.data<f32>([-1.442695]);
const SIXTH = memory.data<f32>([0.16666667]);

/** x / (1 + 2^(slope x)). @inline */
function gatedBySigmoid(x: v128, slope: v128): v128 {
  const exponent = clamp(f32x4.mul(x, slope), entry(EXP2_DOMAIN, 0), entry(EXP2_DOMAIN, 1));
  return f32x4.div(x, f32x4.add(exp2InDomain(exponent), splat(ONE)));
}

/** Error under 3e-7 |x|. @inline */
export function gelu(x: v128): v128 {
  const half = splat(HALF);
  return f32x4.mul(x, multiplyAdd(erf(f32x4.mul(x, splat(SQRT_HALF))), half, half));
}

/** GELU's tanh approximation, through (1 + tanh u) / 2 = sigmoid 2u. Error under 3e-7 |x|. @inline */
export function geluTanh(x: v128): v128 {
  return gatedBySigmoid(x, multiplyAdd(f32x4.mul(x, x), entry(GELU_TANH_SLOPE, 1), entry(GELU_TANH_SLOPE, 0)));
}

/** Error under 3e-7 |x|. @inline */
export function silu(x: v128): v128 {
  return gatedBySigmoid(x, splat(SILU_SLOPE));
}

/** Error under 3e-7 |x|. @inline */
export function hardswish(x: v128): v128 {
  return f32x4.mul(x, clamp(multiplyAdd(x, splat(SIXTH), splat(HALF)), splat(ZERO), splat(ONE)));
}

// GELU's derivative is Phi(x) + x phi(x), and is 1 less its value at -x. Below zero, Phi(x) = phi(x) t P(t), where
// t = 1 / (1 + p |x|) (Abramowitz and Stegun, 26.2.17), so one exponential serves both terms.

const TAIL_STEEPNESS = memory.data<f32>([0.2316419]);
const TAIL_OVER_T = memory.data<f32>([0.31938153, -0.356563782, 1.781477937, -1.821255978, 1.330274429]);
/** The binary logarithm of phi(x), as a polynomial in x^2. */
const LOG2_DENSITY = memory.data<f32>([-1.3257481, -0.7213475]);
/** 2 sqrt(2 / pi) (1 + 3 * 0.044715 x^2), as a polynomial in x^2. */
const GELU_TANH_INNER_SLOPE = memory.data<f32>([1.5957691, 0.21406445]);

/** `below` where `x` is negative, and otherwise 1 less it. @inline */
function mirrored(x: v128, below: v128): v128 {
  return choose(i32x4.shr_s(x, 31), below, f32x4.sub(splat(ONE), below));
}

/** The derivative of `gelu`. Error under 5e-7. @inline */
export function geluSlope(x: v128): v128 {
  const size = f32x4.abs(x);
  const t = f32x4.div(splat(ONE), multiplyAdd(size, splat(TAIL_STEEPNESS), splat(ONE)));
  const density = exp2OfNonPositive(multiplyAdd(f32x4.mul(x, x), entry(LOG2_DENSITY, 1), entry(LOG2_DENSITY, 0)));
  return mirrored(x, f32x4.mul(density, f32x4.sub(f32x4.mul(t, polynomial(TAIL_OVER_T, 4, t)), size)));
}

/** The derivative of `geluTanh`. Error under 5e-7, and NaN where x^2 overflows, as when spelt out in ops. @inline */
export function geluTanhSlope(x: v128): v128 {
  const size = f32x4.abs(x);
  const square = f32x4.mul(x, x);
  const exponent = f32x4.mul(size, multiplyAdd(square, entry(GELU_TANH_SLOPE, 1), entry(GELU_TANH_SLOPE, 0)));
  const odds = exp2OfNonPositive(exponent);
  const rest = f32x4.div(splat(ONE), f32x4.add(odds, splat(ONE)));
  const gate = f32x4.mul(odds, rest);
  const inner = multiplyAdd(square, entry(GELU_TANH_INNER_SLOPE, 1), entry(GELU_TANH_INNER_SLOPE, 0));
  return mirrored(x, f32x4.sub(gate, f32x4.mul(f32x4.mul(f32x4.mul(gate, size), rest), inner)));
}
