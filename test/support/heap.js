import { setImmediate } from "node:timers/promises";

/** Room for the code that V8 compiles as a loop gets hot. */
export const HEAP_SLACK = 2 ** 21;

/**
 * The bytes of the JavaScript heap that are still in use, once collecting frees no more. One collection is too few:
 * node:test keeps an entry for each promise, as finalizers do for each tensor, until a later task hears that it died.
 */
export async function heapAtRest() {
  let least = Infinity;
  for (let idleRounds = 0; idleRounds < 2; ) {
    await setImmediate();
    globalThis.gc();
    const { heapUsed } = process.memoryUsage();
    idleRounds = heapUsed < least ? 0 : idleRounds + 1;
    least = Math.min(least, heapUsed);
  }
  return least;
}
