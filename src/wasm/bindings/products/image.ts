// The input of a convolution, in the forms that the kernels read.

import { channelsLastStrides } from "../../../core/layout.js";
import { checkLimits, numel, type Shape } from "../../../core/shape.js";
import type { Value } from "../../../core/value.js";
import type { ConvGeometry } from "../../../ops/conv-geometry.js";
import * as kernels from "../../generated/kernels.js";
import type { Pointer } from "../../step-code.js";
import type { Steps } from "../../steps.js";
import { windowOn } from "./epilogue.js";
import { FLOAT, type Loops, loop, loopsOf, nested } from "./loops.js";

type Sliding = Pick<ConvGeometry, "stride" | "dilation" | "padBefore">;

/** With fewer channels than this, padding transposes them on the way, one float at a time. */
const FEW_CHANNELS = 8;

const PADDED_TILE_FLOATS = 16 * 1024;

export function hasChannelsLast(x: Value): boolean {
  return x.strides[1] === 1 || x.shape[1] <= 1;
}

/** `x`, or a copy of it, with the channels of each pixel side by side. */
export function withChannelsLast(steps: Steps, x: Value): Value {
  return hasChannelsLast(x) ? x : steps.arranged(x, channelsLastStrides(x.shape));
}

/** A channels-last copy of `x` in which each channel comes `times` in a row. */
export function withRepeatedChannels(steps: Steps, x: Value, times: number): Value {
  if (times === 1) return x;
  const shape = x.shape.with(1, x.shape[1] * times);
  const repeated = steps.temporary({ dtype: x.dtype, shape, strides: channelsLastStrides(shape) });
  const split = [...x.shape, times];
  steps.copy(windowOn(x, split, [...x.strides, 0]), windowOn(repeated, split, [...repeated.strides.with(1, times), 1]));
  return repeated;
}

/** The table of assembly/conv/axes.ts. Missing dimensions come first, with a size of 1. */
export function axesTable(steps: Steps, x: Value, outputSizes: Shape, kernel: Shape, geometry: Sliding): Pointer {
  const { stride, dilation, padBefore } = geometry;
  const words: number[] = [];
  for (let dim = kernel.length - 3; dim < kernel.length; dim++) {
    if (dim < 0) words.push(1, 1, 1, 1, 1, 0, 0);
    else {
      const inputStride = x.strides[dim + 2] * FLOAT;
      words.push(
        x.shape[dim + 2],
        outputSizes[dim],
        kernel[dim],
        stride[dim],
        dilation[dim],
        padBefore[dim],
        inputStride,
      );
    }
  }
  return steps.table(words);
}

/** A channels-last image that holds every window of the convolution whole, the first one at its origin. */
export function paddedImage(steps: Steps, x: Value, outputSizes: Shape, kernel: Shape, geometry: Sliding): Value {
  const { stride, dilation, padBefore } = geometry;
  const sizes = outputSizes.map((size, dim) => (size - 1) * stride[dim] + (kernel[dim] - 1) * dilation[dim] + 1);
  if (sizes.every((size, dim) => padBefore[dim] === 0 && size <= x.shape[dim + 2])) return withChannelsLast(steps, x);

  const [items, channels] = x.shape;
  const input = channels < FEW_CHANNELS ? x : withChannelsLast(steps, x);
  const shape = [items, channels, ...sizes];
  checkLimits("conv, in its padded input", shape);
  const padded = steps.temporary({ dtype: x.dtype, shape, strides: channelsLastStrides(shape) });
  const rows = items * numel(sizes.slice(0, -1));
  const tileRows = Math.ceil(PADDED_TILE_FLOATS / Math.max(channels * sizes[sizes.length - 1], 1));
  kernels.padImage(
    steps,
    { tiles: Math.ceil(rows / tileRows), work: padded.numel },
    {
      input: steps.at(input),
      axes: axesTable(steps, input, sizes, kernel, geometry),
      itemStride: input.strides[0] * FLOAT,
      channelStride: (channels === 1 ? 1 : input.strides[1]) * FLOAT,
      channels,
      output: steps.at(padded),
      rows,
      tileRows,
    },
  );
  return padded;
}

/** Loops over `sizes` that move `spacing` pixels of `image` at a time. */
function spatialLoops(image: Value, sizes: Shape, spacing: readonly number[]): Loops {
  return { sizes, strides: spacing.map((pixels, dim) => pixels * image.strides[dim + 2]) };
}

/** Loops over where each window starts in a padded image. */
export function pixelLoops(image: Value, outputSizes: Shape, stride: readonly number[]): Loops {
  return nested(loopsOf(image, 0, 1), spatialLoops(image, outputSizes, stride));
}

/** Loops over the floats of one window: the taps, then `channels` of each. */
export function windowLoops(image: Value, kernel: Shape, dilation: readonly number[], channels: number): Loops {
  return nested(spatialLoops(image, kernel, dilation), loop(channels, 1));
}
