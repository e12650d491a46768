import type { Device, DeviceInfo, MemoryStats } from "./device.js";
import type { Inputs, Node, Op } from "./op.js";
import type { Storage } from "./storage.js";
import type { Value } from "./value.js";

/** Nodes in the order that they run, and the storages that change from one run to the next. */
export interface Program {
  readonly nodes: readonly Node[];
  /** Traced storages that each run replaces with real ones: the inputs and the outputs. */
  readonly parameters: readonly Storage[];
}

/** A program, ready to run. Every other traced storage has its place in an arena. */
export interface Executable {
  /** The arena's size, and the least that it could be: the most bytes that are live at once. */
  readonly arenaBytes: number;
  readonly liveBytes: number;
  /** Runs the nodes from `first` up to `end`. Between the parts of one run, other programs may run. */
  run(bound: readonly Storage[], first?: number, end?: number): void;
  /** Gives up a run that stopped part way. */
  abandon(): void;
  dispose(): void;
}

/** What a device implements. Storage is opaque to everything else. */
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
  /** Copies out the elements of a row-major value. */
  read(value: Value, into: Uint8Array): void;
  supports(op: Op, inputs: Inputs, attrs: unknown): boolean;
  run(node: Node): void;
  compile(program: Program): Executable;

  memory(): MemoryStats;
  dispose(): void;
}
