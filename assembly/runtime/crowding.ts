// How many workers may help. On a crowded machine a worker loses its core in the middle of a tile, and the caller then
// waits out a whole time slice. Where such stalls take more time than the workers save, fewer of them take part.

import { CONTROL } from "./layout";

/** Workers with a higher number than this sleep on it. */
const HELPERS: usize = CONTROL + 148;

/** Stalls may take this share of the time, and this many milliseconds beyond it. */
const STALL_SHARE: f64 = 0.2;
const STALL_ALLOWANCE: f64 = 8;

/** After this many milliseconds with no change, one more worker is tried. */
const PATIENCE: f64 = 250;

// Only the caller's instance uses these.
let workers: i32 = 0;
let changedAt: f64 = 0;
let stalledAt: f64 = 0;
/** The stalled time that its share has not yet made up for. */
let debt: f64 = 0;

function setHelpers(count: i32, time: f64): void {
  atomic.store<i32>(HELPERS, count);
  atomic.notify(HELPERS, i32.MAX_VALUE);
  changedAt = time;
}

export function admitWorkers(count: i32): void {
  workers = count;
  setHelpers(count, 0);
}

/** How many workers may help with a step that begins at `time`. */
export function helpersAt(time: f64): i32 {
  const helpers = load<i32>(HELPERS);
  if (helpers === workers || time - changedAt < PATIENCE) return helpers;
  setHelpers(helpers + 1, time);
  return helpers + 1;
}

export function noteStall(milliseconds: f64, time: f64): void {
  debt = max(debt - (time - stalledAt) * STALL_SHARE, 0) + milliseconds;
  stalledAt = time;
  if (debt < STALL_ALLOWANCE) return;
  debt = 0;
  setHelpers(load<i32>(HELPERS) >> 1, time);
}

/** A worker sleeps here for as long as it is not wanted. */
export function awaitAdmission(thread: i32): void {
  for (let helpers = atomic.load<i32>(HELPERS); helpers < thread; helpers = atomic.load<i32>(HELPERS)) {
    atomic.wait<i32>(HELPERS, helpers, -1);
  }
}
