// The worker of `env.wasm.proxy`, as a chunk that a page fetches only if it sets that. `#proxy-worker` resolves to this
// file or to proxy-asset.ts.

import type { WorkerProgram } from "../background/program.js";

export async function proxyWorker(): Promise<{ program: WorkerProgram; url?: URL }> {
  return { program: (await import("./proxy-program.js")).PROXY_PROGRAM };
}
