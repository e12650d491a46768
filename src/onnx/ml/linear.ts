import { fail } from "../../core/errors.js";
import type { Value } from "../../core/value.js";
import { gt } from "../../ops/compare.js";
import { cast } from "../../ops/copy.js";
import { linear } from "../../ops/matmul.js";
import { argmax } from "../../ops/reduce.js";
import { squeeze } from "../../ops/view.js";
import { type OnnxNode, type OperatorTable, operator } from "../operator.js";
import { listOf, pickerOf, weightsOf } from "./lists.js";
import { bothClasses, rowsOf, transformed, transformOf } from "./scores.js";

/** The function of the node's coefficients, which have a row for each of `count` scores. */
export function linearScores(node: OnnxNode, count: number, intercepts: readonly number[]): (x: Value) => Value {
  const coefficients = node.attributes.floats("coefficients");
  const weight = weightsOf(node, "coefficients", coefficients, [count, coefficients.length / count]);
  const bias = intercepts.length > 0 ? weightsOf(node, "intercepts", intercepts, [count]) : undefined;
  return (x) => linear(cast(rowsOf(node.opType, x, weight.shape[1]), "float32"), weight, bias);
}

export const LINEAR_MODELS: OperatorTable = {
  LinearRegressor: operator(1, (node) => {
    const { attributes } = node;
    const scoresOf = linearScores(node, attributes.int("targets", 1), attributes.floats("intercepts", []));
    const transform = transformOf(attributes);
    return ([x]) => transformed(scoresOf(x), transform);
  }),
  LinearClassifier: operator(1, (node) => {
    const { attributes, opType } = node;
    attributes.ignore("multi_class");
    const labels = listOf(node, "classlabels_strings", "classlabels_ints");
    const [classes, intercepts] = [labels.cells.length, attributes.floats("intercepts", [])];
    const count = intercepts.length || classes;
    const isBinary = count === 1 && classes === 2;
    if (count !== classes && !isBinary) fail("FORMAT", `${opType}: has ${count} intercepts for ${classes} classes`);
    const [scoresOf, labelsAt] = [linearScores(node, count, intercepts), pickerOf(node, labels)];
    const transform = transformOf(attributes);
    return ([x]) => {
      const scores = scoresOf(x);
      if (!isBinary) return [labelsAt(argmax(scores, 1)), transformed(scores, transform)];
      return [labelsAt(cast(gt(squeeze(scores, 1), 0), "int32")), bothClasses(scores, transform === "NONE", transform)];
    };
  }),
};
