import { fail, LanewiseError } from "../core/errors.js";
import { bytesOf, toStored } from "../core/host-array.js";
import type { Node } from "../core/op.js";
import type { Storage } from "../core/storage.js";
import { Block } from "./block.js";
import { GrowingBuffer, type Heap } from "./heap.js";
import type { KernelInstance } from "./instance.js";
import type { Pointer, Region } from "./step-code.js";
import { Steps, type StepTarget } from "./steps.js";

/** How far a run has come: the step at `word` has run its tiles before `tile`, and the host calls before `call` are made. */
export interface Cursor {
  word: number;
  tile: number;
  call: number;
}

type Outcome = "done" | "paused" | "faulted";

/** Steps that run once, straight away. */
class EagerSteps extends Steps {
  readonly #workspaces: number[] = [];

  constructor(
    target: StepTarget,
    private readonly machine: Machine,
  ) {
    super(target);
  }

  workspace(bytes: number): Pointer {
    const address = this.machine.heap.allocate(bytes);
    this.#workspaces.push(address);
    return { region: { address }, offset: 0 };
  }

  override clear(): void {
    super.clear();
    while (this.#workspaces.length > 0) this.machine.heap.free(this.#workspaces.pop() as number);
  }

  protected regionOf(storage: Storage): Region {
    return this.machine.blockOf(storage);
  }
}

/** A device's use of an instance of the kernels: it gives storages their memory, and runs steps. */
export class Machine {
  readonly #code: GrowingBuffer;
  readonly #scratch: GrowingBuffer;
  /** Step lists to use again. There are several because restoring a weight runs steps while others are prepared. */
  readonly #idle: EagerSteps[] = [];

  constructor(
    private readonly target: StepTarget,
    readonly heap: Heap,
    readonly instance: KernelInstance,
  ) {
    this.#code = new GrowingBuffer(heap);
    this.#scratch = new GrowingBuffer(heap);
  }

  /** The memory of `storage`, allocated, uploaded or restored if it is not there. */
  blockOf(storage: Storage): Block {
    const existing = storage.memory as Block | undefined;
    if (existing && !existing.restore) return existing;
    if (storage.traced) fail("TRACE", "a tensor that was made during a capture was used after it; return it instead");

    const block = existing ?? new Block(0);
    const { restore } = block;
    block.address = this.heap.allocate(storage.bytes);
    block.restore = undefined;
    storage.memory = block;
    if (storage.known)
      this.heap.bytes.set(bytesOf(toStored(storage.known.dtype, storage.known.elements)), block.address);
    try {
      restore?.();
    } catch (error) {
      this.evict(block, restore as () => void);
      throw error;
    }
    return block;
  }

  /** The memory of `storage`, which from now on stays where it is: a plan points at it. */
  pin(storage: Storage): Block {
    const block = this.blockOf(storage);
    block.pinned = true;
    return block;
  }

  evict(block: Block, restore: () => void): void {
    this.heap.free(block.address);
    block.address = 0;
    block.restore = restore;
  }

  free(block: Block): void {
    if (!block.restore) this.heap.free(block.address);
    if (block.dependents) for (const free of block.dependents) free();
  }

  /** Prepares some steps and runs them. `node` is named if one of them faults. */
  runNow(prepare: (steps: Steps) => void, node?: Node): void {
    const steps = this.#idle.pop() ?? new EagerSteps(this.target, this);
    try {
      prepare(steps);
      steps.self.address = this.#code.reserve(steps.words.byteLength);
      steps.linkInto(this.heap.words);
      const outcome = this.execute(steps, { word: 0, tile: 0, call: 0 }, steps.length, steps.hostCalls.length);
      if (outcome === "faulted") throw this.fault(node);
    } finally {
      steps.clear();
      this.#idle.push(steps);
    }
  }

  /**
   * Runs linked steps from `cursor`, which it moves on, up to the word `end` and the host call `endCall`. It stops early
   * at a step that faults, or once `performance.now()` has passed `deadline`.
   */
  execute(steps: Steps, cursor: Cursor, end: number, endCall: number, deadline = Infinity): Outcome {
    if (steps.threaded) this.instance.startWorkers();
    const { kernels } = this.instance;
    const stride = Math.ceil(steps.scratch / 64) * 64;
    const scratch = this.#scratch.reserve(stride * (steps.threaded ? steps.threads : 1));
    const base = steps.self.address;
    for (;;) {
      const to = cursor.call < endCall ? steps.hostCalls[cursor.call].word : end;
      if (cursor.word < to) {
        const reached = kernels.runSteps(base + 4 * cursor.word, cursor.tile, base + 4 * to, scratch, stride, deadline);
        cursor.word = ((reached >>> 0) - base) / 4;
        cursor.tile = cursor.word < to ? kernels.tilesDone() : 0;
        if (cursor.word < to) return kernels.hasFault() ? "faulted" : "paused";
      }
      if (cursor.call === endCall) return "done";
      steps.hostCalls[cursor.call++].call(this.heap.bytes);
      if (deadline < Infinity && performance.now() >= deadline) return "paused";
    }
  }

  /** The error for the fault that `execute` has just met. */
  fault(node: Node | undefined): unknown {
    const { kernels } = this.instance;
    const [value, limit] = [kernels.faultValue(), kernels.faultLimit()];
    const who = node?.op.name ?? "a kernel";
    if (Number.isNaN(limit)) return new LanewiseError("DEVICE", `${who}: a worker thread failed`);
    const error = node?.op.fault?.(value, limit);
    return error ?? new LanewiseError("INDEX", `${who}: index ${value} is out of range for size ${limit}`);
  }
}
