// Normalization over the last dimensions. Normalization by channel is in channel-norm.ts.

import { apply, applyAll, checkValue } from "../core/apply.js";
import { checkNumber } from "../core/arguments.js";
import { fail } from "../core/errors.js";
import type { Op } from "../core/op.js";
import { checkShape, formatShape, numel, range, type Shape, sameShape } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { add, mul, square, sub } from "./arithmetic.js";
import { cast } from "./copy.js";
import { allWidened, needsWidening } from "./precision.js";
import { checkFloat, mean, sum } from "./reduce.js";
import { rsqrt } from "./unary.js";
import { reshape } from "./view.js";

export type NormInputs = readonly [x: Value, weight?: Value, bias?: Value];

export interface NormAttrs {
  /** How many of the last dimensions are normalized together. The weight and the bias have exactly their shape. */
  readonly dims: number;
  readonly eps: number;
}

/** `(x - mean) / sqrt(variance + eps) * weight + bias`, row-major. */
export const layerNormOp: Op<NormInputs, NormAttrs> = /* @__PURE__ */ defineNorm("layerNorm", true);

/** `x / sqrt(mean(x²) + eps) * weight + bias`, row-major. */
export const rmsNormOp: Op<NormInputs, NormAttrs> = /* @__PURE__ */ defineNorm("rmsNorm", false);

/** The gradients of the input, the weight and the bias. Computing a row's moments again is cheaper than saving them. */
export const normBackwardOp: Op<readonly [x: Value, grad: Value, weight?: Value], NormAttrs & { centered: boolean }> = {
  name: "normBackward",
  infer([{ dtype, shape }], { dims }) {
    const parameter = { dtype, shape: shape.slice(shape.length - dims) };
    return [{ dtype, shape }, parameter, parameter];
  },
  expand(inputs, attrs) {
    const [x, grad, weight] = allWidened(inputs);
    const trailing = lastDims(x, attrs.dims);
    const [normalized, inverseDeviation] = standardize(x, trailing, attrs.eps, attrs.centered);
    const weighted = weight ? mul(grad, weight) : grad;
    const gradX = standardizeBackward(weighted, normalized, inverseDeviation, trailing, attrs.centered);
    const rowShape = x.shape.slice(x.rank - attrs.dims);
    const rowsShape = [numel(x.shape.slice(0, x.rank - attrs.dims)), ...rowShape];
    const sums = [mul(grad, normalized), grad].map((terms) => sum(reshape(terms, rowsShape), 0));
    return [gradX, ...sums].map((gradient) => cast(gradient, inputs[0].dtype));
  },
  flops: ([x]) => 14 * x.numel,
};

export function layerNorm(x: Value, normalizedShape: number | Shape, weight?: Value, bias?: Value, eps = 1e-5): Value {
  return apply(layerNormOp, [x, weight, bias], normAttrs("layerNorm", x, normalizedShape, eps));
}

/** By default `eps` is the spacing at 1 of the floats that it is computed in. */
export function rmsNorm(x: Value, normalizedShape: number | Shape, weight?: Value, eps?: number): Value {
  const spacing = checkValue("rmsNorm", x).dtype === "float64" ? 2 ** -52 : 2 ** -23;
  return apply(rmsNormOp, [x, weight], normAttrs("rmsNorm", x, normalizedShape, eps ?? spacing));
}

/** `x` at unit variance over `dims`, and the factor that took it there. */
export function standardize(x: Value, dims: readonly number[], eps: number, centered: boolean): [Value, Value] {
  const deviations = centered ? sub(x, mean(x, dims, true)) : x;
  const inverseDeviation = rsqrt(add(mean(square(deviations), dims, true), eps));
  return [mul(deviations, inverseDeviation), inverseDeviation];
}

/** The gradient of the input of `standardize`, from its two results. */
export function standardizeBackward(
  grad: Value,
  normalized: Value,
  inverseDeviation: Value,
  dims: readonly number[],
  centered: boolean,
): Value {
  const across = sub(grad, mul(normalized, mean(mul(grad, normalized), dims, true)));
  return mul(centered ? sub(across, mean(grad, dims, true)) : across, inverseDeviation);
}

export function affine(x: Value, weight: Value | undefined, bias?: Value): Value {
  const scaled = weight ? mul(x, weight) : x;
  return bias ? add(scaled, bias) : scaled;
}

/** Checks that each parameter that is given is a float tensor of `shape`. */
export function checkParameters(who: string, shape: Shape, parameters: Record<string, Value | undefined>): void {
  for (const name in parameters) {
    const parameter = parameters[name];
    if (parameter === undefined) continue;
    checkFloat(who, parameter);
    if (!sameShape(parameter.shape, shape)) {
      fail("SHAPE", `${who}: ${name} must have the shape ${formatShape(shape)}, not ${formatShape(parameter.shape)}`);
    }
  }
}

function defineNorm(name: string, centered: boolean): Op<NormInputs, NormAttrs> {
  return {
    name,
    infer([x, weight, bias], { dims }) {
      checkFloat(name, x);
      checkParameters(name, x.shape.slice(x.rank - dims), { weight, bias });
      return { dtype: x.dtype, shape: x.shape };
    },
    expand(inputs, attrs) {
      const [x, weight, bias] = inputs;
      if (needsWidening(inputs)) return cast(apply(this, allWidened(inputs), attrs), x.dtype);
      const [normalized] = standardize(x, lastDims(x, attrs.dims), attrs.eps, centered);
      return cast(affine(normalized, weight, bias), x.dtype);
    },
    saves: [
      [0, 1],
      [0, 1],
      [0, 1],
    ],
    gradient: ({ grad, inputs: [x, weight], attrs }) =>
      applyAll(normBackwardOp, [x, grad, weight], { ...attrs, centered }),
    flops: ([x]) => 8 * x.numel,
  };
}

function normAttrs(who: string, x: Value, normalizedShape: number | Shape, eps: number): NormAttrs {
  const { shape } = checkValue(who, x);
  const last = checkShape(who, typeof normalizedShape === "number" ? [normalizedShape] : normalizedShape);
  if (last.length === 0) fail("SHAPE", `${who}: the normalized shape needs at least one dimension`);
  if (!sameShape(shape.slice(-last.length), last)) {
    fail("SHAPE", `${who}: ${formatShape(shape)} does not end in the normalized shape ${formatShape(last)}`);
  }
  return { dims: last.length, eps: checkNumber(who, "eps", eps, 0) };
}

function lastDims(x: Value, count: number): number[] {
  return range(x.rank).slice(x.rank - count);
}
