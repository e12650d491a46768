import { fail, LanewiseError } from "../core/errors.js";
import { bytesOf, toStored } from "../core/host-array.js";
import type { Node } from "../core/op.js";
import type { Storage } from "../core/storage.js";
import { Block } from "./block.js";
import type { KernelExports } from "./exports.js";
import { GrowingBuffer, type Heap } from "./heap.js";
import type { Pointer, Region } from "./step-code.js";
import { Steps, type StepTarget } from "./steps.js";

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

/** One instance of the kernels: it gives storages their memory, and runs steps. */
export class Machine {
  stopped = false;
  readonly #code: GrowingBuffer;
  readonly #scratch: GrowingBuffer;
  /** Step lists to use again. There are several because restoring a weight runs steps while others are prepared. */
  readonly #idle: EagerSteps[] = [];
  #workersStarted: Promise<unknown> | undefined;

  constructor(
    private readonly target: StepTarget,
    readonly heap: Heap,
    private readonly kernels: KernelExports,
    private readonly spawnWorkers: () => Promise<unknown>,
  ) {
    this.#code = new GrowingBuffer(heap);
    this.#scratch = new GrowingBuffer(heap);
  }

  /** Happens once, at the latest before the first step that threads could share. */
  startWorkers(): Promise<unknown> {
    this.#workersStarted ??= this.spawnWorkers();
    return this.#workersStarted;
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
      if (this.execute(steps, 0, steps.length, 0, steps.hostCalls.length) >= 0) throw this.fault(node);
    } finally {
      steps.clear();
      this.#idle.push(steps);
    }
  }

  /**
   * Runs linked steps from word `start` to `end`, with the host calls from index `firstCall` to `endCall`.
   * Returns -1, or the word of a step that faulted.
   */
  execute(steps: Steps, start: number, end: number, firstCall: number, endCall: number): number {
    if (steps.threaded) this.startWorkers();
    const stride = Math.ceil(steps.scratch / 64) * 64;
    const scratch = this.#scratch.reserve(stride * (steps.threaded ? steps.threads : 1));
    const base = steps.self.address;
    for (let call = firstCall, from = start; ; call++) {
      const to = call < endCall ? steps.hostCalls[call].word : end;
      const faulted = from < to ? this.kernels.runSteps(base + 4 * from, base + 4 * to, scratch, stride) >>> 0 : 0;
      if (faulted) return (faulted - base) / 4;
      if (call === endCall) return -1;
      steps.hostCalls[call].call(this.heap.bytes);
      from = to;
    }
  }

  stop(): void {
    this.stopped = true;
    this.kernels.stopWorkers();
  }

  /** The error for the fault that `execute` has just met. */
  fault(node: Node | undefined): unknown {
    const [value, limit] = [this.kernels.faultValue(), this.kernels.faultLimit()];
    const who = node?.op.name ?? "a kernel";
    if (Number.isNaN(limit)) return new LanewiseError("DEVICE", `${who}: a worker thread failed`);
    const error = node?.op.fault?.(value, limit);
    return error ?? new LanewiseError("INDEX", `${who}: index ${value} is out of range for size ${limit}`);
  }
}
