// The primitives on 64-bit integers that wasm has no lanes for. Narrower integers widen to these, and wrap when stored.

import { reportFault } from "../runtime/fault";
import { Opcode } from "./opcode";
import { Register } from "./register";

/** @inline */
function power(base: i64, exponent: i64, isUnsigned: bool): i64 {
  if (!isUnsigned && exponent < 0 && abs(base) !== 1) return 0;
  let result: i64 = 1;
  for (let bits = <u64>exponent; bits; bits >>= 1, base *= base) result *= select<i64>(base, 1, <bool>(bits & 1));
  return result;
}

/** @inline */
function evaluateOne(opcode: Opcode, a: i64, b: i64, isUnsigned: bool): i64 {
  if (opcode === Opcode.pow) return power(a, b, isUnsigned);
  if (opcode === Opcode.bitwiseLeftShift) return <u64>b < 64 ? a << b : 0;
  if (opcode === Opcode.bitwiseRightShift) {
    if (isUnsigned) return <u64>b < 64 ? a >>> b : 0;
    return a >> (<u64>b < 64 ? b : 63);
  }
  if (b === 0) {
    reportFault(isUnsigned ? <f64>(<u64>a) : <f64>a, 0);
    return 0;
  }
  // Wasm traps on the least integer divided by -1, where negation wraps.
  const quotient = isUnsigned ? <i64>(<u64>a / <u64>b) : b === -1 ? -a : a / b;
  const rest = a - quotient * b;
  const floors = opcode === Opcode.floorDivide || opcode === Opcode.remainder;
  const wraps = i64(floors && !isUnsigned && rest !== 0 && (rest ^ b) < 0);
  return opcode <= Opcode.floorDivide ? quotient - wraps : rest + wraps * b;
}

/**
 * Adding the bits of 1.5 * 2^52 to a small integer gives that float plus the integer. Quotients of such integers never
 * round to a whole number that they are not. Returns how far it got: it stops at a large operand or a zero divisor.
 * @inline
 */
function divideAsDoubles(opcode: Opcode, a: Register, b: Register, to: usize, bytes: usize): usize {
  let at: usize = 0;
  const offset = f64x2.splat(6755399441055744);
  const limit = i64x2.splat((<i64>1) << 50);
  const floors = opcode === Opcode.floorDivide || opcode === Opcode.remainder;
  const aMask: usize = a.step ? -1 : 0;
  const bMask: usize = b.step ? -1 : 0;
  for (const left = a.address, right = b.address; at < bytes; at += 16) {
    const i = v128.load(left + (at & aMask));
    const j = v128.load(right + (at & bMask));
    const excess = i64x2.shr_u(v128.or(i64x2.add(i, limit), i64x2.add(j, limit)), 51);
    if (v128.any_true(excess) || !i64x2.all_true(j)) break;
    const x = f64x2.sub(i64x2.add(i, offset), offset);
    const y = f64x2.sub(i64x2.add(j, offset), offset);
    let result = floors ? f64x2.floor(f64x2.div(x, y)) : f64x2.trunc(f64x2.div(x, y));
    if (opcode > Opcode.floorDivide) result = f64x2.sub(x, f64x2.mul(result, y));
    v128.store(to + at, i64x2.sub(f64x2.add(result, offset), offset));
  }
  return at;
}

export function evaluateIntegers(
  opcode: Opcode,
  a: Register,
  b: Register,
  to: usize,
  end: usize,
  isUnsigned: bool,
): void {
  const bytes = end - to;
  const done = opcode <= Opcode.remainder && !isUnsigned ? divideAsDoubles(opcode, a, b, to, bytes) : 0;
  const aStep = a.step >> 1;
  const bStep = b.step >> 1;
  let i = a.address + (done >> 3) * aStep;
  let j = b.address + (done >> 3) * bStep;
  for (to += done; to < end; to += 8, i += aStep, j += bStep) {
    store<i64>(to, evaluateOne(opcode, load<i64>(i), load<i64>(j), isUnsigned));
  }
}
