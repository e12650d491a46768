// Separable linear resampling: the primitive under average pooling, interpolation and image resizing.

import { apply } from "../core/apply.js";
import { type DType, ITEM_SIZE, integerRange, isFloat, isInteger } from "../core/dtype.js";
import { fail } from "../core/errors.js";
import { physicalOrder, stridesLike } from "../core/layout.js";
import type { Op } from "../core/op.js";
import { formatShape, MAX_RANK, numel, replaceAt, type Shape } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { clamp } from "./arithmetic.js";
import { cast, clone, contiguous } from "./copy.js";
import { checkFloat } from "./reduce.js";
import { repeatsOf, type Taps } from "./taps.js";
import { round } from "./unary.js";
import { expand, permute, reshape } from "./view.js";

export interface ResampleAttrs {
  readonly dim: number;
  readonly taps: Taps;
  /** Runs the taps backwards, adding each element to the places that it would be read from. */
  readonly transposed: boolean;
}

/** Weighted sums along one dimension. The result keeps the input's physical order. */
export const resampleOp: Op<readonly [Value], ResampleAttrs> = {
  name: "resample",
  infer([x], { dim, taps, transposed }) {
    checkFloat("resample", x);
    const [from, to] = transposed ? [taps.firsts.length, taps.inputSize] : [taps.inputSize, taps.firsts.length];
    if (x.shape[dim] !== from) fail("SHAPE", `resample: dim ${dim} of ${formatShape(x.shape)} must be ${from}`);
    const shape = replaceAt(x.shape, dim, to);
    return { dtype: x.dtype, shape, strides: stridesLike(x, shape) };
  },
  host([x], [result], { dim, taps, transposed }) {
    const { inputSize, firsts, counts, step, width, weights } = taps;
    const [source, target] = [x.data as Float64Array, result.data as Float64Array];
    const inner = numel(x.shape.slice(dim + 1));
    for (let outer = 0; outer < numel(x.shape.slice(0, dim)); outer++) {
      for (const [output, first] of firsts.entries()) {
        for (let tap = 0; tap < counts[output]; tap++) {
          const weight = weights[output * width + (width > 1 ? tap : 0)];
          const inputAt = (outer * inputSize + first + tap * step) * inner;
          const outputAt = (outer * firsts.length + output) * inner;
          const [from, to] = transposed ? [outputAt, inputAt] : [inputAt, outputAt];
          for (let i = 0; i < inner; i++) target[to + i] += weight * source[from + i];
        }
      }
    }
  },
  gradient: ({ grad, attrs }) => [apply(resampleOp, [grad], { ...attrs, transposed: !attrs.transposed })],
  flops([x], _, { dim, taps }) {
    return (2 * x.numel * taps.counts.reduce((total, count) => total + count, 0)) / (x.shape[dim] || 1);
  },
};

/**
 * Resamples the last dimensions of `x`, one for each entry of `axes`; `undefined` leaves one as it is. Integers are
 * resampled as floats, then rounded and saturated.
 */
export function resample(x: Value, axes: readonly (Taps | undefined)[]): Value {
  const times = x.shape.map(() => 1);
  const passes = axes.flatMap((taps, i) => {
    const dim = x.rank - axes.length + i;
    if (taps) times[dim] = repeatsOf(taps);
    return taps && times[dim] !== 1 ? [{ dim, taps, transposed: false }] : [];
  });
  if (passes.length === 0) return clone(x);
  if (!times.includes(0) && x.rank + passes.length <= MAX_RANK) return repeated(x, times);
  // Shrink first and grow last. A pass along an outer dimension has the longest runs, so it gets the larger tensor.
  const turn = ({ dim, taps }: ResampleAttrs): number =>
    taps.firsts.length <= taps.inputSize ? -x.strides[dim] - 1 : x.strides[dim];
  passes.sort((a, b) => turn(a) - turn(b));
  const working = workingType(x.dtype);
  const result = passes.reduce((y, pass) => apply(resampleOp, [y], pass), working === x.dtype ? x : cast(x, working));
  if (working === x.dtype) return result;
  if (!isInteger(x.dtype)) return cast(result, x.dtype);
  const [least, most] = integerRange(x.dtype).map(Number);
  return cast(clamp(round(result), least, most), x.dtype);
}

/** Each element as many `times` as those say along each dimension, in one copy that keeps the physical order. */
function repeated(x: Value, times: readonly number[]): Value {
  const order = physicalOrder(x);
  const split = (inner: readonly number[]) =>
    order.flatMap((dim) => (times[dim] > 1 ? [x.shape[dim], inner[dim]] : x.shape[dim]));
  const copies = contiguous(expand(reshape(permute(x, order), split(times.map(() => 1))), split(times)));
  const grown = order.map((dim) => x.shape[dim] * times[dim]);
  const places = times.map((_, dim) => order.indexOf(dim));
  return permute(reshape(copies, grown), places);
}

/** From this many outputs on, with fewer rows than `FEW_ROWS`, the host takes longer to make taps than a kernel to use them. */
const LONG_SIGNAL = 4096;
const FEW_ROWS = 8;

/** Whether `x`, such as a sound, is best brought to the spatial `size` without tables of taps. */
export function isLongSignal(x: Value, size: Shape): boolean {
  return x.rank === 3 && x.dtype === "float32" && size[0] >= LONG_SIGNAL && x.shape[0] * x.shape[1] < FEW_ROWS;
}

/** The narrowest float, of 32 bits or more, that holds the dtype's values. */
function workingType(dtype: DType): DType {
  return ITEM_SIZE[dtype] > (isFloat(dtype) ? 4 : 2) ? "float64" : "float32";
}
