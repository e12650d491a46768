// An optimizer's step for one parameter, as one op that writes the parameter and its state in place.

import { applyInto } from "../core/apply.js";
import type { Op } from "../core/op.js";
import type { Value } from "../core/value.js";

/** The elements of the float64 vector that an update reads. assembly/optimizer.ts has them in the same order. */
export const HYPERPARAMETERS = [
  "lr",
  "lrDecay",
  "weightDecay",
  "decoupledWeightDecay",
  "maximize",
  "momentum",
  "dampening",
  "nesterov",
  "smoothing",
  "eps",
] as const;

export type Hyperparameters = Partial<Record<(typeof HYPERPARAMETERS)[number], number | boolean>>;

export type OptimizerRule = "sgd" | "adagrad" | "rmsprop" | "adam";

/** `step` is an int64 scalar. The others have the parameter's shape and physical order, and at least 32 bits. */
export type UpdateState = readonly [step?: Value, momentum?: Value, squares?: Value, extra?: Value];

type UpdateInputs = readonly [parameter: Value, gradient: Value, hyperparameters: Value, ...UpdateState];

function written([parameter, , , ...state]: UpdateInputs): Value[] {
  return [parameter, ...state.filter((part) => part !== undefined)];
}

export const updateOp: Op<UpdateInputs, { readonly rule: OptimizerRule }> = {
  name: "optimizerUpdate",
  infer: written,
  flops: ([parameter], outputs) => 3 * outputs.length * parameter.numel,
};

export function updateParameter(rule: OptimizerRule, inputs: UpdateInputs): void {
  applyInto(updateOp, inputs, { rule }, written(inputs));
}
