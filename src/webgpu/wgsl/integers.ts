// The elementwise primitives on 64-bit integers, which WGSL lacks: each is a vec2u, with the low word first. A function
// has its op's name with "_i". Where uint64 needs another, that has "_u".

export const INTEGERS = /* wgsl */ `
fn is_negative(x: vec2u) -> bool { return x.y >= 0x80000000; }
fn is_zero(x: vec2u) -> bool { return (x.x | x.y) == 0; }
fn is_below(a: vec2u, b: vec2u) -> bool { return select(a.y < b.y, a.x < b.x, a.y == b.y); }
fn is_less(a: vec2u, b: vec2u) -> bool { return select(i32(a.y) < i32(b.y), a.x < b.x, a.y == b.y); }
fn from_bool(x: bool) -> vec2u { return vec2u(u32(x), 0); }

fn add_i(a: vec2u, b: vec2u) -> vec2u { return a + b + vec2u(0, u32(a.x + b.x < a.x)); }
fn sub_i(a: vec2u, b: vec2u) -> vec2u { return a - b - vec2u(0, u32(a.x < b.x)); }
fn neg_i(x: vec2u) -> vec2u { return sub_i(vec2u(), x); }
fn whole_product(a: u32, b: u32) -> vec2u {
  let middle = (a >> 16) * (b & 0xffff) + (((a & 0xffff) * (b & 0xffff)) >> 16);
  let other = (a & 0xffff) * (b >> 16) + (middle & 0xffff);
  return vec2u(a * b, (a >> 16) * (b >> 16) + (middle >> 16) + (other >> 16));
}
fn mul_i(a: vec2u, b: vec2u) -> vec2u { return whole_product(a.x, b.x) + vec2u(0, a.x * b.y + a.y * b.x); }
fn abs_i(x: vec2u) -> vec2u { return select(x, neg_i(x), is_negative(x)); }
fn abs_u(x: vec2u) -> vec2u { return x; }
fn sign_i(x: vec2u) -> vec2u { return select(sign_u(x), ~vec2u(), is_negative(x)); }
fn sign_u(x: vec2u) -> vec2u { return from_bool(!is_zero(x)); }
fn floor_i(x: vec2u) -> vec2u { return x; }
fn ceil_i(x: vec2u) -> vec2u { return x; }
fn round_i(x: vec2u) -> vec2u { return x; }
fn trunc_i(x: vec2u) -> vec2u { return x; }
fn relu_i(x: vec2u) -> vec2u { return maximum_i(x, vec2u()); }
fn relu_u(x: vec2u) -> vec2u { return x; }
fn maximum_i(a: vec2u, b: vec2u) -> vec2u { return select(a, b, is_less(a, b)); }
fn maximum_u(a: vec2u, b: vec2u) -> vec2u { return select(a, b, is_below(a, b)); }
fn minimum_i(a: vec2u, b: vec2u) -> vec2u { return select(b, a, is_less(a, b)); }
fn minimum_u(a: vec2u, b: vec2u) -> vec2u { return select(b, a, is_below(a, b)); }
fn clamp_i(x: vec2u, low: vec2u, high: vec2u) -> vec2u { return minimum_i(maximum_i(x, low), high); }
fn clamp_u(x: vec2u, low: vec2u, high: vec2u) -> vec2u { return minimum_u(maximum_u(x, low), high); }
fn eq_i(a: vec2u, b: vec2u) -> vec2u { return from_bool(all(a == b)); }
fn ne_i(a: vec2u, b: vec2u) -> vec2u { return from_bool(any(a != b)); }
fn lt_i(a: vec2u, b: vec2u) -> vec2u { return from_bool(is_less(a, b)); }
fn lt_u(a: vec2u, b: vec2u) -> vec2u { return from_bool(is_below(a, b)); }
fn le_i(a: vec2u, b: vec2u) -> vec2u { return from_bool(!is_less(b, a)); }
fn le_u(a: vec2u, b: vec2u) -> vec2u { return from_bool(!is_below(b, a)); }
fn where_i(condition: vec2u, a: vec2u, b: vec2u) -> vec2u { return select(a, b, is_zero(condition)); }
fn bitwiseAnd_i(a: vec2u, b: vec2u) -> vec2u { return a & b; }
fn bitwiseOr_i(a: vec2u, b: vec2u) -> vec2u { return a | b; }
fn bitwiseXor_i(a: vec2u, b: vec2u) -> vec2u { return a ^ b; }
fn bitwiseLeftShift_i(x: vec2u, count: vec2u) -> vec2u {
  if (count.y != 0 || count.x >= 64) { return vec2u(); }
  let n = count.x & 31;
  return select(vec2u(x.x << n, (x.y << n) | ((x.x >> 1) >> (31 - n))), vec2u(0, x.x << n), count.x >= 32);
}
fn bitwiseRightShift_u(x: vec2u, count: vec2u) -> vec2u {
  if (count.y != 0 || count.x >= 64) { return vec2u(); }
  let n = count.x & 31;
  return select(vec2u((x.x >> n) | ((x.y << 1) << (31 - n)), x.y >> n), vec2u(x.y >> n, 0), count.x >= 32);
}
fn bitwiseRightShift_i(x: vec2u, count: vec2u) -> vec2u {
  let fill = vec2u(u32(i32(x.y) >> 31));
  return bitwiseRightShift_u(x ^ fill, count) ^ fill;
}
fn pow_u(a: vec2u, b: vec2u) -> vec2u {
  var power = vec2u(1, 0);
  var base = a;
  for (var bits = b; !is_zero(bits); bits = bitwiseRightShift_u(bits, vec2u(1, 0))) {
    power = select(power, mul_i(power, base), (bits.x & 1) != 0);
    base = mul_i(base, base);
  }
  return power;
}
fn pow_i(a: vec2u, b: vec2u) -> vec2u {
  return select(pow_u(a, b), vec2u(), is_negative(b) && any(abs_i(a) != vec2u(1, 0)));
}

// The quotient and the remainder of unsigned numbers.
fn divide(a: vec2u, b: vec2u) -> vec4u {
  if ((a.y | b.y) == 0) { return vec4u(a.x / b.x, 0, a.x % b.x, 0); }
  var quotient = a;
  var rest = vec2u();
  for (var bit = 0; bit < 64; bit++) {
    let overflows = is_negative(rest);
    rest = add_i(rest, rest) | from_bool(is_negative(quotient));
    let fits = overflows || !is_below(rest, b);
    quotient = add_i(quotient, quotient) | from_bool(fits);
    rest = select(rest, sub_i(rest, b), fits);
  }
  return vec4u(quotient, rest);
}
fn divisor(a: vec2u, b: vec2u) -> vec2u { if (is_zero(b)) { fault(a, 0); } return b; }
fn truncDivide_u(a: vec2u, b: vec2u) -> vec2u { return divide(a, divisor(a, b)).xy; }
fn floorDivide_u(a: vec2u, b: vec2u) -> vec2u { return truncDivide_u(a, b); }
fn fmod_u(a: vec2u, b: vec2u) -> vec2u { return divide(a, divisor(a, b)).zw; }
fn remainder_u(a: vec2u, b: vec2u) -> vec2u { return fmod_u(a, b); }
fn truncDivide_i(a: vec2u, b: vec2u) -> vec2u {
  let quotient = divide(abs_i(a), abs_i(divisor(a, b))).xy;
  return select(quotient, neg_i(quotient), is_negative(a ^ b));
}
fn floorDivide_i(a: vec2u, b: vec2u) -> vec2u {
  let quotient = truncDivide_i(a, b);
  return sub_i(quotient, from_bool(is_negative(a ^ b) && any(mul_i(quotient, b) != a)));
}
fn fmod_i(a: vec2u, b: vec2u) -> vec2u { return sub_i(a, mul_i(truncDivide_i(a, b), b)); }
fn remainder_i(a: vec2u, b: vec2u) -> vec2u { return sub_i(a, mul_i(floorDivide_i(a, b), b)); }
`;
