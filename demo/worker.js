import { defaultDevice, init } from "lanewise";
import { timeKernels } from "./jobs/kernels.js";
import { runModel } from "./jobs/model.js";
import { train } from "./jobs/training.js";

const JOBS = { device: () => [defaultDevice().info], model: runModel, training: train, kernels: timeKernels };

self.onmessage = async ({ data: { job, threads, ...parameters } }) => {
  try {
    await init({ threads });
    for await (const update of JOBS[job](parameters)) postMessage({ update });
    postMessage({ done: true });
  } catch (error) {
    postMessage({ error: error.message });
  }
};
