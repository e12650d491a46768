// Diagonals and triangles of matrices.

import { checkValue } from "../core/apply.js";
import { checkChoice, checkInteger } from "../core/arguments.js";
import type { Scalar } from "../core/dtype.js";
import { fail } from "../core/errors.js";
import { formatShape, normalizeDims, range } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { remainder } from "./arithmetic.js";
import { eq, ge, le, logicalAnd, where } from "./compare.js";
import { full } from "./copy.js";
import { columnsAndDiagonal, positions, sequence } from "./create.js";
import { elementOf, indexScatter, indexSelect } from "./indexing.js";
import { sum } from "./reduce.js";
import { permute, reshape } from "./view.js";

export function checkMatrices(who: string, x: Value): Value {
  if (checkValue(who, x).rank >= 2) return x;
  return fail("SHAPE", `${who}: expected a matrix or a batch of them, not ${formatShape(x.shape)}`);
}

function triangle(who: string, keeps: typeof le, x: Value, diagonal: number): Value {
  const [rows, columns] = checkMatrices(who, x).shape.slice(-2);
  const offset = checkInteger(who, "diagonal", diagonal);
  return where(keeps(...columnsAndDiagonal(x.backend, rows, columns, offset)), x, false);
}

export function tril(x: Value, diagonal = 0): Value {
  return triangle("tril", le, x, diagonal);
}

export function triu(x: Value, diagonal = 0): Value {
  return triangle("triu", ge, x, diagonal);
}

/**
 * `x` with `element` wherever all its indices are equal. With `wrap`, the diagonal of a tall matrix starts again after
 * each time that it leaves the matrix and skips a row.
 */
export function fillDiagonal(x: Value, element: Scalar, wrap = false): Value {
  const who = "fillDiagonal_";
  const { backend, rank, shape } = checkValue(who, x);
  if (rank < 2 || (rank > 2 && shape.some((size) => size !== shape[0]))) {
    fail("SHAPE", `${who}: expected a matrix, or more dimensions of one size, not ${formatShape(shape)}`);
  }
  const [rows, ...others] = shape.map((size, dim) => positions(backend, size, rank - dim));
  const places = checkChoice(who, "wrap", wrap, [true, false]) ? remainder(rows, shape[1] + 1) : rows;
  const isOnDiagonal = others.map((other) => eq(places, other)).reduce((a, b) => logicalAnd(a, b));
  return where(isOnDiagonal, elementOf(who, x, element), x);
}

/** Where a diagonal is in a flattened matrix. */
function diagonalPositions(who: string, x: Value, rows: number, columns: number, offset: number): Value {
  const [row, column] = [Math.max(-offset, 0), Math.max(offset, 0)];
  const length = Math.max(Math.min(rows - row, columns - column), 0);
  return sequence(who, x.backend, "int32", length, (i) => (row + i) * columns + column + i);
}

/** A copy of a diagonal of the matrices in `dim1` and `dim2`, as the last dimension. */
export function diagonal(x: Value, offset = 0, dim1 = 0, dim2 = 1): Value {
  const { rank, shape } = checkMatrices("diagonal", x);
  const dims = normalizeDims("diagonal", [dim1, dim2], rank);
  const others = range(rank).filter((dim) => !dims.includes(dim));
  const [rows, columns] = dims.map((dim) => shape[dim]);
  const flat = reshape(permute(x, [...others, ...dims]), [...others.map((dim) => shape[dim]), rows * columns]);
  const places = diagonalPositions("diagonal", x, rows, columns, checkInteger("diagonal", "offset", offset));
  return indexSelect(flat, -1, places);
}

/** Square matrices that have the last dimension of `x` on a diagonal. */
export function diagEmbed(x: Value, offset = 0): Value {
  const who = "diagEmbed";
  if (checkValue(who, x).rank === 0) fail("SHAPE", `${who}: expected a vector or a batch of them, not a scalar`);
  const batch = x.shape.slice(0, -1);
  const size = x.shape[x.rank - 1] + Math.abs(checkInteger(who, "offset", offset));
  const blank = full(x.backend, { dtype: x.dtype, shape: [...batch, size * size] }, 0);
  return reshape(indexScatter(who, blank, -1, diagonalPositions(who, x, size, size, offset), x), [
    ...batch,
    size,
    size,
  ]);
}

/** The matrix with this vector on a diagonal, or a diagonal of this matrix. */
export function diag(x: Value, offset = 0): Value {
  const { rank, shape } = checkValue("diag", x);
  if (rank !== 1 && rank !== 2) fail("SHAPE", `diag: expected a vector or a matrix, not ${formatShape(shape)}`);
  return rank === 1 ? diagEmbed(x, offset) : diagonal(x, offset);
}

export function trace(x: Value): Value {
  if (checkValue("trace", x).rank !== 2) fail("SHAPE", `trace: expected a matrix, not ${formatShape(x.shape)}`);
  return sum(diagonal(x));
}
