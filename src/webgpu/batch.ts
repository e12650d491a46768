// One submit: its dispatches in one compute pass, and all that it reads back in one buffer.

import { LanewiseError, locate } from "../core/errors.js";
import type { BufferPool, PooledBuffer } from "./buffers.js";
import { USAGE } from "./buffers.js";
import type { Dispatch, QueuedCommand, Readback } from "./commands.js";
import { UNIFORM_BYTES } from "./shader.js";
import { FAULT_BINDING } from "./wgsl/library.js";

const ARENA_BYTES = 2 ** 20;

/** The strictest `minUniformBufferOffsetAlignment` that a device may have. */
const UNIFORM_ALIGNMENT = 256;

/** A flag, the limit, and the 64-bit value that broke it. */
const FAULT_BYTES = 16;

const MAP_MODE_READ = 1;
const MOST_WORKGROUPS_A_DIMENSION = 65535;
const ERROR_SCOPES = ["validation", "out-of-memory", "internal"] as const;

/** The buffers that every submit uses in turn. */
export interface Arenas {
  readonly uniforms: GPUBuffer;
  readonly uniformWords: Int32Array<ArrayBuffer>;
  readonly faults: GPUBuffer;
}

export function createArenas(gpu: GPUDevice): Arenas {
  return {
    uniforms: gpu.createBuffer({ size: ARENA_BYTES, usage: USAGE.uniform }),
    uniformWords: new Int32Array(ARENA_BYTES / 4),
    faults: gpu.createBuffer({ size: (ARENA_BYTES / UNIFORM_ALIGNMENT) * FAULT_BYTES, usage: USAGE.storage }),
  };
}

/** The whole words that hold a download's bytes. */
function wordsOf({ offset, into }: Readback): { start: number; length: number } {
  const start = offset - (offset % 4);
  return { start, length: into.length && Math.ceil((offset + into.length - start) / 4) * 4 };
}

function uniformBytesOf({ uniforms }: Dispatch): number {
  return Math.ceil(uniforms.byteLength / UNIFORM_ALIGNMENT) * UNIFORM_ALIGNMENT;
}

export class Batch {
  readonly commands: QueuedCommand[] = [];
  readonly #faulting: Dispatch[] = [];
  #uniformBytes = 0;
  #readbackBytes = 0;

  constructor(
    private readonly gpu: GPUDevice,
    private readonly pool: BufferPool,
    private readonly arenas: Arenas,
  ) {}

  hasRoomFor(command: QueuedCommand): boolean {
    if (command.kind === "dispatch") return this.#uniformBytes + UNIFORM_BYTES <= ARENA_BYTES;
    if (command.kind === "upload") return true;
    return this.#readbackBytes === 0 || this.#readbackBytes + command.into.length <= this.pool.largest / 2;
  }

  add(command: QueuedCommand): void {
    this.commands.push(command);
    if (command.error !== undefined) return;
    if (command.kind === "download") this.#readbackBytes += wordsOf(command).length;
    if (command.kind !== "dispatch") return;
    this.#uniformBytes += uniformBytesOf(command);
    if (command.pipeline.canFault) this.#faulting.push(command);
  }

  /** Submits at once. It resolves when the downloads are filled and the faults noted, and rejects if the GPU failed. */
  async submit(): Promise<void> {
    const { gpu, pool } = this;
    const readbackBytes = this.#readbackBytes + FAULT_BYTES * this.#faulting.length;
    if (this.#uniformBytes + readbackBytes === 0) return;
    const readback = readbackBytes > 0 ? pool.takeReadback(readbackBytes) : undefined;
    for (const scope of ERROR_SCOPES) gpu.pushErrorScope(scope);
    gpu.queue.submit([this.#encode(readback)]);
    const errors = Promise.all(ERROR_SCOPES.map(() => gpu.popErrorScope()));
    const mapped = readback?.handle.mapAsync(MAP_MODE_READ, 0, readbackBytes);
    try {
      await Promise.allSettled([errors, mapped]);
      const cause = readback?.error ?? (await errors).find((error) => error !== null);
      if (cause) throw cause;
      await mapped;
      if (readback) this.#unpack(readback.handle.getMappedRange(0, readbackBytes));
    } finally {
      if (readback?.handle.mapState === "mapped") readback.handle.unmap();
      if (readback) pool.giveBack(readback);
    }
  }

  #encode(readback: PooledBuffer | undefined): GPUCommandBuffer {
    const { gpu, arenas } = this;
    const encoder = gpu.createCommandEncoder();
    const target = readback?.handle as GPUBuffer;
    const faultBytes = FAULT_BYTES * this.#faulting.length;
    if (faultBytes > 0) encoder.clearBuffer(arenas.faults, 0, faultBytes);
    let pass: GPUComputePassEncoder | undefined;
    let [uniformsAt, readbackAt, faultRecord] = [0, 0, 0];
    for (const command of this.commands) {
      if (command.error !== undefined) continue;
      if (command.kind === "dispatch") {
        arenas.uniformWords.set(command.uniforms, uniformsAt / 4);
        if (command.pipeline.canFault) arenas.uniformWords[uniformsAt / 4] = faultRecord++;
        pass ??= encoder.beginComputePass();
        this.#dispatch(pass, command, uniformsAt);
        uniformsAt += uniformBytesOf(command);
      } else if (command.kind === "download" && command.into.length > 0) {
        pass?.end();
        pass = undefined;
        const { start, length } = wordsOf(command);
        encoder.copyBufferToBuffer(command.reads[0].buffer.handle, start, target, readbackAt, length);
        readbackAt += length;
      }
    }
    pass?.end();
    if (faultBytes > 0) encoder.copyBufferToBuffer(arenas.faults, 0, target, readbackAt, faultBytes);
    if (uniformsAt > 0) gpu.queue.writeBuffer(arenas.uniforms, 0, arenas.uniformWords, 0, uniformsAt / 4);
    return encoder.finish();
  }

  #dispatch(pass: GPUComputePassEncoder, { pipeline, bound, workgroups }: Dispatch, uniformsAt: number): void {
    const { uniforms, faults } = this.arenas;
    const entries: GPUBindGroupEntry[] = [
      { binding: 0, resource: { buffer: uniforms, offset: uniformsAt, size: UNIFORM_BYTES } },
      ...bound.map(({ buffer }, i) => ({ binding: i + 1, resource: { buffer: buffer.handle } })),
    ];
    if (pipeline.canFault) entries.push({ binding: FAULT_BINDING, resource: { buffer: faults } });
    pass.setPipeline(pipeline.handle as GPUComputePipeline);
    pass.setBindGroup(0, this.gpu.createBindGroup({ layout: pipeline.layout, entries }));
    const rows = Math.ceil(workgroups / MOST_WORKGROUPS_A_DIMENSION);
    pass.dispatchWorkgroups(Math.ceil(workgroups / rows), rows);
  }

  #unpack(mapped: ArrayBuffer): void {
    let at = 0;
    for (const command of this.commands) {
      if (command.kind !== "download" || command.error !== undefined || command.into.length === 0) continue;
      command.into.set(new Uint8Array(mapped, at + (command.offset % 4), command.into.length));
      at += wordsOf(command).length;
    }
    const records = new DataView(mapped, at);
    this.#faulting.forEach((command, i) => {
      if (records.getUint32(FAULT_BYTES * i, true) === 0) return;
      const limit = records.getInt32(FAULT_BYTES * i + 4, true);
      const value = Number(records.getBigInt64(FAULT_BYTES * i + 8, true));
      const { op, place } = command;
      const outOfRange = `${op.name}: index ${value} is out of range for size ${limit}`;
      command.error = locate(op.fault?.(value, limit) ?? new LanewiseError("INDEX", outOfRange), place);
    });
  }
}
