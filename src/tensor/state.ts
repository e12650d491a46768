// The changes that a tensor's own methods make to it: new elements, a gradient, another device.

import { apply } from "../core/apply.js";
import type { Backend } from "../core/backend.js";
import { ITEM_SIZE, isHalf } from "../core/dtype.js";
import { fail } from "../core/errors.js";
import { leafOf, ownLeaf, record } from "../core/history.js";
import { bytesOf, type TypedArray } from "../core/host-array.js";
import { isContiguous, stridesLike } from "../core/layout.js";
import { mode } from "../core/mode.js";
import type { Op } from "../core/op.js";
import { formatShape, sameShape } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { assign } from "../ops/assign.js";
import { copyOp } from "../ops/copy.js";
import { toBackend } from "../ops/transfer.js";
import { dtypeOfArray, valueFromData } from "./elements.js";

/** Overwrites `target` with row-major elements, straight from the caller's array when nothing needs converting. */
export function writeElements(target: Value, elements: TypedArray): void {
  const { dtype, shape, storage } = target;
  if (elements.length !== target.numel) {
    fail("SHAPE", `copy_: ${formatShape(shape)} has ${target.numel} elements, but the array has ${elements.length}`);
  }
  const isPlain = !mode.tracer && !storage.constant && !(mode.recordsGradients && target.history);
  if (isPlain && isContiguous(target) && dtypeOfArray(elements) === dtype && !isHalf(dtype)) {
    target.backend.write(storage, target.offset * ITEM_SIZE[dtype], bytesOf(elements));
    storage.version++;
  } else assign(target, valueFromData(target.backend, elements, undefined, shape));
}

/** Gives a leaf a copy of `gradient`, or clears its gradient. */
export function setGrad(value: Value, gradient: Value | undefined): void {
  if (!gradient) {
    ownLeaf(value).grad.set(undefined);
    return;
  }
  const leaf = leafOf(value);
  if (!leaf) fail("AUTOGRAD", "grad: only a leaf that requires a gradient can be given one");
  const { dtype, shape } = value;
  if (!sameShape(gradient.shape, shape)) {
    fail("SHAPE", `grad: the gradient is ${formatShape(gradient.shape)}, but the tensor is ${formatShape(shape)}`);
  }
  if (gradient.backend !== value.backend) fail("DEVICE", "grad: the gradient is on another device");
  const copy = apply(copyOp, [gradient], { dtype, shape, strides: stridesLike(value) });
  copy.history = undefined;
  leaf.grad.set(copy);
}

/** Only ever recorded: the copy itself goes through the host. */
const moveOp: Op<[Value], undefined> = {
  name: "to",
  infer: ([source]) => source,
  gradient: ({ grad, inputs: [source] }) => [moveTo(grad, source.backend)],
};

export function moveTo(value: Value, backend: Backend): Value {
  if (value.backend === backend) return value;
  const moved = toBackend("to", value, backend);
  if (mode.recordsGradients && value.history)
    record({ op: moveOp, inputs: [value], attrs: undefined, outputs: [moved] });
  return moved;
}
