// Tells formats apart by their first bytes, since names and extensions lie.

import { fail } from "../core/errors.js";
import type { SourceFile } from "./source.js";
import { startsWith } from "./stored.js";

/** What people have in place of a format that Lanewise reads. */
const UNREAD = {
  pickle: "a Python pickle; save it as safetensors or ONNX",
  tflite: "a TensorFlow Lite model; convert it to ONNX",
  ort: "in onnxruntime's own .ort format; use the .onnx file",
  gguf: "a GGUF file; run it with loadLlm, or lanewise chat",
  hdf5: "an HDF5 file; save a Keras model as ONNX, and arrays as npz",
  parquet: "a Parquet file; save it as CSV",
  picture: "a BMP, TIFF or HEIC image; save it as JPEG or PNG",
} as const;

const DESCRIPTIONS = {
  npy: "an npy file",
  zip: "a zip archive, such as an npz, xlsx or PyTorch .pt file",
  gzip: "compressed with gzip",
  png: "a PNG image",
  jpeg: "a JPEG image",
  webp: "a WebP image",
  avif: "an AVIF image",
  gif: "a GIF image",
  safetensors: "a safetensors file",
  json: "JSON",
  idx: "an IDX file",
  onnx: "an ONNX model",
  empty: "empty",
  ...UNREAD,
} as const;

export type Format = keyof typeof DESCRIPTIONS;

export const IMAGE_FORMATS = ["jpeg", "png", "webp", "avif", "gif"] as const;

/** Each format's mark, and the offset at which it stands. `startsWith` says why bytes past 127 are numbers. */
const MARKS: readonly (readonly [format: Format, offset: number, ...mark: (string | number)[]])[] = [
  ["npy", 0, 0x93, "NUMPY"],
  ["zip", 0, "PK\x03\x04"],
  ["zip", 0, "PK\x05\x06"],
  ["gzip", 0, 0x1f, 0x8b],
  ["png", 0, 0x89, "PNG"],
  ["jpeg", 0, 0xff, 0xd8, 0xff],
  ["tflite", 3, "\0TFL3"],
  ["ort", 3, "\0ORTM"],
  ["hdf5", 0, 0x89, "HDF"],
  ["parquet", 0, "PAR1\x15"],
  ["webp", 8, "WEBPVP8"],
  ["gif", 0, "GIF87a"],
  ["gif", 0, "GIF89a"],
  ["avif", 4, "ftypavi"],
  ["picture", 0, "II*\0"],
  ["picture", 0, "MM\0*"],
  ["picture", 4, "ftyphei"],
];

export async function formatOf(file: SourceFile): Promise<Format | undefined> {
  const head = await file.peek(64);
  if (head.length === 0) return "empty";
  // First, because the length that it starts with can look like any of the shorter marks.
  if (startsWith(head.subarray(4), "\0\0\0\0{") && head[3] < 8) return "safetensors";
  for (const [format, offset, ...mark] of MARKS) if (startsWith(head.subarray(offset), ...mark)) return format;
  // A small version follows, where a text would have a letter or a tab.
  if (startsWith(head, "GGUF") && head[4] < 9) return "gguf";
  if (startsWith(head, "BM") && startsWith(head.subarray(6), "\0\0\0\0")) return "picture";
  if (startsWith(head, "\0\0") && head[2] >= 0x08 && head[2] <= 0x0e) return "idx";
  if (head[0] === 0x80 && head[1] >= 2 && head[1] <= 5) return "pickle";
  // The tag of ir_version, which writers put first.
  if (head[0] === 0x08) return "onnx";
  return /^\s*\{/.test(new TextDecoder().decode(head)) ? "json" : undefined;
}

/** Refuses a file that no loader reads, saying what it is. */
export function checkReadable(file: SourceFile, format: Format | undefined): void {
  if (format === "empty") fail("FORMAT", `${file.label}: is empty`);
  if (format !== undefined && format in UNREAD) fail("UNSUPPORTED", `${file.label}: is ${DESCRIPTIONS[format]}`);
}

/** Refuses a file of any other format, saying what it is instead. */
export async function expectFormat<Expected extends Format | undefined>(
  file: SourceFile,
  name: string,
  ...expected: Expected[]
): Promise<Expected> {
  const format = await formatOf(file);
  if (expected.includes(format as Expected)) return format as Expected;
  return fail(
    "FORMAT",
    `${file.label}: is not ${name}${format === undefined ? "" : `: it is ${DESCRIPTIONS[format]}`}`,
  );
}
