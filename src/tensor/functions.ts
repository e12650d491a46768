// The functions that are not also methods.

import { checkChoice, checkOptions } from "../core/arguments.js";
import type { Scalar } from "../core/dtype.js";
import { fail } from "../core/errors.js";
import type { Value } from "../core/value.js";
import * as compare from "../ops/compare.js";
import { cast } from "../ops/copy.js";
import * as distance from "../ops/distance.js";
import * as contraction from "../ops/einsum.js";
import { gather } from "../ops/indexing.js";
import * as join from "../ops/join.js";
import * as systems from "../ops/linalg/solve.js";
import * as spectral from "../ops/linalg/spectral.js";
import * as masks from "../ops/masks.js";
import * as rearrange from "../ops/rearrange.js";
import * as regroup from "../ops/regroup.js";
import * as search from "../ops/search.js";
import { call, type Tensor } from "../tensor.js";
import { type DimAnd, named, type Operand } from "./methods.js";

/** Joins tensors along `dim`, by default 0. Their other sizes must match. */
export function cat(tensors: readonly Tensor[], ...args: DimAnd<object>): Tensor {
  return call("cat", join.cat, tensors, named("cat", args, ["dim"]).dim);
}

/** Joins tensors of one shape along a new dimension at `dim`, by default 0. */
export function stack(tensors: readonly Tensor[], ...args: DimAnd<object>): Tensor {
  return call("stack", join.stack, tensors, named("stack", args, ["dim"]).dim);
}

/** `whenTrue` where the bool `condition` holds, and `otherwise` elsewhere. All three broadcast. */
export function where(condition: Tensor, whenTrue: Operand, otherwise: Operand): Tensor {
  return call("where", compare.where, condition, whenTrue, otherwise);
}

/** Views of each vector, repeated along the dimensions of the others. With `indexing: "xy"` the first two swap. */
export function meshgrid(vectors: readonly Tensor[], options?: { indexing?: "ij" | "xy" }): Tensor[] {
  return call("meshgrid", regroup.meshgrid, vectors, checkOptions("meshgrid", options, ["indexing"]).indexing);
}

/** int64 [...shape, numClasses], with a 1 at each index. By default there is one more class than the greatest index. */
export function oneHot(indices: Tensor, ...args: [numClasses?: number] | [options: { numClasses?: number }]): Tensor {
  return call("oneHot", masks.oneHot, indices, named("oneHot", args, ["numClasses"]).numClasses);
}

interface BucketOptions {
  /** Puts a value after the elements that equal it, and not before. */
  right?: boolean;
  /** Gives int32, and not int64. */
  outInt32?: boolean;
}

function placesIn(
  who: string,
  sorted: Value,
  values: Value | Scalar,
  { right = false, outInt32 = false }: BucketOptions,
): Value {
  const places = search.countBelow(who, sorted, values, checkChoice(who, "right", right, [true, false]));
  return cast(places, checkChoice(who, "outInt32", outInt32, [true, false]) ? "int32" : "int64");
}

/**
 * Where each of `values` would go in the ascending last dimension of `sorted`, which is a vector or has a row for each
 * row of `values`. `side: "right"` is `right: true`. `sorter` holds the indices that sort a tensor which is not yet sorted.
 */
export function searchsorted(
  sorted: Tensor,
  values: Operand,
  options?: BucketOptions & { side?: "left" | "right"; sorter?: Tensor },
): Tensor {
  const who = "searchsorted";
  const { side, sorter, ...rest } = checkOptions(who, options, ["right", "side", "outInt32", "sorter"]);
  if (checkChoice(who, "side", side, [undefined, "left", "right"]) === "left" && rest.right) {
    fail("ARGUMENT", `${who}: side is "left", but right is true`);
  }
  const find = (rows: Value, sought: Value | Scalar, order: Value | undefined): Value =>
    placesIn(who, order ? gather(rows, -1, order) : rows, sought, { ...rest, right: side === "right" || rest.right });
  return call(who, find, sorted, values, sorter);
}

/** For each element, how many of the ascending `boundaries` are below it, or with `right` not above it. */
export function bucketize(input: Operand, boundaries: Tensor, options?: BucketOptions): Tensor {
  const who = "bucketize";
  const settings = checkOptions(who, options, ["right", "outInt32"]);
  const find = (x: Value | Scalar, edges: Value): Value =>
    edges?.rank > 1
      ? fail("SHAPE", `${who}: the boundaries must be a vector, not ${edges}`)
      : placesIn(who, edges, x, settings);
  return call(who, find, input, boundaries);
}

/** Whether each of `elements` is among `testElements`, or with `invert` is not. */
export function isin(elements: Operand, testElements: Operand, options?: { invert?: boolean }): Tensor {
  const { invert = false } = checkOptions("isin", options, ["invert"]);
  checkChoice("isin", "invert", invert, [true, false]);
  const find = (x: Value | Scalar, candidates: Value | Scalar): Value =>
    invert ? compare.logicalNot(search.isin(x, candidates)) : search.isin(x, candidates);
  return call("isin", find, elements, testElements);
}

type DistanceOptions = { computeMode?: distance.ComputeMode };

/** The `p`-norm (2) of each row of `x1` [..., P, M] less each row of `x2` [..., R, M], as [..., P, R]. */
export function cdist(
  x1: Tensor,
  x2: Tensor,
  ...args: [p?: number, options?: DistanceOptions] | [options: DistanceOptions & { p?: number }]
): Tensor {
  const { p, computeMode } = named("cdist", args, ["p"], ["computeMode"]);
  return call("cdist", distance.cdist, x1, x2, p, computeMode);
}

/** Moves channels into space: [..., C * r * r, H, W] becomes [..., C, H * r, W * r]. */
export function pixelShuffle(x: Tensor, r: number): Tensor {
  return call("pixelShuffle", rearrange.pixelShuffle, x, r);
}

/** The inverse of {@link pixelShuffle}. */
export function pixelUnshuffle(x: Tensor, r: number): Tensor {
  return call("pixelUnshuffle", rearrange.pixelUnshuffle, x, r);
}

/** Sums of products in Einstein's notation, such as `einsum("bij,bjk->bik", a, b)`. Operands join from left to right. */
export function einsum(equation: string, ...operands: Tensor[] | [operands: readonly Tensor[]]): Tensor {
  return call("einsum", contraction.einsum, equation, operands.flat());
}

type Contracted = contraction.ContractedDims;

/** Sums products over the last `dims` dimensions of `a` and the first of `b`, by default 2, or over two lists of them. */
export function tensordot(
  a: Tensor,
  b: Tensor,
  ...args: [dims?: Contracted] | [options: { dims?: Contracted }]
): Tensor {
  return call("tensordot", contraction.tensordot, a, b, named("tensordot", args, ["dims"]).dims);
}

/** The `x` for which `a @ x = b`, as `torch.linalg.solve` gives it. A singular `a` is an error. */
export function solve(a: Tensor, b: Tensor): Tensor {
  return call("solve", systems.solve, a, b);
}

/** `a = U @ diag(S) @ Vh` with `S` descending, as `torch.linalg.svd` gives it. By default `U` and `Vh` are square. */
export function svd(a: Tensor, options?: { fullMatrices?: boolean }): { U: Tensor; S: Tensor; Vh: Tensor } {
  return call("svd", spectral.svd, a, checkOptions("svd", options, ["fullMatrices"]).fullMatrices);
}
