// An image is a uint8 tensor of [channels, height, width], as in torchvision.

import { checkChoice, checkInteger, checkNumber, checkOptions } from "../core/arguments.js";
import type { Device } from "../core/device.js";
import { isFloat } from "../core/dtype.js";
import { describe, fail } from "../core/errors.js";
import { bytesOf } from "../core/host-array.js";
import { stridesInOrder } from "../core/layout.js";
import { formatShape } from "../core/shape.js";
import type { Tensor } from "../tensor.js";
import {
  type Drawable,
  fromRgba,
  type ImageFormat,
  imageCodec,
  isDrawable,
  type Pixels,
  pixelsOfDrawable,
  toRgba,
} from "./image-codecs.js";
import { saveFile } from "./save.js";
import { expectFormat, IMAGE_FORMATS } from "./sniff.js";
import { type Source, withSource } from "./source.js";
import { LOAD_OPTIONS, type LoadOptions } from "./stored.js";
import { checkTensor, tensorOfBytes } from "./tensors.js";

export interface ImageOptions {
  /** The channels to give, whatever the image has. "rgb", by default. */
  mode?: "gray" | "rgb" | "rgba";
  /** Where the tensor goes. The default device, by default. */
  device?: Device;
}

export interface ImageSaveOptions {
  /** By default PNG, or for `saveImage` what the path ends in. */
  format?: ImageFormat;
  /** For JPEG, from 1 to 100. 90, by default. */
  quality?: number;
}

/** The members of a canvas's `ImageData` that matter here. */
export interface ImageDataLike {
  readonly width: number;
  readonly height: number;
  readonly data: Uint8ClampedArray | Uint8Array;
}

const CHANNELS = { gray: 1, rgb: 3, rgba: 4 } as const;

/**
 * Gives uint8 `[channels, height, width]`, turned upright by any EXIF tag. It takes a JPEG, PNG, WebP, AVIF or GIF file,
 * for which Node needs `sharp`, or a page's canvas, image, video or bitmap.
 */
export async function loadImage(source: Source | Drawable, options?: ImageOptions & LoadOptions): Promise<Tensor> {
  const checked = checkOptions("loadImage", options, [...LOAD_OPTIONS, "mode"]);
  const pixels = isDrawable(source)
    ? await pixelsOfDrawable("loadImage", source)
    : await withSource("loadImage", source, checked, async (file) => {
        await expectFormat(file, "a JPEG, PNG, WebP, AVIF or GIF image", ...IMAGE_FORMATS);
        return imageCodec("loadImage").decode(file.label, await file.read());
      });
  checked.signal?.throwIfAborted();
  return tensorOfRgba("loadImage", pixels, checked);
}

/** A canvas's pixels as uint8 `[channels, height, width]`. */
export function fromImageData(image: ImageDataLike, options?: ImageOptions): Tensor {
  const who = "fromImageData";
  if (!(image?.data instanceof Uint8ClampedArray || image?.data instanceof Uint8Array)) {
    fail("ARGUMENT", `${who}: expected an ImageData of 8-bit pixels, not ${describe(image)}`);
  }
  const length = 4 * checkInteger(who, "width", image.width, 1) * checkInteger(who, "height", image.height, 1);
  if (image.data.length !== length) {
    fail("SHAPE", `${who}: ${image.width} × ${image.height} RGBA pixels are ${length} bytes, not ${image.data.length}`);
  }
  return tensorOfRgba(who, image, checkOptions(who, options, ["mode", "device"]));
}

/**
 * Pixels for a canvas, from `[1 | 3 | 4, height, width]` or `[height, width]`: uint8, or floats from 0 to 1.
 * Node has no `ImageData`, and gets a plain object with its `width`, `height` and `data`.
 */
export function toImageData(image: Tensor): ImageData {
  const pixels = pixelsOf("toImageData", image);
  const { width, height } = pixels;
  const data = toRgba(pixels);
  return typeof ImageData === "undefined"
    ? { width, height, data, colorSpace: "srgb" }
    : new ImageData(data, width, height);
}

/** The bytes of a PNG or JPEG file. It takes what `toImageData` does. */
export async function encodeImage(image: Tensor, options?: ImageSaveOptions): Promise<Uint8Array<ArrayBuffer>> {
  return encode("encodeImage", image, options, "png");
}

/** Writes a PNG or JPEG file, atomically. It takes what `toImageData` does. */
export async function saveImage(path: string | URL, image: Tensor, options?: ImageSaveOptions): Promise<void> {
  const format = /\.jpe?g$/i.test(String(path)) ? "jpeg" : /\.png$/i.test(String(path)) ? "png" : undefined;
  saveFile("saveImage", path, [await encode("saveImage", image, options, format)]);
}

function encode(who: string, image: Tensor, options: ImageSaveOptions | undefined, usual: ImageFormat | undefined) {
  const { format = usual, quality = 90 } = checkOptions(who, options, ["format", "quality"]);
  if (format === undefined) fail("ARGUMENT", `${who}: the path must end in .png, .jpg or .jpeg, or format be given`);
  checkChoice(who, "format", format, ["png", "jpeg"]);
  checkNumber(who, "quality", quality, 1, 100);
  return imageCodec(who).encode(pixelsOf(who, image), format, Math.round(quality));
}

/** The channels stay innermost in memory, which is the order that convolutions read. */
function tensorOfRgba(who: string, { width, height, data }: ImageDataLike, options: ImageOptions): Tensor {
  const channels = CHANNELS[checkChoice(who, "mode", options.mode ?? "rgb", ["gray", "rgb", "rgba"] as const)];
  const shape = [channels, height, width];
  const spec = { dtype: "uint8", shape, strides: stridesInOrder(shape, [1, 2, 0]) } as const;
  return tensorOfBytes(who, spec, fromRgba(bytesOf(data), channels), options.device);
}

function pixelsOf(who: string, image: Tensor): Pixels {
  const { dtype, shape } = checkTensor(who, "the image", image);
  const [channels, height, width] = shape.length === 2 ? [1, ...shape] : shape;
  if (shape.length > 3 || (channels !== 1 && channels !== 3 && channels !== 4) || !(height * width > 0)) {
    fail("SHAPE", `${who}: an image is [1, 3 or 4, height, width] or [height, width], not ${formatShape(shape)}`);
  }
  if (dtype !== "uint8" && !isFloat(dtype))
    fail("DTYPE", `${who}: an image is uint8, or floats from 0 to 1, not ${dtype}`);
  const planes = image.dataSync() as ArrayLike<number>;
  const scale = dtype === "uint8" ? 1 : 255;
  const data = new Uint8ClampedArray(planes.length);
  for (let channel = 0, from = 0; channel < channels; channel++) {
    for (let to = channel; to < data.length; to += channels) data[to] = scale * planes[from++];
  }
  return { width, height, channels, data: bytesOf(data) };
}
