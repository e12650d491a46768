// The one file that knows which backend there is.

import { checkChoice, checkInteger, checkOptions } from "./core/arguments.js";
import type { Backend } from "./core/backend.js";
import { backendOf, type Device } from "./core/device.js";
import { describe, fail } from "./core/errors.js";
import { WasmBackend } from "./wasm/backend.js";
import { KernelInstance } from "./wasm/instance.js";
import { buildOfModule } from "./wasm/load.js";

/** How to set a device up. */
export interface DeviceOptions {
  /** Threads that compute, the caller's included: 1 to 64. By default the machine's cores, up to 8. */
  threads?: number;
  /** The most bytes that the device's memory may grow to: from 1 MiB up to the default, 4 GiB. */
  maxMemory?: number;
  /** Whether convolutions may use Winograd's algorithm, which is faster and a little less exact. By default, yes. */
  winograd?: boolean;
  /** Which build of the kernels to use. By default the fastest that the engine has; "simd" rounds alike on all. */
  kernels?: "simd" | "relaxed-simd";
  /** Where `lanewise/worker.js` is served, for pages that forbid blob: workers. */
  workerUrl?: string | URL;
  /** `lanewise/simd.wasm` or `lanewise/relaxed-simd.wasm`, compiled, for hosts that forbid compiling. It has one thread. */
  module?: WebAssembly.Module;
}

export const MOST_THREADS = 64;
const LEAST_MEMORY = 2 ** 20;
const MOST_MEMORY = 2 ** 32;

let defaultBackend: WasmBackend | undefined;

function createBackend(who: string, options?: DeviceOptions): WasmBackend {
  const known = ["threads", "maxMemory", "winograd", "kernels", "workerUrl", "module"] as const;
  const {
    threads,
    maxMemory = MOST_MEMORY,
    winograd = true,
    kernels,
    workerUrl,
    module,
  } = checkOptions(who, options, known);
  if (threads !== undefined && checkInteger(who, "threads", threads, 1) > MOST_THREADS) {
    fail("LIMIT", `${who}: ${threads} threads are more than the limit of ${MOST_THREADS}`);
  }
  if (checkInteger(who, "maxMemory", maxMemory, LEAST_MEMORY) > MOST_MEMORY) {
    fail("LIMIT", `${who}: maxMemory ${maxMemory} is more than WebAssembly's limit of 4 GiB`);
  }
  checkChoice(who, "winograd", winograd, [true, false]);
  if (kernels !== undefined) checkChoice(who, "kernels", kernels, ["simd", "relaxed-simd"]);
  if (workerUrl !== undefined && typeof workerUrl !== "string" && !(workerUrl instanceof URL)) {
    fail("ARGUMENT", `${who}: workerUrl must be a string or a URL, not ${describe(workerUrl)}`);
  }
  const build = module === undefined ? kernels : buildOfModule(who, module);
  if (kernels && kernels !== build)
    fail("ARGUMENT", `${who}: kernels is "${kernels}", but module is the ${build} build`);
  return new WasmBackend({ threads, maxMemory, winograd, kernels: build, workerUrl, module });
}

/**
 * Sets the default device up. It is optional, and options must come before that device's first use. In a browser it
 * also waits for the threads, which cannot start while synchronous code runs.
 */
export async function init(options?: DeviceOptions): Promise<Device> {
  if (defaultBackend && !defaultBackend.disposed) {
    if (options === undefined) return defaultBackend.ready();
    fail("DEVICE", "init: the default device has already started; call init first, or use createDevice");
  }
  defaultBackend = createBackend("init", options);
  return defaultBackend.ready();
}

/** A device with its own memory and workers. */
export async function createDevice(options?: DeviceOptions): Promise<Device> {
  return createBackend("createDevice", options).ready();
}

/** The device that tensors go to unless another is named. It starts at first use, and again after a `dispose`. */
export function defaultDevice(): Device {
  return backendFor("defaultDevice").device;
}

/** @internal The workers of a disposed device wait a moment for the next device. This ends them now. */
export function endSpareWorkers(): void {
  KernelInstance.endSpares();
}

/** The backend of a `device` option. */
export function backendFor(who: string, device?: Device): Backend {
  if (device !== undefined) {
    const backend = backendOf(who, device);
    return backend.disposed ? fail("DISPOSED", `${who}: the device was disposed`) : backend;
  }
  if (!defaultBackend || defaultBackend.disposed) defaultBackend = createBackend(who);
  return defaultBackend;
}
