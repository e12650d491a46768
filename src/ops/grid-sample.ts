// Reading an image at coordinates which are themselves a tensor.

import { fail } from "../core/errors.js";
import { formatShape, numel } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { add, clamp, minimum, mul, remainder, sub } from "./arithmetic.js";
import { cast, fullLike } from "./copy.js";
import { checkFloat, widened } from "./reduce.js";
import { type AxisTaps, sample, tapsFrom } from "./sample.js";
import { floor, round } from "./unary.js";
import { reshape, select } from "./view.js";

export interface GridSampleOptions {
  /** By default "bilinear", which with three spatial dimensions is trilinear. */
  mode?: "bilinear" | "nearest" | "bicubic";
  /** What lies outside the image, by default "zeros". */
  paddingMode?: "zeros" | "border" | "reflection";
  /** Whether -1 and 1 are the centres of the corner pixels, and not their outer edges. */
  alignCorners?: boolean;
}

/** Keys' cubic convolution, with a slope of -0.75. */
function cubicTaps(position: Value): Required<AxisTaps> {
  const below = floor(position);
  const past = sub(position, below);
  const toGo = sub(1, past);
  const near = (d: Value): Value => add(mul(mul(sub(mul(d, 1.25), 2.25), d), d), 1);
  const far = (d: Value, rest: Value): Value => mul(mul(mul(d, -0.75), rest), rest);
  return tapsFrom(sub(below, 1), [far(past, toGo), near(past), near(toGo), far(toGo, past)]);
}

/** Folds a coordinate back and forth into [low, high]. */
function reflected(coordinate: Value, low: number, high: number): Value {
  if (high <= low) return fullLike(coordinate, low);
  const period = 2 * (high - low);
  const phase = remainder(sub(coordinate, low), period);
  return add(minimum(phase, sub(period, phase)), low);
}

/** `x` [N, C, ...spatial] at each point of `grid` [N, ...places, axes], which gives the last axis first, from -1 to 1. */
export function gridSample(who: string, x: Value, grid: Value, options: Required<GridSampleOptions>): Value {
  const { mode, paddingMode, alignCorners } = options;
  const [batch, channels, ...sizes] = x.shape;
  const places = checkFloat(who, grid).shape.slice(1, -1);
  if (sizes.length === 0 || grid.rank !== x.rank || grid.shape[0] !== batch || grid.shape.at(-1) !== sizes.length) {
    const given = `${formatShape(x.shape)} and ${formatShape(grid.shape)}`;
    fail("SHAPE", `${who}: the input and the grid must be like [N, C, H, W] and [N, rows, columns, 2], not ${given}`);
  }
  const overhang = alignCorners ? 0 : 0.5;
  const tapsAlong = (normalized: Value, size: number): AxisTaps => {
    const position = add(mul(normalized, (size - 1) / 2 + overhang), (size - 1) / 2);
    const inside = (at: Value): Value => {
      if (paddingMode === "zeros") return at;
      return clamp(paddingMode === "border" ? at : reflected(at, -overhang, size - 1 + overhang), 0, size - 1);
    };
    if (mode === "nearest") return tapsFrom(round(inside(position)), [fullLike(position, 1)]);
    if (mode === "bilinear") return [inside(position)];
    const [coordinates, weights] = cubicTaps(position);
    return [inside(coordinates), weights];
  };
  const points = reshape(widened(grid), [batch, numel(places), sizes.length]);
  const axes = sizes.map((size, axis) => tapsAlong(select(points, 2, -1 - axis), size));
  return cast(reshape(sample(widened(x), axes), [batch, channels, ...places]), x.dtype);
}
