// Layers that only move elements, or resample them.

import { checkChoice, checkInteger, checkOptions } from "../core/arguments.js";
import type { Shape } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { type GridSampleOptions, gridSample as sampleAtGrid } from "../ops/grid-sample.js";
import { INTERPOLATE_OPTIONS, type InterpolateOptions, interpolate as resize } from "../ops/interpolate.js";
import { pixelShuffle, pixelUnshuffle } from "../ops/rearrange.js";
import { checkFloat } from "../ops/reduce.js";
import { unflatten } from "../ops/regroup.js";
import { flatten } from "../ops/view.js";
import { named } from "../tensor/methods.js";
import { call, type Tensor } from "../tensor.js";
import { checkFlag } from "./state.js";
import { Stateless } from "./stateless.js";

/** Returns its input: a stand-in for a layer that is left out. */
export class Identity extends Stateless {
  constructor() {
    super((x) => x);
  }
}

/** Merges the dimensions from `startDim` (1) to `endDim` (-1). */
export class Flatten extends Stateless {
  constructor(...args: [startDim?: number, endDim?: number] | [options: { startDim?: number; endDim?: number }]) {
    const { startDim = 1, endDim = -1 } = named("Flatten", args, ["startDim", "endDim"]);
    super((x) => flatten(x, startDim, endDim), args);
  }
}

/** Splits one dimension into several. */
export class Unflatten extends Stateless {
  constructor(dim: number, sizes: Shape) {
    checkInteger("Unflatten", "dim", dim);
    super((x) => unflatten(x, dim, sizes), [dim, sizes]);
  }
}

/** Resizes the spatial dimensions of [N, C, ...spatial], to `size` or by `scaleFactor`. */
export function interpolate(input: Tensor, options: InterpolateOptions): Tensor {
  return call("interpolate", resize, input, options);
}

/** {@link interpolate} as a layer. */
export class Upsample extends Stateless {
  constructor(options: InterpolateOptions) {
    const settings = { ...checkOptions("Upsample", options, INTERPOLATE_OPTIONS) };
    super((x) => resize(x, settings), [settings]);
  }
}

/** Reads [N, C, H, W] at each point of `grid` [N, rows, columns, 2], which is (x, y) from -1 to 1. Volumes go likewise. */
export function gridSample(input: Tensor, grid: Tensor, options?: GridSampleOptions): Tensor {
  const who = "gridSample";
  const given = checkOptions(who, options, ["mode", "paddingMode", "alignCorners"]);
  const { mode = "bilinear", paddingMode = "zeros", alignCorners = false } = given;
  checkChoice(who, "mode", mode, ["bilinear", "nearest", "bicubic"]);
  checkChoice(who, "paddingMode", paddingMode, ["zeros", "border", "reflection"]);
  const settings = { mode, paddingMode, alignCorners: checkFlag(who, "alignCorners", alignCorners) };
  return call(who, (x: Value, points: Value) => sampleAtGrid(who, checkFloat(who, x), points, settings), input, grid);
}

/** Moves channels into space: [..., C * r * r, H, W] becomes [..., C, H * r, W * r]. */
export class PixelShuffle extends Stateless {
  constructor(upscaleFactor: number) {
    checkInteger("PixelShuffle", "upscaleFactor", upscaleFactor, 1);
    super((x) => pixelShuffle(x, upscaleFactor), [upscaleFactor]);
  }
}

/** The inverse of {@link PixelShuffle}. */
export class PixelUnshuffle extends Stateless {
  constructor(downscaleFactor: number) {
    checkInteger("PixelUnshuffle", "downscaleFactor", downscaleFactor, 1);
    super((x) => pixelUnshuffle(x, downscaleFactor), [downscaleFactor]);
  }
}
