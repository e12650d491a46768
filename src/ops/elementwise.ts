// What the elementwise families share: broadcasting, type promotion and the form of their op records.

import { apply, checkValue } from "../core/apply.js";
import { type DType, isFloat, isInteger, kindOf, promoteTypes, type Scalar } from "../core/dtype.js";
import { describe, fail } from "../core/errors.js";
import { isContiguous, isExpanded, stridesLike } from "../core/layout.js";
import type { Op } from "../core/op.js";
import { broadcastShapes, sameShape } from "../core/shape.js";
import { type Spec, Value } from "../core/value.js";
import { cast, scalar } from "./copy.js";

export type ValueOrScalar = Value | Scalar;

/** Which dtypes a primitive has a meaning for. Operands of a "float" one become float32 if they are not floats. */
type Domain = "any" | "number" | "float" | "integer" | "bits";

export interface ElementwiseOp extends Op<readonly Value[], undefined> {
  readonly domain: Domain;
}

const ACCEPTS: Readonly<Record<Domain, (dtype: DType) => boolean>> = {
  any: () => true,
  number: (dtype) => dtype !== "bool",
  float: isFloat,
  integer: isInteger,
  bits: (dtype) => !isFloat(dtype),
};

interface Definition extends Pick<ElementwiseOp, "domain" | "saves" | "gradient" | "fault"> {
  readonly result?: DType;
}

/** The broadcast shape, in the physical order of the first operand that has all of it. */
export function broadcastSpec(who: string, operands: readonly Value[], dtype: DType): Spec {
  let { shape } = operands[0];
  for (let i = 1; i < operands.length; i++) shape = broadcastShapes(who, shape, operands[i].shape);
  for (const operand of operands) {
    if (!sameShape(operand.shape, shape)) continue;
    if (isContiguous(operand)) break;
    if (!isExpanded(operand)) return { dtype, shape, strides: stridesLike(operand) };
  }
  return { dtype, shape };
}

/** A primitive whose operands have one dtype. Only `where` has another, in front. */
export function elementwiseOp(name: string, { domain, result, saves, gradient, fault }: Definition): ElementwiseOp {
  const accepts = ACCEPTS[domain];
  const infer = (operands: readonly Value[]): Spec => {
    const { dtype } = operands[operands.length - 1];
    if (!accepts(dtype)) fail("DTYPE", `${name}: not defined for ${dtype}`);
    return broadcastSpec(name, operands, result ?? dtype);
  };
  return { name, elementwise: true, domain, infer, saves, gradient, fault };
}

/** The dtype that a JavaScript value asks for at the least. A whole number counts as an integer, as 2 does in Python. */
function scalarType(who: string, operand: unknown): DType {
  if (typeof operand === "number")
    return Number.isInteger(operand) && Math.abs(operand) <= 2 ** 63 ? "int64" : "float32";
  if (typeof operand === "bigint") return "int64";
  if (typeof operand === "boolean") return "bool";
  return fail("ARGUMENT", `${who}: expected a tensor or a number, not ${describe(operand)}`);
}

/** PyTorch's rule: tensors with dimensions decide; those with none, and then numbers, only raise the kind. */
export function resultType(who: string, operands: readonly ValueOrScalar[]): DType {
  const tiers: (DType | undefined)[] = [undefined, undefined, undefined];
  for (const operand of operands) {
    const tier = operand instanceof Value ? (operand.rank > 0 ? 0 : 1) : 2;
    const dtype = operand instanceof Value ? operand.dtype : scalarType(who, operand);
    tiers[tier] = promoteTypes(tiers[tier] ?? dtype, dtype);
  }
  let result: DType | undefined;
  for (const dtype of tiers) if (dtype && (!result || kindOf(dtype) > kindOf(result))) result = dtype;
  return result as DType;
}

/** The operands as values of one dtype, on the device of `anchor` or else of the first value among them. */
export function promote(who: string, operands: readonly ValueOrScalar[], toFloat = false, anchor?: Value): Value[] {
  const common = resultType(who, operands);
  const dtype = toFloat && !isFloat(common) ? "float32" : common;
  const { backend } = anchor ?? checkValue(who, operands.find((operand) => operand instanceof Value) ?? operands[0]);
  return operands.map((operand) => (operand instanceof Value ? cast(operand, dtype) : scalar(backend, dtype, operand)));
}

function isFloat32(operand: ValueOrScalar): operand is Value {
  return operand instanceof Value && operand.dtype === "float32";
}

/** Promotes the operands and applies the primitive. */
export function applyElementwise(op: ElementwiseOp, ...operands: ValueOrScalar[]): Value {
  // The commonest case needs no promotion, which costs a tenth of a small op.
  if (operands.every(isFloat32)) return apply(op, operands, undefined);
  return apply(op, promote(op.name, operands, op.domain === "float"), undefined);
}
