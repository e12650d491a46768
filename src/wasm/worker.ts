// The whole program of a worker thread. The build bundles it into a string, and into dist/worker.js.

import { endThread, onStart } from "../core/spawn.js";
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

onStart((start: WorkerStart) => {
  serve(start);
  endThread();
});
