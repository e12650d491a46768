import * as activation from "../ops/activation.js";
import * as arithmetic from "../ops/arithmetic.js";
import { lgamma } from "../ops/special.js";
import * as unary from "../ops/unary.js";
import type { Tensor } from "../tensor.js";
import { Methods } from "./methods.js";

/** Functions of each element. Those with fractional results give float32 for integers. */
export abstract class UnaryMethods extends Methods {
  /** `-x`. */
  neg(): Tensor {
    return this.derive("neg", arithmetic.neg);
  }

  /** {@link neg}, in place. */
  neg_(): this {
    return this.update("neg_", arithmetic.neg);
  }

  /** `|x|`. */
  abs(): Tensor {
    return this.derive("abs", unary.abs);
  }

  /** {@link abs}, in place. */
  abs_(): this {
    return this.update("abs_", unary.abs);
  }

  /** -1, 0 or 1. */
  sign(): Tensor {
    return this.derive("sign", unary.sign);
  }

  /** {@link sign}, in place. */
  sign_(): this {
    return this.update("sign_", unary.sign);
  }

  /** Rounds down. */
  floor(): Tensor {
    return this.derive("floor", unary.floor);
  }

  /** {@link floor}, in place. */
  floor_(): this {
    return this.update("floor_", unary.floor);
  }

  /** Rounds up. */
  ceil(): Tensor {
    return this.derive("ceil", unary.ceil);
  }

  /** {@link ceil}, in place. */
  ceil_(): this {
    return this.update("ceil_", unary.ceil);
  }

  /** Rounds to the nearest integer, and halves to the even one. */
  round(): Tensor {
    return this.derive("round", unary.round);
  }

  /** {@link round}, in place. */
  round_(): this {
    return this.update("round_", unary.round);
  }

  /** Rounds towards zero. */
  trunc(): Tensor {
    return this.derive("trunc", unary.trunc);
  }

  /** {@link trunc}, in place. */
  trunc_(): this {
    return this.update("trunc_", unary.trunc);
  }

  /** The square root. */
  sqrt(): Tensor {
    return this.derive("sqrt", unary.sqrt);
  }

  /** {@link sqrt}, in place. */
  sqrt_(): this {
    return this.update("sqrt_", unary.sqrt);
  }

  /** `1 / sqrt(x)`. */
  rsqrt(): Tensor {
    return this.derive("rsqrt", unary.rsqrt);
  }

  /** {@link rsqrt}, in place. */
  rsqrt_(): this {
    return this.update("rsqrt_", unary.rsqrt);
  }

  /** `1 / x`. */
  reciprocal(): Tensor {
    return this.derive("reciprocal", arithmetic.reciprocal);
  }

  /** {@link reciprocal}, in place. */
  reciprocal_(): this {
    return this.update("reciprocal_", arithmetic.reciprocal);
  }

  /** `x * x`. */
  square(): Tensor {
    return this.derive("square", arithmetic.square);
  }

  /** {@link square}, in place. */
  square_(): this {
    return this.update("square_", arithmetic.square);
  }

  /** `e ** x`. */
  exp(): Tensor {
    return this.derive("exp", unary.exp);
  }

  /** {@link exp}, in place. */
  exp_(): this {
    return this.update("exp_", unary.exp);
  }

  /** `exp(x) - 1`, accurate near 0. */
  expm1(): Tensor {
    return this.derive("expm1", unary.expm1);
  }

  /** {@link expm1}, in place. */
  expm1_(): this {
    return this.update("expm1_", unary.expm1);
  }

  /** The natural logarithm. */
  log(): Tensor {
    return this.derive("log", unary.log);
  }

  /** {@link log}, in place. */
  log_(): this {
    return this.update("log_", unary.log);
  }

  /** `log(1 + x)`, accurate near 0. */
  log1p(): Tensor {
    return this.derive("log1p", unary.log1p);
  }

  /** {@link log1p}, in place. */
  log1p_(): this {
    return this.update("log1p_", unary.log1p);
  }

  /** The logarithm to base 2. */
  log2(): Tensor {
    return this.derive("log2", unary.log2);
  }

  /** {@link log2}, in place. */
  log2_(): this {
    return this.update("log2_", unary.log2);
  }

  /** The logarithm to base 10. */
  log10(): Tensor {
    return this.derive("log10", unary.log10);
  }

  /** {@link log10}, in place. */
  log10_(): this {
    return this.update("log10_", unary.log10);
  }

  /** The sine, of radians. */
  sin(): Tensor {
    return this.derive("sin", unary.sin);
  }

  /** {@link sin}, in place. */
  sin_(): this {
    return this.update("sin_", unary.sin);
  }

  /** The cosine, of radians. */
  cos(): Tensor {
    return this.derive("cos", unary.cos);
  }

  /** {@link cos}, in place. */
  cos_(): this {
    return this.update("cos_", unary.cos);
  }

  /** The tangent, of radians. */
  tan(): Tensor {
    return this.derive("tan", unary.tan);
  }

  /** {@link tan}, in place. */
  tan_(): this {
    return this.update("tan_", unary.tan);
  }

  /** The inverse sine. */
  asin(): Tensor {
    return this.derive("asin", unary.asin);
  }

  /** {@link asin}, in place. */
  asin_(): this {
    return this.update("asin_", unary.asin);
  }

  /** The inverse cosine. */
  acos(): Tensor {
    return this.derive("acos", unary.acos);
  }

  /** {@link acos}, in place. */
  acos_(): this {
    return this.update("acos_", unary.acos);
  }

  /** The inverse tangent. */
  atan(): Tensor {
    return this.derive("atan", unary.atan);
  }

  /** {@link atan}, in place. */
  atan_(): this {
    return this.update("atan_", unary.atan);
  }

  /** The hyperbolic sine. */
  sinh(): Tensor {
    return this.derive("sinh", unary.sinh);
  }

  /** {@link sinh}, in place. */
  sinh_(): this {
    return this.update("sinh_", unary.sinh);
  }

  /** The hyperbolic cosine. */
  cosh(): Tensor {
    return this.derive("cosh", unary.cosh);
  }

  /** {@link cosh}, in place. */
  cosh_(): this {
    return this.update("cosh_", unary.cosh);
  }

  /** The hyperbolic tangent. */
  tanh(): Tensor {
    return this.derive("tanh", unary.tanh);
  }

  /** {@link tanh}, in place. */
  tanh_(): this {
    return this.update("tanh_", unary.tanh);
  }

  /** The inverse hyperbolic sine. */
  asinh(): Tensor {
    return this.derive("asinh", unary.asinh);
  }

  /** {@link asinh}, in place. */
  asinh_(): this {
    return this.update("asinh_", unary.asinh);
  }

  /** The inverse hyperbolic cosine. */
  acosh(): Tensor {
    return this.derive("acosh", unary.acosh);
  }

  /** {@link acosh}, in place. */
  acosh_(): this {
    return this.update("acosh_", unary.acosh);
  }

  /** The inverse hyperbolic tangent. */
  atanh(): Tensor {
    return this.derive("atanh", unary.atanh);
  }

  /** {@link atanh}, in place. */
  atanh_(): this {
    return this.update("atanh_", unary.atanh);
  }

  /** The error function. */
  erf(): Tensor {
    return this.derive("erf", unary.erf);
  }

  /** {@link erf}, in place. */
  erf_(): this {
    return this.update("erf_", unary.erf);
  }

  /** The logarithm of the gamma function's absolute value. */
  lgamma(): Tensor {
    return this.derive("lgamma", lgamma);
  }

  /** {@link lgamma}, in place. */
  lgamma_(): this {
    return this.update("lgamma_", lgamma);
  }

  /** `max(x, 0)`. */
  relu(): Tensor {
    return this.derive("relu", activation.relu);
  }

  /** {@link relu}, in place. */
  relu_(): this {
    return this.update("relu_", activation.relu);
  }

  /** `1 / (1 + exp(-x))`. */
  sigmoid(): Tensor {
    return this.derive("sigmoid", activation.sigmoid);
  }

  /** {@link sigmoid}, in place. */
  sigmoid_(): this {
    return this.update("sigmoid_", activation.sigmoid);
  }
}
