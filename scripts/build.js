// Builds dist/: kernel interface, wasm binaries, workers, TypeScript, the bundles for Node and for script tags, and the examples.
import { spawnSync } from "node:child_process";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { buildSync } from "esbuild";
import { buildBackgroundPrograms } from "./build/background.js";
import { binariesModule, compileKernels, standaloneBinary, WORKERD_MODULE } from "./build/binaries.js";
import { pinClassNames } from "./build/class-names.js";
import { buildExamples } from "./build/examples.js";
import { dispatchModule, launchersModule, readKernelInterface } from "./build/kernel-interface.js";
import { buildNodeBundle } from "./build/node-bundle.js";
import { buildScriptTag } from "./build/script-tag.js";

function write(path, content) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content);
}

rmSync("dist", { recursive: true, force: true });

const kernelInterface = readKernelInterface();
write("assembly/generated/dispatch.ts", dispatchModule(kernelInterface));
write("src/wasm/generated/kernels.ts", launchersModule(kernelInterface));

const binaries = await compileKernels();
write("src/wasm/generated/binaries.ts", await binariesModule(binaries));
for (const [name, binary] of Object.entries(binaries)) write(`dist/${name}.wasm`, standaloneBinary(binary));
write("dist/workerd.js", WORKERD_MODULE);

const bundled = buildSync({ entryPoints: ["src/wasm/worker.ts"], bundle: true, minify: true, write: false });
const worker = bundled.outputFiles[0].text;
write("src/wasm/generated/worker-source.ts", `export const WORKER_SOURCE: string = ${JSON.stringify(worker)};\n`);
write("dist/worker.js", worker);

const tsc = spawnSync(process.execPath, ["node_modules/typescript/bin/tsc"], { stdio: "inherit" });
if (tsc.status !== 0) process.exit(1);

pinClassNames();
await buildBackgroundPrograms();
buildNodeBundle();
await buildScriptTag();
buildExamples();
