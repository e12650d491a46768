// Reading an image at coordinates which are themselves a tensor.

import { fail } from "../core/errors.js";
import { formatShape, numel } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { add, clamp, minimum, mul, remainder, sub } from "./arithmetic.js";
import { cast, contiguous, fullLike } from "./copy.js";
import { positions } from "./create.js";
import { indexSelect } from "./indexing.js";
import { padConstant } from "./join.js";
import { checkFloat, widened } from "./reduce.js";
import { movedim } from "./regroup.js";
import { floor, round } from "./unary.js";
import { reshape, select, unsqueeze } from "./view.js";

export interface GridSampleOptions {
  /** By default "bilinear", which with three spatial dimensions is trilinear. */
  mode?: "bilinear" | "nearest" | "bicubic";
  /** What lies outside the image, by default "zeros". */
  paddingMode?: "zeros" | "border" | "reflection";
  /** Whether -1 and 1 are the centres of the corner pixels, and not their outer edges. */
  alignCorners?: boolean;
}

/** For each point, one of the whole coordinates that it reads along an axis, and the weight of that. */
type GridTap = readonly [coordinate: Value, weight?: Value];

export function linearTaps(position: Value): GridTap[] {
  const below = floor(position);
  const past = sub(position, below);
  return [
    [below, sub(1, past)],
    [add(below, 1), past],
  ];
}

/** Keys' cubic convolution, with a slope of -0.75. */
function cubicTaps(position: Value): GridTap[] {
  const [[below, toGo = position], [, past = position]] = linearTaps(position);
  const near = (d: Value): Value => add(mul(mul(sub(mul(d, 1.25), 2.25), d), d), 1);
  const far = (d: Value, rest: Value): Value => mul(mul(mul(d, -0.75), rest), rest);
  return [far(past, toGo), near(past), near(toGo), far(toGo, past)].map((weight, i) => [add(below, i - 1), weight]);
}

/**
 * Weighted sums of the pixels of `x` [N, C, ...spatial], as [N, points, C]. There is a list of taps [N, points] for each
 * spatial axis. Outside the image are zeros.
 */
export function sample(x: Value, axes: readonly (readonly GridTap[])[]): Value {
  const [batch, channels, ...sizes] = x.shape;
  const margins = [0, ...sizes.map(() => 1), 0];
  const padded = contiguous(padConstant(movedim(x, 1, -1), margins, margins));
  const pixels = reshape(padded, [numel(padded.shape.slice(0, -1)), channels]);
  // Twice clamped, since a NaN passes the first.
  const placesOf = (coordinate: Value, size: number): Value =>
    clamp(cast(clamp(add(coordinate, 1), 0, size + 1), "int32"), 0, size + 1);
  const placed = axes.map((taps, axis) => taps.map(([at, weight]): GridTap => [placesOf(at, sizes[axis]), weight]));
  const blend = (rows: Value, axis: number): Value => {
    if (axis === sizes.length) return indexSelect(pixels, 0, rows);
    const firsts = mul(rows, sizes[axis] + 2);
    const terms = placed[axis].map(([places, weight]) => {
      const inner = blend(add(firsts, places), axis + 1);
      return weight ? mul(inner, unsqueeze(weight, -1)) : inner;
    });
    return terms.reduce((a, b) => add(a, b));
  };
  return blend(positions(x.backend, batch, 2), 0);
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
  const tapsAlong = (normalized: Value, size: number): GridTap[] => {
    const position = add(mul(normalized, (size - 1) / 2 + overhang), (size - 1) / 2);
    const inside = (at: Value): Value => {
      if (paddingMode === "zeros") return at;
      return clamp(paddingMode === "border" ? at : reflected(at, -overhang, size - 1 + overhang), 0, size - 1);
    };
    if (mode === "nearest") return [[round(inside(position))]];
    if (mode === "bilinear") return linearTaps(inside(position));
    return cubicTaps(position).map(([at, weight]) => [inside(at), weight]);
  };
  const points = reshape(widened(grid), [batch, numel(places), sizes.length]);
  const axes = sizes.map((size, axis) => tapsAlong(select(points, 2, -1 - axis), size));
  return cast(movedim(reshape(sample(widened(x), axes), [batch, ...places, channels]), -1, 1), x.dtype);
}
