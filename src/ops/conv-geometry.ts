// How a filter slides over its input, in 1 to 3 spatial dimensions.

import { checkChoice, checkInteger } from "../core/arguments.js";
import { describe, fail } from "../core/errors.js";
import { contiguousStrides } from "../core/layout.js";
import { formatShape, MAX_ELEMENTS, numel, type Shape } from "../core/shape.js";

/**
 * Along each spatial dimension, output `o` and tap `t` read input `o * stride + t * dilation - padBefore`. A negative
 * pad crops; that is how a transposed convolution holds its output padding.
 */
export interface ConvGeometry {
  readonly stride: readonly number[];
  readonly dilation: readonly number[];
  readonly padBefore: readonly number[];
  readonly padAfter: readonly number[];
  readonly groups: number;
  /** Keeps Winograd off, which would spread a NaN, or a large value's rounding, past the windows that hold it. */
  readonly isPlain?: boolean;
}

/** One size for all the spatial dimensions, or one for each. */
export type Sizes = number | readonly number[];

export interface ConvSettings {
  readonly stride?: Sizes;
  readonly dilation?: Sizes;
  /** Both sides, unless `padAfter` is given. "same" keeps the size, and needs a stride of 1. */
  readonly padding?: Sizes | "same" | "valid";
  readonly padAfter?: Sizes;
  readonly groups?: number;
}

export interface ConvTransposeSettings extends ConvSettings {
  /** Added to the far side of the output. */
  readonly outputPadding?: Sizes;
}

/** Checks the settings of a convolution whose filter has the spatial sizes `kernel`, and fills in the defaults. */
export function resolveGeometry(who: string, kernel: Shape, settings: ConvSettings, leastPad = 0): ConvGeometry {
  const stride = sizesFor(who, "stride", kernel, settings.stride ?? 1, 1);
  const dilation = sizesFor(who, "dilation", kernel, settings.dilation ?? 1, 1);
  const groups = checkInteger(who, "groups", settings.groups ?? 1, 1);
  const { padding = 0 } = settings;
  if (typeof padding !== "string") {
    const padBefore = sizesFor(who, "padding", kernel, padding, leastPad);
    const padAfter = sizesFor(who, "padding", kernel, settings.padAfter ?? padding, leastPad);
    return { stride, dilation, padBefore, padAfter, groups };
  }
  const same = checkChoice(who, "padding", padding, ["same", "valid"]) === "same";
  if (same && stride.some((step) => step > 1)) {
    fail("ARGUMENT", `${who}: padding "same" needs a stride of 1, not ${formatShape(stride)}`);
  }
  const halves = kernel.map((taps, dim) => (same ? ((taps - 1) * dilation[dim]) / 2 : 0));
  return { stride, dilation, padBefore: halves.map(Math.floor), padAfter: halves.map(Math.ceil), groups };
}

/** The same for a transposed convolution, whose padding may be negative, as ONNX's `output_shape` can make it. */
export function resolveTransposedGeometry(who: string, kernel: Shape, settings: ConvTransposeSettings): ConvGeometry {
  if (typeof settings.padding === "string") {
    fail("ARGUMENT", `${who}: padding must be a number or an array, not ${describe(settings.padding)}`);
  }
  const geometry = resolveGeometry(who, kernel, settings, Number.MIN_SAFE_INTEGER);
  const extra = sizesFor(who, "outputPadding", kernel, settings.outputPadding ?? 0, 0);
  if (extra.some((size, dim) => size >= Math.max(geometry.stride[dim], geometry.dilation[dim]))) {
    fail("ARGUMENT", `${who}: outputPadding ${formatShape(extra)} must be less than the stride or the dilation`);
  }
  return { ...geometry, padAfter: geometry.padAfter.map((pad, dim) => pad - extra[dim]) };
}

export function sizesFor(who: string, name: string, kernel: Shape, given: Sizes, least: number): number[] {
  const sizes: readonly number[] = Array.isArray(given) ? given : kernel.map(() => given);
  if (sizes.length !== kernel.length) {
    fail("ARGUMENT", `${who}: ${name} must be one number or ${kernel.length}, not ${describe(given)}`);
  }
  return kernel.map((_, dim) => {
    const size = checkInteger(who, name, sizes[dim], least);
    return Math.abs(size) > MAX_ELEMENTS / 4
      ? fail("LIMIT", `${who}: ${name} ${size} is past the limit of 2^29`)
      : size;
  });
}

/** How far the filter can move along each dimension of the padded input; negative where it does not fit. */
export function travel(input: Shape, kernel: Shape, { dilation, padBefore, padAfter }: ConvGeometry): number[] {
  return input.map((size, dim) => size + padBefore[dim] + padAfter[dim] - (kernel[dim] - 1) * dilation[dim] - 1);
}

/** The geometry whose transpose restores the whole input, the part that the last stride left unread included. */
export function exactGeometry(input: Shape, kernel: Shape, geometry: ConvGeometry): ConvGeometry {
  const { stride, dilation, padBefore, groups, isPlain } = geometry;
  const padAfter = travel(input, kernel, geometry).map((room, dim) => geometry.padAfter[dim] - (room % stride[dim]));
  return { stride, dilation, padBefore, padAfter, groups, isPlain };
}

/** Calls `visit` with the row-major indices of each input, weight and output element that meet in a convolution. */
export function forEachTerm(
  [input, weight, output]: readonly [Shape, Shape, Shape],
  geometry: ConvGeometry,
  visit: (inputAt: number, weightAt: number, outputAt: number) => void,
): void {
  const [inputSizes, kernel, outputSizes] = [input, weight, output].map((shape) => shape.slice(2));
  const [inputArea, taps, outputArea] = [inputSizes, kernel, outputSizes].map(numel);
  const [filters, groupChannels] = weight;
  for (let place = 0; place < outputArea; place++) {
    for (let tap = 0; tap < taps; tap++) {
      const source = sourceOf(coordinates(place, outputSizes), coordinates(tap, kernel), inputSizes, geometry);
      if (source === undefined) continue;
      for (let item = 0; item < input[0]; item++) {
        for (let filter = 0; filter < filters; filter++) {
          const first = item * input[1] + Math.floor((filter * geometry.groups) / filters) * groupChannels;
          const outputAt = (item * filters + filter) * outputArea + place;
          for (let channel = 0; channel < groupChannels; channel++) {
            visit((first + channel) * inputArea + source, (filter * groupChannels + channel) * taps + tap, outputAt);
          }
        }
      }
    }
  }
}

function coordinates(index: number, sizes: Shape): number[] {
  return contiguousStrides(sizes).map((stride, dim) => Math.floor(index / stride) % sizes[dim]);
}

/** The row-major place in the input that one tap reads, unless it lies in the padding. */
function sourceOf(place: Shape, tap: Shape, sizes: Shape, geometry: ConvGeometry): number | undefined {
  let index = 0;
  for (const [dim, size] of sizes.entries()) {
    const at = place[dim] * geometry.stride[dim] + tap[dim] * geometry.dilation[dim] - geometry.padBefore[dim];
    if (at < 0 || at >= size) return undefined;
    index = index * size + at;
  }
  return index;
}
