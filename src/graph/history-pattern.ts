// The autograd history that a captured function leaves on its results, made anew after each replay.

import { recordingsBehind } from "../autograd/backward.js";
import type { Counted } from "../core/counted.js";
import { own } from "../core/frame.js";
import { Leaf, leafOf, ownLeaf, Recording } from "../core/history.js";
import type { Node } from "../core/op.js";
import type { Storage } from "../core/storage.js";
import type { Edge, Value } from "../core/value.js";

interface Step {
  readonly original: Recording;
  /** By input index, then the outputs: whether it was saved, and if so whether it was overwritten afterwards. */
  readonly saved: readonly ("intact" | "overwritten" | undefined)[];
}

/** A history that has no gradient left to give, as after `backward()`. */
function spentHistory({ op, attrs }: Node, like: Value): Edge {
  const leaf = own(new Leaf(like));
  const node = { op: { name: op.name, infer: op.infer }, inputs: [], attrs, outputs: [] };
  const recording = own(new Recording(node, [{ to: leaf, output: 0 }]));
  recording.saved = undefined;
  return { to: recording, output: 0 };
}

export class HistoryPattern {
  /** What the gradients will read, and a replay must therefore hand out. */
  readonly saved = new Set<Storage>();
  /** For each result, its history, or the node at which `backward()` has already used that up. */
  readonly #ends: readonly (Edge | Node | undefined)[];
  readonly #steps: readonly Step[];
  readonly #inputLeaves: readonly Leaf[];
  /** What the function's own `backward()` left on the results that are leaves. */
  readonly #gradients: readonly (Value | undefined)[];

  /** Only recordings with a serial after `start` were made by the function. */
  constructor(
    results: readonly Value[],
    inputs: readonly Value[],
    private readonly start: number,
  ) {
    this.#inputLeaves = inputs.map(ownLeaf);
    this.#gradients = results.map((result) => leafOf(result)?.grad.content);
    for (const gradient of this.#gradients) if (gradient) this.saved.add(gradient.storage);
    this.#ends = results.map(
      ({ history }) => recordingsBehind([history], start).findLast(({ saved }) => !saved)?.node ?? history,
    );
    const live = this.#ends.map((end) => (end && "to" in end ? end : undefined));
    this.#steps = recordingsBehind(live, start).map((original) => ({
      original,
      saved: Array.from(original.saved ?? [], (entry) => {
        if (!entry) return undefined;
        this.saved.add(entry.storage);
        return entry.storage.version === entry.version ? "intact" : "overwritten";
      }),
    }));
  }

  /** Gives `results` their histories. `actual` turns a traced value into this replay's, in the current frame. */
  apply(results: readonly Value[], given: readonly Value[], actual: (traced: Value) => Value): void {
    const copies = new Map<Counted, Counted>();
    const copyOf = (edge: Edge | undefined): Edge | undefined => {
      if (!edge) return undefined;
      const input = edge.to instanceof Leaf ? this.#inputLeaves.indexOf(edge.to) : -1;
      if (input >= 0) return given[input].history ?? { to: ownLeaf(given[input]), output: 0 };
      if (edge.to instanceof Leaf && edge.to.grad.serial > this.start && !copies.has(edge.to)) {
        copies.set(edge.to, own(new Leaf(edge.to.like)));
      }
      return { to: copies.get(edge.to) ?? edge.to, output: edge.output };
    };

    for (const { original, saved } of this.#steps) {
      const { node } = original;
      const inputs = node.inputs.map((input, i) => (input && saved[i] ? actual(input) : input));
      const outputs = node.outputs.map((output, i) => (saved[inputs.length + i] ? actual(output) : output));
      const copy = own(new Recording({ ...node, inputs, outputs }, original.edges.map(copyOf)));
      copy.saved = copy.saved?.map((entry, i) =>
        entry && saved[i] === "overwritten" ? { ...entry, version: -1 } : entry,
      );
      copies.set(original, copy);
    }
    this.#ends.forEach((end, i) => {
      if (end) results[i].history = "to" in end ? copyOf(end) : spentHistory(end, results[i]);
      const gradient = this.#gradients[i];
      if (gradient) ownLeaf(results[i]).grad.content = actual(gradient);
    });
  }
}
