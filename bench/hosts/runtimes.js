// A runtime is `{ name, supports(engine), open(engine), close() }`. Opening gives a host, `{ call(method, argument),
// close() }`, which is a new process or a new page with runner/index.js in it.
import { execFileSync } from "node:child_process";
import { basename, join } from "node:path";
import { packageEntries } from "../../scripts/build/entries.js";
import { PYTHON, ROOT } from "../../test/models/reference.js";
import { processHost } from "./process.js";

const NATIVE_ENGINES = ["onnxruntime-native", "pytorch", "numpy"];
const ONLY_IN_BROWSER = ["litert", "wllama", "lanewise-plain"];
const BROWSER_ENGINES = [
  "lanewise",
  "lanewise-eager",
  "onnxruntime-web",
  "fma-limit",
  "memory-limit",
  ...ONLY_IN_BROWSER,
];

function nodeRuntime(executable) {
  return {
    name: `Node ${execFileSync(executable, ["--print", "process.versions.node"], { encoding: "utf8" }).trim()}`,
    supports: (engine) => !ONLY_IN_BROWSER.includes(engine),
    open: (engine) =>
      NATIVE_ENGINES.includes(engine)
        ? processHost(PYTHON, join(ROOT, "test/reference/native_timings.py"))
        : processHost(executable, join(ROOT, "bench/hosts/node-child.js")),
    close() {},
  };
}

/** Gives the page the modules that a bundler would take, in place of the package's build for Node. */
const BROWSER_ENTRIES = {
  name: "browser-entries",
  setup(build) {
    build.onResolve({ filter: /dist\/node\// }, ({ path }) => {
      const entry = packageEntries().find(({ node }) => basename(node) === basename(path));
      return { path: join(ROOT, entry.default) };
    });
  },
};

async function chromiumRuntime(device) {
  const { build } = await import("esbuild");
  const { ISOLATION, launchChromium, serve } = await import("../../test/browser/support.js");
  await build({
    entryPoints: [join(ROOT, "bench/runner/index.js")],
    outdir: join(ROOT, "bench/generated"),
    external: ["onnxruntime-web", "@tensorflow/*", "node-llama-cpp", "webgpu"],
    plugins: [BROWSER_ENTRIES],
    bundle: true,
    splitting: true,
    format: "esm",
  });
  const browser = await launchChromium(device ? ["--enable-unsafe-webgpu"] : []);
  const server = await serve(ROOT, ISOLATION);
  return {
    name: `Chromium ${browser.version().split(".")[0]}`,
    supports: (engine) => device !== undefined || BROWSER_ENGINES.includes(engine),
    async open() {
      // Each page has a context of its own, and so its own process and no cached code.
      const page = await browser.newPage();
      await page.goto(`${server.url}/bench/hosts/page.html`);
      const call = (...request) => page.evaluate(([method, argument]) => globalThis.runner[method](argument), request);
      return { call, close: () => page.close() };
    },
    async close() {
      server.close();
      await browser.close();
    },
  };
}

/** `name` is "chromium" or the path of a Node executable. `device` is "webgpu", or absent for the CPU. */
export function openRuntime(name, device) {
  return name === "chromium" ? chromiumRuntime(device) : nodeRuntime(name);
}
