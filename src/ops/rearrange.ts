// Ops that move elements about. They are made of views, joins and index selection, which supply the gradients.

import { apply, checkValue } from "../core/apply.js";
import { checkChoice, checkInteger } from "../core/arguments.js";
import type { Scalar } from "../core/dtype.js";
import { describe, fail } from "../core/errors.js";
import { stridesLike } from "../core/layout.js";
import type { Op } from "../core/op.js";
import { checkShape, formatShape, normalizeDim, normalizeDims, range, replaceAt, type Shape } from "../core/shape.js";
import { Value } from "../core/value.js";
import { clone } from "./copy.js";
import { hostElements, sequence } from "./create.js";
import { resultType } from "./elementwise.js";
import { asIndices, indexSelect } from "./indexing.js";
import { cat, padConstant, paddedSpec } from "./join.js";
import type { Dims } from "./reduce.js";
import { constant, toBytes } from "./transfer.js";
import { expand, narrow, permute, reshape, unsqueeze } from "./view.js";

/** `count` slices along `dim`, of which slice `i` is slice `from(i)` of `x`. */
function reindexed(who: string, x: Value, dim: number, count: number, from: (i: number) => number): Value {
  return indexSelect(x, dim, sequence(who, x.backend, "int32", count, from));
}

/** These ops are not views: `result`, copied if it turned out to share the memory of `x`. */
export function apartFrom(x: Value, result: Value): Value {
  return result.storage === x.storage ? clone(result) : result;
}

function modulo(i: number, size: number): number {
  return ((i % size) + size) % size;
}

export const flipOp: Op<readonly [Value], { readonly dims: readonly number[] }> = {
  name: "flip",
  infer: ([x]) => ({ dtype: x.dtype, shape: x.shape, strides: stridesLike(x) }),
  expand: ([x], { dims }) =>
    apartFrom(
      x,
      dims.reduce((y, dim) => reindexed("flip", y, dim, x.shape[dim], (i) => x.shape[dim] - 1 - i), x),
    ),
  gradient: ({ grad, attrs }) => [apply(flipOp, [grad], attrs)],
};

export function flip(x: Value, dims: Dims): Value {
  return apply(flipOp, [x], {
    dims: normalizeDims("flip", dims, checkValue("flip", x).rank).filter((dim) => dim < x.rank),
  });
}

export const rollOp: Op<readonly [Value], { readonly dim: number; readonly shift: number }> = {
  name: "roll",
  infer: ([{ dtype, shape }]) => ({ dtype, shape }),
  expand([x], { dim, shift }) {
    const size = x.shape[dim];
    const moved = modulo(shift, size);
    return moved ? cat([narrow(x, dim, size - moved, moved), narrow(x, dim, 0, size - moved)], dim) : clone(x);
  },
};

/** Without `dims` it rolls the flattened tensor. */
export function roll(x: Value, shifts: Dims, dims?: Dims): Value {
  const { rank, numel, shape } = checkValue("roll", x);
  if (dims === undefined) return reshape(roll(reshape(x, [numel]), shifts, 0), shape);
  const [amounts, axes] = [[shifts].flat(), [dims].flat()];
  if (amounts.length !== axes.length) {
    fail("ARGUMENT", `roll: each shift needs a dim: ${describe(shifts)} and ${describe(dims)}`);
  }
  const rolled = axes.reduce((y, axis, i) => {
    const attrs = { dim: normalizeDim("roll", axis, rank), shift: checkInteger("roll", "a shift", amounts[i]) };
    return rank === 0 ? y : apply(rollOp, [y], attrs);
  }, x);
  return apartFrom(x, rolled);
}

function withLeadingOnes(sizes: Shape, rank: number): Shape {
  return [...Array(rank - sizes.length).fill(1), ...sizes];
}

/** There is a count for each dimension. */
export const tileOp: Op<readonly [Value], { readonly counts: readonly number[] }> = {
  name: "tile",
  infer: ([{ dtype, shape }], { counts }) => ({ dtype, shape: shape.map((size, dim) => size * counts[dim]) }),
  expand([x], { counts }) {
    // Dimensions of size 1 are left out, so that the rank does not double.
    const parts = x.shape.flatMap((size, dim) => [
      { from: 1, to: counts[dim] },
      { from: size, to: size },
    ]);
    const [from, to] = (["from", "to"] as const).map((end) =>
      parts.filter((part) => part.to !== 1).map((part) => part[end]),
    );
    const shape = x.shape.map((size, dim) => size * counts[dim]);
    return apartFrom(x, reshape(expand(reshape(x, from), to), shape));
  },
};

/** The whole of `x`, `repeats[i]` times along each dimension. The shorter of the two gains leading ones. */
export function tile(x: Value, repeats: readonly number[]): Value {
  const rank = Math.max(checkValue("tile", x).rank, checkShape("tile", repeats).length);
  return apply(tileOp, [reshape(x, withLeadingOnes(x.shape, rank))], { counts: withLeadingOnes(repeats, rank) });
}

export function repeat(x: Value, repeats: readonly number[]): Value {
  if (checkShape("repeat", repeats).length < checkValue("repeat", x).rank) {
    fail("SHAPE", `repeat: ${formatShape(repeats)} needs a count for each dimension of ${formatShape(x.shape)}`);
  }
  return tile(x, repeats);
}

/** Read by their words, since a bigint for each would take longer than all the rest. Only the total holds past 2^31. */
function countsIn(who: string, repeats: Value): { counts: Int32Array; total: number } {
  const words = new Int32Array(toBytes(who, asIndices(who, repeats)).buffer);
  const { numel } = repeats;
  let total = 0;
  for (let i = 0; i < numel; i++) {
    const count = words.length === numel ? words[i] : words[2 * i + 1] * 2 ** 32 + (words[2 * i] >>> 0);
    total += count < 0 ? checkInteger(who, "a count", count, 0) : count;
    words[i] = count;
  }
  return { counts: words.subarray(0, numel), total };
}

/** The slice that each of the copies is of. The runs' starts are marked, and a running maximum with no branch carries them on. */
function fillSources(sources: Int32Array, counts: Int32Array): Int32Array {
  for (let slice = 0, at = 0; at < sources.length; at += counts[slice++]) sources[at] = slice;
  for (let at = 0, slice = 0; at < sources.length; at++) {
    slice += (sources[at] - slice) & ((slice - sources[at]) >> 31);
    sources[at] = slice;
  }
  return sources;
}

/** Each slice along `dim` several times in a row. Without `dim` it repeats the elements of the flattened tensor. */
export function repeatInterleave(x: Value, repeats: number | Value, dim?: number): Value {
  const who = "repeatInterleave";
  const { rank, numel, shape } = checkValue(who, x);
  const axis = normalizeDim(who, dim ?? 0, rank);
  if (dim === undefined || rank === 0) return repeatInterleave(reshape(x, [numel]), repeats, 0);
  const { counts, total } =
    repeats instanceof Value ? countsIn(who, repeats) : { total: checkInteger(who, "a count", repeats, 0) };
  if (!counts || counts.length === 1) {
    const copies = expand(unsqueeze(x, axis + 1), shape.toSpliced(axis + 1, 0, total));
    return apartFrom(x, reshape(copies, replaceAt(shape, axis, shape[axis] * total)));
  }
  if (counts.length !== shape[axis]) {
    fail("SHAPE", `${who}: ${counts.length} counts do not fit dim ${axis} of ${formatShape(shape)}`);
  }
  const sources = fillSources(hostElements(who, x.backend, "int32", total) as Int32Array, counts);
  return indexSelect(x, axis, constant(x.backend, "int32", [total], sources));
}

export type PadMode = "constant" | "reflect" | "replicate" | "circular";

/** Where place `i`, which may be outside a dimension, takes its element from. */
const PAD_SOURCES: Readonly<Record<Exclude<PadMode, "constant">, (i: number, size: number) => number>> = {
  reflect: (i, size) => (size === 1 ? 0 : size - 1 - Math.abs(modulo(i, 2 * size - 2) - size + 1)),
  replicate: (i, size) => Math.min(Math.max(i, 0), size - 1),
  circular: modulo,
};

interface InsidePadding {
  readonly before: readonly number[];
  readonly after: readonly number[];
  readonly mode: keyof typeof PAD_SOURCES;
}

/** Padding with elements of `x` itself. */
export const padFromInsideOp: Op<readonly [Value], InsidePadding> = {
  name: "padFromInside",
  infer: ([x], padding) => paddedSpec(x, padding),
  expand([x], { before, after, mode }) {
    const padded = x.shape.reduceRight((y, size, dim) => {
      if (before[dim] === 0 && after[dim] === 0) return y;
      return reindexed("pad", y, dim, before[dim] + size + after[dim], (i) => PAD_SOURCES[mode](i - before[dim], size));
    }, x);
    return apartFrom(x, padded);
  },
};

/** `pads` is [before, after] for the last dimension, then for the one before it, and so on. A negative one crops. */
export function pad(x: Value, pads: readonly number[], mode: PadMode = "constant", value: Scalar = 0): Value {
  const { rank, shape } = checkValue("pad", x);
  checkChoice("pad", "mode", mode, ["constant", "reflect", "replicate", "circular"]);
  if (!Array.isArray(pads) || !pads.every(Number.isInteger) || pads.length % 2 || pads.length > 2 * rank) {
    fail("ARGUMENT", `pad: expected up to ${rank} pairs of integers for ${formatShape(shape)}, not ${describe(pads)}`);
  }
  const [before, after] = [0, 1].map((side) => shape.map((_, dim) => pads[2 * (rank - 1 - dim) + side] ?? 0));
  resultType("pad", [value]);
  if (mode === "constant") return padConstant(x, before, after, value);
  const sizes = shape.map((size, dim) => before[dim] + size + after[dim]);
  if (sizes.some((size) => size < 0)) fail("SHAPE", `pad: ${describe(pads)} crops more than ${formatShape(shape)} has`);
  if (mode === "circular" && pads.some((count) => count < 0)) {
    // What is cropped does not come round again.
    const [crops, growths] = [Math.min, Math.max].map((bound) => pads.map((count) => bound(count, 0)));
    return pad(pad(x, crops), growths, mode, value);
  }
  if (value !== 0) fail("ARGUMENT", `pad: the mode "${mode}" takes no value`);
  const empty = range(rank).find((dim) => shape[dim] === 0 && (before[dim] !== 0 || after[dim] !== 0));
  if (empty !== undefined) fail("SHAPE", `pad: dim ${empty} of ${formatShape(shape)} has no element to repeat`);
  return apply(padFromInsideOp, [x], { before, after, mode });
}

/** Splits the last three dimensions into `parts`, puts those in `order`, and joins them into `joined`. */
function regrouped(x: Value, parts: Shape, order: readonly number[], joined: Shape): Value {
  const batch = x.shape.slice(0, -3);
  const moved = permute(reshape(x, [...batch, ...parts]), [...batch.keys(), ...order.map((i) => batch.length + i)]);
  return apartFrom(x, reshape(moved, [...batch, ...joined]));
}

/** [..., C * r * r, H, W] to [..., C, H * r, W * r]. */
export function pixelShuffle(x: Value, r: number): Value {
  const [channels, height, width] = checkValue("pixelShuffle", x).shape.slice(-3);
  const kept = channels / checkInteger("pixelShuffle", "the factor", r, 1) ** 2;
  if (x.rank < 3 || !Number.isInteger(kept)) {
    fail("SHAPE", `pixelShuffle: expected [..., C * ${r * r}, H, W], not ${formatShape(x.shape)}`);
  }
  return regrouped(x, [kept, r, r, height, width], [0, 3, 1, 4, 2], [kept, height * r, width * r]);
}

/** [..., C, H * r, W * r] to [..., C * r * r, H, W]. */
export function pixelUnshuffle(x: Value, r: number): Value {
  const [channels, height, width] = checkValue("pixelUnshuffle", x).shape.slice(-3);
  checkInteger("pixelUnshuffle", "the factor", r, 1);
  if (x.rank < 3 || height % r !== 0 || width % r !== 0) {
    fail("SHAPE", `pixelUnshuffle: expected [..., C, H * ${r}, W * ${r}], not ${formatShape(x.shape)}`);
  }
  const [rows, columns] = [height / r, width / r];
  return regrouped(x, [channels, rows, r, columns, r], [0, 2, 4, 1, 3], [channels * r * r, rows, columns]);
}
