// What the tensor formats share: each describes its arrays, and this file moves their bytes to and from a device.

import type { Backend } from "../core/backend.js";
import type { Device } from "../core/device.js";
import { type DType, ITEM_SIZE } from "../core/dtype.js";
import { fail } from "../core/errors.js";
import { numel, type Shape } from "../core/shape.js";
import { type Spec, unownedValue, type Value } from "../core/value.js";
import { READ_OPTIONS, type ReadOptions, type SourceFile } from "./source.js";

export interface LoadOptions extends ReadOptions {
  /** Where the tensors go. The default device, by default. */
  device?: Device;
}

export const LOAD_OPTIONS = [...READ_OPTIONS, "device"] as const;

/** An array whose header has been read and checked, and whose elements are still in the file. */
export interface StoredArray extends Spec {
  readonly file: SourceFile;
  readonly offset: number;
  readonly bigEndian?: boolean;
  /** The file should end where this array does. */
  readonly isLast?: boolean;
}

export function byteCount({ dtype, shape }: { dtype: DType; shape: Shape }): number {
  return numel(shape) * ITEM_SIZE[dtype];
}

/** Streams an array to the device. The caller owns the result. */
export async function readArray(backend: Backend, array: StoredArray): Promise<Value> {
  const { file, offset, dtype } = array;
  const value = unownedValue(backend, array);
  try {
    let written = 0;
    for await (const chunk of file.chunks(offset, byteCount(array))) {
      if (backend.disposed) fail("DISPOSED", `${file.label}: the device was disposed during the loading`);
      if (array.bigEndian) swapBytes(chunk, ITEM_SIZE[dtype]);
      // Kernels rely on true being exactly 1.
      if (dtype === "bool") for (let i = 0; i < chunk.length; i++) if (chunk[i] > 1) chunk[i] = 1;
      backend.write(value.storage, written, chunk);
      written += chunk.length;
    }
    // For a stream, to look past the end also reaches the checksum.
    if (array.isLast && (await file.peek(1, offset + written)).length > 0) {
      fail("FORMAT", `${file.label}: its header accounts for ${offset + written} bytes, but the file has more`);
    }
    return value;
  } catch (error) {
    value.release();
    throw error;
  }
}

/** Reverses the bytes of each element, in place. */
export function swapBytes(bytes: Uint8Array, itemSize: number): Uint8Array {
  for (let start = 0; start < bytes.length; start += itemSize) {
    for (let low = start, high = start + itemSize - 1; low < high; low++, high--) {
      const byte = bytes[low];
      bytes[low] = bytes[high];
      bytes[high] = byte;
    }
  }
  return bytes;
}

export function viewOfBytes(bytes: Uint8Array): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}

/**
 * Whether the bytes begin with `magic`: ASCII text and single bytes. Bytes past 127 are numbers because a minifier
 * unescapes them in a string, and a page that does not declare UTF-8 then misreads it.
 */
export function startsWith(bytes: Uint8Array, ...magic: (string | number)[]): boolean {
  return magic
    .flatMap((part) => (typeof part === "string" ? Array.from(part, (character) => character.charCodeAt(0)) : part))
    .every((byte, i) => bytes[i] === byte);
}

export function concatenate(pieces: Iterable<Uint8Array>): Uint8Array<ArrayBuffer> {
  const list = [...pieces];
  const whole = new Uint8Array(list.reduce((size, piece) => size + piece.length, 0));
  let offset = 0;
  for (const piece of list) {
    whole.set(piece, offset);
    offset += piece.length;
  }
  return whole;
}
