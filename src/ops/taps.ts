// Tables that say which inputs each output reads along one dimension. Pooling and resizing are built from them.

import { fail } from "../core/errors.js";

/** Tables take memory and time for each output, on the host. This is 6 minutes of sound at 44.1 kHz. */
const MOST_OUTPUTS = 2 ** 24;

/** Output `o` reads `counts[o]` inputs, from `firsts[o]` on and `step` apart. All of them lie in [0, inputSize). */
export interface Windows {
  readonly inputSize: number;
  readonly firsts: readonly number[];
  readonly counts: readonly number[];
  readonly step: number;
}

/** Windows with weights. Each output has `width` of them: one for each input that it reads, or just one for all. */
export interface Taps extends Windows {
  readonly width: number;
  readonly weights: readonly number[];
}

/** An interpolation kernel: the weight of a sample at a distance. It is zero from `radius` on. */
export interface Filter {
  readonly radius: number;
  weight(distance: number): number;
}

export interface Sampling {
  readonly filter: Filter;
  /** Where an output lies, in the coordinates that put input `i` at `i`. */
  position(output: number): number;
  /** Widens the filter. The factor by which an image shrinks makes it antialias. By default 1. */
  readonly stretch?: number;
  /** Whether samples past the edge are left out, or repeat the edge as they do by default. */
  readonly excludeOutside?: boolean;
}

export const LINEAR: Filter = { radius: 1, weight: (distance) => 1 - distance };

/** Keys' cubic convolution, whose slope at distance 1 is `a`. */
export function cubic(a: number): Filter {
  return {
    radius: 2,
    weight: (d) => (d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : a * (d - 1) * (d - 2) * (d - 2)),
  };
}

/** Refuses a size for which no table is made, before any memory is taken for it. */
export function checkOutputSize(who: string, size: number): void {
  if (size > MOST_OUTPUTS) fail("LIMIT", `${who}: a size of ${size} in one dimension is past the limit of 2^24`);
}

/** Each output copies the input that `source` names, or the nearest edge. */
export function nearestTaps(inputSize: number, outputSize: number, source: (output: number) => number): Taps {
  checkOutputSize("resize", outputSize);
  const firsts = Array.from({ length: outputSize }, (_, output) => clampIndex(source(output), inputSize));
  const ones = firsts.map(() => 1);
  return { inputSize, firsts, counts: ones, step: 1, width: 1, weights: ones };
}

/** Each output is the mean of the inputs around its position, weighted by the filter. */
export function filterTaps(inputSize: number, outputSize: number, sampling: Sampling): Taps {
  checkOutputSize("resize", outputSize);
  const { filter, stretch = 1, excludeOutside = false } = sampling;
  const reach = filter.radius * stretch;
  const width = Math.min(Math.ceil(2 * reach), inputSize);
  const firsts: number[] = [];
  const counts: number[] = [];
  const weights: number[] = new Array(outputSize * width).fill(0);
  for (let output = 0; output < outputSize; output++) {
    const position = Math.min(Math.max(sampling.position(output), -reach), inputSize - 1 + reach);
    const lowest = Math.floor(position - reach) + 1;
    const highest = Math.min(Math.ceil(position + reach), lowest + Math.ceil(2 * reach)) - 1;
    const first = clampIndex(lowest, inputSize);
    const count = clampIndex(highest, inputSize) - first + 1;
    let total = 0;
    for (let sample = lowest; sample <= highest; sample++) {
      const input = clampIndex(sample, inputSize);
      if (excludeOutside && input !== sample) continue;
      const weight = filter.weight(Math.abs(sample - position) / stretch);
      weights[output * width + input - first] += weight;
      total += weight;
    }
    for (let tap = 0; tap < count; tap++) weights[output * width + tap] /= total || 1;
    firsts.push(first);
    counts.push(count);
  }
  return { inputSize, firsts, counts, step: 1, width, weights };
}

/** `outputSize` windows that cover the input as evenly as whole elements allow. */
export function adaptiveWindows(inputSize: number, outputSize: number): Windows {
  checkOutputSize("resize", outputSize);
  const firsts = Array.from({ length: outputSize }, (_, output) => Math.floor((output * inputSize) / outputSize));
  const counts = firsts.map((first, output) => Math.ceil(((output + 1) * inputSize) / outputSize) - first);
  return { inputSize, firsts, counts, step: 1 };
}

/** Each output is its window's sum over its divisor, which by default makes that the mean. */
export function averageTaps(windows: Windows, divisors: readonly number[] = windows.counts): Taps {
  return { ...windows, width: 1, weights: divisors.map((divisor) => 1 / divisor) };
}

/** Whether every output is the input at its own place. */
export function isIdentity({ inputSize, firsts, counts, width, weights }: Taps): boolean {
  const copies = (first: number, output: number): boolean =>
    first === output && counts[output] === 1 && weights[output * width] === 1;
  return firsts.length === inputSize && firsts.every(copies);
}

function clampIndex(index: number, size: number): number {
  return Math.min(Math.max(index, 0), size - 1);
}
