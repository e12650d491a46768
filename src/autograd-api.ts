// Autograd as users call it.

import { type GradOptions, grad as gradOfValues } from "./autograd/derivatives.js";
import { checkOptions, checkSynchronous } from "./core/arguments.js";
import { fail } from "./core/errors.js";
import { own } from "./core/frame.js";
import { record } from "./core/history.js";
import { mode, withMode, withoutGradients } from "./core/mode.js";
import type { Op } from "./core/op.js";
import { broadcastShapes, formatShape, sameShape } from "./core/shape.js";
import { type Value, viewOf } from "./core/value.js";
import { scope } from "./tensor/handle.js";
import { call, type Tensor, unwrap, wrap } from "./tensor.js";

const ASYNC_ADVICE = "; the mode would end at the first await, so await outside, and wrap each part that computes";

function withGradMode<Result>(who: string, records: boolean, body: () => Result): Result {
  checkSynchronous(who, body, ASYNC_ADVICE);
  return withMode("recordsGradients", records, body);
}

/** Runs `body` without recording for autograd. */
export function noGrad<Result>(body: () => Result): Result {
  return withGradMode("noGrad", false, body);
}

/** Runs `body` with recording on, even inside `noGrad`. */
export function enableGrad<Result>(body: () => Result): Result {
  return withGradMode("enableGrad", true, body);
}

/** Whether ops are being recorded for autograd. */
export function isGradEnabled(): boolean {
  return mode.recordsGradients;
}

/** The gradient of `outputs` at each of `inputs`, as `torch.autograd.grad` gives it. No tensor's `grad` changes. */
export function grad(
  outputs: Tensor | readonly Tensor[],
  inputs: Tensor | readonly Tensor[],
  options?: GradOptions<Tensor>,
): Tensor[] {
  return call("grad", gradOfValues, outputs, inputs, options);
}

type OptionalTensor = Tensor | null | undefined;

/** An op with a gradient of your own. */
export interface OpDefinition<Inputs extends Tensor[]> {
  name: string;
  /** Runs without recording, in a scope. */
  forward(...inputs: Inputs): Tensor;
  /** Returns the gradient of each input, or null for one that has none. With one input, the array is optional. */
  backward?(grad: Tensor, output: Tensor, ...inputs: Inputs): OptionalTensor | readonly OptionalTensor[];
}

/** Runs user code on handles for `values`, and gives the current frame the values that it returns. */
function onTensors(who: string, values: readonly Value[], body: (tensors: Tensor[]) => unknown): (Value | undefined)[] {
  return scope(() => {
    const results = [body(values.map(wrap))].flat() as OptionalTensor[];
    return results.map((result) =>
      result === null || result === undefined ? undefined : own(unwrap(result, who).retain()),
    );
  });
}

/** Makes a function of tensors whose gradient is `backward`, not that of the ops in `forward`. */
export function defineOp<Inputs extends Tensor[]>(definition: OpDefinition<Inputs>): (...inputs: Inputs) => Tensor {
  const { name, forward, backward } = checkOptions("defineOp", definition, ["name", "forward", "backward"]);
  if (typeof name !== "string" || typeof forward !== "function" || (backward && typeof backward !== "function")) {
    fail("ARGUMENT", "defineOp: expected { name, forward, backward }, a string and two functions");
  }

  const op: Op<readonly Value[], undefined> = {
    name,
    infer: () => [],
    saves: "all",
    gradient({ grad, output, inputs }) {
      if (!backward) fail("AUTOGRAD", `${name}: it was defined with no backward`);
      const gradients = onTensors(`${name}.backward`, [grad, output, ...inputs], ([gradTensor, result, ...rest]) =>
        backward(gradTensor, result, ...(rest as Inputs)),
      );
      if (gradients.length !== inputs.length) {
        fail("AUTOGRAD", `${name}: backward returned ${gradients.length} gradients for ${inputs.length} inputs`);
      }
      gradients.forEach((gradient, i) => {
        if (!gradient || sameShape(broadcastShapes(name, gradient.shape, inputs[i].shape), gradient.shape)) return;
        fail(
          "SHAPE",
          `${name}: gradient ${i} is ${formatShape(gradient.shape)}, but its input is ${formatShape(inputs[i].shape)}`,
        );
      });
      return gradients;
    },
  };

  const applied = (inputs: readonly Value[]): Value => {
    const [result] = withoutGradients(() => onTensors(name, inputs, (tensors) => forward(...(tensors as Inputs))));
    const output = viewOf(result ?? fail("ARGUMENT", `${name}: forward must return a tensor`));
    if (mode.recordsGradients && inputs.some((input) => input.history)) {
      record({ op, inputs, attrs: undefined, outputs: [output] });
    }
    return output;
  };
  return (...inputs) => call(name, () => applied(inputs.map((input) => unwrap(input, name))));
}
