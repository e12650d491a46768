// Ops that count values. The size of their results depends on the data, so it is read on the host.

import { checkValue } from "../core/apply.js";
import { checkInteger } from "../core/arguments.js";
import type { DType } from "../core/dtype.js";
import { fail } from "../core/errors.js";
import { formatShape, sameShape } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { sub } from "./arithmetic.js";
import { eq, logicalAnd, ne } from "./compare.js";
import { cast, full } from "./copy.js";
import { asIndices, indexAdd, indexScatter, indexSelect, scatter } from "./indexing.js";
import { padConstant } from "./join.js";
import { maskPositions } from "./masks.js";
import { amax } from "./reduce.js";
import { cumsum } from "./scan.js";
import { sort } from "./sort.js";
import { toNumbers } from "./transfer.js";
import { detach, flatten, narrow, reshape, slice } from "./view.js";

/** How often each of 0, 1, 2... is in `x`, or the sum of its weights. */
export function bincount(x: Value, weights?: Value, minlength = 0): Value {
  const who = "bincount";
  const index = asIndices(who, x);
  if (index.rank !== 1) fail("SHAPE", `${who}: expected a vector, not ${formatShape(x.shape)}`);
  if (weights !== undefined && !sameShape(checkValue(who, weights).shape, x.shape)) {
    fail("SHAPE", `${who}: the weights must be ${formatShape(x.shape)}, not ${formatShape(weights.shape)}`);
  }
  const needed = x.numel === 0 ? 0 : toNumbers(who, amax(index))[0] + 1;
  const shape = [Math.max(needed, checkInteger(who, "minlength", minlength, 0))];
  const bins = (dtype: DType): Value => full(x.backend, { dtype, shape }, 0);
  if (weights === undefined) return indexScatter(who, bins("int64"), 0, index, 1, { reduce: "sum" });
  const dtype = weights.dtype === "float32" ? "float32" : "float64";
  return indexAdd(bins(dtype), 0, index, cast(weights, dtype));
}

/** The runs of equal elements that sorting a vector makes. Each function computes what it gives. */
export interface SortedRuns {
  /** The distinct elements, in ascending order. */
  values(): Value;
  /** The index of each one's first occurrence. */
  firsts(): Value;
  /** For each element, the number of its run. */
  inverse(): Value;
  counts(): Value;
}

/** Each NaN is a run by itself, unless it `joinsNans`. */
export function sortedRuns(who: string, vector: Value, joinsNans = false): SortedRuns {
  const { numel } = vector;
  const [sorted, order] = sort(detach(vector));
  const pairs = Math.max(numel - 1, 0);
  const [before, after] = [0, numel - pairs].map((start) => narrow(sorted, 0, start, pairs));
  const differs = joinsNans ? logicalAnd(ne(before, after), eq(before, before)) : ne(before, after);
  const startsRun = padConstant(differs, [numel - pairs], [0], true);
  const starts = maskPositions(who, startsRun);
  return {
    values: () => indexSelect(sorted, 0, starts),
    firsts: () => indexSelect(order, 0, starts),
    inverse: () => scatter(order, 0, order, sub(cumsum(startsRun, 0), 1)),
    counts: () => sub(slice(padConstant(starts, [0], [1], numel), 0, 1), starts),
  };
}

/** The distinct elements in ascending order. If wanted, where each element of `x` is among them, and how often each occurs. */
export function unique(x: Value, wantsInverse: boolean, wantsCounts: boolean): Value[] {
  const runs = sortedRuns("unique", flatten(checkValue("unique", x)));
  const results = [runs.values()];
  if (wantsInverse) results.push(reshape(runs.inverse(), x.shape));
  if (wantsCounts) results.push(runs.counts());
  return results;
}
