// Makes what a run needs and the checkout lacks: the peers, the models and the loops that find the limits.
import { execFileSync, execSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { modelFolder, ROOT } from "../test/models/reference.js";

const run = (command, ...args) => execFileSync(command, args, { cwd: ROOT, stdio: "inherit" });
const isMissing = (path) => !existsSync(join(ROOT, path));

/** LiteRT cannot read ONNX, so it runs another build of the same architecture. */
export function workloadFor(engine, workload) {
  return engine === "litert" ? { ...workload, name: `tflite-${workload.name}`, caseName: "noise" } : workload;
}

function buildLoop(name, target) {
  const [source, output] = [`bench/engines/${name}-loop.ts`, `.cache/bench/${name}-${target}.wasm`];
  const options = ["--config", "bench/engines/asconfig.json", "--enable", `simd,${target}`, "--outFile", output];
  if (isMissing(output)) run(process.execPath, "node_modules/assemblyscript/bin/asc.js", source, ...options);
}

function buildTflite({ name }) {
  if (!isMissing(`.cache/models/${name}`)) return;
  run("scripts/python-env.sh", "-tflite");
  run(".cache/venv-tflite/bin/python", "test/reference/tflite_models.py", name);
}

export function installPeers() {
  const { dependencies } = JSON.parse(readFileSync(join(ROOT, "bench/package.json"), "utf8"));
  if (Object.keys(dependencies).some((name) => isMissing(`bench/node_modules/${name}`)))
    execSync("npm ci --ignore-scripts", { cwd: join(ROOT, "bench"), stdio: "inherit" });
}

export function prepare(workloads) {
  for (const target of ["simd", "relaxed-simd"]) buildLoop("fma", target);
  buildLoop("read", "simd");
  for (const workload of workloads) {
    if (workload.script) modelFolder(workload.script, workload.name);
    if (workload.engines.includes("litert")) buildTflite(workloadFor("litert", workload));
  }
}
