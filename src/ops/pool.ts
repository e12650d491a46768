// Pooling of [N, C, ...spatial], with 1 to 3 spatial dimensions. Global pooling is adaptive pooling to a size of 1.

import { apply, checkValue } from "../core/apply.js";
import { checkChoice } from "../core/arguments.js";
import { type DType, ITEM_SIZE, isFloat } from "../core/dtype.js";
import { fail } from "../core/errors.js";
import { channelsLastStrides, isContiguous } from "../core/layout.js";
import type { Op } from "../core/op.js";
import { formatShape, numel, range } from "../core/shape.js";
import type { Spec, Value } from "../core/value.js";
import { convOp } from "./conv.js";
import type { Sizes } from "./conv-geometry.js";
import { cast, full, zerosLike } from "./copy.js";
import { gather, scatterAdd } from "./indexing.js";
import {
  adaptiveGeometry,
  hasEmptyWindow,
  type PoolGeometry,
  type PoolSettings,
  paddedCounts,
  type SlidingGeometry,
  slidingGeometry,
  windowsOf,
} from "./pool-geometry.js";
import { checkFloat, mean } from "./reduce.js";
import { isLongSignal, resample } from "./resample.js";
import { averageTaps, type Windows } from "./taps.js";
import { flatten, reshape } from "./view.js";

export interface AvgPoolSettings extends PoolSettings {
  /** Whether the padding counts as zeros in the mean, as it does by default. */
  readonly countIncludePad?: boolean;
}

/** A shorter row would fill too few vectors, and a wider window would not stay in the cache. */
const PLANAR_ROWS = { least: 16, widestWindow: 2 ** 15, mostStride: 4 };

/** Whether the maxima of `x` are found in row-major order, as it lies, rather than with the channels last. */
export function poolsPlanes(x: Value, { sliding }: PoolGeometry): boolean {
  if (!sliding || !isFloat(x.dtype) || !isContiguous(x)) return false;
  const [width, stride, taps, dilation] = [x.shape, sliding.stride, sliding.kernel, sliding.dilation].map(
    (sizes) => sizes[sizes.length - 1],
  );
  return width >= PLANAR_ROWS.least && taps * dilation <= PLANAR_ROWS.widestWindow && stride <= PLANAR_ROWS.mostStride;
}

/** The result is channels-last, unless it `poolsPlanes`. A window that holds a NaN gives NaN. */
export const maxPoolOp: Op<readonly [Value], PoolGeometry> = {
  name: "maxPool",
  infer([x], geometry) {
    const { dtype, shape, strides } = pooledSpec(x, x.dtype, geometry);
    return { dtype, shape, strides: poolsPlanes(x, geometry) ? undefined : strides };
  },
  expand([x], geometry) {
    if (ITEM_SIZE[x.dtype] <= 2) return cast(apply(maxPoolOp, [cast(x, "float32")], geometry), x.dtype);
    const indices = apply(maxPoolIndicesOp, [x], geometry);
    return reshape(gather(flatten(x, 2), 2, flatten(indices, 2)), indices.shape);
  },
  saves: [[0]],
  gradient: ({ grad, inputs: [x], attrs }) => [apply(maxPoolBackwardOp, [x, grad], attrs)],
  flops: ([x], [output], { sliding }) => (sliding ? output.numel * numel(sliding.kernel) : x.numel),
};

/** Where each maximum is, as a row-major index into its channel: the first of equal values, or the last NaN. */
export const maxPoolIndicesOp: Op<readonly [Value], PoolGeometry> = {
  name: "maxPoolIndices",
  infer: ([x], geometry) => pooledSpec(x, "int64", geometry),
  host([x], [indices], geometry) {
    const windows = windowsOf(x.shape, geometry);
    const [inputArea, outputArea] = [numel(x.shape.slice(2)), numel(geometry.size)];
    for (let output = 0; output < outputArea; output++) {
      const places = placesIn(windows, output);
      for (let plane = 0; plane < x.shape[0] * x.shape[1]; plane++) {
        const at = (place: number): number | bigint => x.data[plane * inputArea + place];
        const best = places.reduce((held, place) => (at(place) > at(held) || Number.isNaN(at(place)) ? place : held));
        indices.data[plane * outputArea + output] = BigInt(best);
      }
    }
  },
};

/** It finds the maxima again, which costs less than writing and reading their indices. */
export const maxPoolBackwardOp: Op<readonly [x: Value, grad: Value], PoolGeometry> = {
  name: "maxPoolBackward",
  infer: ([{ dtype, shape }]) => ({ dtype, shape, strides: channelsLastStrides(shape) }),
  expand([x, grad], geometry) {
    const indices = flatten(apply(maxPoolIndicesOp, [x], geometry), 2);
    return reshape(scatterAdd(zerosLike(flatten(x, 2)), 2, indices, flatten(grad, 2)), x.shape);
  },
};

/** The mean over a box is a mean along each of its edges in turn. */
export const avgPoolOp: Op<readonly [Value], PoolGeometry & { readonly countIncludePad: boolean }> = {
  name: "avgPool",
  infer([x], { size }) {
    checkFloat("avgPool", x);
    return { dtype: x.dtype, shape: [...x.shape.slice(0, 2), ...size] };
  },
  expand([x], attrs) {
    if (!attrs.sliding && numel(attrs.size) === 1) return mean(x, range(x.rank).slice(2), true);
    const { sliding } = attrs;
    // Without padding, it makes no difference whether that counts.
    const padded =
      attrs.countIncludePad || !(sliding?.padBefore.some(Boolean) || sliding?.padAfter.some(Boolean))
        ? sliding
        : undefined;
    if (padded && !padded.ceilMode && isLongSignal(x, attrs.size)) return movingAverage(x, padded);
    const axes = windowsOf(x.shape, attrs).map((windows, dim) =>
      averageTaps(windows, padded && paddedCounts(windows, padded, dim)),
    );
    return resample(x, axes);
  },
};

/** A box filter on each row of [N, C, length]. */
function movingAverage(x: Value, { kernel: [taps], stride, dilation, padBefore, padAfter }: SlidingGeometry): Value {
  const box = full(x.backend, { dtype: x.dtype, shape: [1, 1, taps] }, 1 / taps);
  const [items, channels, length] = x.shape;
  const rows = reshape(x, [items * channels, 1, length]);
  const means = apply(convOp, [rows, box], { stride, dilation, padBefore, padAfter, groups: 1, isPlain: true });
  return reshape(means, [items, channels, means.shape[2]]);
}

export function maxPool(x: Value, kernelSize: Sizes, settings: PoolSettings = {}): Value {
  return apply(maxPoolOp, [x], maxGeometry(x, kernelSize, settings));
}

export function maxPoolIndices(x: Value, kernelSize: Sizes, settings: PoolSettings = {}): Value {
  return apply(maxPoolIndicesOp, [x], maxGeometry(x, kernelSize, settings));
}

export function adaptiveMaxPool(x: Value, outputSize: Sizes): Value {
  return apply(maxPoolOp, [x], adaptiveGeometry("adaptiveMaxPool", checkValue("adaptiveMaxPool", x).shape, outputSize));
}

export function avgPool(x: Value, kernelSize: Sizes, settings: AvgPoolSettings = {}): Value {
  const countIncludePad = checkChoice("avgPool", "countIncludePad", settings.countIncludePad ?? true, [true, false]);
  const geometry = slidingGeometry("avgPool", checkValue("avgPool", x).shape, kernelSize, settings);
  return apply(avgPoolOp, [x], { ...geometry, countIncludePad });
}

export function adaptiveAvgPool(x: Value, outputSize: Sizes): Value {
  const geometry = adaptiveGeometry("adaptiveAvgPool", checkValue("adaptiveAvgPool", x).shape, outputSize);
  return apply(avgPoolOp, [x], { ...geometry, countIncludePad: false });
}

function maxGeometry(x: Value, kernelSize: Sizes, settings: PoolSettings): PoolGeometry {
  const geometry = slidingGeometry("maxPool", checkValue("maxPool", x).shape, kernelSize, settings);
  if (hasEmptyWindow(x.shape, geometry)) {
    fail("ARGUMENT", `maxPool: a window lies wholly in the padding of ${formatShape(x.shape)}, and has no maximum`);
  }
  return geometry;
}

function pooledSpec(x: Value, dtype: DType, { size }: PoolGeometry): Spec {
  const shape = [...x.shape.slice(0, 2), ...size];
  return { dtype, shape, strides: channelsLastStrides(shape) };
}

/** The row-major places, in order, that the window of the row-major `output` reads. */
function placesIn(windows: readonly Windows[], output: number): number[] {
  if (windows.length === 0) return [0];
  const { inputSize, firsts, counts, step } = windows[windows.length - 1];
  const own = output % firsts.length;
  return placesIn(windows.slice(0, -1), Math.floor(output / firsts.length)).flatMap((outer) =>
    Array.from({ length: counts[own] }, (_, tap) => outer * inputSize + firsts[own] + tap * step),
  );
}
