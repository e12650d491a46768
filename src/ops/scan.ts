// Running sums and products. Floats are accumulated in float64 and integers in 64 bits.

import { apply, checkValue } from "../core/apply.js";
import { stridesLike } from "../core/layout.js";
import type { Op } from "../core/op.js";
import { normalizeDim } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { div, mul } from "./arithmetic.js";
import { eq, where } from "./compare.js";
import { cast } from "./copy.js";
import { flip } from "./rearrange.js";
import { totalType, widened } from "./reduce.js";
import { reshape } from "./view.js";

export type ScanOp = Op<readonly [Value], { readonly dim: number }>;

const infer: ScanOp["infer"] = ([x]) => ({ dtype: totalType(x.dtype), shape: x.shape, strides: stridesLike(x) });

/** The sum of each element and all after it. */
function sumFromEnd(x: Value, dim: number): Value {
  return flip(cumsum(flip(x, dim), dim), dim);
}

export const cumsumOp: ScanOp = {
  name: "cumsum",
  infer,
  gradient: ({ grad, attrs: { dim } }) => [sumFromEnd(grad, dim)],
};

export const cumprodOp: ScanOp = {
  name: "cumprod",
  infer,
  saves: [[0]],
  gradient({ grad, inputs: [x], attrs: { dim } }) {
    // An element's gradient comes from the products in which it is the only zero, if it is one, or that have none.
    const isZero = eq(x, 0);
    const zeros = cumsum(isZero, dim);
    const factors = where(isZero, 1, x);
    const weighted = mul(grad, cumprod(factors, dim));
    const [noZero, oneZero] = [0, 1].map((count) => sumFromEnd(where(eq(zeros, count), weighted, 0), dim));
    return [where(isZero, where(eq(zeros, 1), oneZero, 0), div(noZero, factors))];
  },
};

function scan(op: ScanOp, x: Value, dim: number): Value {
  const axis = normalizeDim(op.name, dim, checkValue(op.name, x).rank);
  if (x.rank === 0) return reshape(scan(op, reshape(x, [1]), 0), []);
  return cast(apply(op, [widened(x)], { dim: axis }), totalType(x.dtype));
}

export function cumsum(x: Value, dim: number): Value {
  return scan(cumsumOp, x, dim);
}

export function cumprod(x: Value, dim: number): Value {
  return scan(cumprodOp, x, dim);
}
