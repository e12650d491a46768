// `lanewise/linalg`: torch.linalg. Every function takes a matrix, or a batch of them in the last two dimensions.

import { checkChoice, checkOptions } from "../core/arguments.js";
import * as determinant from "../ops/linalg/determinant.js";
import * as leastSquares from "../ops/linalg/least-squares.js";
import * as norms from "../ops/linalg/norms.js";
import * as systems from "../ops/linalg/solve.js";
import * as spectral from "../ops/linalg/spectral.js";
import * as factors from "../ops/linalg/triangular-factors.js";
import { named } from "../tensor/methods.js";
import { call, type Tensor } from "../tensor.js";

export { det } from "../tensor/function-forms.js";
export { solve, svd } from "../tensor/functions.js";

/**
 * The lower triangular `L` for which `a = L @ Lᵀ`, or with `upper` its transpose. It reads only that triangle of `a`. A
 * matrix that is not positive definite is an error.
 */
export function cholesky(a: Tensor, options?: { upper?: boolean }): Tensor {
  return call("cholesky", factors.cholesky, a, checkOptions("cholesky", options, ["upper"]).upper);
}

/**
 * `a = Q @ R`, where the columns of `Q` are orthonormal and `R` is upper triangular. In the mode "complete" `Q` is
 * square, and in "r" it is empty. The default is "reduced".
 */
export function qr(a: Tensor, options?: { mode?: "reduced" | "complete" | "r" }): { Q: Tensor; R: Tensor } {
  return call("qr", factors.qr, a, checkOptions("qr", options, ["mode"]).mode);
}

/** `a = P @ L @ U`, by partial pivoting: a permutation, a lower triangle with ones on its diagonal, and an upper one. */
export function lu(a: Tensor): { P: Tensor; L: Tensor; U: Tensor } {
  return call("lu", factors.lu, a);
}

/**
 * The ascending eigenvalues of a symmetric matrix, and an eigenvector in each column. It reads only the triangle that
 * `UPLO` names, by default the lower.
 */
export function eigh(a: Tensor, options?: { UPLO?: "L" | "U" }): { eigenvalues: Tensor; eigenvectors: Tensor } {
  return call("eigh", spectral.eigh, a, checkOptions("eigh", options, ["UPLO"]).UPLO);
}

/** The eigenvalues of {@link eigh} alone, which take less time. */
export function eigvalsh(a: Tensor, options?: { UPLO?: "L" | "U" }): Tensor {
  return call("eigvalsh", spectral.eigvalsh, a, checkOptions("eigvalsh", options, ["UPLO"]).UPLO);
}

/** The singular values of {@link svd} alone, which take less time. */
export function svdvals(a: Tensor): Tensor {
  return call("svdvals", spectral.svdvals, a);
}

/**
 * The `x` for which `a @ x = b`, or with `left: false` for which `x @ a = b`. It reads only the triangle of `a` that
 * `upper` names, and with `unitriangular` takes its diagonal to be ones. A zero there gives infinities or NaN.
 */
export function solveTriangular(
  a: Tensor,
  b: Tensor,
  options: { upper: boolean; left?: boolean; unitriangular?: boolean },
): Tensor {
  const who = "solveTriangular";
  const { upper, left = true, unitriangular = false } = checkOptions(who, options, ["upper", "left", "unitriangular"]);
  const flag = (name: string, value: unknown): boolean => checkChoice(who, name, value, [true, false]);
  const solver = flag("left", left) ? systems.solveTriangular : systems.solveTriangularFromRight;
  return call(who, solver, a, b, flag("upper", upper), flag("unitriangular", unitriangular));
}

/** What {@link lstsq} gives. */
export interface LeastSquares {
  /** Of all that fit best, the one of the least norm. */
  solution: Tensor;
  /** For each right side, the sum of the squares of `a @ solution - b`. It is empty unless `a` is tall. */
  residuals: Tensor;
  rank: Tensor;
  /** Those of `a`. They have no gradient here; {@link svdvals} gives one. */
  singularValues: Tensor;
}

/** The `x` that brings `a @ x` nearest to `b`, at any shape and rank. `rcond` is the `rtol` of {@link RankOptions}. */
export function lstsq(a: Tensor, b: Tensor, options?: { rcond?: number }): LeastSquares {
  return call("lstsq", leastSquares.lstsq, a, b, checkOptions("lstsq", options, ["rcond"]).rcond);
}

/** The inverse. A singular matrix is an error. */
export function inv(a: Tensor): Tensor {
  return call("inv", systems.inverse, a);
}

/** A singular value counts as zero unless it is above both tolerances. */
export interface RankOptions {
  /** By default 0. */
  atol?: number;
  /** As a share of the largest. By default the dtype's epsilon times the longer side, or 0 if `atol` is positive. */
  rtol?: number;
}

/** The Moore-Penrose pseudoinverse. */
export function pinv(a: Tensor, options?: RankOptions): Tensor {
  return call("pinv", leastSquares.pinv, a, checkOptions("pinv", options, ["atol", "rtol"]));
}

/** How many singular values are not zero, as int64. */
export function matrixRank(a: Tensor, options?: RankOptions): Tensor {
  return call("matrixRank", leastSquares.matrixRank, a, checkOptions("matrixRank", options, ["atol", "rtol"]));
}

/** The determinant's sign and the logarithm of its size, which does not overflow. A singular matrix gives 0 and -Infinity. */
export function slogdet(a: Tensor): { sign: Tensor; logabsdet: Tensor } {
  return call("slogdet", determinant.slogdet, a);
}

/** Which norm to take, and over which dimensions. */
export interface NormOptions<Order = number | "fro" | "nuc"> {
  ord?: Order;
  dim?: number | readonly number[];
  keepdim?: boolean;
}

type NormArgs<Order = number | "fro" | "nuc"> =
  | [ord?: Order, dim?: number | readonly number[], options?: { keepdim?: boolean }]
  | [ord: Order, options: Omit<NormOptions, "ord">]
  | [options: NormOptions<Order>];

function normBy(who: string, op: typeof norms.norm, x: Tensor, args: NormArgs): Tensor {
  const { ord, dim, keepdim } = named(who, args, ["ord", "dim"], ["keepdim"]);
  return call(who, op, x, ord, dim, keepdim);
}

/** The `ord`-norm, by default 2, of the elements along `dim`, by default all. */
export function vectorNorm(x: Tensor, ...args: NormArgs<number>): Tensor {
  return normBy("vectorNorm", norms.vectorNorm, x, args);
}

/** A norm of the matrices in `dim`, by default the last two. `ord` is "fro", the default, "nuc", ±1, ±2 or ±Infinity. */
export function matrixNorm(a: Tensor, ...args: NormArgs): Tensor {
  return normBy("matrixNorm", norms.matrixNorm, a, args);
}

/** {@link matrixNorm} over two dimensions, and {@link vectorNorm} over one. With no `ord`, the 2-norm of the elements. */
export function norm(a: Tensor, ...args: NormArgs): Tensor {
  return normBy("norm", norms.norm, a, args);
}
