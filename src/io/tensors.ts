// The step between the formats and the user's tensors.

import { isPlainObject } from "../core/arguments.js";
import { describe, fail } from "../core/errors.js";
import { framed } from "../core/frame.js";
import type { Spec, Value } from "../core/value.js";
import { backendFor } from "../device.js";
import { fromBytes, toBytes, toBytesAsync } from "../ops/transfer.js";
import { Tensor, unwrap, wrap } from "../tensor.js";
import { type OpenOptions, type Source, type SourceFile, withSource } from "./source.js";
import { type LoadOptions, readArray, type StoredArray } from "./stored.js";

export type NamedArrays = AsyncIterable<readonly [name: string, array: StoredArray]>;

/** Loads every array that `list` finds in the source, or on failure none. */
export async function loadArrays(
  who: string,
  source: Source,
  options: OpenOptions & LoadOptions,
  list: (file: SourceFile) => NamedArrays,
): Promise<Record<string, Tensor>> {
  const backend = backendFor(who, options.device);
  const values: [string, Value][] = [];
  try {
    await withSource(who, source, options, async (file) => {
      for await (const [name, array] of list(file)) values.push([name, await readArray(backend, array)]);
    });
    // Unlike assignment, this makes "__proto__" an ordinary key.
    return Object.fromEntries(values.map(([name, value]) => [name, wrap(value)]));
  } finally {
    for (const [, value] of values) value.release();
  }
}

export async function loadArray(
  who: string,
  source: Source,
  options: LoadOptions,
  find: (file: SourceFile) => Promise<StoredArray>,
): Promise<Tensor> {
  const { only } = await loadArrays(who, source, { ...options, sequential: true }, async function* (file) {
    yield ["only", await find(file)];
  });
  return only;
}

export function tensorOfBytes(who: string, spec: Spec, bytes: Uint8Array, device: LoadOptions["device"]): Tensor {
  return framed(() => wrap(fromBytes(backendFor(who, device), spec, bytes)));
}

export function checkTensor(who: string, name: string, candidate: unknown): Tensor {
  if (!(candidate instanceof Tensor)) fail("ARGUMENT", `${who}: ${name} must be a tensor, not ${describe(candidate)}`);
  if (candidate.isDisposed) fail("DISPOSED", `${who}: ${name} was disposed`);
  return candidate;
}

export function checkTensors(who: string, tensors: unknown): [string, Tensor][] {
  if (!isPlainObject(tensors)) fail("ARGUMENT", `${who}: expected tensors by name, not ${describe(tensors)}`);
  return Object.entries(tensors).map(([name, tensor]) => [name, checkTensor(who, describe(name), tensor)]);
}

/** A row-major, little-endian copy of the elements as they are stored. */
export function elementBytes(who: string, tensor: Tensor): Uint8Array {
  return toBytes(who, unwrap(tensor, who));
}

/** As `elementBytes`, on any device. */
export function elementBytesAsync(who: string, tensor: Tensor): Promise<Uint8Array> {
  return toBytesAsync(who, unwrap(tensor, who));
}

export function canReadAtOnce(tensor: Tensor): boolean {
  const value = unwrap(tensor);
  return value.backend.canRead(value);
}
