// The norms of torch.linalg.

import { checkChoice, checkNumber } from "../../core/arguments.js";
import { describe, fail } from "../../core/errors.js";
import { formatShape, normalizeDims } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { amax, amin, checkFloat, type Dims, sum } from "../reduce.js";
import { movedim } from "../regroup.js";
import { norm as pNorm } from "../statistics.js";
import { abs } from "../unary.js";
import { reshape } from "../view.js";
import { sizesOf } from "./routine.js";
import { svdvals } from "./spectral.js";

export type NormOrder = number | "fro" | "nuc";

export function vectorNorm(x: Value, ord: NormOrder = 2, dims?: Dims, keepdim = false): Value {
  return pNorm(checkFloat("vectorNorm", x), checkNumber("vectorNorm", "ord", ord), dims, keepdim);
}

function normOfLastTwo(a: Value, ord: NormOrder): Value {
  if (ord === "fro") return pNorm(a, 2, [-2, -1]);
  if (ord === "nuc") return sum(svdvals(a), -1);
  const sizes = Math.abs(ord) === 2 ? svdvals(a) : sum(abs(a), Math.abs(ord) === 1 ? -2 : -1);
  // The greatest of no sizes is 0, as their sum is.
  return (ord < 0 ? amin : sizes.numel > 0 ? amax : sum)(sizes, -1);
}

export function matrixNorm(a: Value, ord: NormOrder = "fro", dims: Dims = [-2, -1], keepdim = false): Value {
  const who = "matrixNorm";
  sizesOf(who, a);
  checkChoice(who, "ord", ord, ["fro", "nuc", 1, -1, 2, -2, Infinity, -Infinity]);
  const plane = normalizeDims(who, dims, a.rank);
  if (plane.length !== 2) fail("ARGUMENT", `${who}: dim must name two dimensions, not ${describe(dims)}`);
  const norms = normOfLastTwo(movedim(a, plane, [-2, -1]), ord);
  const kept = a.shape.map((size, dim) => (plane.includes(dim) ? 1 : size));
  return checkChoice(who, "keepdim", keepdim, [true, false]) ? reshape(norms, kept) : norms;
}

/** A matrix norm over two dimensions, and a vector norm over one. With no order and no dimensions, of all elements. */
export function norm(a: Value, ord?: NormOrder, dims?: Dims, keepdim = false): Value {
  const { rank, shape } = checkFloat("norm", a);
  const count = dims === undefined ? rank : normalizeDims("norm", dims, rank).length;
  if (ord === undefined || (count === 1 && typeof ord === "number")) return vectorNorm(a, ord, dims, keepdim);
  if (count === 2) return matrixNorm(a, ord, dims, keepdim);
  return fail(
    "SHAPE",
    `norm: there is no order ${describe(ord)} over ${count} of the dimensions ${formatShape(shape)}`,
  );
}
