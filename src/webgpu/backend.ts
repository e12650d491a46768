import type { Backend, Executable, Program } from "../core/backend.js";
import { releaseAll } from "../core/counted.js";
import { Device, type DeviceInfo, type MemoryStats } from "../core/device.js";
import { ITEM_SIZE } from "../core/dtype.js";
import { fail, LanewiseError } from "../core/errors.js";
import { bytesOf, toStored } from "../core/host-array.js";
import { mode } from "../core/mode.js";
import type { Inputs, Node, Op } from "../core/op.js";
import type { Storage } from "../core/storage.js";
import { Value } from "../core/value.js";
import { chainOp } from "../ops/chain.js";
import { copyOp } from "../ops/copy.js";
import { BufferPool, type Memory } from "./buffers.js";
import { runOnCpu } from "./cpu.js";
import { GpuExecutable } from "./executable.js";
import { literalOf } from "./kernels/elementwise.js";
import { allKernels } from "./kernels/index.js";
import type { Kernel } from "./kernels/kernel.js";
import { Pipelines } from "./pipelines.js";
import { Queue } from "./queue.js";
import { type Bindings, GpuSteps } from "./steps.js";

/**
 * Loading a model reads its small constants, and computes on them, between synchronous calls. So up to this many bytes
 * that the host wrote stay on the host too. So does a storage of any size that is a constant from the start.
 */
const MOST_MIRRORED = 2 ** 20;

/** A mirror that is larger goes once a shader has read the bytes, since it is then a weight. */
const MOST_MIRRORED_FOR_GOOD = 2 ** 14;

export class GpuBackend implements Backend {
  readonly device: Device = new Device(this);
  readonly info: DeviceInfo;
  disposed = false;
  tensors = 0;
  readonly maxBytes: number;
  readonly pool: BufferPool;
  readonly pipelines: Pipelines;
  readonly queue: Queue;
  readonly #kernels = allKernels();

  constructor(
    readonly gpu: GPUDevice,
    readonly cpu: Backend,
    options: { adapter: string; notes: string[]; maxMemory: number },
  ) {
    this.info = Object.freeze({ ...cpu.info, adapter: options.adapter, notes: options.notes });
    this.maxBytes = options.maxMemory;
    this.pool = new BufferPool(gpu, options.maxMemory);
    this.pipelines = new Pipelines(gpu);
    this.queue = new Queue(gpu, this.pool, this.pipelines);
  }

  checkUsable(): void {
    if (this.queue.failure) fail(this.queue.failure.code, this.queue.failure.message);
  }

  #memoryOf(storage: Storage): Memory {
    if (storage.memory) return storage.memory as Memory;
    if (storage.traced) fail("TRACE", "a tensor that was made during a capture was used after it; return it instead");
    const { known } = storage;
    if (known) this.write(storage, 0, bytesOf(toStored(known.dtype, known.elements)));
    storage.memory ??= this.pool.allocate(storage.bytes);
    return storage.memory as Memory;
  }

  memoryForShader(storage: Storage): Memory {
    const memory = this.#memoryOf(storage);
    if (!this.#isOnHost(storage) || storage.bytes > MOST_MIRRORED_FOR_GOOD) memory.mirror = undefined;
    return memory;
  }

  free(storage: Storage): void {
    if (!this.disposed) this.pool.free(storage.memory as Memory);
  }

  write(storage: Storage, offset: number, bytes: Uint8Array): void {
    this.checkUsable();
    if (!storage.memory) {
      const fresh = this.pool.allocate(storage.bytes, true);
      fresh.isFolded = mode.foldsConstants;
      const isMirrored = storage.bytes <= MOST_MIRRORED || storage.constant || fresh.isFolded;
      if (isMirrored) fresh.mirror = new Uint8Array(Math.ceil(storage.bytes / 4) * 4);
      storage.memory = fresh;
    }
    const memory = storage.memory as Memory;
    const end = offset + bytes.length;
    if (memory.mirror) {
      memory.mirror.set(bytes, offset);
      const start = offset - (offset % 4);
      this.queue.upload(memory, start, memory.mirror.subarray(start, Math.ceil(end / 4) * 4));
      return;
    }
    // WebGPU writes whole words only. A shader sets the bytes before the first and after the last.
    const first = Math.min(Math.ceil(offset / 4) * 4, end);
    const last = Math.max(end - (end % 4), first);
    if (last > first) this.queue.upload(memory, first, bytes.subarray(first - offset, last - offset));
    for (let at = offset; at < first; at++) this.#writeByte(storage, at, bytes[at - offset]);
    for (let at = last; at < end; at++) this.#writeByte(storage, at, bytes[at - offset]);
  }

  #writeByte(storage: Storage, offset: number, byte: number): void {
    const target = new Value(storage, "uint8", { shape: [], strides: [], offset });
    const source = literalOf(target, "uint8", byte);
    this.#queueNow({ op: copyOp, inputs: [source], attrs: target, outputs: [target] });
  }

  #hostBytes({ known, memory }: Storage): Uint8Array | undefined {
    return known ? bytesOf(toStored(known.dtype, known.elements)) : (memory as Memory | undefined)?.mirror;
  }

  #isOnHost({ constant, known, memory }: Storage): boolean {
    const { mirror, isFolded } = (memory ?? {}) as Partial<Memory>;
    return known !== undefined || (mirror !== undefined && (constant || isFolded === true));
  }

  canRead({ storage }: Value): boolean {
    return this.#isOnHost(storage);
  }

  read({ storage, offset, dtype }: Value, into: Uint8Array): void {
    const bytes = this.#hostBytes(storage) ?? fail("DEVICE", "a tensor on the GPU can only be read asynchronously");
    into.set(bytes.subarray(offset * ITEM_SIZE[dtype], offset * ITEM_SIZE[dtype] + into.length));
  }

  async readAsync(value: Value, into: Uint8Array): Promise<void> {
    this.checkUsable();
    if (this.canRead(value)) this.read(value, into);
    else await this.queue.download([this.#memoryOf(value.storage)], value.offset * ITEM_SIZE[value.dtype], into);
  }

  settle(values: readonly Value[]): Promise<void> | undefined {
    const memories = values.flatMap(({ storage }) => (storage.memory as Memory | undefined) ?? []);
    return this.queue.mayFail || memories.some(({ error }) => error) ? this.queue.download(memories) : undefined;
  }

  kernelFor(op: Op, inputs: Inputs, attrs: unknown): Kernel | undefined {
    const kernel = this.#kernels(op);
    if (!kernel || (!kernel.takesFloat64 && inputs.some(isFloat64))) return undefined;
    // One more than the inputs serves every kernel: those with a second output or a fault record have few inputs.
    const buffers = inputs.filter((input) => input && input.literal === undefined).length + 1;
    const fits = buffers <= this.gpu.limits.maxStorageBuffersPerShaderStage;
    return fits && (kernel.supports?.(inputs, attrs) ?? true) ? kernel : undefined;
  }

  supports(op: Op, inputs: Inputs, attrs: unknown): boolean {
    if (this.#folds(inputs)) return this.cpu.supports(op, inputs, attrs);
    if (this.kernelFor(op, inputs, attrs)) return true;
    // A shorter chain, or an expansion, stays on the GPU. An op that borrows memory cannot wait for its turn.
    if (op === chainOp || op.borrowsMemory || (op.expand && !inputs.some(isFloat64))) return false;
    // A trip to the CPU is slow, so it is taken only where a plan can show it.
    return (mode.tracer !== undefined || mode.foldsConstants) && this.cpu.supports(op, inputs, attrs);
  }

  #folds(inputs: Inputs): boolean {
    return mode.foldsConstants && !mode.tracer && inputs.every((input) => !input || this.canRead(input));
  }

  refuse(op: Op, inputs: Inputs): never {
    const dtypes = new Set(inputs.flatMap((input) => input?.dtype ?? []));
    const remedy = "move the tensors to the CPU with await toAsync()";
    const what = op === copyOp ? "that cast to or from float64" : `it in ${[...dtypes].join(", ")}`;
    return fail("UNSUPPORTED", `${op.name}: the GPU has no shader for ${what}; ${remedy}`);
  }

  leavesDevice({ op, inputs, attrs }: Node): boolean {
    return !this.kernelFor(op, inputs, attrs);
  }

  run(node: Node): void {
    this.checkUsable();
    const written = node.outputs.filter(({ storage }) => storage.memory);
    const needed = [...node.inputs, ...written];
    if (this.#folds(needed)) this.#foldNow(node, needed);
    else this.#queueNow(node);
  }

  #foldNow(node: Node, needed: Inputs): void {
    const contents = new Map<Storage, Uint8Array>();
    for (const value of needed) {
      if (value && !value.storage.known) contents.set(value.storage, this.#hostBytes(value.storage) as Uint8Array);
    }
    for (const [storage, bytes] of runOnCpu(this.cpu, node, contents)) this.write(storage, 0, bytes);
  }

  #queueNow(node: Node): void {
    const steps = new GpuSteps(this);
    const bindings: Bindings = { given: new Map(), temporaries: new Map(), placeOf: () => node.place };
    try {
      steps.add(node);
      steps.queue(0, steps.list.length, bindings);
    } finally {
      steps.close(bindings);
      releaseAll(steps.tables);
    }
  }

  compile(program: Program): Executable {
    this.checkUsable();
    return new GpuExecutable(this, program);
  }

  memory(): MemoryStats {
    if (this.disposed) this.checkUsable();
    const { liveBytes, peakBytes, reservedBytes } = this.pool;
    return { liveBytes, peakBytes, reservedBytes, tensors: this.tensors };
  }

  dispose(): void {
    if (this.disposed) return;
    this.disposed = true;
    this.queue.failure = new LanewiseError("DISPOSED", "the device was disposed");
    this.gpu.destroy();
    this.cpu.dispose();
  }
}

function isFloat64(value: Value | undefined): boolean {
  return value?.dtype === "float64";
}
