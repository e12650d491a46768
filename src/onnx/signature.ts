// A model's inputs and outputs, as its file declares them and as JavaScript holds them.

import { DTYPES, type DType } from "../core/dtype.js";
import { describe, fail, locate } from "../core/errors.js";
import type { Spec } from "../core/value.js";
import type { Tensor } from "../tensor.js";
import type { GraphProto, TypeProto, ValueInfoProto } from "./format/proto.js";
import { DataType, dataTypeName, dtypeOf } from "./format/tensor-data.js";
import { initializerNames } from "./order.js";

/** A tensor of strings, with its elements in row-major order. It needs no disposal. */
export interface StringTensor {
  readonly dtype: "string";
  readonly shape: readonly number[];
  readonly data: string[];
}

/** A map that a model takes or gives. An integer is a bigint only where a number would not be exact. */
export type OnnxMap = Map<string | number | bigint, string | number | bigint>;

/** What a model gives for an output. A sequence is an array, and an empty optional is undefined. */
export type OnnxResult = Tensor | StringTensor | OnnxMap | Tensor[] | OnnxMap[] | undefined;

/** What a model takes for an input. Strings may also come in nested arrays, and a map as an object. */
export type OnnxFeed =
  | Tensor
  | string
  | { readonly shape: readonly number[]; readonly data: readonly string[] }
  | ReadonlyMap<string | number | bigint, string | number | bigint>
  | Readonly<Record<string, string | number | bigint>>
  | readonly OnnxFeed[]
  | null
  | undefined;

/** One input or output of a model, as its file declares it. */
export interface ValueInfo {
  readonly name: string;
  /** Undefined for what has a `type`, and for an output that the file gives none, as it may not inside the graph. */
  readonly dtype: DType | undefined;
  /** Only for what is not a `Tensor`: "string", "optional<int64>" or "sequence<map<string, float32>>", for example. */
  readonly type?: string;
  /** A size that may vary is a string: its symbolic name, or "?". Undefined when not even the rank is known. */
  readonly shape: readonly (number | string)[] | undefined;
}

/** The inputs that have no initializer. Old exporters list every weight as an input too. */
export function inputsOf(graph: GraphProto): ValueInfoProto[] {
  const given = new Set(initializerNames(graph));
  return graph.input.filter(({ name }) => !given.has(name));
}

export function valueInfoOf(role: "input" | "output", info: ValueInfoProto): ValueInfo {
  const { name, type } = info;
  const shape = Object.freeze(declaredShape(info));
  const isUntyped = role === "output" && (!type || type.tensorType?.elemType === 0);
  try {
    if (!isUntyped) checkType(type);
    const elemType = type?.tensorType?.elemType;
    const dtype = elemType && elemType !== DataType.string ? dtypeOf(elemType) : undefined;
    return Object.freeze(dtype || isUntyped ? { name, dtype, shape } : { name, dtype, shape, type: typeName(type) });
  } catch (error) {
    throw locate(error, `the ${role} ${describe(name)}`);
  }
}

export function typeName({ tensorType, sequenceType, mapType, optionalType }: TypeProto = {}): string {
  if (sequenceType) return `sequence<${typeName(sequenceType.elemType)}>`;
  if (optionalType) return `optional<${typeName(optionalType.elemType)}>`;
  if (mapType) return `map<${dataTypeName(mapType.keyType)}, ${typeName(mapType.valueType)}>`;
  return tensorType ? dataTypeName(tensorType.elemType) : "other";
}

function checkType(type: TypeProto | undefined): void {
  const { tensorType, sequenceType, mapType, optionalType } = type ?? {};
  const inner = (sequenceType ?? optionalType)?.elemType ?? mapType?.valueType;
  const name = typeName(type);
  if (!(tensorType || inner) || /^sequence<(string|sequence|optional)|^map<.*</.test(name)) {
    fail("UNSUPPORTED", `ONNX: a model cannot take or give the type ${describe(name)}`);
  }
  if (!tensorType) checkType(inner);
  else if (tensorType.elemType !== DataType.string) dtypeOf(tensorType.elemType);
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
