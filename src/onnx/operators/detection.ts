// Operators over boxes. They read the boxes on the host, since the work to do depends on them.

import { fail } from "../../core/errors.js";
import { framed } from "../../core/frame.js";
import { checkShape, range } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { mul } from "../../ops/arithmetic.js";
import { cast, contiguous, full } from "../../ops/copy.js";
import { indexSelect } from "../../ops/indexing.js";
import { stack } from "../../ops/join.js";
import { amax, sum, widened } from "../../ops/reduce.js";
import { constant, toHost, toNumbers } from "../../ops/transfer.js";
import { narrow, permute, select } from "../../ops/view.js";
import { type OperatorTable, operator } from "../operator.js";
import { checkRank, checkShapeOf, numberOf } from "./arguments.js";

type Box = readonly [top: number, left: number, bottom: number, right: number];

function areaOf([top, left, bottom, right]: Box): number {
  return (bottom - top) * (right - left);
}

/** Intersection over union, to the precision of the threshold that it is compared with. */
function overlapOf(a: Box, b: Box): number {
  const height = Math.min(a[2], b[2]) - Math.max(a[0], b[0]);
  const width = Math.min(a[3], b[3]) - Math.max(a[1], b[1]);
  if (height <= 0 || width <= 0) return 0;
  return Math.fround((height * width) / (areaOf(a) + areaOf(b) - height * width));
}

const nonMaxSuppression = operator([2, 5], ({ attributes, backend }) => {
  const who = "NonMaxSuppression";
  const isCentered = attributes.flag("center_point_box");
  const boxOf = ([a, b, c, d]: Float32Array): Box =>
    isCentered
      ? [b - d / 2, a - c / 2, b + d / 2, a + c / 2]
      : [Math.min(a, c), Math.min(b, d), Math.max(a, c), Math.max(b, d)];
  return ([boxes, scores, ...limits]) => {
    checkRank(who, "the scores", scores, 3);
    const [batch, classes, count] = scores.shape;
    checkShapeOf(who, "the boxes", boxes, [batch, count, 4]);
    const [most = 0, mostOverlap = 0, leastScore = -Infinity] = limits.map((limit) =>
      limit?.numel ? numberOf(who, "a limit", limit) : undefined,
    );
    const [corners, allScores] = [boxes, scores].map((each) => toHost(who, cast(each, "float32")).data as Float32Array);
    const selected: number[] = [];
    for (let row = 0; row < batch * classes && count > 0; row++) {
      const item = Math.floor(row / classes);
      const score = allScores.subarray(row * count, (row + 1) * count);
      const candidates: number[] = [];
      for (let i = 0; i < count; i++) if (score[i] > leastScore) candidates.push(i);
      const kept: Box[] = [];
      for (const index of candidates.sort((a, b) => score[b] - score[a])) {
        if (kept.length >= most) break;
        const box = boxOf(corners.subarray(4 * (item * count + index)));
        if (kept.some((better) => overlapOf(box, better) > mostOverlap)) continue;
        kept.push(box);
        selected.push(item, row % classes, index);
      }
    }
    return constant(backend, "int64", [selected.length / 3, 3], selected);
  };
});

/** What one bin of a region reads along one axis. */
type Bin = readonly (readonly [index: number, weight: number])[];

interface Region {
  readonly item: number;
  readonly rows: readonly Bin[];
  readonly columns: readonly Bin[];
}

/** Replaces dimension `dim` of [H, W, C] by the bins. Every bin has at least one tap. */
function poolAlong(x: Value, dim: number, bins: readonly Bin[], reduce: typeof sum): Value {
  const width = bins.reduce((most, { length }) => Math.max(most, length), 0);
  // Only a maximum has uneven bins, and to it a repeated tap makes no difference.
  const taps = bins.flatMap((bin) => range(width).map((tap) => bin[tap] ?? bin[0]));
  const [indices, weights] = [0, 1].map((part) => taps.map((tap) => tap[part]));
  const shape = [bins.length, width];
  const read = indexSelect(x, dim, constant(x.backend, "int32", shape, indices));
  return reduce(mul(read, constant(x.backend, x.dtype, [...shape, ...Array(2 - dim).fill(1)], weights)), dim + 1);
}

/** Pools each region of [N, C, H, W] into `size`, one axis after the other. */
function poolRegions(x: Value, regions: readonly Region[], size: readonly number[], reduce: typeof sum): Value {
  if (regions.length === 0) return full(x.backend, { dtype: x.dtype, shape: [0, x.shape[1], ...size] }, 0);
  const images = contiguous(permute(widened(x), [0, 2, 3, 1]));
  const pooled = regions.map(({ item, rows, columns }) =>
    framed(() => {
      const read = columns.flat().map(([index]) => index);
      const [left, right] = [Math.min, Math.max].map((pick) => read.reduce((a, b) => pick(a, b)));
      const strip = narrow(select(images, 0, item), 1, left, right - left + 1);
      const shifted = columns.map((bin): Bin => bin.map(([index, weight]) => [index - left, weight]));
      return poolAlong(poolAlong(strip, 0, rows, reduce), 1, shifted, reduce);
    }),
  );
  return cast(permute(stack(pooled), [0, 3, 1, 2]), x.dtype);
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

  const binsOf = (from: number, to: number, count: number, length: number): Bin[] => {
    const [start, end] = [from, to].map((edge) => Math.fround(edge * scale) - (isCentered ? 0.5 : 0));
    const step = Math.fround((isCentered ? end - start : Math.max(end - start, 1)) / count);
    const samples = ratio > 0 ? ratio : Math.ceil(step);
    if (samples * count > MOST_SAMPLES) fail("LIMIT", `${who}: a region takes more than 2^16 samples along one axis`);
    if (samples <= 0) return range(count).map(() => [[0, 0]]);
    return range(count).map((bin) =>
      range(samples).flatMap((i): Bin => {
        const position = start + (bin + (i + 0.5) / samples) * step;
        const share = position < -1 || position > length ? 0 : isMean ? 1 / samples : 1;
        const inside = Math.min(Math.max(position, 0), length - 1);
        const below = Math.floor(inside);
        return [
          [below, share * (below + 1 - inside)],
          [Math.min(below + 1, length - 1), share * (inside - below)],
        ];
      }),
    );
  };

  return ([x, rois, batchIndices]) => {
    const boxes = boxesOf(who, x, rois, 4);
    checkShapeOf(who, "batch_indices", batchIndices, [boxes.length]);
    const items = toNumbers(who, batchIndices);
    const regions = boxes.map(([left, top, right, bottom], i) => ({
      item: items[i],
      rows: binsOf(top, bottom, size[0], x.shape[2]),
      columns: binsOf(left, right, size[1], x.shape[3]),
    }));
    return poolRegions(x, regions, size, isMean ? sum : amax);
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
      return after > first ? range(after - first).map((i) => [first + i, 1]) : [[0, 0]];
    });
  };
  return ([x, rois]) => {
    const regions = boxesOf(who, x, rois, 5).map(([item, left, top, right, bottom]) => ({
      item,
      rows: binsOf(top, bottom, size[0], x.shape[2]),
      columns: binsOf(left, right, size[1], x.shape[3]),
    }));
    return poolRegions(x, regions, size, amax);
  };
});

export const DETECTION: OperatorTable = {
  NonMaxSuppression: nonMaxSuppression,
  RoiAlign: roiAlign,
  MaxRoiPool: maxRoiPool,
};
