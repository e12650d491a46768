// The two ways to ask for gradients: gathered on the leaves, or returned.

import { apply, checkValue } from "../core/apply.js";
import { checkOptions } from "../core/arguments.js";
import { fail } from "../core/errors.js";
import { framed, own } from "../core/frame.js";
import { Leaf } from "../core/history.js";
import { hasStrides, stridesLike } from "../core/layout.js";
import { coversStorage, type Edge, type Value } from "../core/value.js";
import { add } from "../ops/arithmetic.js";
import { assign } from "../ops/assign.js";
import { copyOp, zerosLike } from "../ops/copy.js";
import { type PassOptions, reversePass } from "./backward.js";

export interface BackwardOptions {
  /** Keeps what the forward pass saved, for another backward pass. By default, `createGraph`. */
  retainGraph?: boolean;
  /** Records the backward pass, so that the gradients can be differentiated in turn. */
  createGraph?: boolean;
}

function passOptions({ createGraph = false, retainGraph = createGraph }: BackwardOptions): PassOptions {
  return { createGraph, retainGraph };
}

/** `gradient` in a storage of its own, laid out like `like`, so that it can be written in place. */
function exclusive(gradient: Value, like: Value): Value {
  const { storage, dtype, shape } = gradient;
  const strides = stridesLike(like);
  const isAlone = gradient.refs === 1 && storage.refs === 1 && !storage.constant;
  if (isAlone && coversStorage(gradient) && hasStrides(gradient, strides)) return gradient;
  return apply(copyOp, [gradient], { dtype, shape, strides });
}

function accumulate(leaf: Leaf, gradient: Value, createGraph: boolean): void {
  const before = leaf.grad.get();
  if (!before) leaf.grad.set(exclusive(gradient, leaf.like));
  else if (createGraph || before.history) leaf.grad.set(add(before, gradient));
  else assign(before, add(before, gradient));
}

/** Adds the gradient of `root` to that of every leaf behind it. */
export function backward(root: Value, gradient?: Value, options?: BackwardOptions): void {
  const pass = passOptions(checkOptions("backward", options, ["retainGraph", "createGraph"]));
  reversePass([root], [gradient && checkValue("backward", gradient)], undefined, pass, (gradients) => {
    for (const leaf of gradients.owners()) {
      if (!(leaf instanceof Leaf) || leaf.isFrozen) continue;
      framed(() => accumulate(leaf, gradients.get({ to: leaf, output: 0 }) as Value, pass.createGraph));
      gradients.drop(leaf);
    }
  });
}

export interface GradOptions<Item> extends BackwardOptions {
  /** The gradient of each output. One of a single element needs none. */
  gradOutputs?: Item | readonly (Item | undefined)[];
  /** Gives zeros for an input that the outputs do not depend on, instead of an error. */
  allowUnused?: boolean;
}

/** The gradients of `outputs` at `inputs`. No leaf's own gradient changes. */
export function grad(
  outputs: Value | readonly Value[],
  inputs: Value | readonly Value[],
  options?: GradOptions<Value>,
): Value[] {
  const { gradOutputs, allowUnused, ...rest } = checkOptions("grad", options, [
    "gradOutputs",
    "allowUnused",
    "retainGraph",
    "createGraph",
  ]);
  const checked = (values: Value | readonly Value[]): Value[] =>
    [values].flat().map((value) => checkValue("grad", value));
  const [roots, wanted] = [checked(outputs), checked(inputs)];
  const seeds = [gradOutputs].flat().map((seed) => seed && checkValue("grad", seed));
  const edges = wanted.map(
    (input, i): Edge => input.history ?? fail("AUTOGRAD", `grad: input ${i} does not require a gradient`),
  );

  return reversePass(roots, seeds, edges, passOptions(rest), (gradients) =>
    edges.map((edge, i) => {
      const gradient = gradients.get(edge);
      if (gradient) return own(exclusive(gradient, wanted[i]).retain());
      if (!allowUnused)
        fail("AUTOGRAD", `grad: the outputs do not depend on input ${i}; pass allowUnused: true to get zeros`);
      return zerosLike(wanted[i]);
    }),
  );
}
