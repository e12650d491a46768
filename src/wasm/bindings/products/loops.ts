import { mergeDims } from "../../../core/layout.js";
import type { Shape } from "../../../core/shape.js";
import type { Pointer } from "../../step-code.js";
import type { Steps } from "../../steps.js";

export const FLOAT = 4;

/** Nested loops, outermost first, with strides in floats. */
export interface Loops {
  readonly sizes: Shape;
  readonly strides: readonly number[];
}

export const ONCE: Loops = { sizes: [], strides: [] };

/** The loops over the dimensions of a layout from `first` up to `end`. */
export function loopsOf(
  { shape, strides }: { readonly shape: Shape; readonly strides: readonly number[] },
  first: number,
  end?: number,
): Loops {
  return { sizes: shape.slice(first, end), strides: strides.slice(first, end) };
}

export function loop(size: number, stride: number): Loops {
  return { sizes: [size], strides: [stride] };
}

export function nested(outer: Loops, inner: Loops): Loops {
  return { sizes: [...outer.sizes, ...inner.sizes], strides: [...outer.strides, ...inner.strides] };
}

export function merged(loops: Loops): Loops {
  const { sizes, strides } = mergeDims(loops.sizes, [loops.strides]);
  return sizes.length > 0 ? { sizes, strides: strides[0] } : loop(1, 1);
}

/** The table that assembly/gemm/loops.ts reads. */
export function loopTable(steps: Steps, loops: Loops): Pointer {
  const { sizes, strides } = merged(loops);
  const words = [sizes.length];
  for (let i = sizes.length - 1; i >= 0; i--) words.push(sizes[i], strides[i] * FLOAT);
  return steps.table(words);
}

export function roundUp(size: number, unit: number): number {
  return Math.ceil(size / unit) * unit;
}

/** The size, a multiple of `unit`, that cuts `total` into the fewest even blocks of about `most` or less. */
export function evenBlock(total: number, most: number, unit = 1): number {
  return Math.max(roundUp(total / Math.max(Math.ceil(total / Math.max(most, unit)), 1), unit), unit);
}
