// The whole program of a worker thread. The build bundles it into a string, and into dist/worker.js.

import { importsFor, type KernelExports, type WorkerStart } from "./exports.js";

function serve({ module, memory, thread }: WorkerStart): void {
  const kernels = new WebAssembly.Instance(module, importsFor(memory)).exports as unknown as KernelExports;
  for (;;) {
    try {
      kernels.serveTiles(thread);
      return;
    } catch {
      kernels.abandonTile();
    }
  }
}

const start: WorkerStart | undefined = globalThis.process?.getBuiltinModule?.("node:worker_threads").workerData;
if (start) serve(start);
else {
  self.onmessage = (event: MessageEvent<WorkerStart>): void => {
    self.postMessage("started");
    serve(event.data);
    self.close();
  };
}
