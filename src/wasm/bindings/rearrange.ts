// Flips and padding, as copies. Only here may a stride be negative: these views never leave the binding.

import type { Layout } from "../../core/layout.js";
import { replaceAt } from "../../core/shape.js";
import { Value } from "../../core/value.js";
import { flipOp, padFromInsideOp } from "../../ops/rearrange.js";
import { type Binding, bind } from "../steps.js";

/** `count` slices along `dim`, from slice `first` on and `step` apart. */
function slices(x: Value, dim: number, first: number, count: number, step = 1): Value {
  const layout: Layout = {
    shape: replaceAt(x.shape, dim, count),
    strides: replaceAt(x.strides, dim, step * x.strides[dim]),
    offset: x.offset + first * x.strides[dim],
  };
  return new Value(x.storage, x.dtype, layout);
}

const flip = bind(flipOp, {
  prepare(steps, { inputs: [x], outputs: [y], attrs: { dims } }) {
    steps.copy(
      dims.reduce((view, dim) => slices(view, dim, x.shape[dim] - 1, x.shape[dim], -1), x),
      y,
    );
  },
});

const padFromInside = bind(padFromInsideOp, {
  // A border that crops, or that goes round the input more than once, is left to the expansion.
  supports: ([x], { before, after, mode }) =>
    [before, after].every((counts) =>
      counts.every((count, dim) => count >= 0 && (mode === "replicate" || count < x.shape[dim])),
    ),
  prepare(steps, { inputs: [x], outputs: [y], attrs: { before, after, mode } }) {
    /** The part of `y` that is padded along the dimensions from `dim` on. */
    const paddedFrom = (dim: number): Value =>
      x.shape.slice(0, dim).reduce((view, size, outer) => slices(view, outer, before[outer], size), y);
    steps.copy(x, paddedFrom(x.rank));
    for (let dim = x.rank - 1; dim >= 0; dim--) {
      const [part, start, end] = [paddedFrom(dim), before[dim], before[dim] + x.shape[dim]];
      const [low, high, step] = {
        reflect: [2 * start, end - 2, -1],
        replicate: [start, end - 1, 0],
        circular: [end - start, start, 1],
      }[mode];
      steps.copy(slices(part, dim, low, start, step), slices(part, dim, 0, start));
      steps.copy(slices(part, dim, high, after[dim], step), slices(part, dim, end, after[dim]));
    }
  },
});

export const rearrangeBindings: readonly Binding[] = [flip, padFromInside];
