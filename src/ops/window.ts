// Reading and writing a strided window of a gapless value. Slices and writes through views get their gradients here.

import { apply } from "../core/apply.js";
import { type Layout, stridesLike } from "../core/layout.js";
import type { Op } from "../core/op.js";
import { type Spec, type Value, viewOf } from "../core/value.js";
import { copyInto, copyOp, full, scalar, withStrides } from "./copy.js";

/** A window, in which no two elements share a place, on a whole that has these strides and starts at 0. */
export interface WindowPlacement {
  readonly whole: Required<Spec>;
  readonly window: Layout;
}

export function denseSpec(value: Value): Required<Spec> {
  return { dtype: value.dtype, shape: value.shape, strides: stridesLike(value) };
}

export const windowOp: Op<[Value], WindowPlacement> = {
  name: "window",
  infer: ([whole], { window }) => ({ dtype: whole.dtype, shape: window.shape }),
  view: (whole, { window }) => ({ shape: window.shape, strides: window.strides, offset: whole.offset + window.offset }),
  gradient: ({ grad, attrs }) => [paste(grad, attrs)],
};

function readWindow(whole: Value, placement: WindowPlacement): Value {
  return apply(windowOp, [withStrides(whole, placement.whole.strides)], placement);
}

/** The background, or zeros, with the part in place of its window. */
export const pasteOp: Op<[part: Value, background?: Value], WindowPlacement> = {
  name: "paste",
  infer: (_inputs, { whole }) => whole,
  expand([part, background], { whole, window }) {
    const result = background ? apply(copyOp, [background], whole) : full(part.backend, whole, 0);
    copyInto(viewOf(result, window), part);
    return result;
  },
  gradient: ({ grad, attrs }) => [
    () => readWindow(grad, attrs),
    () => paste(scalar(grad.backend, grad.dtype, 0), attrs, grad),
  ],
};

export function paste(part: Value, placement: WindowPlacement, background?: Value): Value {
  return apply(pasteOp, [part, background], placement);
}
