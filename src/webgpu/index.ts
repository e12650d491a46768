// `lanewise/webgpu`: a device that computes on a GPU.

import { checkChoice, checkInteger, checkOptions } from "../core/arguments.js";
import { backendOf, type Device } from "../core/device.js";
import { describe, fail } from "../core/errors.js";
import { createDevice } from "../device.js";
import { GpuBackend } from "./backend.js";

/** How to set a GPU device up. */
export interface GpuDeviceOptions {
  /** WebGPU's entry point, by default `navigator.gpu`. In Node, pass `create([])` from the `webgpu` package. */
  gpu?: { requestAdapter(): Promise<unknown> };
  /** Whether to accept an adapter that computes on the CPU, which is slower than the default device. By default, no. */
  allowSoftware?: boolean;
  /** The most bytes that tensors and plans may take. By default, as many as the GPU gives. */
  maxMemory?: number;
}

const WHO = "createGpuDevice";
const LEAST_MEMORY = 2 ** 20;

/** A device gets WebGPU's low default limits unless it asks for the adapter's own. */
const RAISED_LIMITS = ["maxBufferSize", "maxStorageBufferBindingSize", "maxStorageBuffersPerShaderStage"] as const;

/** In Node, WebGPU exists only for as long as its entry point is reachable, so each device keeps its own. */
const entryPoints = /* @__PURE__ */ new WeakMap<GPUDevice, GPU>();

/** A device on the fastest GPU that WebGPU offers. Its tensors are read with `await`. */
export async function createGpuDevice(options?: GpuDeviceOptions): Promise<Device> {
  const given = checkOptions(WHO, options, ["gpu", "allowSoftware", "maxMemory"]);
  const { allowSoftware = false, maxMemory = Infinity } = given;
  checkChoice(WHO, "allowSoftware", allowSoftware, [true, false]);
  if (maxMemory !== Infinity) checkInteger(WHO, "maxMemory", maxMemory, LEAST_MEMORY);
  const gpu = (given.gpu ?? globalThis.navigator?.gpu) as GPU | undefined;
  if (!gpu) {
    const remedy = "A page needs https or localhost. In Node, pass { gpu: create([]) } from the webgpu package";
    fail("DEVICE", `${WHO}: there is no WebGPU here. ${remedy}`);
  }
  if (typeof gpu.requestAdapter !== "function") fail("ARGUMENT", `${WHO}: gpu must be a GPU, not ${describe(gpu)}`);

  const refuse = (cause: Error): never => fail("DEVICE", `${WHO}: WebGPU gave no device: ${cause.message}`, cause);
  const adapter = await gpu.requestAdapter({ powerPreference: "high-performance" }).catch(refuse);
  if (!adapter) fail("DEVICE", `${WHO}: WebGPU found no adapter: there is no GPU, or its driver is not supported`);
  const { vendor, architecture, description, isFallbackAdapter } = adapter.info;
  const name = description || `${vendor} ${architecture}`.trim() || "an unnamed adapter";
  if (isFallbackAdapter && !allowSoftware) {
    const remedy = "use the default device, or pass allowSoftware: true";
    fail("DEVICE", `${WHO}: the only adapter, ${name}, computes in software, which is slower than wasm; ${remedy}`);
  }

  const requiredLimits = Object.fromEntries(RAISED_LIMITS.map((limit) => [limit, adapter.limits[limit]]));
  const device = await adapter.requestDevice({ requiredLimits }).catch(refuse);
  entryPoints.set(device, gpu);
  const cpu = backendOf(WHO, await createDevice({ threads: 1 }));
  const notes = isFallbackAdapter ? ["The adapter computes in software. The default device is faster."] : [];
  return new GpuBackend(device, cpu, { adapter: name, notes, maxMemory }).device;
}
