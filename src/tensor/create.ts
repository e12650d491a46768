// New tensors: from data, filled, counted or random.

import { checkChoice, checkOptions } from "../core/arguments.js";
import type { Backend } from "../core/backend.js";
import type { Device } from "../core/device.js";
import { checkDType, type DType, type Scalar } from "../core/dtype.js";
import { setRequiresGrad } from "../core/history.js";
import { checkShape, type Shape } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { backendFor } from "../device.js";
import * as copy from "../ops/copy.js";
import * as create from "../ops/create.js";
import { resultType } from "../ops/elementwise.js";
import * as random from "../ops/random.js";
import { call, type Tensor, unwrap } from "../tensor.js";
import { type TensorData, valueFromData } from "./elements.js";
import { named } from "./methods.js";

/** Options of every function that makes a tensor. */
export interface CreationOptions {
  /** By default float32, unless the function says otherwise. */
  dtype?: DType;
  /** By default `defaultDevice()`. */
  device?: Device;
  /** Makes it a leaf that `backward()` computes a gradient for. */
  requiresGrad?: boolean;
}

const OPTIONS = ["dtype", "device", "requiresGrad"] as const;

type Maker = (backend: Backend, dtype: DType) => Value;

function created(who: string, options: CreationOptions | undefined, make: Maker, usual: DType = "float32"): Tensor {
  const { dtype = usual, device, requiresGrad = false } = checkOptions(who, options, OPTIONS);
  return call(who, () => {
    const made = make(backendFor(who, device), checkDType(who, dtype));
    // A user may write to any tensor.
    const value = made.storage.constant ? copy.clone(made) : made;
    setRequiresGrad(value, checkChoice(who, "requiresGrad", requiresGrad, [true, false]));
    return value;
  });
}

/** Options of `tensor`. */
export interface TensorOptions extends CreationOptions {
  /** The shape that the elements fill, in row-major order. By default that of the nested arrays. */
  shape?: Shape;
}

/** A tensor with a copy of `data`. Numbers give float32, bigints int64, booleans bool, and a typed array its own dtype. */
export function tensor(data: TensorData, options?: TensorOptions): Tensor {
  const { shape, ...rest } = checkOptions("tensor", options, ["shape", ...OPTIONS]);
  return created("tensor", rest, (backend) => valueFromData(backend, data, rest.dtype, shape));
}

/** The options that make a tensor like `model`, unless `options` says otherwise. */
function like(who: string, model: Tensor, options?: CreationOptions): [Shape, CreationOptions] {
  const { shape, dtype: modelType, backend } = unwrap(model, who);
  const { dtype = modelType, device = backend.device, requiresGrad } = checkOptions(who, options, OPTIONS);
  return [shape, { dtype, device, requiresGrad }];
}

/** Sizes one by one, and then options. */
type ShapeArgs = [...sizes: number[]] | [...sizes: number[], options: CreationOptions];

function shapeAndOptions(args: unknown[]): [Shape, CreationOptions?] {
  if (typeof args[0] !== "number") return [args[0] as Shape, args[1] as CreationOptions];
  return typeof args.at(-1) === "number"
    ? [args as Shape]
    : [args.slice(0, -1) as Shape, args.at(-1) as CreationOptions];
}

function filled(who: string, element: Scalar, shape: Shape, options?: CreationOptions): Tensor {
  const ownType = resultType(who, [element]);
  const make: Maker = (backend, dtype) => copy.full(backend, { dtype, shape: checkShape(who, shape) }, element);
  return created(who, options, make, typeof element === "number" ? "float32" : ownType);
}

/** Every element is `value`. A number gives float32, a bigint int64 and a boolean bool. */
export function full(shape: Shape, value: Scalar, options?: CreationOptions): Tensor {
  return filled("full", value, shape, options);
}

/** With the sizes one by one, as in `zeros(2, 3)`. */
export function zeros(...sizes: ShapeArgs): Tensor;
/** Every element is 0. */
export function zeros(shape: Shape, options?: CreationOptions): Tensor;
export function zeros(...args: unknown[]): Tensor {
  return filled("zeros", 0, ...shapeAndOptions(args));
}

/** With the sizes one by one, as in `ones(2, 3)`. */
export function ones(...sizes: ShapeArgs): Tensor;
/** Every element is 1. */
export function ones(shape: Shape, options?: CreationOptions): Tensor;
export function ones(...args: unknown[]): Tensor {
  return filled("ones", 1, ...shapeAndOptions(args));
}

/** With the sizes one by one, as in `empty(2, 3)`. */
export function empty(...sizes: ShapeArgs): Tensor;
/** A tensor to be written to. Its elements are unspecified, but never what another tensor left behind. */
export function empty(shape: Shape, options?: CreationOptions): Tensor;
export function empty(...args: unknown[]): Tensor {
  return filled("empty", 0, ...shapeAndOptions(args));
}

/** {@link full} with the shape, dtype and device of `model`. */
export function fullLike(model: Tensor, value: Scalar, options?: CreationOptions): Tensor {
  return filled("fullLike", value, ...like("fullLike", model, options));
}

/** {@link zeros} with the shape, dtype and device of `model`. */
export function zerosLike(model: Tensor, options?: CreationOptions): Tensor {
  return filled("zerosLike", 0, ...like("zerosLike", model, options));
}

/** {@link ones} with the shape, dtype and device of `model`. */
export function onesLike(model: Tensor, options?: CreationOptions): Tensor {
  return filled("onesLike", 1, ...like("onesLike", model, options));
}

/** {@link empty} with the shape, dtype and device of `model`. */
export function emptyLike(model: Tensor, options?: CreationOptions): Tensor {
  return filled("emptyLike", 0, ...like("emptyLike", model, options));
}

type EyeArgs = [m?: number, options?: CreationOptions] | [options: CreationOptions & { m?: number }];

/** The `n` by `m` matrix, by default square, with ones on its diagonal. */
export function eye(n: number, ...args: EyeArgs): Tensor {
  const { m, ...options } = named("eye", args, ["m"], OPTIONS);
  return created("eye", options, (backend, dtype) => create.eye(backend, dtype, n, m));
}

type RangeArgs =
  | [end?: number, step?: number, options?: CreationOptions]
  | [end: number, options: CreationOptions & { step?: number }]
  | [options: CreationOptions & { end?: number; step?: number }];

/** `arange(end)` or `arange(start, end, step)`, without `end` itself. Whole numbers give int64, and others float32. */
export function arange(first: number, ...args: RangeArgs): Tensor {
  const { end, step = 1, ...options } = named("arange", args, ["end", "step"], OPTIONS);
  const [from, to] = end === undefined ? [0, first] : [first, end];
  const usual = [from, to, step].every(Number.isInteger) ? "int64" : "float32";
  return created("arange", options, (backend, dtype) => create.arange(backend, dtype, from, to, step), usual);
}

/** `steps` evenly spaced numbers from `start` to `end`, both included. */
export function linspace(start: number, end: number, steps: number, options?: CreationOptions): Tensor {
  return created("linspace", options, (backend, dtype) => create.linspace(backend, dtype, start, end, steps));
}

function drawn(who: string, from: typeof random.rand, shape: Shape, options?: CreationOptions): Tensor {
  return created(who, options, (backend, dtype) => from(backend, dtype, checkShape(who, shape)));
}

/** With the sizes one by one, as in `rand(2, 3)`. */
export function rand(...sizes: ShapeArgs): Tensor;
/** Uniform in [0, 1). */
export function rand(shape: Shape, options?: CreationOptions): Tensor;
export function rand(...args: unknown[]): Tensor {
  return drawn("rand", random.rand, ...shapeAndOptions(args));
}

/** With the sizes one by one, as in `randn(2, 3)`. */
export function randn(...sizes: ShapeArgs): Tensor;
/** Normal, with mean 0 and variance 1. */
export function randn(shape: Shape, options?: CreationOptions): Tensor;
export function randn(...args: unknown[]): Tensor {
  return drawn("randn", random.randn, ...shapeAndOptions(args));
}

/** {@link rand} with the shape, dtype and device of `model`. */
export function randLike(model: Tensor, options?: CreationOptions): Tensor {
  return drawn("randLike", random.rand, ...like("randLike", model, options));
}

/** {@link randn} with the shape, dtype and device of `model`. */
export function randnLike(model: Tensor, options?: CreationOptions): Tensor {
  return drawn("randnLike", random.randn, ...like("randnLike", model, options));
}

/** Uniform integers in [`low`, `high`), by default int64. Without `low` they start at 0. */
export function randint(
  ...args:
    | [low: number, high: number, shape: Shape, options?: CreationOptions]
    | [high: number, shape: Shape, options?: CreationOptions]
): Tensor {
  const [low, high, shape, options] = (Array.isArray(args[1]) ? [0, ...args] : args) as [
    number,
    number,
    Shape,
    CreationOptions?,
  ];
  const make: Maker = (backend, dtype) => random.randint(backend, dtype, checkShape("randint", shape), low, high);
  return created("randint", options, make, "int64");
}

/** 0 to `n - 1` in a random order, by default int64. */
export function randperm(n: number, options?: CreationOptions): Tensor {
  return created("randperm", options, (backend, dtype) => random.randperm(backend, n, dtype), "int64");
}
