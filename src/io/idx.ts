// The format of MNIST: two zero bytes, a type, a rank, the sizes and the elements, all big-endian.

import { gzipSync } from "fflate";
import { checkOptions } from "../core/arguments.js";
import { type DType, ITEM_SIZE } from "../core/dtype.js";
import { fail } from "../core/errors.js";
import { checkLimits, range } from "../core/shape.js";
import type { Tensor } from "../tensor.js";
import { checkInflation, type InflateOptions, inflate } from "./inflate.js";
import { saveFile } from "./save.js";
import { expectFormat } from "./sniff.js";
import type { Source, SourceFile } from "./source.js";
import { byteCount, concatenate, LOAD_OPTIONS, type StoredArray, swapBytes, viewOfBytes } from "./stored.js";
import { checkTensor, elementBytes, loadArray } from "./tensors.js";

/** By type code, from 0x08 on. */
const TYPES: readonly (DType | undefined)[] = ["uint8", "int8", undefined, "int16", "int32", "float32", "float64"];
const FIRST_TYPE = 0x08;

export interface CompressOptions {
  /** Whether to deflate the data. */
  compress?: boolean;
}

/** Reads an IDX file, plain or gzipped. */
export async function loadIdx(source: Source, options?: InflateOptions): Promise<Tensor> {
  const checked = checkOptions("loadIdx", options, [...LOAD_OPTIONS, "maxInflatedBytes"]);
  return loadArray("loadIdx", source, checked, (file) => findIdxArray(file, checked));
}

/** The bytes of an IDX file, which holds uint8, int8, int16, int32, float32 or float64. */
export function encodeIdx(tensor: Tensor, options?: CompressOptions): Uint8Array<ArrayBuffer> {
  return idxBytes("encodeIdx", tensor, options);
}

/** Writes an IDX file, atomically. A path that ends in `.gz` is compressed by default. */
export async function saveIdx(path: string | URL, tensor: Tensor, options?: CompressOptions): Promise<void> {
  saveFile("saveIdx", path, [idxBytes("saveIdx", tensor, options, String(path).endsWith(".gz"))]);
}

export async function findIdxArray(outer: SourceFile, options: InflateOptions = {}): Promise<StoredArray> {
  const isCompressed = (await expectFormat(outer, "an IDX file", "idx", "gzip")) === "gzip";
  const file = isCompressed ? outer.inner(outer.name, inflate(outer, "gzip"), Infinity) : outer;
  if (isCompressed) await expectFormat(file, "a gzipped IDX file", "idx");

  const [, , type, rank] = await file.read(0, 4, "the header");
  const dtype = TYPES[type - FIRST_TYPE] ?? fail("FORMAT", `${file.label}: IDX has no type ${type}`);
  const sizes = viewOfBytes(await file.read(4, 4 * rank, "the header"));
  const shape = range(rank).map((dim) => sizes.getUint32(4 * dim));
  checkLimits(file.label, shape);

  const array = { dtype, shape, file, offset: 4 + 4 * rank, bigEndian: true, isLast: true };
  if (isCompressed) checkInflation(file.label, outer.size, array.offset + byteCount(array), options);
  else file.checkRange(array.offset, byteCount(array));
  return array;
}

function idxBytes(who: string, tensor: Tensor, options?: CompressOptions, byDefault = false): Uint8Array<ArrayBuffer> {
  const { compress = byDefault } = checkOptions(who, options, ["compress"]);
  const { dtype, shape } = checkTensor(who, "the array", tensor);
  if (!TYPES.includes(dtype)) fail("DTYPE", `${who}: IDX has no ${dtype}, only ${TYPES.filter(Boolean).join(", ")}`);
  const bytes = concatenate([
    Uint8Array.of(0, 0, FIRST_TYPE + TYPES.indexOf(dtype), shape.length),
    swapBytes(new Uint8Array(Uint32Array.from(shape).buffer), 4),
    swapBytes(elementBytes(who, tensor), ITEM_SIZE[dtype]),
  ]);
  return compress ? (gzipSync(bytes, { mtime: 0 }) as Uint8Array<ArrayBuffer>) : bytes;
}
