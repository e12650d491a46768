import { checkValue } from "../core/apply.js";
import { checkChoice, checkNumber, checkOptions } from "../core/arguments.js";
import { OUTPUT } from "../core/op.js";
import type { Value } from "../core/value.js";
import { add, clamp, div, mul, square, sub } from "./arithmetic.js";
import { gate, gt, le, lt, where } from "./compare.js";
import { applyElementwise, type ElementwiseOp, elementwiseOp } from "./elementwise.js";
import { byInput, byOutput, erf, exp, expm1, log1p, tanh } from "./unary.js";

/** The constants of GELU's tanh form: 0.5 x (1 + tanh(scale (x + cubic x³))). */
export const GELU_TANH = { scale: 0.7978845608028654, cubic: 0.044715 };

export const reluOp = /* @__PURE__ */ elementwiseOp("relu", {
  domain: "number",
  saves: [[OUTPUT]],
  gradient: ({ grad, output }) => [gate(grad, output)],
});

export const sigmoidOp = /* @__PURE__ */ byOutput("sigmoid", (grad, y) => mul(grad, mul(y, sub(1, y))));

/** An activation whose derivative is a primitive too. Where that has no kernel, or is differentiated, it is `slope`. */
function withSlope(name: string, slope: (x: Value) => Value): ElementwiseOp {
  const slopeOp: ElementwiseOp = { ...elementwiseOp(`${name}Slope`, { domain: "float" }), expand: ([x]) => slope(x) };
  return byInput(name, (grad, x) => mul(grad, applyElementwise(slopeOp, x)));
}

export const geluOp = /* @__PURE__ */ withSlope("gelu", (x) => {
  const distribution = mul(add(erf(mul(x, Math.SQRT1_2)), 1), 0.5);
  const density = mul(exp(mul(square(x), -0.5)), 1 / Math.sqrt(2 * Math.PI));
  return add(distribution, mul(x, density));
});

export const geluTanhOp = /* @__PURE__ */ withSlope("geluTanh", (x) => {
  const { scale, cubic } = GELU_TANH;
  const squared = square(x);
  const t = tanh(mul(x, add(mul(squared, scale * cubic), scale)));
  const innerSlope = add(mul(squared, 3 * scale * cubic), scale);
  return mul(add(add(t, 1), mul(mul(x, sub(1, square(t))), innerSlope)), 0.5);
});

export const siluOp = /* @__PURE__ */ byInput("silu", (grad, x) => {
  const s = sigmoid(x);
  return mul(mul(grad, s), add(mul(x, sub(1, s)), 1));
});

export const hardswishOp = /* @__PURE__ */ byInput("hardswish", (grad, x) =>
  where(le(x, -3), 0, where(lt(x, 3), mul(grad, add(div(x, 3), 0.5)), grad)),
);

export const relu = (x: Value): Value => applyElementwise(reluOp, x);
export const sigmoid = (x: Value): Value => applyElementwise(sigmoidOp, x);
export const silu = (x: Value): Value => applyElementwise(siluOp, x);
export const hardswish = (x: Value): Value => applyElementwise(hardswishOp, x);

export function gelu(x: Value, options?: { approximate?: "none" | "tanh" }): Value {
  const { approximate = "none" } = checkOptions("gelu", options, ["approximate"]);
  const isExact = checkChoice("gelu", "approximate", approximate, ["none", "tanh"]) === "none";
  return applyElementwise(isExact ? geluOp : geluTanhOp, x);
}

/** A clamp whose gradient is zero at the bounds too. */
export function hardtanh(x: Value, low = -1, high = 1): Value {
  if (!checkValue("hardtanh", x).history) return clamp(x, low, high);
  return where(le(x, low), low, where(le(high, x), high, x));
}

export function hardsigmoid(x: Value): Value {
  return div(hardtanh(add(x, 3), 0, 6), 6);
}

export function leakyRelu(x: Value, negativeSlope = 0.01): Value {
  return where(gt(x, 0), x, mul(x, checkNumber("leakyRelu", "negativeSlope", negativeSlope)));
}

// In elu and softplus the branch that is not taken sees a harmless input, or its overflow would make the gradient NaN.

export function elu(x: Value, alpha = 1): Value {
  const positive = gt(x, 0);
  return where(positive, x, mul(expm1(where(positive, 0, x)), checkNumber("elu", "alpha", alpha)));
}

export function softplus(x: Value, beta = 1, threshold = 20): Value {
  const scaled = checkNumber("softplus", "beta", beta) === 1 ? x : mul(x, beta);
  const linear = gt(scaled, checkNumber("softplus", "threshold", threshold));
  const curved = log1p(exp(where(linear, 0, scaled)));
  return where(linear, x, beta === 1 ? curved : div(curved, beta));
}

export function mish(x: Value): Value {
  return mul(x, tanh(softplus(x)));
}

export function logSigmoid(x: Value): Value {
  return softplus(x, -1);
}
