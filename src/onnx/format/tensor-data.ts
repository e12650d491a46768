// ONNX's element types, and the elements of a TensorProto in any of its encodings.

import { type DType, ITEM_SIZE } from "../../core/dtype.js";
import { describe, fail } from "../../core/errors.js";
import { bytesOf, fromStored, type HostTensor, storedArrayType, toStored } from "../../core/host-array.js";
import { checkLimits, formatShape, numel } from "../../core/shape.js";
import type { TensorProto } from "./proto.js";

/** TensorProto.DataType, under Lanewise's names where it has them. */
export const DataType = {
  float32: 1,
  uint8: 2,
  int8: 3,
  uint16: 4,
  int16: 5,
  int32: 6,
  int64: 7,
  string: 8,
  bool: 9,
  float16: 10,
  float64: 11,
  uint32: 12,
  uint64: 13,
  complex64: 14,
  complex128: 15,
  bfloat16: 16,
  float8e4m3fn: 17,
  float8e4m3fnuz: 18,
  float8e5m2: 19,
  float8e5m2fnuz: 20,
  uint4: 21,
  int4: 22,
  float4e2m1: 23,
  float8e8m0: 24,
  uint2: 25,
  int2: 26,
} as const;

const EXTERNAL = 1;

export function dataTypeName(dataType: number): string {
  return Object.keys(DataType)[dataType - 1] ?? `data type ${dataType}`;
}

export function dtypeOf(dataType: number): DType {
  const name = dataTypeName(dataType);
  return name in ITEM_SIZE ? (name as DType) : fail("UNSUPPORTED", `ONNX: ${name} tensors are not supported`);
}

/** Two of these share a byte, the first in the low bits. */
export function isFourBit(dataType: number): boolean {
  return dataType === DataType.uint4 || dataType === DataType.int4;
}

/** The dtype that holds a tensor's elements once it is loaded: 4-bit integers widen to 8 bits. */
export function loadedDType({ dataType }: TensorProto): DType {
  return isFourBit(dataType) ? (dataType === DataType.int4 ? "int8" : "uint8") : dtypeOf(dataType);
}

export function isLoadable({ dataType }: TensorProto): boolean {
  return isFourBit(dataType) || dataTypeName(dataType) in ITEM_SIZE;
}

export function holdsStrings({ dataType }: TensorProto): boolean {
  return dataType === DataType.string;
}

export function isExternal(tensor: TensorProto): boolean {
  return tensor.dataLocation === EXTERNAL;
}

export function describeTensor(tensor: TensorProto): string {
  return tensor.name ? `tensor ${describe(tensor.name)}` : "a tensor with no name";
}

/** How many bytes the raw elements take. Refuses dimensions that make no sense. */
export function byteLengthOf(tensor: TensorProto): number {
  const who = describeTensor(tensor);
  if (tensor.dims.some((size) => size < 0)) fail("FORMAT", `${who}: ${formatShape(tensor.dims)} has a negative size`);
  checkLimits(who, tensor.dims);
  const count = numel(tensor.dims);
  return isFourBit(tensor.dataType) ? Math.ceil(count / 2) : count * ITEM_SIZE[dtypeOf(tensor.dataType)];
}

export function checkByteLength(tensor: TensorProto, actual: number): void {
  const expected = byteLengthOf(tensor);
  if (actual === expected) return;
  const type = `${dataTypeName(tensor.dataType)}${formatShape(tensor.dims)}`;
  fail("FORMAT", `${describeTensor(tensor)}: ${type} takes ${expected} bytes, but it has ${actual}`);
}

/** The little-endian bytes of a tensor that holds its own elements. They may be unaligned. */
function rawBytesOf(tensor: TensorProto): Uint8Array {
  const bytes = tensor.rawData?.length ? tensor.rawData : bytesOfList(tensor);
  checkByteLength(tensor, bytes.length);
  return bytes;
}

function bytesOfList(tensor: TensorProto): Uint8Array {
  const dtype = loadedDType(tensor);
  const { floatData, doubleData, int64Data, uint64Data, int32Data } = tensor;
  const lists = { float32: floatData, float64: doubleData, int64: int64Data, uint64: uint64Data, uint32: uint64Data };
  // Every narrower type lies in int32Data: 16-bit floats as their bits, 4-bit integers as whole bytes.
  if (dtype in lists) return bytesOf(toStored(dtype, lists[dtype as keyof typeof lists]));
  return bytesOf(toStored(dtype === "float16" || dtype === "bfloat16" ? "uint16" : dtype, int32Data));
}

/** The bytes of the elements as `loadedDType` stores them. */
export function loadedBytesOf(tensor: TensorProto): Uint8Array {
  const raw = rawBytesOf(tensor);
  if (tensor.dataType === DataType.bool) return raw.map((byte) => (byte ? 1 : 0));
  if (!isFourBit(tensor.dataType)) return raw;
  const signBit = tensor.dataType === DataType.int4 ? 8 : 0;
  const widened = new Uint8Array(numel(tensor.dims));
  for (let i = 0; i < widened.length; i++) widened[i] = (((raw[i >> 1] >> (4 * (i & 1))) & 15) ^ signBit) - signBit;
  return widened;
}

/** A copy of the elements of a tensor that holds its own. */
export function hostTensorOf(tensor: TensorProto): HostTensor {
  const dtype = loadedDType(tensor);
  const bytes = loadedBytesOf(tensor);
  const stored = new (storedArrayType(dtype))(numel(tensor.dims));
  bytesOf(stored).set(bytes);
  return { dtype, shape: tensor.dims, data: fromStored(dtype, stored) };
}
