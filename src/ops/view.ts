// Ops that give another window on the same storage.

import { apply, checkValue } from "../core/apply.js";
import { checkInteger } from "../core/arguments.js";
import { type DType, ITEM_SIZE } from "../core/dtype.js";
import { describe, fail } from "../core/errors.js";
import { broadcastStrides, type Layout, reshapedStrides } from "../core/layout.js";
import type { Op } from "../core/op.js";
import { formatShape, normalizeDim, normalizeDims, numel, range, replaceAt, type Shape } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { contiguous } from "./copy.js";
import { denseSpec, paste } from "./window.js";

function checkSizes(who: string, sizes: Shape): void {
  if (!Array.isArray(sizes) || !sizes.every((size) => Number.isInteger(size) && size >= -1)) {
    fail("SHAPE", `${who}: a shape is an array of sizes, which may hold -1, not ${describe(sizes)}`);
  }
}

/** The input's strides must allow the new shape; `reshape` sees to that. */
export const reshapeOp: Op<[Value], Omit<Layout, "offset">> = {
  name: "reshape",
  infer: ([x], { shape }) => ({ dtype: x.dtype, shape }),
  view: ({ offset }, { shape, strides }) => ({ shape, strides, offset }),
  gradient: ({ grad, inputs: [x] }) => [reshape(grad, x.shape)],
};

/** One size may be -1. It is a view where the strides allow, and a copy otherwise. */
export function reshape(x: Value, sizes: Shape): Value {
  const count = checkValue("reshape", x).numel;
  checkSizes("reshape", sizes);
  const open = sizes.indexOf(-1);
  const shape = open < 0 ? sizes.slice() : replaceAt(sizes, open, Math.abs(count / numel(sizes)));
  if (open !== sizes.lastIndexOf(-1) || numel(shape) !== count || (open >= 0 && !Number.isInteger(shape[open]))) {
    fail("SHAPE", `reshape: ${formatShape(x.shape)} has ${count} elements, which do not make ${formatShape(sizes)}`);
  }
  const strides = reshapedStrides(x, shape);
  return strides ? apply(reshapeOp, [x], { shape, strides }) : reshape(contiguous(x), shape);
}

export function flatten(x: Value, startDim = 0, endDim = -1): Value {
  const { shape, rank } = checkValue("flatten", x);
  const [start, end] = [normalizeDim("flatten", startDim, rank), normalizeDim("flatten", endDim, rank)];
  if (start > end) fail("ARGUMENT", `flatten: startDim ${startDim} comes after endDim ${endDim}`);
  return reshape(x, [...shape.slice(0, start), numel(shape.slice(start, end + 1)), ...shape.slice(end + 1)]);
}

/** Drops the given dimensions, or any, that have size 1. */
export function squeeze(x: Value, dims?: number | readonly number[]): Value {
  const { shape, rank } = checkValue("squeeze", x);
  const chosen = dims === undefined ? range(rank) : normalizeDims("squeeze", dims, rank);
  return reshape(
    x,
    shape.filter((size, dim) => size !== 1 || !chosen.includes(dim)),
  );
}

export function unsqueeze(x: Value, dim: number): Value {
  return reshape(x, checkValue("unsqueeze", x).shape.toSpliced(normalizeDim("unsqueeze", dim, x.rank + 1), 0, 1));
}

export const permuteOp: Op<[Value], { readonly dims: readonly number[] }> = {
  name: "permute",
  infer: ([x], { dims }) => ({ dtype: x.dtype, shape: dims.map((dim) => x.shape[dim]) }),
  view: ({ shape, strides, offset }, { dims }) => ({
    shape: dims.map((dim) => shape[dim]),
    strides: dims.map((dim) => strides[dim]),
    offset,
  }),
  gradient: ({ grad, attrs: { dims } }) => [
    permute(
      grad,
      dims.map((_, dim) => dims.indexOf(dim)),
    ),
  ],
};

export function permute(x: Value, order: readonly number[]): Value {
  const dims = normalizeDims("permute", order, checkValue("permute", x).rank);
  if (dims.length !== x.rank)
    fail("SHAPE", `permute: ${formatShape(dims)} does not order all of ${formatShape(x.shape)}`);
  return apply(permuteOp, [x], { dims });
}

export function transpose(x: Value, dim0: number, dim1: number): Value {
  const { rank } = checkValue("transpose", x);
  const [a, b] = [normalizeDim("transpose", dim0, rank), normalizeDim("transpose", dim1, rank)];
  return apply(permuteOp, [x], { dims: range(rank).map((dim) => (dim === a ? b : dim === b ? a : dim)) });
}

export const expandOp: Op<[Value], { readonly shape: Shape }> = {
  name: "expand",
  infer: ([x], { shape }) => ({ dtype: x.dtype, shape }),
  view: (x, { shape }) => ({ shape, strides: broadcastStrides(x, shape), offset: x.offset }),
  gradient: ({ grad }) => [grad],
};

/** Repeats dimensions of size 1, and adds leading ones, without copying. -1 keeps a size. */
export function expand(x: Value, sizes: Shape): Value {
  checkSizes("expand", sizes);
  const added = sizes.length - checkValue("expand", x).rank;
  const shape = sizes.map((size, dim) => (size === -1 ? (x.shape[dim - added] ?? -1) : size));
  if (added < 0 || shape.includes(-1) || x.shape.some((size, dim) => size !== 1 && size !== shape[dim + added])) {
    fail("SHAPE", `expand: ${formatShape(x.shape)} does not broadcast to ${formatShape(sizes)}`);
  }
  return apply(expandOp, [x], { shape });
}

export interface SliceAttrs {
  readonly dim: number;
  readonly start: number;
  readonly length: number;
  readonly step: number;
}

export function sliceLayout({ shape, strides, offset }: Layout, { dim, start, length, step }: SliceAttrs): Layout {
  return {
    shape: replaceAt(shape, dim, length),
    strides: length > 1 ? replaceAt(strides, dim, strides[dim] * step) : strides,
    offset: length > 0 ? offset + start * strides[dim] : offset,
  };
}

/** `bounds` are Python's start and end as they were asked for, which an export needs to be right at other sizes too. */
export const sliceOp: Op<[Value], SliceAttrs & { readonly bounds: readonly [number, number] }> = {
  name: "slice",
  infer: ([x], { dim, length }) => ({ dtype: x.dtype, shape: replaceAt(x.shape, dim, length) }),
  view: sliceLayout,
  gradient({ grad, inputs: [x], attrs }) {
    const whole = denseSpec(x);
    return [paste(grad, { whole, window: sliceLayout({ ...whole, offset: 0 }, attrs) })];
  },
};

/** `dim` counted from the front, for an op that needs a real dimension. */
export function existingDim(who: string, x: Value, dim: number): number {
  if (checkValue(who, x).rank === 0) fail("SHAPE", `${who}: the tensor has no dimensions`);
  return normalizeDim(who, dim, x.rank);
}

/** Python's `start:end:step` along `dim`: negative bounds count from the end, and all are clamped. The step is positive. */
export function slice(x: Value, dim: number, start?: number | null, end?: number | null, step = 1): Value {
  const along = existingDim("slice", x, dim);
  const size = x.shape[along];
  const place = (name: string, bound: number): number => {
    if (bound !== Infinity && bound !== -Infinity) checkInteger("slice", name, bound);
    return Math.min(Math.max(bound < 0 ? bound + size : bound, 0), size);
  };
  const first = place("start", start ?? 0);
  const length = Math.max(0, Math.ceil((place("end", end ?? size) - first) / checkInteger("slice", "step", step, 1)));
  return apply(sliceOp, [x], { dim: along, start: first, length, step, bounds: [start ?? 0, end ?? Infinity] });
}

export function narrow(x: Value, dim: number, start: number, length: number): Value {
  const along = existingDim("narrow", x, dim);
  const size = x.shape[along];
  const first = checkInteger("narrow", "start", start) < 0 ? start + size : start;
  if (first < 0 || first + checkInteger("narrow", "length", length, 0) > size) {
    fail("INDEX", `narrow: ${length} elements from ${start} are out of range for size ${size}`);
  }
  const end = start < 0 && start + length === 0 ? Infinity : start + length;
  return apply(sliceOp, [x], { dim: along, start: first, length, step: 1, bounds: [start, end] });
}

export function select(x: Value, dim: number, index: number): Value {
  const along = existingDim("select", x, dim);
  const size = x.shape[along];
  if (checkInteger("select", "index", index) < -size || index >= size) {
    fail("INDEX", `select: index ${index} is out of range for size ${size}`);
  }
  return squeeze(narrow(x, along, index, 1), along);
}

/** The same bits under a dtype of the same size, or the same dtype, with no history. */
export const bitcastOp: Op<[Value], { readonly dtype: DType }> = {
  name: "bitcast",
  infer([x], { dtype }) {
    if (ITEM_SIZE[dtype] !== ITEM_SIZE[x.dtype]) fail("DTYPE", `bitcast: ${x.dtype} and ${dtype} differ in size`);
    return { dtype, shape: x.shape };
  },
  view: (x) => x,
};

export const bitcast = (x: Value, dtype: DType): Value => apply(bitcastOp, [x], { dtype });
export const detach = (x: Value): Value => bitcast(x, checkValue("detach", x).dtype);
