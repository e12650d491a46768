// Whether tensors are the same, or nearly.

import { checkValue } from "../core/apply.js";
import { checkChoice, checkNumber } from "../core/arguments.js";
import { isFloat } from "../core/dtype.js";
import { broadcastShapes, sameShape } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { add, mul, sub } from "./arithmetic.js";
import { eq, isfinite, isnan, le, logicalAnd, logicalOr } from "./compare.js";
import { cast } from "./copy.js";
import { all, widened } from "./reduce.js";
import { toNumbers } from "./transfer.js";
import { abs } from "./unary.js";

/** How near two numbers must be to count as close. */
export interface Closeness {
  /** A share of the second number's size. */
  rtol?: number;
  /** A fixed distance, on top of that. */
  atol?: number;
  /** Whether NaN is close to NaN. By default it is not. */
  equalNan?: boolean;
}

export function isclose(a: Value, b: Value, { rtol = 1e-5, atol = 1e-8, equalNan = false }: Closeness): Value {
  const who = "isclose";
  broadcastShapes(who, checkValue(who, a).shape, checkValue(who, b).shape);
  const [left, right] = [a, b].map((x) => (isFloat(x.dtype) ? widened(x) : cast(x, "float64")));
  const distance = abs(sub(left, right));
  const allowed = add(mul(abs(right), checkNumber(who, "rtol", rtol, 0)), checkNumber(who, "atol", atol, 0));
  const close = logicalOr(eq(a, b), logicalAnd(isfinite(distance), le(distance, allowed)));
  return checkChoice(who, "equalNan", equalNan, [true, false])
    ? logicalOr(close, logicalAnd(isnan(a), isnan(b)))
    : close;
}

export function allclose(a: Value, b: Value, closeness: Closeness): boolean {
  return toNumbers("allclose", all(isclose(a, b, closeness)))[0] === 1;
}

export function equal(a: Value, b: Value): boolean {
  return sameShape(a.shape, checkValue("equal", b).shape) && toNumbers("equal", all(eq(a, b)))[0] === 1;
}
