// Sums, means and maxima of groups of a table's rows.

import { checkValue } from "../core/apply.js";
import { fail } from "../core/errors.js";
import { checkedIn } from "../core/mode.js";
import { formatShape, sameShape } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { clamp, div, mul, sub } from "./arithmetic.js";
import { eq, gt, lt, where } from "./compare.js";
import { cast, full } from "./copy.js";
import { positions } from "./create.js";
import { asIndices, embedding, indexScatter } from "./indexing.js";
import { padConstant } from "./join.js";
import { amax, checkFloat, mean, sum, widened } from "./reduce.js";
import { cumsum } from "./scan.js";
import { expand, flatten, narrow, unsqueeze } from "./view.js";

export type BagMode = "sum" | "mean" | "max";

interface Bagging {
  readonly mode: BagMode;
  readonly includeLastOffset: boolean;
  /** Not negative. */
  readonly paddingIdx: number | undefined;
  readonly perSampleWeights: Value | undefined;
}

const WHO = "embeddingBag";

/** How often each of 0 to `size - 1` is in `places`. */
function tally(places: Value, size: number): Value {
  return indexScatter(WHO, full(places.backend, { dtype: "int32", shape: [size] }, 0), 0, places, 1, { reduce: "sum" });
}

/** The bag of each of `count` ids. Offsets that break the rules become an index of -1, which a kernel refuses. */
function bagsFrom(offsets: Value, count: number): Value {
  return checkedIn(`the offsets of ${WHO}, which must start at 0 and ascend to at most ${count}`, () => {
    const descends = lt(offsets, narrow(padConstant(offsets, [1], [0]), 0, 0, offsets.numel));
    const startsLate = gt(narrow(offsets, 0, 0, 1), 0);
    const starts = tally(where(startsLate, -1, where(descends, -1, offsets)), count + 1);
    return sub(cumsum(narrow(starts, 0, 0, count), 0), 1);
  });
}

/** Each row of `ids` [B, L] is a bag, or else each run of `ids` [N] that starts at one of `offsets`. */
export function embeddingBag(input: Value, weight: Value, offsets: Value | undefined, bagging: Bagging): Value {
  const { mode, includeLastOffset, paddingIdx, perSampleWeights: scales } = bagging;
  const ids = asIndices(WHO, input);
  const { backend, dtype } = checkFloat(WHO, weight);
  const starts = offsets && asIndices(WHO, offsets);
  if (starts ? ids.rank !== 1 || starts.rank !== 1 || starts.numel === 0 : ids.rank !== 2) {
    const given = `${formatShape(ids.shape)} and ${starts ? formatShape(starts.shape) : "none"}`;
    fail("SHAPE", `${WHO}: expected ids of [B, L] and no offsets, or ids of [N] and offsets of [B], not ${given}`);
  }
  if (scales && mode !== "sum") fail("ARGUMENT", `${WHO}: perSampleWeights need mode "sum", not "${mode}"`);
  if (scales && !sameShape(checkValue(WHO, scales).shape, ids.shape)) {
    fail("SHAPE", `${WHO}: perSampleWeights must be ${formatShape(ids.shape)}, not ${formatShape(scales.shape)}`);
  }
  const found = widened(embedding(ids, weight));
  const rows = scales ? mul(found, unsqueeze(cast(scales, found.dtype), -1)) : found;
  if (!starts && paddingIdx === undefined && ids.numel > 0) return cast({ sum, mean, max: amax }[mode](rows, 1), dtype);

  const count = starts ? starts.numel - Number(includeLastOffset) : ids.shape[0];
  const own = starts ? bagsFrom(starts, ids.numel) : expand(positions(backend, count, 2), ids.shape);
  // Padding, and what comes after a last offset, goes to a further bag that is dropped.
  const bags = flatten(paddingIdx === undefined ? own : where(eq(ids, paddingIdx), count, own));
  const [reduce, start] = mode === "max" ? (["amax", -Infinity] as const) : (["sum", 0] as const);
  const empty = full(backend, { dtype: rows.dtype, shape: [count + 1, weight.shape[1]] }, start);
  const totals = indexScatter(WHO, empty, 0, bags, flatten(rows, 0, -2), { reduce });
  const sizes = (): Value => unsqueeze(tally(bags, count + 1), 1);
  const results =
    mode === "sum" ? totals : mode === "mean" ? div(totals, clamp(sizes(), 1)) : where(gt(sizes(), 0), totals, 0);
  return cast(narrow(results, 0, 0, count), dtype);
}
