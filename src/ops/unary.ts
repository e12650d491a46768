// Rounding, roots, powers and the transcendental functions.

import { isFloat } from "../core/dtype.js";
import { OUTPUT } from "../core/op.js";
import { Value } from "../core/value.js";
import { add, div, mul, neg, reciprocal, square, sub, zeroGradient } from "./arithmetic.js";
import { eq, ge, logicalAnd, where } from "./compare.js";
import { clone } from "./copy.js";
import { applyElementwise, type ElementwiseOp, elementwiseOp, type ValueOrScalar } from "./elementwise.js";

/** A float function whose gradient is written in terms of its input. */
export function byInput(name: string, rule: (grad: Value, x: Value) => Value): ElementwiseOp {
  return elementwiseOp(name, {
    domain: "float",
    saves: [[0]],
    gradient: ({ grad, inputs }) => [rule(grad, inputs[0])],
  });
}

/** A float function whose gradient is written in terms of its output. */
export function byOutput(name: string, rule: (grad: Value, y: Value) => Value): ElementwiseOp {
  return elementwiseOp(name, {
    domain: "float",
    saves: [[OUTPUT]],
    gradient: ({ grad, output }) => [rule(grad, output)],
  });
}

function stepFunction(name: string): ElementwiseOp {
  return elementwiseOp(name, { domain: "any", gradient: zeroGradient });
}

const absOp = /* @__PURE__ */ elementwiseOp("abs", {
  domain: "number",
  saves: [[0]],
  gradient: ({ grad, inputs: [x] }) => [mul(grad, sign(x))],
});
const signOp = /* @__PURE__ */ stepFunction("sign");
const floorOp = /* @__PURE__ */ stepFunction("floor");
const ceilOp = /* @__PURE__ */ stepFunction("ceil");
const roundOp = /* @__PURE__ */ stepFunction("round");
const truncOp = /* @__PURE__ */ stepFunction("trunc");

export const sqrtOp = /* @__PURE__ */ byOutput("sqrt", (grad, y) => div(grad, mul(y, 2)));
export const rsqrtOp = /* @__PURE__ */ byOutput("rsqrt", (grad, y) => mul(mul(grad, -0.5), mul(square(y), y)));
const expOp = /* @__PURE__ */ byOutput("exp", (grad, y) => mul(grad, y));
const expm1Op = /* @__PURE__ */ byOutput("expm1", (grad, y) => mul(grad, add(y, 1)));
const logOp = /* @__PURE__ */ byInput("log", (grad, x) => div(grad, x));
const log1pOp = /* @__PURE__ */ byInput("log1p", (grad, x) => div(grad, add(x, 1)));
const log2Op = /* @__PURE__ */ byInput("log2", (grad, x) => div(grad, mul(x, Math.LN2)));
const log10Op = /* @__PURE__ */ byInput("log10", (grad, x) => div(grad, mul(x, Math.LN10)));
const sinOp = /* @__PURE__ */ byInput("sin", (grad, x) => mul(grad, cos(x)));
const cosOp = /* @__PURE__ */ byInput("cos", (grad, x) => mul(grad, neg(sin(x))));
const tanOp = /* @__PURE__ */ byOutput("tan", (grad, y) => mul(grad, add(square(y), 1)));
const asinOp = /* @__PURE__ */ byInput("asin", (grad, x) => mul(grad, rsqrt(sub(1, square(x)))));
const acosOp = /* @__PURE__ */ byInput("acos", (grad, x) => mul(neg(grad), rsqrt(sub(1, square(x)))));
const atanOp = /* @__PURE__ */ byInput("atan", (grad, x) => div(grad, add(square(x), 1)));
const sinhOp = /* @__PURE__ */ byInput("sinh", (grad, x) => mul(grad, cosh(x)));
const coshOp = /* @__PURE__ */ byInput("cosh", (grad, x) => mul(grad, sinh(x)));
export const tanhOp = /* @__PURE__ */ byOutput("tanh", (grad, y) => mul(grad, sub(1, square(y))));
const asinhOp = /* @__PURE__ */ byInput("asinh", (grad, x) => mul(grad, rsqrt(add(square(x), 1))));
const acoshOp = /* @__PURE__ */ byInput("acosh", (grad, x) => mul(grad, rsqrt(sub(square(x), 1))));
const atanhOp = /* @__PURE__ */ byInput("atanh", (grad, x) => div(grad, sub(1, square(x))));
export const erfOp = /* @__PURE__ */ byInput("erf", (grad, x) =>
  mul(mul(grad, 2 / Math.sqrt(Math.PI)), exp(neg(square(x)))),
);

export const abs = (x: Value): Value => applyElementwise(absOp, x);
export const sign = (x: Value): Value => applyElementwise(signOp, x);
export const floor = (x: Value): Value => applyElementwise(floorOp, x);
export const ceil = (x: Value): Value => applyElementwise(ceilOp, x);
/** Halves go to the even neighbour. */
export const round = (x: Value): Value => applyElementwise(roundOp, x);
export const trunc = (x: Value): Value => applyElementwise(truncOp, x);
export const sqrt = (x: Value): Value => applyElementwise(sqrtOp, x);
export const rsqrt = (x: Value): Value => applyElementwise(rsqrtOp, x);
export const exp = (x: Value): Value => applyElementwise(expOp, x);
export const expm1 = (x: Value): Value => applyElementwise(expm1Op, x);
export const log = (x: Value): Value => applyElementwise(logOp, x);
export const log1p = (x: Value): Value => applyElementwise(log1pOp, x);
export const log2 = (x: Value): Value => applyElementwise(log2Op, x);
export const log10 = (x: Value): Value => applyElementwise(log10Op, x);
export const sin = (x: Value): Value => applyElementwise(sinOp, x);
export const cos = (x: Value): Value => applyElementwise(cosOp, x);
export const tan = (x: Value): Value => applyElementwise(tanOp, x);
export const asin = (x: Value): Value => applyElementwise(asinOp, x);
export const acos = (x: Value): Value => applyElementwise(acosOp, x);
export const atan = (x: Value): Value => applyElementwise(atanOp, x);
export const sinh = (x: Value): Value => applyElementwise(sinhOp, x);
export const cosh = (x: Value): Value => applyElementwise(coshOp, x);
export const tanh = (x: Value): Value => applyElementwise(tanhOp, x);
export const asinh = (x: Value): Value => applyElementwise(asinhOp, x);
export const acosh = (x: Value): Value => applyElementwise(acoshOp, x);
export const atanh = (x: Value): Value => applyElementwise(atanhOp, x);
export const erf = (x: Value): Value => applyElementwise(erfOp, x);

const powOp = /* @__PURE__ */ elementwiseOp("pow", {
  domain: "number",
  saves: [
    [0, 1],
    [0, 1, OUTPUT],
  ],
  // The formulas give 0 times infinity at a base or exponent of zero, where the function is flat. The base is
  // replaced there, and not the result, since a NaN that is merely not selected would reach a second derivative.
  gradient: ({ grad, inputs: [base, exponent], output }) => [
    () => mul(mul(grad, exponent), pow(where(logicalAnd(eq(base, 0), eq(exponent, 0)), 1, base), sub(exponent, 1))),
    () => mul(grad, mul(output, log(where(logicalAnd(eq(base, 0), ge(exponent, 0)), 1, base)))),
  ],
});

/** A root's gradient reads its result. A power by a number may be overwritten before backward, as in PyTorch. */
function writable(root: Value): Value {
  return root.history ? clone(root) : root;
}

/** The general power takes a logarithm and an exponential, so the usual exponents take simpler ops instead. */
const USUAL_POWERS = /* @__PURE__ */ new Map<unknown, (x: Value) => Value>([
  [2, square],
  [3, (x) => mul(square(x), x)],
  [0.5, (x) => writable(sqrt(x))],
  [-0.5, (x) => writable(rsqrt(x))],
  [-1, reciprocal],
  [-2, (x) => reciprocal(square(x))],
]);

export function pow(base: ValueOrScalar, exponent: ValueOrScalar): Value {
  if (base instanceof Value && isFloat(base.dtype)) {
    const isLiteral = exponent instanceof Value && exponent.rank <= base.rank && exponent.dtype === base.dtype;
    const usual = USUAL_POWERS.get(isLiteral ? exponent.literal : exponent);
    if (usual) return usual(base);
  }
  return applyElementwise(powOp, base, exponent);
}

const atan2Op = /* @__PURE__ */ elementwiseOp("atan2", {
  domain: "float",
  saves: [
    [0, 1],
    [0, 1],
  ],
  gradient({ grad, inputs: [y, x] }) {
    const scaled = div(grad, add(square(y), square(x)));
    return [() => mul(scaled, x), () => mul(scaled, neg(y))];
  },
});

export const atan2 = (y: ValueOrScalar, x: ValueOrScalar): Value => applyElementwise(atan2Op, y, x);
