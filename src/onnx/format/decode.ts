// Bytes to messages.

import { BinaryReader, WireType } from "@bufbuild/protobuf/wire";
import { fail, LanewiseError } from "../../core/errors.js";
import type { ModelProto, TensorProto } from "./proto.js";
import {
  create,
  type Field,
  fieldOf,
  isList,
  isMessageName,
  type MessageName,
  type Messages,
  type ScalarKind,
} from "./schema.js";

/** Protobuf's own limit. A graph inside a node takes three levels. */
const MAX_DEPTH = 100;

/** `skimModel` reads this much at a time, and leaves larger runs of elements in the file. */
const WINDOW_BYTES = 1 << 16;

/** A tag and a varint. */
const MAX_HEADER_BYTES = 15;

const WIRE_TYPES: Partial<Record<Field[1], WireType>> = {
  int: 0,
  int64: 0,
  uint64: 0,
  double: 1,
  float: 5,
};

export function wireTypeOf(kind: Field[1]): WireType {
  return WIRE_TYPES[kind] ?? WireType.LengthDelimited;
}

/** Decodes a whole message. Its `bytes` fields are views of `bytes`. */
export function decode<Name extends MessageName>(name: Name, bytes: Uint8Array): Messages[Name] {
  try {
    return readFields(name, create(name), bytes, 0);
  } catch (error) {
    throw asFormatError(error, `the ONNX ${name}`);
  }
}

/** What `skimModel` needs of a file. */
export interface Readable {
  readonly size: number;
  read(offset: number, length: number): Promise<Uint8Array>;
}

/** Decodes a model but for the elements of its large tensors, each of which gets a `span` instead. */
export async function skimModel(file: Readable, fileName: string): Promise<ModelProto> {
  let window: Uint8Array = new Uint8Array(0);
  let windowStart = 0;

  async function bytesAt(offset: number, length: number): Promise<Uint8Array> {
    if (offset + length > windowStart + window.length) {
      windowStart = offset;
      window = await file.read(offset, Math.min(Math.max(length, WINDOW_BYTES), file.size - offset));
    }
    return window.subarray(offset - windowStart, offset - windowStart + length);
  }

  async function skim<Name extends MessageName>(name: Name, start: number, end: number, depth: number) {
    checkDepth(depth);
    const message = create(name);
    for (let position = start; position < end; ) {
      const header = new BinaryReader(await bytesAt(position, Math.min(MAX_HEADER_BYTES, end - position)));
      const [number, wireType] = header.tag();
      const length = wireType === WireType.LengthDelimited ? header.uint32() : 0;
      if (wireType !== WireType.LengthDelimited) header.skip(wireType, number);
      const body = position + header.pos;
      if (body + length > end) throw new RangeError(`a field needs ${body + length - end} bytes more than there are`);

      const field = fieldOf(name, number);
      const isLarge = length > WINDOW_BYTES;
      if (field && isList(field) && (name === "attribute" || field[0] === "stringData")) {
        // Each element is a field of its own, and a forest has millions, so the rest is read at once.
        return readFields(name, message, new Uint8Array(await bytesAt(position, end - position)), depth);
      }
      if (field && isLarge && isMessageName(field[1])) {
        store(message, field, await skim(field[1], body, body + length, depth + 1));
      } else if (field && isLarge && holdsRawElements(field) && !(message as TensorProto).span) {
        (message as TensorProto).span = { offset: body, length };
      } else if (field) {
        // A copy, so that a short string does not keep a whole window alive.
        readFields(name, message, Uint8Array.from(await bytesAt(position, body + length - position)), depth);
      }
      position = body + length;
    }
    return message;
  }

  try {
    return await skim("model", 0, file.size, 0);
  } catch (error) {
    throw asFormatError(error, fileName);
  }
}

/** Packed floats have the same bytes as raw ones. */
function holdsRawElements([key]: Field): boolean {
  return key === "rawData" || key === "floatData";
}

function readFields<Message extends object>(
  name: MessageName,
  message: Message,
  bytes: Uint8Array,
  depth: number,
): Message {
  checkDepth(depth);
  const reader = new BinaryReader(bytes);
  while (reader.pos < reader.len) {
    const [number, wireType] = reader.tag();
    const field = fieldOf(name, number);
    if (!field) {
      reader.skip(wireType, number);
      continue;
    }
    const kind = field[1];
    if (wireType === wireTypeOf(kind)) {
      const content = isMessageName(kind)
        ? readFields(kind, create(kind), reader.bytes(), depth + 1)
        : readScalar(reader, kind);
      store(message, field, content);
    } else if (wireType === WireType.LengthDelimited && isList(field) && !isMessageName(kind)) {
      const packed = new BinaryReader(reader.bytes());
      while (packed.pos < packed.len) store(message, field, readScalar(packed, kind));
    } else throw new RangeError(`field ${number} of a ${name} has wire type ${wireType}`);
  }
  return message;
}

function readScalar(reader: BinaryReader, kind: ScalarKind): unknown {
  return kind === "int" ? Number(reader.int64()) : reader[kind]();
}

function store(message: object, field: Field, content: unknown): void {
  const fields = message as Record<string, unknown>;
  if (isList(field)) (fields[field[0]] as unknown[]).push(content);
  else fields[field[0]] = content;
}

function checkDepth(depth: number): void {
  if (depth > MAX_DEPTH) fail("LIMIT", `ONNX: the model nests deeper than the limit of ${MAX_DEPTH} messages`);
}

function asFormatError(error: unknown, what: string): unknown {
  // What a signal throws is a DOMException, or anything that its owner chose.
  const isFromDecoding = error instanceof RangeError || (error instanceof Error && error.constructor === Error);
  if (!isFromDecoding) return error;
  return new LanewiseError("FORMAT", `${what} is truncated or is not ONNX (${error.message})`, { cause: error });
}
