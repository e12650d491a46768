// Resize, and Upsample before it: one pass of the resampling kernel for each axis that changes.

import { isFloat } from "../../core/dtype.js";
import { fail } from "../../core/errors.js";
import { checkShape, formatShape, normalizeDims, range } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { where } from "../../ops/compare.js";
import { full } from "../../ops/copy.js";
import { sequence } from "../../ops/create.js";
import { indexSelect } from "../../ops/indexing.js";
import { resample } from "../../ops/resample.js";
import { cubic, filterTaps, LINEAR, nearestTaps, type Taps } from "../../ops/taps.js";
import { constant, toNumbers } from "../../ops/transfer.js";
import type { Attributes } from "../attributes.js";
import { type Evaluate, type OnnxNode, type OperatorTable, operator } from "../operator.js";
import { verbatim } from "../verbatim.js";
import { along, checkLength, required } from "./arguments.js";

/** How one dimension changes. */
interface Axis {
  readonly dim: number;
  readonly from: number;
  readonly to: number;
  readonly scale: number;
  /** The output's size before it was rounded down. */
  readonly exact: number;
  /** The part of the input that is cropped, as fractions of its length. */
  readonly start: number;
  readonly end: number;
}

/** Where an output lies in the input. */
type Transform = (output: number, axis: Axis) => number;

const halfPixel: Transform = (output, { scale }) => (output + 0.5) / scale - 0.5;

const TRANSFORMS: Readonly<Record<string, Transform>> = {
  half_pixel: halfPixel,
  half_pixel_symmetric: (output, axis) => (axis.from / 2) * (1 - axis.to / axis.exact) + halfPixel(output, axis),
  pytorch_half_pixel: (output, axis) => (axis.to > 1 ? halfPixel(output, axis) : 0),
  align_corners: (output, { from, to }) => (to > 1 ? (output * (from - 1)) / (to - 1) : 0),
  asymmetric: (output, { scale }) => output / scale,
  tf_half_pixel_for_nn: (output, { scale }) => (output + 0.5) / scale,
  tf_crop_and_resize: (output, { from, to, start, end }) =>
    (start + (end - start) * (to > 1 ? output / (to - 1) : 0.5)) * (from - 1),
};

const ROUNDINGS: Readonly<Record<string, (position: number) => number>> = {
  round_prefer_floor: (position) => Math.ceil(position - 0.5),
  round_prefer_ceil: (position) => Math.floor(position + 0.5),
  floor: Math.floor,
  ceil: Math.ceil,
};

interface Method {
  readonly copies: boolean;
  tapsOf(axis: Axis): Taps;
}

function methodOf(attributes: Attributes, transform: Transform, isLegacy: boolean): Method {
  const mode = attributes.choice("mode", ["nearest", "linear", "bilinear", "cubic"]);
  const rounding = ROUNDINGS[attributes.choice("nearest_mode", Object.keys(ROUNDINGS))];
  const keys = cubic(attributes.float("cubic_coeff_a", -0.75));
  const [antialias, excludeOutside] = [attributes.flag("antialias"), attributes.flag("exclude_outside")];
  return {
    copies: mode === "nearest",
    tapsOf(axis) {
      const { from, to, scale } = axis;
      const position = (output: number): number => transform(output, axis);
      if (mode === "nearest") {
        const round = !isLegacy ? rounding : scale < 1 ? Math.ceil : Math.floor;
        // Scales are float32, so a position that is meant to be whole, or a tie, is so only to that precision.
        return nearestTaps(from, to, (output) => round(Math.fround(position(output))));
      }
      const stretch = antialias ? Math.max(1 / scale, 1) : 1;
      return filterTaps(from, to, { filter: mode === "cubic" ? keys : LINEAR, position, stretch, excludeOutside });
    },
  };
}

function resized(x: Value, axes: readonly Axis[], { copies, tapsOf }: Method): Value {
  const shape = checkShape(
    "Resize",
    x.shape.map((size, dim) => axes.find((axis) => axis.dim === dim)?.to ?? size),
  );
  if (shape.includes(0)) return full(x.backend, { dtype: x.dtype, shape }, 0);
  if (x.numel === 0) fail("SHAPE", `Resize: cannot fill ${formatShape(shape)} from ${formatShape(x.shape)}`);
  if (copies && !isFloat(x.dtype)) {
    const sourcesOf = (axis: Axis): Value => constant(x.backend, "int32", [axis.to], tapsOf(axis).firsts);
    return axes.reduce((y, axis) => indexSelect(y, axis.dim, sourcesOf(axis)), x);
  }
  const taps = new Map(axes.map((axis) => [axis.dim, tapsOf(axis)]));
  return resample(
    x,
    range(x.rank).map((dim) => taps.get(dim)),
  );
}

type Sizing = Pick<Axis, "to" | "scale" | "exact">;

function byScales(from: readonly number[], scales: readonly number[]): Sizing[] {
  checkLength("Resize", "scales", scales, from.length);
  if (!scales.every((scale) => scale > 0)) fail("ARGUMENT", `Resize: scales must be positive: ${formatShape(scales)}`);
  // In float32, so that 0.7 of 10 is 7.
  return scales.map((scale, i) => ({ scale, exact: from[i] * scale, to: Math.floor(Math.fround(from[i] * scale)) }));
}

function bySizes(from: readonly number[], sizes: readonly number[], policy: string): Sizing[] {
  checkLength("Resize", "sizes", sizes, from.length);
  const scales = sizes.map((size, i) => (size === from[i] ? 1 : size / from[i]));
  if (policy === "stretch") return sizes.map((to, i) => ({ to, exact: to, scale: scales[i] }));
  const scale = (policy === "not_larger" ? Math.min : Math.max)(...scales);
  return from.map((size) => ({ scale, exact: size * scale, to: Math.round(size * scale) }));
}

/** Lists that are left out may also be empty tensors. */
function listOf(value: Value | undefined): number[] | undefined {
  return value?.numel ? toNumbers("Resize", value) : undefined;
}

function resize({ attributes, backend }: OnnxNode): Evaluate {
  const transformName = attributes.choice("coordinate_transformation_mode", Object.keys(TRANSFORMS));
  const [transform, crops] = [TRANSFORMS[transformName], transformName === "tf_crop_and_resize"];
  const method = methodOf(attributes, transform, false);
  const policy = attributes.choice("keep_aspect_ratio_policy", ["stretch", "not_larger", "not_smaller"]);
  const [givenAxes, outside] = [attributes.optionalInts("axes"), attributes.float("extrapolation_value", 0)];

  const withOutsideFilled = (y: Value, axis: Axis): Value => {
    const isInside = (position: number): number => Number(position >= 0 && position <= axis.from - 1);
    const mask = sequence("Resize", backend, "bool", axis.to, (output) => isInside(transform(output, axis)));
    return where(along(mask, axis.dim, y.shape), y, full(backend, { dtype: y.dtype, shape: [] }, outside));
  };

  return ([x, ...lists]) => {
    const dims = normalizeDims("Resize", givenAxes ?? range(x.rank), x.rank);
    const from = dims.map((dim) => x.shape[dim]);
    const [roi, scales, sizes] = [crops ? listOf(lists[0]) : undefined, listOf(lists[1]), listOf(lists[2])];
    if (roi) checkLength("Resize", "roi", roi, 2 * dims.length);
    if (scales && sizes) fail("FORMAT", "Resize: takes either scales or sizes, not both");
    const sizings = scales ? byScales(from, scales) : bySizes(from, required("Resize", "sizes", sizes), policy);
    const axes = dims
      .map((dim, i) => ({ dim, from: from[i], ...sizings[i], start: roi?.[i] ?? 0, end: roi?.[dims.length + i] ?? 1 }))
      .filter(({ scale, start, end }) => scale !== 1 || start !== 0 || end !== 1);
    const y = resized(x, axes, method);
    return crops ? axes.reduce(withOutsideFilled, y) : y;
  };
}

/** Upsample, and Resize before opset 11. */
function upsample({ attributes, opType, opset }: OnnxNode): Evaluate {
  const method = methodOf(attributes, TRANSFORMS.asymmetric, true);
  const fixed = opset < 9 ? attributes.floats("scales") : undefined;
  return ([x, scales]) => {
    const sizings = byScales(x.shape, fixed ?? required(opType, "scales", listOf(scales)));
    const axes = sizings.map((sizing, dim) => ({ dim, from: x.shape[dim], ...sizing, start: 0, end: 1 }));
    return resized(
      x,
      axes.filter(({ scale }) => scale !== 1),
      method,
    );
  };
}

export const RESIZE: OperatorTable = {
  Resize: operator([1, 4], (node) => (node.opset < 11 ? upsample(node) : verbatim(resize)(node))),
  Upsample: operator([1, 2], upsample),
};
