import { checkOptions } from "../core/arguments.js";
import type { Scalar } from "../core/dtype.js";
import { type CovOptions, corrcoef, cov } from "../ops/covariance.js";
import { diag, diagEmbed, diagonal, fillDiagonal, trace, tril, triu } from "../ops/diagonal.js";
import { bmm, cross, dot, mm, mv, outer } from "../ops/einsum.js";
import { det } from "../ops/linalg/determinant.js";
import { inverse } from "../ops/linalg/solve.js";
import { matmul } from "../ops/matmul.js";
import type { Tensor } from "../tensor.js";
import { IndexingMethods } from "./indexing-methods.js";
import { type DimAnd, named } from "./methods.js";

/** 0 is the main diagonal, and positive numbers are above it. */
type Diagonal = [diagonal?: number] | [options: { diagonal?: number }];
type Offset = [offset?: number] | [options: { offset?: number }];
type Plane =
  [offset?: number, dim1?: number, dim2?: number] | [options: { offset?: number; dim1?: number; dim2?: number }];

/** Products of vectors and matrices, and their parts. */
export abstract class MatrixMethods extends IndexingMethods {
  /** The matrix product by NumPy's rules: leading dimensions broadcast, and a vector counts as a row or a column. */
  matmul(other: Tensor): Tensor {
    return this.derive("matmul", matmul, other);
  }

  /** {@link matmul} of exactly two matrices. */
  mm(other: Tensor): Tensor {
    return this.derive("mm", mm, other);
  }

  /** {@link matmul} of two batches of matrices. */
  bmm(other: Tensor): Tensor {
    return this.derive("bmm", bmm, other);
  }

  /** {@link matmul} of a matrix and a vector. */
  mv(vector: Tensor): Tensor {
    return this.derive("mv", mv, vector);
  }

  /** The inner product of two vectors. */
  dot(other: Tensor): Tensor {
    return this.derive("dot", dot, other);
  }

  /** The matrix of the products of two vectors' elements. */
  outer(other: Tensor): Tensor {
    return this.derive("outer", outer, other);
  }

  /** The cross product along `dim`, by default the last. */
  cross(other: Tensor, ...args: DimAnd<object>): Tensor {
    return this.derive("cross", cross, other, named("cross", args, ["dim"]).dim);
  }

  /** The determinant of each matrix. */
  det(): Tensor {
    return this.derive("det", det);
  }

  /** The inverse of each matrix. A singular one is an error. */
  inverse(): Tensor {
    return this.derive("inverse", inverse);
  }

  /** The sum of a matrix's main diagonal. */
  trace(): Tensor {
    return this.derive("trace", trace);
  }

  /** Each matrix with zeros above a diagonal. */
  tril(...args: Diagonal): Tensor {
    return this.derive("tril", tril, named("tril", args, ["diagonal"]).diagonal);
  }

  /** {@link tril}, in place. */
  tril_(...args: Diagonal): this {
    return this.update("tril_", tril, named("tril_", args, ["diagonal"]).diagonal);
  }

  /** Each matrix with zeros below a diagonal. */
  triu(...args: Diagonal): Tensor {
    return this.derive("triu", triu, named("triu", args, ["diagonal"]).diagonal);
  }

  /** {@link triu}, in place. */
  triu_(...args: Diagonal): this {
    return this.update("triu_", triu, named("triu_", args, ["diagonal"]).diagonal);
  }

  /** The matrix that has this vector on a diagonal, or a diagonal of this matrix. */
  diag(...args: Diagonal): Tensor {
    return this.derive("diag", diag, named("diag", args, ["diagonal"]).diagonal);
  }

  /** A copy of a diagonal of the matrices in `dim1` and `dim2` (by default 0 and 1), as the last dimension. */
  diagonal(...args: Plane): Tensor {
    const { offset, dim1, dim2 } = named("diagonal", args, ["offset", "dim1", "dim2"]);
    return this.derive("diagonal", diagonal, offset, dim1, dim2);
  }

  /**
   * Sets the main diagonal of a matrix, or of a tensor whose sizes are all equal. With `wrap`, the diagonal of a tall
   * matrix starts again below each square.
   */
  fillDiagonal_(value: Scalar, options?: { wrap?: boolean }): this {
    return this.update("fillDiagonal_", fillDiagonal, value, checkOptions("fillDiagonal_", options, ["wrap"]).wrap);
  }

  /** Square matrices that have the last dimension on a diagonal. */
  diagEmbed(...args: Offset): Tensor {
    return this.derive("diagEmbed", diagEmbed, named("diagEmbed", args, ["offset"]).offset);
  }

  /** The covariances of the rows of [variables, observations]. A vector gives its variance. */
  cov(options?: CovOptions<Tensor>): Tensor {
    return this.derive("cov", cov, checkOptions("cov", options, ["correction", "fweights", "aweights"]));
  }

  /** Pearson's correlations of the rows of [variables, observations]. */
  corrcoef(): Tensor {
    return this.derive("corrcoef", corrcoef);
  }
}
