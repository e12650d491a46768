import { fail } from "../../core/errors.js";
import { formatShape, sameShape } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { add, mul } from "../../ops/arithmetic.js";
import { cast } from "../../ops/copy.js";
import { einsum } from "../../ops/einsum.js";
import { det } from "../../ops/linalg/determinant.js";
import { biasedMatmul, matmul } from "../../ops/matmul.js";
import { transpose } from "../../ops/view.js";
import { direct, type OnnxNode, type OperatorTable, operator, VARIADIC } from "../operator.js";
import { checkRank } from "./arguments.js";

export function scaled(x: Value, factor: number): Value {
  return factor === 1 ? x : mul(x, factor);
}

export function gemmOf({ attributes, opset }: OnnxNode): (inputs: Value[]) => Value {
  if (opset < 7) attributes.ignore("broadcast");
  const [alpha, beta] = [attributes.float("alpha", 1), attributes.float("beta", 1)];
  const [transA, transB] = [attributes.flag("transA"), attributes.flag("transB")];
  return ([a, b, c]) => {
    checkRank("Gemm", "A", a, 2);
    checkRank("Gemm", "B", b, 2);
    const [left, right] = [transA ? transpose(a, 0, 1) : a, transB ? transpose(b, 0, 1) : b];
    const isBias = alpha === 1 && beta === 1 && c?.rank === 1 && c.shape[0] === right.shape[1];
    if (isBias && left.shape[1] === right.shape[0]) return biasedMatmul(left, right, c);
    const product = scaled(matmul(left, right), alpha);
    const result = c && beta !== 0 ? add(product, scaled(c, beta)) : product;
    if (!sameShape(result.shape, product.shape)) {
      fail("SHAPE", `Gemm: C of ${formatShape(c.shape)} does not broadcast to ${formatShape(product.shape)}`);
    }
    return cast(result, a.dtype);
  };
}

export const LINEAR: OperatorTable = {
  MatMul: direct(2, matmul),
  Gemm: operator([2, 3], gemmOf),
  Einsum: operator(VARIADIC, ({ attributes }) => {
    const equation = attributes.string("equation");
    return (operands) => cast(einsum(equation, operands), operands[0].dtype);
  }),
  Det: direct(1, det),
};
