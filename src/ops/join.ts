// Joining values along a dimension, and cutting them apart.

import { apply, applyAll, checkValue } from "../core/apply.js";
import { checkInteger } from "../core/arguments.js";
import { promoteTypes, type Scalar } from "../core/dtype.js";
import { describe, fail } from "../core/errors.js";
import { type Layout, stridesLike } from "../core/layout.js";
import type { Op } from "../core/op.js";
import { formatShape, normalizeDim, range, replaceAt, sameShape } from "../core/shape.js";
import { allocate, type Spec, type Value, viewOf } from "../core/value.js";
import { cast, copyInto, scalar, zerosLike } from "./copy.js";
import { existingDim, narrow, sliceLayout, squeeze, unsqueeze } from "./view.js";

function partsOf(whole: Layout, dim: number, sizes: readonly number[]): Layout[] {
  let end = 0;
  return sizes.map((length) => {
    end += length;
    return sliceLayout(whole, { dim, start: end - length, length, step: 1 });
  });
}

function sizesAlong(parts: readonly Value[], dim: number): number[] {
  return parts.map((part) => part.shape[dim]);
}

/** In the physical order of the largest part. */
function joinedSpec(parts: readonly Value[], dim: number): Spec {
  const [first] = parts;
  let [total, largest] = [0, first];
  for (const part of parts) {
    if (part.rank !== first.rank || part.shape.some((size, i) => i !== dim && size !== first.shape[i])) {
      fail("SHAPE", `cat: ${formatShape(first.shape)} and ${formatShape(part.shape)} differ outside dim ${dim}`);
    }
    total += part.shape[dim];
    if (part.shape[dim] > largest.shape[dim]) largest = part;
  }
  const shape = replaceAt(first.shape, dim, total);
  return { dtype: first.dtype, shape, strides: stridesLike(largest, shape) };
}

export const catOp: Op<readonly Value[], { readonly dim: number }> = {
  name: "cat",
  infer: (parts, { dim }) => joinedSpec(parts, dim),
  expand(parts, { dim }) {
    const result = allocate(parts[0].backend, joinedSpec(parts, dim));
    const places = partsOf(result, dim, sizesAlong(parts, dim));
    for (const [i, part] of parts.entries()) copyInto(viewOf(result, places[i]), part);
    return result;
  },
  gradient: ({ grad, inputs, attrs: { dim } }) => split(grad, sizesAlong(inputs, dim), dim),
};

function checkParts(who: string, parts: readonly Value[]): void {
  if (!Array.isArray(parts) || parts.length === 0) {
    fail("ARGUMENT", `${who}: expected an array of one or more tensors, not ${describe(parts)}`);
  }
  for (const part of parts) checkValue(who, part);
}

export function cat(parts: readonly Value[], dim = 0): Value {
  checkParts("cat", parts);
  const dtype = parts.map((part) => part.dtype).reduce(promoteTypes);
  const promoted = parts.map((part) => cast(part, dtype));
  return apply(catOp, promoted, { dim: existingDim("cat", parts[0], dim) });
}

export function stack(parts: readonly Value[], dim = 0): Value {
  checkParts("stack", parts);
  const other = parts.find((part) => !sameShape(part.shape, parts[0].shape));
  if (other) fail("SHAPE", `stack: shapes differ: ${formatShape(parts[0].shape)} and ${formatShape(other.shape)}`);
  const along = normalizeDim("stack", dim, parts[0].rank + 1);
  const slabs = parts.map((part) => unsqueeze(part, along));
  return cat(slabs, along);
}

/** One op for all the parts, so that their gradients are joined in one pass and not each padded to the whole. */
export const splitOp: Op<[Value], { readonly dim: number; readonly sizes: readonly number[] }> = {
  name: "split",
  infer: ([x], { dim, sizes }) => sizes.map((size) => ({ dtype: x.dtype, shape: replaceAt(x.shape, dim, size) })),
  view: (x, { dim, sizes }) => partsOf(x, dim, sizes),
  gradient({ grads, outputs, attrs: { dim } }) {
    const parts = outputs.map((part, i) => grads[i] ?? zerosLike(part));
    return [cat(parts, dim)];
  },
};

/** Views of the given sizes; or of one size, and then the last may be shorter. */
export function split(x: Value, sizeOrSizes: number | readonly number[], dim = 0): readonly Value[] {
  const along = existingDim("split", x, dim);
  const total = x.shape[along];
  let sizes: number[];
  if (Array.isArray(sizeOrSizes)) sizes = sizeOrSizes.map((size) => checkInteger("split", "each size", size, 0));
  else {
    const size = checkInteger("split", "the size", sizeOrSizes, total === 0 ? 0 : 1);
    sizes = total === 0 ? [0] : range(Math.ceil(total / size)).map((i) => Math.min(size, total - i * size));
  }
  if (sizes.reduce((sum, size) => sum + size, 0) !== total) {
    fail("SHAPE", `split: the sizes ${formatShape(sizes)} do not add up to ${total}`);
  }
  return applyAll(splitOp, [x], { dim: along, sizes });
}

export function chunk(x: Value, chunks: number, dim = 0): readonly Value[] {
  const along = existingDim("chunk", x, dim);
  const size = Math.ceil(x.shape[along] / checkInteger("chunk", "chunks", chunks, 1));
  return split(x, size === 0 ? Array(chunks).fill(0) : size, along);
}

export function unbind(x: Value, dim = 0): Value[] {
  const along = existingDim("unbind", x, dim);
  return split(x, Array(x.shape[along]).fill(1), along).map((part) => squeeze(part, along));
}

interface Padding {
  readonly before: readonly number[];
  readonly after: readonly number[];
  readonly element: Scalar;
}

export function paddedSpec(x: Value, { before, after }: Omit<Padding, "element">): Spec {
  const shape = x.shape.map((size, dim) => before[dim] + size + after[dim]);
  return { dtype: x.dtype, shape, strides: stridesLike(x, shape) };
}

export const padOp: Op<[Value], Padding> = {
  name: "pad",
  infer: ([x], padding) => paddedSpec(x, padding),
  expand([x], padding) {
    const result = allocate(x.backend, paddedSpec(x, padding));
    const element = scalar(x.backend, x.dtype, padding.element);
    // Peels the borders off one dimension at a time, so that every element is written once.
    let inside: Layout = result;
    x.shape.forEach((size, dim) => {
      const [low, middle, high] = partsOf(inside, dim, [padding.before[dim], size, padding.after[dim]]);
      for (const border of [low, high]) if (border.shape[dim] > 0) copyInto(viewOf(result, border), element);
      inside = middle;
    });
    copyInto(viewOf(result, inside), x);
    return result;
  },
  gradient: ({ grad, inputs: [x], attrs: { before } }) => [
    x.shape.reduce((part, size, dim) => (part.shape[dim] === size ? part : narrow(part, dim, before[dim], size)), grad),
  ],
};

/** Adds `before[dim]` and `after[dim]` elements along each dimension. A negative count cuts some off. */
export function padConstant(x: Value, before: readonly number[], after: readonly number[], element: Scalar = 0): Value {
  let cut = checkValue("pad", x);
  x.shape.forEach((size, dim) => {
    const start = Math.max(0, -checkInteger("pad", "each count", before[dim]));
    const end = size - Math.max(0, -checkInteger("pad", "each count", after[dim]));
    if (start > end) fail("SHAPE", `pad: cannot cut ${size - end + start} elements from a size of ${size}`);
    if (end - start < size) cut = narrow(cut, dim, start, end - start);
  });
  const added = (counts: readonly number[]): number[] => counts.map((count) => Math.max(count, 0));
  return apply(padOp, [cut], { before: added(before), after: added(after), element });
}
