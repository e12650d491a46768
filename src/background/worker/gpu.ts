import type { Device } from "../../core/device.js";
import { requirePeer } from "../../io/node.js";
import { createGpuDevice, type GpuDeviceOptions } from "../../webgpu/index.js";

/** WebGPU's entry point cannot be sent to a worker, so in Node the worker makes its own. */
export async function createGpu(options: GpuDeviceOptions, moduleUrl: string | undefined): Promise<Device> {
  if (globalThis.navigator?.gpu || moduleUrl === undefined) return createGpuDevice(options);
  const { create } = requirePeer<{ create(flags: string[]): GPU }>("createGpuDevice", "webgpu", "GPUs", moduleUrl);
  return createGpuDevice({ ...options, gpu: create([]) });
}
