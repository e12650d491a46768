import { spawnWorker } from "../core/spawn.js";
import type { WorkerStart } from "./exports.js";
import { WORKER_SOURCE } from "./generated/worker-source.js";

const MOST_DEFAULT_THREADS = 8;
/** A worker that takes longer than this to start joins in later. */
const LONGEST_WAIT_MILLISECONDS = 5000;

function nodeBuiltins(): NodeJS.Process["getBuiltinModule"] | undefined {
  return globalThis.process?.getBuiltinModule;
}

export function coreCount(): number | undefined {
  return globalThis.navigator?.hardwareConcurrency ?? nodeBuiltins()?.("node:os").availableParallelism();
}

export function defaultThreads(): number {
  return Math.min(coreCount() || 1, MOST_DEFAULT_THREADS);
}

/** Why there can be only one thread here, if that is so. */
export function obstacleToThreads(precompiled: boolean): string | undefined {
  if (precompiled) return "One thread: a precompiled module has no shared memory.";
  if (nodeBuiltins()) return undefined;
  if (typeof Worker === "undefined") return "One thread: this runtime has no workers.";
  if (globalThis.crossOriginIsolated) return undefined;
  const headers = "Cross-Origin-Opener-Policy: same-origin and Cross-Origin-Embedder-Policy: require-corp";
  return `One thread: the page is not cross-origin isolated. Serve it with the headers ${headers}.`;
}

/** A browser starts a worker only while its parent is in the event loop, so a synchronous loop would never get one. */
export function workersNeedEventLoop(): boolean {
  return !nodeBuiltins();
}

/** Whether this thread may block. A page's main thread may not. */
export function maySleep(memory: WebAssembly.Memory): boolean {
  try {
    Atomics.wait(new Int32Array(memory.buffer), 0, 0, 0);
    return true;
  } catch {
    return false;
  }
}

/**
 * Starts a worker that serves tiles until `stopWorkers`. It never keeps a process alive. The promise resolves when
 * there is no more reason to wait for it.
 */
export async function startWorker(
  start: WorkerStart,
  url: string | URL | undefined,
  onFailure: (why: string) => void,
): Promise<void> {
  try {
    const { started } = spawnWorker({ program: [WORKER_SOURCE], url, start, onFailure });
    if (!workersNeedEventLoop()) return;
    await Promise.race([started, new Promise((resolve) => setTimeout(resolve, LONGEST_WAIT_MILLISECONDS))]);
  } catch (error) {
    onFailure(`${error}`);
  }
}
