import { apply, checkValue } from "../core/apply.js";
import { fail } from "../core/errors.js";
import { broadcastStrides, contiguousStrides } from "../core/layout.js";
import type { Op } from "../core/op.js";
import { broadcastShapes, formatShape, numel, type Shape } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { checkEpilogue, checkFactorTypes, type EpilogueAttrs, type ProductInputs } from "./epilogue.js";
import { biasedProduct, hostMultiplyAdd } from "./product.js";
import { reshape, squeeze, transpose, unsqueeze } from "./view.js";

const NO_ACTIVATION: EpilogueAttrs = {};

/** [..., M, K] @ [..., K, N], with the leading dimensions broadcast, then the epilogue. The result is row-major. */
export const matmulOp: Op<ProductInputs, EpilogueAttrs> = {
  name: "matmul",
  infer(inputs, attrs) {
    const [a, b] = inputs;
    checkFactorTypes("matmul", a, b);
    checkInnerSizes(a, b);
    const columns = b.shape[b.rank - 1];
    const batch = b.rank === 2 ? a.shape.slice(0, -2) : batchShape(a.shape, b.shape);
    const shape = [...batch, a.shape[a.rank - 2], columns];
    checkEpilogue("matmul", inputs, attrs, shape, columns);
    return { dtype: a.dtype, shape };
  },
  host([a, b], [output]) {
    const multiplyAdd = hostMultiplyAdd(output.dtype, output.data, a.data, b.data);
    const batch = output.shape.slice(0, -2);
    const [rows, depth] = a.shape.slice(-2);
    const columns = output.shape[batch.length + 1];
    for (let item = 0; item < numel(batch); item++) {
      const firstRowOfA = matrixIndex(item, batch, a.shape) * rows;
      const firstRowOfB = matrixIndex(item, batch, b.shape) * depth;
      for (let row = 0; row < rows; row++) {
        const sums = (item * rows + row) * columns;
        for (let k = 0; k < depth; k++) {
          const left = (firstRowOfA + row) * depth + k;
          const right = (firstRowOfB + k) * columns;
          for (let column = 0; column < columns; column++) multiplyAdd(sums + column, left, right + column);
        }
      }
    }
  },
  saves: [[1], [0]],
  gradient: ({ grad, inputs: [a, b] }) => [
    () => matmul(grad, transposed(b)),
    () => rightGradient(a, b, grad),
    undefined,
    grad,
  ],
  flops: ([a], [output]) => 2 * output.numel * a.shape[a.rank - 1],
};

/** The matrix product by NumPy's rules: leading dimensions broadcast, and a vector counts as one row or one column. */
export function matmul(a: Value, b: Value): Value {
  checkInnerSizes(checkValue("matmul", a), checkValue("matmul", b));
  if (b.rank === 1) return squeeze(matmul(a, unsqueeze(b, 1)), -1);
  if (a.rank === 1) return squeeze(matmul(unsqueeze(a, 0), b), -2);
  return biasedProduct("matmul", [a, b, undefined], -1, multiply);
}

/** `a @ b + bias`, for `b` of [in, out]. */
export function biasedMatmul(a: Value, b: Value, bias: Value): Value {
  if (a.rank === 1) return squeeze(biasedMatmul(unsqueeze(a, 0), b, bias), 0);
  return biasedProduct("matmul", [a, b, bias], -1, multiply);
}

/** `x @ weight.T + bias`, for `x` of [..., in] and `weight` of [out, in]. */
export function linear(x: Value, weight: Value, bias?: Value): Value {
  checkValue("linear", x);
  checkValue("linear", weight);
  if (weight.rank !== 2 || x.shape.at(-1) !== weight.shape[1]) {
    const shapes = `${formatShape(x.shape)} and ${formatShape(weight.shape)}`;
    fail("SHAPE", `linear: the input must be [..., in] and the weight [out, in], not ${shapes}`);
  }
  if (x.rank === 1) return squeeze(linear(unsqueeze(x, 0), weight, bias), 0);
  return biasedProduct("linear", [x, transposed(weight), bias], -1, multiply);
}

function multiply(inputs: ProductInputs): Value {
  return apply(matmulOp, inputs, NO_ACTIVATION);
}

function transposed(matrices: Value): Value {
  return transpose(matrices, -2, -1);
}

function checkInnerSizes(a: Value, b: Value): void {
  const [left, right] = [a.shape.at(-1), b.shape[Math.max(b.rank - 2, 0)]];
  if (left === right && left !== undefined) return;
  const shapes = `${formatShape(a.shape)} @ ${formatShape(b.shape)}`;
  if (a.rank === 0 || b.rank === 0) fail("SHAPE", `matmul: a scalar is not a matrix or a vector: ${shapes}`);
  fail("SHAPE", `matmul: inner sizes differ: ${shapes} (${left} is not ${right})`);
}

function batchShape(a: Shape, b: Shape): Shape {
  return broadcastShapes("matmul, in the batch dimensions", a.slice(0, -2), b.slice(0, -2));
}

/** Which matrix of a row-major operand of `shape` goes into matrix `item` of the result. */
function matrixIndex(item: number, batch: Shape, shape: Shape): number {
  const own = shape.slice(0, -2);
  const strides = broadcastStrides({ shape: own, strides: contiguousStrides(own), offset: 0 }, batch);
  const places = contiguousStrides(batch);
  return batch.reduce((index, size, dim) => index + (Math.floor(item / places[dim]) % size) * strides[dim], 0);
}

function rightGradient(a: Value, b: Value, grad: Value): Value {
  // For a weight that all items share, one deep product also does the sum over the batch.
  const [left, right] = b.rank === 2 ? [asRows(a), asRows(grad)] : [a, grad];
  // The gradient lies in memory as `b` does, so that a layer's weight needs no transposing copy.
  const columnMajor = b.strides[b.rank - 2] < b.strides[b.rank - 1];
  return columnMajor ? transposed(matmul(transposed(right), left)) : matmul(transposed(left), right);
}

function asRows(x: Value): Value {
  return x.rank === 2 ? x : reshape(x, [numel(x.shape.slice(0, -1)), x.shape[x.rank - 1]]);
}
