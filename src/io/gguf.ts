// llama.cpp's format: typed metadata, a table of tensors, and then the tensors' blocks, each at an aligned offset.

import { describe, fail } from "../core/errors.js";
import { formatShape, numel, type Shape } from "../core/shape.js";
import { blockOf, isWeightFormat } from "../ops/stored/formats.js";
import { expectFormat } from "./sniff.js";
import type { SourceFile } from "./source.js";
import { viewOfBytes } from "./stored.js";

type GgufScalar = number | boolean | string;

/** A tensor whose blocks are still in the file. */
export interface FileTensor {
  readonly name: string;
  /** ggml's name for its type, in lower case. */
  readonly format: string;
  /** Outermost first, as everywhere else: the file has the sizes in reverse. */
  readonly shape: Shape;
  readonly file: SourceFile;
  readonly offset: number;
}

export interface Gguf {
  readonly metadata: ReadonlyMap<string, GgufScalar | readonly GgufScalar[]>;
  /** In the order in which they lie in the files. */
  readonly tensors: readonly FileTensor[];
}

/** By their numbers in the file. A dash stands for one that is retired. */
const TENSOR_TYPES = `f32 f16 q4_0 q4_1 - - q5_0 q5_1 q8_0 q8_1 q2_k q3_k q4_k q5_k q6_k q8_k iq2_xxs iq2_xs iq3_xxs iq1_s
  iq4_nl iq3_s iq2_s iq4_xs i8 i16 i32 i64 f64 iq1_m bf16 - - - tq1_0 tq2_0 - - - mxfp4 nvfp4 q1_0`;

/** The types of metadata that have a fixed size, by their numbers. 64-bit integers are rounded past 2^53. */
const FIXED_TYPES: Readonly<Record<number, readonly [size: number, read: (view: DataView, at: number) => GgufScalar]>> =
  {
    0: [1, (view, at) => view.getUint8(at)],
    1: [1, (view, at) => view.getInt8(at)],
    2: [2, (view, at) => view.getUint16(at, true)],
    3: [2, (view, at) => view.getInt16(at, true)],
    4: [4, (view, at) => view.getUint32(at, true)],
    5: [4, (view, at) => view.getInt32(at, true)],
    6: [4, (view, at) => view.getFloat32(at, true)],
    7: [1, (view, at) => view.getUint8(at) !== 0],
    10: [8, (view, at) => Number(view.getBigUint64(at, true))],
    11: [8, (view, at) => Number(view.getBigInt64(at, true))],
    12: [8, (view, at) => view.getFloat64(at, true)],
  };
const UINT32 = 4;
const STRING = 8;
const ARRAY = 9;
const UINT64 = 10;

/** The largest vocabularies take 10 MB, and have half a million merges. */
const MAX_HEADER_BYTES = 100_000_000;
const MAX_COUNT = 2 ** 22;
const MAX_RANK = 4;
const READ_AHEAD_BYTES = 256 * 1024;

/** Reads the header of a file, or those of all the parts of a split one. It reads no tensor. */
export async function readGguf(file: SourceFile): Promise<Gguf> {
  const first = await readPart(file);
  const { metadata } = first;
  const count = Number(metadata.get("split.count") ?? 1);
  let { tensors } = first;
  if (count > 1) {
    const [, stem, suffix] = /([^/\\]*)-\d{5}(-of-\d{5}\.gguf)$/.exec(file.name) ?? [];
    if (stem === undefined) {
      fail("FORMAT", `${file.label}: is one of ${count} parts, which need their names, such as x-00001-of-00002.gguf`);
    }
    const nameOf = (index: number): string => `${stem}-${String(index + 1).padStart(5, "0")}${suffix}`;
    if (metadata.get("split.no") !== 0) fail("FORMAT", `${file.label}: is a later part; load ${describe(nameOf(0))}`);
    for (let index = 1; index < count; index++) {
      const sibling = await file.sibling(nameOf(index));
      const part = await readPart(sibling);
      if (part.metadata.get("split.no") !== index || part.metadata.get("split.count") !== count) {
        fail("FORMAT", `${sibling.label}: is not part ${index + 1} of ${count}`);
      }
      tensors = tensors.concat(part.tensors);
    }
  }
  const names = new Set<string>();
  for (const { name } of tensors) {
    if (names.has(name)) fail("FORMAT", `${file.label}: holds ${describe(name)} twice`);
    names.add(name);
  }
  return { metadata, tensors };
}

/** Undefined for a format that Lanewise does not read. */
export function storedBytes({ format, shape }: FileTensor): number | undefined {
  if (!isWeightFormat(format)) return undefined;
  const { size, bytes } = blockOf(format);
  return (numel(shape) / size) * bytes;
}

async function readPart(file: SourceFile): Promise<Gguf> {
  await expectFormat(file, "a GGUF file", "gguf");
  const header = new HeaderReader(file, "GGUF".length);
  const version = await header.integer(UINT32);
  // Version 3 added only the big-endian form to version 2.
  if (version !== 2 && version !== 3) {
    const what = version >= 2 ** 24 ? "a big-endian GGUF file" : `GGUF version ${version}`;
    fail("UNSUPPORTED", `${file.label}: is ${what}; only the little-endian versions 2 and 3 are supported`);
  }
  const tensorCount = await header.count("tensors", 24);
  const entryCount = await header.count("metadata entries", 13);

  const metadata = new Map<string, GgufScalar | GgufScalar[]>();
  for (let i = 0; i < entryCount; i++) metadata.set(await header.string(), await header.value());

  const typeNames = TENSOR_TYPES.split(/\s+/);
  const entries = [];
  for (let i = 0; i < tensorCount; i++) {
    const name = await header.string();
    const rank = await header.integer(UINT32);
    if (rank > MAX_RANK) fail("FORMAT", `${file.label}: ${describe(name)} claims ${rank} dimensions`);
    const shape = ((await header.scalars(UINT64, rank)) as number[]).reverse();
    const type = await header.integer(UINT32);
    const format = (typeNames[type] ?? "-") === "-" ? `type ${type}` : typeNames[type];
    entries.push({ name, format, shape, file, offset: await header.integer(UINT64) });
  }

  const alignment = metadata.get("general.alignment") ?? 32;
  if (typeof alignment !== "number" || !Number.isInteger(alignment) || alignment < 1) {
    fail("FORMAT", `${file.label}: general.alignment is ${describe(alignment)}`);
  }
  const start = Math.ceil(header.position / alignment) * alignment;
  const tensors = entries.map((entry) => ({ ...entry, offset: start + entry.offset }));
  checkExtents(tensors.sort((a, b) => a.offset - b.offset));
  return { metadata, tensors };
}

function checkExtents(tensors: readonly FileTensor[]): void {
  for (const [index, tensor] of tensors.entries()) {
    const { name, format, shape, file, offset } = tensor;
    if (isWeightFormat(format) && (shape.at(-1) ?? 1) % blockOf(format).size !== 0) {
      fail("FORMAT", `${file.label}: ${describe(name)} is ${formatShape(shape)}, which is not whole ${format} blocks`);
    }
    const bytes = storedBytes(tensor) ?? 0;
    file.checkRange(offset, bytes, describe(name));
    const next = tensors.at(index + 1);
    if (next && offset + bytes > next.offset) {
      fail("FORMAT", `${file.label}: ${describe(name)} and ${describe(next.name)} overlap`);
    }
  }
}

/** Reads a header from front to back. Its length is known only at its end. */
class HeaderReader {
  #bytes = new Uint8Array(0);
  #view = viewOfBytes(this.#bytes);
  /** Where in the file `#bytes` begins. */
  #start = 0;
  /** A token may begin with a byte order mark, which is then part of it. */
  readonly #utf8 = new TextDecoder("utf-8", { ignoreBOM: true });

  constructor(
    private readonly file: SourceFile,
    public position: number,
  ) {}

  async integer(type: number): Promise<number> {
    return (await this.scalars(type, 1))[0] as number;
  }

  async string(): Promise<string> {
    return (await this.scalars(STRING, 1))[0] as string;
  }

  /** A count of things that take at least `size` bytes each. */
  async count(things: string, size: number): Promise<number> {
    const { file } = this;
    const count = await this.integer(UINT64);
    file.checkRange(this.position, count * size, `the ${count} ${things} that its header claims`);
    if (count > MAX_COUNT) fail("LIMIT", `${file.label}: claims ${count} ${things}, past the limit of ${MAX_COUNT}`);
    return count;
  }

  async value(): Promise<GgufScalar | GgufScalar[]> {
    const type = await this.integer(UINT32);
    if (type !== ARRAY) return (await this.scalars(type, 1))[0];
    return this.scalars(await this.integer(UINT32), await this.count("array elements", 1));
  }

  /** This awaits only where the buffer runs out, since a vocabulary has hundreds of thousands of strings. */
  async scalars(type: number, count: number): Promise<GgufScalar[]> {
    const [size, read] =
      FIXED_TYPES[type === STRING ? UINT64 : type] ??
      fail("FORMAT", `${this.file.label}: has metadata of the unknown type ${type}, before byte ${this.position}`);
    const scalars: GgufScalar[] = [];
    while (scalars.length < count) {
      if (this.#lacks(size)) await this.#refill(size);
      const scalar = read(this.#view, this.#take(size));
      if (type !== STRING) {
        scalars.push(scalar);
        continue;
      }
      const length = scalar as number;
      if (this.#lacks(length)) await this.#refill(length);
      const at = this.#take(length);
      scalars.push(this.#utf8.decode(this.#bytes.subarray(at, at + length)));
    }
    return scalars;
  }

  #lacks(length: number): boolean {
    return this.position + length > this.#start + this.#bytes.length;
  }

  /** Moves on by `length`, and returns where those bytes are in the buffer. */
  #take(length: number): number {
    this.position += length;
    return this.position - length - this.#start;
  }

  async #refill(length: number): Promise<void> {
    const { file, position } = this;
    file.checkRange(position, length, "an entry of the header");
    if (position + length > MAX_HEADER_BYTES) fail("LIMIT", `${file.label}: its header is past the limit of 100 MB`);
    this.#bytes = await file.read(position, Math.min(length + READ_AHEAD_BYTES, file.size - position), "the header");
    this.#view = viewOfBytes(this.#bytes);
    this.#start = position;
  }
}
