// When Winograd's algorithm pays. The answer depends on the shapes alone.

import type { Shape } from "../../../core/shape.js";
import type { ConvGeometry } from "../../../ops/conv-geometry.js";
import { packedSize } from "./gemm.js";
import { roundUp } from "./loops.js";

/** F(outputs x outputs, taps x taps), which works on patches of `points` = outputs + taps - 1 on a side. */
export interface Winograd {
  readonly outputs: number;
  readonly taps: number;
  readonly points: number;
  /** The points are 0, plus and minus each of these, and infinity. */
  readonly pairs: readonly number[];
}

// The pairs are exact in binary, and spread about 1, which gives less rounding error than the usual 1 and 2.
const VARIANTS: readonly Winograd[] = [
  { outputs: 4, taps: 3, points: 6, pairs: [0.625, 1.5] },
  { outputs: 4, taps: 5, points: 8, pairs: [0.5, 1, 2] },
  { outputs: 2, taps: 3, points: 4, pairs: [1] },
];

// Costs, in multiply-adds of a matrix product: to take one channel of one point through a transform, to fetch one
// weight from memory, and to make one from the taps. The last two keep Winograd off the smallest images.
const TRANSFORM_COST = 8;
const WEIGHT_COST = 8;
const FROM_TAPS_COST = 5;

/** From this many channels times filters on, the points of a 3x3 filter would take over 14 MB. */
const LARGE_FILTER = 100_000;

/** The calls of a transform cost about as much as this many more channels. */
const CALL_CHANNELS = 16;

/** Winograd must win by this much to be worth its rounding error and its memory. */
const LEAST_GAIN = 1.25;

/** A large filter is kept as taps, a quarter the size of its points, which are about as quick to make again as to fetch. */
export function keepsTaps({ points }: Winograd, channels: number, filters: number): boolean {
  return points === 6 && channels * filters >= LARGE_FILTER;
}

export interface ConvSize {
  readonly geometry: ConvGeometry;
  readonly kernel: Shape;
  readonly channels: number;
  /** [items, filters, ...sizes] of the image that the patches must cover. */
  readonly output: Shape;
  /** How many windows the direct method would multiply. */
  readonly windows: number;
}

/** The variant that pays best, if any does, among those that give at least `leastOutputs` on a side. */
export function chooseWinograd(
  { geometry, kernel, channels, output, windows }: ConvSize,
  leastOutputs = 2,
): Winograd | undefined {
  const isPlain = geometry.groups === 1 && [...geometry.stride, ...geometry.dilation].every((step) => step === 1);
  if (!isPlain || kernel.length !== 2 || kernel[0] !== kernel[1]) return undefined;
  const [items, filters, height, width] = output;
  const weights = packedSize(channels, filters);
  const transforms = TRANSFORM_COST * (roundUp(channels, 4) + roundUp(filters, 4) + CALL_CHANNELS);
  let best: Winograd | undefined;
  let least = (kernel[0] ** 2 * channels * filters * (windows + WEIGHT_COST)) / LEAST_GAIN;
  for (const variant of VARIANTS) {
    if (variant.taps !== kernel[0] || variant.outputs < leastOutputs) continue;
    const patches = items * Math.ceil(height / variant.outputs) * Math.ceil(width / variant.outputs);
    const weightCost = keepsTaps(variant, channels, filters) ? FROM_TAPS_COST : WEIGHT_COST;
    const cost = variant.points ** 2 * (patches * (weights + transforms) + weightCost * weights);
    if (cost < least) [best, least] = [variant, cost];
  }
  return best;
}
