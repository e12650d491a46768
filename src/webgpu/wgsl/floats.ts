// The elementwise primitives on floats, each under its op's name with "_f".
//
// WGSL lets a compiler assume that there is no NaN or infinity, and asks little accuracy of its built-in functions:
// drivers give NaN for tanh(100), and four digits for sin. So special values are found by their bits, and of the
// transcendental built-ins only exp, on a bounded range, is trusted.

import { GELU_TANH } from "../../ops/activation.js";

export const FLOATS = /* wgsl */ `
// A constant expression may not be a NaN or an infinity, so the bits pass through a parameter.
fn from_bits(bits: u32) -> f32 { return bitcast<f32>(bits); }
fn nan() -> f32 { return from_bits(0x7fc00000); }
fn infinity() -> f32 { return from_bits(0x7f800000); }
fn is_nan(x: f32) -> bool { return (bitcast<u32>(x) & 0x7fffffff) > 0x7f800000; }
fn is_finite(x: f32) -> bool { return (bitcast<u32>(x) & 0x7fffffff) < 0x7f800000; }
fn are_ordered(a: f32, b: f32) -> bool { return !(is_nan(a) | is_nan(b)); }
fn has_sign(x: f32) -> bool { return bitcast<i32>(x) < 0; }
fn with_sign(size: f32, x: f32) -> f32 {
  return bitcast<f32>((bitcast<u32>(size) & 0x7fffffff) | (bitcast<u32>(x) & 0x80000000));
}

fn neg_f(x: f32) -> f32 { return bitcast<f32>(bitcast<u32>(x) ^ 0x80000000); }
fn abs_f(x: f32) -> f32 { return with_sign(x, 1); }
fn sign_f(x: f32) -> f32 { return lt_f(0, x) - lt_f(x, 0); }
fn floor_f(x: f32) -> f32 { return floor(x); }
fn ceil_f(x: f32) -> f32 { return ceil(x); }
fn round_f(x: f32) -> f32 { return round(x); }
fn trunc_f(x: f32) -> f32 { return trunc(x); }
fn sqrt_f(x: f32) -> f32 { return select(select(x, sqrt(x), is_finite(x)), nan(), x < 0); }
fn rsqrt_f(x: f32) -> f32 { return div_f(1, sqrt_f(x)); }
fn add_f(a: f32, b: f32) -> f32 { return a + b; }
fn sub_f(a: f32, b: f32) -> f32 { return a - b; }
fn mul_f(a: f32, b: f32) -> f32 { return a * b; }
fn div_f(a: f32, b: f32) -> f32 { return a / b; }
fn maximum_f(a: f32, b: f32) -> f32 { return select(nan(), max(a, b), are_ordered(a, b)); }
fn minimum_f(a: f32, b: f32) -> f32 { return select(nan(), min(a, b), are_ordered(a, b)); }
fn clamp_f(x: f32, low: f32, high: f32) -> f32 { return minimum_f(maximum_f(x, low), high); }
fn eq_f(a: f32, b: f32) -> f32 { return f32(are_ordered(a, b) & (a == b)); }
fn ne_f(a: f32, b: f32) -> f32 { return 1 - eq_f(a, b); }
fn lt_f(a: f32, b: f32) -> f32 { return f32(are_ordered(a, b) & (a < b)); }
fn le_f(a: f32, b: f32) -> f32 { return f32(are_ordered(a, b) & (a <= b)); }
fn bitwiseAnd_f(a: f32, b: f32) -> f32 { return min(a, b); }
fn bitwiseOr_f(a: f32, b: f32) -> f32 { return max(a, b); }
fn bitwiseXor_f(a: f32, b: f32) -> f32 { return abs(a - b); }
fn gate_f(x: f32, control: f32) -> f32 { return select(x, 0, le_f(control, 0) != 0); }
fn where_f(condition: f32, a: f32, b: f32) -> f32 { return select(b, a, condition != 0); }

// Long division: each subtraction is exact, as the built-in remainder is not.
fn fmod_f(a: f32, b: f32) -> f32 {
  let divisor = bitcast<u32>(b) & 0x7fffffff;
  if (!is_finite(a) || is_nan(b) || divisor < 0x800000) { return nan(); }
  var rest = bitcast<u32>(a) & 0x7fffffff;
  while (rest >= divisor) {
    let multiple = divisor + ((rest - divisor) & 0x7f800000);
    rest = bitcast<u32>(bitcast<f32>(rest) - bitcast<f32>(multiple));
  }
  return with_sign(bitcast<f32>(rest), a);
}
fn crosses_zero(rest: f32, b: f32) -> bool { return !is_nan(rest) && rest != 0 && has_sign(rest) != has_sign(b); }
fn remainder_f(a: f32, b: f32) -> f32 { let rest = fmod_f(a, b); return select(rest, rest + b, crosses_zero(rest, b)); }
fn truncDivide_f(a: f32, b: f32) -> f32 { return trunc(a / b); }
fn floorDivide_f(a: f32, b: f32) -> f32 {
  let rest = fmod_f(a, b);
  return select(round((a - rest) / b) - f32(crosses_zero(rest, b)), a / b, eq_f(b, 0) != 0);
}

fn exp_f(x: f32) -> f32 {
  let half = exp(0.5 * clamp(x, -110, 90));
  return select(select(half * half, infinity(), x > 88.72283), x, is_nan(x));
}
fn expm1_f(x: f32) -> f32 {
  let series = x * (1 + x * (0.5 + x * (1 / 6.0 + x * (1 / 24.0 + x * (1 / 120.0 + x * (1 / 720.0 + x / 5040))))));
  return select(exp_f(x) - 1, series, abs(x) < 0.35);
}
// The logarithm of (1 + s) / (1 - s), for s within 0.2 of zero.
fn log_of_ratio(s: f32) -> f32 {
  let t = s * s;
  return 2 * s * (1 + t * (1 / 3.0 + t * (0.2 + t * (1 / 7.0 + t / 9))));
}
// The logarithm as a whole number of doublings, and the natural logarithm of what remains.
fn log_parts(x: f32) -> vec2f {
  if (is_nan(x) || x < 0) { return vec2f(nan(), 0); }
  if (!is_finite(x) || x == 0) { return vec2f(with_sign(infinity(), x - 1), 0); }
  let doublings = (bitcast<i32>(x) - 0x3f3504f3) >> 23;
  let rest = bitcast<f32>(bitcast<i32>(x) - (doublings << 23));
  return vec2f(f32(doublings), log_of_ratio((rest - 1) / (rest + 1)));
}
fn log_f(x: f32) -> f32 { let parts = log_parts(x); return parts.x * ${Math.LN2} + parts.y; }
fn log2_f(x: f32) -> f32 { let parts = log_parts(x); return parts.x + parts.y * ${Math.LOG2E}; }
fn log10_f(x: f32) -> f32 { return log_f(x) * ${Math.LOG10E}; }
fn log1p_f(x: f32) -> f32 { return select(log_f(1 + x), log_of_ratio(x / (2 + x)), abs(x) < 0.3); }
fn pow_f(a: f32, b: f32) -> f32 {
  if (eq_f(a, 1) + eq_f(b, 0) != 0 || (eq_f(a, -1) != 0 && !is_finite(b) && !is_nan(b))) { return 1; }
  if (!are_ordered(a, b)) { return nan(); }
  let isWhole = trunc(b) == b;
  if (isWhole && abs(b) <= 64) {
    var power = 1.0;
    var base = select(a, 1 / a, b < 0);
    for (var bits = u32(abs(b)); bits != 0; bits >>= 1) {
      power = select(power, power * base, (bits & 1) != 0);
      base *= base;
    }
    return power;
  }
  if (a < 0 && is_finite(a) && !isWhole) { return nan(); }
  return with_sign(exp_f(b * log_f(abs(a))), select(1, a, isWhole && trunc(b / 2) != b / 2));
}

fn sinh_f(x: f32) -> f32 {
  let grown = expm1_f(abs(x));
  return with_sign(select(0.5 * (grown + grown / (grown + 1)), cosh_f(x), abs(x) > 20), x);
}
fn cosh_f(x: f32) -> f32 { let grown = exp_f(abs(x) - ${Math.LN2}); return grown + 0.25 / grown; }
fn tanh_f(x: f32) -> f32 { let shrunk = expm1_f(-2 * abs(x)); return with_sign(shrunk / (shrunk + 2), x); }
fn asinh_f(x: f32) -> f32 {
  let size = abs(x);
  return with_sign(select(log1p_f(size + x * x / (1 + sqrt(1 + x * x))), log_f(size) + ${Math.LN2}, size > 1e4), x);
}
fn acosh_f(x: f32) -> f32 {
  if (x < 1) { return nan(); }
  return select(log1p_f(x - 1 + sqrt_f((x - 1) * (x + 1))), log_f(x) + ${Math.LN2}, x > 1e4);
}
fn atanh_f(x: f32) -> f32 { return 0.5 * (log1p_f(x) - log1p_f(-x)); }

// The sine of |x| plus some quarter turns. The angle is reduced in integers, by Payne and Hanek's method: the mantissa
// times the 64 bits of 1 / 2pi that its exponent picks is the fraction of a turn.
fn turned_sine(x: f32, quarters: u32) -> f32 {
  var angle = abs(x);
  var quadrant = quarters;
  if (angle > 0.75) {
    var digits = array<u32, 7>(0, 0x28be60db, 0x9391054a, 0x7f09d5f4, 0x7d4d3770, 0x36d8a566, 0x4f10e410);
    let bits = bitcast<u32>(angle);
    let first = (bits >> 23) - 118;
    let words = vec3u(digits[first >> 5], digits[(first >> 5) + 1], digits[(first >> 5) + 2]);
    let picked = (words.yx << vec2u(first & 31)) | ((words.zy >> vec2u(1)) >> vec2u(31 - (first & 31)));
    let turn = mul_i(picked, vec2u((bits & 0x7fffff) | 0x800000, 0));
    quadrant += (turn.y + 0x20000000) >> 30;
    angle = (f32(bitcast<i32>(turn.y << 2) >> 2) + f32(turn.x) * 0x1p-32) * ${(2 * Math.PI) / 2 ** 32};
  }
  let t = angle * angle;
  let sine = angle * (1 - t / 6 * (1 - t / 20 * (1 - t / 42 * (1 - t / 72))));
  let cosine = 1 - t / 2 * (1 - t / 12 * (1 - t / 30 * (1 - t / 56 * (1 - t / 90))));
  let turned = select(sine, cosine, (quadrant & 1) != 0);
  return select(nan(), select(turned, -turned, (quadrant & 2) != 0), is_finite(x));
}
fn sin_f(x: f32) -> f32 { return turned_sine(x, select(0u, 2u, has_sign(x))); }
fn cos_f(x: f32) -> f32 { return turned_sine(x, 1); }
fn tan_f(x: f32) -> f32 { return sin_f(x) / cos_f(x); }
fn atan2_f(y: f32, x: f32) -> f32 {
  let high = max(abs(x), abs(y));
  let low = min(abs(x), abs(y));
  let slope = select(select(low / high, 1, low == high), 0, high == 0);
  let isSteep = slope > 0.4142;
  let s = select(slope, (slope - 1) / (slope + 1), isSteep);
  var series = 0.0;
  for (var odd = 17.0; odd > 0; odd -= 2) { series = 1 / odd - s * s * series; }
  var angle = s * series + select(0, ${Math.PI / 4}, isSteep);
  if (abs(y) > abs(x)) { angle = ${Math.PI / 2} - angle; }
  if (has_sign(x)) { angle = ${Math.PI} - angle; }
  return select(nan(), with_sign(angle, y), are_ordered(x, y));
}
fn atan_f(x: f32) -> f32 { return atan2_f(x, 1); }
fn asin_f(x: f32) -> f32 { return atan2_f(x, sqrt_f((1 - x) * (1 + x))); }
fn acos_f(x: f32) -> f32 { return atan2_f(sqrt_f((1 - x) * (1 + x)), x); }

// 1 - erf(|x|) to within 1.5e-7: formula 7.1.26 of Abramowitz and Stegun.
fn erf_tail(x: f32) -> f32 {
  let t = 1 / (1 + 0.3275911 * abs(x));
  let factor = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))));
  return factor * exp_f(-x * x);
}
fn erf_f(x: f32) -> f32 {
  let t = x * x;
  let series = x * (1 - t * (1 / 3.0 - t * (0.1 - t * (1 / 42.0 - t * (1 / 216.0 - t / 1320)))));
  return select(with_sign(1 - erf_tail(x), x), ${2 / Math.sqrt(Math.PI)} * series, abs(x) < 0.5);
}
fn relu_f(x: f32) -> f32 { return maximum_f(x, 0); }
fn sigmoid_f(x: f32) -> f32 { let small = exp_f(-abs(x)); return select(1, small, x < 0) / (1 + small); }
fn silu_f(x: f32) -> f32 { return x * sigmoid_f(x); }
fn gelu_f(x: f32) -> f32 { let tail = 0.5 * erf_tail(x * ${Math.SQRT1_2}); return x * select(1 - tail, tail, x < 0); }
fn geluTanh_f(x: f32) -> f32 { return x * sigmoid_f(${2 * GELU_TANH.scale} * x * (1 + ${GELU_TANH.cubic} * x * x)); }
fn hardswish_f(x: f32) -> f32 { return x * clamp(x + 3, 0, 6) / 6; }
`;
