// How the elements are distributed: quantiles, the commonest element, and histograms. None reads them on the host.

import { checkChoice, checkInteger, checkNumber } from "../core/arguments.js";
import { fail } from "../core/errors.js";
import { Value } from "../core/value.js";
import { add, div, minimum, mul, sub } from "./arithmetic.js";
import { eq, ge, isfinite, isnan, le, logicalAnd, ne, where } from "./compare.js";
import { cast, full, fullLike, scalar } from "./copy.js";
import { gather, indexScatter, indexSelect, scatter } from "./indexing.js";
import { cat } from "./join.js";
import { flip } from "./rearrange.js";
import { amax, amin, argmax, checkFloat, reductionOf, widened } from "./reduce.js";
import { movedim } from "./regroup.js";
import { cumsum } from "./scan.js";
import { chosen, firstInOrder, sort, type ValueAndIndexPair } from "./sort.js";
import { constant } from "./transfer.js";
import { ceil, floor, round } from "./unary.js";
import { detach, flatten, narrow, reshape, slice } from "./view.js";

const INTERPOLATIONS = ["linear", "lower", "higher", "nearest", "midpoint"] as const;

/** What a quantile is when it falls between two elements. */
export type QuantileInterpolation = "linear" | "lower" | "higher" | "nearest" | "midpoint";

function checkSome(who: string, x: Value, length: number | undefined): void {
  if (length === 0) fail("SHAPE", `${who}: there is no element to choose in ${x}`);
}

/** Several shares give the result a first dimension. A NaN makes every quantile of its row NaN. */
export function quantile(
  x: Value,
  q: number | readonly number[] | Value,
  dim?: number,
  keepdim = false,
  interpolation: QuantileInterpolation = "linear",
): Value {
  const who = "quantile";
  checkChoice(who, "interpolation", interpolation, INTERPOLATIONS);
  const { dims } = reductionOf(who, checkFloat(who, x), dim, keepdim);
  const rows = widened(dims.length === x.rank ? flatten(x) : movedim(x, dim as number, -1));
  const length = rows.shape[rows.rank - 1];
  checkSome(who, x, length);
  // Float32 counts exactly only up to 2^24.
  const rankType = length > 2 ** 24 ? "float64" : rows.dtype;
  const listed = q instanceof Value ? [] : [q].flat().map((share) => checkNumber(who, "q", share, 0, 1));
  const shares = q instanceof Value ? q : constant(x.backend, rankType, Array.isArray(q) ? [q.length] : [], listed);
  if (shares.rank > 1) fail("SHAPE", `${who}: q must be a number or a vector, not ${shares}`);

  // Two more places on each side allow for the rounding of a share and of its rank.
  const known = q instanceof Value || listed.length === 0 ? [0, 1] : listed;
  const [least, most] = [Math.min, Math.max].map((pick) =>
    Math.floor(known.reduce((a, b) => pick(a, b)) * (length - 1)),
  );
  const order = firstInOrder(who, rows, -1, false, length, [Math.max(least - 2, 0), Math.min(most + 4, length)]);
  const ranks = mul(cast(flatten(shares), rankType), length - 1);
  const at = (wholeRanks: Value): Value => gather(rows, -1, indexSelect(order, -1, cast(wholeRanks, "int32")));
  // Both are read whatever the interpolation, so that a share outside [0, 1] is an index out of range.
  const [lower, higher] = [at(floor(ranks)), at(ceil(ranks))];
  const between = (weight: Value | number): Value => add(lower, mul(sub(higher, lower), weight));
  const found = {
    linear: () => between(sub(ranks, floor(ranks))),
    lower: () => lower,
    higher: () => higher,
    nearest: () => at(round(ranks)),
    midpoint: () => between(0.5),
  }[interpolation]();
  const reversed = flip(rows, -1);
  // The last NaN, if there is one. ONNX's ArgMax would not have to find it among the numbers themselves.
  const suspect = gather(reversed, -1, argmax(isnan(reversed), -1, true));
  const shape = x.shape.flatMap((size, each) => (!dims.includes(each) ? size : keepdim ? 1 : []));
  const result = movedim(where(isnan(suspect), suspect, found), -1, 0);
  return cast(reshape(result, [...shares.shape, ...shape]), x.dtype);
}

/** The commonest element, or the least of those, and the index of its last occurrence. */
export function mode(x: Value, dim = -1, keepdim = false): ValueAndIndexPair {
  const [sorted, order] = sort(detach(x), dim);
  if (x.rank === 0) return chosen("mode", x, dim, order, keepdim);
  checkSome("mode", x, x.shape.at(dim));
  const before = cat([narrow(sorted, dim, 0, 1), slice(sorted, dim, 0, -1)], dim);
  const runs = minimum(cumsum(ne(sorted, before), dim), (x.shape.at(dim) as number) - 1);
  const lengths = scatter(fullLike(x, 0, "int32"), dim, runs, 1, { reduce: "sum" });
  const end = gather(cumsum(lengths, dim), dim, argmax(lengths, dim, true));
  return chosen("mode", x, dim, gather(order, dim, sub(end, 1)), keepdim);
}

/** Counts in equal bins from `min` to `max`. If those are equal, the elements give them, and must then be finite. */
export function histc(x: Value, bins = 100, min = 0, max = 0): Value {
  const who = "histc";
  const elements = flatten(widened(detach(checkFloat(who, x))));
  const { backend, dtype } = elements;
  checkInteger(who, "bins", bins, 1);
  checkNumber(who, "max", max, checkNumber(who, "min", min));
  if (!Number.isFinite(max - min)) fail("ARGUMENT", `${who}: the range must be finite, not ${min} to ${max}`);
  const [least, most] =
    min === max && x.numel > 0
      ? [amin(elements), amax(elements)]
      : [min, max].map((end) => scalar(backend, dtype, end));
  const margin = cast(eq(least, most), dtype);
  const [low, high] = [sub(least, margin), add(most, margin)];
  const width = sub(high, low);
  const places = minimum(div(mul(sub(elements, low), bins), width), bins - 1);
  // What is outside the range, or NaN, goes to a further bin that is dropped.
  const bin = cast(where(logicalAnd(ge(places, 0), le(elements, high)), places, bins), "int32");
  const counts = indexScatter(who, full(backend, { dtype: "int32", shape: [bins + 1] }, 0), 0, bin, 1, {
    reduce: "sum",
  });
  return where(isfinite(width), cast(narrow(counts, 0, 0, bins), x.dtype), Number.NaN);
}
