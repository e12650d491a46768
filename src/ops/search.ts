// Finding elements among sorted ones.

import { apply, checkValue } from "../core/apply.js";
import { fail } from "../core/errors.js";
import { framed } from "../core/frame.js";
import type { Op } from "../core/op.js";
import { formatShape, sameShape } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { add, minimum } from "./arithmetic.js";
import { eq, isnan, le, lt, where } from "./compare.js";
import { cast, full, fullLike } from "./copy.js";
import { promote, type ValueOrScalar } from "./elementwise.js";
import { gather, indexSelect } from "./indexing.js";
import { sort } from "./sort.js";
import { detach, flatten } from "./view.js";

export const countBelowOp: Op<readonly [Value, Value], { readonly right: boolean }> = {
  name: "searchsorted",
  infer: ([, { shape }]) => ({ dtype: "int32", shape }),
  // All are sought at once, by a bisection whose steps are elementwise ops.
  expand([rows, keys], { right }) {
    const length = rows.shape[rows.rank - 1];
    // Float32 is the fastest dtype, and counts exactly up to 2^24.
    let last = full(keys.backend, { dtype: length <= 2 ** 24 ? "float32" : "int32", shape: keys.shape }, -1);
    for (let step = 2 ** (31 - Math.clz32(length)); step >= 1; step /= 2) {
      last = framed(() => {
        const probe = add(minimum(last, length - 1 - step), step);
        const places = cast(probe, "int32");
        const found = rows.rank > 1 ? gather(rows, -1, places) : indexSelect(rows, 0, places);
        return where((right ? le : lt)(found, keys), probe, last);
      });
    }
    return cast(where(isnan(keys), length, add(last, 1)), "int32");
  },
};

/**
 * int32: how many of `sorted` are below each of `sought`, or with `right` not above it. NaN sorts last. `sorted` is a
 * vector, or has a row for each row of `sought`.
 */
export function countBelow(who: string, sorted: Value, sought: ValueOrScalar, right: boolean): Value {
  const [rows, keys] = promote(who, [checkValue(who, sorted), sought]).map(detach);
  const isBatch = rows.rank > 1;
  if (rows.rank === 0 || (isBatch && !sameShape(rows.shape.slice(0, -1), keys.shape.slice(0, -1)))) {
    const shapes = `${formatShape(rows.shape)} and ${formatShape(keys.shape)}`;
    fail(
      "SHAPE",
      `${who}: the sorted tensor must be a vector, or differ from the values only in its last size: ${shapes}`,
    );
  }
  return apply(countBelowOp, [rows, keys], { right });
}

/** Whether each of `elements` is among `candidates`. */
export function isin(elements: ValueOrScalar, candidates: ValueOrScalar): Value {
  const [keys, others] = promote("isin", [elements, candidates]).map(detach);
  if (others.numel === 0) return fullLike(keys, false, "bool");
  const [sorted] = sort(flatten(others));
  return eq(indexSelect(sorted, 0, minimum(countBelow("isin", sorted, keys, false), sorted.numel - 1)), keys);
}
