// Reductions that are made of simpler ones.

import { checkNumber } from "../core/arguments.js";
import { isFloat } from "../core/dtype.js";
import type { Value } from "../core/value.js";
import { add, div, square, sub } from "./arithmetic.js";
import { eq, isinf, isnan, ne, where } from "./compare.js";
import { cast } from "./copy.js";
import { amax, amin, checkFloat, type Dims, mean, reducedCount, reductionOf, sum, widened } from "./reduce.js";
import { abs, exp, log, pow, sqrt } from "./unary.js";
import { detach, reshape } from "./view.js";

/** `f(x)` where `f(0)` is 0 and has no finite slope. The gradient there is taken to be 0, as in PyTorch. */
export function flatAtZero(x: Value, f: (x: Value) => Value): Value {
  if (!x.history) return f(x);
  const isZero = eq(x, 0);
  return where(isZero, 0, f(where(isZero, 1, x)));
}

/** In two passes, since the mean of squares less the squared mean cancels when the mean is large. */
function wideVariance(who: string, x: Value, dims: Dims | undefined, keepdim: boolean, correction: number): Value {
  const reduced = reductionOf(who, x, dims, keepdim).dims;
  const freedom = reducedCount(x.shape, reduced) - checkNumber(who, "correction", correction);
  const wide = widened(checkFloat(who, x));
  return div(sum(square(sub(wide, mean(wide, reduced, true))), reduced, keepdim), Math.max(freedom, 0));
}

export function variance(x: Value, dims?: Dims, keepdim = false, correction = 1): Value {
  return cast(wideVariance("var", x, dims, keepdim, correction), x.dtype);
}

export function std(x: Value, dims?: Dims, keepdim = false, correction = 1): Value {
  return cast(flatAtZero(wideVariance("std", x, dims, keepdim, correction), sqrt), x.dtype);
}

function wideNorm(x: Value, p: number, dims: readonly number[], keepdim: boolean): Value {
  if (p === 2) return flatAtZero(sum(square(x), dims, keepdim), sqrt);
  if (p === 1) return sum(abs(x), dims, keepdim);
  if (p === 0) return sum(ne(x, 0), dims, keepdim);
  if (p === Infinity) return amax(abs(x), dims, keepdim);
  if (p === -Infinity) return amin(abs(x), dims, keepdim);
  const powers = p > 0 ? flatAtZero(abs(x), (size) => pow(size, p)) : pow(abs(x), p);
  return flatAtZero(sum(powers, dims, keepdim), (total) => pow(total, 1 / p));
}

/** The vector `p`-norm. */
export function norm(x: Value, p = 2, dims?: Dims, keepdim = false): Value {
  const reduced = reductionOf("norm", x, dims, keepdim).dims;
  return cast(wideNorm(widened(checkFloat("norm", x)), checkNumber("norm", "p", p), reduced, keepdim), x.dtype);
}

export function logsumexp(x: Value, dims?: Dims, keepdim = false): Value {
  const reduced = reductionOf("logsumexp", x, dims, keepdim).dims;
  const dtype = isFloat(x.dtype) ? x.dtype : "float32";
  const wide = widened(cast(x, dtype));
  if (x.numel === 0) return cast(log(sum(wide, reduced, keepdim)), dtype);
  // Taking the greatest element out keeps exp in range. An infinite one stays in, or it would make a NaN.
  const greatest = amax(detach(wide), reduced, true);
  const shift = where(isinf(greatest), 0, greatest);
  const logs = log(sum(exp(sub(wide, shift)), reduced, keepdim));
  return cast(add(logs, reshape(shift, logs.shape)), dtype);
}

export function nansum(x: Value, dims?: Dims, keepdim = false): Value {
  return sum(isFloat(x.dtype) ? where(isnan(x), 0, x) : x, dims, keepdim);
}

export function nanmean(x: Value, dims?: Dims, keepdim = false): Value {
  const total = nansum(widened(checkFloat("nanmean", x)), dims, keepdim);
  return cast(div(total, sum(eq(x, x), dims, keepdim)), x.dtype);
}
