// Where the windows of a pooling op lie.

import { checkChoice } from "../core/arguments.js";
import { fail } from "../core/errors.js";
import { formatShape, type Shape } from "../core/shape.js";
import { resolveGeometry, type Sizes, sizesFor, travel } from "./conv-geometry.js";
import { adaptiveWindows, checkOutputSize, type Windows } from "./taps.js";

export interface PoolSettings {
  /** By default the size of the kernel. */
  readonly stride?: Sizes;
  /** Both sides, unless `padAfter` is given. */
  readonly padding?: Sizes;
  readonly padAfter?: Sizes;
  readonly dilation?: Sizes;
  /** Keeps a last window that hangs over the end, unless it would start past the input. */
  readonly ceilMode?: boolean;
}

export interface SlidingGeometry {
  readonly kernel: Shape;
  readonly stride: readonly number[];
  readonly dilation: readonly number[];
  readonly padBefore: readonly number[];
  readonly padAfter: readonly number[];
  readonly ceilMode: boolean;
}

export interface PoolGeometry {
  /** The spatial sizes of the result. */
  readonly size: Shape;
  /** Absent in adaptive pooling. */
  readonly sliding?: SlidingGeometry;
}

export function slidingGeometry(who: string, shape: Shape, kernelSize: Sizes, settings: PoolSettings): PoolGeometry {
  const input = spatialSizes(who, shape);
  const kernel = sizesFor(who, "kernelSize", input, kernelSize, 1);
  const ceilMode = checkChoice(who, "ceilMode", settings.ceilMode ?? false, [true, false]);
  const geometry = resolveGeometry(who, kernel, { ...settings, stride: settings.stride ?? kernel });
  const { stride, dilation, padBefore, padAfter } = geometry;
  const size = travel(input, kernel, geometry).map((room, dim) => {
    if (!ceilMode) return Math.floor(room / stride[dim]) + 1;
    const moves = Math.ceil(room / stride[dim]);
    return moves * stride[dim] < input[dim] + padBefore[dim] ? moves + 1 : moves;
  });
  if (size.some((length) => length < 1)) {
    fail("SHAPE", `${who}: a window of ${formatShape(kernel)} does not fit in ${formatShape(input)} and its padding`);
  }
  checkOutputSize(who, Math.max(...size));
  return { size, sliding: { kernel, stride, dilation, padBefore, padAfter, ceilMode } };
}

export function adaptiveGeometry(who: string, shape: Shape, outputSize: Sizes): PoolGeometry {
  const size = sizesFor(who, "outputSize", spatialSizes(who, shape), outputSize, 1);
  checkOutputSize(who, Math.max(...size));
  return { size };
}

/** For each spatial dimension of `shape`, the part of each window that lies in the input. */
export function windowsOf(shape: Shape, { size, sliding }: PoolGeometry): Windows[] {
  return size.map((outputSize, dim) => {
    const inputSize = shape[2 + dim];
    if (!sliding) return adaptiveWindows(inputSize, outputSize);
    const step = sliding.dilation[dim];
    const [firsts, counts] = [new Int32Array(outputSize), new Int32Array(outputSize)];
    for (let output = 0; output < outputSize; output++) {
      const start = output * sliding.stride[dim] - sliding.padBefore[dim];
      const skipped = tapsBefore(0, start, sliding, dim);
      const count = tapsBefore(inputSize, start, sliding, dim) - skipped;
      firsts[output] = count > 0 ? start + skipped * step : 0;
      counts[output] = count;
    }
    return { inputSize, firsts, counts, step };
  });
}

/** Whether some window has no tap in the input. Only those that start in the padding can miss it, so no table is made. */
export function hasEmptyWindow(shape: Shape, { size, sliding }: PoolGeometry): boolean {
  if (!sliding) return false;
  return size.some((outputSize, dim) => {
    const [inputSize, stride, first] = [shape[2 + dim], sliding.stride[dim], -sliding.padBefore[dim]];
    const last = first + (outputSize - 1) * stride;
    for (let start = first; start < 0 && start <= last; start += stride) {
      if (tapsBefore(inputSize, start, sliding, dim) === tapsBefore(0, start, sliding, dim)) return true;
    }
    return last >= inputSize;
  });
}

/** How many taps of each window lie in the input or its padding. Those that hang over the end do not count. */
export function paddedCounts({ inputSize, firsts }: Windows, sliding: SlidingGeometry, dim: number): Int32Array {
  const end = sliding.padBefore[dim] + inputSize + sliding.padAfter[dim];
  return firsts.map((_, output) => tapsBefore(end, output * sliding.stride[dim], sliding, dim));
}

/** How many taps of the window that begins at `start` lie before `limit`. */
function tapsBefore(limit: number, start: number, { kernel, dilation }: SlidingGeometry, dim: number): number {
  return Math.min(Math.max(Math.ceil((limit - start) / dilation[dim]), 0), kernel[dim]);
}

function spatialSizes(who: string, shape: Shape): Shape {
  const sizes = shape.slice(2);
  if (sizes.length >= 1 && sizes.length <= 3 && !sizes.includes(0)) return sizes;
  return fail("SHAPE", `${who}: the input must be [N, C] and 1 to 3 spatial sizes above 0, not ${formatShape(shape)}`);
}
