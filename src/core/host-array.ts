// Elements on the host: the typed array for each dtype, and conversion to and from the bytes that a device stores.

import { type DType, isBigInteger, isHalf, type Scalar } from "./dtype.js";
import { fromBFloat16, fromFloat16, toBFloat16, toFloat16 } from "./half.js";
import type { Shape } from "./shape.js";

export type NumberArray =
  Float32Array | Float64Array | Int8Array | Uint8Array | Int16Array | Uint16Array | Int32Array | Uint32Array;

/** The arrays that hold a tensor's elements in JavaScript. */
export type TypedArray = NumberArray | BigInt64Array | BigUint64Array;

/** A row-major tensor on the host. `data` is a `hostArrayType(dtype)`. */
export interface HostTensor {
  readonly dtype: DType;
  readonly shape: Shape;
  readonly data: TypedArray;
}

interface ArrayType {
  new (length: number): TypedArray;
  new (buffer: ArrayBufferLike, byteOffset: number, length: number): TypedArray;
  readonly name: string;
}

const STORED_ARRAY: Readonly<Record<DType, ArrayType>> = {
  float32: Float32Array,
  float64: Float64Array,
  float16: Uint16Array,
  bfloat16: Uint16Array,
  int8: Int8Array,
  uint8: Uint8Array,
  int16: Int16Array,
  uint16: Uint16Array,
  int32: Int32Array,
  uint32: Uint32Array,
  int64: BigInt64Array,
  uint64: BigUint64Array,
  bool: Uint8Array,
};

/** The array whose bytes are the stored elements: bit patterns, for 16-bit floats. */
export function storedArrayType(dtype: DType): ArrayType {
  return STORED_ARRAY[dtype];
}

/** The array that JavaScript computes with: Float32Array, for 16-bit floats. */
export function hostArrayType(dtype: DType): ArrayType {
  return isHalf(dtype) ? Float32Array : STORED_ARRAY[dtype];
}

export function bytesOf(array: ArrayBufferView): Uint8Array {
  return new Uint8Array(array.buffer, array.byteOffset, array.byteLength);
}

/** Converts as a cast does: fractions are cut, and integers wrap. */
function encoderFor(dtype: DType): (element: Scalar) => number | bigint {
  if (dtype === "float16") return (element) => toFloat16(Number(element));
  if (dtype === "bfloat16") return (element) => toBFloat16(Number(element));
  if (dtype === "bool") return (element) => (Number(element) === 0 ? 0 : 1);
  if (!isBigInteger(dtype)) return Number;
  return (element) => {
    if (typeof element !== "number") return BigInt(element);
    return Number.isFinite(element) ? BigInt(Math.trunc(element)) : 0n;
  };
}

/** `elements` as `dtype` stores them. An array that already is that comes back as it is. */
export function toStored(dtype: DType, elements: ArrayLike<Scalar>): TypedArray {
  const type = STORED_ARRAY[dtype];
  if (elements instanceof type && !isHalf(dtype) && dtype !== "bool") return elements;
  const stored = new type(elements.length);
  const encode = encoderFor(dtype);
  for (let i = 0; i < stored.length; i++) stored[i] = encode(elements[i]);
  return stored;
}

/** The host's form of stored elements. Only 16-bit floats need a new array. */
export function fromStored(dtype: DType, stored: TypedArray): TypedArray {
  if (!isHalf(dtype)) return stored;
  const decode = dtype === "float16" ? fromFloat16 : fromBFloat16;
  const floats = new Float32Array(stored.length);
  for (let i = 0; i < floats.length; i++) floats[i] = decode(stored[i] as number);
  return floats;
}
