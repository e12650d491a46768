// In a graph a value only describes a window on a storage. It holds no count, and belongs to no frame.

import type { Backend } from "../core/backend.js";
import type { Layout } from "../core/layout.js";
import type { Node } from "../core/op.js";
import { Storage } from "../core/storage.js";
import { type Spec, unownedValue, Value } from "../core/value.js";

/** Another window on the storage of `value`. */
export function laidOut(value: Value, layout: Partial<Layout>): Value {
  const { shape = value.shape, strides = value.strides, offset = value.offset } = layout;
  return new Value(value.storage, value.dtype, { shape, strides, offset });
}

/** The same window on `storage`, `shift` elements further on. */
export function movedTo(value: Value, storage: Storage, shift = 0): Value {
  return new Value(storage, value.dtype, { shape: value.shape, strides: value.strides, offset: value.offset + shift });
}

export function tracedStorage(backend: Backend, bytes: number): Storage {
  const storage = new Storage(backend, bytes);
  storage.traced = true;
  storage.release();
  return storage;
}

export function tracedValue(backend: Backend, spec: Spec): Value {
  const value = unownedValue(backend, spec);
  value.storage.traced = true;
  value.storage.release();
  return value;
}

/** `values` with `change` applied, or the same array if that changes none. */
export function mapValues<Item extends Value | undefined>(
  values: readonly Item[],
  change: (value: Value) => Value,
): readonly Item[] {
  let changed: Item[] | undefined;
  for (let i = 0; i < values.length; i++) {
    const value = values[i];
    const replacement = value && change(value);
    if (replacement === value) continue;
    changed ??= values.slice();
    changed[i] = replacement as Item;
  }
  return changed ?? values;
}

export function withValues(node: Node, inputs: Node["inputs"], outputs: Node["outputs"] = node.outputs): Node {
  if (inputs === node.inputs && outputs === node.outputs) return node;
  return { op: node.op, inputs, attrs: node.attrs, outputs, place: node.place };
}
