// One primitive copies, casts, broadcasts and changes the physical order.

import { apply, applyInto, checkValue } from "../core/apply.js";
import type { Backend } from "../core/backend.js";
import { checkDType, type DType, type Scalar } from "../core/dtype.js";
import { fail } from "../core/errors.js";
import { contiguousStrides, hasStrides, stridesLike } from "../core/layout.js";
import type { Op } from "../core/op.js";
import { broadcastShapes, formatShape, type Shape, sameShape } from "../core/shape.js";
import { allocate, type Spec, type Value } from "../core/value.js";

const SCALAR_SHAPE: Shape = [];

/** Its attributes describe the result. */
export const copyOp: Op<[Value], Spec> = {
  name: "copy",
  elementwise: true,
  infer([source], target) {
    if (!sameShape(broadcastShapes("copy", target.shape, source.shape), target.shape)) {
      fail("SHAPE", `copy: ${formatShape(source.shape)} does not broadcast to ${formatShape(target.shape)}`);
    }
    return target;
  },
  gradient: ({ grad }) => [grad],
};

/** A constant of no dimensions. It is not rounded to `dtype` until it is stored, so `half.mul(1e-8)` is not zero. */
export function scalar(backend: Backend, dtype: DType, element: Scalar): Value {
  const value = allocate(backend, { dtype, shape: SCALAR_SHAPE, strides: SCALAR_SHAPE });
  value.storage.known = { dtype, elements: [typeof element === "bigint" ? element : Number(element)] };
  value.storage.constant = true;
  return value;
}

/** A new value, in the same physical order. */
export function clone(x: Value, dtype: DType = x.dtype): Value {
  return apply(copyOp, [x], { dtype, shape: x.shape, strides: stridesLike(x) });
}

/** `x` itself if it has that dtype. */
export function cast(x: Value, dtype: DType): Value {
  return checkValue("to", x).dtype === dtype ? x : clone(x, checkDType("to", dtype));
}

/** `x` itself if it has these gapless strides. */
export function withStrides(x: Value, strides: readonly number[]): Value {
  return hasStrides(x, strides) ? x : apply(copyOp, [x], { dtype: x.dtype, shape: x.shape, strides });
}

export function contiguous(x: Value): Value {
  return withStrides(x, contiguousStrides(x.shape));
}

export function full(backend: Backend, spec: Spec, element: Scalar): Value {
  const stored = spec.dtype === "bool" ? Number(element) !== 0 : element;
  return apply(copyOp, [scalar(backend, spec.dtype, stored)], spec);
}

export function fullLike(x: Value, element: Scalar, dtype: DType = x.dtype): Value {
  return full(x.backend, { dtype, shape: x.shape, strides: stridesLike(x) }, element);
}

export function zerosLike(x: Value): Value {
  return fullLike(x, 0);
}

/** Overwrites `target`, unseen by autograd. The two must not overlap; `assign` has neither limit. */
export function copyInto(target: Value, source: Value): void {
  applyInto(copyOp, [source], { dtype: target.dtype, shape: target.shape }, [target]);
}
