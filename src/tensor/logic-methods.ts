import { checkOptions } from "../core/arguments.js";
import { allclose, type Closeness, equal, isclose } from "../ops/closeness.js";
import * as compare from "../ops/compare.js";
import type { Tensor } from "../tensor.js";
import { ArithmeticMethods } from "./arithmetic-methods.js";
import type { Operand } from "./methods.js";
import { whereFrom } from "./variants.js";

const CLOSENESS = ["rtol", "atol", "equalNan"] as const;

/** Comparisons and logic, which give bool tensors, and operations on bits. */
export abstract class LogicMethods extends ArithmeticMethods {
  /** Where `x == other`. */
  eq(other: Operand): Tensor {
    return this.derive("eq", compare.eq, other);
  }

  /** Where `x != other`. */
  ne(other: Operand): Tensor {
    return this.derive("ne", compare.ne, other);
  }

  /** Where `x < other`. */
  lt(other: Operand): Tensor {
    return this.derive("lt", compare.lt, other);
  }

  /** Where `x <= other`. */
  le(other: Operand): Tensor {
    return this.derive("le", compare.le, other);
  }

  /** Where `x > other`. */
  gt(other: Operand): Tensor {
    return this.derive("gt", compare.gt, other);
  }

  /** Where `x >= other`. */
  ge(other: Operand): Tensor {
    return this.derive("ge", compare.ge, other);
  }

  /** Where an element is NaN. */
  isnan(): Tensor {
    return this.derive("isnan", compare.isnan);
  }

  /** Where an element is infinite. */
  isinf(): Tensor {
    return this.derive("isinf", compare.isinf);
  }

  /** Where an element is neither NaN nor infinite. */
  isfinite(): Tensor {
    return this.derive("isfinite", compare.isfinite);
  }

  /** Where both are not zero. */
  logicalAnd(other: Operand): Tensor {
    return this.derive("logicalAnd", compare.logicalAnd, other);
  }

  /** {@link logicalAnd}, in place. */
  logicalAnd_(other: Operand): this {
    return this.update("logicalAnd_", compare.logicalAnd, other);
  }

  /** Where either is not zero. */
  logicalOr(other: Operand): Tensor {
    return this.derive("logicalOr", compare.logicalOr, other);
  }

  /** {@link logicalOr}, in place. */
  logicalOr_(other: Operand): this {
    return this.update("logicalOr_", compare.logicalOr, other);
  }

  /** Where exactly one is not zero. */
  logicalXor(other: Operand): Tensor {
    return this.derive("logicalXor", compare.logicalXor, other);
  }

  /** {@link logicalXor}, in place. */
  logicalXor_(other: Operand): this {
    return this.update("logicalXor_", compare.logicalXor, other);
  }

  /** Where an element is zero. */
  logicalNot(): Tensor {
    return this.derive("logicalNot", compare.logicalNot);
  }

  /** {@link logicalNot}, in place. */
  logicalNot_(): this {
    return this.update("logicalNot_", compare.logicalNot);
  }

  /** `x & other`, for integers and booleans. */
  bitwiseAnd(other: Operand): Tensor {
    return this.derive("bitwiseAnd", compare.bitwiseAnd, other);
  }

  /** {@link bitwiseAnd}, in place. */
  bitwiseAnd_(other: Operand): this {
    return this.update("bitwiseAnd_", compare.bitwiseAnd, other);
  }

  /** `x | other`, for integers and booleans. */
  bitwiseOr(other: Operand): Tensor {
    return this.derive("bitwiseOr", compare.bitwiseOr, other);
  }

  /** {@link bitwiseOr}, in place. */
  bitwiseOr_(other: Operand): this {
    return this.update("bitwiseOr_", compare.bitwiseOr, other);
  }

  /** `x ^ other`, for integers and booleans. */
  bitwiseXor(other: Operand): Tensor {
    return this.derive("bitwiseXor", compare.bitwiseXor, other);
  }

  /** {@link bitwiseXor}, in place. */
  bitwiseXor_(other: Operand): this {
    return this.update("bitwiseXor_", compare.bitwiseXor, other);
  }

  /** `x << other`, for integers. */
  bitwiseLeftShift(other: Operand): Tensor {
    return this.derive("bitwiseLeftShift", compare.bitwiseLeftShift, other);
  }

  /** {@link bitwiseLeftShift}, in place. */
  bitwiseLeftShift_(other: Operand): this {
    return this.update("bitwiseLeftShift_", compare.bitwiseLeftShift, other);
  }

  /** `x >> other`, for integers. */
  bitwiseRightShift(other: Operand): Tensor {
    return this.derive("bitwiseRightShift", compare.bitwiseRightShift, other);
  }

  /** {@link bitwiseRightShift}, in place. */
  bitwiseRightShift_(other: Operand): this {
    return this.update("bitwiseRightShift_", compare.bitwiseRightShift, other);
  }

  /** `~x`, for integers and booleans. */
  bitwiseNot(): Tensor {
    return this.derive("bitwiseNot", compare.bitwiseNot);
  }

  /** {@link bitwiseNot}, in place. */
  bitwiseNot_(): this {
    return this.update("bitwiseNot_", compare.bitwiseNot);
  }

  /** This tensor's elements where `condition` is true, and those of `other` elsewhere. */
  where(condition: Tensor, other: Operand): Tensor {
    return this.derive("where", whereFrom, condition, other);
  }

  /** Where `|x - other| <= atol + rtol * |other|`. By default `rtol` is 1e-5 and `atol` 1e-8. */
  isclose(other: Tensor, options?: Closeness): Tensor {
    return this.derive("isclose", isclose, other, checkOptions("isclose", options, CLOSENESS));
  }

  /** Whether {@link isclose} holds everywhere. */
  allclose(other: Tensor, options?: Closeness): boolean {
    return this.derive("allclose", allclose, other, checkOptions("allclose", options, CLOSENESS));
  }

  /** Whether both have the same shape and the same elements. */
  equal(other: Tensor): boolean {
    return this.derive("equal", equal, other);
  }
}
