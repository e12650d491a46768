// Between a page's images and tensors, with the options of onnxruntime's `Tensor.fromImage` and `toImageData`.

import { checkChoice } from "../core/arguments.js";
import { describe, fail } from "../core/errors.js";
import { formatShape, type Shape } from "../core/shape.js";
import { canvasOf } from "../io/image-codecs.js";
import { withSource } from "../io/source.js";

type ImageFormat = "RGB" | "RGBA" | "BGR" | "RBG";

/** One number, or one each for red, green, blue and perhaps alpha. */
type PerColour = number | readonly number[];

interface ImageOptions {
  /** By default "NCHW". */
  tensorLayout?: "NCHW" | "NHWC";
  /** An element is `(pixel + bias) / mean`, and a pixel `(element - bias) * mean`. By default 0 and 255. */
  norm?: { bias?: PerColour; mean?: PerColour };
}

/** Options of `Tensor.fromImage`. */
export interface FromImageOptions extends ImageOptions {
  /** The tensor's channels, by default "RGB". */
  tensorFormat?: ImageFormat;
  /** By default "float32". Bytes are not normalized. */
  dataType?: "float32" | "uint8";
  resizedWidth?: number;
  resizedHeight?: number;
}

/** Options of `toImageData` and `toDataURL`. */
export interface ToImageOptions extends ImageOptions {
  /** The tensor's channels, by default "RGB". */
  format?: ImageFormat;
}

interface Channel {
  /** Its place in a pixel of `ImageData`. */
  readonly colour: number;
  readonly bias: number;
  readonly mean: number;
  /** Where the tensor has it for a pixel. */
  place(pixel: number): number;
}

function channelsOf(
  who: string,
  format: ImageFormat,
  pixels: number,
  { tensorLayout = "NCHW", norm }: ImageOptions,
): Channel[] {
  checkChoice(who, "the format", format, ["RGB", "RGBA", "BGR", "RBG"]);
  const isPlanar = checkChoice(who, "tensorLayout", tensorLayout, ["NCHW", "NHWC"]) === "NCHW";
  return [...format].map((letter, channel) => {
    const colour = "RGBA".indexOf(letter);
    const pick = (given: PerColour | undefined): number | undefined =>
      typeof given === "number" ? given : given?.[colour];
    const place = (pixel: number): number => (isPlanar ? channel * pixels + pixel : pixel * format.length + channel);
    return { colour, bias: pick(norm?.bias) ?? 0, mean: pick(norm?.mean) ?? 255, place };
  });
}

type Pixels = Pick<ImageData, "data" | "width" | "height">;

export async function pixelsOf(
  image: Pixels | ImageBitmap | HTMLImageElement | string,
  options: FromImageOptions,
): Promise<Pixels> {
  if (typeof image === "string") {
    const bytes = await withSource("fromImage", image, {}, (file) => file.read());
    return pixelsOf(await createImageBitmap(new Blob([bytes])), options);
  }
  if (typeof image?.width !== "number")
    fail("ARGUMENT", `fromImage: expected an image or a URL, not ${describe(image)}`);
  const { resizedWidth: width = image.width, resizedHeight: height = image.height } = options;
  if ("data" in image && width === image.width && height === image.height) return image;
  const context = canvasOf(width, height);
  context.drawImage("data" in image ? await createImageBitmap(image as ImageData) : image, 0, 0, width, height);
  return context.getImageData(0, 0, width, height);
}

export function planesOf(
  { data: rgba, width, height }: Pixels,
  options: FromImageOptions,
): { data: Float32Array | Uint8Array; dims: Shape } {
  const pixels = width * height;
  const channels = channelsOf("fromImage", options.tensorFormat ?? "RGB", pixels, options);
  const isBytes = checkChoice("fromImage", "dataType", options.dataType ?? "float32", ["float32", "uint8"]) === "uint8";
  const data = new (isBytes ? Uint8Array : Float32Array)(channels.length * pixels);
  for (const { colour, bias, mean, place } of channels) {
    for (let pixel = 0; pixel < pixels; pixel++) {
      data[place(pixel)] = isBytes ? rgba[4 * pixel + colour] : (rgba[4 * pixel + colour] + bias) / mean;
    }
  }
  const count = channels.length;
  return { data, dims: options.tensorLayout === "NHWC" ? [1, height, width, count] : [1, count, height, width] };
}

export function toImageData(elements: ArrayLike<number>, dims: Shape, options: ToImageOptions): ImageData {
  const [height, width, count] = options.tensorLayout === "NHWC" ? dims.slice(1) : [dims[2], dims[3], dims[1]];
  const { format = "RGB" } = options;
  const channels = channelsOf("toImageData", format, width * height, options);
  if (dims.length !== 4 || count !== channels.length) {
    fail("SHAPE", `toImageData: ${formatShape(dims)} is not an image of the format ${format}`);
  }
  const image = new ImageData(width, height);
  image.data.fill(255);
  for (const { colour, bias, mean, place } of channels) {
    for (let pixel = 0; pixel < width * height; pixel++)
      image.data[4 * pixel + colour] = (elements[place(pixel)] - bias) * mean;
  }
  return image;
}

export function toDataUrl(image: ImageData): string {
  const canvas = Object.assign(document.createElement("canvas"), { width: image.width, height: image.height });
  canvas.getContext("2d")?.putImageData(image, 0, 0);
  return canvas.toDataURL();
}
