// Each primitive on one element: the path of float64, of integers, and of the float32 functions that are rare.

import { reportFault } from "../runtime/fault";
import * as host from "../runtime/host";
import { Opcode } from "./opcode";

/** A series of positive terms, so nothing cancels. From 6 on, erf is 1 to the last bit. */
function erf(x: f64): f64 {
  if (abs(x) >= 6) return copysign(1.0, x);
  let sum = x;
  let term = x;
  for (let odd: f64 = 3; abs(term) > 1e-17 * abs(sum); odd += 2) {
    term *= (2 * x * x) / odd;
    sum += term;
  }
  return (2 / sqrt(Math.PI)) * host.exp(-x * x) * sum;
}

function sigmoid(x: f64): f64 {
  return 1 / (1 + host.exp(-x));
}

/** The remainder with the divisor's sign, from the one with the dividend's. */
function withDivisorSign<T extends number>(rest: T, divisor: T): T {
  return rest !== 0 && rest < 0 !== divisor < 0 ? <T>(rest + divisor) : rest;
}

/** The primitives that mean the same for floats and integers. */
function evaluateShared<T extends number>(opcode: Opcode, a: T, b: T, c: T): T {
  switch (opcode) {
    case Opcode.neg:
      return <T>-a;
    case Opcode.abs:
      return abs<T>(a);
    case Opcode.sign:
      return <T>(i32(a > 0) - i32(a < 0));
    case Opcode.relu:
      return a < 0 ? <T>0 : a;
    case Opcode.add:
      return <T>(a + b);
    case Opcode.sub:
      return <T>(a - b);
    case Opcode.mul:
      return <T>(a * b);
    case Opcode.maximum:
      return max<T>(a, b);
    case Opcode.minimum:
      return min<T>(a, b);
    case Opcode.eq:
      return <T>(a === b);
    case Opcode.ne:
      return <T>(a !== b);
    case Opcode.lt:
      return <T>(a < b);
    case Opcode.le:
      return <T>(a <= b);
    case Opcode.gate:
      return b <= 0 ? <T>0 : a;
    case Opcode.where:
      return a !== 0 ? b : c;
    case Opcode.clamp:
      return min<T>(max<T>(a, b), c);
    default:
      return a;
  }
}

export function evaluateFloat(opcode: Opcode, a: f64, b: f64, c: f64): f64 {
  // biome-ignore format: a table, one primitive to a line
  switch (opcode) {
    case Opcode.floor: return floor(a);
    case Opcode.ceil: return ceil(a);
    case Opcode.round: return nearest(a);
    case Opcode.trunc: return trunc(a);
    case Opcode.sqrt: return sqrt(a);
    case Opcode.rsqrt: return 1 / sqrt(a);
    case Opcode.exp: return host.exp(a);
    case Opcode.expm1: return host.expm1(a);
    case Opcode.log: return host.log(a);
    case Opcode.log1p: return host.log1p(a);
    case Opcode.log2: return host.log2(a);
    case Opcode.log10: return host.log10(a);
    case Opcode.sin: return host.sin(a);
    case Opcode.cos: return host.cos(a);
    case Opcode.tan: return host.tan(a);
    case Opcode.asin: return host.asin(a);
    case Opcode.acos: return host.acos(a);
    case Opcode.atan: return host.atan(a);
    case Opcode.sinh: return host.sinh(a);
    case Opcode.cosh: return host.cosh(a);
    case Opcode.tanh: return host.tanh(a);
    case Opcode.asinh: return host.asinh(a);
    case Opcode.acosh: return host.acosh(a);
    case Opcode.atanh: return host.atanh(a);
    case Opcode.erf: return erf(a);
    case Opcode.sigmoid: return sigmoid(a);
    case Opcode.gelu: return 0.5 * a * (1 + erf(a * Math.SQRT1_2));
    case Opcode.geluTanh: return 0.5 * a * (1 + host.tanh(sqrt(2 / Math.PI) * (a + 0.044715 * a * a * a)));
    case Opcode.silu: return a * sigmoid(a);
    case Opcode.hardswish: return (a * min(max(a + 3, 0), 6)) / 6;
    case Opcode.div: return a / b;
    case Opcode.truncDivide: return trunc(a / b);
    // From the remainder, as Python does it: the quotient of 1 and 0.1 rounds up to 10, but its floor is 9.
    case Opcode.floorDivide: return b === 0 ? a / b : nearest((a - (a % b)) / b) - f64(a % b !== 0 && a < 0 !== b < 0);
    case Opcode.fmod: return a % b;
    case Opcode.remainder: return withDivisorSign<f64>(a % b, b);
    // JavaScript gives NaN for 1 to the power of NaN or an infinity; C gives 1.
    case Opcode.pow: return a === 1 || (a === -1 && abs(b) === Infinity) ? 1 : host.pow(a, b);
    case Opcode.atan2: return host.atan2(a, b);
    case Opcode.bitwiseAnd: return min(a, b);
    case Opcode.bitwiseOr: return max(a, b);
    case Opcode.bitwiseXor: return abs(a - b);
    default: return evaluateShared<f64>(opcode, a, b, c);
  }
}

function integerPower<T extends number>(base: T, exponent: T): T {
  if (exponent < 0 && abs<T>(base) !== 1) return <T>0;
  let result = <T>1;
  for (let bits = <u64>exponent; bits; bits >>= 1) {
    if (bits & 1) result = <T>(result * base);
    base = <T>(base * base);
  }
  return result;
}

function divide<T extends number>(opcode: Opcode, a: T, b: T): T {
  if (b === 0) {
    reportFault(<f64>a, 0);
    return b;
  }
  // Wasm traps on the least integer divided by -1, where negation wraps.
  const quotient = isSigned<T>() && b === <T>-1 ? <T>-a : <T>(a / b);
  const rest = <T>(a - quotient * b);
  if (opcode === Opcode.truncDivide) return quotient;
  if (opcode === Opcode.fmod) return rest;
  const floored = withDivisorSign<T>(rest, b);
  return opcode === Opcode.remainder ? floored : <T>(quotient - <T>(floored !== rest));
}

/** `T` is i64 or u64. Narrower integers compute in i64, and wrap when they are stored. */
export function evaluateInteger<T extends number>(opcode: Opcode, a: T, b: T, c: T): T {
  switch (opcode) {
    case Opcode.truncDivide:
    case Opcode.floorDivide:
    case Opcode.fmod:
    case Opcode.remainder:
      return divide<T>(opcode, a, b);
    case Opcode.pow:
      return integerPower<T>(a, b);
    case Opcode.bitwiseAnd:
      return <T>(a & b);
    case Opcode.bitwiseOr:
      return <T>(a | b);
    case Opcode.bitwiseXor:
      return <T>(a ^ b);
    case Opcode.bitwiseLeftShift:
      return <u64>b < 64 ? <T>(a << b) : <T>0;
    case Opcode.bitwiseRightShift:
      return <u64>b < 64 ? <T>(a >> b) : <T>-i64(a < 0);
    default:
      return evaluateShared<T>(opcode, a, b, c);
  }
}
