// The float primitives on one element, for what lies outside their vector forms' domains.

import * as host from "../runtime/host";
import { Opcode } from "./opcode";

function sigmoid(x: f64): f64 {
  return 1 / (1 + host.exp(-x));
}

/** Whether a remainder with the dividend's sign needs the divisor added, to have the divisor's. */
function opposes(rest: f64, divisor: f64): bool {
  return rest !== 0 && rest < 0 !== divisor < 0;
}

export function evaluateFloat(opcode: Opcode, a: f64, b: f64): f64 {
  // biome-ignore format: a table, one primitive to a line
  switch (opcode) {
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
    // These are a NaN only where they should be.
    case Opcode.erf: case Opcode.gelu: return NaN;
    case Opcode.sigmoid: return sigmoid(a);
    case Opcode.geluTanh: return 0.5 * a * (1 + host.tanh(sqrt(2 / Math.PI) * (a + 0.044715 * a * a * a)));
    case Opcode.silu: return a * sigmoid(a);
    case Opcode.hardswish: return (a * min(max(a + 3, 0), 6)) / 6;
    case Opcode.truncDivide: return trunc(a / b);
    // From the remainder, as Python does it: the quotient of 1 and 0.1 rounds up to 10, but its floor is 9.
    case Opcode.floorDivide: return b === 0 ? a / b : nearest((a - (a % b)) / b) - f64(opposes(a % b, b));
    case Opcode.fmod: return a % b;
    case Opcode.remainder: return opposes(a % b, b) ? (a % b) + b : a % b;
    // JavaScript gives NaN for 1 to the power of NaN or an infinity; C gives 1.
    case Opcode.pow: return a === 1 || (a === -1 && abs(b) === Infinity) ? 1 : host.pow(a, b);
    default: return host.atan2(a, b);
  }
}
