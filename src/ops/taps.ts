// Tables that say which inputs each output reads along one dimension. Pooling and resizing are built from them.

import { fail } from "../core/errors.js";

/** Tables take memory and time for each output, on the host. This is 6 minutes of sound at 44.1 kHz. */
const MOST_OUTPUTS = 2 ** 24;

/** Output `o` reads `counts[o]` inputs, from `firsts[o]` on and `step` apart. All of them lie in [0, inputSize). */
export interface Windows {
  readonly inputSize: number;
  readonly firsts: Int32Array;
  readonly counts: Int32Array;
  readonly step: number;
}

/** Windows with weights. Each output has `width` of them: one for each input that it reads, or just one for all. */
export interface Taps extends Windows {
  readonly width: number;
  readonly weights: Float64Array;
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
  const firsts = new Int32Array(outputSize);
  for (let output = 0; output < outputSize; output++) firsts[output] = clampIndex(source(output), inputSize);
  return averageTaps({ inputSize, firsts, counts: new Int32Array(outputSize).fill(1), step: 1 });
}

/** Each output is the mean of the inputs around its position, weighted by the filter. */
export function filterTaps(inputSize: number, outputSize: number, sampling: Sampling): Taps {
  checkOutputSize("resize", outputSize);
  const { filter, stretch = 1, excludeOutside = false } = sampling;
  const reach = filter.radius * stretch;
  const span = Math.ceil(2 * reach);
  const width = Math.min(span, inputSize);
  const [firsts, counts] = [new Int32Array(outputSize), new Int32Array(outputSize)];
  const weights = new Float64Array(outputSize * width);
  for (let output = 0; output < outputSize; output++) {
    const position = Math.min(Math.max(sampling.position(output), -reach), inputSize - 1 + reach);
    const lowest = Math.floor(position - reach) + 1;
    const highest = Math.min(Math.ceil(position + reach), lowest + span) - 1;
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
    if (total !== 1 && total !== 0) for (let tap = 0; tap < count; tap++) weights[output * width + tap] /= total;
    firsts[output] = first;
    counts[output] = count;
  }
  return { inputSize, firsts, counts, step: 1, width, weights };
}

/** `outputSize` windows that cover the input as evenly as whole elements allow. */
export function adaptiveWindows(inputSize: number, outputSize: number): Windows {
  checkOutputSize("resize", outputSize);
  const firsts = new Int32Array(outputSize).map((_, output) => Math.floor((output * inputSize) / outputSize));
  const counts = firsts.map((first, output) => Math.ceil(((output + 1) * inputSize) / outputSize) - first);
  return { inputSize, firsts, counts, step: 1 };
}

/** Each output is its window's sum over its divisor, which by default makes that the mean. */
export function averageTaps(windows: Windows, divisors = windows.counts): Taps {
  const weights = new Float64Array(divisors.length);
  for (let output = 0; output < weights.length; output++) weights[output] = 1 / divisors[output];
  return { ...windows, width: 1, weights };
}

/** How many times in a row the outputs copy each input, or 0 if they do something else. */
export function repeatsOf({ inputSize, firsts, counts, width, weights }: Taps): number {
  const repeats = firsts.length / inputSize;
  if (!Number.isInteger(repeats)) return 0;
  for (let input = 0, output = 0; input < inputSize; input++) {
    for (const end = output + repeats; output < end; output++) {
      if (firsts[output] !== input || counts[output] !== 1 || weights[output * width] !== 1) return 0;
    }
  }
  return repeats;
}

function clampIndex(index: number, size: number): number {
  return Math.min(Math.max(index, 0), size - 1) | 0;
}
