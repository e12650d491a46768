// A worker whose program is a string, which no bundler has to find or be told about.

import type { TransferListItem } from "node:worker_threads";

export interface SpawnRequest {
  /** The program, in pieces. It calls `onStart`. */
  readonly program: readonly string[];
  /** Where the same program is served, for pages that forbid blob: workers. */
  readonly url: string | URL | undefined;
  readonly start: unknown;
  readonly transfer?: Transferable[];
  onFailure(why: string): void;
}

export interface SpawnedWorker {
  /** Resolves once it has begun or failed. In Node, which needs no turn of the event loop for that, at once. */
  readonly started: Promise<unknown>;
  /** Whether it keeps a Node process alive. At first it does not. */
  keepAlive(keeps: boolean): void;
  /** Ends it, and the workers that it started. */
  terminate(): Promise<unknown> | undefined;
}

function nodeThreads(): typeof import("node:worker_threads") | undefined {
  return globalThis.process?.getBuiltinModule?.("node:worker_threads");
}

export function spawnWorker({ program, url, start, transfer = [], onFailure }: SpawnRequest): SpawnedWorker {
  const threads = nodeThreads();
  if (threads) {
    const options = { workerData: start, transferList: transfer as TransferListItem[], execArgv: [], eval: !url };
    const worker = new threads.Worker(url ?? program.join(""), options);
    let thrown: unknown;
    worker.on("error", (error) => {
      thrown = error;
    });
    worker.on("exit", (code) => code !== 0 && onFailure(`${thrown ?? "it was ended"}`)).unref();
    return {
      started: Promise.resolve(),
      keepAlive: (keeps) => (keeps ? worker.ref() : worker.unref()),
      terminate: () => worker.terminate(),
    };
  }
  const address = url ?? URL.createObjectURL(new Blob([...program], { type: "text/javascript" }));
  const worker = new Worker(address);
  worker.onerror = (event) => {
    // Otherwise it would also be an error of the parent's, which may itself be a worker.
    event.preventDefault();
    onFailure(event.message ?? "its script was blocked or not found");
  };
  const forget = (): unknown => url ?? URL.revokeObjectURL(address as string);
  const terminate = (): undefined => {
    forget();
    worker.terminate();
  };
  worker.postMessage(start, transfer);
  const started = new Promise((resolve) => {
    for (const type of ["message", "error"]) worker.addEventListener(type, resolve);
  });
  return { started: started.then(forget), keepAlive() {}, terminate };
}

/** In the worker: calls `begin` with the request's `start`. */
export function onStart<Start>(begin: (start: Start) => void): void {
  const start = nodeThreads()?.workerData;
  if (start) begin(start);
  else {
    self.onmessage = (event: MessageEvent<Start>): void => {
      self.postMessage("started");
      begin(event.data);
    };
  }
}

/** Far longer than a worker takes to close, even on a busy machine. */
const LINGER_MILLISECONDS = 250;

/**
 * In a thread that has nothing left to do, which in Node ends by itself. Its parent may be a worker that is closing too.
 * Chromium would then drop the news of this thread's end, and never free that parent, so the thread outstays it.
 */
export function endThread(): void {
  if (nodeThreads()) return;
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, LINGER_MILLISECONDS);
  self.close();
}
