// Chooses a binary and a memory, and instantiates the kernels.

import { instantiateSync } from "@assemblyscript/loader";
import { decompress } from "fzstd";
import { PRECOMPILED } from "#precompiled";
import type { DeviceInfo } from "../core/device.js";
import { describe, fail } from "../core/errors.js";
import { importsFor, type KernelExports } from "./exports.js";
import { BINARIES } from "./generated/binaries.js";
import { PAGE_BYTES } from "./heap.js";
import { mayLackAvx } from "./int8-dot.js";

export type KernelBuild = DeviceInfo["kernels"];

export interface LinearMemory {
  readonly memory: WebAssembly.Memory;
  readonly shared: boolean;
  readonly pageLimit: number;
}

/** What the user asked for. */
export interface KernelRequest {
  readonly kernels?: KernelBuild;
  /** Compiled from the .wasm file of `kernels`. */
  readonly module?: WebAssembly.Module;
}

export interface LoadedKernels {
  readonly build: KernelBuild;
  readonly module: WebAssembly.Module;
  readonly kernels: KernelExports;
}

/** The limits flag of a memory import that has a maximum and is not shared. */
const UNSHARED = 0x01;

/** With less than 256 MiB, one thread and a memory that can grow serve better than threads do. */
const LEAST_REDUCED_PAGES = 4096;

/** A module of one function, which applies `i32x4.relaxed_trunc_f32x4_s` to its argument. */
// biome-ignore format: the sections of a wasm module
const RELAXED_PROBE = [
  0, 97, 115, 109, 1, 0, 0, 0,
  1, 6, 1, 96, 1, 123, 1, 123,
  3, 2, 1, 0,
  10, 9, 1, 7, 0, 32, 0, 253, 129, 2, 11,
];

export function hasRelaxedSimd(): boolean {
  return WebAssembly.validate(new Uint8Array(RELAXED_PROBE));
}

/** Which build a user's precompiled module is. */
export function buildOfModule(who: string, module: unknown): KernelBuild {
  if (!(module instanceof WebAssembly.Module)) {
    fail("ARGUMENT", `${who}: module must be a WebAssembly.Module, not ${describe(module)}`);
  }
  const matches = (build: KernelBuild): boolean =>
    WebAssembly.Module.customSections(module, BINARIES[build].fingerprint).length > 0;
  const problem = "module was not compiled from this version's lanewise/simd.wasm or lanewise/relaxed-simd.wasm";
  return (["simd", "relaxed-simd"] as const).find(matches) ?? fail("ARGUMENT", `${who}: ${problem}`);
}

/** A module that imports shared memory does not link to unshared memory, but the two differ in one byte. */
function kernelBytes(build: KernelBuild, shared: boolean): Uint8Array<ArrayBuffer> {
  const { start, length, sharedFlagAt } = BINARIES[build];
  const text = atob(BINARIES.compressed);
  const compressed = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) compressed[i] = text.charCodeAt(i);
  const bytes = decompress(compressed).slice(start, start + length);
  if (!shared) bytes[sharedFlagAt] = UNSHARED;
  return bytes;
}

const compiled = /* @__PURE__ */ new Map<string, WebAssembly.Module>();

/** Devices share a module, and with it the engine's optimized code. */
export function kernelModule(build: KernelBuild, shared: boolean): WebAssembly.Module {
  const key = `${build} ${shared}`;
  try {
    const module = compiled.get(key) ?? new WebAssembly.Module(kernelBytes(build, shared));
    compiled.set(key, module);
    return module;
  } catch (error) {
    const needs = "Lanewise needs WebAssembly SIMD, and 'wasm-unsafe-eval' under a Content-Security-Policy";
    return fail("DEVICE", `cannot compile the ${build} kernels (${error}); ${needs}`, error);
  }
}

/** A shared memory reserves its whole maximum at once, and iOS refuses a large one, so this tries smaller ones. */
export function createMemory(maxMemory: number, wantsShared: boolean, notes: string[]): LinearMemory {
  const wanted = Math.floor(maxMemory / PAGE_BYTES);
  for (let pageLimit = wanted; wantsShared && pageLimit >= Math.min(wanted, LEAST_REDUCED_PAGES); pageLimit >>= 1) {
    try {
      const memory = new WebAssembly.Memory({ initial: 1, maximum: pageLimit, shared: true });
      if (pageLimit < wanted)
        notes.push(`This engine limits shared memory to ${pageLimit / 16} MiB; threads: 1 may get more.`);
      return { memory, shared: true, pageLimit };
    } catch (error) {
      if (!(error instanceof RangeError)) throw error;
    }
  }
  if (wantsShared) notes.push("One thread: this engine refused a shared memory. A small maxMemory may get one.");
  try {
    return { memory: new WebAssembly.Memory({ initial: 1, maximum: wanted }), shared: false, pageLimit: wanted };
  } catch (error) {
    return fail(
      "OUT_OF_MEMORY",
      `cannot reserve a WebAssembly memory (${error}); dispose of devices not in use`,
      error,
    );
  }
}

export function instantiate(module: WebAssembly.Module, memory: WebAssembly.Memory): KernelExports {
  // The instance's own exports: the loader's copies wrap each function, which every small op would pay for.
  return instantiateSync(module, importsFor(memory)).instance.exports as unknown as KernelExports;
}

export function isPrecompiled({ module }: KernelRequest): boolean {
  return (module ?? PRECOMPILED) !== undefined;
}

/** The build that was asked for, or else the fastest that works. Adds to `notes` why that is the plain one. */
export function loadKernels(request: KernelRequest, { memory, shared }: LinearMemory, notes: string[]): LoadedKernels {
  const load = (build: KernelBuild): LoadedKernels => {
    const supplied = build === request.kernels ? request.module : undefined;
    const module = supplied ?? PRECOMPILED?.[build] ?? kernelModule(build, shared);
    return { build, module, kernels: instantiate(module, memory) };
  };
  const loadPlain = (why: string): LoadedKernels => {
    notes.push(`Plain SIMD: ${why}`);
    return load("simd");
  };

  if (request.kernels === "simd") return load("simd");
  if (!request.kernels && !hasRelaxedSimd()) {
    return loadPlain("this engine has no relaxed SIMD. Node 22, Chrome 114 and later do.");
  }
  let relaxed: LoadedKernels;
  try {
    relaxed = load("relaxed-simd");
  } catch (error) {
    if (request.kernels) throw error;
    return loadPlain(`this engine refused the relaxed kernels (${(error as Error).cause ?? error}).`);
  }
  if (!mayLackAvx(relaxed.kernels)) return relaxed;
  return loadPlain("relaxed SIMD is not safe on x86 without AVX and FMA. A virtual machine may be hiding them.");
}
