// What runs inside an engine's own process or page. A host (see ../hosts) calls these functions by name.
import { Bench } from "tinybench";
import { mapValues } from "../../test/models/arrays.js";
import { provideWebGpu } from "../engines/webgpu/adapter.js";
import { nextFeeds } from "./decoding.js";
import { median } from "./statistics.js";
import { checkOutputs, createTask, readModel } from "./tasks.js";

export { adapterName } from "../engines/webgpu/adapter.js";

const ENGINES = {
  lanewise: () => import("../engines/lanewise.js"),
  "lanewise-eager": () => import("../engines/lanewise.js"),
  "lanewise-plain": () => import("../engines/lanewise.js"),
  "onnxruntime-web": () => import("../engines/onnxruntime-web.js"),
  litert: () => import("../engines/litert.js"),
  "tfjs-wasm": () => import("../engines/tfjs-wasm.js"),
  "jax-js": () => import("../engines/jax-js.js"),
  "fft.js": () => import("../engines/fft-js.js"),
  wllama: () => import("../engines/wllama.js"),
  "llama.cpp": () => import("../engines/llama-cpp.js"),
  "memory-limit": () => import("../engines/memory-limit.js"),
  "fma-limit": () => import("../engines/fma-limit.js"),
};

const GPU_ENGINES = {
  lanewise: () => import("../engines/webgpu/lanewise.js"),
  "onnxruntime-web": () => import("../engines/webgpu/onnxruntime-web.js"),
  "jax-js": () => import("../engines/webgpu/jax-js.js"),
};

const DECODED_TOKENS = 50;
/** An engine that takes longer than this decodes fewer. */
const DECODING_MILLISECONDS = 3000;

let settings;
let engine;
let task;

async function startedEngine() {
  engine ??= await (await (settings.device ? GPU_ENGINES : ENGINES)[settings.name]()).start(settings);
  return engine;
}

async function elapsed(action) {
  const start = performance.now();
  await action();
  return performance.now() - start;
}

/** Takes `{ name, threads, device }`. The engine is imported only at its first use, so that a cold start can be timed. */
export async function choose(chosen) {
  settings = chosen;
  if (settings.device) await provideWebGpu();
}

export async function prepare(workload) {
  task = await createTask(await startedEngine(), workload);
  await task.check();
}

/** Times the prepared task for `time` milliseconds and at least `iterations` runs, and returns each run's time. */
export async function sample({ time, iterations }) {
  const bench = new Bench({ time, iterations, warmup: false, retainSamples: true, throws: true });
  const [{ result }] = await bench.add("task", task.run, { async: task.isAsync ?? engine.isAsync ?? false }).run();
  return result.latency.samples.map((milliseconds) => milliseconds * (task.scale ?? 1));
}

export async function release() {
  await task.dispose();
}

/** Loads a model, runs its case once and checks the outputs. `time` runs from importing the engine to that result. */
async function firstRun(workload) {
  const { files, cases } = await readModel(workload);
  const [{ inputs, outputs: expected }] = cases;
  const start = performance.now();
  const model = await (await startedEngine()).loadModel(files, workload);
  const outputs = await model.run(inputs);
  const time = performance.now() - start;
  checkOutputs(workload, outputs, expected);
  return { model, inputs, outputs, time };
}

export async function coldStart(workload) {
  return (await firstRun(workload)).time;
}

/** The most megabytes that this process has held, once it has loaded and run a model. */
export async function peakMemory(workload) {
  await firstRun(workload);
  return (process.resourceUsage().maxRSS * 1024) / 1e6;
}

/** How many milliseconds longer the first run at a sequence length takes than the second. */
export async function newLengthCost(workload) {
  const { model, inputs } = await firstRun(workload);
  const costs = [];
  for (let length = 8; length < 40; length++) {
    const feeds = mapValues(inputs, ({ dtype, data }) => ({ dtype, shape: [1, length], data: data.slice(0, length) }));
    const run = () => model.run(feeds);
    costs.push((await elapsed(run)) - (await elapsed(run)));
  }
  await model.dispose();
  return median(costs);
}

/** Milliseconds for each call to a model that has just been loaded, and that meets each of its cases once. */
export async function eachCaseOnce(workload) {
  const { files, cases } = await readModel(workload);
  const model = await (await startedEngine()).loadModel(files, workload);
  const times = [];
  for (const { inputs, outputs: expected } of cases) {
    const start = performance.now();
    const outputs = await model.run(inputs);
    times.push(performance.now() - start);
    checkOutputs(workload, outputs, expected);
  }
  await model.dispose();
  return median(times);
}

/** The median over greedy decoding of `figure(time, again)`: a step's time, and a function that runs it once more. */
async function overTokens(workload, figure) {
  let { model, inputs, outputs } = await firstRun(workload);
  const figures = [];
  const end = performance.now() + DECODING_MILLISECONDS;
  while (figures.length < DECODED_TOKENS && performance.now() < end) {
    inputs = nextFeeds(inputs, outputs);
    const start = performance.now();
    outputs = await model.run(inputs);
    figures.push(await figure(performance.now() - start, () => model.run(inputs)));
  }
  await model.dispose();
  return median(figures);
}

/** Milliseconds for each token. The cache grows at every step, so the model has met none of the shapes before. */
export function decode(workload) {
  return overTokens(workload, (time) => time);
}

/** How many times as long a step of decoding takes at a new length as when it is repeated. */
export function newStepRatio(workload) {
  return overTokens(workload, async (time, again) => time / (await elapsed(again)));
}
