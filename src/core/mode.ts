// The state that changes what `apply` does.

import { locate } from "./errors.js";
import type { Node, Use } from "./op.js";
import type { Value } from "./value.js";

/** A `Slot`, as a tracer sees it. */
export interface Holder<Content = unknown> {
  readonly serial: number;
  content: Content;
}

/** Whether something that a plan assumes is still so. */
export type Guard = () => boolean;

/** Takes nodes in place of the device. */
export interface Tracer {
  record(node: Node): void;
  /** Set where the trace is for another runtime, and not for the device. */
  readonly lowering?: Lowering;
  /** The host wants the elements of `value`, which is no constant. Makes them real, or throws. */
  reveal(who: string, value: Value): void;
  /** What takes the place of a `Slot` during the trace. */
  standIn?<Content>(slot: Holder<Content>, access: "read" | "write"): Holder<Content>;
  /** The objects whose fields the traced code has used, each with a way to make its guard once the trace has ended. */
  readonly followed?: Map<object, () => Guard>;
  /** The traced code has reached `value` through a tensor. */
  meet?(value: Value): void;
  /** The traced code starts a reverse pass. */
  beforeBackward?(): void;
  /** The traced code is about to write to `value` in a way that gives it a new history. */
  beforeTrackedWrite?(who: string, value: Value): void;
}

/** Chooses the ops of a trace that is to be written out. It holds for any size, so no constant of it is folded. */
export interface Lowering {
  /** The results by way of other ops, or undefined to have this one recorded, whatever the device supports. */
  lower(use: Use): readonly Value[] | undefined;
  /** A plan needs no node for a view, since each value says where it lies. Another runtime does. */
  recordView(node: Node): void;
  /** Takes the place of `record` for a node that writes to values that exist. */
  recordWrite(node: Node): void;
  /** Records `use` in place of the ops that `evaluate` applies. */
  recordAsOne(use: Use, evaluate: () => readonly Value[]): readonly Value[];
}

interface Mode {
  recordsGradients: boolean;
  tracer: Tracer | undefined;
  /** Times a node that really runs, eagerly or in a plan. */
  profiler: ((node: Node, run: () => void) => void) | undefined;
  /** The host may want what ops make of constants, and at once. A device that queues its work does those on the CPU. */
  foldsConstants: boolean;
  /** Becomes `Node.place`. */
  place: string | undefined;
}

export const mode: Mode = {
  recordsGradients: true,
  tracer: undefined,
  profiler: undefined,
  foldsConstants: false,
  place: undefined,
};

/** Runs `body` with one part of the mode changed. */
export function withMode<Key extends keyof Mode, Result>(key: Key, setting: Mode[Key], body: () => Result): Result {
  const before = mode[key];
  mode[key] = setting;
  try {
    return body();
  } finally {
    mode[key] = before;
  }
}

export function withoutGradients<Result>(body: () => Result): Result {
  return withMode("recordsGradients", false, body);
}

export function foldingConstants<Result>(body: () => Result): Result {
  return withMode("foldsConstants", true, body);
}

/** Runs `body` for real even during a capture: for state that is set up once, and not again at each replay. */
export function untraced<Result>(body: () => Result): Result {
  return withMode("tracer", undefined, body);
}

/** For ops whose kernels check the user's indices. An error gets `place`, both now and in a plan. */
export function checkedIn<Result>(place: string, body: () => Result): Result {
  try {
    return withMode("place", mode.place ?? place, body);
  } catch (error) {
    throw locate(error, place);
  }
}
