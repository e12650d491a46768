import { ITEM_SIZE } from "../core/dtype.js";
import { fail } from "../core/errors.js";
import type { Tracer } from "../core/mode.js";
import type { Node } from "../core/op.js";
import { nextSerial } from "../core/serial.js";
import { Storage } from "../core/storage.js";
import { Value } from "../core/value.js";

/**
 * Collects the nodes of a trace, for `compile`, ONNX models and export alike. A node's values say where in which storage
 * it reads and writes. Its users differ in what they do when the traced code wants to read elements.
 */
export abstract class Recorder implements Tracer {
  /** Whatever has a later serial was made by the traced code. */
  readonly start = nextSerial();
  nodes: Node[] = [];
  /** The storages that stand for results. The recorder holds no count on them, so `refs` tells who else does. */
  readonly traced: Storage[] = [];
  /** The real storages that nodes read or write, with a count on each. */
  readonly real = new Set<Storage>();

  abstract reveal(who: string, value: Value): void;

  record(node: Node): void {
    const { inputs, outputs } = node;
    for (let i = 0; i < inputs.length; i++) if (inputs[i]) this.use((inputs[i] as Value).storage);
    for (let i = 0; i < outputs.length; i++) {
      const { storage } = outputs[i];
      if (storage.serial > this.start && storage.memory === undefined && !this.real.has(storage))
        this.markTraced(storage);
      else this.use(storage);
    }
    this.nodes.push(node);
  }

  /** Stands for any input with this layout. Its storage reaches from the first element to the last. */
  placeholder(backend: Value["backend"], { dtype, shape, strides }: Pick<Value, "dtype" | "shape" | "strides">): Value {
    const span = shape.includes(0) ? 0 : shape.reduce((last, size, dim) => last + (size - 1) * strides[dim], 1);
    return new Value(this.markTraced(new Storage(backend, span * ITEM_SIZE[dtype])), dtype, {
      shape,
      strides,
      offset: 0,
    });
  }

  /** Stands for any weight that lies as this one does, in a storage of the same size. */
  weight(like: Value): Value {
    return new Value(this.markTraced(new Storage(like.backend, like.storage.bytes)), like.dtype, like);
  }

  /** Lets go of everything. */
  close(): void {
    for (const storage of this.real) storage.release();
    this.real.clear();
    this.traced.length = 0;
    this.nodes = [];
  }

  protected markTraced(storage: Storage): Storage {
    if (!storage.traced) this.traced.push(storage);
    storage.traced = true;
    return storage;
  }

  /** For a result that is about to be computed after all. */
  protected markReal(storage: Storage): void {
    storage.traced = false;
    this.use(storage);
  }

  protected use(storage: Storage): void {
    if (storage.traced && storage.serial < this.start) {
      fail("TRACE", "a tensor that was made during a capture was used after it; return it from the compiled function");
    }
    if (!storage.traced && !this.real.has(storage)) this.real.add(storage.retain());
  }
}
