// Elementary functions of two float64 lanes, with no branches, to within a few units in the last place. Each covers the
// ordinary part of its domain and gives NaN for the rest, which carries through any formula: the caller then asks the host.
// The polynomials are Chebyshev fits, lowest power first. math.ts says why constants are in tables.

import { choose, multiplyAddDoubles } from "./lanes";

/** @inline */
function entry(table: usize, index: i32 = 0): v128 {
  return v128.load64_splat(table + ((<usize>index) << 3));
}

const ONE = memory.data<f64>([1]);
const SIGN_BIT = memory.data<f64>([-0.0]);
/** The least normal number and the greatest finite one. */
const NORMAL_RANGE = memory.data<f64>([2.2250738585072014e-308, 1.7976931348623157e308]);

/** @inline */
export function one(): v128 {
  return entry(ONE);
}

/** `x`, negated wherever the sign bit of `model` is set. @inline */
export function timesSignOf(model: v128, x: v128): v128 {
  return v128.xor(x, v128.and(model, entry(SIGN_BIT)));
}

/** `result` where `isKnown` is all ones, and elsewhere all ones, which is a NaN. @inline */
export function onlyWhere(isKnown: v128, result: v128): v128 {
  return v128.or(result, v128.not(isKnown));
}

/** @inline */
function isPositiveNormal(x: v128): v128 {
  return v128.and(f64x2.ge(x, entry(NORMAL_RANGE)), f64x2.le(x, entry(NORMAL_RANGE, 1)));
}

/** A polynomial in `square` with every other coefficient from `c` on, for a constant count from 2 to 6. @inline */
function alternateTerms(c: usize, count: i32, square: v128): v128 {
  let sum = entry(c, 2 * count - 2);
  if (count > 5) sum = multiplyAddDoubles(sum, square, entry(c, 8));
  if (count > 4) sum = multiplyAddDoubles(sum, square, entry(c, 6));
  if (count > 3) sum = multiplyAddDoubles(sum, square, entry(c, 4));
  if (count > 2) sum = multiplyAddDoubles(sum, square, entry(c, 2));
  return multiplyAddDoubles(sum, square, entry(c));
}

/** The odd and the even terms are summed apart, which halves the wait for each. @inline */
function polynomial(c: usize, degree: i32, x: v128): v128 {
  const square = f64x2.mul(x, x);
  const odd = alternateTerms(c + 8, (degree + 1) >> 1, square);
  return multiplyAddDoubles(odd, x, alternateTerms(c, (degree >> 1) + 1, square));
}

// e^x = 2^n e^r, where n = round(x / ln 2) and r = x - n ln 2.

const LOG2_E = memory.data<f64>([1.4426950408889634]);
/** The first part has 32 bits, so its product with any exponent is exact. */
const MINUS_LN_2 = memory.data<f64>([-0.6931471806019545, 4.2009150726810846e-11]);
/** Adding 1.5 * 2^52 rounds to an integer n. With 1023 more, the sum's low bits are the exponent field of 2^n. */
const EXPONENT_ROUNDER = memory.data<f64>([6755399441056767]);
/** Within the first, e^x is normal. Below the second it is 0. */
const EXP_LIMITS = memory.data<f64>([708, -746]);
const EXP_PAST_LINEAR = memory.data<f64>([
  0.5000000000000001, 0.16666666666666669, 0.041666666666623824, 0.008333333333330039, 0.0013888888917367081,
  0.00019841269863171557, 2.4801521057868204e-5, 2.7557268276905696e-6, 2.7620201591031547e-7, 2.5100472505694996e-8,
]);

/** e^x - less, where `less` is 0 or 1. @inline */
export function expLess(x: v128, less: v128): v128 {
  const rounded = multiplyAddDoubles(x, entry(LOG2_E), entry(EXPONENT_ROUNDER));
  const n = f64x2.sub(rounded, entry(EXPONENT_ROUNDER));
  const r = multiplyAddDoubles(n, entry(MINUS_LN_2, 1), multiplyAddDoubles(n, entry(MINUS_LN_2), x));
  const expm1OfR = multiplyAddDoubles(f64x2.mul(r, r), polynomial(EXP_PAST_LINEAR, 9, r), r);
  const vanishes = f64x2.lt(x, entry(EXP_LIMITS, 1));
  const scale = v128.andnot(v128.or(i64x2.shl(rounded, 52), f64x2.gt(f64x2.abs(x), entry(EXP_LIMITS))), vanishes);
  return multiplyAddDoubles(scale, v128.andnot(expm1OfR, vanishes), f64x2.sub(scale, less));
}

// erf x = 1 - e^(-x P(x) / Q(x)), which keeps its digits near 0. The fit is tightest where the result depends most on it.

/** From here on, erf is 1 to the last bit. */
const ERF_SATURATION = memory.data<f64>([6]);
const ERF_P = memory.data<f64>([
  1.1283791670955128, 2.0237125120839288, 1.7252767955972943, 0.867809277499622, 0.26997716773677216,
  0.049558107868688354, 0.004400521945585456, 6.222571559614783e-5,
]);
const ERF_Q = memory.data<f64>([
  1, 1.2292789340367145, 0.7443605320114546, 0.2541050953754159, 0.049125651060317306, 0.0044028826197560125,
  6.216419821978975e-5,
]);

/** @inline */
export function erf(x: v128): v128 {
  const size = f64x2.pmin(f64x2.abs(x), entry(ERF_SATURATION));
  const exponent = f64x2.mul(f64x2.neg(size), f64x2.div(polynomial(ERF_P, 7, size), polynomial(ERF_Q, 6, size)));
  return timesSignOf(x, f64x2.abs(expLess(exponent, one())));
}

// log x = n ln 2 + 2 atanh s, where x = 2^n (1 + f), s = f / (2 + f), and 1 + f lies between the roots of 1/2 and 2.

const SQRT_HALF = memory.data<f64>([0.7071067811865476]);
const MINUS_INFINITY = memory.data<u64>([0xfff0000000000000]);
/** With an exponent field in its low bits, the first is the second plus that field's power of two. */
const EXPONENT_READER = memory.data<f64>([4503599627370496, 4503599627371519]);
const ATANH_PAST_LINEAR = memory.data<f64>([
  0.666666666666667, 0.3999999999989889, 0.28571428626253836, 0.22222211089379493, 0.18182892432537032,
  0.15331611722050653, 0.14617807153462828,
]);

/** The exponent field of 2^n. @inline */
function fieldOf(x: v128): v128 {
  return i64x2.shr_u(i64x2.add(i64x2.sub(x, entry(SQRT_HALF)), one()), 52);
}

/** -n. @inline */
function minusExponent(field: v128): v128 {
  return f64x2.sub(entry(EXPONENT_READER, 1), v128.or(field, entry(EXPONENT_READER)));
}

/** 1 + f. @inline */
function mantissaOf(x: v128, field: v128): v128 {
  return i64x2.add(i64x2.sub(x, i64x2.shl(field, 52)), one());
}

/** log x + correction, where that is tiny. @inline */
export function logPlus(x: v128, correction: v128): v128 {
  const field = fieldOf(x);
  const minusN = minusExponent(field);
  const mantissa = mantissaOf(x, field);
  const f = f64x2.sub(mantissa, one());
  const s = f64x2.div(f, f64x2.add(mantissa, one()));
  const square = f64x2.mul(s, s);
  // 2s is f - sf, so the error of s only reaches a small term.
  const factor = f64x2.sub(f64x2.mul(square, polynomial(ATANH_PAST_LINEAR, 6, square)), f);
  const rest = multiplyAddDoubles(s, factor, multiplyAddDoubles(minusN, entry(MINUS_LN_2, 1), correction));
  const logarithm = multiplyAddDoubles(minusN, entry(MINUS_LN_2), f64x2.add(f, rest));
  return choose(f64x2.eq(x, f64x2.splat(0)), entry(MINUS_INFINITY), onlyWhere(isPositiveNormal(x), logarithm));
}

// sin x is a sine or cosine of r = x - n pi/2, by the two low bits of n = round(2x / pi).

const TWO_OVER_PI = memory.data<f64>([0.6366197723675814]);
/** The first three parts have 26 bits each, so their products with n are exact up to the largest angle. */
const MINUS_HALF_PI = memory.data<f64>([
  -1.5707963407039642, 1.3909067675399456e-8, -6.123233932053594e-17, -6.36831716351095e-25,
]);
const LARGEST_ANGLE = memory.data<f64>([1e8]);
const SIN_PAST_LINEAR = memory.data<f64>([
  -0.16666666666666666, 0.008333333333330936, -0.00019841269836740532, 2.7557316093198404e-6, -2.505112989645018e-8,
  1.5917988979397204e-10,
]);
const COS_PAST_CONSTANT = memory.data<f64>([
  -0.5, 0.04166666666666664, -0.0013888888888880734, 2.480158729366189e-5, -2.7557315555381283e-7,
  2.0875885001628902e-9, -1.1367896347141843e-11,
]);

/** sin(x + quarterTurns pi/2) for x >= 0, or with `isTangent` that over the cosine. @inline */
export function turnedSine(x: v128, quarterTurns: i64, isTangent: bool): v128 {
  const rounded = multiplyAddDoubles(x, entry(TWO_OVER_PI), entry(EXPONENT_READER));
  const n = f64x2.sub(rounded, entry(EXPONENT_READER));
  let r = multiplyAddDoubles(n, entry(MINUS_HALF_PI), x);
  r = multiplyAddDoubles(n, entry(MINUS_HALF_PI, 1), r);
  r = multiplyAddDoubles(n, entry(MINUS_HALF_PI, 2), r);
  r = multiplyAddDoubles(n, entry(MINUS_HALF_PI, 3), r);
  const square = f64x2.mul(r, r);
  const sine = multiplyAddDoubles(f64x2.mul(r, square), polynomial(SIN_PAST_LINEAR, 5, square), r);
  const cosine = multiplyAddDoubles(square, polynomial(COS_PAST_CONSTANT, 6, square), one());
  const quadrant = i64x2.add(rounded, i64x2.splat(quarterTurns));
  const isOdd = i64x2.neg(i64x2.shr_u(i64x2.shl(quadrant, 63), 63));
  let result = choose(isOdd, cosine, sine);
  if (isTangent) result = f64x2.div(result, choose(isOdd, f64x2.neg(sine), cosine));
  else result = timesSignOf(i64x2.shl(quadrant, 62), result);
  return v128.or(result, f64x2.gt(x, entry(LARGEST_ANGLE)));
}

// An angle in the first octant is atan t or pi/4 + atan t, for a t within tan(pi/8). The other octants mirror it.

const TAN_EIGHTH_PI = memory.data<f64>([0.41421356237309503]);
const QUARTER_HALF_AND_PI = memory.data<f64>([0.7853981633974483, 1.5707963267948966, 3.141592653589793]);
const ATAN_PAST_LINEAR = memory.data<f64>([
  -0.3333333333333333, 0.1999999999999548, -0.14285714284657894, 0.11111111014561013, -0.09090904549884611,
  0.0769218253511664, -0.06664502215671353, 0.05858068756860806, -0.05085030492807691, 0.03921955253246738,
  -0.019162068915809672,
]);

/** `angle`, or `whole - angle` where `isMirrored`. @inline */
function mirrored(isMirrored: v128, whole: v128, angle: v128): v128 {
  return f64x2.add(timesSignOf(isMirrored, angle), v128.and(isMirrored, whole));
}

/** @inline */
export function atan2(y: v128, x: v128): v128 {
  const low = f64x2.pmin(f64x2.abs(y), f64x2.abs(x));
  const high = f64x2.pmax(f64x2.abs(x), f64x2.abs(y));
  const isUpper = f64x2.gt(low, f64x2.mul(high, entry(TAN_EIGHTH_PI)));
  const divisor = f64x2.add(high, v128.and(isUpper, low));
  const t = f64x2.div(f64x2.sub(low, v128.and(isUpper, high)), divisor);
  const square = f64x2.mul(t, t);
  let angle = multiplyAddDoubles(f64x2.mul(t, square), polynomial(ATAN_PAST_LINEAR, 10, square), t);
  angle = f64x2.add(angle, v128.and(isUpper, entry(QUARTER_HALF_AND_PI)));
  angle = mirrored(f64x2.ne(high, f64x2.abs(x)), entry(QUARTER_HALF_AND_PI, 1), angle);
  angle = mirrored(f64x2.lt(x, f64x2.splat(0)), entry(QUARTER_HALF_AND_PI, 2), angle);
  return onlyWhere(isPositiveNormal(divisor), timesSignOf(y, angle));
}

/** Under this, a quotient's products with both halves of a divisor are exact. */
const LARGEST_QUOTIENT = memory.data<f64>([33554432]);
const HIGH_HALF = memory.data<u64>([0xfffffffff8000000]);

/** The first 26 bits of `x`. Its products with both halves of another number are exact. @inline */
function leadingBits(x: v128): v128 {
  return v128.and(x, entry(HIGH_HALF));
}

/** Exact, and with the sign of `a`. @inline */
export function fmod(a: v128, b: v128): v128 {
  const divisor = f64x2.abs(b);
  const quotient = f64x2.trunc(f64x2.div(f64x2.abs(a), divisor));
  const high = leadingBits(divisor);
  const nearly = f64x2.sub(f64x2.abs(a), f64x2.mul(quotient, high));
  const rest = f64x2.sub(nearly, f64x2.mul(quotient, f64x2.sub(divisor, high)));
  // A quotient that was rounded up to a whole number leaves a rest below zero.
  const isExact = v128.and(f64x2.lt(quotient, entry(LARGEST_QUOTIENT)), f64x2.ge(rest, f64x2.splat(0)));
  return onlyWhere(isExact, timesSignOf(a, rest));
}

// x^y = e^(y log x). That product needs more bits than float64 has, so each step keeps a high part and a low one.

/** Only the series past 2s is rounded as one number. Where y times it is larger than this, its error would show. */
const LARGEST_SERIES = memory.data<f64>([0.03125]);

/**
 * e^(high + low), where `low` is small. Before its last rounding it is within half a unit, so a result that float64 can
 * hold is exact. @inline
 */
function expOfSum(high: v128, low: v128): v128 {
  const rounded = multiplyAddDoubles(high, entry(LOG2_E), entry(EXPONENT_ROUNDER));
  const n = f64x2.sub(rounded, entry(EXPONENT_ROUNDER));
  const rHigh = multiplyAddDoubles(n, entry(MINUS_LN_2), high);
  const rLow = multiplyAddDoubles(n, entry(MINUS_LN_2, 1), low);
  const r = f64x2.add(rHigh, rLow);
  const linear = f64x2.add(one(), rHigh);
  const lost = f64x2.add(f64x2.add(f64x2.sub(one(), linear), rHigh), rLow);
  const rest = multiplyAddDoubles(f64x2.mul(r, r), polynomial(EXP_PAST_LINEAR, 9, r), lost);
  const scale = v128.or(i64x2.shl(rounded, 52), f64x2.gt(f64x2.abs(high), entry(EXP_LIMITS)));
  return f64x2.mul(f64x2.add(linear, rest), scale);
}

/** For x > 0. @inline */
export function pow(x: v128, y: v128): v128 {
  const field = fieldOf(x);
  const minusN = minusExponent(field);
  const mantissa = mantissaOf(x, field);
  const f = f64x2.sub(mantissa, one());
  const inverse = f64x2.div(one(), f64x2.add(mantissa, one()));
  const sHigh = leadingBits(f64x2.mul(f, inverse));
  const twiceHigh = f64x2.add(sHigh, sHigh);
  const nearly = f64x2.sub(f64x2.sub(f, twiceHigh), f64x2.mul(sHigh, leadingBits(f)));
  const sLow = f64x2.mul(f64x2.sub(nearly, f64x2.mul(sHigh, f64x2.sub(f, leadingBits(f)))), inverse);
  const s = f64x2.add(sHigh, sLow);
  const square = f64x2.mul(s, s);
  const series = f64x2.mul(f64x2.mul(s, square), polynomial(ATANH_PAST_LINEAR, 6, square));

  const octaves = f64x2.mul(minusN, entry(MINUS_LN_2));
  const logHigh = leadingBits(f64x2.add(f64x2.add(octaves, twiceHigh), series));
  const lost = f64x2.add(f64x2.add(f64x2.sub(octaves, logHigh), twiceHigh), series);
  const logLow = f64x2.add(lost, multiplyAddDoubles(minusN, entry(MINUS_LN_2, 1), f64x2.add(sLow, sLow)));

  const yHigh = leadingBits(y);
  const low = multiplyAddDoubles(f64x2.sub(y, yHigh), logHigh, f64x2.mul(y, logLow));
  const isAccurate = f64x2.le(f64x2.abs(f64x2.mul(y, series)), entry(LARGEST_SERIES));
  return onlyWhere(v128.and(isPositiveNormal(x), isAccurate), expOfSum(f64x2.mul(yHigh, logHigh), low));
}

// A power of float32 needs its logarithm to a few more bits than float32 has, so it takes short polynomials in float64.

const LOG2_OVER_S = memory.data<f64>([
  2.885390081790048, 0.9617966733682309, 0.5770835830070097, 0.411672687343722, 0.3407329932431587,
]);
const EXP2_OVER_R = memory.data<f64>([
  0.6931471880262288, 0.24022650760568126, 0.05550357114219078, 0.009618082557277852, 0.0013390863364671234,
  0.0001545316294512069,
]);
/** Well past the exponents of float32. */
const EXP2_DOMAIN = memory.data<f64>([-200, 200]);

/** The binary logarithm of (mantissa 2^n)^y, within the range that `roughExp2` takes. @inline */
export function roughLog2OfPower(mantissa: v128, n: v128, y: v128): v128 {
  const s = f64x2.div(f64x2.sub(mantissa, one()), f64x2.add(mantissa, one()));
  const product = f64x2.mul(y, multiplyAddDoubles(s, polynomial(LOG2_OVER_S, 4, f64x2.mul(s, s)), n));
  return f64x2.pmin(f64x2.pmax(product, entry(EXP2_DOMAIN)), entry(EXP2_DOMAIN, 1));
}

/** 2^x to 1e-8. @inline */
export function roughExp2(x: v128): v128 {
  const rounded = f64x2.add(x, entry(EXPONENT_ROUNDER));
  const r = f64x2.sub(x, f64x2.sub(rounded, entry(EXPONENT_ROUNDER)));
  return f64x2.mul(multiplyAddDoubles(r, polynomial(EXP2_OVER_R, 5, r), one()), i64x2.shl(rounded, 52));
}
