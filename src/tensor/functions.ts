// The functions that are not also methods.

import { checkOptions } from "../core/arguments.js";
import * as compare from "../ops/compare.js";
import * as contraction from "../ops/einsum.js";
import * as join from "../ops/join.js";
import * as linalg from "../ops/linalg.js";
import * as masks from "../ops/masks.js";
import * as rearrange from "../ops/rearrange.js";
import * as regroup from "../ops/regroup.js";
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
  return call("solve", linalg.solve, a, b);
}

/** `a = U @ diag(S) @ Vh` with `S` descending, as `torch.linalg.svd` gives it. By default `U` and `Vh` are square. */
export function svd(a: Tensor, options?: { fullMatrices?: boolean }): { U: Tensor; S: Tensor; Vh: Tensor } {
  const [U, S, Vh] = call("svd", linalg.svd, a, checkOptions("svd", options, ["fullMatrices"]).fullMatrices);
  return { U, S, Vh };
}
