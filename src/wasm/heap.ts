import { fail } from "../core/errors.js";
import type { KernelExports } from "./exports.js";

export const PAGE_BYTES = 65536;

function formatBytes(bytes: number): string {
  return bytes < 2 ** 20 ? `${bytes} bytes` : `${(bytes / 2 ** 20).toFixed(1)} MiB`;
}

/** Linear memory and its allocator. Growth replaces the views, so nobody keeps one across an `allocate`. */
export class Heap {
  bytes: Uint8Array;
  words: Int32Array;
  /** Its device was disposed, and the memory may be another's by now. */
  isClosed = false;

  constructor(
    private readonly memory: WebAssembly.Memory,
    private readonly kernels: KernelExports,
    private readonly pageLimit: number,
  ) {
    kernels.initPool(pageLimit);
    this.bytes = new Uint8Array(memory.buffer);
    this.words = new Int32Array(memory.buffer);
  }

  /** The device's own buffers are not `counted` in the statistics. */
  allocate(bytes: number, counted = true): number {
    this.checkOpen();
    const address = bytes < 2 ** 32 ? this.kernels.allocate(bytes, counted) >>> 0 : 0;
    // With the bytes that a kernel may read past the end.
    if (address === 0 || address + bytes + 16 > this.bytes.length) {
      this.bytes = new Uint8Array(this.memory.buffer);
      this.words = new Int32Array(this.memory.buffer);
    }
    if (address !== 0) return address;
    const state = `${formatBytes(this.liveBytes)} in use of a limit of ${formatBytes(this.pageLimit * PAGE_BYTES)}`;
    const advice = "dispose of tensors that you no longer need, or work inside scope()";
    return fail("OUT_OF_MEMORY", `out of memory: cannot allocate ${formatBytes(bytes)}, with ${state}; ${advice}`);
  }

  free(address: number): void {
    if (!this.isClosed) this.kernels.free(address);
  }

  checkOpen(): void {
    if (this.isClosed) fail("DISPOSED", "the device was disposed");
  }

  get liveBytes(): number {
    return this.kernels.liveBytes() >>> 0;
  }

  get peakBytes(): number {
    return this.kernels.peakBytes() >>> 0;
  }

  get reservedBytes(): number {
    return this.memory.buffer.byteLength;
  }
}

/** One of the device's own buffers. It grows on demand and loses its contents when it does. */
export class GrowingBuffer {
  #address = 0;
  #bytes = 0;

  constructor(private readonly heap: Heap) {}

  /** The address of at least `bytes` bytes. */
  reserve(bytes: number): number {
    if (bytes <= this.#bytes) return this.#address;
    if (this.#bytes > 0) this.heap.free(this.#address);
    this.#bytes = 0;
    this.#address = this.heap.allocate(bytes, false);
    this.#bytes = bytes;
    return this.#address;
  }
}
