import * as arithmetic from "../ops/arithmetic.js";
import { logaddexp } from "../ops/special.js";
import { atan2, pow } from "../ops/unary.js";
import type { Tensor } from "../tensor.js";
import type { Operand } from "./methods.js";
import { UnaryMethods } from "./unary-methods.js";
import * as variant from "./variants.js";

type Bounds = [min: Operand | undefined, max?: Operand] | [bounds: { min?: Operand; max?: Operand }];

/** Operands broadcast, and their dtypes are promoted as in PyTorch. */
export abstract class ArithmeticMethods extends UnaryMethods {
  /** `x + alpha * other`. */
  add(other: Operand, options?: { alpha?: number }): Tensor {
    return this.derive("add", variant.add, other, options);
  }

  /** {@link add}, in place. */
  add_(other: Operand, options?: { alpha?: number }): this {
    return this.update("add_", variant.add, other, options);
  }

  /** `x - alpha * other`. */
  sub(other: Operand, options?: { alpha?: number }): Tensor {
    return this.derive("sub", variant.sub, other, options);
  }

  /** {@link sub}, in place. */
  sub_(other: Operand, options?: { alpha?: number }): this {
    return this.update("sub_", variant.sub, other, options);
  }

  /** `x * other`. */
  mul(other: Operand): Tensor {
    return this.derive("mul", arithmetic.mul, other);
  }

  /** {@link mul}, in place. */
  mul_(other: Operand): this {
    return this.update("mul_", arithmetic.mul, other);
  }

  /** `x / other`. Without `roundingMode`, integers give float32. */
  div(other: Operand, options?: { roundingMode?: "floor" | "trunc" }): Tensor {
    return this.derive("div", variant.div, other, options);
  }

  /** {@link div}, in place. */
  div_(other: Operand, options?: { roundingMode?: "floor" | "trunc" }): this {
    return this.update("div_", variant.div, other, options);
  }

  /** `floor(x / other)`. */
  floorDivide(other: Operand): Tensor {
    return this.derive("floorDivide", arithmetic.floorDivide, other);
  }

  /** {@link floorDivide}, in place. */
  floorDivide_(other: Operand): this {
    return this.update("floorDivide_", arithmetic.floorDivide, other);
  }

  /** The remainder with the sign of `other`, like Python's `%`. */
  remainder(other: Operand): Tensor {
    return this.derive("remainder", arithmetic.remainder, other);
  }

  /** {@link remainder}, in place. */
  remainder_(other: Operand): this {
    return this.update("remainder_", arithmetic.remainder, other);
  }

  /** The remainder with the sign of `x`, like JavaScript's `%`. */
  fmod(other: Operand): Tensor {
    return this.derive("fmod", arithmetic.fmod, other);
  }

  /** {@link fmod}, in place. */
  fmod_(other: Operand): this {
    return this.update("fmod_", arithmetic.fmod, other);
  }

  /** `x ** exponent`. */
  pow(exponent: Operand): Tensor {
    return this.derive("pow", pow, exponent);
  }

  /** {@link pow}, in place. */
  pow_(exponent: Operand): this {
    return this.update("pow_", pow, exponent);
  }

  /** The angle of the point (`other`, `x`). */
  atan2(other: Operand): Tensor {
    return this.derive("atan2", atan2, other);
  }

  /** {@link atan2}, in place. */
  atan2_(other: Operand): this {
    return this.update("atan2_", atan2, other);
  }

  /** The greater of each pair, or NaN if either is. */
  maximum(other: Operand): Tensor {
    return this.derive("maximum", arithmetic.maximum, other);
  }

  /** The lesser of each pair, or NaN if either is. */
  minimum(other: Operand): Tensor {
    return this.derive("minimum", arithmetic.minimum, other);
  }

  /** Limits each element to [`min`, `max`]. One of the two may be left out. */
  clamp(...bounds: Bounds): Tensor {
    return this.derive("clamp", variant.clamp, ...bounds);
  }

  /** {@link clamp}, in place. */
  clamp_(...bounds: Bounds): this {
    return this.update("clamp_", variant.clamp, ...bounds);
  }

  /** {@link clamp} with only a `min`. */
  clampMin(min: Operand): Tensor {
    return this.derive("clampMin", arithmetic.clamp, min);
  }

  /** {@link clampMin}, in place. */
  clampMin_(min: Operand): this {
    return this.update("clampMin_", arithmetic.clamp, min);
  }

  /** {@link clamp} with only a `max`. */
  clampMax(max: Operand): Tensor {
    return this.derive("clampMax", arithmetic.clamp, undefined, max);
  }

  /** {@link clampMax}, in place. */
  clampMax_(max: Operand): this {
    return this.update("clampMax_", arithmetic.clamp, undefined, max);
  }

  /** `log(exp(x) + exp(other))`, without its overflow. */
  logaddexp(other: Operand): Tensor {
    return this.derive("logaddexp", logaddexp, other);
  }

  /** `x + weight * (end - x)`. */
  lerp(end: Tensor, weight: Operand): Tensor {
    return this.derive("lerp", variant.lerp, end, weight);
  }

  /** {@link lerp}, in place. */
  lerp_(end: Tensor, weight: Operand): this {
    return this.update("lerp_", variant.lerp, end, weight);
  }

  /** `x + value * a * b`. */
  addcmul(a: Tensor, b: Tensor, options?: { value?: number }): Tensor {
    return this.derive("addcmul", variant.addcmul, a, b, options);
  }

  /** {@link addcmul}, in place. */
  addcmul_(a: Tensor, b: Tensor, options?: { value?: number }): this {
    return this.update("addcmul_", variant.addcmul, a, b, options);
  }

  /** `x + value * a / b`. */
  addcdiv(a: Tensor, b: Tensor, options?: { value?: number }): Tensor {
    return this.derive("addcdiv", variant.addcdiv, a, b, options);
  }

  /** {@link addcdiv}, in place. */
  addcdiv_(a: Tensor, b: Tensor, options?: { value?: number }): this {
    return this.update("addcdiv_", variant.addcdiv, a, b, options);
  }

  /** Replaces NaN and the infinities: by default with 0, and the dtype's greatest and least numbers. */
  nanToNum(options?: { nan?: number; posinf?: number; neginf?: number }): Tensor {
    return this.derive("nanToNum", variant.nanToNum, options);
  }

  /** {@link nanToNum}, in place. */
  nanToNum_(options?: { nan?: number; posinf?: number; neginf?: number }): this {
    return this.update("nanToNum_", variant.nanToNum, options);
  }
}
