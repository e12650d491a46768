// The pool of GPU buffers, and the record that ties a storage to one.

import { fail, LanewiseError } from "../core/errors.js";

/** The flags of `GPUBufferUsage`, which is no global in Node. */
const [MAP_READ, COPY_SRC, COPY_DST, UNIFORM, STORAGE] = [1, 4, 8, 64, 128];

export const USAGE = {
  storage: STORAGE | COPY_SRC | COPY_DST,
  uniform: UNIFORM | COPY_DST,
  readback: MAP_READ | COPY_DST,
} as const;

const LEAST_BYTES = 256;

/** Idle buffers may take this much, or as much as has ever been in use at once. */
const IDLE_ALLOWANCE = 2 ** 26;

export interface PooledBuffer {
  readonly handle: GPUBuffer;
  readonly size: number;
  readonly usage: number;
  /** The serial of the last queued command that uses it. */
  lastUse: number;
  /** Set, some time after its creation, if the GPU had no room for it. */
  error?: LanewiseError;
}

/** What a storage holds on the GPU. Queued commands keep it after the storage is freed and its buffer is reused. */
export class Memory {
  /** Why its elements are not to be trusted. Whatever is computed from them gets the same error. */
  error: unknown;
  /** The same bytes on the host, while they are few and no shader has written them. */
  mirror: Uint8Array | undefined;
  /** The CPU computed it from constants. */
  isFolded = false;
  /** Copies of a constant in the orders that kernels want, which last as long as it does. */
  packed: Map<string, Memory> | undefined;
  /** It is one of another's `packed`. */
  isKept = false;

  constructor(
    readonly buffer: PooledBuffer,
    readonly bytes: number,
  ) {}
}

/** Four sizes for each power of two, so that at most a fifth of a buffer is waste. */
function sizeClass(bytes: number): number {
  const step = Math.max(2 ** Math.floor(Math.log2(bytes) - 2), LEAST_BYTES);
  return Math.max(Math.ceil(bytes / step), 1) * step;
}

export class BufferPool {
  liveBytes = 0;
  peakBytes = 0;
  reservedBytes = 0;
  /** Allocations whose outcome is not known yet. One that fails would void every command that is submitted with it. */
  readonly pending: Promise<unknown>[] = [];
  /** The most bytes that a shader can see in one buffer. */
  readonly largest: number;
  /** The idle buffers of each size and usage. The list that was used longest ago comes first. */
  readonly #idle = new Map<number, PooledBuffer[]>();
  /** Given up, but still used by commands that have not been submitted. */
  #retired: PooledBuffer[] = [];
  #submitted = 0;

  constructor(
    private readonly gpu: GPUDevice,
    private readonly limit: number,
  ) {
    // Shaders count bytes in 32-bit integers.
    const { maxStorageBufferBindingSize, maxBufferSize } = gpu.limits;
    this.largest = Math.floor(Math.min(maxStorageBufferBindingSize, maxBufferSize, 2 ** 31) / 16) * 16;
  }

  /** Whether every command that uses `buffer` has been submitted, so that the host may write to it now. */
  isQuiet = (buffer: PooledBuffer): boolean => buffer.lastUse <= this.#submitted;

  /** `forUpload` asks for a quiet buffer, since a write to any other has to cut the queued work in two. */
  allocate(bytes: number, forUpload = false): Memory {
    if (bytes > this.largest) {
      fail("LIMIT", `a tensor of ${bytes} bytes is past this GPU's binding limit of ${this.largest} bytes`);
    }
    const size = Math.min(sizeClass(bytes), this.largest);
    if (this.liveBytes + size > this.limit) {
      const room = `${this.liveBytes} of the ${this.limit} that maxMemory allows are in use`;
      fail("OUT_OF_MEMORY", `the GPU device is out of memory: ${size} more bytes are needed, and ${room}`);
    }
    const hasRoom = this.reservedBytes + size <= Math.min(this.limit, this.#mostReserved);
    const buffer = this.#take(size, USAGE.storage, forUpload && hasRoom);
    this.liveBytes += size;
    this.peakBytes = Math.max(this.peakBytes, this.liveBytes);
    return new Memory(buffer, bytes);
  }

  free(memory: Memory): void {
    for (const packed of memory.packed?.values() ?? []) this.free(packed);
    this.liveBytes -= memory.buffer.size;
    this.giveBack(memory.buffer);
  }

  /** It does not count against the limit, so that a full device can still be read. */
  takeReadback(bytes: number): PooledBuffer {
    return this.#take(Math.min(sizeClass(bytes), this.gpu.limits.maxBufferSize), USAGE.readback, false);
  }

  giveBack(buffer: PooledBuffer): void {
    const key = buffer.size + buffer.usage / LEAST_BYTES;
    const idle = this.#idle.get(key) ?? [];
    this.#idle.delete(key);
    this.#idle.set(key, idle);
    idle.push(buffer);
  }

  /** The commands up to `serial` have been submitted. */
  markSubmitted(serial: number): void {
    this.#submitted = serial;
    for (const buffer of this.#retired) if (this.isQuiet(buffer)) buffer.handle.destroy();
    this.#retired = this.#retired.filter((buffer) => !this.isQuiet(buffer));
  }

  get #mostReserved(): number {
    return this.peakBytes + Math.max(this.peakBytes, IDLE_ALLOWANCE);
  }

  #take(size: number, usage: number, onlyQuiet: boolean): PooledBuffer {
    const idle = this.#idle.get(size + usage / LEAST_BYTES) ?? [];
    // The newest is likeliest to be in a cache, and the oldest to be quiet.
    while (idle.length > 0 && (!onlyQuiet || this.isQuiet(idle[0]))) {
      const buffer = (onlyQuiet ? idle.shift() : idle.pop()) as PooledBuffer;
      if (!buffer.error) return buffer;
      this.#retire(buffer);
    }
    this.#trim(Math.min(this.limit, this.#mostReserved) - size);
    return this.#create(size, usage);
  }

  #create(size: number, usage: number): PooledBuffer {
    this.gpu.pushErrorScope("out-of-memory");
    const buffer: PooledBuffer = { handle: this.gpu.createBuffer({ size, usage }), size, usage, lastUse: 0 };
    const outcome = this.gpu.popErrorScope().then((cause) => {
      if (!cause) return;
      const message = `the GPU is out of memory: it has no room for ${size} more bytes beside ${this.liveBytes}`;
      buffer.error = new LanewiseError("OUT_OF_MEMORY", message, { cause });
      this.#trim(0);
    });
    // A lost device rejects, and the queue reports that.
    this.pending.push(outcome.catch(() => undefined));
    this.reservedBytes += size;
    return buffer;
  }

  #trim(mostReserved: number): void {
    for (const [key, idle] of this.#idle) {
      while (idle.length > 0 && this.reservedBytes > mostReserved) this.#retire(idle.pop() as PooledBuffer);
      if (idle.length > 0) return;
      this.#idle.delete(key);
    }
  }

  #retire(buffer: PooledBuffer): void {
    this.reservedBytes -= buffer.size;
    if (this.isQuiet(buffer)) buffer.handle.destroy();
    else this.#retired.push(buffer);
  }
}
