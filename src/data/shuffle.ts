// Orders depend on a seed and an epoch alone, so a resumed run, or another rank, can find the same one.

import { checkInteger } from "../core/arguments.js";
import type { Device } from "../core/device.js";
import { framed } from "../core/frame.js";
import { backendFor } from "../device.js";
import { randint } from "../ops/random.js";
import { toNumbers } from "../ops/transfer.js";

/** The given seed, or else one from the device's generator, so that `manualSeed` fixes it. */
export function checkSeed(who: string, seed: number | undefined, device?: Device): number {
  if (seed !== undefined) return checkInteger(who, "seed", seed);
  const own = backendFor(who, device);
  // A GPU cannot give its number at once, so the default device draws for it.
  const backend = own.info.adapter === undefined ? own : backendFor(who);
  return framed(() => toNumbers(who, randint(backend, "int64", [], 0, 2 ** 48))[0]);
}

/** Draws integers below a bound, with Chris Doty-Humphrey's SFC32. */
export function indexGenerator(seed: number, epoch: number): (bound: number) => number {
  let [a, b, c, counter] = [epoch | 0, seed | 0, Math.floor(seed / 2 ** 32) | 0, 1];
  const next = (): number => {
    const result = (a + b + counter++) | 0;
    a = b ^ (b >>> 9);
    b = (c + (c << 3)) | 0;
    c = (((c << 21) | (c >>> 11)) + result) | 0;
    return result >>> 0;
  };
  // Near seeds give near numbers at first.
  for (let i = 0; i < 16; i++) next();
  return (bound) => Math.floor((next() / 2 ** 32) * bound);
}

export function shuffledIndices(length: number, seed: number, epoch: number): Uint32Array {
  const below = indexGenerator(seed, epoch);
  const order = new Uint32Array(length);
  for (let i = 0; i < length; i++) {
    const j = below(i + 1);
    order[i] = order[j];
    order[j] = i;
  }
  return order;
}
