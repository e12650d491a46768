// Running sums and products, and differences. Floats are accumulated in float64 and integers in 64 bits.

import { apply, checkValue } from "../core/apply.js";
import { checkInteger } from "../core/arguments.js";
import { stridesLike } from "../core/layout.js";
import type { Op } from "../core/op.js";
import { normalizeDim } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { add, div, mul, sub } from "./arithmetic.js";
import { eq, ne, where } from "./compare.js";
import { cast } from "./copy.js";
import { factorsOf } from "./factors.js";
import { cat } from "./join.js";
import { apartFrom, flip } from "./rearrange.js";
import { totalType, widened } from "./reduce.js";
import { existingDim, reshape, slice } from "./view.js";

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
    // As `productWithout`, summed over the products that an element is in, by how many zeros those have.
    const own = factorsOf(x);
    const [count, zeros] = [own.count, own.zeros].map((part) => cumsum(part, dim));
    const weighted = mul(grad, cumprod(own.nonzero, dim));
    const total = (zeroCount: number, terms = weighted): Value =>
      sumFromEnd(where(eq(count, zeroCount), terms, 0), dim);
    const ofNonzero = div(add(total(0), total(1, mul(weighted, zeros))), own.nonzero);
    const ofZero = add(total(1), sub(total(2, mul(weighted, zeros)), mul(total(2), own.zeros)));
    return [where(eq(x, 0), ofZero, ofNonzero)];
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

/** Each element less the one before it, `n` times over. Booleans tell where they differ. */
export function diff(x: Value, n = 1, dim = -1, prepend?: Value, append?: Value): Value {
  const axis = existingDim("diff", x, dim);
  if (checkInteger("diff", "n", n, 0) === 0) return apartFrom(x, x);
  const parts = [prepend, x, append].filter((part) => part !== undefined);
  let y = parts.length > 1 ? cat(parts, axis) : x;
  const subtract = y.dtype === "bool" ? ne : sub;
  for (let i = 0; i < n && y.shape[axis] > 0; i++) y = subtract(slice(y, axis, 1), slice(y, axis, 0, -1));
  return y;
}
