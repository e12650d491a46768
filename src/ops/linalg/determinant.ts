import { apply, applyAll } from "../../core/apply.js";
import type { Value } from "../../core/value.js";
import { mul } from "../arithmetic.js";
import { where } from "../compare.js";
import { eye } from "../create.js";
import { matmul } from "../matmul.js";
import { prod } from "../reduce.js";
import { detach, reshape, unsqueeze } from "../view.js";
import { routineOp, squareSizeOf, swapped } from "./routine.js";
import { inverse } from "./solve.js";
import { svd } from "./spectral.js";

function forEachMatrix(numbers: Value): Value {
  return reshape(numbers, [...numbers.shape, 1, 1]);
}

const detOp = /* @__PURE__ */ routineOp("det", {
  results: () => [[]],
  saves: [[0]],
  gradient({ grad, inputs: [a] }) {
    // The cofactors, by way of the singular values, since a singular matrix has them too.
    const { U, S, Vh } = svd(a, false);
    const others = prod(where(eye(a.backend, "bool", a.shape[a.rank - 1]), 1, unsqueeze(S, -2)), -1);
    const factor = forEachMatrix(mul(grad, det(matmul(U, Vh))));
    return [mul(factor, matmul(mul(U, unsqueeze(others, -2)), Vh))];
  },
});

export function det(a: Value): Value {
  squareSizeOf("det", a);
  return apply(detOp, [a], {});
}

const slogdetOp = /* @__PURE__ */ routineOp("slogdet", {
  results: () => [[], []],
  saves: [[0]],
  gradient: ({ grads: [, ofLog], inputs: [a] }) => [ofLog && mul(forEachMatrix(ofLog), swapped(inverse(a)))],
});

export function slogdet(a: Value): { sign: Value; logabsdet: Value } {
  squareSizeOf("slogdet", a);
  const [sign, logabsdet] = applyAll(slogdetOp, [a], {});
  return { sign: detach(sign), logabsdet };
}
