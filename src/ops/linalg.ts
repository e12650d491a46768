// Linear algebra on batches of matrices. The factorizations run in JavaScript, in float64.

import { apply, applyAll } from "../core/apply.js";
import { checkChoice } from "../core/arguments.js";
import { promoteTypes } from "../core/dtype.js";
import { fail } from "../core/errors.js";
import type { HostTensor, NumberArray } from "../core/host-array.js";
import { type Op, OUTPUT, outputAt } from "../core/op.js";
import { broadcastShapes, formatShape, numel, range, sameShape } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { add, div, mul, neg, square, sub } from "./arithmetic.js";
import { eq, where } from "./compare.js";
import { cast } from "./copy.js";
import { eye } from "./create.js";
import { checkMatrices, diagEmbed } from "./diagonal.js";
import { decomposeWide, eliminate, type Matrix, substituteBack, transposed } from "./factorize.js";
import { matmul } from "./matmul.js";
import { checkFloat, prod } from "./reduce.js";
import { expand, narrow, reshape, squeeze, transpose, unsqueeze } from "./view.js";

function batchCount({ shape }: HostTensor): number {
  return numel(shape.slice(0, -2));
}

function readMatrix({ shape, data }: HostTensor, index: number): Matrix {
  const [rows, columns] = shape.slice(-2);
  return range(rows).map((row) => {
    const start = (index * rows + row) * columns;
    return new Float64Array((data as NumberArray).subarray(start, start + columns));
  });
}

function writeMatrix({ data }: HostTensor, index: number, matrix: Matrix): void {
  for (const [i, row] of matrix.entries()) (data as NumberArray).set(row, (index * matrix.length + i) * row.length);
}

function checkSquare(who: string, a: Value): Value {
  const { shape } = checkMatrices(who, checkFloat(who, a));
  return shape.at(-1) === shape.at(-2)
    ? a
    : fail("SHAPE", `${who}: the matrices must be square: ${formatShape(shape)}`);
}

function swapped(matrices: Value): Value {
  return transpose(matrices, -1, -2);
}

const detOp: Op<readonly [Value], undefined> = {
  name: "det",
  infer: ([a]) => ({ dtype: a.dtype, shape: a.shape.slice(0, -2) }),
  host([a], [determinants]) {
    for (const i of range(batchCount(a))) {
      determinants.data[i] = eliminate(readMatrix(a, i)).reduce((product, pivot) => product * pivot, 1) + 0;
    }
  },
  saves: [[0]],
  gradient({ grad, inputs: [a] }) {
    // The cofactors, by way of the singular values, since a singular matrix has them too.
    const [u, s, vh] = svd(a, false);
    const others = prod(where(eye(a.backend, "bool", a.shape[a.rank - 1]), 1, unsqueeze(s, -2)), -1);
    const factor = reshape(mul(grad, det(matmul(u, vh))), [...grad.shape, 1, 1]);
    return [mul(factor, matmul(mul(u, unsqueeze(others, -2)), vh))];
  },
};

export function det(a: Value): Value {
  return apply(detOp, [checkSquare("det", a)], undefined);
}

/** Both inputs have the same batch dimensions. */
const solveOp: Op<readonly [Value, Value], { readonly who: string }> = {
  name: "solve",
  infer: ([, b]) => ({ dtype: b.dtype, shape: b.shape }),
  host([a, b], [x], { who }) {
    for (const i of range(batchCount(a))) {
      const [matrix, sides] = [readMatrix(a, i), readMatrix(b, i)];
      if (eliminate(matrix, sides).includes(0)) {
        fail("ARGUMENT", `${who}: ${a.shape.length > 2 ? `matrix ${i} of the batch` : "the matrix"} is singular`);
      }
      substituteBack(matrix, sides);
      writeMatrix(x, i, sides);
    }
  },
  saves: [[0, OUTPUT], [0]],
  gradient({ grad, inputs: [a], output, attrs }) {
    const ofSides = apply(solveOp, [swapped(a), grad], attrs);
    return [() => neg(matmul(ofSides, swapped(output))), ofSides];
  },
};

function solveAs(who: string, a: Value, b: Value): Value {
  if (a.shape.at(-1) !== b.shape.at(-2)) {
    fail("SHAPE", `${who}: the right side ${formatShape(b.shape)} does not fit ${formatShape(a.shape)}`);
  }
  const batch = broadcastShapes(who, a.shape.slice(0, -2), b.shape.slice(0, -2));
  const dtype = promoteTypes(a.dtype, b.dtype);
  const batched = (x: Value): Value => expand(cast(x, dtype), [...batch, ...x.shape.slice(-2)]);
  return apply(solveOp, [batched(a), batched(b)], { who });
}

/** The `x` for which `a @ x = b`. `b` holds vectors if it has one dimension, or the shape of `a` less its last. */
export function solve(a: Value, b: Value): Value {
  checkSquare("solve", a);
  const holdsVectors = checkFloat("solve", b).rank === 1 || sameShape(b.shape, a.shape.slice(0, -1));
  return holdsVectors ? squeeze(solveAs("solve", a, unsqueeze(b, -1)), -1) : solveAs("solve", a, b);
}

export function inverse(a: Value): Value {
  const { backend, dtype, shape, rank } = checkSquare("inverse", a);
  return solveAs("inverse", a, eye(backend, dtype, shape[rank - 1]));
}

/**
 * What the gradient of one set of singular vectors, the columns of `vectors`, adds to the matrix's, before it is
 * multiplied by the other set. See Townsend, "Differentiating the singular value decomposition", 2016.
 */
function throughVectors(vectors: Value, grad: Value, s: Value): Value {
  const [count, values] = [s.shape[s.rank - 1], unsqueeze(s, -2)];
  const [basis, change] = [vectors, grad].map((matrix) => narrow(matrix, -1, 0, count));
  const along = matmul(swapped(basis), change);
  const skew = sub(along, swapped(along));
  const gaps = where(eq(skew, 0), 1, sub(square(values), swapped(square(values))));
  const within = matmul(basis, mul(div(skew, gaps), values));
  return basis.shape.at(-2) === count ? within : add(within, div(sub(change, matmul(basis, along)), values));
}

const svdOp: Op<readonly [Value], { readonly full: boolean }> = {
  name: "svd",
  infer([{ dtype, shape }], { full }) {
    const [rows, columns] = shape.slice(-2);
    const count = Math.min(rows, columns);
    const tails = [[rows, full ? rows : count], [count], [full ? columns : count, columns]];
    return tails.map((tail) => ({ dtype, shape: [...shape.slice(0, -2), ...tail] }));
  },
  host([a], [u, s, vh], { full }) {
    if (!(a.data as NumberArray).every(Number.isFinite)) fail("ARGUMENT", "svd: the matrix has a NaN or an infinity");
    const [rows, columns] = a.shape.slice(-2);
    const isTall = rows > columns;
    for (const i of range(batchCount(a))) {
      const matrix = isTall ? transposed(readMatrix(a, i), columns) : readMatrix(a, i);
      const { left, values, right } = decomposeWide(matrix, Math.max(rows, columns), full);
      writeMatrix(u, i, transposed(isTall ? right : left, rows));
      writeMatrix(s, i, [values]);
      writeMatrix(vh, i, isTall ? left : right);
    }
  },
  saves: [/* @__PURE__ */ [0, 1, 2].map(outputAt)],
  gradient({ grads: [ofU, ofS, ofVh], outputs: [u, s, vh] }) {
    const count = s.shape[s.rank - 1];
    const [left, right] = [narrow(u, -1, 0, count), narrow(vh, -2, 0, count)];
    const parts = [
      ofU && matmul(throughVectors(u, ofU, s), right),
      ofS && matmul(matmul(left, diagEmbed(ofS)), right),
      ofVh && matmul(left, swapped(throughVectors(swapped(vh), swapped(ofVh), s))),
    ];
    return [parts.filter((part) => part !== undefined).reduce((a, b) => add(a, b))];
  },
};

/** `[u, s, vh]`, with `a = u @ diag(s) @ vh` and `s` descending. */
export function svd(a: Value, fullMatrices = true): readonly Value[] {
  const full = checkChoice("svd", "fullMatrices", fullMatrices, [true, false]);
  return applyAll(svdOp, [checkMatrices("svd", checkFloat("svd", a))], { full });
}
