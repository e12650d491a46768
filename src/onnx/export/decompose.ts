// Ops that ONNX lacks, or lacks for some dtypes, in terms of those that it has.

import { applyAll } from "../../core/apply.js";
import { type DType, ITEM_SIZE, isFloat, isHalf } from "../../core/dtype.js";
import type { Inputs, Op, Use } from "../../core/op.js";
import { numel } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { sigmoid } from "../../ops/activation.js";
import {
  add,
  div,
  fmod,
  maximum,
  minimum,
  mul,
  reciprocal,
  remainder,
  sub,
  truncDivide,
} from "../../ops/arithmetic.js";
import { eq, isinf, le, logicalAnd, logicalNot, logicalOr, lt, ne, where, whereOp } from "../../ops/compare.js";
import { cast, scalar } from "../../ops/copy.js";
import { type InterpolateAttrs, interpolateOp } from "../../ops/interpolate.js";
import { cat } from "../../ops/join.js";
import { adaptiveAvgPool, avgPool, avgPoolOp, maxPool, maxPoolOp } from "../../ops/pool.js";
import { type PoolGeometry, windowsOf } from "../../ops/pool-geometry.js";
import { amax } from "../../ops/reduce.js";
import { abs, atan, ceil, exp, floor, log, round, sqrt, tanh, trunc } from "../../ops/unary.js";
import { narrow } from "../../ops/view.js";
import { RULES } from "./rules/index.js";

/** Returns nothing where the op can stay as it is. */
type Decomposition = (...operands: Value[]) => Value | undefined;

const ELEMENTWISE = new Map<string, Decomposition>([
  ["rsqrt", (x) => reciprocal(sqrt(x))],
  ["log2", (x) => div(log(x), Math.LN2)],
  ["log10", (x) => div(log(x), Math.LN10)],
  // These two keep their accuracy near zero, which exp(x) - 1 and log(1 + x) lose.
  ["expm1", (x) => mul(tanh(mul(x, 0.5)), add(exp(x), 1))],
  ["log1p", log1p],
  ["atan2", atan2],
  ["silu", (x) => mul(x, sigmoid(x))],
  // ONNX Runtime's Sign keeps a NaN.
  ["sign", (x) => (isFloat(x.dtype) ? sub(cast(lt(0, x), x.dtype), cast(lt(x, 0), x.dtype)) : undefined)],
  ["ne", (a, b) => logicalNot(eq(a, b))],
  ["gate", (x, control) => where(le(control, 0), 0, x)],
  ["relu", (x) => (isFloat(x.dtype) ? undefined : maximum(x, 0))],
  ["neg", (x) => (isFloat(x.dtype) ? undefined : sub(0, x))],
  ["trunc", (x) => (isFloat(x.dtype) ? where(lt(x, 0), ceil(x), floor(x)) : x)],
  ["floor", unlessFloat],
  ["ceil", unlessFloat],
  ["round", unlessFloat],
  ["clamp", (x, low, high) => (low.rank + high.rank > 0 ? minimum(maximum(x, low), high) : undefined)],
  ["truncDivide", (a, b) => (isFloat(a.dtype) ? trunc(div(a, b)) : undefined)],
  ["floorDivide", flooredQuotient],
  ["remainder", (a, b) => (isFloat(a.dtype) ? floatRemainder(a, b) : undefined)],
]);

function unlessFloat(x: Value): Value | undefined {
  return isFloat(x.dtype) ? undefined : x;
}

function log1p(x: Value): Value {
  const rounded = add(x, 1);
  return where(logicalOr(eq(rounded, 1), eq(x, Infinity)), x, mul(log(rounded), div(x, sub(rounded, 1))));
}

function atan2(y: Value, x: Value): Value {
  const isNegative = (z: Value): Value => logicalOr(lt(z, 0), lt(reciprocal(z), 0));
  const steep = where(logicalAnd(isinf(y), isinf(x)), Math.PI / 4, atan(abs(div(y, x))));
  const acute = where(logicalAnd(eq(y, 0), eq(x, 0)), 0, steep);
  const angle = where(isNegative(x), sub(Math.PI, acute), acute);
  return where(isNegative(y), mul(angle, -1), angle);
}

function floatRemainder(a: Value, b: Value): Value {
  const rest = fmod(a, b);
  return where(logicalAnd(ne(rest, 0), ne(lt(rest, 0), lt(b, 0))), add(rest, b), rest);
}

function flooredQuotient(a: Value, b: Value): Value {
  const multiple = sub(a, remainder(a, b));
  return isFloat(a.dtype) ? where(eq(b, 0), div(a, b), round(div(multiple, b))) : truncDivide(multiple, b);
}

/** Ops that only move elements or bits. */
const NEVER_WIDENED = new Set([
  "copy",
  "cat",
  "indexSelect",
  "gather",
  "tile",
  "roll",
  "bitwiseAnd",
  "bitwiseOr",
  "bitwiseXor",
]);

/** Runtimes compute in 32 bits and more, as Lanewise does, but most have no kernels that widen on the way. */
function computingType(dtype: DType): DType {
  return ITEM_SIZE[dtype] >= 4 ? dtype : isHalf(dtype) ? "float32" : "int32";
}

function widened(op: Op, inputs: Inputs, attrs: unknown): readonly Value[] | undefined {
  if (NEVER_WIDENED.has(op.name) || (!op.elementwise && !RULES.has(op.name))) return undefined;
  const wide = inputs.map((input, i) => {
    if (!input || (op === whereOp && i === 0)) return input;
    const dtype = op.name.startsWith("maxPool") && input.dtype !== "float64" ? "float32" : computingType(input.dtype);
    const isUnrounded = isHalf(input.dtype) && input.rank === 0 && input.literal !== undefined;
    return isUnrounded ? scalar(input.backend, dtype, input.literal) : cast(input, dtype);
  });
  if (wide.every((input, i) => input === inputs[i])) return undefined;
  const specs = [op.infer(inputs, attrs)].flat();
  return applyAll(op, wide, attrs).map((result, i) => cast(result, specs[i].dtype));
}

/** ONNX has only global and sliding windows. */
function adaptivePool(op: Op, x: Value, attrs: PoolGeometry): Value | undefined {
  if (attrs.sliding || numel(attrs.size) === 1) return undefined;
  const kernel = attrs.size.map((size, dim) => x.shape[2 + dim] / size);
  if (kernel.every(Number.isInteger)) return op === avgPoolOp ? avgPool(x, kernel) : maxPool(x, kernel);
  if (op === avgPoolOp) return op.expand?.([x], attrs) as Value;
  return windowsOf(x.shape, attrs).reduce((y, { firsts, counts }, dim) => {
    const maxima = Array.from(firsts, (first, i) => amax(narrow(y, 2 + dim, first, counts[i]), 2 + dim, true));
    return cat(maxima, 2 + dim);
  }, x);
}

/** The results of a use of an op by way of other ops, or nothing if ONNX takes it as it is. */
export function decompose({ op, inputs, attrs }: Use): readonly Value[] | undefined {
  op.infer(inputs, attrs);
  const results = widened(op, inputs, attrs);
  if (results) return results;
  const [x] = inputs as Value[];
  let result: Value | undefined;
  if (op === avgPoolOp || op === maxPoolOp) result = adaptivePool(op, x, attrs as PoolGeometry);
  else if (op === interpolateOp) {
    const { mode, size, antialias } = attrs as InterpolateAttrs;
    // ONNX filters otherwise when it antialiases, and does not round integers.
    if (antialias || !isFloat(x.dtype)) result = op.expand?.(inputs, attrs) as Value;
    else if (mode === "area") result = adaptiveAvgPool(x, size);
  } else result = ELEMENTWISE.get(op.name)?.(...(inputs as Value[]));
  return result && [result];
}
