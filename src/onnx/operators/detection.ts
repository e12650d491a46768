// Operators over boxes. They read the boxes on the host, since the work to do depends on them.

import { fail } from "../../core/errors.js";
import { framed } from "../../core/frame.js";
import { channelsLastStrides } from "../../core/layout.js";
import { checkShape, numel, range, type Shape } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { cast, full, withStrides } from "../../ops/copy.js";
import { cat } from "../../ops/join.js";
import { widened } from "../../ops/reduce.js";
import { type AxisTaps, type Pooling, sample } from "../../ops/sample.js";
import { nonMaxSuppression } from "../../ops/suppress.js";
import { constant, toNumbers } from "../../ops/transfer.js";
import { expand, flatten, reshape } from "../../ops/view.js";
import { type OperatorTable, operator } from "../operator.js";
import { checkRank, checkShapeOf, numberOf } from "./arguments.js";

const suppression = operator([2, 5], ({ attributes }) => {
  const who = "NonMaxSuppression";
  const isCentered = attributes.flag("center_point_box");
  return ([boxes, scores, ...limits]) => {
    checkRank(who, "the scores", scores, 3);
    const [batch, , count] = scores.shape;
    checkShapeOf(who, "the boxes", boxes, [batch, count, 4]);
    const [limit = 0, mostOverlap = 0, leastScore] = limits.map((each) =>
      each?.numel ? numberOf(who, "a limit", each) : undefined,
    );
    const most = Math.ceil(Math.min(Math.max(limit, 0), count));
    return nonMaxSuppression(who, boxes, scores, { isCentered, most, mostOverlap, leastScore });
  };
});

/** What one bin of a region reads along one axis: a pixel, its weight, a pixel, and so on. It reads at least one. */
type Bin = readonly number[];

/** The pixel that lies outside the image, and is zero. */
const OUTSIDE = -1;

interface Region {
  readonly item: number;
  /** The bins of its rows, and those of its columns. */
  readonly axes: readonly (readonly Bin[])[];
}

/** Regions are pooled together, each as widely as the widest, until they read about this many pixels in a channel. */
const READS_AT_ONCE = 2 ** 20;

/** Each bin is made `width` wide: by zeros for a sum, and for a maximum by its first tap again. */
function tapsOf(
  x: Value,
  regions: readonly Region[],
  axis: number,
  width: number,
  size: Shape,
  pooling: Pooling,
): AxisTaps {
  const count = regions.length * size[axis];
  const [pixels, weights] = [OUTSIDE, 0].map((filler, part) => {
    const numbers = new Float32Array(width * count);
    let i = 0;
    for (const { axes } of regions) {
      for (const bin of axes[axis]) {
        const spare = pooling === "sum" ? filler : bin[part];
        for (let tap = 0; tap < width; tap++)
          numbers[tap * count + i] = 2 * tap < bin.length ? bin[2 * tap + part] : spare;
        i++;
      }
    }
    const table = constant(x.backend, "float32", [width, regions.length, ...size.with(1 - axis, 1)], numbers);
    return flatten(expand(table, [-1, -1, ...size]), 2);
  });
  return [pixels, weights];
}

/** Pools each region of [N, C, H, W] into `size`. */
function poolRegions(who: string, x: Value, regions: readonly Region[], size: Shape, pooling: Pooling): Value {
  const shape = [regions.length, x.shape[1], ...size];
  if (regions.length === 0) return full(x.backend, { dtype: x.dtype, shape }, 0);
  const images = withStrides(widened(x), channelsLastStrides(x.shape));
  const parts: Value[] = [];
  for (let first = 0, end = 0; end < regions.length; first = end) {
    let widths = [0, 0];
    for (; end < regions.length; end++) {
      const wider = regions[end].axes.map((bins, axis) =>
        bins.reduce((width, bin) => Math.max(width, bin.length / 2), widths[axis]),
      );
      if (end > first && (end - first) * numel(size) * numel(wider) > READS_AT_ONCE) break;
      widths = wider;
    }
    const some = regions.slice(first, end);
    const items = some.map(({ item }) => normalizeItem(who, item, x.shape[0]));
    const pool = (): Value => {
      const axes = widths.map((width, axis) => tapsOf(x, some, axis, width, size, pooling));
      return sample(images, axes, constant(x.backend, "int32", [some.length], items), pooling);
    };
    parts.push(framed(pool));
  }
  return cast(reshape(parts.length > 1 ? cat(parts) : parts[0], shape), x.dtype);
}

function normalizeItem(who: string, item: number, batch: number): number {
  if (Number.isInteger(item) && item >= -batch && item < batch) return (item + batch) % batch;
  return fail("INDEX", `${who}: a region is in image ${item}, but there are ${batch}`);
}

function sizeOf(who: string, size: readonly number[]): readonly number[] {
  if (checkShape(who, size).length === 2 && !size.includes(0)) return size;
  return fail("FORMAT", `${who}: the output needs a height and a width, not [${size}]`);
}

function boxesOf(who: string, x: Value, rois: Value, width: number): number[][] {
  checkRank(who, "the input", x, 4);
  checkShapeOf(who, "rois", rois, [rois.shape[0] ?? 1, width]);
  const numbers = toNumbers(who, rois);
  if (!numbers.every(Number.isFinite)) fail("ARGUMENT", `${who}: the corners of a region must be finite`);
  return range(rois.shape[0]).map((i) => numbers.slice(i * width, (i + 1) * width));
}

/** Along one axis of one region. It is far more than any image has pixels. */
const MOST_SAMPLES = 2 ** 16;

const roiAlign = operator(3, ({ attributes, opset }) => {
  const who = "RoiAlign";
  const isMean = attributes.choice("mode", ["avg", "max"]) === "avg";
  const size = sizeOf(who, [attributes.int("output_height", 1), attributes.int("output_width", 1)]);
  const [ratio, scale] = [attributes.int("sampling_ratio", 0), attributes.float("spatial_scale", 1)];
  const transforms = ["half_pixel", "output_half_pixel"];
  const isCentered =
    attributes.choice("coordinate_transformation_mode", opset < 16 ? transforms.reverse() : transforms) ===
    "half_pixel";

  const read = (bin: number[], pixel: number, weight: number): void => {
    // In a mean, a pixel that the sample before read too is read once.
    let known = isMean ? Math.max(bin.length - 4, 0) : bin.length;
    while (known < bin.length && bin[known] !== pixel) known += 2;
    if (known < bin.length) bin[known + 1] += weight;
    else bin.push(pixel, weight);
  };

  const binsOf = (from: number, to: number, count: number, length: number): Bin[] => {
    const [start, end] = [from, to].map((edge) => Math.fround(edge * scale) - (isCentered ? 0.5 : 0));
    const step = Math.fround((isCentered ? end - start : Math.max(end - start, 1)) / count);
    const samples = ratio > 0 ? ratio : Math.ceil(step);
    if (samples * count > MOST_SAMPLES) fail("LIMIT", `${who}: a region takes more than 2^16 samples along one axis`);
    const share = isMean ? 1 / samples : 1;
    const bins: Bin[] = [];
    for (let place = 0; place < count; place++) {
      const bin: number[] = [];
      for (let i = 0; i < samples; i++) {
        const position = start + (place + (i + 0.5) / samples) * step;
        const inside = Math.min(Math.max(position, 0), length - 1);
        const below = Math.floor(inside);
        if (position < -1 || position > length) read(bin, OUTSIDE, 0);
        else {
          read(bin, below, share * (below + 1 - inside));
          read(bin, Math.min(below + 1, length - 1), share * (inside - below));
        }
      }
      bins.push(samples > 0 ? bin : [OUTSIDE, 0]);
    }
    return bins;
  };

  return ([x, rois, batchIndices]) => {
    const boxes = boxesOf(who, x, rois, 4);
    checkShapeOf(who, "batch_indices", batchIndices, [boxes.length]);
    const items = toNumbers(who, batchIndices);
    const regions = boxes.map(([left, top, right, bottom], i) => ({
      item: items[i],
      axes: [binsOf(top, bottom, size[0], x.shape[2]), binsOf(left, right, size[1], x.shape[3])],
    }));
    return poolRegions(who, x, regions, size, isMean ? "sum" : "amax");
  };
});

const maxRoiPool = operator(2, ({ attributes }) => {
  const who = "MaxRoiPool";
  const [size, scale] = [sizeOf(who, attributes.ints("pooled_shape")), attributes.float("spatial_scale", 1)];
  const binsOf = (from: number, to: number, count: number, length: number): Bin[] => {
    const [start, end] = [from, to].map((edge) => Math.sign(edge) * Math.round(Math.abs(Math.fround(edge * scale))));
    const step = Math.fround(Math.max(end - start + 1, 1) / count);
    return range(count).map((bin) => {
      const first = Math.max(start + Math.floor(Math.fround(bin * step)), 0);
      const after = Math.min(start + Math.ceil(Math.fround((bin + 1) * step)), length);
      return after > first ? range(after - first).flatMap((i) => [first + i, 1]) : [OUTSIDE, 0];
    });
  };
  return ([x, rois]) => {
    const regions = boxesOf(who, x, rois, 5).map(([item, left, top, right, bottom]) => ({
      item,
      axes: [binsOf(top, bottom, size[0], x.shape[2]), binsOf(left, right, size[1], x.shape[3])],
    }));
    return poolRegions(who, x, regions, size, "amax");
  };
});

export const DETECTION: OperatorTable = {
  NonMaxSuppression: suppression,
  RoiAlign: roiAlign,
  MaxRoiPool: maxRoiPool,
};
