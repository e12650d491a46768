// The relaxed 8-bit dot is defined only for codes up to 127. Past that, engines differ in sign and in saturation.

import { DotKind, NARROW_WEIGHT, probeByteDot } from "./generated/kernels.js";
import type { Machine } from "./machine.js";

/** A code for each lane, which adds four of its products with one weight. */
const CODES = [255, 255, 128, 128];

/** With these, two products already overflow 16 bits. */
const EXTREME_WEIGHTS = [127, -128, -128, 127];
const NARROW_WEIGHTS = [NARROW_WEIGHT, -NARROW_WEIGHT, -NARROW_WEIGHT, NARROW_WEIGHT];

/** The fastest dot that is exact on this engine. Adds to `notes` why the fast path is off. */
export function probeInt8Dot(machine: Machine, relaxed: boolean, notes: string[]): DotKind {
  if (!relaxed) return DotKind.Wide;
  const gives = (weights: readonly number[], saturating: boolean, codeOffset: number): boolean =>
    dotOf(machine, weights, saturating).every((sum, lane) => sum === 4 * weights[lane] * (CODES[lane] - codeOffset));
  if (gives(EXTREME_WEIGHTS, false, 0)) return DotKind.Unsigned;
  if (gives(EXTREME_WEIGHTS, false, 256)) return DotKind.Signed;
  notes.push("8-bit products run at half speed: the relaxed dot saturates here. On x86 it needs AVX-VNNI and Node 24.");
  return gives(NARROW_WEIGHTS, true, 0) ? DotKind.Saturating : DotKind.Wide;
}

/** Whether the dot takes four bytes to a lane, whatever the weights are. */
export function isFullByteDot(kind: DotKind): boolean {
  return kind === DotKind.Unsigned || kind === DotKind.Signed;
}

function dotOf(machine: Machine, weights: readonly number[], saturating: boolean): Int32Array {
  const { heap } = machine;
  const address = heap.allocate(48);
  heap.bytes.set(
    [...weights, ...CODES, 0, 0, 0, 0].flatMap((byte) => [byte, byte, byte, byte]),
    address,
  );
  const vectors = { region: { address }, offset: 0 };
  machine.runNow((steps) => probeByteDot(steps, { tiles: 1, work: 0 }, { vectors, saturating }));
  const sums = heap.words.slice(address / 4 + 8, address / 4 + 12);
  heap.free(address);
  return sums;
}
