// GPU devices for tests: on lavapipe, at WebGPU's default limits, with counts of the calls that cost time on a real GPU.
import { after } from "node:test";
import { tensor } from "lanewise";
import { createGpuDevice } from "lanewise/webgpu";
import { create } from "webgpu";
import { mapValues } from "../models/arrays.js";
import "./lavapipe.js";

export const gpu = create([]);

/** Calls `after(result)` each time that `object[method]` returns. */
export function watch(object, method, after) {
  const original = object[method].bind(object);
  object[method] = (...args) => {
    const result = original(...args);
    after(result, ...args);
    return result;
  };
}

/** `counted(work)` gives what `work` asked of WebGPU. `raw` is the `GPUDevice`. */
export async function testDevice(options) {
  const counts = { submits: 0, passes: 0, dispatches: 0, reads: 0, buffers: 0, pipelines: 0 };
  const adapter = await gpu.requestAdapter();
  if (!adapter) throw new Error("WebGPU has no adapter; CONTRIBUTING.md says how to install lavapipe");
  const raw = await adapter.requestDevice();
  watch(raw.queue, "submit", () => counts.submits++);
  watch(raw, "createComputePipelineAsync", () => counts.pipelines++);
  watch(raw, "createBuffer", (buffer) => {
    counts.buffers++;
    watch(buffer, "mapAsync", () => counts.reads++);
  });
  watch(raw, "createCommandEncoder", (encoder) =>
    watch(encoder, "beginComputePass", (pass) => {
      counts.passes++;
      watch(pass, "dispatchWorkgroups", () => counts.dispatches++);
    }),
  );
  const requestAdapter = async () => ({ info: adapter.info, limits: raw.limits, requestDevice: async () => raw });
  const device = await createGpuDevice({ gpu: { requestAdapter }, allowSoftware: true, ...options });
  const counted = async (work) => {
    const before = { ...counts };
    await work();
    return Object.fromEntries(Object.entries(counts).map(([name, count]) => [name, count - before[name]]));
  };
  return { device, raw, counted };
}

/** One device for all of a file's tests. */
export async function sharedDevice() {
  const shared = await testDevice();
  after(() => shared.device.dispose());
  return shared;
}

/** Tensors from a record of `{ dtype, shape, data }`. */
export function tensorsOf(arrays, device) {
  return mapValues(arrays, ({ dtype, shape, data }) => tensor(data, { dtype, shape, device }));
}

/** The other way, with all the reads in one submit. */
export async function arraysOf(tensors) {
  const read = async ([name, x]) => [name, { dtype: x.dtype, shape: [...x.shape], data: await x.data() }];
  return Object.fromEntries(await Promise.all(Object.entries(tensors).map(read)));
}

export async function runOnArrays(model, inputs) {
  const feeds = tensorsOf(inputs, model.device);
  const results = await model.run(feeds);
  const arrays = await arraysOf(results);
  for (const each of [...Object.values(feeds), ...Object.values(results)]) each.dispose();
  return arrays;
}
