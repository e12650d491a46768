// Special functions that are made of the elementwise primitives.

import { checkValue } from "../core/apply.js";
import { isFloat } from "../core/dtype.js";
import { framed } from "../core/frame.js";
import { range } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { add, div, mul, reciprocal, square, sub } from "./arithmetic.js";
import { eq, ge, gt, isinf, logicalAnd, lt, where } from "./compare.js";
import { cast } from "./copy.js";
import { promote, type ValueOrScalar } from "./elementwise.js";
import { widened } from "./reduce.js";
import { abs, exp, log, log1p, round, sin } from "./unary.js";
import { detach } from "./view.js";

export function logaddexp(x: Value, other: ValueOrScalar): Value {
  const operands = promote("logaddexp", [x, other], true);
  const [a, b] = operands.map(widened);
  const isFirst = ge(a, b);
  const [high, low] = [where(isFirst, a, b), where(isFirst, b, a)];
  // Equal infinities have no difference.
  const gap = where(logicalAnd(eq(a, b), isinf(a)), 0, sub(low, high));
  return cast(add(high, log1p(exp(gap))), operands[0].dtype);
}

/** `x * (c[0] + x * (c[1] + ...))`, with only one partial sum held at a time. */
function series(x: Value, [first, ...rest]: readonly number[]): Value {
  return framed(() => mul(x, rest.length > 0 ? add(series(x, rest), first) : first));
}

/** `zeta(k) - 1`: the first terms of the sum, and the rest by the Euler-Maclaurin formula. */
function zetaLessOne(k: number): number {
  const n = 150;
  let total = n ** -k * (n / (k - 1) + 0.5 + k / (12 * n) - (k * (k + 1) * (k + 2)) / (720 * n ** 3));
  for (let term = n - 1; term > 1; term--) total += term ** -k;
  return total;
}

const EULER_GAMMA = 0.5772156649015329;

let taylorTerms: readonly number[] | undefined;

/** The Taylor series of `lgamma(2 + z)`. For `|z|` up to a half, each term adds two bits. */
function aroundTwo(z: Value): Value {
  taylorTerms ??= [1 - EULER_GAMMA, ...range(24).map((i) => ((-1) ** i * zetaLessOne(i + 2)) / (i + 2))];
  return series(z, z.dtype === "float64" ? taylorTerms : taylorTerms.slice(0, 11));
}

const STIRLING_FROM = 8.5;

/** From -0.5 up to `STIRLING_FROM`, by `gamma(x + 1) = x * gamma(x)`. It keeps its digits at the zeros, 1 and 2. */
function bySteps(x: Value): Value {
  const whole = round(detach(x));
  const z = sub(x, whole);
  const above = [2, 3, 4, 5, 6, 7].map((step) => where(gt(whole, step), add(z, step), 1)).reduce((a, b) => mul(a, b));
  const below = add(log1p(where(lt(whole, 2), z, 0)), log(abs(where(lt(whole, 1), z, 1))));
  return add(aroundTwo(z), sub(log(above), below));
}

function byStirling(x: Value): Value {
  const terms = [1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156];
  const inverse = reciprocal(x);
  const correction = mul(inverse, add(series(square(inverse), terms.slice(1)), terms[0]));
  return add(mul(sub(x, 0.5), sub(log(x), 1)), add(correction, (Math.log(2 * Math.PI) - 1) / 2));
}

/** Each formula gets a harmless number where another one applies, or its gradient there could be NaN. */
export function lgamma(input: Value): Value {
  const dtype = isFloat(checkValue("lgamma", input).dtype) ? input.dtype : "float32";
  const x = widened(cast(input, dtype));
  const reflects = lt(x, -0.5);
  const y = where(reflects, sub(1, x), x);
  const isLarge = ge(y, STIRLING_FROM);
  const ofY = where(
    isLarge,
    framed(() => byStirling(where(isLarge, y, STIRLING_FROM))),
    framed(() => bySteps(where(isLarge, 2, y))),
  );
  const sine = sin(mul(where(reflects, sub(x, round(detach(x))), 0.5), Math.PI));
  return cast(where(isinf(x), Infinity, where(reflects, sub(log(div(Math.PI, abs(sine))), ofY), ofY)), dtype);
}
