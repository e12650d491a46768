// A model's inputs and outputs, and the check of what it is fed.

import { isPlainObject } from "../core/arguments.js";
import type { Backend } from "../core/backend.js";
import { DTYPES, type DType } from "../core/dtype.js";
import { describe, fail, locate } from "../core/errors.js";
import { formatShape } from "../core/shape.js";
import type { Spec, Value } from "../core/value.js";
import { Tensor, unwrap } from "../tensor.js";
import type { GraphProto, ValueInfoProto } from "./format/proto.js";
import { dataTypeName, dtypeOf } from "./format/tensor-data.js";
import { initializerNames } from "./order.js";

/** One input or output of a model, as its file declares it. */
export interface ValueInfo {
  readonly name: string;
  /** Undefined only for an output that the file gives no type, as it may not for a value inside the graph. */
  readonly dtype: DType | undefined;
  /** A size that may vary is a string: its symbolic name, or "?". Undefined when not even the rank is known. */
  readonly shape: readonly (number | string)[] | undefined;
}

/** The inputs that have no initializer. Old exporters list every weight as an input too. */
export function inputsOf(graph: GraphProto): ValueInfoProto[] {
  const given = new Set(initializerNames(graph));
  return graph.input.filter(({ name }) => !given.has(name));
}

export function valueInfoOf(role: "input" | "output", { name, type }: ValueInfoProto): ValueInfo {
  const place = `the ${role} ${describe(name)}`;
  const { tensorType } = type ?? {};
  if (!tensorType && (type || role === "input")) {
    fail("UNSUPPORTED", `ONNX: ${place} is not a tensor; a model's inputs and outputs must be`);
  }
  try {
    const dtype = tensorType && (tensorType.elemType || role === "input") ? dtypeOf(tensorType.elemType) : undefined;
    return Object.freeze({ name, dtype, shape: Object.freeze(declaredShape({ name, type })) });
  } catch (error) {
    throw locate(error, place);
  }
}

export function declaredShape({ type }: ValueInfoProto): (number | string)[] | undefined {
  // Some exporters write -1 for a size that varies.
  return type?.tensorType?.shape?.dim.map(({ dimValue = -1, dimParam }) => (dimValue < 0 ? dimParam || "?" : dimValue));
}

/** What stands for a loop's output when its body never runs. */
export function emptySpecOf(info: ValueInfoProto): Spec | undefined {
  const dtype = DTYPES.find((each) => each === dataTypeName(info.type?.tensorType?.elemType ?? 0));
  return dtype && { dtype, shape: declaredShape(info)?.map((size) => (typeof size === "number" ? size : 0)) ?? [] };
}

/** The values of `feeds` in the order of `inputs`. They are lent. */
export function checkFeeds(who: string, inputs: readonly ValueInfo[], backend: Backend, feeds: unknown): Value[] {
  const names = (): string => inputs.map(({ name }) => describe(name)).join(", ") || "none";
  if (!isPlainObject(feeds)) {
    fail("ARGUMENT", `${who}: expected an object of tensors by input name (${names()}), not ${describe(feeds)}`);
  }
  const given = new Set(Object.keys(feeds));
  const missing = inputs.filter(({ name }) => !given.delete(name));
  for (const name of given) fail("ARGUMENT", `${who}: the model has no input ${describe(name)}; it has ${names()}`);
  if (missing.length > 0) {
    fail("ARGUMENT", `${who}: missing input ${missing.map(({ name }) => describe(name)).join(", ")}`);
  }
  return inputs.map((input) => checkFeed(who, input, backend, feeds[input.name]));
}

function checkFeed(who: string, { name, dtype, shape }: ValueInfo, backend: Backend, feed: unknown): Value {
  const refuse = (code: "ARGUMENT" | "DEVICE" | "DTYPE" | "SHAPE", problem: string): never =>
    fail(code, `${who}: the input ${describe(name)} ${problem}`);
  if (!(feed instanceof Tensor)) return refuse("ARGUMENT", `must be a Tensor, not ${describe(feed)}`);
  let value: Value;
  try {
    value = unwrap(feed, who);
  } catch (error) {
    throw locate(error, `the input ${describe(name)}`);
  }
  if (value.backend !== backend) refuse("DEVICE", "is not on the model's device; move it with to()");
  if (value.dtype !== dtype) refuse("DTYPE", `must be ${dtype}, not ${value.dtype}`);
  const fits = (size: number | string, dim: number): boolean => typeof size === "string" || size === value.shape[dim];
  // Files also declare a scalar where they do not know the shape, so onnxruntime takes any there.
  if (shape?.length && (shape.length !== value.rank || !shape.every(fits))) {
    refuse("SHAPE", `must have the shape ${formatShape(shape)}, not ${formatShape(value.shape)}`);
  }
  return value;
}
