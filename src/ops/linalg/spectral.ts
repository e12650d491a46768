// Singular values, and the eigenvalues of symmetric matrices. The ops give vectors as rows, and none at a width of 0.

import { applyAll } from "../../core/apply.js";
import { checkChoice } from "../../core/arguments.js";
import { outputAt } from "../../core/op.js";
import type { Value } from "../../core/value.js";
import { add, div, mul, square, sub } from "../arithmetic.js";
import { eq, where } from "../compare.js";
import { matmul } from "../matmul.js";
import { narrow, unsqueeze } from "../view.js";
import { isDifferentiated, routineOp, sizesOf, squareSizeOf, swapped } from "./routine.js";

/** Element (i, j) is `(m[i][j] - m[j][i]) / (values[i] - values[j])`. Where the first is 0, the values may be equal. */
function skewOverGaps(m: Value, values: Value): Value {
  const skew = sub(m, swapped(m));
  return div(skew, where(eq(skew, 0), 1, sub(unsqueeze(values, -1), unsqueeze(values, -2))));
}

function total(parts: readonly (Value | undefined)[]): Value {
  return parts.filter((part) => part !== undefined).reduce((a, b) => add(a, b));
}

/**
 * What the gradient of one set of singular vectors adds to the matrix's, before it is multiplied by the other set. See
 * Townsend, "Differentiating the singular value decomposition", 2016.
 */
function throughVectors(basis: Value, grad: Value, s: Value): Value {
  const [count, length] = basis.shape.slice(-2);
  const [change, values] = [narrow(grad, -2, 0, count), unsqueeze(s, -1)];
  const along = matmul(change, swapped(basis));
  const within = matmul(mul(skewOverGaps(along, square(s)), values), basis);
  return length === count ? within : add(within, div(sub(change, matmul(along, basis)), values));
}

/** For no more rows than columns. */
const svdOp = /* @__PURE__ */ routineOp("svd", {
  results: (rows, columns, width) => [[rows], [Math.min(rows, width), rows], [width, columns]],
  saves: [/* @__PURE__ */ [0, 1, 2].map(outputAt)],
  gradient({ grads: [ofS, ofLeft, ofRight], outputs: [s, left, allRight] }) {
    const right = narrow(allRight, -2, 0, s.shape[s.rank - 1]);
    const parts = [
      ofS && matmul(swapped(mul(left, unsqueeze(ofS, -1))), right),
      ofLeft && matmul(swapped(throughVectors(left, ofLeft, s)), right),
      ofRight && matmul(swapped(left), throughVectors(right, ofRight, s)),
    ];
    return [total(parts)];
  },
});

/** `widthOf` says how many of the longer vectors are wanted. */
function decompose(who: string, a: Value, widthOf: (...sizes: number[]) => number): { U: Value; S: Value; Vh: Value } {
  const [rows, columns] = sizesOf(who, a);
  const isTall = rows > columns;
  const [S, short, long] = applyAll(svdOp, [isTall ? swapped(a) : a], { width: widthOf(rows, columns) });
  return { U: swapped(isTall ? long : short), S, Vh: isTall ? short : long };
}

/** `a = U @ diag(S) @ Vh`, with `S` descending. */
export function svd(a: Value, fullMatrices = true): { U: Value; S: Value; Vh: Value } {
  return decompose("svd", a, checkChoice("svd", "fullMatrices", fullMatrices, [true, false]) ? Math.max : Math.min);
}

export function svdvals(a: Value): Value {
  return decompose("svdvals", a, (...sizes) => (isDifferentiated(a) ? Math.min(...sizes) : 0)).S;
}

/** It reads the upper triangle. The gradient is symmetric, as PyTorch's is. */
const eighOp = /* @__PURE__ */ routineOp("eigh", {
  results: (size, _, width) => [[size], [width, size]],
  saves: [/* @__PURE__ */ [0, 1].map(outputAt)],
  gradient({ grads: [ofValues, ofVectors], outputs: [values, vectors] }) {
    const parts = [
      ofValues && mul(vectors, unsqueeze(ofValues, -1)),
      ofVectors && matmul(div(skewOverGaps(matmul(ofVectors, swapped(vectors)), values), 2), vectors),
    ];
    return [matmul(swapped(vectors), total(parts))];
  },
});

export type Triangle = "L" | "U";

function decomposeSymmetric(who: string, a: Value, triangle: Triangle, wantsVectors: boolean): readonly Value[] {
  const size = squareSizeOf(who, a);
  const upper = checkChoice(who, "UPLO", triangle, ["L", "U"]) === "U" ? a : swapped(a);
  return applyAll(eighOp, [upper], { width: wantsVectors || isDifferentiated(a) ? size : 0 });
}

export function eigh(a: Value, triangle: Triangle = "L"): { eigenvalues: Value; eigenvectors: Value } {
  const [eigenvalues, rows] = decomposeSymmetric("eigh", a, triangle, true);
  return { eigenvalues, eigenvectors: swapped(rows) };
}

export function eigvalsh(a: Value, triangle: Triangle = "L"): Value {
  return decomposeSymmetric("eigvalsh", a, triangle, false)[0];
}
