import type { Layout } from "../../../core/layout.js";
import { numel, type Shape } from "../../../core/shape.js";
import type { Pointer } from "../../step-code.js";
import type { Steps } from "../../steps.js";

export const FLOAT = 4;
export const DOUBLE = 8;

/** Nested loops, outermost first, with strides in floats. */
export interface Loops {
  readonly sizes: Shape;
  readonly strides: readonly number[];
}

export type Strided = Pick<Layout, "shape" | "strides">;

export const ONCE: Loops = { sizes: [], strides: [] };

/** The loops over the dimensions of a layout from `first` up to `end`. */
export function loopsOf({ shape, strides }: Strided, first: number, end?: number): Loops {
  return { sizes: shape.slice(first, end), strides: strides.slice(first, end) };
}

export function loop(size: number, stride: number): Loops {
  return { sizes: [size], strides: [stride] };
}

export function nested(outer: Loops, inner: Loops): Loops {
  if (outer.sizes.length === 0) return inner;
  return { sizes: [...outer.sizes, ...inner.sizes], strides: [...outer.strides, ...inner.strides] };
}

/** The table that assembly/gemm/loops.ts reads. Loops that continue one another become one. */
export function loopWords({ sizes, strides }: Loops): number[] {
  const words = [1, 1, FLOAT];
  for (let dim = sizes.length - 1; dim >= 0; dim--) {
    const last = words.length - 2;
    const stride = strides[dim] * FLOAT;
    if (sizes[dim] === 1) continue;
    if (words[last] === 1) words[last + 1] = stride;
    if (words[last] === 1 || words[last] * words[last + 1] === stride) words[last] *= sizes[dim];
    else words[0] = words.push(sizes[dim], stride) >> 1;
  }
  return words;
}

export function loopTable(steps: Steps, loops: Loops): Pointer {
  return steps.table(loopWords(loops));
}

/** A batch of one needs no table: `offsetAt` gives 0 for index 0 without reading it. */
export function batchTable(steps: Steps, loops: Loops): Pointer | undefined {
  return numel(loops.sizes) > 1 ? loopTable(steps, loops) : undefined;
}

/** Floats as the words of a table. */
export function floatBits(floats: readonly number[]): Int32Array {
  return new Int32Array(Float32Array.from(floats).buffer);
}

export function roundUp(size: number, unit: number): number {
  return Math.ceil(size / unit) * unit;
}

/** Room for `bytes` in an odd number of cache lines, so that planes of that size fall in different sets. */
export function inOddCacheLines(bytes: number): number {
  return roundUp(bytes, 128) + 64;
}

/** The size, a multiple of `unit`, that cuts `total` into the fewest even blocks of about `most` or less. */
export function evenBlock(total: number, most: number, unit = 1): number {
  return Math.max(roundUp(total / Math.max(Math.ceil(total / Math.max(most, unit)), 1), unit), unit);
}
