// Work waits here until something is read or the task ends, and then goes to the GPU in as few submits as it can.

import { LanewiseError } from "../core/errors.js";
import { type Arenas, Batch, createArenas } from "./batch.js";
import type { BufferPool, Memory } from "./buffers.js";
import { conclude, type QueuedCommand } from "./commands.js";
import type { Pipelines } from "./pipelines.js";

/** With this many commands waiting, the GPU should start on them even if nothing is read yet. */
const MOST_HELD_BACK = 2048;

function canFail(command: QueuedCommand): boolean {
  if (command.kind === "dispatch") return command.pipeline.canFault;
  return command.kind === "upload" && command.bytes instanceof Promise;
}

export class Queue {
  /** Why nothing more can run: the device was lost or disposed. */
  failure: LanewiseError | undefined;
  readonly #arenas: Arenas;
  #waiting: QueuedCommand[] = [];
  /** How many commands have ever been queued, and submitted. */
  #queued = 0;
  #submitted = 0;
  /** How many commands that can fail by their data have not concluded. */
  #uncertain = 0;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #isDraining = false;
  /** Batches conclude in the order of their submits. */
  #concluded: Promise<void> = Promise.resolve();

  constructor(
    private readonly gpu: GPUDevice,
    private readonly pool: BufferPool,
    private readonly pipelines: Pipelines,
  ) {
    this.#arenas = createArenas(gpu);
    gpu.lost.then(({ message }) => {
      this.failure ??= new LanewiseError("DEVICE", `the GPU device was lost (${message}); create another`);
    });
  }

  get mayFail(): boolean {
    return this.#uncertain > 0;
  }

  push(command: QueuedCommand): void {
    this.#waiting.push(command);
    this.#queued++;
    if (canFail(command)) this.#uncertain++;
    if (command.kind !== "upload" || command.bytes) {
      for (const { buffer } of command.reads) buffer.lastUse = this.#queued;
      for (const { buffer } of command.writes) buffer.lastUse = this.#queued;
    }
    // A microtask later, so that the reads of one stretch of code share a submit.
    if (command.kind === "download" || this.#waiting.length === MOST_HELD_BACK) queueMicrotask(() => this.#drain());
    else if (this.#timer === undefined) this.#drainWhenIdle();
  }

  /** A model gives the event loop turns as it runs. Its work should still be one submit. */
  #drainWhenIdle(): void {
    const queued = this.#queued;
    this.#timer = setTimeout(() => {
      this.#timer = undefined;
      if (this.#queued > queued) this.#drainWhenIdle();
      else this.#drain();
    });
  }

  /** Writes whole words. It keeps no hold on an array, and the commands after a promise wait for it. */
  upload(memory: Memory, offset: number, bytes: Uint8Array | Promise<Uint8Array>): void {
    const isPromised = bytes instanceof Promise;
    const isWhole = offset === 0 && (isPromised || bytes.length >= memory.bytes);
    const upload = { kind: "upload", reads: isWhole ? [] : [memory], writes: [memory], offset } as const;
    if (isPromised) this.push({ ...upload, bytes });
    else if (!this.pool.isQuiet(memory.buffer)) this.push({ ...upload, bytes: new Uint8Array(bytes) });
    else {
      this.#write(memory, offset, bytes);
      this.push(upload);
    }
  }

  download(sources: readonly Memory[], offset = 0, into: Uint8Array = new Uint8Array(0)): Promise<void> {
    return new Promise((resolve, reject) =>
      this.push({ kind: "download", reads: sources, writes: [], offset, into, resolve, reject }),
    );
  }

  #write({ buffer }: Memory, offset: number, bytes: Uint8Array): void {
    this.gpu.queue.writeBuffer(buffer.handle, offset, bytes.buffer as ArrayBuffer, bytes.byteOffset, bytes.length);
  }

  async #drain(): Promise<void> {
    if (this.#isDraining) return;
    this.#isDraining = true;
    while (this.#waiting.length > 0) {
      const commands = this.#waiting;
      this.#waiting = [];
      const pending = [...this.pipelines.pending.splice(0), ...this.pool.pending.splice(0)];
      if (pending.length > 0) await Promise.all(pending);
      await this.#send(commands);
    }
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#isDraining = false;
  }

  async #send(commands: readonly QueuedCommand[]): Promise<void> {
    let batch = new Batch(this.gpu, this.pool, this.#arenas);
    for (const command of commands) {
      // The host's writes overtake commands that are not submitted yet.
      const writes = command.kind === "upload" && command.bytes !== undefined;
      if (writes || !batch.hasRoomFor(command)) {
        this.#submit(batch);
        batch = new Batch(this.gpu, this.pool, this.#arenas);
      }
      command.error = this.#obstacleTo(command);
      try {
        const bytes = writes ? await command.bytes : undefined;
        if (writes && bytes && !command.error) this.#write(command.writes[0], command.offset, bytes);
      } catch (error) {
        command.error = error;
      }
      batch.add(command);
    }
    this.#submit(batch);
  }

  #obstacleTo(command: QueuedCommand): LanewiseError | undefined {
    let error = this.failure ?? (command.kind === "dispatch" ? command.pipeline.error : undefined);
    for (const { buffer } of command.reads) error ??= buffer.error;
    for (const { buffer } of command.writes) error ??= buffer.error;
    return error;
  }

  #submit(batch: Batch): void {
    const { commands } = batch;
    const ended = batch.submit().catch((cause: Error) => {
      const error = this.failure ?? errorOfSubmit(cause);
      for (const command of commands) command.error ??= error;
    });
    this.#submitted += commands.length;
    this.pool.markSubmitted(this.#submitted);
    this.#concluded = Promise.all([this.#concluded, ended]).then(() => {
      this.#uncertain -= commands.filter(canFail).length;
      conclude(commands);
    });
  }
}

function errorOfSubmit(cause: Error): LanewiseError {
  if (cause instanceof LanewiseError) return cause;
  if (cause.constructor.name === "GPUOutOfMemoryError") {
    return new LanewiseError("OUT_OF_MEMORY", `the GPU is out of memory: ${cause.message}`, { cause });
  }
  // A read may fail a moment before the device says that it is lost.
  const what = cause.name === "AbortError" ? "the GPU device was lost" : "the GPU refused its work";
  return new LanewiseError("DEVICE", `${what}: ${cause.message}`, { cause });
}
