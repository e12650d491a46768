// Ops that move, split or add dimensions, made from the basic views.

import { checkValue } from "../core/apply.js";
import { checkChoice, checkInteger } from "../core/arguments.js";
import { describe, fail } from "../core/errors.js";
import { checkLimits, formatShape, normalizeDims, range, type Shape } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { add } from "./arithmetic.js";
import { arange, positions } from "./create.js";
import { indexSelect } from "./indexing.js";
import type { Dims } from "./reduce.js";
import { existingDim, expand, permute, reshape, transpose } from "./view.js";

export function transposeMatrix(x: Value): Value {
  if (x.rank > 2) fail("SHAPE", `t: expected at most 2 dimensions, not ${formatShape(x.shape)}; use transpose or mT`);
  return transpose(x, 0, -1);
}

export function movedim(x: Value, source: Dims, destination: Dims): Value {
  const [from, to] = [source, destination].map((dims) => normalizeDims("movedim", dims, x.rank));
  if (from.length !== to.length)
    fail("ARGUMENT", `movedim: ${describe(source)} and ${describe(destination)} differ in length`);
  const others = range(x.rank).filter((dim) => !from.includes(dim));
  const order = range(x.rank).map((place) => from[to.indexOf(place)] ?? others.shift());
  return permute(x, order);
}

export function unflatten(x: Value, dim: number, sizes: Shape): Value {
  const axis = existingDim("unflatten", x, dim);
  if (!Array.isArray(sizes)) fail("SHAPE", `unflatten: expected an array of sizes, not ${describe(sizes)}`);
  return reshape(x, x.shape.toSpliced(axis, 1, ...sizes));
}

export function unfold(x: Value, dim: number, size: number, step: number): Value {
  const axis = existingDim("unfold", x, dim);
  const room = x.shape[axis] - checkInteger("unfold", "size", size, 0);
  if (room < 0) fail("SHAPE", `unfold: a window of ${size} does not fit dim ${axis} of ${formatShape(x.shape)}`);
  const windows = Math.floor(room / checkInteger("unfold", "step", step, 1)) + 1;
  const starts = reshape(arange(x.backend, "int32", 0, windows * step, step), [windows, 1]);
  return movedim(indexSelect(x, axis, add(starts, positions(x.backend, size))), axis + 1, -1);
}

/** Views of each vector, repeated along the dimensions of the others. With "xy" the first two dimensions swap. */
export function meshgrid(vectors: readonly Value[], indexing: "ij" | "xy" = "ij"): Value[] {
  if (!Array.isArray(vectors) || vectors.some((vector) => checkValue("meshgrid", vector).rank > 1)) {
    fail("SHAPE", `meshgrid: expected an array of vectors, not ${describe(vectors)}`);
  }
  const swaps = checkChoice("meshgrid", "indexing", indexing, ["ij", "xy"]) === "xy" && vectors.length > 1;
  const shape = vectors.map((vector) => vector.numel);
  checkLimits("meshgrid", shape);
  return vectors.map((vector, i) => {
    const alongOwnDim = shape.map((size, dim) => (dim === i ? size : 1));
    const grid = expand(reshape(vector, alongOwnDim), shape);
    return swaps ? transpose(grid, 0, 1) : grid;
  });
}
