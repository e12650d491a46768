// NumPy's format for one array, as numpy.lib.format describes it.

import { checkOptions } from "../core/arguments.js";
import { DTYPES, type DType } from "../core/dtype.js";
import { describe, fail } from "../core/errors.js";
import { stridesInOrder } from "../core/layout.js";
import { checkLimits, range } from "../core/shape.js";
import type { Tensor } from "../tensor.js";
import { saveFile } from "./save.js";
import { expectFormat } from "./sniff.js";
import type { Source, SourceFile } from "./source.js";
import { byteCount, concatenate, LOAD_OPTIONS, type LoadOptions, type StoredArray, viewOfBytes } from "./stored.js";
import { checkTensor, elementBytes, loadArray } from "./tensors.js";

const TYPE_CODES: Readonly<Partial<Record<DType, string>>> = {
  float16: "f2",
  float32: "f4",
  float64: "f8",
  int8: "i1",
  int16: "i2",
  int32: "i4",
  int64: "i8",
  uint8: "u1",
  uint16: "u2",
  uint32: "u4",
  uint64: "u8",
  bool: "b1",
};

const OTHER_KINDS: Readonly<Record<string, string>> = {
  O: "pickled Python objects",
  U: "strings",
  S: "strings",
  c: "complex numbers",
  M: "dates",
  m: "time spans",
};

const MAX_HEADER_BYTES = 10_000;
const ALIGNMENT = 64;

/** Reads a NumPy `.npy` file: versions 1 to 3, in either order and either endianness. */
export async function loadNpy(source: Source, options?: LoadOptions): Promise<Tensor> {
  return loadArray("loadNpy", source, checkOptions("loadNpy", options, LOAD_OPTIONS), findNpyArray);
}

/** The bytes of a NumPy `.npy` file. NumPy has no bfloat16. */
export function encodeNpy(tensor: Tensor): Uint8Array<ArrayBuffer> {
  return concatenate(npyPieces("encodeNpy", tensor));
}

/** Writes a NumPy `.npy` file, atomically. */
export async function saveNpy(path: string | URL, tensor: Tensor): Promise<void> {
  saveFile("saveNpy", path, npyPieces("saveNpy", tensor));
}

export async function findNpyArray(file: SourceFile): Promise<StoredArray> {
  const { label } = file;
  await expectFormat(file, "an npy file", "npy");
  const [major, minor] = (await file.read(0, 8, "the header")).subarray(6);
  if (major < 1 || major > 3) fail("UNSUPPORTED", `${label}: npy version ${major}.${minor} is not supported`);
  const lengthField = viewOfBytes(await file.read(8, major === 1 ? 2 : 4, "the header"));
  const length = major === 1 ? lengthField.getUint16(0, true) : lengthField.getUint32(0, true);
  const start = 8 + lengthField.byteLength;
  file.checkRange(start, length, "the header");
  if (length > MAX_HEADER_BYTES) {
    fail("LIMIT", `${label}: a header of ${length} bytes is past the limit of ${MAX_HEADER_BYTES}`);
  }

  const header = new TextDecoder().decode(await file.read(start, length, "the header"));
  const array = { ...parseHeader(label, header), file, offset: start + length, isLast: true };
  file.checkRange(array.offset, byteCount(array));
  return array;
}

/** The header is a Python dict with three keys, such as `{'descr': '<f4', 'fortran_order': False, 'shape': (2,)}`. */
function parseHeader(label: string, header: string): Omit<StoredArray, "file" | "offset"> {
  const field = (key: string, pattern: RegExp): string =>
    new RegExp(`['"]${key}['"]\\s*:\\s*${pattern.source}`).exec(header)?.[1] ??
    fail("FORMAT", `${label}: the header has no valid ${key}: ${describe(header.trim())}`);

  if (/descr['"]\s*:\s*\[/.test(header)) fail("UNSUPPORTED", `${label}: holds records; save each field as an array`);
  const descr = field("descr", /['"]([^'"]*)['"]/);
  const code = descr.replace(/^[<>|=]/, "");
  const dtype =
    DTYPES.find((candidate) => TYPE_CODES[candidate] === code) ??
    fail(
      "UNSUPPORTED",
      `${label}: holds ${OTHER_KINDS[code[0]] ?? "elements"} (${describe(descr)}), which no dtype can`,
    );

  // Python 2 wrote long integers as 3L.
  const sizes = field("shape", /\(\s*((?:\d+L?\s*,\s*)*(?:\d+L?\s*)?)\)/);
  const shape = sizes.match(/\d+/g)?.map(Number) ?? [];
  checkLimits(label, shape);
  const isColumnMajor = field("fortran_order", /(True|False)/) === "True";
  const strides = isColumnMajor ? stridesInOrder(shape, range(shape.length).reverse()) : undefined;
  return { dtype, shape, strides, bigEndian: descr.startsWith(">") };
}

export function npyPieces(who: string, tensor: Tensor): Uint8Array[] {
  const { dtype, shape } = checkTensor(who, "the array", tensor);
  const code =
    TYPE_CODES[dtype] ?? fail("DTYPE", `${who}: NumPy has no ${dtype}; convert it to float32, or use safetensors`);
  const descr = `${code.endsWith("1") ? "|" : "<"}${code}`;
  const tuple = shape.length === 1 ? `${shape[0]},` : shape.join(", ");
  const dict = `{'descr': '${descr}', 'fortran_order': False, 'shape': (${tuple}), }`;
  const length = Math.ceil((10 + dict.length + 1) / ALIGNMENT) * ALIGNMENT - 10;
  const header = `NUMPY\x01\0${String.fromCharCode(length & 0xff, length >> 8)}${dict.padEnd(length - 1)}\n`;
  return [
    Uint8Array.of(0x93, ...Array.from(header, (character) => character.charCodeAt(0))),
    elementBytes(who, tensor),
  ];
}
