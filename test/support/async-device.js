// A device that behaves as a GPU does, on wasm: only constants can be read at once, and a fault waits for a read.
import { WasmBackend } from "../../dist/wasm/backend.js";

const nextTask = () => new Promise(setImmediate);

export class AsyncBackend extends WasmBackend {
  /** How many times the host has waited for the device. */
  waits = 0;
  #fault;

  /** `refuses(op, inputs, attrs)` takes support away. */
  constructor({ refuses = () => false, ...options } = {}) {
    super({ threads: 1, maxMemory: 2 ** 32, winograd: true, ...options });
    this.refuses = refuses;
  }

  supports(op, inputs, attrs) {
    return !this.refuses(op, inputs, attrs) && super.supports(op, inputs, attrs);
  }

  canRead(value) {
    return value.storage.constant;
  }

  readAsync(value, into) {
    const elements = new Uint8Array(into.length);
    this.read(value, elements);
    return this.settle().then(() => into.set(elements));
  }

  async settle() {
    const fault = this.#fault;
    this.#fault = undefined;
    this.waits++;
    await nextTask();
    if (fault) throw fault;
  }

  #deferFaults(work) {
    try {
      return work();
    } catch (error) {
      if (error.code !== "INDEX") throw error;
      this.#fault ??= error;
    }
  }

  run(node) {
    this.#deferFaults(() => super.run(node));
  }

  compile(program) {
    const executable = super.compile(program);
    const start = executable.start.bind(executable);
    executable.start = (...args) => {
      const run = start(...args);
      return {
        advance: (...until) => this.#deferFaults(() => run.advance(...until)) ?? true,
        close: () => run.close(),
      };
    };
    return executable;
  }
}
