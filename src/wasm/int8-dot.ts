// The relaxed 8-bit dot is defined only for codes up to 127. Past that, engines differ in sign and in saturation.

import { DotKind, probeByteDot } from "./generated/kernels.js";
import type { Machine } from "./machine.js";

/** A weight and a code for each lane, which adds four of their products. Two of them already overflow 16 bits. */
const EXTREMES = [
  [127, 255],
  [-128, 255],
  [-128, 128],
  [127, 128],
] as const;

/** Which relaxed dot is exact on this engine, or 0 for none. Adds to `notes` why the fast path is off. */
export function probeInt8Dot(machine: Machine, relaxed: boolean, notes: string[]): DotKind {
  if (!relaxed) return DotKind.Wide;
  const kind = exactDot(machine);
  if (kind === DotKind.Wide) {
    notes.push(
      "8-bit products run at half speed: the relaxed dot saturates here. On x86 it needs AVX-VNNI and Node 24.",
    );
  }
  return kind;
}

/** How the engine's dot reads codes, if it is exact either way. */
function exactDot(machine: Machine): DotKind {
  const { heap } = machine;
  const address = heap.allocate(48);
  heap.bytes.fill(0, address, address + 48);
  EXTREMES.forEach(([weight, code], lane) => {
    heap.bytes.fill(weight, address + 4 * lane, address + 4 * lane + 4);
    heap.bytes.fill(code, address + 16 + 4 * lane, address + 16 + 4 * lane + 4);
  });
  machine.runNow((steps) =>
    probeByteDot(steps, { tiles: 1, work: 0 }, { vectors: { region: { address }, offset: 0 } }),
  );
  const sums = heap.words.slice(address / 4 + 8, address / 4 + 12);
  heap.free(address);
  const isExact = (offset: number): boolean =>
    EXTREMES.every(([weight, code], lane) => sums[lane] === 4 * weight * (code - offset));
  return isExact(0) ? DotKind.Unsigned : isExact(256) ? DotKind.Signed : DotKind.Wide;
}
