// What linear models, support vector machines and trees share: rows in, and scores out.

import { apply } from "../../core/apply.js";
import { fail } from "../../core/errors.js";
import type { NumberArray } from "../../core/host-array.js";
import type { Op } from "../../core/op.js";
import type { Value } from "../../core/value.js";
import { sigmoid } from "../../ops/activation.js";
import { div, neg, sub } from "../../ops/arithmetic.js";
import { gt, where } from "../../ops/compare.js";
import { cat } from "../../ops/join.js";
import { amax, sum } from "../../ops/reduce.js";
import { softmax } from "../../ops/softmax.js";
import { abs, exp } from "../../ops/unary.js";
import { reshape } from "../../ops/view.js";
import type { Attributes } from "../attributes.js";
import { checkRank } from "../operators/arguments.js";

/** In the order of their numbers in TreeEnsemble. */
export const TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"] as const;

export type ScoreTransform = (typeof TRANSFORMS)[number];

export function transformOf(attributes: Attributes): ScoreTransform {
  return attributes.choice("post_transform", TRANSFORMS);
}

/** `x` as [rows, features]. A vector is one row. */
export function rowsOf(who: string, x: Value, features?: number): Value {
  checkRank(who, "the input", x, 1, 2);
  const rows = x.rank === 1 ? reshape(x, [1, x.numel]) : x;
  if (rows.shape[1] === (features ?? rows.shape[1])) return rows;
  return fail("SHAPE", `${who}: each row must have ${features} features, not ${rows.shape[1]}`);
}

/** The normal distribution's quantiles, by Winitzki's inverse of erf, as in onnxruntime and ONNX's reference. */
const probitOp: Op<readonly [Value], undefined> = {
  name: "probit",
  infer: ([{ dtype, shape }]) => ({ dtype, shape }),
  host([{ data }], [quantiles]) {
    const a = 0.147;
    (data as NumberArray).forEach((p, i) => {
      const logarithm = Math.log(4 * p * (1 - p));
      const middle = 2 / (Math.PI * a) + logarithm / 2;
      quantiles.data[i] = Math.sign(p - 0.5) * Math.sqrt(2 * (Math.sqrt(middle ** 2 - logarithm / a) - middle));
    });
  },
};

export function transformed(scores: Value, transform: ScoreTransform): Value {
  if (transform === "NONE") return scores;
  if (transform === "LOGISTIC") return sigmoid(scores);
  if (transform === "SOFTMAX") return softmax(scores, 1);
  if (transform === "PROBIT") return apply(probitOp, [scores], undefined);
  const powers = where(gt(abs(scores), 1e-7), exp(sub(scores, amax(scores, 1, true))), 0);
  return div(powers, sum(powers, 1, true));
}

/** The scores of two classes from the column of the second, which is a probability or else a margin. */
export function bothClasses(score: Value, isProbability: boolean, transform: ScoreTransform): Value {
  return transformed(cat([isProbability ? sub(1, score) : neg(score), score], 1), transform);
}
