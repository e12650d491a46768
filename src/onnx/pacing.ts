// Work that may pause, and two ways to drive it.

import { fail } from "../core/errors.js";
import { nextTask } from "../core/event-loop.js";
import { framed } from "../core/frame.js";
import type { HostTensor } from "../core/host-array.js";
import { mode, withoutGradients } from "../core/mode.js";
import type { Value } from "../core/value.js";
import { constant, toHost, toHostAsync } from "../ops/transfer.js";
import type { Pausing } from "./operator.js";

/** How long the event loop may have to wait, but for one step that takes longer by itself. Half a frame at 60 Hz. */
const SLICE_MS = 8;

/** A host whose clock stands still while code runs would otherwise never get a turn. */
const MAX_PAUSES_PER_SLICE = 4096;

/** The slice that all runs share. A turn costs more than a small model does, so runs in a row get one only when it ends. */
const slice = { end: 0, pausesLeft: 0, isRunning: false };
let nextSlice: Promise<void> | undefined;

/** Whether work should `yield` now. A pause passes through every generator around it, so none is made in vain. */
export function mustPause(): boolean {
  return slice.isRunning && isSliceOver();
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

/** No slice is running, so the only pause can be a wait for the device. */
export function finishNow<Result>(who: string, work: Pausing<Result>): Result {
  const step = work.next();
  if (step.done) return step.value;
  step.value?.catch(() => {});
  work.return(undefined as Result);
  const reason = "the model branches or sizes by data, and this device can only be read asynchronously";
  return fail("DEVICE", `${who}: ${reason}; use await run()`);
}

/** Gives the event loop a turn after each slice of time, and records no gradients. `check` throws to end the work. */
export async function finishInSlices<Result>(work: Pausing<Result>, check: () => void): Promise<Result> {
  const advance = (): ReturnType<typeof work.next> => {
    slice.isRunning = true;
    try {
      return work.next();
    } finally {
      slice.isRunning = false;
    }
  };
  try {
    // Even the first wait is there, so that the caller's own code up to its `await` comes first.
    for (let wait: Promise<unknown> | undefined; ; ) {
      check();
      await (wait ?? (isSliceOver() ? beginSlice() : undefined));
      check();
      const step = withoutGradients(advance);
      if (step.done) return step.value;
      wait = step.value;
    }
  } finally {
    work.return(undefined as Result);
  }
}

function isSliceOver(): boolean {
  return --slice.pausesLeft < 0 || performance.now() >= slice.end;
}

/** Runs that overlap wait for the same turn, or each would take a whole slice before the event loop's next. */
function beginSlice(): Promise<void> {
  nextSlice ??= nextTask().then(() => {
    nextSlice = undefined;
    slice.end = performance.now() + SLICE_MS;
    slice.pausesLeft = MAX_PAUSES_PER_SLICE;
  });
  return nextSlice;
}
