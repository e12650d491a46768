// Short ways to make messages, after the helpers in ONNX's Python package.

import type { DType } from "../../core/dtype.js";
import { bytesOf, type HostElements, toStored } from "../../core/host-array.js";
import type { Shape } from "../../core/shape.js";
import {
  type AttributeProto,
  AttributeType,
  type GraphProto,
  type NodeProto,
  type TensorProto,
  type ValueInfoProto,
} from "./proto.js";
import { create } from "./schema.js";
import { DataType } from "./tensor-data.js";

/** A bare number is an integer, since most attributes are. Floats say so: `{ float: 1e-5 }`. */
export type AttributeContent =
  | number
  | bigint
  | string
  | readonly (number | bigint)[]
  | { readonly float: number }
  | { readonly floats: readonly number[] }
  | { readonly strings: readonly string[] }
  | TensorProto
  | GraphProto;

export function makeAttribute(name: string, content: AttributeContent): AttributeProto {
  return create("attribute", { name, ...attributeFields(content) });
}

function attributeFields(content: AttributeContent): Partial<AttributeProto> {
  const utf8 = (text: string): Uint8Array => new TextEncoder().encode(text);
  if (typeof content === "string") return { type: AttributeType.STRING, s: utf8(content) };
  if (typeof content !== "object") return { type: AttributeType.INT, i: BigInt(content) };
  if ("float" in content) return { type: AttributeType.FLOAT, f: content.float };
  if ("floats" in content) return { type: AttributeType.FLOATS, floats: [...content.floats] };
  if ("strings" in content) return { type: AttributeType.STRINGS, strings: content.strings.map(utf8) };
  if ("dataType" in content) return { type: AttributeType.TENSOR, t: content };
  if ("node" in content) return { type: AttributeType.GRAPH, g: content };
  return { type: AttributeType.INTS, ints: content.map(BigInt) };
}

/** Attributes that are undefined are left out. */
export function makeNode(
  opType: string,
  input: readonly string[],
  output: readonly string[],
  attributes: Readonly<Record<string, AttributeContent | undefined>> = {},
  fields?: Partial<Pick<NodeProto, "name" | "domain">>,
): NodeProto {
  const attribute = Object.entries(attributes).flatMap(([name, content]) =>
    content === undefined ? [] : makeAttribute(name, content),
  );
  return create("node", { opType, input: [...input], output: [...output], attribute, ...fields });
}

export function makeTensor(name: string, dtype: DType, shape: Shape, elements: HostElements): TensorProto {
  const rawData = bytesOf(toStored(dtype, elements));
  return create("tensor", { name, dataType: DataType[dtype], dims: [...shape], rawData });
}

/** A string in `shape` is a symbolic dimension. Without `shape`, the rank is unknown. */
export function makeValueInfo(name: string, dtype: DType, shape?: readonly (number | string)[]): ValueInfoProto {
  const dim = shape?.map((size) => (typeof size === "string" ? { dimParam: size } : { dimParam: "", dimValue: size }));
  return { name, type: { tensorType: { elemType: DataType[dtype], shape: dim && { dim } } } };
}
