// How variables vary together. Each row is a variable, and each column an observation.

import { checkValue } from "../core/apply.js";
import { checkNumber } from "../core/arguments.js";
import { isFloat, isInteger } from "../core/dtype.js";
import { fail } from "../core/errors.js";
import { sameShape } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { clamp, div, mul, sub } from "./arithmetic.js";
import { cast } from "./copy.js";
import { diagonal } from "./diagonal.js";
import { linear } from "./matmul.js";
import { mean, sum, widened } from "./reduce.js";
import { sqrt } from "./unary.js";
import { reshape, squeeze, unsqueeze } from "./view.js";

export interface CovOptions<Weights> {
  /** Taken from the number of observations in the divisor. By default 1. */
  correction?: number;
  /** Integers: how often each observation occurred. */
  fweights?: Weights;
  /** How much each observation matters. */
  aweights?: Weights;
}

/** The weight of each observation, the weighted mean of each row, and the divisor. */
function weighing(rows: Value, { correction = 1, fweights, aweights }: CovOptions<Value>): Value[] {
  if (fweights && !isInteger(fweights.dtype)) fail("DTYPE", `cov: fweights must be integers, not ${fweights.dtype}`);
  const [frequency, importance] = [fweights, aweights].map((given) => {
    if (!given || sameShape(checkValue("cov", given).shape, [rows.shape[1]])) return given && cast(given, rows.dtype);
    return fail("SHAPE", `cov: expected a weight for each of ${rows.shape[1]} observations, not ${given}`);
  });
  const weights = frequency && importance ? mul(frequency, importance) : ((frequency ?? importance) as Value);
  const total = sum(weights);
  const lost = importance ? mul(div(sum(mul(weights, importance)), total), correction) : correction;
  return [weights, div(sum(mul(rows, weights), 1, true), total), clamp(sub(total, lost), 0)];
}

function covarianceMatrix(who: string, x: Value, options: CovOptions<Value>): Value {
  if (x.rank > 2) fail("SHAPE", `${who}: expected [variables, observations] or a vector, not ${x}`);
  const correction = checkNumber(who, "correction", options.correction ?? 1);
  const rows = reshape(isFloat(x.dtype) ? widened(x) : cast(x, "float32"), [1, 1, ...x.shape].slice(-2));
  const [weights, center = mean(rows, 1, true), divisor = Math.max(rows.shape[1] - correction, 0)] =
    options.fweights || options.aweights ? weighing(rows, options) : [];
  const centered = sub(rows, center);
  return div(linear(centered, weights ? mul(centered, weights) : centered), divisor);
}

/** One variable gives a scalar. */
function resultFor(x: Value, matrix: Value): Value {
  return cast(squeeze(matrix), isFloat(x.dtype) ? x.dtype : "float32");
}

export function cov(x: Value, options: CovOptions<Value>): Value {
  return resultFor(x, covarianceMatrix("cov", x, options));
}

export function corrcoef(x: Value): Value {
  const covariances = covarianceMatrix("corrcoef", x, {});
  const deviations = sqrt(diagonal(covariances));
  return resultFor(x, clamp(div(div(covariances, deviations), unsqueeze(deviations, 1)), -1, 1));
}
