// Makes what a run needs and the checkout lacks: the peers, the models and the loops that find the limits.
import { execFileSync, execSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { modelFolder, ROOT } from "../test/models/reference.js";
import { modelOf, node } from "../test/unit/onnx/support.js";
import { convolutionOperands } from "./runner/convolutions.js";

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

function buildConvolution({ shape, folder }) {
  if (!isMissing(`${folder}/model.onnx`)) return;
  const { transposed, groups, stride, dilation, padding } = shape;
  const [x, weight, bias] = convolutionOperands(shape).map(({ dtype, shape, data }) => [dtype, shape, data]);
  const [strides, dilations] = [stride, dilation].map((step) => padding.map(() => step));
  const attributes = { group: groups, strides, dilations, pads: [...padding, ...padding] };
  const nodes = [node(transposed ? "ConvTranspose" : "Conv", ["x", "weight", "bias"], ["y"], attributes)];
  const outputs = [["y", "float32", shape.output]];
  const bytes = modelOf({ nodes, inputs: { x: x.slice(0, 2) }, outputs, constants: { weight, bias } });
  mkdirSync(join(ROOT, folder), { recursive: true });
  writeFileSync(join(ROOT, folder, "model.onnx"), bytes);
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
    if (workload.kind === "convolution") buildConvolution(workload);
    if (workload.script) modelFolder(workload.script, workload.name);
    if (workload.engines.includes("litert")) buildTflite(workloadFor("litert", workload));
  }
}
