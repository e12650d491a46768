// Operators that rescale, fill in and pick numeric features.

import { isFloat } from "../../core/dtype.js";
import { fail } from "../../core/errors.js";
import { numel } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { div, mul, square, sub } from "../../ops/arithmetic.js";
import { eq, gt, isnan, where } from "../../ops/compare.js";
import { cast } from "../../ops/copy.js";
import { indexSelect } from "../../ops/indexing.js";
import { cat, padConstant } from "../../ops/join.js";
import { amax, sum } from "../../ops/reduce.js";
import { scalar } from "../../ops/transfer.js";
import { abs, sqrt } from "../../ops/unary.js";
import { narrow, reshape } from "../../ops/view.js";
import { type OperatorTable, operator, VARIADIC } from "../operator.js";
import { checkLength, checkRank } from "../operators/arguments.js";
import { listOf, weightsOf } from "./lists.js";

/** `list`, which must have one number for all the features of `x`, or one for each. */
function perFeature(who: string, list: Value, x: Value): Value {
  if (list.numel === 1) return reshape(list, []);
  return list.numel === x.shape.at(-1)
    ? list
    : fail("SHAPE", `${who}: has ${list.numel} features, but the input is ${x}`);
}

const NORMS = {
  MAX: (x: Value): Value => amax(x, -1, true),
  L1: (x: Value): Value => sum(abs(x), -1, true),
  L2: (x: Value): Value => sqrt(sum(square(x), -1, true)),
};

export const FEATURES: OperatorTable = {
  ArrayFeatureExtractor: operator(2, ({ opType }) => ([x, indices]) => {
    checkRank(opType, "the input", x, 1, Infinity);
    const picked = indexSelect(x, -1, reshape(indices, [indices.numel]));
    return x.rank === 1 ? reshape(picked, [1, indices.numel]) : picked;
  }),
  Binarizer: operator(1, ({ attributes }) => {
    const threshold = attributes.float("threshold", 0);
    return ([x]) => cast(gt(x, threshold), x.dtype);
  }),
  FeatureVectorizer: operator(VARIADIC, ({ attributes, inputCount, opType }) => {
    const widths = attributes.ints("inputdimensions");
    checkLength(opType, "inputdimensions", widths, inputCount);
    const fitted = (x: Value, width: number): Value => {
      const [rows, given] = x.rank > 1 ? [x.shape[0], numel(x.shape.slice(1))] : [1, x.numel];
      const table = reshape(cast(x, "float32"), [rows, given]);
      return given < width ? padConstant(table, [0, 0], [0, width - given]) : narrow(table, 1, 0, width);
    };
    return (inputs) =>
      cat(
        inputs.map((x, i) => fitted(x, widths[i])),
        1,
      );
  }),
  Imputer: operator(1, (node) => {
    const { attributes, backend, opType } = node;
    const { dtype, cells } = listOf(node, "imputed_value_floats", "imputed_value_int64s");
    const fills = weightsOf(
      node,
      "the imputed values",
      cells as number[],
      undefined,
      dtype === "int64" ? dtype : "float32",
    );
    const float = attributes.float("replaced_value_float", 0);
    const [integer] = attributes.has("replaced_value_int64") ? attributes.bigints("replaced_value_int64", "INT") : [0];
    return ([x]) => {
      const replaced = isFloat(x.dtype) ? float : integer;
      const isMissing = Number.isNaN(replaced) ? isnan(x) : eq(x, scalar(backend, x.dtype, replaced));
      return where(isMissing, cast(perFeature(opType, fills, x), x.dtype), x);
    };
  }),
  Normalizer: operator(1, ({ attributes }) => {
    const normOf = NORMS[attributes.choice("norm", ["MAX", "L1", "L2"])];
    return ([given]) => {
      const x = cast(given, "float32");
      const norm = normOf(x);
      return div(x, where(eq(norm, 0), 1, norm));
    };
  }),
  Scaler: operator(1, (node) => {
    const { attributes, opType } = node;
    const offset = weightsOf(node, "offset", attributes.floats("offset", [0]));
    const scale = weightsOf(node, "scale", attributes.floats("scale", [1]));
    return ([given]) => {
      const x = given.dtype === "float64" ? given : cast(given, "float32");
      const [shift, factor] = [offset, scale].map((list) => cast(perFeature(opType, list, x), x.dtype));
      return cast(mul(sub(x, shift), factor), "float32");
    };
  }),
};
