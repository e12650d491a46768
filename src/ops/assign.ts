// Writing in place, in a way that autograd can follow. An in-place op is a result that is then assigned, unless it
// writes a few elements where they lie, as a scatter can.

import { checkValue } from "../core/apply.js";
import { isFloat, kindOf } from "../core/dtype.js";
import { fail } from "../core/errors.js";
import { framed } from "../core/frame.js";
import { leafOf, record } from "../core/history.js";
import { isDense, isExpanded, sameLayout } from "../core/layout.js";
import { mode } from "../core/mode.js";
import { broadcastShapes, formatShape, sameShape } from "../core/shape.js";
import { Value, viewOf } from "../core/value.js";
import { clone, copyInto, copyOp, scalar } from "./copy.js";
import { resultType, type ValueOrScalar } from "./elementwise.js";
import { expandOp } from "./view.js";
import { denseSpec, pasteOp, type WindowPlacement, windowOp } from "./window.js";

/** Where `view` lies in `base`, taking each expanded dimension once. */
function placementIn(base: Value, { shape, strides, offset }: Value): WindowPlacement {
  const compact = shape.map((size, dim) => (strides[dim] === 0 ? Math.min(size, 1) : size));
  return { whole: denseSpec(base), window: { shape: compact, strides, offset: offset - base.offset } };
}

/** Gives a view its history anew, as a window on what its base has become. */
function relink(view: Value): void {
  const base = view.base as Value;
  const attrs = placementIn(base, view);
  framed(() => {
    const window = viewOf(view, attrs.window);
    record({ op: windowOp, inputs: [base], attrs, outputs: [window] });
    record({ op: expandOp, inputs: [window], attrs: { shape: view.shape }, outputs: [view] });
  });
}

/** Whether autograd must follow a write of `source` to `target`. */
export function isTracked(target: Value, source?: Value): boolean {
  return mode.recordsGradients && isFloat(target.dtype) && (target.history ?? source?.history) !== undefined;
}

function checkWritable(who: string, target: Value, tracked: boolean): void {
  if (isExpanded(target))
    fail("ARGUMENT", `${who}: cannot write to an expanded tensor, whose elements share memory; clone() it`);
  if (!tracked) return;
  const base = target.base ?? target;
  mode.tracer?.beforeTrackedWrite?.(who, base);
  if (leafOf(base)) fail("AUTOGRAD", `${who}: cannot change a leaf that requires a gradient in place; use noGrad()`);
  if (!isDense(base)) fail("AUTOGRAD", `${who}: cannot follow a write to a detached slice; clone() it`);
}

/** A number goes in under a dtype that holds it, and is then cast like any other source. */
function sourceValue(who: string, target: Value, source: ValueOrScalar): Value {
  if (source instanceof Value) return source;
  if (typeof source !== "number") return scalar(target.backend, resultType(who, [source]), source);
  return scalar(target.backend, isFloat(target.dtype) ? target.dtype : "float64", source);
}

/** Overwrites `target` with `source`, which is broadcast and cast, and may overlap it. Returns `target`. */
export function assign(target: Value, source: ValueOrScalar, who = "copy_"): Value {
  let from = sourceValue(who, checkValue(who, target), source);
  if (!sameShape(broadcastShapes(who, target.shape, from.shape), target.shape)) {
    fail("SHAPE", `${who}: ${formatShape(from.shape)} does not fit into ${formatShape(target.shape)}`);
  }
  const tracked = isTracked(target, from);
  checkWritable(who, target, tracked);
  if (from.storage === target.storage && !sameLayout(from, target)) from = clone(from);
  copyInto(target, from);
  if (!tracked) return target;

  const base = target.base ?? target;
  if (base === target) record({ op: copyOp, inputs: [from], attrs: denseSpec(target), outputs: [target] });
  else record({ op: pasteOp, inputs: [from, base], attrs: placementIn(base, target), outputs: [base] });
  // A new function each time: views tell that they are stale by its identity.
  base.relink = (view) => relink(view);
  return target;
}

/**
 * The in-place form of `compute`, which may also write to its argument and return that. The result may not be of a
 * higher kind, such as a float in an integer tensor.
 */
export function update(who: string, target: Value, compute: (current: Value) => Value, other?: ValueOrScalar): Value {
  const tracked = isTracked(checkValue(who, target), other instanceof Value ? other : undefined);
  checkWritable(who, target, tracked);
  // The gradient may need the elements that are about to be overwritten.
  const result = compute(tracked ? clone(target) : target);
  if (result === target) return target;
  if (kindOf(result.dtype) > kindOf(target.dtype)) {
    fail("DTYPE", `${who}: the result is ${result.dtype}, which does not fit into ${target.dtype}`);
  }
  return assign(target, result, who);
}
