import { fail } from "../core/errors.js";
import type { Node } from "../core/op.js";
import { nextSerial } from "../core/serial.js";
import type { Storage } from "../core/storage.js";

/** Collects the nodes of a trace. Views leave none: a node's values say where in which storage it reads and writes. */
export class Recorder {
  /** Whatever has a later serial was made by the traced code. */
  readonly start = nextSerial();
  nodes: Node[] = [];
  /** The storages that stand for results. The recorder holds no count on them, so `refs` tells who else does. */
  readonly traced: Storage[] = [];
  /** The real storages that nodes read or write, with a count on each. */
  readonly real = new Set<Storage>();

  record(node: Node): void {
    const { inputs, outputs } = node;
    for (let i = 0; i < inputs.length; i++) {
      const input = inputs[i];
      if (input) this.#meet(input.storage);
    }
    for (let i = 0; i < outputs.length; i++) {
      const { storage } = outputs[i];
      if (storage.serial > this.start && storage.memory === undefined && !this.real.has(storage)) this.trace(storage);
      else this.#meet(storage);
    }
    this.nodes.push(node);
  }

  trace(storage: Storage): void {
    if (!storage.traced) this.traced.push(storage);
    storage.traced = true;
  }

  #meet(storage: Storage): void {
    if (storage.traced && storage.serial < this.start) {
      fail("TRACE", "a tensor that was made during a capture was used after it; return it from the compiled function");
    }
    if (!storage.traced && !this.real.has(storage)) this.real.add(storage.retain());
  }

  clear(): void {
    for (const storage of this.real) storage.release();
    this.real.clear();
    this.traced.length = 0;
    this.nodes = [];
  }
}
