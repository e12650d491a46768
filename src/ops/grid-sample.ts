// Reading an image at coordinates which are themselves a tensor.

import { apply } from "../core/apply.js";
import { fail } from "../core/errors.js";
import { formatShape, numel } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { add, clamp, minimum, mul, remainder, sub } from "./arithmetic.js";
import { type Blending, blendOp } from "./blend.js";
import { cast, contiguous, fullLike } from "./copy.js";
import { positions } from "./create.js";
import { padConstant, stack } from "./join.js";
import { checkFloat, widened } from "./reduce.js";
import { movedim } from "./regroup.js";
import { floor, round } from "./unary.js";
import { flatten, reshape, select, unsqueeze } from "./view.js";

export interface GridSampleOptions {
  /** By default "bilinear", which with three spatial dimensions is trilinear. */
  mode?: "bilinear" | "nearest" | "bicubic";
  /** What lies outside the image, by default "zeros". */
  paddingMode?: "zeros" | "border" | "reflection";
  /** Whether -1 and 1 are the centres of the corner pixels, and not their outer edges. */
  alignCorners?: boolean;
}

/** [taps, ...points]: the whole coordinates that each point reads along one axis, and their weights. */
export type GridTaps = readonly [coordinates: Value, weights: Value];

/** Coordinates one apart from `first` on, with these weights. */
function tapsFrom(first: Value, weights: readonly Value[]): GridTaps {
  return [stack(weights.map((_, i) => add(first, i))), stack(weights)];
}

export function linearTaps(position: Value): GridTaps {
  const below = floor(position);
  const past = sub(position, below);
  return tapsFrom(below, [sub(1, past), past]);
}

/** Keys' cubic convolution, with a slope of -0.75. */
function cubicTaps(position: Value): GridTaps {
  const below = floor(position);
  const past = sub(position, below);
  const toGo = sub(1, past);
  const near = (d: Value): Value => add(mul(mul(sub(mul(d, 1.25), 2.25), d), d), 1);
  const far = (d: Value, rest: Value): Value => mul(mul(mul(d, -0.75), rest), rest);
  return tapsFrom(sub(below, 1), [far(past, toGo), near(past), near(toGo), far(toGo, past)]);
}

/** `x` [N, C, ...spatial] as `sample` reads it: with its channels last, and a border of zeros. */
export function bordered(x: Value): Value {
  const margins = x.shape.map((_, dim) => (dim > 0 && dim < x.rank - 1 ? 1 : 0));
  return contiguous(padConstant(movedim(x, 1, -1), margins, margins));
}

/**
 * [...points, C]: weighted sums of the pixels of `images`, which are `bordered`. Each point reads the image that `items`
 * names, at every combination of its taps along the spatial axes. The points of all these broadcast.
 */
export function sample(
  images: Value,
  items: Value,
  axes: readonly GridTaps[],
  reduce: Blending["reduce"] = "sum",
): Value {
  let [rows, weights] = [items, axes[0][1]];
  for (const [axis, [coordinates, factors]] of axes.entries()) {
    const size = images.shape[axis + 1];
    // Twice clamped, since a NaN passes the first.
    const places = clamp(cast(clamp(add(coordinates, 1), 0, size - 1), "int32"), 0, size - 1);
    rows = add(unsqueeze(mul(rows, size), axis), places);
    if (axis > 0) weights = mul(unsqueeze(weights, axis), factors);
  }
  const [pixels, last] = [flatten(images, 0, -2), axes.length - 1];
  return apply(blendOp, [pixels, flatten(rows, 0, last), flatten(weights, 0, last)], { reduce });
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
  const tapsAlong = (normalized: Value, size: number): GridTaps => {
    const position = add(mul(normalized, (size - 1) / 2 + overhang), (size - 1) / 2);
    const inside = (at: Value): Value => {
      if (paddingMode === "zeros") return at;
      return clamp(paddingMode === "border" ? at : reflected(at, -overhang, size - 1 + overhang), 0, size - 1);
    };
    if (mode === "nearest") return tapsFrom(round(inside(position)), [fullLike(position, 1)]);
    if (mode === "bilinear") return linearTaps(inside(position));
    const [coordinates, weights] = cubicTaps(position);
    return [inside(coordinates), weights];
  };
  const points = reshape(widened(grid), [batch, numel(places), sizes.length]);
  const axes = sizes.map((size, axis) => tapsAlong(select(points, 2, -1 - axis), size));
  const sampled = sample(bordered(widened(x)), positions(x.backend, batch, 2), axes);
  return cast(movedim(reshape(sampled, [batch, ...places, channels]), -1, 1), x.dtype);
}
