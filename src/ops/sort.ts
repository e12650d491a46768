// Choosing elements by their order. Kernels find the indices; the values, and so their gradients, come from `gather`.

import { apply, checkValue } from "../core/apply.js";
import { checkChoice, checkInteger } from "../core/arguments.js";
import { isFloat } from "../core/dtype.js";
import { fail } from "../core/errors.js";
import type { Op } from "../core/op.js";
import { formatShape, normalizeDim, replaceAt } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { isnan, where } from "./compare.js";
import { clone, fullLike } from "./copy.js";
import { gather } from "./indexing.js";
import { argmax, argmin, widened } from "./reduce.js";
import { narrow, squeeze } from "./view.js";

export type ValueAndIndexPair = [values: Value, indices: Value];

type Places = readonly [first: number, end: number];

interface Ordering {
  readonly dim: number;
  /** Only the first `count` places of the order are found. */
  readonly count: number;
  readonly descending: boolean;
  /** Only these places are read, so a kernel may leave the others unset. */
  readonly needed?: Places;
}

/** Equal elements keep their order, and NaN is greater than any number. */
export const argsortOp: Op<readonly [Value], Ordering> = {
  name: "argsort",
  infer: ([x], { dim, count }) => ({ dtype: "int64", shape: replaceAt(x.shape, dim, count) }),
  flops: ([x]) => x.numel,
};

export function firstInOrder(
  who: string,
  x: Value,
  dim: number,
  descending: boolean,
  count?: number,
  needed?: Places,
): Value {
  const axis = normalizeDim(who, dim, checkValue(who, x).rank);
  const length = x.shape[axis] ?? 1;
  if (count !== undefined && count > length) {
    fail("SHAPE", `${who}: cannot take ${count} elements from dim ${axis} of ${formatShape(x.shape)}`);
  }
  if (x.rank === 0) return fullLike(x, 0, "int64");
  return apply(argsortOp, [widened(x)], { dim: axis, count: count ?? length, descending, needed });
}

export function argsort(x: Value, dim = -1, descending = false): Value {
  return firstInOrder("sort", x, dim, checkChoice("sort", "descending", descending, [true, false]));
}

export function sort(x: Value, dim = -1, descending = false): ValueAndIndexPair {
  const indices = argsort(x, dim, descending);
  return [gather(x, dim, indices), indices];
}

export function topk(x: Value, k: number, dim = -1, largest = true): ValueAndIndexPair {
  checkChoice("topk", "largest", largest, [true, false]);
  const indices = firstInOrder("topk", x, dim, largest, checkInteger("topk", "k", k, 0));
  return [gather(x, dim, indices), indices];
}

/** The one element along `dim` that each of `indices` names. */
export function chosen(who: string, x: Value, dim: number, indices: Value, keepdim: boolean): ValueAndIndexPair {
  const values = gather(x, dim, indices);
  if (checkChoice(who, "keepdim", keepdim, [true, false])) return [values, indices];
  return [squeeze(values, dim), squeeze(indices, dim)];
}

export function max(x: Value, dim: number, keepdim = false): ValueAndIndexPair {
  return chosen("max", x, dim, argmax(x, dim, true), keepdim);
}

export function min(x: Value, dim: number, keepdim = false): ValueAndIndexPair {
  return chosen("min", x, dim, argmin(x, dim, true), keepdim);
}

/** The lower of the middle two, if there are two, and NaN if there is one. */
export function median(x: Value, dim: number, keepdim = false): ValueAndIndexPair {
  const length = x.shape[normalizeDim("median", dim, checkValue("median", x).rank)] ?? 0;
  // `argmax` refuses an empty dimension.
  if (length === 0) return chosen("median", x, dim, argmax(x, dim, true), keepdim);
  const place = (length - 1) >> 1;
  const middle = narrow(firstInOrder("median", x, dim, false, length, [place, place + 1]), dim, place, 1);
  if (!isFloat(x.dtype)) return chosen("median", x, dim, clone(middle), keepdim);
  const greatest = argmax(x, dim, true);
  return chosen("median", x, dim, where(isnan(gather(x, dim, greatest)), greatest, middle), keepdim);
}

/** The `k`-th least element, counted from 1. */
export function kthvalue(x: Value, k: number, dim = -1, keepdim = false): ValueAndIndexPair {
  const least = firstInOrder("kthvalue", x, dim, false, checkInteger("kthvalue", "k", k, 1), [k - 1, k]);
  return chosen("kthvalue", x, dim, x.rank === 0 ? least : narrow(least, dim, k - 1, 1), keepdim);
}
