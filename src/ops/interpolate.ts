import { apply, checkValue } from "../core/apply.js";
import { checkChoice, checkInteger, checkNumber, checkOptions } from "../core/arguments.js";
import { describe, fail } from "../core/errors.js";
import type { Op } from "../core/op.js";
import { formatShape, type Shape } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { add, clamp, minimum, mul, sub } from "./arithmetic.js";
import { cast } from "./copy.js";
import { arange, linspace, rampOp } from "./create.js";
import { indexSelect } from "./indexing.js";
import { isLongSignal, resample } from "./resample.js";
import {
  adaptiveWindows,
  averageTaps,
  checkOutputSize,
  cubic,
  filterTaps,
  LINEAR,
  nearestTaps,
  type Taps,
} from "./taps.js";

export type InterpolationMode = "nearest" | "nearest-exact" | "linear" | "bilinear" | "trilinear" | "bicubic" | "area";

export interface InterpolateOptions {
  /** The spatial sizes of the result. Give either this or `scaleFactor`. */
  readonly size?: number | readonly number[];
  readonly scaleFactor?: number | readonly number[];
  /** By default "nearest". */
  readonly mode?: InterpolationMode;
  /** Lines up the centers of the corner elements instead of their outer edges. For the linear and cubic modes. */
  readonly alignCorners?: boolean;
  /** Samples by the ratio of the sizes, which are rounded down, instead of by `scaleFactor` itself. */
  readonly recomputeScaleFactor?: boolean;
  /** Averages over all the elements that shrink into one, as Pillow does. For the linear and cubic modes. */
  readonly antialias?: boolean;
}

export interface InterpolateAttrs {
  readonly size: Shape;
  /** For each spatial dimension, the factor to sample by, if it is not the ratio of the sizes. */
  readonly scales: readonly number[] | undefined;
  readonly mode: InterpolationMode;
  readonly alignCorners: boolean;
  readonly antialias: boolean;
}

export const INTERPOLATE_OPTIONS = [
  "size",
  "scaleFactor",
  "mode",
  "alignCorners",
  "recomputeScaleFactor",
  "antialias",
] as const;
const MODES = ["nearest", "nearest-exact", "linear", "bilinear", "trilinear", "bicubic", "area"] as const;

/** How many spatial dimensions each mode with a filter is for. */
const FILTERED_DIMS: Partial<Record<InterpolationMode, number>> = { linear: 1, bilinear: 2, bicubic: 2, trilinear: 3 };

export const interpolateOp: Op<readonly [Value], InterpolateAttrs> = {
  name: "interpolate",
  infer: ([x], { size }) => ({ dtype: x.dtype, shape: [...x.shape.slice(0, 2), ...size] }),
  expand([x], attrs) {
    if (!needsNoTables(x, attrs)) return resample(x, axesFor(x.shape.slice(2), attrs));
    checkOutputSize("resize", attrs.size[0]);
    return attrs.mode === "linear" ? blendNeighbours(x, attrs) : pickNearest(x, attrs);
  },
};

/** Resizes the spatial dimensions of [N, C, ...spatial]. */
export function interpolate(x: Value, options: InterpolateOptions): Value {
  const who = "interpolate";
  const { size, scaleFactor, mode = "nearest", ...flags } = checkOptions(who, options, INTERPOLATE_OPTIONS);
  const [alignCorners, antialias, recompute] = (["alignCorners", "antialias", "recomputeScaleFactor"] as const).map(
    (name) => checkChoice(who, name, flags[name] ?? false, [true, false]),
  );
  const input = checkValue(who, x).shape.slice(2);
  const filteredDims = FILTERED_DIMS[checkChoice(who, "mode", mode, MODES)];
  if (input.length === 0 || input.length !== (filteredDims ?? input.length)) {
    const dims = filteredDims ?? "1 or more";
    fail("SHAPE", `${who}: mode "${mode}" needs [N, C] and ${dims} spatial dimensions, not ${formatShape(x.shape)}`);
  }
  if (!filteredDims && (alignCorners || antialias)) {
    fail("ARGUMENT", `${who}: alignCorners and antialias are for the linear and cubic modes, not "${mode}"`);
  }
  if ((size === undefined) === (scaleFactor === undefined)) fail("ARGUMENT", `${who}: give either size or scaleFactor`);

  const scales =
    scaleFactor === undefined
      ? undefined
      : perDim("scaleFactor", scaleFactor, input).map((scale) => checkNumber(who, "scaleFactor", scale, 0, 2 ** 31));
  const output =
    scales?.map((scale, dim) => Math.floor(input[dim] * scale)) ??
    perDim("size", size, input).map((length) => checkInteger(who, "size", length, 1));
  if (input.includes(0) || output.includes(0)) {
    fail("SHAPE", `${who}: no spatial size may be 0, but ${formatShape(input)} would become ${formatShape(output)}`);
  }
  const attrs = { size: output, scales: recompute ? undefined : scales, mode, alignCorners, antialias };
  return apply(interpolateOp, [x], attrs);
}

function perDim(name: string, given: unknown, input: Shape): readonly unknown[] {
  if (!Array.isArray(given)) return input.map(() => given);
  if (given.length === input.length) return given;
  return fail("ARGUMENT", `interpolate: ${name} must be one number or ${input.length}, not ${describe(given)}`);
}

/** Such as a sound that changes its rate, on a device that makes float64 positions itself. */
function needsNoTables(x: Value, { size, mode, antialias }: InterpolateAttrs): boolean {
  return isLongSignal(x, size) && mode !== "area" && !antialias && x.backend.supports(rampOp, [x], undefined);
}

function blendNeighbours(x: Value, { size: [to], scales, alignCorners }: InterpolateAttrs): Value {
  const last = x.shape[2] - 1;
  const ratio = scales ? 1 / scales[0] : x.shape[2] / to;
  const [start, end] = alignCorners ? [0, last] : [0.5 * ratio - 0.5, (to - 0.5) * ratio - 0.5];
  const positions = clamp(linspace(x.backend, "float64", start, end, to), 0, last);
  const lows = cast(positions, "int32");
  const shares = cast(sub(positions, lows), "float32");
  const [low, high] = [lows, minimum(add(lows, 1), last)].map((places) => indexSelect(x, 2, places));
  return add(mul(low, sub(1, shares)), mul(high, shares));
}

/** It rounds as `tapsFor` does. */
function pickNearest(x: Value, { size: [to], scales, mode }: InterpolateAttrs): Value {
  const ratio = Math.fround(scales ? 1 / scales[0] : x.shape[2] / to);
  const positions = cast(mul(arange(x.backend, "float64", mode === "nearest" ? 0 : 0.5, to), ratio), "float32");
  return indexSelect(x, 2, minimum(cast(positions, "int32"), x.shape[2] - 1));
}

/** Tables of up to this many weights, a few megabytes in all, outlive their call. */
const MOST_KEPT_WEIGHTS = 2 ** 18;

let latest: { readonly key: string; readonly axes: readonly Taps[] } | undefined;

/** The latest tables are kept, since a loop resizes alike each time and making them can take longer than using them. */
export function axesFor(from: Shape, attrs: InterpolateAttrs): readonly Taps[] {
  const key = JSON.stringify([from, attrs]);
  if (latest?.key === key) return latest.axes;
  const axes = from.map((size, dim) => tapsFor(size, dim, attrs));
  if (axes.every(({ weights }) => weights.length <= MOST_KEPT_WEIGHTS)) latest = { key, axes };
  return axes;
}

function tapsFor(from: number, dim: number, { size, scales, mode, alignCorners, antialias }: InterpolateAttrs): Taps {
  const to = size[dim];
  if (mode === "area") return averageTaps(adaptiveWindows(from, to));
  const edgeRatio = scales ? 1 / scales[dim] : from / to;
  if (!FILTERED_DIMS[mode]) {
    // PyTorch finds the source in float32, and where that is nearly whole the rounding decides.
    const offset = mode === "nearest" ? 0 : 0.5;
    return nearestTaps(from, to, (output) => Math.floor(Math.fround((output + offset) * Math.fround(edgeRatio))));
  }
  const ratio = alignCorners ? (to > 1 ? (from - 1) / (to - 1) : 0) : edgeRatio;
  return filterTaps(from, to, {
    filter: mode === "bicubic" ? cubic(antialias ? -0.5 : -0.75) : LINEAR,
    position: (output) => (alignCorners && !antialias ? output * ratio : (output + 0.5) * ratio - 0.5),
    stretch: antialias ? Math.max(ratio, 1) : 1,
    excludeOutside: antialias,
  });
}
