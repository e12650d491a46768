// Kept in the declarations, so that `Symbol.dispose` compiles whatever `lib` a user has.
/// <reference lib="esnext.disposable" preserve="true" />

import type { Backend } from "./backend.js";
import { describe, fail } from "./errors.js";

/** What a device runs on. */
export interface DeviceInfo {
  /** On a GPU device, the adapter's name. The other fields then describe the CPU that takes what has no shader. */
  readonly adapter?: string;
  /** Which build of the kernels is in use. */
  readonly kernels: "simd" | "relaxed-simd";
  /** Whether 8-bit products use the engine's relaxed dot, which is twice as fast where it is exact. */
  readonly int8Dot: boolean;
  /** How many threads compute, the caller's included. */
  readonly threads: number;
  /** Why a fast path is off, and how to mend that. */
  readonly notes: readonly string[];
}

/** A device's use of memory. */
export interface MemoryStats {
  /** Bytes that tensors, packed weights and plans hold now. */
  readonly liveBytes: number;
  /** The most that `liveBytes` has been. */
  readonly peakBytes: number;
  /** The size of the WebAssembly memory, which never shrinks, or of all a GPU's buffers, the idle ones too. */
  readonly reservedBytes: number;
  /** How many tensors are not yet disposed. */
  readonly tensors: number;
}

const backends = /* @__PURE__ */ new WeakMap<Device, Backend>();

/** A memory and the threads that compute on it. Get one from `defaultDevice` or `createDevice`. */
export class Device {
  /** @internal */
  constructor(backend: Backend) {
    backends.set(this, backend);
  }

  get info(): DeviceInfo {
    return backendOf("info", this).info;
  }

  memory(): MemoryStats {
    return backendOf("memory", this).memory();
  }

  /** Ends the workers and lets go of the memory. The device's tensors can no longer be used. */
  dispose(): void {
    backendOf("dispose", this).dispose();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }
}

export function backendOf(who: string, device: Device): Backend {
  return backends.get(device) ?? fail("ARGUMENT", `${who}: expected a Device, not ${describe(device)}`);
}
