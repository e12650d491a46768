// A module or a function, as the exporter calls it.

import { describe, fail } from "../../core/errors.js";
import type { Value } from "../../core/value.js";
import { type Tensor, unwrap } from "../../tensor.js";

/** What the exporter needs of an `nn.Module`. */
interface ExportableModule {
  forward(...inputs: never[]): unknown;
  modules(): { training: boolean }[];
  namedParameters(): [string, Tensor][];
  namedBuffers(): [string, Tensor][];
}

/** An `nn.Module`, or a function of tensors. */
export type Exportable = ExportableModule | ((...inputs: Tensor[]) => unknown);

export interface Subject {
  call(inputs: readonly Tensor[]): unknown;
  /** The state-dict key of each parameter and buffer. */
  readonly keys: ReadonlyMap<Value, string>;
  /** Puts a module back in the mode that it was in. */
  restore(): void;
}

/** Puts a module in eval mode. */
export function subjectOf(model: Exportable, _names: readonly string[]): Subject {
  if (typeof model === "function") return { call: (inputs) => model(...inputs), keys: new Map(), restore() {} };
  if (typeof model?.namedParameters !== "function") {
    fail("ARGUMENT", `exportOnnx: expected a module or a function, not ${describe(model)}`);
  }
  const tensors = [...model.namedParameters(), ...model.namedBuffers()];
  const keys = new Map(tensors.map(([key, tensor]) => [unwrap(tensor, `exportOnnx: ${key}`), key]));
  const training = model.modules().filter((module) => module.training);
  for (const module of training) module.training = false;
  return {
    call: (inputs) => model.forward(...(inputs as never[])),
    keys,
    restore() {
      for (const module of training) module.training = true;
    },
  };
}
