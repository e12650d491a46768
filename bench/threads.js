// Threads where cores are short, and the memory of disposed devices. It prints a table of docs/performance.md.
import { spawn } from "node:child_process";
import { availableParallelism } from "node:os";
import { createDevice, ones, scope, tensor } from "../dist/node/index.js";
import { loadOnnx } from "../dist/node/onnx.js";
import { mapValues } from "../test/models/arrays.js";
import { modelFolder } from "../test/models/reference.js";
import { quantity, times } from "./format.js";
import { checkOutputs, readModel } from "./runner/tasks.js";
import { WORKLOADS } from "./workloads.js";

const ROUNDS = 5;
const TURN_MILLISECONDS = 500;
const CORES = availableParallelism();

/** How far resident memory rises, in megabytes, over 100 devices that each use 8 MB. */
async function growthOverDevices() {
  const before = process.memoryUsage.rss();
  for (let i = 0; i < 100; i++) {
    const device = await createDevice({ threads: 2 });
    scope(() => ones([2 ** 20], { device }).exp());
    device.dispose();
    await new Promise(setImmediate);
  }
  return (process.memoryUsage.rss() - before) / 1e6;
}

async function runnerOf(workload, threads) {
  const [{ inputs, outputs }] = (await readModel(workload)).cases;
  const device = await createDevice({ threads });
  const model = await loadOnnx(`${modelFolder(workload.script, workload.name)}/model.onnx`, { device });
  const feeds = mapValues(inputs, ({ dtype, shape, data }) => tensor(data, { dtype, shape, device }));
  const run = () => scope(() => mapValues(model.runSync(feeds), (output) => output.dataSync()));
  checkOutputs(workload, run(), outputs);
  return run;
}

/** Each one's mean time, since a median would hide the stalls. The first round warms up. */
function meanTimes(runs) {
  const totals = runs.map(() => ({ time: 0, count: 0 }));
  for (let round = 0; round <= ROUNDS; round++) {
    for (const [i, run] of runs.entries()) {
      const start = performance.now();
      let count = 0;
      for (; performance.now() < start + TURN_MILLISECONDS; count++) run();
      if (round > 0) totals[i] = { time: totals[i].time + performance.now() - start, count: totals[i].count + count };
    }
  }
  return totals.map(({ time, count }) => time / count);
}

function besideBusyProcesses(count, measure) {
  const spin = "for (const parent = process.ppid; process.ppid === parent; );";
  const busy = Array.from({ length: count }, () => spawn(process.execPath, ["--eval", spin]));
  try {
    return measure();
  } finally {
    for (const each of busy) each.kill();
  }
}

const growth = await growthOverDevices();
console.log(`| Node ${process.versions.node}, ${CORES} cores | One thread | Those threads |\n| --- | --: | --: |`);
for (const workload of WORKLOADS.filter(({ id }) => ["mobilenetv2", "minilm"].includes(id))) {
  modelFolder(workload.script, workload.name);
  const [one, two, many] = await Promise.all([1, 2, Math.min(4 * CORES, 64)].map((count) => runnerOf(workload, count)));
  const rows = {
    [`${Math.min(4 * CORES, 64)} threads`]: meanTimes([one, many]),
    [`2 threads beside ${CORES} busy processes`]: besideBusyProcesses(CORES, () => meanTimes([one, two])),
  };
  for (const [title, [alone, shared]] of Object.entries(rows)) {
    console.log(
      `| ${workload.title}: ${title} | ${quantity(alone)} | ${quantity(shared)} (${times(shared / alone)}) |`,
    );
  }
}
console.log(
  `\n100 devices of two threads and 8 MB, made and disposed of in turn, added ${quantity(growth, "MB")} of resident memory.`,
);
