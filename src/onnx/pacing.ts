// Two ways to drive work that may pause.

import type { Pausing } from "./operator.js";

/** How long the event loop may have to wait, but for one step that takes longer by itself. Half a frame at 60 Hz. */
const SLICE_MS = 8;

/** A host whose clock stands still while code runs would otherwise never get a turn. */
const MAX_PAUSES_PER_SLICE = 4096;

export function finishNow<Result>(work: Pausing<Result>): Result {
  for (;;) {
    const step = work.next();
    if (step.done) return step.value;
  }
}

/** Gives the event loop a turn first, and again after each slice of time. `check` throws to end the work. */
export async function finishInSlices<Result>(work: Pausing<Result>, check: () => void): Promise<Result> {
  try {
    for (;;) {
      check();
      await nextTask();
      check();
      const end = performance.now() + SLICE_MS;
      for (let pauses = 0; pauses < MAX_PAUSES_PER_SLICE && performance.now() < end; pauses++) {
        const step = work.next();
        if (step.done) return step.value;
      }
    }
  } finally {
    work.return(undefined as Result);
  }
}

/** Not a timer where there is a choice, since browsers hold nested timers back by 4 ms, and hidden pages by a second. */
function nextTask(): Promise<void> {
  return new Promise((resolve) => {
    if (typeof setImmediate === "function") setImmediate(resolve);
    else if (typeof MessageChannel !== "function") setTimeout(resolve);
    else {
      const { port1, port2 } = new MessageChannel();
      port1.onmessage = () => {
        port1.close();
        resolve();
      };
      port2.postMessage(0);
    }
  });
}
