// The activations that a recurrent or a fused operator names in an attribute.

import { describe, fail } from "../../core/errors.js";
import type { Value } from "../../core/value.js";
import { elu, leakyRelu, relu, sigmoid, softplus } from "../../ops/activation.js";
import { add, clamp, mul } from "../../ops/arithmetic.js";
import { tanh } from "../../ops/unary.js";
import { hardSigmoid, softsign, thresholdedRelu } from "./elementwise.js";

type Entry = readonly [apply: (x: Value, ...parameters: number[]) => Value, ...defaults: number[]];

const ACTIVATIONS = new Map<string, Entry>([
  ["relu", [relu]],
  ["tanh", [tanh]],
  ["sigmoid", [sigmoid]],
  ["softsign", [softsign]],
  ["softplus", [softplus]],
  ["leakyrelu", [leakyRelu, 0.01]],
  ["thresholdedrelu", [thresholdedRelu, 1]],
  ["elu", [elu, 1]],
  ["hardsigmoid", [hardSigmoid, 0.2, 0.5]],
  ["affine", [(x, alpha, beta) => add(mul(x, alpha), beta), 1, 0]],
  ["scaledtanh", [(x, alpha, beta) => mul(tanh(mul(x, beta)), alpha), 1, 1]],
  ["clip", [clamp, -Infinity, Infinity]],
]);

/** `parameter` is asked once for each that the activation has, and may leave it to its default. */
export function namedActivation(
  who: string,
  name: string,
  parameter: (index: number) => number | undefined,
): (x: Value) => Value {
  const [apply, ...defaults] =
    ACTIVATIONS.get(name.toLowerCase()) ?? fail("UNSUPPORTED", `${who}: unknown activation ${describe(name)}`);
  const parameters = defaults.map((fallback, i) => parameter(i) ?? fallback);
  // A plain one is returned itself, so that a cell can tell that it has the usual activations.
  return parameters.length === 0 ? apply : (x) => apply(x, ...parameters);
}
