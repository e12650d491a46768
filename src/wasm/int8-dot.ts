import type { Machine } from "./machine.js";

/** Which relaxed dot is exact on this engine, or 0 for none. Adds to `notes` why the fast path is off. */
export function probeInt8Dot(_machine: Machine, _relaxed: boolean, _notes: string[]): number {
  return 0;
}
