// Between JavaScript's nested and typed arrays and a tensor's elements.

import type { Backend } from "../core/backend.js";
import { checkDType, DTYPES, type DType, integerRange, isHalf, isInteger, type Scalar } from "../core/dtype.js";
import { describe, fail } from "../core/errors.js";
import {
  bytesOf,
  forEachRun,
  type HostElements,
  type HostTensor,
  hostArrayType,
  type TypedArray,
} from "../core/host-array.js";
import { checkLimits, checkShape, formatShape, MAX_RANK, numel, type Shape } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { fromHost, readInto, readIntoAsync, toHost, toHostAsync } from "../ops/transfer.js";

/** Elements nested as deep as a tensor has dimensions. */
export type Nested<Element> = Element | Nested<Element>[];

/** What a tensor can be made from. */
export type TensorData = Scalar | TypedArray | Uint8ClampedArray | readonly TensorData[];

export function isTypedArray(candidate: unknown): candidate is TypedArray {
  return ArrayBuffer.isView(candidate) && !(candidate instanceof DataView);
}

function isList(candidate: unknown): candidate is ArrayLike<unknown> {
  return Array.isArray(candidate) || isTypedArray(candidate);
}

/** By its tag, which also holds for a Buffer and for an array from another realm. */
export function dtypeOfArray(array: TypedArray): DType {
  const tag = array[Symbol.toStringTag].replace(/Big|Clamped|Array/g, "").toLowerCase();
  return DTYPES.find((dtype) => dtype === tag) ?? fail("DTYPE", `tensor: no dtype matches ${describe(array)}`);
}

function flatten(data: unknown): { shape: Shape; elements: HostElements; natural: DType } {
  if (isTypedArray(data)) return { shape: [data.length], elements: data, natural: dtypeOfArray(data) };
  const shape: number[] = [];
  let natural: DType | undefined;
  for (let level = data; isList(level) && shape.length <= MAX_RANK; level = level[0]) {
    shape.push(level.length);
    if (isTypedArray(level)) natural = dtypeOfArray(level);
  }
  checkLimits("tensor", shape);

  const rows: HostElements[] = [];
  const width = shape.at(-1) ?? 1;
  let [booleans, bigints] = [0, 0];
  const addRow = (row: ArrayLike<unknown>): void => {
    // A typed array holds one type, so its first element speaks for all.
    const step = Array.isArray(row) ? 1 : width;
    for (let i = 0; i < width; i += step) {
      const element = row[i];
      if (typeof element === "boolean") booleans++;
      else if (typeof element === "bigint") bigints += step;
      else if (typeof element !== "number") {
        const problem = `element ${rows.length * width + i} is ${describe(element)}, not a number`;
        fail(isList(element) ? "SHAPE" : "ARGUMENT", `tensor: ${problem}`);
      }
    }
    rows.push(row as HostElements);
  };
  const gather = (level: unknown, dim: number): void => {
    if (!isList(level) || level.length !== shape[dim]) {
      fail(
        "SHAPE",
        `tensor: the arrays are ragged: expected ${shape[dim]} items in dim ${dim}, not ${describe(level)}`,
      );
    }
    if (dim === shape.length - 1) addRow(level);
    else for (let i = 0; i < level.length; i++) gather(level[i], dim + 1);
  };
  if (shape.length === 0) addRow([data]);
  else gather(data, 0);
  const isAll = (count: number): boolean => count > 0 && count === numel(shape);
  natural ??= isAll(booleans) ? "bool" : isAll(bigints) ? "int64" : "float32";
  if (rows.length === 1 || width === 0) return { shape, elements: rows[0], natural };
  if (bigints > 0) return { shape, elements: rows.flatMap((row): Scalar[] => [...row]), natural };
  const elements = new Float64Array(numel(shape));
  for (let i = 0; i < rows.length; i++) elements.set(rows[i] as ArrayLike<number>, i * width);
  return { shape, elements, natural };
}

/** An integer that would wrap is a mistake far more often than it is meant. */
function checkFits(dtype: DType, elements: HostElements): void {
  const [least, greatest] = integerRange(dtype);
  const check = (i: number): void => {
    const element = elements[i];
    const whole = typeof element === "bigint" ? element : Math.trunc(Number(element));
    if (!(whole >= least && whole <= greatest))
      fail("DTYPE", `tensor: element ${i}, ${element}, does not fit in ${dtype}`);
  };
  // A double past 2^53 may have been rounded into the range, so its element decides.
  const [low, high] = [
    Math.max(Number(least), Number.MIN_SAFE_INTEGER),
    Math.min(Number(greatest), Number.MAX_SAFE_INTEGER),
  ];
  forEachRun(elements, (run, start) => {
    for (let i = 0; i < run.length; i++) if (!(run[i] >= low && run[i] <= high)) check(start + i);
  });
}

export function valueFromData(backend: Backend, data: TensorData, dtype?: DType, shape?: Shape): Value {
  const flat = flatten(data);
  const type = dtype === undefined ? flat.natural : checkDType("tensor", dtype);
  if (isInteger(type) && !(flat.elements instanceof hostArrayType(type))) checkFits(type, flat.elements);
  return fromHost(backend, type, shape === undefined ? flat.shape : checkShape("tensor", shape), flat.elements);
}

function checkTarget(who: string, value: Value, into: TypedArray): void {
  const type = hostArrayType(value.dtype);
  if (!(into instanceof type))
    fail("DTYPE", `${who}: ${value.dtype} is read into a ${type.name}, not ${describe(into)}`);
  if (into.length !== value.numel) {
    fail("SHAPE", `${who}: ${formatShape(value.shape)} has ${value.numel} elements, but the array has ${into.length}`);
  }
}

/** A row-major copy, in `into` if that is given. */
export function readElements(who: string, value: Value, into?: TypedArray): TypedArray {
  if (into === undefined) return toHost(who, value).data;
  checkTarget(who, value, into);
  if (isHalf(value.dtype)) (into as Float32Array).set(toHost(who, value).data as Float32Array);
  else readInto(who, value, bytesOf(into));
  return into;
}

export async function readElementsAsync(who: string, value: Value, into?: TypedArray): Promise<TypedArray> {
  if (into === undefined) return (await toHostAsync(who, value)).data;
  checkTarget(who, value, into);
  if (isHalf(value.dtype)) (into as Float32Array).set((await toHostAsync(who, value)).data as Float32Array);
  else await readIntoAsync(who, value, bytesOf(into));
  return into;
}

export function checkOneElement(who: string, value: Value): Value {
  const { shape, numel } = value;
  return numel === 1 ? value : fail("SHAPE", `${who}: ${formatShape(shape)} has ${numel} elements, not one`);
}

function losesDigits(element: number | bigint): boolean {
  return typeof element === "bigint" && (element > 2 ** 53 || element < -(2 ** 53));
}

export function toNested(who: string, host: HostTensor): Nested<number | boolean> {
  return nested(host, (element) =>
    losesDigits(element)
      ? fail("LIMIT", `${who}: ${element} is past 2^53, where numbers lose digits; use data() or dataSync()`)
      : Number(element),
  );
}

/** What JSON has no number for is spelt out, where `JSON.stringify` would write null or throw. */
export function toJsonElements(host: HostTensor): Nested<number | boolean | string> {
  return nested(host, (element) =>
    (Number.isFinite(Number(element)) && !losesDigits(element) ? Number : String)(element),
  );
}

function nested<Item>(
  { dtype, shape, data }: HostTensor,
  plain: (element: number | bigint) => Item,
): Nested<Item | boolean> {
  const nest = (dim: number, start: number): Nested<Item | boolean> => {
    if (dim === shape.length) return dtype === "bool" ? data[start] !== 0 : plain(data[start]);
    const stride = numel(shape.slice(dim + 1));
    return Array.from({ length: shape[dim] }, (_, i) => nest(dim + 1, start + i * stride));
  };
  return nest(0, 0);
}
