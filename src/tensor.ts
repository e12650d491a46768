// The user's handle: short methods over ops/.

import { type BackwardOptions, backward } from "./autograd/derivatives.js";
import { apply } from "./core/apply.js";
import { isPlainObject } from "./core/arguments.js";
import { Device } from "./core/device.js";
import type { DType, Scalar } from "./core/dtype.js";
import { describe, fail } from "./core/errors.js";
import { closeFrame, openFrame } from "./core/frame.js";
import { leafOf } from "./core/history.js";
import type { TypedArray } from "./core/host-array.js";
import { formatShape, type Shape } from "./core/shape.js";
import { Value } from "./core/value.js";
import { backendFor } from "./device.js";
import { add } from "./ops/arithmetic.js";
import { assign } from "./ops/assign.js";
import { cast, clone, contiguous } from "./ops/copy.js";
import { detach, reshape, reshapeOp } from "./ops/view.js";
import { isTypedArray, type Nested, readElements, readNested } from "./tensor/elements.js";
import { Handle } from "./tensor/handle.js";
import { moveTo, setGrad, setRequiresGrad, writeElements } from "./tensor/state.js";

/** `Value` replaced by `Tensor`, also in arrays and records. */
export type Public<Inner> = Inner extends Value
  ? Tensor
  : Inner extends Scalar | string | undefined | null | TypedArray | Device | ((...args: never) => unknown)
    ? Inner
    : Inner extends object
      ? { [Key in keyof Inner]: Public<Inner[Key]> }
      : Inner;

/** @internal The value behind a tensor. */
export function unwrap(tensor: Tensor, who = "tensor"): Value {
  if (!(tensor instanceof Handle)) fail("ARGUMENT", `${who}: expected a tensor, not ${describe(tensor)}`);
  if (!tensor.isDisposed) return tensor.held as Value;
  return fail("DISPOSED", `${who}: the tensor was disposed; to use one after its scope, return it or keep() it`);
}

/** @internal A new handle, in the current scope, with its own count on `value`. */
export function wrap(value: Value): Tensor {
  return new Tensor(value);
}

function unwrapAll(argument: unknown, who: string, depth = 0): unknown {
  if (typeof argument !== "object" || depth > 2) return argument;
  if (argument instanceof Handle) return unwrap(argument as Tensor, who);
  if (Array.isArray(argument)) return argument.map((item) => unwrapAll(item, who, depth + 1));
  if (!isPlainObject(argument)) return argument;
  return Object.fromEntries(Object.entries(argument).map(([key, item]) => [key, unwrapAll(item, who, depth + 1)]));
}

function wrapAll(result: unknown): unknown {
  if (result instanceof Value) {
    // An op may return its argument. Two handles on one value would share `requiresGrad`, so this one gets a view.
    const { shape, strides } = result;
    return new Tensor(result.refs > 1 ? apply(reshapeOp, [result], { shape, strides }) : result);
  }
  if (Array.isArray(result)) return result.map(wrapAll);
  if (!isPlainObject(result)) return result;
  return Object.fromEntries(Object.entries(result).map(([key, item]) => [key, wrapAll(item)]));
}

/** @internal Calls an op function in a frame, with tensors for its values, in arguments and result alike. */
export function call<Args extends unknown[], Result>(
  op: (...args: Args) => Result,
  ...args: Public<Args>
): Public<Result> {
  const mark = openFrame();
  try {
    const values: unknown[] = args;
    for (let i = 0; i < values.length; i++) values[i] = unwrapAll(values[i], op.name);
    return wrapAll(op(...(values as Args))) as Public<Result>;
  } finally {
    closeFrame(mark);
  }
}

const lentGradients = /* @__PURE__ */ new WeakMap<Value, Tensor>();

/** An array of any number of dimensions on a device. Ops borrow their arguments and return new tensors. */
export class Tensor extends Handle {
  /** The size of each dimension. */
  get shape(): Shape {
    return unwrap(this, "shape").shape.slice();
  }

  get dtype(): DType {
    return unwrap(this, "dtype").dtype;
  }

  get device(): Device {
    return unwrap(this, "device").backend.device;
  }

  /** A row-major copy of the elements, in `into` if that is given. */
  dataSync(): TypedArray;
  dataSync<Elements extends TypedArray>(into: Elements): Elements;
  dataSync(into?: TypedArray): TypedArray {
    return readElements("dataSync", unwrap(this, "dataSync"), into);
  }

  /** As `dataSync`, on any device. */
  async data(): Promise<TypedArray> {
    return readElements("data", unwrap(this, "data"));
  }

  /** The elements as nested numbers or booleans. An integer past 2^53 is an error. */
  toArray(): Nested<number | boolean> {
    return readNested("toArray", unwrap(this, "toArray"));
  }

  /** The only element. That of a bool tensor is a boolean. */
  item<Element extends number | boolean = number>(): Element {
    const { shape, numel } = unwrap(this, "item");
    if (numel !== 1) fail("SHAPE", `item: ${formatShape(shape)} has ${numel} elements, not one`);
    return call((x: Value) => readNested("item", reshape(x, [])) as number | boolean, this) as Element;
  }

  /** Overwrites the elements with a tensor's, broadcast and cast, or with a row-major array's. */
  copy_(source: Tensor | TypedArray): this {
    if (isTypedArray(source)) call(writeElements, this, source);
    else call((target: Value, from: Value) => void assign(target, from), this, source);
    return this;
  }

  /** The tensor in another dtype or on another device. If it already is so, the result shares its memory. */
  to(target: DType | Device): Tensor {
    if (target instanceof Device) return call((x: Value) => moveTo(x, backendFor("to", target)), this);
    return call(cast, this, target);
  }

  /** A copy with memory of its own. */
  clone(): Tensor {
    return call(clone, this);
  }

  /** The tensor in row-major order. If it already is, the result shares its memory. */
  contiguous(): Tensor {
    return call(contiguous, this);
  }

  /** Whether gradients flow to or through this tensor. */
  get requiresGrad(): boolean {
    return unwrap(this, "requiresGrad").history !== undefined;
  }

  set requiresGrad(requires: boolean) {
    setRequiresGrad(unwrap(this, "requiresGrad"), Boolean(requires));
  }

  /** Sets `requiresGrad`. */
  requiresGrad_(requires = true): this {
    this.requiresGrad = requires;
    return this;
  }

  /** What `backward` has gathered on this leaf, or null. The leaf owns it: it lasts until it is cleared. */
  get grad(): Tensor | null {
    const gradient = leafOf(unwrap(this, "grad"))?.grad.get();
    if (!gradient) return null;
    if (lentGradients.get(gradient)?.held !== gradient) lentGradients.set(gradient, new Tensor(gradient, true));
    return lentGradients.get(gradient) as Tensor;
  }

  /** Stores a copy; null clears it. */
  set grad(gradient: Tensor | null) {
    call(setGrad, this, gradient ?? undefined);
  }

  /** Adds this tensor's gradient to the `grad` of every leaf behind it. With several elements, it needs `gradient`. */
  backward(options?: BackwardOptions): void;
  backward(gradient: Tensor | undefined, options?: BackwardOptions): void;
  backward(first?: Tensor | BackwardOptions, options?: BackwardOptions): void {
    if (isPlainObject(first)) call(backward, this, undefined, first);
    else call(backward, this, (first ?? undefined) as Tensor | undefined, options);
  }

  /** A view that gradients do not flow through. */
  detach(): Tensor {
    return call(detach, this);
  }

  add(other: Tensor | Scalar): Tensor {
    return call(add, this, other);
  }
}
