// Dense factorizations on the host, in float64. A matrix is an array of its rows.

import { range } from "../core/shape.js";

export type Matrix = Float64Array[];

/** Jacobi's method converges quadratically; this only bounds the time on input that never settles. */
const MOST_SWEEPS = 60;

export function transposed(matrix: Matrix, columns: number): Matrix {
  return range(columns).map((column) => Float64Array.from(matrix, (row) => row[column]));
}

function dot(a: Float64Array, b: Float64Array): number {
  let sum = 0;
  for (let i = 0; i < a.length; i++) sum += a[i] * b[i];
  return sum;
}

function subtractMultiple(row: Float64Array, factor: number, other: Float64Array, from = 0): void {
  for (let i = from; i < row.length; i++) row[i] -= factor * other[i];
}

/**
 * Gaussian elimination with partial pivoting, in place. `a` becomes upper triangular, and `b` gets the same row
 * operations. Returns the determinant's factors: the pivots, negated at each swap.
 */
export function eliminate(a: Matrix, b?: Matrix): number[] {
  return a.map((_, k) => {
    let best = k;
    for (let i = k + 1; i < a.length; i++) if (!(Math.abs(a[i][k]) <= Math.abs(a[best][k]))) best = i;
    [a[k], a[best]] = [a[best], a[k]];
    if (b) [b[k], b[best]] = [b[best], b[k]];
    const pivot = a[k][k];
    for (let i = k + 1; i < a.length && pivot !== 0; i++) {
      const factor = a[i][k] / pivot;
      subtractMultiple(a[i], factor, a[k], k);
      if (b) subtractMultiple(b[i], factor, b[k]);
    }
    return best === k ? pivot : -pivot;
  });
}

/** Replaces `b` with the solution of `upper @ x = b`. */
export function substituteBack(upper: Matrix, b: Matrix): void {
  for (let k = upper.length - 1; k >= 0; k--) {
    for (let j = k + 1; j < upper.length; j++) subtractMultiple(b[k], upper[k][j], b[j]);
    b[k] = b[k].map((element) => element / upper[k][k]);
  }
}

function unitVector(length: number, place: number): Float64Array {
  return new Float64Array(length).fill(1, place, place + 1);
}

function rotate(a: Float64Array, b: Float64Array, cosine: number, sine: number): void {
  for (let i = 0; i < a.length; i++) {
    const first = a[i];
    a[i] = cosine * first - sine * b[i];
    b[i] = sine * first + cosine * b[i];
  }
}

/** One-sided Jacobi: rotates pairs of `rows`, and the same pairs of `companion`, until `rows` are orthogonal. */
function orthogonalize(rows: Matrix, companion: Matrix, negligible: number): void {
  for (let sweep = 0, rotated = true; rotated && sweep < MOST_SWEEPS; sweep++) {
    rotated = false;
    for (let i = 0; i < rows.length; i++) {
      for (let j = i + 1; j < rows.length; j++) {
        const [first, second, cross] = [dot(rows[i], rows[i]), dot(rows[j], rows[j]), dot(rows[i], rows[j])];
        if (Math.min(first, second) <= negligible ** 2) continue;
        if (Math.abs(cross) <= 4 * Number.EPSILON * Math.sqrt(first * second)) continue;
        const cotangent = (second - first) / (2 * cross);
        const tangent = (cotangent < 0 ? -1 : 1) / (Math.abs(cotangent) + Math.hypot(1, cotangent));
        const cosine = 1 / Math.hypot(1, tangent);
        for (const matrix of [rows, companion]) rotate(matrix[i], matrix[j], cosine, cosine * tangent);
        rotated = true;
      }
    }
  }
}

/** Adds orthonormal rows to `basis` until it has `count`. Each starts from the axis that the basis covers least. */
function completeBasis(basis: Matrix, length: number, count: number): void {
  const covered = new Float64Array(length);
  for (let i = 0; i < count; i++) {
    if (i === basis.length) {
      const row = unitVector(length, covered.indexOf(covered.reduce((a, b) => Math.min(a, b))));
      // Twice, since one pass leaves its own rounding error along the basis.
      for (const other of [...basis, ...basis]) subtractMultiple(row, dot(row, other), other);
      const size = Math.sqrt(dot(row, row));
      basis.push(row.map((element) => element / size));
    }
    for (let j = 0; j < length; j++) covered[j] += basis[i][j] ** 2;
  }
}

export interface Singular {
  /** The singular vectors, one in each row. */
  readonly left: Matrix;
  readonly right: Matrix;
  /** Descending. */
  readonly values: Float64Array;
}

/** For finite elements, and no more rows than `columns`. With `full`, `right` is square. */
export function decomposeWide(matrix: Matrix, columns: number, full: boolean): Singular {
  // Scaled so that no square overflows or vanishes.
  const scale = matrix.reduce((most, row) => row.reduce((a, b) => Math.max(a, Math.abs(b)), most), 0) || 1;
  const rows = matrix.map((row) => row.map((element) => element / scale));
  const left = range(rows.length).map((i) => unitVector(rows.length, i));
  const negligible = Number.EPSILON ** 2;
  orthogonalize(rows, left, negligible);
  const sizes = rows.map((row) => Math.sqrt(dot(row, row)));
  const order = range(rows.length).sort((a, b) => sizes[b] - sizes[a]);
  const right = order.filter((i) => sizes[i] > negligible).map((i) => rows[i].map((element) => element / sizes[i]));
  completeBasis(right, columns, full ? columns : rows.length);
  return { left: order.map((i) => left[i]), right, values: Float64Array.from(order, (i) => sizes[i] * scale) };
}
