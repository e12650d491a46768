import { isFloat } from "../core/dtype.js";
import { fail, LanewiseError } from "../core/errors.js";
import type { Value } from "../core/value.js";
import { eq, ge, gt, le, logicalAnd, logicalOr, lt, where } from "./compare.js";
import { cast, zerosLike } from "./copy.js";
import { applyElementwise, type ElementwiseOp, elementwiseOp, resultType, type ValueOrScalar } from "./elementwise.js";

const BOTH = [0, 1];
const ALL_THREE = [0, 1, 2];

const negOp = /* @__PURE__ */ elementwiseOp("neg", { domain: "number", gradient: ({ grad }) => [neg(grad)] });

export const addOp = /* @__PURE__ */ elementwiseOp("add", { domain: "any", gradient: ({ grad }) => [grad, grad] });

export const subOp = /* @__PURE__ */ elementwiseOp("sub", {
  domain: "number",
  gradient: ({ grad }) => [grad, () => neg(grad)],
});

export const mulOp = /* @__PURE__ */ elementwiseOp("mul", {
  domain: "any",
  saves: [[1], [0]],
  gradient: ({ grad, inputs: [a, b] }) => [() => mul(grad, b), () => mul(grad, a)],
});

export const divOp = /* @__PURE__ */ elementwiseOp("div", {
  domain: "float",
  saves: [[1], BOTH],
  gradient: ({ grad, inputs: [a, b] }) => [() => div(grad, b), () => mul(neg(grad), div(div(a, b), b))],
});

export const neg = (x: Value): Value => applyElementwise(negOp, x);
export const add = (a: ValueOrScalar, b: ValueOrScalar): Value => applyElementwise(addOp, a, b);
export const sub = (a: ValueOrScalar, b: ValueOrScalar): Value => applyElementwise(subOp, a, b);
export const mul = (a: ValueOrScalar, b: ValueOrScalar): Value => applyElementwise(mulOp, a, b);
/** True division: integers give float32. */
export const div = (a: ValueOrScalar, b: ValueOrScalar): Value => applyElementwise(divOp, a, b);
export const reciprocal = (x: Value): Value => div(1, x);
/** Booleans give int64, as they do to the power of 2. */
export const square = (x: Value): Value => (x.dtype === "bool" ? cast(x, "int64") : mul(x, x));

function divisionByZero(dividend: number): LanewiseError {
  return new LanewiseError("ARGUMENT", `integer division of ${dividend} by zero`);
}

/** For a function that is flat wherever it has a slope. */
export const zeroGradient: ElementwiseOp["gradient"] = ({ grad, inputs }) => inputs.map(() => () => zerosLike(grad));

const truncDivideOp = /* @__PURE__ */ elementwiseOp("truncDivide", {
  domain: "number",
  fault: divisionByZero,
  gradient: zeroGradient,
});

const floorDivideOp = /* @__PURE__ */ elementwiseOp("floorDivide", {
  domain: "number",
  fault: divisionByZero,
  gradient: zeroGradient,
});

const fmodOp = /* @__PURE__ */ elementwiseOp("fmod", {
  domain: "number",
  fault: divisionByZero,
  saves: [[], BOTH],
  gradient: ({ grad, inputs: [a, b] }) => [grad, () => mul(neg(grad), truncDivide(a, b))],
});

const remainderOp = /* @__PURE__ */ elementwiseOp("remainder", {
  domain: "number",
  fault: divisionByZero,
  saves: [[], BOTH],
  gradient: ({ grad, inputs: [a, b] }) => [grad, () => mul(neg(grad), floorDivide(a, b))],
});

export const truncDivide = (a: ValueOrScalar, b: ValueOrScalar): Value => applyElementwise(truncDivideOp, a, b);
export const floorDivide = (a: ValueOrScalar, b: ValueOrScalar): Value => applyElementwise(floorDivideOp, a, b);
/** With the sign of `a`, as JavaScript's `%`. */
export const fmod = (a: ValueOrScalar, b: ValueOrScalar): Value => applyElementwise(fmodOp, a, b);
/** With the sign of `b`, as Python's `%`. */
export const remainder = (a: ValueOrScalar, b: ValueOrScalar): Value => applyElementwise(remainderOp, a, b);

/** The gradient for `high` of the greater of two. A tie shares it. */
function shareOfGreater(grad: Value, high: Value, low: Value): Value {
  return where(lt(high, low), 0, where(eq(high, low), mul(grad, 0.5), grad));
}

const maximumOp = /* @__PURE__ */ elementwiseOp("maximum", {
  domain: "any",
  saves: [BOTH, BOTH],
  gradient: ({ grad, inputs: [a, b] }) => [() => shareOfGreater(grad, a, b), () => shareOfGreater(grad, b, a)],
});

const minimumOp = /* @__PURE__ */ elementwiseOp("minimum", {
  domain: "any",
  saves: [BOTH, BOTH],
  gradient: ({ grad, inputs: [a, b] }) => [() => shareOfGreater(grad, b, a), () => shareOfGreater(grad, a, b)],
});

export const maximum = (a: ValueOrScalar, b: ValueOrScalar): Value => applyElementwise(maximumOp, a, b);
export const minimum = (a: ValueOrScalar, b: ValueOrScalar): Value => applyElementwise(minimumOp, a, b);

export const clampOp = /* @__PURE__ */ elementwiseOp("clamp", {
  domain: "number",
  saves: [ALL_THREE, ALL_THREE, ALL_THREE],
  gradient: ({ grad, inputs: [x, low, high] }) => [
    () => where(logicalAnd(ge(x, low), le(x, high)), grad, 0),
    () => where(logicalAnd(lt(x, low), lt(low, high)), grad, 0),
    () => where(logicalOr(gt(x, high), lt(high, low)), grad, 0),
  ],
});

/** Either bound may be absent. Where `low` is above `high`, the result is `high`. */
export function clamp(x: Value, low?: ValueOrScalar | null, high?: ValueOrScalar | null): Value {
  const bounds = [low, high].filter((bound) => bound !== undefined && bound !== null);
  if (bounds.length === 0) fail("ARGUMENT", "clamp: give a min, a max or both");
  if (bounds.length === 2 || isFloat(resultType("clamp", [x, ...bounds]))) {
    return applyElementwise(clampOp, x, low ?? -Infinity, high ?? Infinity);
  }
  return (bounds[0] === low ? maximum : minimum)(x, bounds[0]);
}
