// Rewrites that do away with copies, and with work that is done twice.

import { hasStrides, isDense, sameLayout } from "../../core/layout.js";
import { isNodeOf, type Node, type Op } from "../../core/op.js";
import { sameShape } from "../../core/shape.js";
import type { Storage } from "../../core/storage.js";
import { coversStorage, Value } from "../../core/value.js";
import { attentionOp } from "../../ops/attention.js";
import { copyOp } from "../../ops/copy.js";
import { matmulOp } from "../../ops/matmul.js";
import { mapValues, movedTo, withValues } from "../descriptors.js";
import type { Graph, Rewrite } from "../graph.js";

/** The ops whose kernels read any strides where they lie, and whose results do not follow their inputs' order. */
function absorbsStrides(op: Op): boolean {
  return op.elementwise === true || op === matmulOp || op === attentionOp;
}

/** `view` of the `copy`, if it only reorders dimensions, as the same view of the `original`. */
function reordered(view: Value, copy: Value, original: Value): Value | undefined {
  if (view.offset !== copy.offset) return undefined;
  const strides: number[] = [];
  for (const [dim, size] of view.shape.entries()) {
    const from = copy.shape.findIndex((other, i) => other === size && copy.strides[i] === view.strides[dim]);
    if (from < 0 && size !== 1) return undefined;
    strides.push(original.strides[from] ?? 0);
  }
  return new Value(original.storage, view.dtype, { shape: view.shape, strides, offset: original.offset });
}

function originalOf(value: Value, reader: Node, graph: Graph): Value {
  const writer = graph.writerOf(value);
  if (!isNodeOf(writer, copyOp)) return value;
  const [[original], [copy]] = [writer.inputs, writer.outputs];
  if (original.dtype !== copy.dtype || !sameShape(original.shape, copy.shape) || !coversStorage(copy)) return value;
  // A literal is rounded only when it is stored. And the copy may be there because the reader overwrites the original.
  if (original.storage.known || reader.outputs.some(({ storage }) => storage === original.storage)) return value;
  if (hasStrides(original, copy.strides)) return movedTo(value, original.storage, original.offset);
  const isWorthIt = absorbsStrides(reader.op) && graph.hasNoOtherReader(value) && isDense(original);
  return (isWorthIt && reordered(value, copy, original)) || value;
}

/** Reads the original of a copy, and so absorbs a transposing copy into strides. */
export const readThroughCopies: Rewrite = (node, graph) => {
  const inputs = mapValues(node.inputs, (input) => originalOf(input, node, graph));
  return inputs === node.inputs ? undefined : withValues(node, inputs);
};

/** Has a node write where its result would only have been copied to. That saves the copy into a plan's output. */
export const writeThroughCopies: Rewrite = (node, graph) => {
  if (!isNodeOf(node, copyOp)) return undefined;
  const [[original], [copy]] = [node.inputs, node.outputs];
  const isPlain = original.dtype === copy.dtype && sameLayout(original, copy) && [original, copy].every(coversStorage);
  const writer =
    isPlain && graph.isDefinedByWrite(copy) && graph.hasNoOtherReader(original) && graph.writerOf(original);
  return writer ? withValues(writer, writer.inputs, [movedTo(writer.outputs[0], copy.storage)]) : undefined;
};

/** Whether two values hold the same elements for as long as neither storage is written. */
export function sameElements(a: Value | undefined, b: Value | undefined): boolean {
  if (!a || !b || a.dtype !== b.dtype) return a === b;
  if (a.literal !== undefined) return Object.is(a.literal, b.literal) && sameShape(a.shape, b.shape);
  return a.storage === b.storage && sameLayout(a, b);
}

function sameAttrs(a: unknown, b: unknown): boolean {
  if (Object.is(a, b)) return true;
  if (typeof a !== "object" || typeof b !== "object" || !a || !b || a.constructor !== b.constructor) return false;
  if (a.constructor !== Object && a.constructor !== Array) return false;
  const entries = Object.entries(a);
  return (
    entries.length === Object.keys(b).length && entries.every(([key, item]) => sameAttrs(item, Reflect.get(b, key)))
  );
}

/** Whether two nodes give the same results for as long as none of their inputs is written. */
export function sameComputation(a: Node, b: Node): boolean {
  return (
    a.op === b.op &&
    a.inputs.length === b.inputs.length &&
    a.inputs.every((input, i) => sameElements(input, b.inputs[i])) &&
    a.outputs.every(
      (output, i) => output.dtype === b.outputs[i]?.dtype && sameShape(output.shape, b.outputs[i].shape),
    ) &&
    sameAttrs(a.attrs, b.attrs)
  );
}

/** How many of a storage's latest readers are searched for a twin. A limit keeps planning linear. */
const RECENT_READERS = 8;

/** Common subexpressions: a node that repeats an earlier one becomes a copy of its result, which is then read through. */
export function reuseResults(): Rewrite {
  const readers = new Map<Storage, Node[]>();
  return (node, graph) => {
    const output = node.outputs[0];
    const key = (node.inputs.find((input) => input && !input.storage.known) as Value | undefined)?.storage;
    if (!key || node.op === copyOp || node.outputs.length > 1 || !graph.isDefinedByWrite(output)) return undefined;
    const recent = readers.get(key) ?? [];
    const twin = recent.find((other) => sameComputation(other, node) && graph.producerOf(other.outputs[0]) === other);
    if (twin) return { op: copyOp, inputs: twin.outputs, attrs: output, outputs: node.outputs, place: node.place };
    if (recent.push(node) > RECENT_READERS) recent.shift();
    readers.set(key, recent);
    return undefined;
  };
}
