// A model's results as the command shows them.

import { numel } from "../core/shape.js";
import { shortestFloat32 } from "../io/csv/rounding.js";
import type { OnnxResult } from "../onnx/index.js";
import { Tensor } from "../tensor.js";

/** The shape of a sequence is its length. */
export function shapeOf(result: OnnxResult): readonly number[] {
  if (Array.isArray(result)) return [result.length];
  return result === undefined || result instanceof Map ? [] : result.shape;
}

export function countOf(result: OnnxResult): number {
  if (Array.isArray(result)) return result.reduce((total: number, each) => total + countOf(each), 0);
  return result instanceof Map ? result.size : result === undefined ? 0 : numel(result.shape);
}

/** The first elements of a tensor, or the first items of a sequence, in a form that JSON holds. A map is an object. */
export function firstValues(result: OnnxResult, count = Infinity): unknown[] {
  if (result === undefined) return [];
  if (Array.isArray(result)) {
    return result
      .slice(0, count)
      .map((each) => (each instanceof Map ? firstValues(each)[0] : firstValues(each, count)));
  }
  if (result instanceof Map) {
    const shortened = (value: unknown): unknown =>
      typeof value === "number" && Math.fround(value) === value ? shortestFloat32(value) : value;
    return [Object.fromEntries([...result].map(([key, value]) => [key, shortened(value)]))];
  }
  if (!(result instanceof Tensor)) return result.data.slice(0, count);
  const data = result.dataSync().subarray(0, count);
  if (data instanceof Float32Array) return Array.from(data, shortestFloat32);
  return [...data].map((value) => (Number.isSafeInteger(Number(value)) ? Number(value) : value));
}
