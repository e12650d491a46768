// How the kernels in assembly/layers see a tensor, and how their work is cut into tiles.

import { physicalOrder } from "../../core/layout.js";
import { numel } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import type { Windows } from "../../ops/taps.js";
import type { Pointer } from "../step-code.js";
import type { Steps } from "../steps.js";

/** The elements in a tile: some 10 µs of work, on data that stays in the first-level cache between passes. */
const TILE_ELEMENTS = 8192;

/** A tile that takes only part of each row takes at least four cache lines of it. */
export const LEAST_RUN = 64;

/** A tensor as [outer, size, inner] in its physical order, where `size` is that of `dim`. */
export function aroundDim(value: Value, dim: number): { outer: number; size: number; inner: number } {
  const order = physicalOrder(value);
  const sizes = order.map((index) => value.shape[index]);
  const place = order.indexOf(dim);
  if (place < 0) return { outer: 1, size: 1, inner: 1 };
  return { outer: numel(sizes.slice(0, place)), size: sizes[place], inner: numel(sizes.slice(place + 1)) };
}

/** How many things of `elements` each make a tile. */
export function perTile(elements: number): number {
  return Math.ceil(TILE_ELEMENTS / elements);
}

/** `count`, rounded up to whole vectors. */
export function inVectors(count: number): number {
  return Math.ceil(count / 4) * 4;
}

/** As assembly/layers/windows.ts reads it. */
export function windowsTable(steps: Steps, { inputSize, firsts, counts, step }: Windows): Pointer {
  const words = new Int32Array(3 + 2 * firsts.length);
  words.set([inputSize, firsts.length, step]);
  words.set(firsts, 3);
  words.set(counts, 3 + firsts.length);
  return steps.table(words);
}

/** The most inputs that any window reads, and at least 1. */
export function longestWindow({ counts }: Windows): number {
  let longest = 1;
  for (let output = 0; output < counts.length; output++) longest = Math.max(longest, counts[output]);
  return longest;
}
