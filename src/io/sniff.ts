// Tells formats apart by their first bytes, since names and extensions lie.

import { fail } from "../core/errors.js";
import type { SourceFile } from "./source.js";
import { startsWith } from "./stored.js";

const DESCRIPTIONS = {
  npy: "an npy file",
  zip: "a zip archive, such as an npz, xlsx or PyTorch .pt file",
  gzip: "compressed with gzip",
  png: "a PNG image",
  jpeg: "a JPEG image",
  safetensors: "a safetensors file",
  json: "JSON",
  idx: "an IDX file",
  pickle: "a Python pickle",
  onnx: "an ONNX model",
  empty: "empty",
} as const;

export type Format = keyof typeof DESCRIPTIONS;

export async function formatOf(file: SourceFile): Promise<Format | undefined> {
  const head = await file.peek(64);
  if (head.length === 0) return "empty";
  // First, because the length that it starts with can look like any of the shorter marks.
  if (startsWith(head.subarray(4), "\0\0\0\0{") && head[3] < 8) return "safetensors";
  if (startsWith(head, 0x93, "NUMPY")) return "npy";
  if (startsWith(head, "PK\x03\x04") || startsWith(head, "PK\x05\x06")) return "zip";
  if (startsWith(head, 0x1f, 0x8b)) return "gzip";
  if (startsWith(head, 0x89, "PNG")) return "png";
  if (startsWith(head, 0xff, 0xd8, 0xff)) return "jpeg";
  if (startsWith(head, "\0\0") && head[2] >= 0x08 && head[2] <= 0x0e) return "idx";
  if (head[0] === 0x80 && head[1] >= 2 && head[1] <= 5) return "pickle";
  // The tag of ir_version, which writers put first.
  if (head[0] === 0x08) return "onnx";
  return /^\s*\{/.test(new TextDecoder().decode(head)) ? "json" : undefined;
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
