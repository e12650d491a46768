// Images, through the browser's own codecs in a page and through sharp in Node, Deno and Bun.

import { fail } from "../core/errors.js";
import { isNode, requirePeer } from "./node.js";

/** Rows of pixels, each pixel's channels together. */
export interface Pixels {
  readonly width: number;
  readonly height: number;
  readonly channels: 1 | 3 | 4;
  readonly data: Uint8Array;
}

export type ImageFormat = "png" | "jpeg";

/** An image that a page already holds. */
export type Drawable =
  HTMLCanvasElement | OffscreenCanvas | HTMLImageElement | HTMLVideoElement | ImageBitmap | VideoFrame;

interface Codec {
  /** Upright, as RGBA, and with no colour profile applied, as Pillow reads it. */
  decode(label: string, bytes: Uint8Array<ArrayBuffer>): Promise<Pixels>;
  encode(pixels: Pixels, format: ImageFormat, quality: number): Promise<Uint8Array<ArrayBuffer>>;
}

const MAX_PIXELS = 2 ** 27;

export function imageCodec(who: string): Codec {
  // Deno has createImageBitmap and OffscreenCanvas, but no context that would give their pixels.
  if (typeof OffscreenCanvasRenderingContext2D !== "undefined") return browserCodec;
  return isNode()
    ? sharpCodec(who)
    : fail("UNSUPPORTED", `${who}: this host has no canvas with which to handle images`);
}

function checkPixelCount(label: string, { width, height }: { width: number; height: number }): void {
  if (width * height > MAX_PIXELS) fail("LIMIT", `${label}: ${width} × ${height} is past the limit of 2^27 pixels`);
}

function failDecoding(label: string): (error: Error) => never {
  return (error) =>
    fail(
      "FORMAT",
      `${label}: is truncated or damaged, or of a kind that this host does not decode: ${error.message.split("\n")[0]}`,
      error,
    );
}

const BITMAP_SETTINGS = {
  imageOrientation: "from-image",
  colorSpaceConversion: "none",
  premultiplyAlpha: "none",
} as const;

/** What a page can draw. The tag holds for an element of another frame too, which `instanceof` does not. */
export function isDrawable(candidate: unknown): candidate is Drawable {
  const tags = / (HTML(Canvas|Image|Video)Element|OffscreenCanvas|ImageBitmap|VideoFrame)\]$/;
  return tags.test(Object.prototype.toString.call(candidate));
}

/** What is shown at the moment of the call, at its own size. An image element may still be loading. */
export async function pixelsOfDrawable(who: string, drawable: Drawable): Promise<Pixels> {
  if ("decode" in drawable) {
    await drawable.decode().catch((error) => fail("IO", `${who}: the image element could not load its source`, error));
  }
  if ("readyState" in drawable && drawable.readyState < drawable.HAVE_CURRENT_DATA) {
    fail("ARGUMENT", `${who}: the video has no frame yet; wait for its loadeddata event`);
  }
  const bitmap = await createImageBitmap(drawable, BITMAP_SETTINGS).catch((error: Error) =>
    fail("ARGUMENT", `${who}: the source is empty or closed: ${error.message}`, error),
  );
  try {
    return takePixels(who, bitmap);
  } catch (error) {
    if ((error as Error).name !== "SecurityError") throw error;
    const advice = 'set crossOrigin = "anonymous" on the image or video, and serve it with CORS';
    return fail("IO", `${who}: the browser hides pixels that came from another origin; ${advice}`, error);
  }
}

/** Closes the bitmap. */
function takePixels(label: string, bitmap: ImageBitmap): Pixels {
  try {
    checkPixelCount(label, bitmap);
    const { width, height } = bitmap;
    const context = canvasOf(width, height);
    context.drawImage(bitmap, 0, 0);
    return { width, height, channels: 4, data: new Uint8Array(context.getImageData(0, 0, width, height).data.buffer) };
  } finally {
    bitmap.close();
  }
}

const browserCodec: Codec = {
  async decode(label, bytes) {
    return takePixels(label, await createImageBitmap(new Blob([bytes]), BITMAP_SETTINGS).catch(failDecoding(label)));
  },

  async encode(pixels, format, quality) {
    const context = canvasOf(pixels.width, pixels.height);
    context.putImageData(new ImageData(toRgba(pixels), pixels.width, pixels.height), 0, 0);
    const blob = await context.canvas.convertToBlob({ type: `image/${format}`, quality: quality / 100 });
    return new Uint8Array(await blob.arrayBuffer());
  },
};

export function canvasOf(width: number, height: number): OffscreenCanvasRenderingContext2D {
  const context = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
  return context ?? fail("LIMIT", `this browser cannot make a canvas of ${width} × ${height} pixels`);
}

function sharpCodec(who: string): Codec {
  const sharp = requirePeer<typeof import("sharp").default>(who, "sharp", "images in Node");
  return {
    async decode(label, bytes) {
      // The default also refuses the harmless warnings that many cameras' files raise.
      const image = sharp(bytes, { failOn: "error", ignoreIcc: true, limitInputPixels: false });
      checkPixelCount(label, await image.metadata().catch(failDecoding(label)));
      const raw = image.rotate().toColourspace("srgb").ensureAlpha().raw();
      const { data, info } = await raw.toBuffer({ resolveWithObject: true }).catch(failDecoding(label));
      return { width: info.width, height: info.height, channels: 4, data };
    },

    async encode({ data, ...raw }, format, quality) {
      const image = sharp(data, { raw }).toColourspace(raw.channels === 1 ? "b-w" : "srgb");
      const encoded = await (format === "png" ? image.png() : image.jpeg({ quality }))
        .toBuffer()
        .catch((error: Error) => fail("LIMIT", `${who}: ${error.message}`, error));
      return new Uint8Array(encoded);
    },
  };
}

export function toRgba({ data, channels }: Pixels): Uint8ClampedArray<ArrayBuffer> {
  if (channels === 4) return new Uint8ClampedArray(data);
  const rgba = new Uint8ClampedArray((4 * data.length) / channels).fill(255);
  const step = channels === 1 ? 0 : 1;
  for (let from = 0, to = 0; from < data.length; from += channels, to += 4) {
    rgba[to] = data[from];
    rgba[to + 1] = data[from + step];
    rgba[to + 2] = data[from + 2 * step];
  }
  return rgba;
}

/** Drops alpha, and for grey weighs the colours as ITU-R 601 does, with Pillow's rounding. */
export function fromRgba(rgba: Uint8Array, channels: Pixels["channels"]): Uint8Array {
  if (channels === 4) return rgba;
  const data = new Uint8Array((rgba.length / 4) * channels);
  for (let from = 0, to = 0; from < rgba.length; from += 4, to += channels) {
    if (channels === 1) data[to] = (19595 * rgba[from] + 38470 * rgba[from + 1] + 7471 * rgba[from + 2] + 0x8000) >> 16;
    else for (let channel = 0; channel < 3; channel++) data[to + channel] = rgba[from + channel];
  }
  return data;
}
