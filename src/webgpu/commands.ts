// What waits in the queue, and how an error travels from one command to those that use its results.

import type { Op } from "../core/op.js";
import type { Memory } from "./buffers.js";
import type { Pipeline } from "./pipelines.js";

interface Effects {
  /** What its results depend on. A memory that it writes only in part is among them. */
  readonly reads: readonly Memory[];
  readonly writes: readonly Memory[];
  /** What went wrong in this very command. */
  error?: unknown;
}

export interface Dispatch extends Effects {
  readonly kind: "dispatch";
  readonly pipeline: Pipeline;
  /** In the order of the shader's bindings. */
  readonly bound: readonly Memory[];
  readonly uniforms: Int32Array;
  readonly workgroups: number;
  /** For the wording of a fault. */
  readonly op: Op;
  readonly place: string | undefined;
}

/** Whole words for `writes[0]`. Without `bytes` they were written when it was queued. */
export interface Upload extends Effects {
  readonly kind: "upload";
  readonly offset: number;
  readonly bytes?: Uint8Array | Promise<Uint8Array>;
}

/** Fills `into` from `reads[0]`. With an empty array, it only waits for all of `reads`. */
export interface Readback extends Effects {
  readonly kind: "download";
  readonly offset: number;
  readonly into: Uint8Array;
  resolve(): void;
  reject(error: unknown): void;
}

export type QueuedCommand = Dispatch | Upload | Readback;

/** Ends commands that have run, in their order. An error passes only to what is computed from its results. */
export function conclude(commands: readonly QueuedCommand[]): void {
  for (const command of commands) {
    let { error } = command;
    for (const memory of command.reads) error ??= memory.error;
    for (const memory of command.writes) memory.error = error;
    if (command.kind !== "download") continue;
    if (error === undefined) command.resolve();
    else command.reject(error);
  }
}
