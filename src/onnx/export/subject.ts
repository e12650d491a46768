// A module or a function, as the exporter calls it.

import { describe, fail } from "../../core/errors.js";
import type { Value } from "../../core/value.js";
import { Module } from "../../nn/module.js";
import { type Tensor, unwrap } from "../../tensor.js";
import { OnnxModule } from "../trainable.js";

/** An `nn.Module`, or a function of tensors. */
export type Exportable = Module | ((...inputs: Tensor[]) => unknown);

export interface Subject {
  call(inputs: readonly Tensor[]): unknown;
  /** The state-dict key of each parameter and buffer. */
  readonly keys: ReadonlyMap<Value, string>;
  /** Puts a module back in the mode that it was in. */
  restore(): void;
}

/** Puts a module in eval mode. */
export function subjectOf(model: Exportable, names: readonly string[]): Subject {
  if (model?.constructor?.name === "AsyncFunction") fail("ARGUMENT", "exportOnnx: the function must not be async");
  if (typeof model === "function") return { call: (inputs) => model(...inputs), keys: new Map(), restore() {} };
  if (!(model instanceof Module)) {
    fail("ARGUMENT", `exportOnnx: expected a module or a function, not ${describe(model)}`);
  }
  const tensors = [...model.namedParameters(), ...model.namedBuffers()];
  const keys = new Map(tensors.map(([key, tensor]) => [unwrap(tensor, `exportOnnx: ${key}`), key]));
  const training = model.modules().filter((module) => module.training);
  for (const module of training) module.training = false;
  return {
    call: (inputs) =>
      model instanceof OnnxModule ? callLoaded(model, names, inputs) : model.forward(...(inputs as never[])),
    keys,
    restore() {
      for (const module of training) module.training = true;
    },
  };
}

/** Inputs go by their names, in any order, unless the examples give them new ones. Outputs keep theirs. */
function callLoaded(model: OnnxModule, names: readonly string[], inputs: readonly Tensor[]): unknown {
  const result = model.inputs.every(({ name }) => names.includes(name))
    ? model.forward(Object.fromEntries(names.map((name, i) => [name, inputs[i]])))
    : model.forward(...inputs);
  return model.outputs.length === 1 ? { [model.outputs[0].name]: result } : result;
}
