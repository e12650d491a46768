// Sequences and patterns.

import { apply } from "../core/apply.js";
import { checkInteger, checkNumber } from "../core/arguments.js";
import type { Backend } from "../core/backend.js";
import { type DType, isBigInteger } from "../core/dtype.js";
import { fail } from "../core/errors.js";
import { framed } from "../core/frame.js";
import { hostArrayType, type TypedArray } from "../core/host-array.js";
import { mode, untraced } from "../core/mode.js";
import type { Op } from "../core/op.js";
import { checkLimits, MAX_ELEMENTS } from "../core/shape.js";
import { allocate, type Value } from "../core/value.js";
import { eq } from "./compare.js";
import { cast, scalar } from "./copy.js";
import { constant } from "./transfer.js";
import { reshape } from "./view.js";

function checkFinite(who: string, name: string, value: unknown): number {
  if (!Number.isFinite(checkNumber(who, name, value))) fail("ARGUMENT", `${who}: ${name} must be finite, not ${value}`);
  return value as number;
}

/** The host makes this many elements in a few milliseconds. */
const QUICK_COUNT = 2 ** 16;

/** Runs out of the device's memory now, if at all, and not after the host has spent long on the elements. */
function checkRoom(backend: Backend, dtype: DType, count: number): void {
  framed(() => backend.write(allocate(backend, { dtype, shape: [count] }).storage, 0, new Uint8Array(0)));
}

/** An array for the host to fill with the elements of a constant. */
export function hostElements(who: string, backend: Backend, dtype: DType, count: number): TypedArray {
  checkLimits(who, [count]);
  if (count > QUICK_COUNT) checkRoom(backend, dtype, count);
  return new (hostArrayType(dtype))(count);
}

/** A constant vector of `element(0)`, `element(1)` and so on. */
export function sequence(who: string, backend: Backend, dtype: DType, count: number, element: (i: number) => number) {
  const elements = hostElements(who, backend, dtype, count);
  const isBig = isBigInteger(dtype);
  for (let i = 0; i < count; i++) elements[i] = isBig ? BigInt(Math.trunc(element(i))) : element(i);
  return constant(backend, dtype, [count], elements);
}

/** Numbers `step` apart. The first `rising` count on from `start`, and the rest back from `end`, which is the last. */
interface Ramp {
  readonly count: number;
  readonly step: number;
  readonly start: number;
  readonly rising: number;
  readonly end: number;
}

/** Its input only gives the device and the dtype. */
export const rampOp: Op<readonly [Value], Ramp> = {
  name: "ramp",
  infer: ([{ dtype }], { count }) => ({ dtype, shape: [count] }),
};

/** Up to this many, the host is as quick as a kernel. */
const SHORT_RAMP = 256;

/** During a trace the kernel runs at once, and gives a constant as `sequence` does. */
function ramp(who: string, backend: Backend, dtype: DType, attrs: Ramp): Value {
  const { count, step, start, rising, end } = attrs;
  checkLimits(who, [count]);
  const inputs = [scalar(backend, dtype, 0)] as const;
  // The kernel's cast to bool would not cut the fraction first.
  if (count <= SHORT_RAMP || dtype === "bool" || !backend.supports(rampOp, inputs, attrs)) {
    return sequence(who, backend, dtype, count, (i) => (i < rising ? start + i * step : end - (count - 1 - i) * step));
  }
  const result = untraced(() => apply(rampOp, inputs, attrs));
  result.storage.constant = mode.tracer !== undefined;
  return result;
}

/** From `start` up to, and not including, `end`. It is empty if `step` leads away from `end`. */
export function arange(backend: Backend, dtype: DType, start: number, end: number, step = 1): Value {
  const span = checkFinite("arange", "end", end) - checkFinite("arange", "start", start);
  if (checkFinite("arange", "step", step) === 0) fail("ARGUMENT", "arange: step must not be 0");
  if (dtype === "bool") fail("DTYPE", "arange: cannot count in bool");
  const count = Math.max(Math.ceil(span / step), 0);
  return ramp("arange", backend, dtype, { count, step, start, rising: count, end });
}

/** 0 to `count - 1`, as a vector along the first of `rank` dimensions. */
export function positions(backend: Backend, count: number, rank = 1): Value {
  return reshape(arange(backend, "int32", 0, count), [count, ...Array(rank - 1).fill(1)]);
}

/** For each element of a matrix, its column and the column where diagonal `offset` crosses its row. They broadcast. */
export function columnsAndDiagonal(backend: Backend, rows: number, columns: number, offset: number): [Value, Value] {
  // Float32 compares fastest, and counts exactly up to 2^24.
  const first = Math.min(Math.max(offset, -MAX_ELEMENTS), MAX_ELEMENTS);
  const dtype = rows + columns + Math.abs(first) <= 2 ** 24 ? "float32" : "float64";
  return [arange(backend, dtype, 0, columns), reshape(arange(backend, dtype, first, first + rows), [rows, 1])];
}

/** `count` evenly spaced numbers, with both ends exact. */
export function linspace(backend: Backend, dtype: DType, start: number, end: number, count: number): Value {
  const span = checkFinite("linspace", "end", end) - checkFinite("linspace", "start", start);
  const step = span / Math.max(checkInteger("linspace", "steps", count, 0) - 1, 1);
  return ramp("linspace", backend, dtype, { count, step, start, rising: Math.ceil(count / 2), end });
}

export function eye(backend: Backend, dtype: DType, rows: number, columns = rows): Value {
  checkLimits("eye", [checkInteger("eye", "n", rows, 0), checkInteger("eye", "m", columns, 0)]);
  return cast(eq(...columnsAndDiagonal(backend, rows, columns, 0)), dtype);
}
