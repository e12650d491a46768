import { backendOf, type Device } from "../core/device.js";
import { fail } from "../core/errors.js";
import { createDevice, defaultDevice, MOST_THREADS } from "../device.js";

/** onnxruntime's global settings. Only `wasm.numThreads` has an effect; any other may be set, and has none. */
export interface Env {
  logLevel?: "verbose" | "info" | "warning" | "error" | "fatal";
  debug?: boolean;
  trace?: boolean;
  /** `common` is the version of onnxruntime's API that this follows. */
  readonly versions: { readonly common: string; readonly web?: string; readonly node?: string };
  /** `numThreads` is for the sessions that are created after it is set. Without it, or at 0, they use the default device. */
  readonly wasm: { numThreads?: number; [flag: string]: unknown };
  readonly webgl: Record<string, unknown>;
  readonly webgpu: Record<string, unknown>;
  [name: string]: unknown;
}

/** The types that go with `env`, under onnxruntime's names. */
export declare namespace Env {
  /** What `env.wasm` holds. */
  type WebAssemblyFlags = Env["wasm"];
  /** What `env.webgpu` holds. */
  type WebGpuFlags = Env["webgpu"];
  /** What `env.webgl` holds. */
  type WebGLFlags = Env["webgl"];
}

/** The settings. It has no `versions.web`, from which transformers.js would go on to download onnxruntime's binaries. */
export const env: Env = { logLevel: "warning", versions: { common: "1.30.0" }, wasm: {}, webgl: {}, webgpu: {} };

/** Sessions with the same number of threads share their workers. */
const devices = /* @__PURE__ */ new Map<number, Promise<Device>>();

let gpuDevice: Device | undefined;

/**
 * Has later sessions that ask for the "webgpu" provider run on `device`, which `lanewise/webgpu` made. Without one, or
 * after `undefined`, that provider means wasm.
 */
export function registerGpuDevice(device: Device | undefined): void {
  if (device !== undefined && backendOf("registerGpuDevice", device).info.adapter === undefined) {
    fail("ARGUMENT", "registerGpuDevice: the device is not one from createGpuDevice");
  }
  gpuDevice = device;
}

/** The first of the providers that there is a device for is taken. Each is a name, or an object that has one. */
function prefersGpu(providers: readonly unknown[]): boolean {
  const names = providers.map((provider) => (provider as { name?: unknown })?.name ?? provider);
  return names.find((name) => name === "webgpu" || name === "wasm" || name === "cpu") === "webgpu";
}

export async function deviceFor(threads = 0, providers: readonly unknown[] = []): Promise<Device> {
  if (gpuDevice && Array.isArray(providers) && prefersGpu(providers)) return gpuDevice;
  const count = threads || env.wasm.numThreads;
  if (!count) return defaultDevice();
  const device = devices.get(count) ?? createDevice({ threads: Math.min(count, MOST_THREADS) });
  devices.set(count, device);
  return device;
}
