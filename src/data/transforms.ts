// torchvision's image transforms, on [..., channels, height, width].

import { checkChoice, checkInteger, checkNumber, checkOptions } from "../core/arguments.js";
import { integerRange, isFloat, isInteger } from "../core/dtype.js";
import { describe, fail } from "../core/errors.js";
import { formatShape } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { checkTensor } from "../io/tensors.js";
import { div, mul, sub } from "../ops/arithmetic.js";
import { cast, clone } from "../ops/copy.js";
import { interpolate } from "../ops/interpolate.js";
import { rand, randint } from "../ops/random.js";
import { flip, type PadMode, pad } from "../ops/rearrange.js";
import { fromHost, toNumbers } from "../ops/transfer.js";
import { reshape } from "../ops/view.js";
import { call, type Tensor, unwrap } from "../tensor.js";

/** One number for both, or `[height, width]`. */
export type ImageSize = number | readonly [height: number, width: number];

export interface ResizeOptions {
  /** "bilinear", by default. */
  interpolation?: "bilinear" | "bicubic" | "nearest" | "nearest-exact";
  /** Whether shrinking averages over every pixel, as Pillow does. By default, yes. */
  antialias?: boolean;
  /** With one number for `size`, the most that the longer side may be. */
  maxSize?: number;
}

export interface RandomCropOptions {
  /** Pixels to add on every side first. */
  padding?: number;
  /** What those pixels are. "constant", by default, which is `fill`. */
  paddingMode?: "constant" | "edge" | "reflect";
  fill?: number;
}

/** Scales to `[height, width]`, or so that the shorter side is `size`. It keeps the dtype. */
export function resize(image: Tensor, size: ImageSize, options?: ResizeOptions): Tensor {
  const who = "resize";
  const {
    interpolation = "bilinear",
    antialias = true,
    maxSize,
  } = checkOptions(who, options, ["interpolation", "antialias", "maxSize"]);
  const mode = checkChoice(who, "interpolation", interpolation, [
    "bilinear",
    "bicubic",
    "nearest",
    "nearest-exact",
  ] as const);
  return transform(who, image, (x, height, width) => {
    let target = checkSize(who, size);
    if (typeof size === "number") {
      const long = Math.floor((size * Math.max(height, width)) / Math.min(height, width));
      const most = maxSize === undefined ? long : checkInteger(who, "maxSize", maxSize, size + 1);
      const sides: [number, number] = long > most ? [Math.floor((most * size) / long), most] : [size, long];
      target = height < width ? sides : [sides[1], sides[0]];
    } else if (maxSize !== undefined) fail("ARGUMENT", `${who}: maxSize goes only with one number for size`);
    const batch = x.rank === 4 ? x : reshape(x, [1, x.numel / (height * width), height, width]);
    const resized = interpolate(batch, { size: target, mode, antialias: antialias && mode.startsWith("bi") });
    return reshape(resized, [...x.shape.slice(0, -2), ...target]);
  });
}

/** The box with its corner at `top` and `left`. What lies outside the image is 0. */
export function crop(image: Tensor, top: number, left: number, height: number, width: number): Tensor {
  const size = checkSize("crop", [height, width]);
  return transform("crop", image, (x) =>
    box(x, checkInteger("crop", "top", top), checkInteger("crop", "left", left), size),
  );
}

/** The middle of the image, with zeros around it if it is smaller than `size`. */
export function centerCrop(image: Tensor, size: ImageSize): Tensor {
  const target = checkSize("centerCrop", size);
  // torchvision rounds halves to even when it crops, and down when it pads.
  const start = (spare: number): number =>
    spare < 0 ? -Math.floor(-spare / 2) : Math.floor(spare / 2) + (spare % 4 === 3 ? 1 : 0);
  return transform("centerCrop", image, (x, height, width) =>
    box(x, start(height - target[0]), start(width - target[1]), target),
  );
}

/** A box at a random place. A batch gets one place for all its images. */
export function randomCrop(image: Tensor, size: ImageSize, options?: RandomCropOptions): Tensor {
  const who = "randomCrop";
  const {
    padding = 0,
    paddingMode = "constant",
    fill = 0,
  } = checkOptions(who, options, ["padding", "paddingMode", "fill"]);
  checkChoice(who, "paddingMode", paddingMode, ["constant", "edge", "reflect"]);
  const mode: PadMode = paddingMode === "edge" ? "replicate" : paddingMode;
  const target = checkSize(who, size);
  return transform(who, image, (x) => {
    const padded =
      checkInteger(who, "padding", padding, 0) > 0 ? pad(x, [padding, padding, padding, padding], mode, fill) : x;
    const [top, left] = padded.shape.slice(-2).map((length, dim) => {
      if (length < target[dim])
        fail("SHAPE", `${who}: ${formatShape(target)} does not fit in ${formatShape(padded.shape)}`);
      return toNumbers(who, randint(x.backend, "int32", [], 0, length - target[dim] + 1))[0];
    });
    return box(padded, top, left, target);
  });
}

/** Swaps left and right. */
export function hflip(image: Tensor): Tensor {
  return transform("hflip", image, (x) => flip(x, -1));
}

/** Swaps top and bottom. */
export function vflip(image: Tensor): Tensor {
  return transform("vflip", image, (x) => flip(x, -2));
}

/** Swaps left and right with probability `p`. A batch gets one choice for all its images. */
export function randomHorizontalFlip(image: Tensor, p = 0.5): Tensor {
  const who = "randomHorizontalFlip";
  checkNumber(who, "p", p, 0, 1);
  return transform(who, image, (x) => (toNumbers(who, rand(x.backend, "float32", []))[0] < p ? flip(x, -1) : clone(x)));
}

/** The image as float32. Integers are scaled so that their greatest value, 255 for uint8, becomes 1. */
export function toFloat(image: Tensor): Tensor {
  return transform("toFloat", image, (x) => {
    const floats = cast(x, "float32");
    return mul(floats, isInteger(x.dtype) ? 1 / Number(integerRange(x.dtype)[1]) : 1);
  });
}

/** `(image - mean) / std`, with one number for each channel or one for all. */
export function normalize(image: Tensor, mean: number | readonly number[], std: number | readonly number[]): Tensor {
  const who = "normalize";
  return transform(who, image, (x) => {
    if (!isFloat(x.dtype)) fail("DTYPE", `${who}: the image is ${x.dtype}; call toFloat first`);
    const channels = x.shape.at(-3) ?? 1;
    const perChannel = (name: string, given: number | readonly number[]): Value => {
      const numbers = [given].flat().map((number) => checkNumber(who, name, number));
      if (numbers.length !== 1 && numbers.length !== channels) {
        fail(
          "SHAPE",
          `${who}: ${name} has ${numbers.length} numbers, but ${formatShape(x.shape)} has ${channels} channels`,
        );
      }
      if (name === "std" && numbers.includes(0)) fail("ARGUMENT", `${who}: std must not be 0`);
      return fromHost(x.backend, x.dtype, numbers.length === 1 ? [] : [channels, 1, 1], numbers);
    };
    return div(sub(x, perChannel("mean", mean)), perChannel("std", std));
  });
}

function transform(who: string, image: Tensor, change: (x: Value, height: number, width: number) => Value): Tensor {
  const { shape } = checkTensor(who, "the image", image);
  const [height, width] = shape.slice(-2);
  if (!(height * width > 0)) fail("SHAPE", `${who}: an image is [..., height, width], not ${formatShape(shape)}`);
  return call(who, () => change(unwrap(image), height, width));
}

function checkSize(who: string, size: ImageSize): [number, number] {
  const sides: readonly unknown[] = Array.isArray(size) ? size : [size, size];
  if (sides.length !== 2) fail("ARGUMENT", `${who}: size is one number or [height, width], not ${describe(size)}`);
  return [checkInteger(who, "size", sides[0], 1), checkInteger(who, "size", sides[1], 1)];
}

/** Negative padding crops. A box far outside the image is the same as one just outside it. */
function box(x: Value, top: number, left: number, size: readonly [number, number]): Value {
  const margins = (start: number, dim: 0 | 1): number[] => {
    const length = x.shape[x.rank - 2 + dim];
    const first = Math.min(Math.max(start, -size[dim]), length);
    return [-first, first + size[dim] - length];
  };
  return pad(x, [...margins(left, 1), ...margins(top, 0)]);
}
