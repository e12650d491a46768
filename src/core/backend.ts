import type { Device, DeviceInfo, MemoryStats } from "./device.js";
import type { Inputs, Node, Op } from "./op.js";
import type { Storage } from "./storage.js";
import type { Value } from "./value.js";

/**
 * What a storage is to a program. Each run is given its inputs, outputs and weights; a weight is a constant, so what is
 * prepared from it may be kept. Constants and state, such as a module's parameters, are the same storages in every run.
 * A temporary lasts for its live range alone.
 */
export type BufferRole = "input" | "output" | "weight" | "constant" | "state" | "temporary";

/** A storage, as a program uses it. */
export interface PlanBuffer {
  readonly role: BufferRole;
  /** Its place among the buffers of that role. */
  readonly number: number;
  /** Its live range: the indices of the first and the last node that use it. */
  readonly first: number;
  readonly last: number;
  readonly isWritten: boolean;
}

/** Nodes in the order that they run, and the buffers that they use. */
export interface Program {
  readonly nodes: readonly Node[];
  readonly buffers: ReadonlyMap<Storage, PlanBuffer>;
  /** The inputs, and then the outputs. */
  readonly parameters: readonly Storage[];
  readonly weights: readonly Storage[];
}

/** What errors and profiles call a node. Layers that share a program each have their own names. */
export type PlaceOf = (node: Node) => string | undefined;

/** A program, ready to run. Its temporaries have their places in an arena. */
export interface Executable {
  readonly arenaBytes: number;
  /** The least that the arena could be: the most bytes that are live at once. */
  readonly liveBytes: number;
  /**
   * Each of the program's parameters begins at the first element of one of `parameters`, and each of its weights is all
   * of one of `weights`. Runs on the same weights pass the same array.
   */
  start(parameters: readonly Value[], weights: readonly Storage[], placeOf: PlaceOf): Run;
  release(): void;
}

/** One run of an executable. Other runs, of this one too, may come between its parts. */
export interface Run {
  /**
   * Goes on up to the node at index `end`, and says whether it got there. Once `performance.now()` has passed `deadline`,
   * it may stop anywhere, inside a node too.
   */
  advance(end: number, deadline: number): boolean;
  close(): void;
}

/**
 * What a device implements. Storage is opaque to everything else.
 *
 * A device may queue its work and do it later, in order. A fault that a kernel finds, such as an index out of range, is
 * then not thrown by `run` or `advance`: it rejects `settle` and `readAsync` for the values that depend on it.
 */
export interface Backend {
  /** The user's handle on it. */
  readonly device: Device;
  readonly info: DeviceInfo;
  readonly disposed: boolean;
  /** How many tensors the user holds here. */
  tensors: number;

  free(storage: Storage): void;
  /** Copies bytes in, from byte `offset` of the storage on. */
  write(storage: Storage, offset: number, bytes: Uint8Array): void;
  /** Whether `read` works on `value`, and on a copy of it made now. If not, only `readAsync` does. */
  canRead(value: Value): boolean;
  /** Copies out the elements of a row-major value. */
  read(value: Value, into: Uint8Array): void;
  /** The bytes of a row-major value, where the host can see the device's memory. They last until the next allocation. */
  view?(value: Value): Uint8Array;
  /** As `read`, for the elements that `value` has at the call. It may be freed or written before the promise settles. */
  readAsync(value: Value, into: Uint8Array): Promise<void>;
  /** Waits for the queued work behind `values` that could fault, and rejects with its fault. Undefined if there is none. */
  settle(values: readonly Value[]): Promise<void> | undefined;

  /** Whether `run` and `compile` take this op, by a kernel or by its `host`. Rewrites ask it of each fused node too. */
  supports(op: Op, inputs: Inputs, attrs: unknown): boolean;
  /** Throws the reason why an op is not supported, for one that has no expansion either. */
  refuse(op: Op, inputs: Inputs): never;
  /** Whether `node` is sent to the CPU and back. Plans and profiles say so, since it is slow. */
  leavesDevice(node: Node): boolean;
  run(node: Node): void;
  compile(program: Program): Executable;

  /** The most that `memory().liveBytes` can be, or Infinity where that is not known. */
  readonly maxBytes: number;
  memory(): MemoryStats;
  dispose(): void;
}
