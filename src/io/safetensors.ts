// Hugging Face's format: the header's length in 8 bytes, a JSON header, then every tensor's elements with no gaps.

import { checkOptions, isPlainObject } from "../core/arguments.js";
import { DTYPES, type DType, ITEM_SIZE } from "../core/dtype.js";
import { describe, fail } from "../core/errors.js";
import { checkLimits, formatShape } from "../core/shape.js";
import type { Tensor } from "../tensor.js";
import { saveFile } from "./save.js";
import { expectFormat } from "./sniff.js";
import { READ_OPTIONS, type ReadOptions, type Source, type SourceFile, withSource } from "./source.js";
import { byteCount, concatenate, LOAD_OPTIONS, type LoadOptions, type StoredArray, viewOfBytes } from "./stored.js";
import {
  canReadAtOnce,
  checkTensors,
  elementBytes,
  elementBytesAsync,
  loadArrays,
  type NamedArrays,
} from "./tensors.js";

export interface SafetensorsLoadOptions extends LoadOptions {
  /** The shards of an index, by the names that it uses. Without this they are looked for beside it. */
  externalData?: Readonly<Record<string, Source>>;
}

export interface SafetensorsSaveOptions {
  /** Strings to keep in the header. */
  metadata?: Readonly<Record<string, string>>;
}

export interface SafetensorsHeader {
  readonly metadata: Record<string, string>;
  /** In the order that they lie in the file. */
  readonly arrays: readonly (readonly [string, StoredArray])[];
}

const TYPE_NAMES: Readonly<Record<DType, string>> = {
  float16: "F16",
  bfloat16: "BF16",
  float32: "F32",
  float64: "F64",
  int8: "I8",
  int16: "I16",
  int32: "I32",
  int64: "I64",
  uint8: "U8",
  uint16: "U16",
  uint32: "U32",
  uint64: "U64",
  bool: "BOOL",
};

/** What transformers names the weights in a folder. */
export const USUAL_SAFETENSORS_NAMES = ["model.safetensors", "model.safetensors.index.json"];
const METADATA = "__metadata__";
/** The reference implementation's limit. */
const MAX_HEADER_BYTES = 100_000_000;

/** Reads a `.safetensors` file, or all the shards of a `.safetensors.index.json`. */
export async function loadSafetensors(
  source: Source,
  options?: SafetensorsLoadOptions,
): Promise<Record<string, Tensor>> {
  const { externalData, ...rest } = checkOptions("loadSafetensors", options, [...LOAD_OPTIONS, "externalData"]);
  const reading = { ...rest, siblings: externalData, sequential: true, inFolder: USUAL_SAFETENSORS_NAMES };
  return loadArrays("loadSafetensors", source, reading, listSafetensors);
}

/** The strings in the header of a `.safetensors` file. It reads no tensor. */
export async function loadSafetensorsMetadata(source: Source, options?: ReadOptions): Promise<Record<string, string>> {
  const who = "loadSafetensorsMetadata";
  const checked = { ...checkOptions(who, options, READ_OPTIONS), sequential: true, headerOnly: true };
  return (await withSource(who, source, checked, readSafetensorsHeader)).metadata;
}

/** The bytes of a `.safetensors` file. */
export function encodeSafetensors(
  tensors: Readonly<Record<string, Tensor>>,
  options?: SafetensorsSaveOptions,
): Uint8Array<ArrayBuffer> {
  return concatenate(safetensorsPieces("encodeSafetensors", tensors, options));
}

/** Writes a `.safetensors` file, atomically, holding a copy of one tensor at a time, or of all that are on a GPU. */
export async function saveSafetensors(
  path: string | URL,
  tensors: Readonly<Record<string, Tensor>>,
  options?: SafetensorsSaveOptions,
): Promise<void> {
  await withSafetensorsPieces("saveSafetensors", tensors, options, (pieces) =>
    saveFile("saveSafetensors", path, pieces),
  );
}

export async function* listSafetensors(file: SourceFile): NamedArrays {
  if ((await expectFormat(file, "a safetensors file", "safetensors", "json")) === "json") yield* listShards(file);
  else yield* (await readSafetensorsHeader(file)).arrays;
}

async function* listShards(index: SourceFile): NamedArrays {
  const { weight_map: shardOf } = await readJson(index, 0, index.size, "the index");
  if (!isStringRecord(shardOf)) fail("FORMAT", `${index.label}: is JSON, but not an index: it has no weight_map`);
  const missing = new Set(Object.keys(shardOf));
  for (const shard of new Set(Object.values(shardOf))) {
    for (const [name, array] of (await readSafetensorsHeader(await index.sibling(shard))).arrays) {
      if (shardOf[name] !== shard) {
        fail(
          "FORMAT",
          `${index.label}: ${describe(shard)} holds ${describe(name)}, which the index does not put there`,
        );
      }
      missing.delete(name);
      yield [name, array];
    }
  }
  for (const name of missing) fail("FORMAT", `${index.label}: ${describe(shardOf[name])} lacks ${describe(name)}`);
}

export async function readSafetensorsHeader(file: SourceFile): Promise<SafetensorsHeader> {
  await expectFormat(file, "a safetensors file", "safetensors");
  const length = viewOfBytes(await file.read(0, 8)).getUint32(0, true);
  const { [METADATA]: strings, ...entries } = await readJson(file, 8, length, "the header");
  const metadata = strings ?? {};
  if (!isStringRecord(metadata)) fail("FORMAT", `${file.label}: ${METADATA} must hold only strings`);

  const arrays = Object.entries(entries)
    .map(([name, entry]) => [name, parseEntry(file, 8 + length, name, entry)] as const)
    .sort(([, a], [, b]) => a.offset - b.offset || byteCount(a) - byteCount(b));
  let end = 8 + length;
  arrays.forEach(([name, array], index) => {
    if (array.offset < end)
      fail("FORMAT", `${file.label}: ${describe(arrays[index - 1][0])} and ${describe(name)} overlap`);
    if (array.offset > end) fail("FORMAT", `${file.label}: no tensor holds the bytes before ${describe(name)}`);
    end += byteCount(array);
  });
  if (end < file.size) fail("FORMAT", `${file.label}: its header accounts for ${end} bytes, but it has ${file.size}`);
  return { metadata, arrays };
}

function parseEntry(file: SourceFile, dataStart: number, name: string, entry: unknown): StoredArray {
  const label = `${file.label}: ${describe(name)}`;
  const {
    dtype: typeName,
    shape,
    data_offsets: offsets,
  } = isPlainObject(entry) ? entry : fail("FORMAT", `${label} is not a tensor`);
  const dtype =
    DTYPES.find((candidate) => TYPE_NAMES[candidate] === typeName) ??
    fail("UNSUPPORTED", `${label} has the dtype ${describe(typeName)}, which is not supported`);
  if (!isCounts(shape)) fail("FORMAT", `${label} has the shape ${describe(shape)}`);
  if (!isCounts(offsets) || offsets.length !== 2) fail("FORMAT", `${label} has the offsets ${describe(offsets)}`);
  checkLimits(label, shape);

  const array = { dtype, shape, file, offset: dataStart + offsets[0] };
  const [needed, given] = [byteCount(array), offsets[1] - offsets[0]];
  if (needed !== given) {
    fail(
      "FORMAT",
      `${label} is ${dtype}${formatShape(shape)}, which is ${needed} bytes, but its offsets span ${given}`,
    );
  }
  file.checkRange(array.offset, needed, describe(name));
  return array;
}

export async function readJson(
  file: SourceFile,
  offset: number,
  length: number,
  what: string,
): Promise<Record<string, unknown>> {
  file.checkRange(offset, length, what);
  if (length > MAX_HEADER_BYTES) fail("LIMIT", `${file.label}: ${what} has ${length} bytes, past the limit of 100 MB`);
  const bytes = await file.read(offset, length, what);
  try {
    return JSON.parse(new TextDecoder("utf-8", { fatal: true }).decode(bytes));
  } catch (error) {
    return fail("FORMAT", `${file.label}: ${what} is not valid JSON: ${(error as Error).message}`, error);
  }
}

function isCounts(candidate: unknown): candidate is number[] {
  return Array.isArray(candidate) && candidate.every((count) => Number.isInteger(count) && count >= 0);
}

function isStringRecord(candidate: unknown): candidate is Record<string, string> {
  return isPlainObject(candidate) && Object.values(candidate).every((entry) => typeof entry === "string");
}

/** The pieces of a file, each made only when it is wanted. */
export function* safetensorsPieces(
  who: string,
  tensors: unknown,
  options?: SafetensorsSaveOptions,
): Generator<Uint8Array> {
  const [header, ...ordered] = layOut(who, tensors, options);
  yield header;
  for (const tensor of ordered) yield elementBytes(who, tensor);
}

/** Gives `use` the pieces at once if it can. A GPU's tensors are all read now, and `use` is called when they arrive. */
export async function withSafetensorsPieces<Result>(
  who: string,
  tensors: unknown,
  options: SafetensorsSaveOptions | undefined,
  use: (pieces: Iterable<Uint8Array>) => Result,
): Promise<Result> {
  if (checkTensors(who, tensors).every(([, each]) => canReadAtOnce(each)))
    return use(safetensorsPieces(who, tensors, options));
  const [header, ...ordered] = layOut(who, tensors, options);
  return use([header, ...(await Promise.all(ordered.map((tensor) => elementBytesAsync(who, tensor))))]);
}

/** The header, and the tensors in the order that it gives them. */
function layOut(who: string, tensors: unknown, options?: SafetensorsSaveOptions): [Uint8Array, ...Tensor[]] {
  const { metadata } = checkOptions(who, options, ["metadata"]);
  if (metadata !== undefined && !isStringRecord(metadata)) fail("ARGUMENT", `${who}: metadata must hold only strings`);
  // With the widest elements first and the header padded to 8 bytes, every tensor is aligned.
  const named = checkTensors(who, tensors).sort(([, a], [, b]) => ITEM_SIZE[b.dtype] - ITEM_SIZE[a.dtype]);
  let end = 0;
  const entries = named.map(([name, { dtype, shape }]) => {
    if (name === METADATA) fail("ARGUMENT", `${who}: the format reserves the name ${METADATA}`);
    const start = end;
    end += byteCount({ dtype, shape });
    return [name, { dtype: TYPE_NAMES[dtype], shape, data_offsets: [start, end] }];
  });

  const json = new TextEncoder().encode(JSON.stringify(Object.fromEntries([[METADATA, metadata], ...entries])));
  const length = Math.ceil(json.length / 8) * 8;
  if (length > MAX_HEADER_BYTES) fail("LIMIT", `${who}: the header has ${length} bytes, past the limit of 100 MB`);
  const header = new Uint8Array(8 + length).fill(0x20);
  viewOfBytes(header).setBigUint64(0, BigInt(length), true);
  header.set(json, 8);
  return [header, ...named.map(([, tensor]) => tensor)];
}
