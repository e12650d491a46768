// The pseudoinverse, least squares and rank, all by the singular values.

import { apply, applyAll } from "../../core/apply.js";
import { checkNumber } from "../../core/arguments.js";
import type { DType } from "../../core/dtype.js";
import { type Op, OUTPUT } from "../../core/op.js";
import type { Value } from "../../core/value.js";
import { add, maximum, mul, reciprocal, square, sub } from "../arithmetic.js";
import { gt, where } from "../compare.js";
import { cast, full } from "../copy.js";
import { matmul } from "../matmul.js";
import { sum } from "../reduce.js";
import { detach, slice, squeeze, unsqueeze } from "../view.js";
import { sizesOf, swapped } from "./routine.js";
import { holdsVectors, systemsOf } from "./solve.js";
import { svd, svdvals } from "./spectral.js";

/** A singular value counts as zero unless it is above `atol`, and above `rtol` times the largest. */
interface Cutoff {
  readonly atol: number;
  readonly rtol: number;
}

const EPSILON: Partial<Record<DType, number>> = { float64: 2 ** -52, float16: 2 ** -10, bfloat16: 2 ** -7 };

/** PyTorch's defaults. */
function cutoffFor(who: string, a: Value, { atol = 0, rtol }: Partial<Cutoff>): Cutoff {
  const usual = Math.max(...sizesOf(who, a)) * (EPSILON[a.dtype] ?? 2 ** -23);
  const absolute = checkNumber(who, "atol", atol, 0);
  return { atol: absolute, rtol: checkNumber(who, "rtol", rtol ?? (absolute > 0 ? 0 : usual), 0) };
}

function isAbove(values: Value, { atol, rtol }: Cutoff): Value {
  return gt(values, maximum(mul(slice(values, -1, 0, 1), rtol), atol));
}

export function matrixRank(a: Value, tolerances: Partial<Cutoff>): Value {
  const cutoff = cutoffFor("matrixRank", a, tolerances);
  return sum(isAbove(svdvals(detach(a)), cutoff), -1);
}

/** The pseudoinverse as `left @ right`, in float64, then the rank and the singular values. */
function pseudoinverseParts(a: Value, cutoff: Cutoff): readonly Value[] {
  const { U, S, Vh } = svd(cast(a, "float64"), false);
  const counts = isAbove(S, cutoff);
  return [mul(swapped(Vh), unsqueeze(where(counts, reciprocal(S), 0), -2)), swapped(U), sum(counts, -1), S];
}

/**
 * The gradient of `a` from that of its pseudoinverse `p`, at a constant rank (Golub and Pereyra, 1973). The SVD's own
 * would be infinite where singular values repeat. No product here is a square of the longer side.
 */
function throughPseudoinverse(a: Value, p: Value, grad: Value): Value {
  const [rows, columns] = a.shape.slice(-2);
  if (rows < columns) return swapped(throughPseudoinverse(swapped(a), swapped(p), swapped(grad)));
  const [pT, gradT] = [swapped(p), swapped(grad)];
  const [left, right] = [matmul(gradT, matmul(p, pT)), matmul(pT, matmul(p, gradT))];
  const outside = add(sub(left, matmul(a, matmul(p, left))), sub(right, matmul(right, matmul(p, a))));
  return sub(outside, matmul(pT, matmul(grad, pT)));
}

const pinvOp: Op<readonly [Value], Cutoff> = {
  name: "pinv",
  infer: ([{ dtype, shape, rank }]) => ({ dtype, shape: [...shape.slice(0, -2), shape[rank - 1], shape[rank - 2]] }),
  expand([a], cutoff) {
    const [left, right] = pseudoinverseParts(a, cutoff);
    return cast(matmul(left, right), a.dtype);
  },
  saves: [[0, OUTPUT]],
  gradient: ({ grad, inputs: [a], output }) => [throughPseudoinverse(a, output, grad)],
};

export function pinv(a: Value, tolerances: Partial<Cutoff>): Value {
  return apply(pinvOp, [a], cutoffFor("pinv", a, tolerances));
}

/** Gives the solution, the rank and the singular values. Forming the pseudoinverse first would leave larger residuals. */
const lstsqOp: Op<readonly [Value, Value], Cutoff> = {
  name: "lstsq",
  infer([{ dtype, shape }, b]) {
    const [batch, [rows, columns]] = [shape.slice(0, -2), shape.slice(-2)];
    return [
      { dtype, shape: [...batch, columns, b.shape[b.rank - 1]] },
      { dtype: "int64", shape: batch },
      { dtype, shape: [...batch, Math.min(rows, columns)] },
    ];
  },
  expand([a, b], cutoff) {
    const [left, right, rank, values] = pseudoinverseParts(a, cutoff);
    return [cast(matmul(left, matmul(right, cast(b, "float64"))), a.dtype), rank, cast(values, a.dtype)];
  },
  saves: [[0, 1], [0]],
  gradient({ grad, inputs: [a, b], attrs }) {
    const p = apply(pinvOp, [a], attrs);
    return [() => throughPseudoinverse(a, p, matmul(grad, swapped(b))), () => matmul(swapped(p), grad)];
  },
};

type Fit = Record<"solution" | "residuals" | "rank" | "singularValues", Value>;

export function lstsq(a: Value, b: Value, rcond?: number): Fit {
  const who = "lstsq";
  const [rows, columns] = sizesOf(who, a);
  const isVector = holdsVectors(who, a, b);
  const [matrices, sides] = systemsOf(who, a, isVector ? unsqueeze(b, -1) : b);
  const cutoff = cutoffFor(who, a, { rtol: rcond === undefined ? rcond : checkNumber(who, "rcond", rcond, 0) });
  const [x, rank, values] = applyAll(lstsqOp, [matrices, sides], cutoff);
  const residuals =
    rows > columns
      ? sum(square(sub(matmul(matrices, x), sides)), -2)
      : full(a.backend, { dtype: x.dtype, shape: [0] }, 0);
  return { solution: isVector ? squeeze(x, -1) : x, residuals, rank, singularValues: detach(values) };
}
