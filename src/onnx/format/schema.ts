// The field numbers of onnx.proto. They drive both the reader and the writer.

import type * as Proto from "./proto.js";

/** `int` is any integer that JavaScript holds as a number. */
export type ScalarKind = "int" | "int64" | "uint64" | "float" | "double" | "string" | "bytes";

/** The messages, by name. */
export interface Messages {
  model: Proto.ModelProto;
  opset: Proto.OperatorSetId;
  entry: Proto.Entry;
  graph: Proto.GraphProto;
  function: Proto.FunctionProto;
  node: Proto.NodeProto;
  attribute: Proto.AttributeProto;
  tensor: Proto.TensorProto;
  sparseTensor: Proto.SparseTensorProto;
  valueInfo: Proto.ValueInfoProto;
  type: Proto.TypeProto;
  tensorType: Proto.TensorType;
  containerType: Proto.ContainerType;
  mapType: Proto.MapType;
  shape: Proto.TensorShapeProto;
  dimension: Proto.Dimension;
}

export type MessageName = keyof Messages;

/** A field with no label is an int or a string that is 0 or "" when absent. A `packed` one is a list in one record. */
export type Field<Key extends string = string> = readonly [
  key: Key,
  kind: ScalarKind | MessageName,
  label?: "optional" | "repeated" | "packed",
];

export const SCHEMAS: { readonly [Name in MessageName]: Record<number, Field<keyof Messages[Name] & string>> } = {
  model: {
    1: ["irVersion", "int"],
    2: ["producerName", "string"],
    3: ["producerVersion", "string"],
    4: ["domain", "string"],
    5: ["modelVersion", "int64", "optional"],
    6: ["docString", "string"],
    7: ["graph", "graph", "optional"],
    8: ["opsetImport", "opset", "repeated"],
    14: ["metadataProps", "entry", "repeated"],
    25: ["functions", "function", "repeated"],
  },
  opset: { 1: ["domain", "string"], 2: ["version", "int"] },
  entry: { 1: ["key", "string"], 2: ["value", "string"] },
  graph: {
    1: ["node", "node", "repeated"],
    2: ["name", "string"],
    5: ["initializer", "tensor", "repeated"],
    11: ["input", "valueInfo", "repeated"],
    12: ["output", "valueInfo", "repeated"],
    13: ["valueInfo", "valueInfo", "repeated"],
    15: ["sparseInitializer", "sparseTensor", "repeated"],
  },
  function: {
    1: ["name", "string"],
    4: ["input", "string", "repeated"],
    5: ["output", "string", "repeated"],
    6: ["attribute", "string", "repeated"],
    7: ["node", "node", "repeated"],
    9: ["opsetImport", "opset", "repeated"],
    10: ["domain", "string"],
    11: ["attributeProto", "attribute", "repeated"],
    13: ["overload", "string"],
  },
  node: {
    1: ["input", "string", "repeated"],
    2: ["output", "string", "repeated"],
    3: ["name", "string"],
    4: ["opType", "string"],
    5: ["attribute", "attribute", "repeated"],
    7: ["domain", "string"],
    8: ["overload", "string"],
  },
  attribute: {
    1: ["name", "string"],
    2: ["f", "float", "optional"],
    3: ["i", "int64", "optional"],
    4: ["s", "bytes", "optional"],
    5: ["t", "tensor", "optional"],
    6: ["g", "graph", "optional"],
    7: ["floats", "float", "repeated"],
    8: ["ints", "int64", "repeated"],
    9: ["strings", "bytes", "repeated"],
    14: ["tp", "type", "optional"],
    20: ["type", "int"],
    21: ["refAttrName", "string"],
    22: ["sparseTensor", "sparseTensor", "optional"],
  },
  tensor: {
    1: ["dims", "int", "repeated"],
    2: ["dataType", "int"],
    4: ["floatData", "float", "packed"],
    5: ["int32Data", "int", "packed"],
    6: ["stringData", "bytes", "repeated"],
    7: ["int64Data", "int64", "packed"],
    8: ["name", "string"],
    9: ["rawData", "bytes", "optional"],
    10: ["doubleData", "double", "packed"],
    11: ["uint64Data", "uint64", "packed"],
    13: ["externalData", "entry", "repeated"],
    14: ["dataLocation", "int"],
  },
  sparseTensor: {
    1: ["values", "tensor", "optional"],
    2: ["indices", "tensor", "optional"],
    3: ["dims", "int", "repeated"],
  },
  valueInfo: { 1: ["name", "string"], 2: ["type", "type", "optional"] },
  type: {
    1: ["tensorType", "tensorType", "optional"],
    4: ["sequenceType", "containerType", "optional"],
    5: ["mapType", "mapType", "optional"],
    9: ["optionalType", "containerType", "optional"],
  },
  tensorType: { 1: ["elemType", "int"], 2: ["shape", "shape", "optional"] },
  containerType: { 1: ["elemType", "type", "optional"] },
  mapType: { 1: ["keyType", "int"], 2: ["valueType", "type", "optional"] },
  shape: { 1: ["dim", "dimension", "repeated"] },
  dimension: { 1: ["dimValue", "int", "optional"], 2: ["dimParam", "string"] },
};

export function isMessageName(kind: ScalarKind | MessageName): kind is MessageName {
  return kind in SCHEMAS;
}

export function fieldOf(name: MessageName, number: number): Field | undefined {
  return SCHEMAS[name][number];
}

export function isList([, , label]: Field): boolean {
  return label === "repeated" || label === "packed";
}

/** A message with the given fields, and defaults for the rest. */
export function create<Name extends MessageName>(name: Name, fields?: Partial<Messages[Name]>): Messages[Name] {
  const message: Record<string, unknown> = {};
  for (const field of Object.values<Field>(SCHEMAS[name])) {
    const [key, kind, label] = field;
    if (label !== "optional") message[key] = isList(field) ? [] : kind === "string" ? "" : 0;
  }
  return Object.assign(message, fields) as unknown as Messages[Name];
}
