// NumPy's `x[...]`, for reading and writing. Slices and integers make a view, and tensors then pick from that.

import { checkInteger } from "../core/arguments.js";
import { describe, fail } from "../core/errors.js";
import { broadcastShapes, formatShape, numel, range, type Shape, sameShape } from "../core/shape.js";
import { Value } from "../core/value.js";
import { add, mul } from "./arithmetic.js";
import { assign, update } from "./assign.js";
import { where } from "./compare.js";
import { cast } from "./copy.js";
import { positions } from "./create.js";
import type { ValueOrScalar } from "./elementwise.js";
import { asIndices, elementOf, indexScatter, indexSelect } from "./indexing.js";
import { maskPositions } from "./masks.js";
import { flip } from "./rearrange.js";
import { movedim } from "./regroup.js";
import { expand, flatten, reshape, select, slice, unsqueeze } from "./view.js";

/** An integer, a slice such as "1:5:2", "...", null for a new dimension, or a tensor of integers or booleans. */
export type ValueSubscript = number | string | null | Value;

/** What is left to do once the subscripts that make a view are applied. */
interface Selection {
  /** In the order of the result, with the dimensions from `start` up to `end` still to be picked from. */
  readonly view: Value;
  readonly start: number;
  readonly end: number;
  readonly pickers: readonly Value[];
  /** The result's dimensions that run backwards, which no view can. Those after the picked ones count from the end. */
  readonly reversed: readonly number[];
}

const SLICE = /^(-?\d+)?:(-?\d+)?(?::(-?\d+)?)?$/;

function isMask(subscript: ValueSubscript): boolean {
  return subscript instanceof Value && subscript.dtype === "bool";
}

function dimsTaken(subscript: ValueSubscript): number {
  if (isMask(subscript)) return (subscript as Value).rank;
  return subscript === null || subscript === "..." ? 0 : 1;
}

/** The elements that a slice names, in ascending order, and whether it names them in the other. */
function sliceBy(who: string, x: Value, dim: number, text: ValueSubscript): [Value, boolean] {
  const parts = typeof text === "string" && SLICE.exec(text.replace(/\s*(:|^|$)\s*/g, "$1"));
  if (!parts) {
    const kinds = 'an integer, a slice such as "1:5:2", "...", null, a list or a tensor';
    fail("ARGUMENT", `${who}: each subscript is ${kinds}, not ${describe(text)}`);
  }
  const [from, to, step = 1] = parts.slice(1).map((part) => (part ? Number(part) : undefined));
  if (step === 0) fail("ARGUMENT", `${who}: the step of ${describe(text)} must not be 0`);
  if (step > 0) return [slice(x, dim, from, to, step), false];
  const size = x.shape[dim];
  const place = (bound: number): number => Math.min(Math.max(bound < 0 ? bound + size : bound, -1), size - 1);
  const last = place(from ?? size);
  const count = Math.ceil((place(to ?? -Infinity) - last) / step);
  return [count > 0 ? slice(x, dim, last + (count - 1) * step, last + 1, -step) : slice(x, dim, 0, 0), true];
}

function selectionOf(who: string, x: Value, subscripts: readonly ValueSubscript[]): Selection {
  const spare = subscripts.reduce((left: number, subscript) => left - dimsTaken(subscript), x.rank);
  if (spare < 0) fail("INDEX", `${who}: ${x.rank - spare} dimensions are indexed, but the tensor is ${x}`);
  if (subscripts.indexOf("...") !== subscripts.lastIndexOf("...")) fail("ARGUMENT", `${who}: "..." may come only once`);
  const pickers: Value[] = [];
  const [picked, backwards]: number[][] = [[], []];
  /** For each integer and tensor, its place among the subscripts and its dimension in the view. */
  const advanced: [place: number, dim: number][] = [];
  let [view, dim] = [x, 0];
  for (const [place, subscript] of subscripts.entries()) {
    if (typeof subscript === "number" || subscript instanceof Value) advanced.push([place, dim]);
    if (subscript === "...") dim += spare;
    else if (subscript === null) view = unsqueeze(view, dim++);
    else if (typeof subscript === "number") view = select(view, dim, checkInteger(who, "a subscript", subscript));
    else if (subscript instanceof Value) {
      let picker = isMask(subscript) ? subscript : asIndices(who, subscript);
      if (isMask(picker) && picker.rank === 0) [view, picker] = [unsqueeze(view, dim), unsqueeze(picker, 0)];
      const sizes = view.shape.slice(dim, dim + dimsTaken(picker));
      if (isMask(picker) && !sameShape(picker.shape, sizes)) {
        fail("SHAPE", `${who}: a mask of ${formatShape(picker.shape)} stands for sizes ${formatShape(sizes)} of ${x}`);
      }
      pickers.push(picker);
      for (const _ of sizes) picked.push(dim++);
    } else {
      const [part, isBackwards] = sliceBy(who, view, dim, subscript);
      if (isBackwards) backwards.push(dim);
      [view, dim] = [part, dim + 1];
    }
  }
  // NumPy's rule: tensors and integers that stand together leave their dimensions in place, and otherwise those go first.
  const standTogether = advanced.every(([place], i) => place === advanced[0][0] + i);
  const start = pickers.length > 0 && standTogether ? advanced[0][1] : 0;
  const others = range(view.rank).filter((each) => !picked.includes(each));
  const reversed = backwards.map((each) => others.indexOf(each)).map((at) => (at < start ? at : at - others.length));
  if (!standTogether && pickers.length > 0) view = movedim(view, picked, range(picked.length));
  return { view, start, end: start + picked.length, pickers, reversed };
}

/** One index into the picked dimensions, flattened. The kernels check each tensor against its own dimension. */
function flatIndex(who: string, { view, start, end, pickers }: Selection): Value {
  if (pickers.length === 1) return isMask(pickers[0]) ? maskPositions(who, pickers[0]) : pickers[0];
  let dim = start;
  const terms = pickers.map((picker) => {
    const places = isMask(picker)
      ? maskPositions(who, picker)
      : indexSelect(positions(view.backend, view.shape[dim]), 0, picker, { wraps: true });
    dim += dimsTaken(picker);
    return mul(places, numel(view.shape.slice(dim, end)));
  });
  return terms.reduce((total, term) => {
    broadcastShapes(who, total.shape, term.shape);
    return add(total, term);
  });
}

function flipped(x: Value, dims: readonly number[]): Value {
  return dims.length > 0 ? flip(x, dims) : x;
}

/** `x[subscripts]`. It is a view unless there is a tensor or a negative step among them. */
export function index(x: Value, subscripts: readonly ValueSubscript[]): Value {
  const selection = selectionOf("index", x, subscripts);
  const { view, start, end, reversed } = selection;
  if (start === end) return flipped(view, reversed);
  const places = flatIndex("index", selection);
  return flipped(indexSelect(flatten(view, start, end - 1), start, places, { wraps: true }), reversed);
}

/** `values` broadcast to `shape`. As in NumPy, they may have further leading dimensions of size 1. */
function fitted(who: string, values: Value, shape: Shape): Value {
  const extra = Math.max(values.rank - shape.length, 0);
  const sizes = values.shape.slice(extra);
  const fits = sizes.every((size, dim) => size === 1 || size === shape.at(dim - sizes.length));
  if (fits && numel(values.shape.slice(0, extra)) === 1) return expand(reshape(values, sizes), shape);
  return fail(
    "SHAPE",
    `${who}: values of ${formatShape(values.shape)} do not fit a selection of ${formatShape(shape)}`,
  );
}

/** `x[subscripts] = source`, or with `accumulate` a sum in which an element that is named twice gets both. */
export function indexPut(
  x: Value,
  subscripts: readonly ValueSubscript[],
  source: ValueOrScalar,
  accumulate: boolean,
): void {
  const who = "indexPut_";
  const selection = selectionOf(who, x, subscripts);
  const { view, start, end, pickers, reversed } = selection;
  const values = source instanceof Value ? cast(source, x.dtype) : elementOf(who, x, source);
  const shapeWith = (picked: Shape): Shape => view.shape.toSpliced(start, end - start, ...picked);
  const valuesFor = (picked: Shape): Value => flipped(fitted(who, values, shapeWith(picked)), reversed);
  const combined = (added: Value): Value => (accumulate ? add(view, added) : added);
  if (start === end) return void assign(view, combined(valuesFor([])), who);

  // Values that are the same wherever one mask is true need no count of those places, so nothing is read on the host.
  const [mask] = pickers;
  const after = view.rank - end;
  if (pickers.length === 1 && isMask(mask) && (values.shape.at(-1 - after) ?? 1) === 1) {
    const everywhere = reshape(valuesFor([1]), shapeWith(mask.shape.map(() => 1)));
    const condition = reshape(mask, [...mask.shape, ...Array(after).fill(1)]);
    return void assign(view, where(condition, combined(everywhere), view), who);
  }

  const places = flatIndex(who, selection);
  const options = { wraps: true, inPlace: true, reduce: accumulate ? "sum" : "replace" } as const;
  const write = (current: Value): Value => {
    const written = indexScatter(
      who,
      flatten(current, start, end - 1),
      start,
      places,
      valuesFor(places.shape),
      options,
    );
    return written.storage === current.storage ? current : reshape(written, current.shape);
  };
  update(who, view, write, values);
}
