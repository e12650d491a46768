// An instance of the kernels with its memory and its workers, which can pass from a disposed device to a new one.

import type { DeviceInfo } from "../core/device.js";
import type { KernelExports } from "./exports.js";
import { DotKind } from "./generated/kernels.js";
import { isFullByteDot, probeInt8Dot } from "./int8-dot.js";
import { createMemory, isPrecompiled, type KernelRequest, type LinearMemory, loadKernels } from "./load.js";
import { coreCount, defaultThreads, maySleep, obstacleToThreads, startWorker } from "./workers.js";

export interface InstanceOptions extends KernelRequest {
  readonly threads?: number;
  readonly maxMemory: number;
  readonly workerUrl?: string | URL;
  /** For tests, which want more threads at work than there are cores. */
  readonly cores?: number;
}

/**
 * Only a full collection frees a shared memory, and V8 keeps them all alive through one during which any of them grows.
 * Devices made one after another would pile up, so a disposed one's instance waits this long for the next.
 */
const SPARE_MILLISECONDS = 500;

const spares = /* @__PURE__ */ new Map<KernelInstance, ReturnType<typeof setTimeout>>();

function keyOf({ threads, maxMemory, kernels, workerUrl, cores }: InstanceOptions): string {
  return `${threads} ${maxMemory} ${kernels} ${workerUrl} ${cores}`;
}

/** It keeps no process alive. */
function later(action: () => void): ReturnType<typeof setTimeout> {
  const timer = setTimeout(action, SPARE_MILLISECONDS);
  timer.unref?.();
  return timer;
}

/**
 * Engines do not count a shared memory when they decide whether to collect, but they do count a plain buffer. One that
 * is never touched takes no pages. It is made once the workers have had time to end.
 */
function promptCollection(bytes: number): void {
  later(() => {
    try {
      new ArrayBuffer(bytes);
    } catch {
      // An engine collects before it refuses.
    }
  });
}

export class KernelInstance {
  readonly linear: LinearMemory;
  readonly kernels: KernelExports;
  /** How many threads steps are cut for. */
  readonly threads: number;
  readonly int8Dot: DotKind;
  info: DeviceInfo;
  readonly #module: WebAssembly.Module;
  readonly #workers: number;
  #workersStarted: Promise<unknown> | undefined;

  /** A spare instance that was made with the same options, or else a new one. */
  static for(options: InstanceOptions): KernelInstance {
    for (const [spare, timer] of isPrecompiled(options) ? [] : spares) {
      if (keyOf(spare.options) !== keyOf(options) || spare.info.threads < spare.threads) continue;
      clearTimeout(timer);
      spares.delete(spare);
      return spare;
    }
    return new KernelInstance(options);
  }

  private constructor(private readonly options: InstanceOptions) {
    const notes: string[] = [];
    const obstacle = options.threads === 1 ? undefined : obstacleToThreads(isPrecompiled(options));
    if (obstacle) notes.push(obstacle);
    const wantedThreads = obstacle ? 1 : (options.threads ?? defaultThreads());
    this.linear = createMemory(options.maxMemory, wantedThreads > 1, notes);
    const { build, module, kernels } = loadKernels(options, this.linear, notes);
    this.#module = module;
    this.kernels = kernels;
    this.threads = this.linear.shared ? wantedThreads : 1;
    // A thread with no core of its own only holds the others up.
    const running = Math.min(this.threads, options.cores ?? (coreCount() || Infinity));
    if (running < this.threads) notes.push(`Only ${running} of the ${this.threads} threads run: one for each core.`);
    this.#workers = running - 1;
    this.int8Dot = build === "relaxed-simd" ? probeInt8Dot(kernels, notes) : DotKind.Wide;
    this.info = Object.freeze({ kernels: build, int8Dot: isFullByteDot(this.int8Dot), threads: this.threads, notes });
  }

  /** Happens once, at the latest before the first step that threads could share. */
  startWorkers(): Promise<unknown> {
    this.#workersStarted ??= Promise.all(this.#workers > 0 ? this.#spawnWorkers() : []);
    return this.#workersStarted;
  }

  /** Its device is done with it. */
  release(): void {
    if (this.threads > 1)
      spares.set(
        this,
        later(() => this.#end()),
      );
  }

  /** Ends the workers of disposed devices now, where no device will follow. */
  static endSpares(): void {
    for (const spare of spares.keys()) spare.#end();
  }

  #end(): void {
    clearTimeout(spares.get(this));
    spares.delete(this);
    this.kernels.stopWorkers();
    promptCollection(this.linear.memory.buffer.byteLength);
  }

  #spawnWorkers(): Promise<void>[] {
    const { memory } = this.linear;
    this.kernels.expectWorkers(this.#workers, maySleep(memory));
    return Array.from({ length: this.#workers }, (_, index) =>
      startWorker({ module: this.#module, memory, thread: index + 1 }, this.options.workerUrl, (why) =>
        this.#lose(why),
      ),
    );
  }

  #lose(why: string): void {
    const note = `A worker did not start (${why}). If blob: workers are forbidden, serve lanewise/worker.js and pass it as workerUrl.`;
    const { threads, notes } = this.info;
    this.info = Object.freeze({ ...this.info, threads: threads - 1, notes: [...new Set([...notes, note])] });
  }
}
