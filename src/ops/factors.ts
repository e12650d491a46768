// A factor's gradient is the product of the other factors. This finds it with no division by zero.

import type { Value } from "../core/value.js";
import { div, mul, sub } from "./arithmetic.js";
import { eq, where } from "./compare.js";
import { cast } from "./copy.js";

/** One factor or several, with the zeros kept apart. */
export interface Factors {
  /** The product of those that are not zero. */
  readonly nonzero: Value;
  /** How many are zero. */
  readonly count: Value;
  /** The sum of the zeros. It is 0, but it leads a second derivative back to them. */
  readonly zeros: Value;
}

export function factorsOf(x: Value): Factors {
  const isZero = eq(x, 0);
  return { nonzero: where(isZero, 1, x), count: cast(isZero, x.dtype), zeros: where(isZero, x, 0) };
}

export function productWithout(whole: Factors, own: Factors): Value {
  const count = sub(whole.count, own.count);
  const nonzero = div(whole.nonzero, own.nonzero);
  return where(eq(count, 0), nonzero, where(eq(count, 1), mul(nonzero, sub(whole.zeros, own.zeros)), 0));
}
