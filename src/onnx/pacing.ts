// Work that may pause, and two ways to drive it.

import { fail } from "../core/errors.js";
import { TimeSlice } from "../core/event-loop.js";
import { framed } from "../core/frame.js";
import type { HostTensor } from "../core/host-array.js";
import { mode, withoutGradients } from "../core/mode.js";
import type { Value } from "../core/value.js";
import { constant, toHost, toHostAsync } from "../ops/transfer.js";
import type { Pausing } from "./operator.js";

/** A turn costs more than a small model does, so all runs share a slice, and runs in a row get a turn only when it ends. */
const SLICE_OF_RUNS = /* @__PURE__ */ new TimeSlice(4096);

/** The slice of the work that is running, if that can pause. */
let running: TimeSlice | undefined;

/** Whether work should `yield` now. A pause passes through every generator around it, so none is made in vain. */
export function mustPause(): boolean {
  return running?.isOver() ?? false;
}

/** When a plan should stop, and its caller `yield`. */
export function pauseTime(): number {
  return running?.end ?? Infinity;
}

/** The elements of `value`, after a wait if its device needs one. */
export function* elementsOf(who: string, value: Value): Pausing<HostTensor> {
  if (mode.tracer || value.backend.canRead(value)) return toHost(who, value);
  let elements: HostTensor | undefined;
  yield toHostAsync(who, value).then((read) => {
    elements = read;
  });
  return elements as HostTensor;
}

/** A constant with the elements of `value`, which the host can read at once. The caller gets a count. */
export function* fetched(who: string, value: Value): Pausing<Value> {
  const { dtype, shape, data } = yield* elementsOf(who, value);
  return framed(() => ({ held: constant(value.backend, dtype, shape, data).retain() })).held;
}

/** It runs in no slice, so the only pause can be a wait for the device. */
export function finishNow<Result>(who: string, work: Pausing<Result>): Result {
  const step = advance(work, undefined);
  if (step.done) return step.value;
  step.value?.catch(() => {});
  work.return(undefined as Result);
  const reason = "the model branches or sizes by data, and this device can only be read asynchronously";
  return fail("DEVICE", `${who}: ${reason}; use await run()`);
}

/** Gives the event loop a turn after each slice of time, and records no gradients. `check` throws to end the work. */
export async function finishInSlices<Result>(
  work: Pausing<Result>,
  check: () => void,
  slice = SLICE_OF_RUNS,
): Promise<Result> {
  try {
    // Even the first wait is there, so that the caller's own code up to its `await` comes first.
    for (let wait: Promise<unknown> | undefined; ; ) {
      check();
      await (wait ?? slice.renew());
      check();
      const step = withoutGradients(() => advance(work, slice));
      if (step.done) return step.value;
      wait = step.value;
    }
  } finally {
    work.return(undefined as Result);
  }
}

function advance<Result>(work: Pausing<Result>, slice: TimeSlice | undefined): ReturnType<typeof work.next> {
  const outer = running;
  running = slice;
  try {
    return work.next();
  } finally {
    running = outer;
  }
}
