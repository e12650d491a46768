// The whole program of a worker thread. The build bundles it into a string, and into dist/worker.js.

import type { KernelExports, WorkerStart } from "./exports.js";

function serve({ module, memory, thread }: WorkerStart): void {
  const imports = { env: { memory }, host: Math } as unknown as WebAssembly.Imports;
  const kernels = new WebAssembly.Instance(module, imports).exports as unknown as KernelExports;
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
