// Operators that pick or place elements by index or by mask.

import { fail } from "../../core/errors.js";
import { formatShape, normalizeDim, numel, sameShape } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { add, mul, sub } from "../../ops/arithmetic.js";
import { eq, lt, where } from "../../ops/compare.js";
import { cast } from "../../ops/copy.js";
import { sortedRuns } from "../../ops/counting.js";
import { positions } from "../../ops/create.js";
import { tril, triu } from "../../ops/diagonal.js";
import { gather, indexScatter, indexSelect, type ScatterReduce, scatter } from "../../ops/indexing.js";
import { padConstant } from "../../ops/join.js";
import { nonzero } from "../../ops/masks.js";
import { movedim } from "../../ops/regroup.js";
import { argsort } from "../../ops/sort.js";
import { expand, reshape, select, slice, transpose, unsqueeze } from "../../ops/view.js";
import type { Attributes } from "../attributes.js";
import { type OperatorTable, operator } from "../operator.js";
import { along, checkRank, numberOf } from "./arguments.js";

const WRAPS = { wraps: true };

const REDUCTIONS: Readonly<Record<string, ScatterReduce>> = {
  none: "replace",
  add: "sum",
  mul: "prod",
  max: "amax",
  min: "amin",
};

function scatterOptionsOf(attributes: Attributes): { wraps: boolean; reduce: ScatterReduce } {
  return { ...WRAPS, reduce: REDUCTIONS[attributes.choice("reduction", Object.keys(REDUCTIONS))] };
}

const scatterElements = operator(3, ({ attributes }) => {
  const [axis, options] = [attributes.int("axis", 0), scatterOptionsOf(attributes)];
  return ([x, indices, updates]) => scatter(x, axis, indices, updates, options);
});

/**
 * Turns coordinates, which lie along the last dimension of `indices`, into rows of `x` seen as [rows, ...slice]. The first
 * `batchDims` dimensions of the two go together.
 */
function rowsOf(who: string, x: Value, indices: Value, batchDims: number): { rows: Value; table: Value } {
  const depth = indices.shape[indices.rank - 1];
  const batch = indices.shape.slice(0, batchDims);
  const fits = batchDims >= 0 && batchDims < indices.rank && batchDims + depth <= x.rank;
  if (!fits || !sameShape(batch, x.shape.slice(0, batchDims))) {
    fail("SHAPE", `${who}: indices of ${formatShape(indices.shape)} do not fit data of ${formatShape(x.shape)}`);
  }
  const places = indices.shape.slice(0, -1);
  const items = reshape(
    positions(x.backend, numel(batch)),
    places.map((size, dim) => (dim < batchDims ? size : 1)),
  );
  let rows = expand(items, places);
  for (const [i, size] of x.shape.slice(batchDims, batchDims + depth).entries()) {
    // Looking a coordinate up in 0, 1, 2, ... both wraps it and checks its range.
    rows = add(mul(rows, size), indexSelect(positions(x.backend, size), 0, select(indices, -1, i), WRAPS));
  }
  const sliced = batchDims + depth;
  return { rows, table: reshape(x, [numel(x.shape.slice(0, sliced)), ...x.shape.slice(sliced)]) };
}

/**
 * A vector that sorts and ties as the slices of `x` along its first dimension do. Each turn halves their length, by making
 * one number of the ranks of two neighbours.
 */
function keysOfSlices(x: Value): Value {
  const [count, length] = [x.shape[0], numel(x.shape.slice(1))];
  if (length === 1) return flattened(x);
  const ranks = reshape(sortedRuns("Unique", flattened(x), true).inverse(), [count, length]);
  const paired = padConstant(ranks, [0, 0], [0, length === 0 ? 2 : length % 2]);
  return keysOfSlices(add(mul(slice(paired, 1, 0, null, 2), x.numel), slice(paired, 1, 1, null, 2)));
}

function flattened(x: Value): Value {
  return reshape(x, [x.numel]);
}

export const INDEXING: OperatorTable = {
  Gather: operator(2, ({ attributes }) => {
    const axis = attributes.int("axis", 0);
    return ([x, indices]) => {
      checkRank("Gather", "the data", x, 1, Infinity);
      const index = indices.literal;
      if (index === undefined || indices.rank > 0) return indexSelect(x, axis, indices, WRAPS);
      return select(x, axis, Number(index));
    };
  }),
  GatherElements: operator(2, ({ attributes }) => {
    const axis = attributes.int("axis", 0);
    return ([x, indices]) => gather(x, axis, indices, WRAPS);
  }),
  GatherND: operator(2, ({ attributes }) => {
    const batchDims = attributes.int("batch_dims", 0);
    return ([x, indices]) => {
      const { rows, table } = rowsOf("GatherND", x, indices, batchDims);
      return indexSelect(table, 0, rows);
    };
  }),
  Scatter: scatterElements,
  ScatterElements: scatterElements,
  ScatterND: operator(3, ({ attributes }) => {
    const options = scatterOptionsOf(attributes);
    return ([x, indices, updates]) => {
      const { rows, table } = rowsOf("ScatterND", x, indices, 0);
      return reshape(indexScatter("ScatterND", table, 0, rows, updates, options), x.shape);
    };
  }),

  NonZero: operator(
    1,
    () =>
      ([x]) =>
        transpose(nonzero(x, "NonZero", true), 0, 1),
  ),
  Compress: operator(2, ({ attributes }) => {
    const axis = attributes.optionalInt("axis");
    return ([x, condition]) => {
      checkRank("Compress", "the condition", condition, 1);
      return indexSelect(axis === undefined ? flattened(x) : x, axis ?? 0, flattened(nonzero(condition, "Compress")));
    };
  }),
  Unique: operator(1, ({ attributes, hasOutput }) => {
    const [axis, isSorted] = [attributes.optionalInt("axis"), attributes.flag("sorted", true)];
    return ([input]) => {
      const x = axis === undefined || input.rank === 0 ? flattened(input) : input;
      const runs = sortedRuns("Unique", keysOfSlices(movedim(x, axis ?? 0, 0)), true);
      const order = isSorted ? undefined : argsort(runs.firsts());
      const ordered = (list: Value): Value => (order ? indexSelect(list, 0, order) : list);
      const renumbered = (list: Value): Value => (order ? indexSelect(argsort(order), 0, list) : list);
      const firsts = ordered(runs.firsts());
      const inverse = hasOutput(2) ? renumbered(runs.inverse()) : undefined;
      return [indexSelect(x, axis ?? 0, firsts), firsts, inverse, ordered(runs.counts())];
    };
  }),
  OneHot: operator(3, ({ attributes, backend }) => {
    const axis = attributes.int("axis", -1);
    return ([indices, depth, values]) => {
      if (!sameShape(values.shape, [2])) fail("SHAPE", `OneHot: values must be [off, on], not ${values}`);
      const count = Math.trunc(numberOf("OneHot", "depth", depth));
      const dim = normalizeDim("OneHot", axis, indices.rank + 1);
      const classes = unsqueeze(cast(indices, "int64"), dim);
      const wrapped = where(lt(classes, 0), add(classes, count), classes);
      const isHot = eq(wrapped, along(positions(backend, count), dim, classes.shape));
      return where(isHot, select(values, 0, 1), select(values, 0, 0));
    };
  }),
  Trilu: operator([1, 2], ({ attributes }) => {
    const triangle = attributes.flag("upper", true) ? triu : tril;
    return ([x, k]) => triangle(x, k && numberOf("Trilu", "k", k));
  }),
  ReverseSequence: operator(2, ({ attributes, backend }) => {
    const [batchAxis, timeAxis] = [attributes.int("batch_axis", 1), attributes.int("time_axis", 0)];
    if (batchAxis + timeAxis !== 1 || batchAxis * timeAxis !== 0) {
      fail("FORMAT", "ReverseSequence: batch_axis and time_axis must be 0 and 1, in either order");
    }
    return ([x, lengths]) => {
      checkRank("ReverseSequence", "the input", x, 2, Infinity);
      const times = along(positions(backend, x.shape[timeAxis]), timeAxis, x.shape);
      const ends = along(lengths, batchAxis, x.shape);
      return gather(x, timeAxis, expand(where(lt(times, ends), sub(sub(ends, 1), times), times), x.shape));
    };
  }),
};
