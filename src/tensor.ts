// The user's handle: its data, its gradient, and the bridge to ops/. The methods that compute are in tensor/.

import { type BackwardOptions, backward } from "./autograd/derivatives.js";
import { apply } from "./core/apply.js";
import { checkOptions, isPlainObject } from "./core/arguments.js";
import { Device } from "./core/device.js";
import type { DType, Scalar } from "./core/dtype.js";
import { attribute, describe, fail } from "./core/errors.js";
import { closeFrame, openFrame } from "./core/frame.js";
import { ownLeaf, retainGrad, setRequiresGrad } from "./core/history.js";
import type { TypedArray } from "./core/host-array.js";
import { isContiguous } from "./core/layout.js";
import { mode } from "./core/mode.js";
import type { Shape } from "./core/shape.js";
import { Value } from "./core/value.js";
import { backendFor } from "./device.js";
import { assign, update } from "./ops/assign.js";
import { cast, clone, contiguous } from "./ops/copy.js";
import { fromBytes, toBytesAsync, toHost, toHostAsync } from "./ops/transfer.js";
import { detach, existingDim, reshapeOp } from "./ops/view.js";
import {
  checkOneElement,
  isTypedArray,
  type Nested,
  readElements,
  readElementsAsync,
  toJsonElements,
  toNested,
} from "./tensor/elements.js";
import { disposalAdvice, Handle } from "./tensor/handle.js";
import type { PublicArgs } from "./tensor/methods.js";
import { formatTensor } from "./tensor/print.js";
import { RandomMethods } from "./tensor/random-methods.js";
import { moveTo, setGrad, writeElements } from "./tensor/state.js";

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
  if (tensor.isDisposed) {
    const advice = disposalAdvice.get(tensor) ?? "to use one after its scope, return it or keep() it";
    fail("DISPOSED", `${who}: the tensor was disposed; ${advice}`);
  }
  mode.tracer?.meet?.(tensor.held as Value);
  return tensor.held as Value;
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

/**
 * @internal Calls an op function in a frame, with tensors for its values, in arguments and result alike. `who` is the
 * public name of what the user called, which any error will bear.
 */
export function call<Args extends unknown[], Result>(
  who: string,
  op: (...args: Args) => Result,
  ...args: Public<Args>
): Public<Result> {
  const mark = openFrame();
  try {
    const values: unknown[] = args;
    for (let i = 0; i < values.length; i++) values[i] = unwrapAll(values[i], who);
    return wrapAll(op(...(values as Args))) as Public<Result>;
  } catch (error) {
    throw attribute(error, who);
  } finally {
    closeFrame(mark);
  }
}

function destination(who: string, tensor: Tensor, target: Parameters<Tensor["to"]>[0]) {
  const wanted =
    target instanceof Device ? { device: target } : typeof target === "string" ? { dtype: target } : target;
  const value = unwrap(tensor, who);
  const { dtype, device = value.backend.device } = checkOptions(who, wanted ?? null, ["dtype", "device"]);
  return { dtype: dtype ?? value.dtype, backend: backendFor(who, device) };
}

function converted(who: string, tensor: Tensor, target: Parameters<Tensor["to"]>[0]): Tensor {
  const { dtype, backend } = destination(who, tensor, target);
  return tensor.derive(who, (x) => cast(moveTo(x, backend), dtype));
}

const INSPECT = /* @__PURE__ */ Symbol.for("nodejs.util.inspect.custom");

const lentGradients = /* @__PURE__ */ new WeakMap<Value, Tensor>();

/** An array of any number of dimensions on a device. Ops borrow their arguments and return new tensors. */
export class Tensor extends RandomMethods {
  /** The size of each dimension. */
  get shape(): Shape {
    return unwrap(this, "shape").shape.slice();
  }

  /** How many dimensions there are. */
  get ndim(): number {
    return unwrap(this, "ndim").rank;
  }

  /** {@link ndim}. */
  dim(): number {
    return this.ndim;
  }

  /** {@link shape}. */
  size(): Shape;
  /** The size of one dimension. */
  size(dim: number): number;
  size(dim?: number): Shape | number {
    const value = unwrap(this, "size");
    return dim === undefined ? value.shape.slice() : value.shape[existingDim("size", value, dim)];
  }

  /** How many elements there are. */
  numel(): number {
    return unwrap(this, "numel").numel;
  }

  /** The type of the elements. */
  get dtype(): DType {
    return unwrap(this, "dtype").dtype;
  }

  /** Where the elements are. */
  get device(): Device {
    return unwrap(this, "device").backend.device;
  }

  /** A row-major copy of the elements, in `into` if that is given. `Elements` says which array the dtype gives. */
  dataSync<Elements extends TypedArray = TypedArray>(): Elements;
  dataSync<Elements extends TypedArray>(into: Elements): Elements;
  dataSync(into?: TypedArray): TypedArray {
    return readElements("dataSync", unwrap(this, "dataSync"), into);
  }

  /** As `dataSync`, on any device. */
  data<Elements extends TypedArray = TypedArray>(): Promise<Elements>;
  data<Elements extends TypedArray>(into: Elements): Promise<Elements>;
  async data(into?: TypedArray): Promise<TypedArray> {
    return readElementsAsync("data", unwrap(this, "data"), into);
  }

  /** The elements as nested numbers or booleans. An integer past 2^53 is an error. `Elements` says how deep they nest. */
  toArray<Elements extends Nested<number | boolean> = Nested<number | boolean>>(): Elements {
    return toNested("toArray", toHost("toArray", unwrap(this, "toArray"))) as Elements;
  }

  /** As `toArray`, on any device. */
  async toArrayAsync<Elements extends Nested<number | boolean> = Nested<number | boolean>>(): Promise<Elements> {
    return toNested("toArrayAsync", await toHostAsync("toArrayAsync", unwrap(this, "toArrayAsync"))) as Elements;
  }

  /** The only element. That of a bool tensor is a boolean. */
  item<Element extends number | boolean = number>(): Element {
    const host = toHost("item", checkOneElement("item", unwrap(this, "item")));
    return toNested("item", { ...host, shape: [] }) as Element;
  }

  /** As `item`, on any device. */
  async itemAsync<Element extends number | boolean = number>(): Promise<Element> {
    const host = await toHostAsync("itemAsync", checkOneElement("itemAsync", unwrap(this, "itemAsync")));
    return toNested("itemAsync", { ...host, shape: [] }) as Element;
  }

  /** Overwrites the elements with a tensor's, broadcast and cast, or with a row-major array's. */
  copy_(source: Tensor | TypedArray): this {
    if (isTypedArray(source)) call("copy_", writeElements, this, source);
    else call("copy_", (target: Value, from: Value) => void assign(target, from), this, source);
    return this;
  }

  /** Sets every element to `value`. */
  fill_(value: Scalar | Tensor): this {
    call("fill_", (target: Value, from: Value | Scalar) => void assign(target, from, "fill_"), this, value);
    return this;
  }

  /** Sets every element to 0. */
  zero_(): this {
    call("zero_", (target: Value) => void assign(target, 0, "zero_"), this);
    return this;
  }

  /** The tensor in another dtype or on another device. If it already is so, the result shares its memory. */
  to(target: DType | Device | { dtype?: DType; device?: Device }): Tensor {
    return converted("to", this, target);
  }

  /** As `to`, from any device. A copy from one that is read asynchronously has no history, and belongs to no scope. */
  async toAsync(target: DType | Device | { dtype?: DType; device?: Device }): Promise<Tensor> {
    const { dtype, backend } = destination("toAsync", this, target);
    const value = unwrap(this, "toAsync");
    if (value.backend === backend || value.backend.canRead(value)) return this.to(target);
    const spec = { dtype: value.dtype, shape: value.shape };
    const bytes = await toBytesAsync("toAsync", value);
    return call("toAsync", () => cast(fromBytes(backend, spec, bytes), dtype));
  }

  /** {@link to} the dtype of `other`. */
  typeAs(other: Tensor): Tensor {
    return converted("typeAs", this, unwrap(other, "typeAs").dtype);
  }

  /** `to("float32")`. */
  float(): Tensor {
    return converted("float", this, "float32");
  }

  /** `to("float64")`. */
  double(): Tensor {
    return converted("double", this, "float64");
  }

  /** `to("float16")`. */
  half(): Tensor {
    return converted("half", this, "float16");
  }

  /** `to("bfloat16")`. */
  bfloat16(): Tensor {
    return converted("bfloat16", this, "bfloat16");
  }

  /** `to("int32")`. */
  int(): Tensor {
    return converted("int", this, "int32");
  }

  /** `to("int64")`. */
  long(): Tensor {
    return converted("long", this, "int64");
  }

  /** `to("bool")`. */
  bool(): Tensor {
    return converted("bool", this, "bool");
  }

  /** A copy with memory of its own. */
  clone(): Tensor {
    return call("clone", clone, this);
  }

  /** The tensor in row-major order. If it already is, the result shares its memory. */
  contiguous(): Tensor {
    return call("contiguous", contiguous, this);
  }

  /** Whether the elements lie in row-major order, with no gaps. */
  isContiguous(): boolean {
    return isContiguous(unwrap(this, "isContiguous"));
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
    setRequiresGrad(unwrap(this, "requiresGrad_"), Boolean(requires));
    return this;
  }

  /** What `backward` has gathered on this leaf, or null. The leaf owns it: it lasts until it is cleared. */
  get grad(): Tensor | null {
    const gradient = ownLeaf(unwrap(this, "grad")).grad.get();
    if (!gradient) return null;
    if (lentGradients.get(gradient)?.held !== gradient) lentGradients.set(gradient, new Tensor(gradient, true));
    return lentGradients.get(gradient) as Tensor;
  }

  /** Stores a copy; null clears it. */
  set grad(gradient: Tensor | null) {
    call("grad", setGrad, this, gradient ?? undefined);
  }

  /** Has `backward` gather `grad` on this tensor too, though it is not a leaf. */
  retainGrad(): this {
    call("retainGrad", retainGrad, this);
    return this;
  }

  /** Adds this tensor's gradient to the `grad` of every leaf behind it. With several elements, it needs `gradient`. */
  backward(options?: BackwardOptions): void;
  backward(gradient: Tensor | undefined, options?: BackwardOptions): void;
  backward(first?: Tensor | BackwardOptions, options?: BackwardOptions): void {
    if (isPlainObject(first)) call("backward", backward, this, undefined, first);
    else call("backward", backward, this, (first ?? undefined) as Tensor | undefined, options);
  }

  /** A view that gradients do not flow through. */
  detach(): Tensor {
    return call("detach", detach, this);
  }

  /** The elements, the shape and the dtype. A large tensor shows only the ends of each dimension. */
  override toString(): string {
    return this.isDisposed ? "tensor(<disposed>)" : call("toString", formatTensor, this);
  }

  /** What `JSON.stringify` writes. NaN, infinities and integers past 2^53 are strings. */
  toJSON(): { dtype: DType; shape: Shape; data: Nested<number | boolean | string> } {
    const host = toHost("toJSON", unwrap(this, "toJSON"));
    return { dtype: host.dtype, shape: this.shape, data: toJsonElements(host) };
  }

  /**
   * Where JavaScript wants a number, as in `loss < best` or `Number(t)`, this is {@link item}, which throws unless there
   * is one element. `+`, `==` and template strings get the text.
   */
  [Symbol.toPrimitive](hint: string): number | string {
    return hint === "number" ? Number(this.item()) : this.toString();
  }

  /** @internal What console.log shows in Node. */
  [INSPECT](): string {
    return this.toString();
  }

  /** @internal */
  derive<Args extends unknown[], Result>(
    who: string,
    op: (x: Value, ...args: Args) => Result,
    ...args: PublicArgs<Args>
  ): Public<Result> {
    return call<unknown[], Result>(who, op as (...args: unknown[]) => Result, this, ...(args as unknown[]));
  }

  /** @internal */
  update<Args extends unknown[]>(who: string, op: (x: Value, ...args: Args) => Value, ...args: PublicArgs<Args>): this {
    const overwrite = (target: Value, ...rest: unknown[]): void => {
      const tracked = rest.find((argument) => argument instanceof Value && argument.history) as Value | undefined;
      update(who, target, (current) => op(current, ...(rest as Args)), tracked);
    };
    call(who, overwrite, this, ...args);
    return this;
  }
}
