// Comparisons, logic, bits and selection.

import { apply, checkValue } from "../core/apply.js";
import { isFloat } from "../core/dtype.js";
import { fail } from "../core/errors.js";
import { Value } from "../core/value.js";
import { cast, fullLike } from "./copy.js";
import { applyElementwise, elementwiseOp, promote, type ValueOrScalar } from "./elementwise.js";

export const eqOp = /* @__PURE__ */ elementwiseOp("eq", { domain: "any", result: "bool" });
export const neOp = /* @__PURE__ */ elementwiseOp("ne", { domain: "any", result: "bool" });
export const ltOp = /* @__PURE__ */ elementwiseOp("lt", { domain: "any", result: "bool" });
export const leOp = /* @__PURE__ */ elementwiseOp("le", { domain: "any", result: "bool" });

export const eq = (a: ValueOrScalar, b: ValueOrScalar): Value => applyElementwise(eqOp, a, b);
export const ne = (a: ValueOrScalar, b: ValueOrScalar): Value => applyElementwise(neOp, a, b);
export const lt = (a: ValueOrScalar, b: ValueOrScalar): Value => applyElementwise(ltOp, a, b);
export const le = (a: ValueOrScalar, b: ValueOrScalar): Value => applyElementwise(leOp, a, b);
export const gt = (a: ValueOrScalar, b: ValueOrScalar): Value => lt(b, a);
export const ge = (a: ValueOrScalar, b: ValueOrScalar): Value => le(b, a);

export const bitwiseAndOp = /* @__PURE__ */ elementwiseOp("bitwiseAnd", { domain: "bits" });
export const bitwiseOrOp = /* @__PURE__ */ elementwiseOp("bitwiseOr", { domain: "bits" });
export const bitwiseXorOp = /* @__PURE__ */ elementwiseOp("bitwiseXor", { domain: "bits" });
const bitwiseLeftShiftOp = /* @__PURE__ */ elementwiseOp("bitwiseLeftShift", { domain: "integer" });
const bitwiseRightShiftOp = /* @__PURE__ */ elementwiseOp("bitwiseRightShift", { domain: "integer" });

export const bitwiseAnd = (a: ValueOrScalar, b: ValueOrScalar): Value => applyElementwise(bitwiseAndOp, a, b);
export const bitwiseOr = (a: ValueOrScalar, b: ValueOrScalar): Value => applyElementwise(bitwiseOrOp, a, b);
export const bitwiseXor = (a: ValueOrScalar, b: ValueOrScalar): Value => applyElementwise(bitwiseXorOp, a, b);
export const bitwiseLeftShift = (a: ValueOrScalar, b: ValueOrScalar): Value =>
  applyElementwise(bitwiseLeftShiftOp, a, b);
export const bitwiseRightShift = (a: ValueOrScalar, b: ValueOrScalar): Value =>
  applyElementwise(bitwiseRightShiftOp, a, b);

export function bitwiseNot(x: Value): Value {
  if (isFloat(checkValue("bitwiseNot", x).dtype)) fail("DTYPE", `bitwiseNot: not defined for ${x.dtype}`);
  return bitwiseXor(x, x.dtype === "bool" ? true : -1);
}

function truth(x: ValueOrScalar): ValueOrScalar {
  if (x instanceof Value) return cast(x, "bool");
  return typeof x === "number" || typeof x === "bigint" ? Number(x) !== 0 : x;
}

export const logicalAnd = (a: ValueOrScalar, b: ValueOrScalar): Value => bitwiseAnd(truth(a), truth(b));
export const logicalOr = (a: ValueOrScalar, b: ValueOrScalar): Value => bitwiseOr(truth(a), truth(b));
export const logicalXor = (a: ValueOrScalar, b: ValueOrScalar): Value => bitwiseXor(truth(a), truth(b));
export const logicalNot = (x: Value): Value => bitwiseXor(truth(x), true);

export const isnan = (x: Value): Value => ne(x, x);

export function isinf(x: Value): Value {
  return isFloat(checkValue("isinf", x).dtype)
    ? bitwiseOr(eq(x, Infinity), eq(x, -Infinity))
    : fullLike(x, false, "bool");
}

export function isfinite(x: Value): Value {
  return isFloat(checkValue("isfinite", x).dtype)
    ? bitwiseAnd(lt(x, Infinity), gt(x, -Infinity))
    : fullLike(x, true, "bool");
}

export const whereOp = /* @__PURE__ */ elementwiseOp("where", {
  domain: "any",
  saves: [[], [0], [0]],
  gradient: ({ grad, inputs: [condition] }) => [
    undefined,
    () => where(condition, grad, 0),
    () => where(condition, 0, grad),
  ],
});

export function where(condition: Value, whenTrue: ValueOrScalar, otherwise: ValueOrScalar): Value {
  if (checkValue("where", condition).dtype !== "bool")
    fail("DTYPE", `where: the condition is ${condition.dtype}, not bool`);
  // JavaScript cannot tell 1.0 from 1, so two numbers give float32, as they do in `tensor`.
  const areNumbers = typeof whenTrue === "number" && typeof otherwise === "number";
  return apply(whereOp, [condition, ...promote("where", [whenTrue, otherwise], areNumbers, condition)], undefined);
}

const gateOp = /* @__PURE__ */ elementwiseOp("gate", {
  domain: "number",
  saves: [[1], []],
  gradient: ({ grad, inputs: [, control] }) => [() => gate(grad, control)],
});

/** `x`, but zero where `control` is not positive: the gradient of relu, in one pass. */
export function gate(x: Value, control: Value): Value {
  return applyElementwise(gateOp, x, control);
}
