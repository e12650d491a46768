// The reverse pass. Gradient rules call ops, so capturing it, or differentiating it again, needs nothing more.

import { fail, locate } from "../core/errors.js";
import { framed } from "../core/frame.js";
import { ownLeaf, Recording } from "../core/history.js";
import { mode, withMode } from "../core/mode.js";
import type { Gradient } from "../core/op.js";
import { formatShape, range, sameShape } from "../core/shape.js";
import { Storage } from "../core/storage.js";
import { type Edge, Value, viewOf } from "../core/value.js";
import { cast, full } from "../ops/copy.js";
import { sum } from "../ops/reduce.js";
import { expand, reshape } from "../ops/view.js";
import { Gradients } from "./gradients.js";

export interface PassOptions {
  /** Keeps the saved values, for another pass. */
  readonly retainGraph: boolean;
  /** Records the pass itself, for a second derivative. */
  readonly createGraph: boolean;
  /** The pass goes no further back than this serial. */
  readonly since?: number;
}

/** Every recording behind `roots`, earliest first, as far back as the serial `since`. */
export function recordingsBehind(roots: readonly (Edge | undefined)[], since = 0): Recording[] {
  const found = new Set<Recording>();
  const visit = (edge: Edge | undefined): void => {
    if (edge?.to instanceof Recording && edge.to.serial >= since) found.add(edge.to);
  };
  roots.forEach(visit);
  // A set's iterator also meets what is added on the way.
  for (const recording of found) recording.edges.forEach(visit);
  return [...found].sort((a, b) => a.serial - b.serial);
}

function checkSaved({ node, saved }: Recording): void {
  const { name } = node.op;
  if (!saved) {
    fail(
      "AUTOGRAD",
      `backward: already ran through ${name} and freed what it saved; pass retainGraph: true the first time`,
    );
  }
  saved.forEach((entry, index) => {
    if (!entry || entry.storage.version === entry.version) return;
    const role =
      index < node.inputs.length ? `input ${node.inputs[index]}` : `result ${node.outputs[index - node.inputs.length]}`;
    fail("AUTOGRAD", `backward: the ${role} that ${name} saved was overwritten in place; clone() it first`);
  });
}

/** A value as the forward pass saw it or, if it was not saved, one that has only its shape. */
function recall(recording: Recording, index: number, value: Value, history: Edge | undefined): Value {
  const saved = recording.saved?.[index];
  if (!saved) {
    const absent = new Storage(value.backend, 0);
    absent.release();
    return new Value(absent, value.dtype, value);
  }
  const recalled = viewOf(value);
  recalled.history = history;
  return recalled;
}

/** Undoes broadcasting and promotion. */
function conform(gradient: Value, input: Value): Value {
  if (sameShape(gradient.shape, input.shape)) return cast(gradient, input.dtype);
  const added = gradient.rank - input.rank;
  const dims = range(gradient.rank).filter(
    (dim) => dim < added || (input.shape[dim - added] === 1 && gradient.shape[dim] !== 1),
  );
  const summed = dims.length > 0 ? sum(gradient, dims, true) : gradient;
  return cast(expand(added > 0 ? reshape(summed, summed.shape.slice(added)) : summed, input.shape), input.dtype);
}

function differentiate(recording: Recording, needs: readonly boolean[], gradients: Gradients): void {
  const { node, edges } = recording;
  const grads = node.outputs.map((_, output) => gradients.get({ to: recording, output }));
  if (grads.every((grad) => grad === undefined)) return;
  const inputs = node.inputs.map((input, i) => input && recall(recording, i, input, edges[i]));
  const outputs = node.outputs.map((value, output) =>
    recall(recording, inputs.length + output, value, { to: recording, output }),
  );
  const [output] = outputs;
  const grad = grads[0] ?? full(output.backend, { dtype: output.dtype, shape: output.shape }, 0);
  const rules = node.op.gradient?.({ grad, grads, inputs, output, outputs, attrs: node.attrs, needs }) ?? [];
  rules.forEach((rule: Gradient, i) => {
    if (!needs[i] || rule === undefined) return;
    gradients.add(edges[i] as Edge, conform(typeof rule === "function" ? rule() : rule, inputs[i] as Value));
  });
}

function handToRetainers(recording: Recording, gradients: Gradients): void {
  for (const value of recording.retainers ?? []) {
    const edge = value.refs > 0 ? value.history : undefined;
    const gradient = edge?.to === recording && gradients.get(edge);
    if (gradient) gradients.add({ to: ownLeaf(value), output: 0 }, gradient);
  }
}

function seedFor(root: Value, seed: Value | undefined): Value {
  if (!root.history) fail("AUTOGRAD", "backward: the tensor does not require a gradient; was it made under noGrad()?");
  if (!seed && root.numel !== 1) {
    fail("AUTOGRAD", `backward: ${formatShape(root.shape)} is not one element; reduce it, or pass its gradient`);
  }
  if (seed && !sameShape(seed.shape, root.shape)) {
    fail("SHAPE", `backward: the gradient is ${formatShape(seed.shape)}, but the tensor is ${formatShape(root.shape)}`);
  }
  return seed ? cast(seed, root.dtype) : full(root.backend, { dtype: root.dtype, shape: root.shape }, 1);
}

/**
 * Finds the gradients of `roots` at `targets`, or else at every leaf, and hands them to `deliver`.
 * Nothing is delivered unless the whole pass succeeds.
 */
export function reversePass<Result>(
  roots: readonly Value[],
  seeds: readonly (Value | undefined)[],
  targets: readonly Edge[] | undefined,
  { retainGraph, createGraph, since }: PassOptions,
  deliver: (gradients: Gradients) => Result,
): Result {
  mode.tracer?.beforeBackward?.();
  const ends = new Set(targets?.map((edge) => edge.to));
  const wanted = new Set(ends);
  const isWanted = (edge: Edge | undefined): boolean => edge !== undefined && (!targets || wanted.has(edge.to));
  const recordings = recordingsBehind(
    roots.map((root) => root.history),
    since,
  ).filter((recording) => {
    return recording.edges.some(isWanted) && wanted.add(recording);
  });
  recordings.forEach(checkSaved);

  const gradients = new Gradients();
  try {
    return withMode("recordsGradients", createGraph, () => {
      for (const [i, root] of roots.entries())
        framed(() => gradients.add(root.history as Edge, seedFor(root, seeds[i])));
      for (const recording of recordings.reverse()) {
        const { place } = recording.node;
        try {
          framed(() =>
            withMode("place", place, () => differentiate(recording, recording.edges.map(isWanted), gradients)),
          );
        } catch (error) {
          throw locate(error, place);
        }
        if (!targets) handToRetainers(recording, gradients);
        if (!ends.has(recording)) gradients.drop(recording);
        if (!retainGraph) recording.releaseSaved();
      }
      return deliver(gradients);
    });
  } finally {
    gradients.dropAll();
  }
}
