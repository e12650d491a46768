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

/** Elements as callers have them. */
export type HostElements = TypedArray | readonly Scalar[];

const doubles = /* @__PURE__ */ new Float64Array(4096);

function hasBigInts(elements: HostElements): boolean {
  return (Array.isArray(elements) ? elements : [elements[0]]).some((element) => typeof element === "bigint");
}

/**
 * Visits the elements as doubles, a run at a time. The engine converts whole arrays at once, and a loop that meets one
 * kind of array is many times faster than one that has met them all.
 */
export function forEachRun(elements: HostElements, visit: (run: Float64Array, start: number) => void): void {
  for (let start = 0; start < elements.length; start += doubles.length) {
    const run = doubles.subarray(0, elements.length - start);
    if (Array.isArray(elements) || hasBigInts(elements)) {
      for (let i = 0; i < run.length; i++) run[i] = Number(elements[start + i]);
    } else {
      // `subarray` would call a subclass's constructor, which may take other arguments.
      const array = elements as NumberArray;
      const type = globalThis[array[Symbol.toStringTag]];
      run.set(new type(array.buffer as ArrayBuffer, array.byteOffset + start * type.BYTES_PER_ELEMENT, run.length));
    }
    visit(run, start);
  }
}

function toBigInt(element: Scalar): bigint {
  if (typeof element !== "number") return BigInt(element);
  return Number.isFinite(element) ? BigInt(Math.trunc(element)) : 0n;
}

/** As two 32-bit words each, which spares making bigints. A store wraps, and gives 0 for what is not finite. */
function storeWords(run: Float64Array, words: Int32Array): void {
  for (let i = 0; i < run.length; i++) {
    words[2 * i] = run[i];
    words[2 * i + 1] = Math.floor(Math.trunc(run[i]) / 2 ** 32);
  }
}

/** Turns each element into the number that `dtype` stores for it. */
function encode(dtype: DType, run: Float64Array): Float64Array {
  if (dtype === "float16") for (let i = 0; i < run.length; i++) run[i] = toFloat16(run[i]);
  if (dtype === "bfloat16") for (let i = 0; i < run.length; i++) run[i] = toBFloat16(run[i]);
  if (dtype === "bool") for (let i = 0; i < run.length; i++) run[i] = Number(run[i] !== 0);
  return run;
}

/** `elements` as `dtype` stores them: fractions are cut, and integers wrap. An array in that form is not copied. */
export function toStored(dtype: DType, elements: HostElements): TypedArray {
  const type = STORED_ARRAY[dtype];
  const isEncoded = isHalf(dtype) || dtype === "bool";
  if (elements instanceof type && !isEncoded) return elements;
  const stored = new type(elements.length);
  const isBig = hasBigInts(elements);
  if (!isEncoded && isBig === isBigInteger(dtype) && stored.length > 0) {
    stored.set((isBig && Array.isArray(elements) ? Array.from(elements, toBigInt) : elements) as never);
    return stored;
  }
  forEachRun(elements, (run, start) => {
    if (isBigInteger(dtype)) storeWords(run, new Int32Array(stored.buffer, 8 * start));
    else (stored as NumberArray).set(encode(dtype, run), start);
  });
  return stored;
}

/** The host's form of stored elements. Only 16-bit floats need a new array. */
export function fromStored(dtype: DType, stored: TypedArray): TypedArray {
  if (!isHalf(dtype)) return stored;
  const floats = new Float32Array(stored as Uint16Array);
  if (dtype === "float16") for (let i = 0; i < floats.length; i++) floats[i] = fromFloat16(floats[i]);
  else for (let i = 0; i < floats.length; i++) floats[i] = fromBFloat16(floats[i]);
  return floats;
}
