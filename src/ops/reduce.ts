// Reductions over any dimensions. Leaving `dims` out reduces them all, and an empty list reduces none.

import { apply, checkValue } from "../core/apply.js";
import { checkChoice } from "../core/arguments.js";
import { type DType, isFloat, isHalf } from "../core/dtype.js";
import { fail } from "../core/errors.js";
import { stridesLike } from "../core/layout.js";
import { type Backward, type Op, OUTPUT } from "../core/op.js";
import { formatShape, normalizeDim, normalizeDims, numel, range, type Shape } from "../core/shape.js";
import type { Spec, Value } from "../core/value.js";
import { div, mul } from "./arithmetic.js";
import { eq, isnan, logicalOr, ne } from "./compare.js";
import { cast, full } from "./copy.js";
import { factorsOf, productWithout } from "./factors.js";
import { expand, reshape } from "./view.js";

export type Dims = number | readonly number[];

export interface Reduction {
  /** Ascending, and counted from the front. */
  readonly dims: readonly number[];
  readonly keepdim: boolean;
}

export type ReductionOp = Op<readonly [Value], Reduction>;

export function reductionOf(who: string, x: Value, dims: Dims | undefined, keepdim: boolean): Reduction {
  const { rank } = checkValue(who, x);
  checkChoice(who, "keepdim", keepdim, [true, false]);
  if (dims === undefined) return { dims: range(rank), keepdim };
  const listed = normalizeDims(who, dims, rank);
  return { dims: rank === 0 ? [] : listed.sort((a, b) => a - b), keepdim };
}

/** How many elements go into each result. */
export function reducedCount(shape: Shape, dims: readonly number[]): number {
  return numel(dims.map((dim) => shape[dim]));
}

/** `shape` with 1 in place of each reduced dimension. */
function keptShape(shape: Shape, dims: readonly number[]): Shape {
  return shape.map((size, dim) => (dims.includes(dim) ? 1 : size));
}

/** The result keeps the physical order of its input. */
function reducedSpec(x: Value, { dims, keepdim }: Reduction, dtype: DType): Spec {
  const shape = keptShape(x.shape, dims);
  const strides = stridesLike(x, shape);
  const stays = (_: number, dim: number): boolean => keepdim || !dims.includes(dim);
  return { dtype, shape: shape.filter(stays), strides: strides.filter(stays) };
}

/** The dtype of a kernel's totals: integers and booleans add up in 64 bits. */
export function totalType(dtype: DType): DType {
  return isFloat(dtype) || dtype === "uint64" ? dtype : "int64";
}

/** `x` as kernels compute on it: 16-bit floats become float32. */
export function widened(x: Value): Value {
  return isHalf(x.dtype) ? cast(x, "float32") : x;
}

/** No kernel takes an empty input, whose results are all `ofNothing`. */
function reductionOp(name: string, ofNothing: number, rule: Pick<ReductionOp, "saves" | "gradient">): ReductionOp {
  const infer = ([x]: readonly [Value], reduction: Reduction): Spec => reducedSpec(x, reduction, totalType(x.dtype));
  return {
    name,
    infer,
    expand(inputs, reduction) {
      const [{ backend, numel }] = inputs;
      return numel === 0 ? full(backend, infer(inputs, reduction), ofNothing) : backend.refuse(this, inputs);
    },
    flops: ([x]) => x.numel,
    ...rule,
  };
}

/** A result, or its gradient, shaped to broadcast against the input. */
function aligned(result: Value, { inputs: [x], attrs }: Backward<readonly [Value], Reduction>): Value {
  return reshape(result, keptShape(x.shape, attrs.dims));
}

export const sumOp: ReductionOp = /* @__PURE__ */ reductionOp("sum", 0, {
  gradient: (backward) => [expand(aligned(backward.grad, backward), backward.inputs[0].shape)],
});

export const meanOp: ReductionOp = /* @__PURE__ */ reductionOp("mean", Number.NaN, {
  gradient(backward) {
    const { shape } = backward.inputs[0];
    return [expand(aligned(div(backward.grad, reducedCount(shape, backward.attrs.dims)), backward), shape)];
  },
});

export const prodOp: ReductionOp = /* @__PURE__ */ reductionOp("prod", 1, {
  saves: [[0]],
  gradient(backward) {
    const [x] = backward.inputs;
    const { dims } = backward.attrs;
    const own = factorsOf(x);
    const whole = {
      nonzero: prod(own.nonzero, dims, true),
      count: sum(own.count, dims, true),
      zeros: sum(own.zeros, dims, true),
    };
    return [mul(aligned(backward.grad, backward), productWithout(whole, own))];
  },
});

/** Elements that tie share the gradient evenly. */
const EXTREME_RULE: Pick<ReductionOp, "saves" | "gradient"> = {
  saves: [[0, OUTPUT]],
  gradient(backward) {
    const [x] = backward.inputs;
    const wins = cast(logicalOr(eq(x, aligned(backward.output, backward)), isnan(x)), x.dtype);
    return [mul(wins, div(aligned(backward.grad, backward), sum(wins, backward.attrs.dims, true)))];
  },
};

export const amaxOp: ReductionOp = /* @__PURE__ */ reductionOp("amax", -Infinity, EXTREME_RULE);
export const aminOp: ReductionOp = /* @__PURE__ */ reductionOp("amin", Infinity, EXTREME_RULE);

function total(op: ReductionOp, x: Value, dims: Dims | undefined, keepdim: boolean): Value {
  const reduction = reductionOf(op.name, x, dims, keepdim);
  return cast(apply(op, [widened(x)], reduction), totalType(x.dtype));
}

export function sum(x: Value, dims?: Dims, keepdim = false): Value {
  return total(sumOp, x, dims, keepdim);
}

export function prod(x: Value, dims?: Dims, keepdim = false): Value {
  return total(prodOp, x, dims, keepdim);
}

export function mean(x: Value, dims?: Dims, keepdim = false): Value {
  return total(meanOp, checkFloat("mean", x), dims, keepdim);
}

export function checkFloat(who: string, x: Value): Value {
  if (isFloat(checkValue(who, x).dtype)) return x;
  return fail("DTYPE", `${who}: expected a floating-point tensor, not ${x.dtype}; convert it with to("float32")`);
}

function checkNotEmpty(who: string, { shape }: Value, dims: readonly number[]): void {
  if (reducedCount(shape, dims) === 0) {
    fail("SHAPE", `${who}: there is no element to choose in dims ${formatShape(dims)} of ${formatShape(shape)}`);
  }
}

function extreme(op: ReductionOp, x: Value, dims: Dims | undefined, keepdim: boolean): Value {
  const reduction = reductionOf(op.name, x, dims, keepdim);
  checkNotEmpty(op.name, x, reduction.dims);
  return cast(apply(op, [widened(x)], reduction), x.dtype);
}

export function amax(x: Value, dims?: Dims, keepdim = false): Value {
  return extreme(amaxOp, x, dims, keepdim);
}

export function amin(x: Value, dims?: Dims, keepdim = false): Value {
  return extreme(aminOp, x, dims, keepdim);
}

export function countNonzero(x: Value, dims?: Dims, keepdim = false): Value {
  const reduction = reductionOf("countNonzero", x, dims, keepdim);
  return apply(sumOp, [cast(x, "bool")], reduction);
}

export function any(x: Value, dims?: Dims, keepdim = false): Value {
  return ne(countNonzero(x, reductionOf("any", x, dims, keepdim).dims, keepdim), 0);
}

export function all(x: Value, dims?: Dims, keepdim = false): Value {
  const reduced = reductionOf("all", x, dims, keepdim).dims;
  return eq(countNonzero(x, reduced, keepdim), reducedCount(x.shape, reduced));
}

/** These reduce at most one dimension. */
function placeOp(name: string): ReductionOp {
  return { name, infer: ([x], reduction) => reducedSpec(x, reduction, "int64"), flops: ([x]) => x.numel };
}

export const argmaxOp: ReductionOp = /* @__PURE__ */ placeOp("argmax");
export const argminOp: ReductionOp = /* @__PURE__ */ placeOp("argmin");

function place(op: ReductionOp, x: Value, dim: number | undefined, keepdim: boolean): Value {
  if (dim !== undefined) normalizeDim(op.name, dim, checkValue(op.name, x).rank);
  const reduction = reductionOf(op.name, x, dim, keepdim);
  checkNotEmpty(op.name, x, reduction.dims);
  if (reduction.dims.length <= 1) return apply(op, [widened(x)], reduction);
  return reshape(place(op, reshape(x, [x.numel]), 0, false), reducedSpec(x, reduction, "int64").shape);
}

/** The index of the first greatest element, or of the first NaN. Without `dim` it indexes the flattened tensor. */
export function argmax(x: Value, dim?: number, keepdim = false): Value {
  return place(argmaxOp, x, dim, keepdim);
}

export function argmin(x: Value, dim?: number, keepdim = false): Value {
  return place(argminOp, x, dim, keepdim);
}
