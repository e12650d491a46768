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

export function spawnWorker({ program, url, start, transfer = [], onFailure }: SpawnRequest): SpawnedWorker {
  const threads = globalThis.process?.getBuiltinModule?.("node:worker_threads");
  if (threads) {
    const options = { workerData: start, transferList: transfer as TransferListItem[], execArgv: [], eval: !url };
    const worker = new threads.Worker(url ?? program.join(""), options);
    worker.on("error", (error) => onFailure(`${error}`));
    worker.on("exit", (code) => code !== 0 && onFailure(`it exited with the code ${code}`)).unref();
    return {
      started: Promise.resolve(),
      keepAlive: (keeps) => (keeps ? worker.ref() : worker.unref()),
      terminate: () => worker.terminate(),
    };
  }
  const address = url ?? URL.createObjectURL(new Blob([...program], { type: "text/javascript" }));
  const worker = new Worker(address);
  worker.onerror = (event) => onFailure(event.message ?? "its script was blocked or not found");
  worker.postMessage(start, transfer);
  const forget = (): unknown => url ?? URL.revokeObjectURL(address as string);
  const started = new Promise((resolve) => {
    for (const type of ["message", "error"]) worker.addEventListener(type, resolve);
  });
  return {
    started: started.then(forget),
    keepAlive() {},
    terminate() {
      forget();
      worker.terminate();
      return undefined;
    },
  };
}

/** In the worker: calls `begin` with the request's `start`. */
export function onStart<Start>(begin: (start: Start) => void): void {
  const start = globalThis.process?.getBuiltinModule?.("node:worker_threads").workerData;
  if (start) begin(start);
  else {
    self.onmessage = (event: MessageEvent<Start>): void => {
      self.postMessage("started");
      begin(event.data);
    };
  }
}
