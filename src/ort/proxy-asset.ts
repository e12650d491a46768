// The worker of `env.wasm.proxy`, as a file that the bundler copies. This is for Rollup and Vite, which refuse an
// `import()` in a build of one file, as Vite's build of a page's own worker is until version 8.

import type * as Chunk from "./proxy-chunk.js";

export const proxyWorker: typeof Chunk.proxyWorker = async () => ({
  program: [],
  url: new URL("../background-worker.js", import.meta.url),
});
