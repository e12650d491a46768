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

// Costs, in multiply-adds of a matrix product: to take one channel of one point through a transform, and to make or
// fetch one weight. The second keeps Winograd, whose weights are up to four times larger, off the smallest images.
const TRANSFORM_COST = 8;
const WEIGHT_COST = 8;

/** The calls of a transform cost about as much as this many more channels. */
const CALL_CHANNELS = 16;

/** Winograd must win by this much to be worth its rounding error and its memory. */
const LEAST_GAIN = 1.25;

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
    const cost = variant.points ** 2 * (patches * (weights + transforms) + WEIGHT_COST * weights);
    if (cost < least) [best, least] = [variant, cost];
  }
  return best;
}
