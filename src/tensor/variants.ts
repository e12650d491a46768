// PyTorch's elementwise signatures where they differ from an op's own: options, and small composites.

import { checkValue } from "../core/apply.js";
import { checkChoice, checkNumber, checkOptions } from "../core/arguments.js";
import { type DType, isFloat } from "../core/dtype.js";
import type { Value } from "../core/value.js";
import * as arithmetic from "../ops/arithmetic.js";
import { eq, isnan, ne, where } from "../ops/compare.js";
import { clone, scalar } from "../ops/copy.js";
import { resultType, type ValueOrScalar } from "../ops/elementwise.js";
import { named } from "./methods.js";

const GREATEST: Partial<Record<DType, number>> = {
  float16: (2 - 2 ** -10) * 2 ** 15,
  bfloat16: (2 - 2 ** -7) * 2 ** 127,
  float32: (2 - 2 ** -23) * 2 ** 127,
  float64: Number.MAX_VALUE,
};

/** `operand` times the option called `key`. */
function scaled(
  who: string,
  operand: ValueOrScalar,
  key: string,
  options: Record<string, number> | undefined,
): ValueOrScalar {
  const factor = checkOptions(who, options, [key])[key];
  if (factor === undefined) return operand;
  checkNumber(who, key, factor);
  return typeof operand === "number" ? operand * factor : arithmetic.mul(operand, factor);
}

export function add(x: Value, other: ValueOrScalar, options?: { alpha?: number }): Value {
  if (options === undefined) return arithmetic.add(x, other);
  const term = scaled("add", other, "alpha", options);
  // Among booleans `alpha` is one too, and the sum is an "or".
  return arithmetic.add(x, resultType("add", [x, other]) === "bool" ? ne(term, scalar(x.backend, "int64", 0)) : term);
}

export function sub(x: Value, other: ValueOrScalar, options?: { alpha?: number }): Value {
  return arithmetic.sub(x, options === undefined ? other : scaled("sub", other, "alpha", options));
}

export function div(x: Value, other: ValueOrScalar, options?: { roundingMode?: "floor" | "trunc" }): Value {
  const { roundingMode } = checkOptions("div", options, ["roundingMode"]);
  if (roundingMode === undefined) return arithmetic.div(x, other);
  checkChoice("div", "roundingMode", roundingMode, ["floor", "trunc"]);
  return roundingMode === "floor" ? arithmetic.floorDivide(x, other) : arithmetic.truncDivide(x, other);
}

export function addcmul(x: Value, a: Value, b: Value, options?: { value?: number }): Value {
  return arithmetic.add(x, scaled("addcmul", arithmetic.mul(a, b), "value", options));
}

export function addcdiv(x: Value, a: Value, b: Value, options?: { value?: number }): Value {
  return arithmetic.add(x, scaled("addcdiv", arithmetic.div(a, b), "value", options));
}

export function lerp(x: Value, end: Value, weight: ValueOrScalar): Value {
  return arithmetic.add(x, arithmetic.mul(arithmetic.sub(checkValue("lerp", end), x), weight));
}

export function clamp(x: Value, ...bounds: unknown[]): Value {
  const { min, max } = named("clamp", bounds as [{ min?: ValueOrScalar; max?: ValueOrScalar }], ["min", "max"]);
  return arithmetic.clamp(x, min, max);
}

export function nanToNum(x: Value, options?: { nan?: number; posinf?: number; neginf?: number }): Value {
  const greatest = GREATEST[x.dtype] ?? 0;
  const known = ["nan", "posinf", "neginf"] as const;
  const { nan = 0, posinf = greatest, neginf = -greatest } = checkOptions("nanToNum", options, known);
  if (!isFloat(x.dtype)) return clone(x);
  return where(isnan(x), nan, where(eq(x, Infinity), posinf, where(eq(x, -Infinity), neginf, x)));
}

export function whereFrom(x: Value, condition: Value, other: ValueOrScalar): Value {
  return where(condition, x, other);
}
