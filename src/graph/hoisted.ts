// What plans work out from weights alone, such as a batch norm's scale. It is computed once, and not for each new shape.

import { Counted, releaseAll } from "../core/counted.js";
import { locate } from "../core/errors.js";
import { sameLayout } from "../core/layout.js";
import type { Node } from "../core/op.js";
import { Storage } from "../core/storage.js";
import { mapValues, movedTo, withValues } from "./descriptors.js";
import { sameComputation } from "./rewrites/copies.js";

/** A node that has run. It is forgotten when the last plan that reads its results lets go. */
export class HoistedNode extends Counted {
  /** How many of those plans cannot be evicted. */
  pins = 0;

  constructor(
    readonly node: Node,
    readonly bytes: number,
    private readonly forget: () => void,
  ) {
    super();
    for (const input of node.inputs) input?.storage.retain();
  }

  protected free(): void {
    this.forget();
    releaseAll([...this.node.inputs, ...this.node.outputs].map((value) => value?.storage));
  }
}

/** A plan reads a result by the layout that it traced, so that must be the same too. */
function isSame(a: Node, b: Node): boolean {
  return sameComputation(a, b) && a.outputs.every((output, i) => sameLayout(output, b.outputs[i]));
}

export class HoistCache {
  /** The memory of the results that are not pinned, which is what evicting plans could free. */
  bytes = 0;
  readonly #readers = new Map<Storage | undefined, Set<HoistedNode>>();

  /** The results of `node`, whose inputs are constants and whose outputs are traced. The caller gets a count. */
  compute(node: Node): HoistedNode {
    const key = node.inputs.find((input) => input && input.literal === undefined)?.storage;
    const readers = this.#readers.get(key) ?? new Set();
    for (const reader of readers) if (isSame(reader.node, node)) return reader.retain();

    const outputs = mapValues(node.outputs, (output) =>
      movedTo(output, new Storage(output.backend, output.storage.bytes)),
    );
    const bytes = outputs.reduce((total, { storage }) => total + storage.bytes, 0);
    const hoisted: HoistedNode = new HoistedNode(withValues(node, node.inputs, outputs), bytes, () => {
      this.bytes -= bytes;
      if (readers.delete(hoisted) && readers.size === 0) this.#readers.delete(key);
    });
    this.bytes += bytes;
    this.#readers.set(key, readers.add(hoisted));
    try {
      outputs[0].backend.run(hoisted.node);
    } catch (error) {
      hoisted.release();
      throw locate(error, node.place);
    }
    for (const { storage } of outputs) storage.constant = true;
    return hoisted;
  }

  /** The caller must hold a count on each until it has unpinned them. */
  pin(nodes: readonly HoistedNode[]): void {
    for (const node of nodes) if (node.pins++ === 0) this.bytes -= node.bytes;
  }

  unpin(nodes: readonly HoistedNode[]): void {
    for (const node of nodes) if (--node.pins === 0) this.bytes += node.bytes;
  }
}
