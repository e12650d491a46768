// The worker of `env.wasm.proxy`, as a file that the bundler copies. This is for Rollup and Vite, which refuse an
// `import()` in a build of one file, as Vite's build of a page's own worker is until version 8.

import { fail } from "../core/errors.js";
import type * as Chunk from "./proxy-chunk.js";

export const proxyWorker: typeof Chunk.proxyWorker = async () => {
  const url = new URL("../background-worker.js", import.meta.url);
  if (url.origin === location.origin) return { program: [], url };
  // A file on a CDN cannot start a worker. A library's build gives a data: URL, whose worker would have no origin, and
  // so could not fetch the page's models.
  const name = url.protocol === "data:" ? "in a data: URL" : url;
  const refuse = (why: unknown): never => fail("DEVICE", `the worker's program ${name} could not be fetched: ${why}`);
  const response = await fetch(url).catch(refuse);
  if (!response.ok) refuse(`HTTP ${response.status}`);
  return { program: [await response.text().catch(refuse)] };
};
