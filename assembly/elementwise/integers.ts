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

/** A count of 64 or more, or a negative one, shifts every bit out. @inline */
function shifted(opcode: Opcode, a: i64, count: u64, isUnsigned: bool): i64 {
  if (count >= 64) return opcode === Opcode.bitwiseLeftShift || isUnsigned ? 0 : a >> 63;
  return opcode === Opcode.bitwiseLeftShift ? a << (<i64>count) : isUnsigned ? a >>> <i64>count : a >> <i64>count;
}

/** @inline */
function evaluateOne(opcode: Opcode, a: i64, b: i64, isUnsigned: bool): i64 {
  if (opcode === Opcode.pow) return power(a, b, isUnsigned);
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

/** The bits of 1.5 * 2^52, and the size from which an integer is not small. */
const DIVISION_CONSTANTS = memory.data<i64>([0x4338000000000000, 1 << 50]);

/**
 * Adding the bits of 1.5 * 2^52 to a small integer gives that float plus the integer. Quotients of such integers never
 * round to a whole number that they are not. Returns how far it got: it stops at a large operand or a zero divisor.
 */
function divideAsDoubles(opcode: Opcode, a: Register, b: Register, to: usize, bytes: usize): usize {
  let at: usize = 0;
  const offset = v128.load64_splat(DIVISION_CONSTANTS);
  const limit = v128.load64_splat(DIVISION_CONSTANTS, 8);
  const floors = opcode === Opcode.floorDivide || opcode === Opcode.remainder;
  const aStep = a.step;
  const bStep = b.step;
  for (let left = a.address, right = b.address; at < bytes; at += 16, left += aStep, right += bStep) {
    const i = v128.load(left);
    const j = v128.load(right);
    const excess = i64x2.shr_u(v128.or(i64x2.add(i, limit), i64x2.add(j, limit)), 51);
    if (v128.any_true(excess) || !i64x2.all_true(j)) break;
    const x = f64x2.sub(i64x2.add(i, offset), offset);
    const y = f64x2.sub(i64x2.add(j, offset), offset);
    const quotient = f64x2.div(x, y);
    let result = floors ? f64x2.floor(quotient) : f64x2.trunc(quotient);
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
  // Shifts have a loop that calls nothing, so that it stays in registers.
  for (; opcode > Opcode.pow && to < end; to += 8, i += aStep, j += bStep) {
    store<i64>(to, shifted(opcode, load<i64>(i), load<u64>(j), isUnsigned));
  }
  for (to += done; to < end; to += 8, i += aStep, j += bStep) {
    store<i64>(to, evaluateOne(opcode, load<i64>(i), load<i64>(j), isUnsigned));
  }
}
