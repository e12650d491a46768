import type { BackgroundOptions } from "../background/load.js";
import { backendOf, type Device } from "../core/device.js";
import { fail } from "../core/errors.js";
import { createDevice, defaultDevice, MOST_THREADS } from "../device.js";

/** onnxruntime's global settings. Only those listed at `wasm` have an effect; any other may be set, and has none. */
export interface Env {
  logLevel?: "verbose" | "info" | "warning" | "error" | "fatal";
  debug?: boolean;
  trace?: boolean;
  /** `common` is the version of onnxruntime's API that this follows. */
  readonly versions: { readonly common: string; readonly web?: string; readonly node?: string };
  /**
   * These are for the sessions that are created after they are set.
   * - `numThreads`: without it, or at 0, a session uses the default device.
   * - `proxy`: if true, each session runs in a worker of its own, as a model of `lanewise/background` does.
   * - `workerUrl`: for `proxy`, where `lanewise/background-worker.js` is served, if a page forbids blob: workers.
   */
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
function gpuFor(providers: readonly unknown[] | undefined): Device | undefined {
  if (!Array.isArray(providers)) return undefined;
  const names = providers.map((provider) => (provider as { name?: unknown })?.name ?? provider);
  const first = names.find((name) => name === "webgpu" || name === "wasm" || name === "cpu");
  return first === "webgpu" ? gpuDevice : undefined;
}

function threadsFor(wanted: number | undefined): number | undefined {
  const count = wanted || env.wasm.numThreads;
  return count ? Math.min(count, MOST_THREADS) : undefined;
}

/** Undefined for a session on the calling thread, where a registered GPU device is. */
export function proxyOptionsFor(wantedThreads?: number, providers?: readonly unknown[]): BackgroundOptions | undefined {
  if (!env.wasm.proxy || gpuFor(providers)) return undefined;
  return { threads: threadsFor(wantedThreads), workerUrl: env.wasm.workerUrl as BackgroundOptions["workerUrl"] };
}

export async function deviceFor(wantedThreads?: number, providers?: readonly unknown[]): Promise<Device> {
  const gpu = gpuFor(providers);
  const threads = threadsFor(wantedThreads);
  if (gpu || threads === undefined) return gpu ?? defaultDevice();
  const device = devices.get(threads) ?? createDevice({ threads });
  devices.set(threads, device);
  return device;
}
