import { fail } from "../../core/errors.js";
import type { Tracer } from "../../core/mode.js";
import type { Node } from "../../core/op.js";
import type { Storage } from "../../core/storage.js";
import type { Value } from "../../core/value.js";
import { countDrawOp, drawOp } from "../../ops/generator.js";
import { OP_WORK } from "./probes.js";

function storagesOf({ inputs, outputs }: Node): Storage[] {
  return [...inputs, ...outputs].flatMap((value) => value?.storage ?? []);
}

/**
 * Takes nodes in place of the device, so that a function can be traced at any size for no arithmetic and no memory.
 * What depends on a traced storage never runs. The rest runs only if the host reads it, or keeps it after the trace.
 */
export class DryRun implements Tracer {
  /** With a count on each storage for each time that a node names it. */
  readonly #deferred: Node[] = [];
  /** What it has cost the host, in elements. */
  work = 0;

  record(node: Node): void {
    if (node.op === countDrawOp) return;
    this.work += OP_WORK;
    const storages = storagesOf(node);
    if (node.op === drawOp || storages.some(({ traced }) => traced)) {
      for (const { storage } of node.outputs) storage.traced = true;
      return;
    }
    for (const storage of storages) storage.retain();
    this.#deferred.push(node);
  }

  reveal(who: string, value: Value): void {
    if (value.storage.traced) {
      fail("TRACE", `exportOnnx: ${who} reads elements that depend on the inputs, which a trace cannot follow`);
    }
    this.#run(this.#deferred.splice(0));
  }

  /** Computes what is still held, such as a mask that a module made and cached. */
  finish(): void {
    const wanted: Node[] = [];
    for (const node of this.#deferred.splice(0).reverse()) {
      const isHeld = node.outputs.some(({ storage }) => storage.refs > 1);
      if (isHeld) wanted.push(node);
      else for (const storage of storagesOf(node)) storage.release();
    }
    this.#run(wanted.reverse());
  }

  #run(nodes: readonly Node[]): void {
    const storages = nodes.flatMap(storagesOf);
    // A later write may have made a storage depend on the inputs, though it did not when these nodes used it.
    const overwritten = storages.filter(({ traced }) => traced);
    try {
      for (const storage of overwritten) storage.traced = false;
      for (const node of nodes) {
        node.outputs[0].backend.run(node);
        this.work += node.outputs[0].numel;
      }
    } finally {
      for (const storage of overwritten) storage.traced = true;
      for (const storage of storages) storage.release();
    }
  }
}
