// Each float32 primitive as a loop over whole vectors. Booleans are 0 and 1 here.

import { choose, clamp, storeLanes } from "../simd/lanes";
import {
  acosh,
  atan2,
  cos,
  erf,
  exp,
  expm1,
  gelu,
  geluSlope,
  geluTanh,
  geluTanhSlope,
  hardswish,
  log,
  log1p,
  sigmoid,
  silu,
  sin,
  tanh,
} from "../simd/math";
import { evaluateDoubles, raiseFloats } from "./doubles";
import { Opcode } from "./opcode";
import { Register } from "./register";

/** Past this, the vector sine and cosine lose digits in their range reduction. */
const LARGEST_FAST_ANGLE: f32 = 8192;

/** @inline */
function oneWhere(mask: v128): v128 {
  return f32x4.convert_i32x4_s(i32x4.shr_u(mask, 31));
}

/** Each lane's result depends on that lane alone, however the elements fall into vectors. @inline */
function angleLoop(opcode: Opcode, from: usize, to: usize, bytes: usize): void {
  const largest = f32x4.splat(LARGEST_FAST_ANGLE);
  for (const end = to + bytes; to < end; from += 16, to += 16) {
    const angle = v128.load(from);
    const isLarge = f32x4.gt(f32x4.abs(angle), largest);
    let result = opcode === Opcode.sin ? sin(angle) : cos(angle);
    if (v128.any_true(isLarge)) {
      evaluateDoubles(opcode, from, 16, from, 16, to, to + 16, true);
      result = choose(isLarge, v128.load(to), result);
    }
    v128.store(to, result);
  }
}

/** `asin`, `acos` and `atan`, each as the angle of a point. @inline */
function arc(opcode: Opcode, x: v128, one: v128): v128 {
  const other = opcode === Opcode.atan ? one : f32x4.sqrt(f32x4.mul(f32x4.sub(one, x), f32x4.add(one, x)));
  return atan2(opcode === Opcode.acos ? other : x, opcode === Opcode.acos ? x : other);
}

/** The functions that networks spend time in. `opcode` is a constant wherever this is inlined. @inline */
function curve(opcode: Opcode, x: v128): v128 {
  if (opcode === Opcode.exp) return exp(x);
  if (opcode === Opcode.tanh) return tanh(x);
  if (opcode === Opcode.sigmoid) return sigmoid(x);
  if (opcode === Opcode.gelu) return gelu(x);
  if (opcode === Opcode.geluTanh) return geluTanh(x);
  if (opcode === Opcode.silu) return silu(x);
  return hardswish(x);
}

/**
 * Four vectors at a time share one load of each constant, which makes these loops a third faster. Past the end, the
 * last vector is done again.
 * @inline
 */
function curveLoop(opcode: Opcode, from: usize, to: usize, bytes: usize): void {
  for (let first: usize = 0; first < bytes; first += 64) {
    const second = min(first + 16, bytes - 16);
    const third = min(first + 32, bytes - 16);
    const fourth = min(first + 48, bytes - 16);
    const a = curve(opcode, v128.load(from + first));
    const b = curve(opcode, v128.load(from + second));
    const c = curve(opcode, v128.load(from + third));
    const d = curve(opcode, v128.load(from + fourth));
    v128.store(to + first, a);
    v128.store(to + second, b);
    v128.store(to + third, c);
    v128.store(to + fourth, d);
  }
}

/** Replaces `to` onwards, for `bytes`, with the function of `from` onwards. They may be the same place. */
function unary(opcode: Opcode, from: usize, to: usize, bytes: usize): void {
  const zero = f32x4.splat(0);
  let i: usize = 0;
  // biome-ignore format: a table, one primitive to a line
  switch (opcode) {
    case Opcode.copy: memory.copy(to, from, bytes); break;
    case Opcode.neg: for (; i < bytes; i += 16) v128.store(to + i, f32x4.neg(v128.load(from + i))); break;
    case Opcode.abs: for (; i < bytes; i += 16) v128.store(to + i, f32x4.abs(v128.load(from + i))); break;
    case Opcode.floor: for (; i < bytes; i += 16) v128.store(to + i, f32x4.floor(v128.load(from + i))); break;
    case Opcode.ceil: for (; i < bytes; i += 16) v128.store(to + i, f32x4.ceil(v128.load(from + i))); break;
    case Opcode.round: for (; i < bytes; i += 16) v128.store(to + i, f32x4.nearest(v128.load(from + i))); break;
    case Opcode.trunc: for (; i < bytes; i += 16) v128.store(to + i, f32x4.trunc(v128.load(from + i))); break;
    case Opcode.sqrt: for (; i < bytes; i += 16) v128.store(to + i, f32x4.sqrt(v128.load(from + i))); break;
    case Opcode.rsqrt: for (; i < bytes; i += 16) v128.store(to + i, rsqrt(v128.load(from + i))); break;
    case Opcode.sign: for (; i < bytes; i += 16) v128.store(to + i, sign(v128.load(from + i), zero)); break;
    case Opcode.relu: for (; i < bytes; i += 16) v128.store(to + i, f32x4.pmax(v128.load(from + i), zero)); break;
    case Opcode.exp: curveLoop(Opcode.exp, from, to, bytes); break;
    case Opcode.expm1: for (; i < bytes; i += 16) v128.store(to + i, expm1(v128.load(from + i))); break;
    case Opcode.log: for (; i < bytes; i += 16) v128.store(to + i, log(v128.load(from + i))); break;
    case Opcode.log1p: for (; i < bytes; i += 16) v128.store(to + i, log1p(v128.load(from + i))); break;
    case Opcode.acosh: for (; i < bytes; i += 16) v128.store(to + i, acosh(v128.load(from + i))); break;
    case Opcode.tanh: curveLoop(Opcode.tanh, from, to, bytes); break;
    case Opcode.erf: for (; i < bytes; i += 16) v128.store(to + i, erf(v128.load(from + i))); break;
    case Opcode.sigmoid: curveLoop(Opcode.sigmoid, from, to, bytes); break;
    case Opcode.gelu: curveLoop(Opcode.gelu, from, to, bytes); break;
    case Opcode.geluTanh: curveLoop(Opcode.geluTanh, from, to, bytes); break;
    case Opcode.silu: curveLoop(Opcode.silu, from, to, bytes); break;
    case Opcode.hardswish: curveLoop(Opcode.hardswish, from, to, bytes); break;
    case Opcode.geluSlope: for (; i < bytes; i += 16) v128.store(to + i, geluSlope(v128.load(from + i))); break;
    case Opcode.geluTanhSlope: for (; i < bytes; i += 16) v128.store(to + i, geluTanhSlope(v128.load(from + i))); break;
    case Opcode.asin: case Opcode.acos: case Opcode.atan: for (; i < bytes; i += 16) v128.store(to + i, arc(opcode, v128.load(from + i), f32x4.splat(1))); break;
    case Opcode.sin: angleLoop(Opcode.sin, from, to, bytes); break;
    case Opcode.cos: angleLoop(Opcode.cos, from, to, bytes); break;
    default: evaluateDoubles(opcode, from, 16, from, 16, to, to + bytes, true);
  }
}

/** @inline */
function rsqrt(x: v128): v128 {
  return f32x4.div(f32x4.splat(1), f32x4.sqrt(x));
}

/** @inline */
function sign(x: v128, zero: v128): v128 {
  return f32x4.convert_i32x4_s(i32x4.sub(f32x4.lt(x, zero), f32x4.gt(x, zero)));
}

/** `opcode` is a constant wherever this is inlined, so one branch is left, and only the operands that it reads. @inline */
function combine(opcode: Opcode, a: v128, b: v128, third: usize): v128 {
  if (opcode === Opcode.add) return f32x4.add(a, b);
  if (opcode === Opcode.sub) return f32x4.sub(a, b);
  if (opcode === Opcode.mul) return f32x4.mul(a, b);
  if (opcode === Opcode.div) return f32x4.div(a, b);
  if (opcode === Opcode.atan2) return atan2(a, b);
  if (opcode === Opcode.leak) return choose(f32x4.lt(f32x4.splat(0), a), a, f32x4.mul(a, b));
  // `pmax` passes on a NaN in its first operand. One in the second sets every bit, which is a NaN too.
  if (opcode === Opcode.maximum) return v128.or(f32x4.pmax(a, b), f32x4.ne(b, b));
  if (opcode === Opcode.minimum) return v128.or(f32x4.pmin(a, b), f32x4.ne(b, b));
  if (opcode === Opcode.eq) return oneWhere(f32x4.eq(a, b));
  if (opcode === Opcode.ne) return oneWhere(f32x4.ne(a, b));
  if (opcode === Opcode.lt) return oneWhere(f32x4.lt(a, b));
  if (opcode === Opcode.le) return oneWhere(f32x4.le(a, b));
  if (opcode === Opcode.gate) return v128.andnot(a, f32x4.le(b, f32x4.splat(0)));
  const c = v128.load(third);
  if (opcode === Opcode.where) return choose(f32x4.ne(a, f32x4.splat(0)), b, c);
  if (opcode === Opcode.mulThenAdd) return f32x4.add(f32x4.mul(a, b), c);
  return v128.or(clamp(a, b, c), v128.or(f32x4.ne(b, b), f32x4.ne(c, c)));
}

/** With `byFours`, for the links that chains are mostly made of: the loop would cost them more than their work. @inline */
function combineLoop(
  opcode: Opcode,
  byFours: bool,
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
  let k = c.address;
  for (; byFours && to + 64 <= end; to += 64, i += 4 * aStep, j += 4 * bStep, k += 4 * cStep) {
    v128.store(to, combine(opcode, v128.load(i), v128.load(j), k));
    v128.store(to, combine(opcode, v128.load(i, 16), v128.load(j, 16), k + 16), 16);
    v128.store(to, combine(opcode, v128.load(i, 32), v128.load(j, 32), k + 32), 32);
    v128.store(to, combine(opcode, v128.load(i, 48), v128.load(j, 48), k + 48), 48);
  }
  for (; to < end; to += 16, i += aStep, j += bStep, k += cStep) {
    v128.store(to, combine(opcode, v128.load(i), v128.load(j), k));
  }
}

function binaryOrTernary(opcode: Opcode, a: Register, b: Register, c: Register, to: usize, end: usize): void {
  // biome-ignore format: a table, one primitive to a line
  switch (opcode) {
    case Opcode.add: combineLoop(Opcode.add, true, a, b, c, to, end); break;
    case Opcode.sub: combineLoop(Opcode.sub, true, a, b, c, to, end); break;
    case Opcode.mul: case Opcode.bitwiseAnd: combineLoop(Opcode.mul, true, a, b, c, to, end); break;
    case Opcode.mulThenAdd: combineLoop(Opcode.mulThenAdd, true, a, b, c, to, end); break;
    case Opcode.leak: combineLoop(Opcode.leak, true, a, b, c, to, end); break;
    case Opcode.clamp: combineLoop(Opcode.clamp, true, a, b, c, to, end); break;
    case Opcode.div: combineLoop(Opcode.div, false, a, b, c, to, end); break;
    case Opcode.maximum: case Opcode.bitwiseOr: combineLoop(Opcode.maximum, false, a, b, c, to, end); break;
    case Opcode.minimum: combineLoop(Opcode.minimum, false, a, b, c, to, end); break;
    case Opcode.eq: combineLoop(Opcode.eq, false, a, b, c, to, end); break;
    case Opcode.ne: case Opcode.bitwiseXor: combineLoop(Opcode.ne, false, a, b, c, to, end); break;
    case Opcode.lt: combineLoop(Opcode.lt, false, a, b, c, to, end); break;
    case Opcode.le: combineLoop(Opcode.le, false, a, b, c, to, end); break;
    case Opcode.gate: combineLoop(Opcode.gate, false, a, b, c, to, end); break;
    case Opcode.where: combineLoop(Opcode.where, false, a, b, c, to, end); break;
    case Opcode.atan2: combineLoop(Opcode.atan2, false, a, b, c, to, end); break;
    case Opcode.pow: raiseFloats(a, b, to, end); break;
    default: evaluateDoubles(opcode, a.address, a.step, b.address, b.step, to, end, true);
  }
}

/** Writes `bytes`, a multiple of 16, at `to`, which may be where an operand with a step is. */
export function evaluateFloats(opcode: Opcode, a: Register, b: Register, c: Register, to: usize, bytes: usize): void {
  if (opcode >= Opcode.add) binaryOrTernary(opcode, a, b, c, to, to + bytes);
  else if (a.step) unary(opcode, a.address, to, bytes);
  else {
    unary(opcode, a.address, to, 16);
    for (let i: usize = 16; i < bytes; i += 16) v128.store(to + i, v128.load(to));
  }
}

/** Applies a function of one operand to exactly `count` floats, in place. `spare` is 16 bytes of scratch. */
export function unaryRow(opcode: Opcode, row: usize, count: i32, spare: usize): void {
  const whole = (<usize>(count & ~3)) << 2;
  unary(opcode, row, row, whole);
  if (!(count & 3)) return;
  unary(opcode, row + whole, spare, 16);
  storeLanes(row + whole, v128.load(spare), count & 3);
}
