// The page's half of models.test.js.
import { defaultDevice, init, tensor } from "lanewise";
import { loadOnnx } from "lanewise/onnx";
import { readModel } from "../../bench/runner/tasks.js";
import { mapValues } from "../models/arrays.js";
import { relativeError } from "../models/distance.js";

/** Loads a model of one output. `run` returns that output's elements, and `errorOf` compares them with the reference. */
async function openCase(name, caseName) {
  const { files, cases } = await readModel({ name, caseName });
  const [{ inputs, outputs }] = cases;
  const model = await loadOnnx(`/${files.folder}/model.onnx`);
  const feeds = mapValues(inputs, ({ dtype, shape, data }) => tensor(data, { dtype, shape }));
  const run = async (options) => {
    const [output] = Object.values(await model.run(feeds, options));
    const elements = await output.data();
    output.dispose();
    return elements;
  };
  return { run, errorOf: (elements) => relativeError(elements, Object.values(outputs)[0].data) };
}

async function runCase({ name, caseName, threads }) {
  await init({ threads });
  const { run, errorOf } = await openCase(name, caseName);
  const elements = await run();
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", elements)).join();
  return { info: defaultDevice().info, error: errorOf(elements), digest };
}

async function interruptRun(name) {
  await init({ threads: 1 });
  const { run, errorOf } = await openCase(name, "batch3");
  await run();
  let ticks = 0;
  setInterval(() => ticks++);
  await run();
  const ticksInOneRun = ticks;

  const before = defaultDevice().memory().liveBytes;
  const controller = new AbortController();
  setTimeout(() => controller.abort());
  const abortedWith = await run({ signal: controller.signal }).catch((error) => error.name);
  const leakedBytes = defaultDevice().memory().liveBytes - before;
  return { ticks: ticksInOneRun, abortedWith, leakedBytes, errorAfterwards: errorOf(await run()) };
}

async function startOnly(threads) {
  let started = 0;
  globalThis.Worker = class extends Worker {
    constructor(url) {
      super(url);
      this.addEventListener("message", () => started++);
    }
  };
  await init({ threads });
  return { started };
}

globalThis.checks = { startOnly, runCase, interruptRun };
