import { apply, checkValue } from "../core/apply.js";
import { isHalf } from "../core/dtype.js";
import { fail } from "../core/errors.js";
import { broadcastStrides, contiguousStrides } from "../core/layout.js";
import type { Op } from "../core/op.js";
import { broadcastShapes, formatShape, numel, type Shape } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { cast } from "./copy.js";
import { checkEpilogue, checkFactorTypes, type EpilogueAttrs, type ProductInputs } from "./epilogue.js";
import { biasedProduct, hostMultiplyAdd } from "./product.js";
import { checkData, expandMatrix, type MatrixForm } from "./stored/form.js";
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

export interface StoredProductAttrs extends MatrixForm, EpilogueAttrs {
  /** The input must keep 16 bits. Otherwise a kernel may round each 32 of its floats to 8 bits, as llama.cpp does. */
  readonly precise?: boolean;
}

/** Float32 [..., depth] times the transpose of a stored matrix, then the epilogue. */
export const storedLinearOp: Op<ProductInputs, StoredProductAttrs> = {
  name: "storedLinear",
  infer(inputs, attrs) {
    const [x, data] = inputs;
    const { rows, depth } = attrs;
    checkData("storedLinear", data, attrs);
    if (x.dtype !== "float32") fail("DTYPE", `storedLinear: the input must be float32, not ${x.dtype}`);
    if (x.shape.at(-1) !== depth) fail("SHAPE", `storedLinear: inner sizes differ: ${x} @ [${depth}, ${rows}]`);
    const shape = [...x.shape.slice(0, -1), rows];
    checkEpilogue("storedLinear", inputs, attrs, shape, rows);
    return { dtype: "float32", shape };
  },
  expand: ([x, data, , bias], form) => linear(x, expandMatrix(data, form), bias),
  flops: (_, [output], { depth }) => 2 * output.numel * depth,
};

/** The matrix product by NumPy's rules: leading dimensions broadcast, and a vector counts as one row or one column. */
export function matmul(a: Value, b: Value): Value {
  checkInnerSizes(checkValue("matmul", a), checkValue("matmul", b));
  if (b.rank === 1) return squeeze(matmul(a, unsqueeze(b, 1)), -1);
  if (a.rank === 1) return squeeze(matmul(unsqueeze(a, 0), b), -2);
  return multiply("matmul", a, b);
}

/** `a @ b + bias`, for `b` of [in, out]. */
export function biasedMatmul(a: Value, b: Value, bias: Value): Value {
  if (a.rank === 1) return squeeze(biasedMatmul(unsqueeze(a, 0), b, bias), 0);
  return multiply("matmul", a, b, bias);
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
  return multiply("linear", x, transposed(weight), bias);
}

function multiply(who: string, a: Value, b: Value, bias?: Value): Value {
  // A 16-bit weight that lies as a layer's does is read in place, and not widened first.
  const isHalfWeight = isHalf(b.dtype) && b.rank === 2 && b.strides[0] === 1 && b.strides[1] === b.shape[0];
  const isAlike = a.dtype === b.dtype && (bias === undefined || checkValue(who, bias).dtype === b.dtype);
  if (!isHalfWeight || !isAlike)
    return biasedProduct(who, [a, b, bias], -1, (all) => apply(matmulOp, all, NO_ACTIVATION));
  const inputs = [cast(a, "float32"), transposed(b), undefined, bias && cast(bias, "float32")] as const;
  return cast(apply(storedLinearOp, inputs, { rows: b.shape[1], depth: b.shape[0] }), a.dtype);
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
