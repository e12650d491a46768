// Cholesky, LU and QR.

import { apply, applyAll } from "../../core/apply.js";
import { checkChoice } from "../../core/arguments.js";
import { fail } from "../../core/errors.js";
import { OUTPUT, outputAt } from "../../core/op.js";
import type { Value } from "../../core/value.js";
import { add, div, sub } from "../arithmetic.js";
import { full, zerosLike } from "../copy.js";
import { eye } from "../create.js";
import { tril, triu } from "../diagonal.js";
import { cat } from "../join.js";
import { matmul } from "../matmul.js";
import { detach, narrow } from "../view.js";
import { isDifferentiated, routineOp, sizesOf, squareSizeOf, swapped } from "./routine.js";
import { solveTriangular, solveTriangularFromRight } from "./solve.js";

/** The symmetric matrix that has the lower triangle of `m`. */
function mirrored(m: Value): Value {
  return add(tril(m), swapped(tril(m, -1)));
}

/** The first `count` rows or columns, and the rest. */
function parted(m: Value, dim: number, count: number): [Value, Value] {
  return [narrow(m, dim, 0, count), narrow(m, dim, count, m.shape[m.rank + dim] - count)];
}

/** Gives the upper factor, from the upper triangle. The gradient is symmetric, as PyTorch's is. */
const choleskyOp = /* @__PURE__ */ routineOp("cholesky", {
  results: (size) => [[size, size]],
  saves: [[OUTPUT]],
  gradient({ grad, output: u }) {
    const middle = div(mirrored(matmul(u, swapped(grad))), 2);
    return [solveTriangularFromRight(swapped(u), solveTriangular(u, middle, true), false)];
  },
});

export function cholesky(a: Value, upper = false): Value {
  squareSizeOf("cholesky", a);
  const oriented = checkChoice("cholesky", "upper", upper, [true, false]) ? (m: Value) => m : swapped;
  return oriented(apply(choleskyOp, [oriented(a)], {}));
}

/** The gradient of a matrix, with its rows in pivot order, from that of its `factors`: U, with L below the diagonal. */
function throughLu(factors: Value, grad: Value): Value {
  const [rows, columns] = factors.shape.slice(-2);
  const overL = (square: Value, m: Value): Value => solveTriangular(swapped(square), m, true, true);
  const overU = (square: Value, m: Value): Value => solveTriangularFromRight(swapped(square), m, false);
  if (rows === columns) {
    const [ofL, ofU] = [tril(grad, -1), triu(grad)];
    const lower = add(ofL, tril(matmul(swapped(tril(factors, -1)), ofL), -1));
    return overU(factors, overL(factors, add(lower, triu(matmul(ofU, swapped(triu(factors)))))));
  }
  // What lies beyond the square is a triangular solve with one of its factors.
  const isWide = rows < columns;
  const dim = isWide ? -1 : -2;
  const [[square, rest], [ofSquare, ofRest]] = [factors, grad].map((m) => parted(m, dim, Math.min(rows, columns)));
  const beyond = (isWide ? overL : overU)(square, ofRest);
  const bySolve = isWide ? tril(matmul(beyond, swapped(rest)), -1) : triu(matmul(swapped(rest), beyond));
  return cat([throughLu(square, sub(ofSquare, bySolve)), beyond], dim);
}

/** Gives both factors in one matrix, and the permutation that puts the rows in pivot order. */
const luOp = /* @__PURE__ */ routineOp("lu", {
  results: (rows, columns) => [
    [rows, columns],
    [rows, rows],
  ],
  saves: [/* @__PURE__ */ [0, 1].map(outputAt)],
  gradient: ({ grad, outputs: [factors, order] }) => [matmul(swapped(detach(order)), throughLu(factors, grad))],
});

export function lu(a: Value): { P: Value; L: Value; U: Value } {
  const [rows, columns] = sizesOf("lu", a);
  const count = Math.min(rows, columns);
  const [factors, order] = applyAll(luOp, [a], {});
  return {
    P: swapped(detach(order)),
    L: add(tril(narrow(factors, -1, 0, count), -1), eye(a.backend, a.dtype, rows, count)),
    U: triu(narrow(factors, -2, 0, count)),
  };
}

/** The gradient of `q @ r`, from those of its factors. */
function throughQr(q: Value, r: Value, ofQ: Value, ofR: Value): Value {
  const [count, columns] = r.shape.slice(-2);
  if (count > columns) fail("AUTOGRAD", 'qr: a tall matrix has no gradient in the mode "complete"; use "reduced"');
  if (count === columns) {
    const middle = mirrored(sub(matmul(r, swapped(ofR)), matmul(swapped(ofQ), q)));
    return solveTriangularFromRight(swapped(r), add(ofQ, matmul(q, middle)), false);
  }
  // The columns beyond the square are `q` transposed, times those of the matrix.
  const [[square, rest], [ofSquare, ofRest]] = [r, ofR].map((m) => parted(m, -1, count));
  const ofAllQ = add(ofQ, matmul(q, matmul(rest, swapped(ofRest))));
  return cat([throughQr(q, square, ofAllQ, ofSquare), matmul(q, ofRest)], -1);
}

/** Takes the transpose, and gives those of R and Q. At a width of 0 it leaves Q out. */
const qrOp = /* @__PURE__ */ routineOp("qr", {
  results: (rows, columns, width) => [
    [rows, width || Math.min(rows, columns)],
    [width, columns],
  ],
  saves: [/* @__PURE__ */ [0, 1].map(outputAt)],
  gradient: ({ grad: ofR, grads: [, ofQ], outputs: [r, q] }) => [
    swapped(throughQr(swapped(q), swapped(r), swapped(ofQ ?? zerosLike(q)), swapped(ofR))),
  ],
});

export type QrMode = "reduced" | "complete" | "r";

export function qr(a: Value, mode: QrMode = "reduced"): { Q: Value; R: Value } {
  const [rows, columns] = sizesOf("qr", a);
  checkChoice("qr", "mode", mode, ["reduced", "complete", "r"]);
  const needsQ = mode !== "r" || isDifferentiated(a);
  const width = mode === "complete" ? rows : needsQ ? Math.min(rows, columns) : 0;
  const [R, Q] = applyAll(qrOp, [swapped(a)], { width }).map(swapped);
  return { Q: mode === "r" ? full(a.backend, { dtype: a.dtype, shape: [0] }, 0) : Q, R };
}
