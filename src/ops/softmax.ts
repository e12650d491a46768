import { apply, checkValue } from "../core/apply.js";
import { stridesLike } from "../core/layout.js";
import { type Op, OUTPUT } from "../core/op.js";
import { normalizeDim } from "../core/shape.js";
import type { Spec, Value } from "../core/value.js";
import { div, mul, sub } from "./arithmetic.js";
import { cast, clone } from "./copy.js";
import { allWidened, needsWidening } from "./precision.js";
import { amax, checkFloat, sum } from "./reduce.js";
import { exp, log } from "./unary.js";
import { detach } from "./view.js";

export interface SoftmaxAttrs {
  /** Counted from the front. */
  readonly dim: number;
}

/** A slice that holds NaN or +∞, or nothing but −∞, gives NaN throughout, as the formula does. */
export const softmaxOp: Op<readonly [Value], SoftmaxAttrs> = /* @__PURE__ */ defineSoftmax("softmax", false);
export const logSoftmaxOp: Op<readonly [Value], SoftmaxAttrs> = /* @__PURE__ */ defineSoftmax("logSoftmax", true);

export const softmaxBackwardOp: Op<readonly [output: Value, grad: Value], SoftmaxAttrs & { logarithmic: boolean }> = {
  name: "softmaxBackward",
  infer: ([output]) => specLike(output),
  expand(inputs, { dim, logarithmic }) {
    const [output, grad] = allWidened(inputs);
    const result = logarithmic
      ? sub(grad, mul(exp(output), sum(grad, dim, true)))
      : mul(output, sub(grad, sum(mul(grad, output), dim, true)));
    return cast(result, inputs[0].dtype);
  },
  flops: ([output]) => 4 * output.numel,
};

export function softmax(x: Value, dim: number): Value {
  return apply(softmaxOp, [x], { dim: normalizeDim("softmax", dim, checkValue("softmax", x).rank) });
}

export function logSoftmax(x: Value, dim: number): Value {
  return apply(logSoftmaxOp, [x], { dim: normalizeDim("logSoftmax", dim, checkValue("logSoftmax", x).rank) });
}

function defineSoftmax(name: string, logarithmic: boolean): Op<readonly [Value], SoftmaxAttrs> {
  return {
    name,
    infer(inputs) {
      checkFloat(name, inputs[0]);
      return specLike(inputs[0]);
    },
    expand(inputs, attrs) {
      const [x] = inputs;
      if (x.numel === 0) return clone(x);
      if (needsWidening(inputs)) return cast(apply(this, allWidened(inputs), attrs), x.dtype);
      const shifted = sub(x, amax(detach(x), attrs.dim, true));
      const powers = exp(shifted);
      const total = sum(powers, attrs.dim, true);
      return logarithmic ? sub(shifted, log(total)) : div(powers, total);
    },
    saves: [[OUTPUT]],
    gradient: ({ grad, output, attrs }) => [apply(softmaxBackwardOp, [output, grad], { ...attrs, logarithmic })],
    flops: ([x]) => 5 * x.numel,
  };
}

function specLike(x: Value): Spec {
  return { dtype: x.dtype, shape: x.shape, strides: stridesLike(x) };
}
