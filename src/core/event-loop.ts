/** Gives the event loop a turn. Not a timer where there is a choice, since browsers hold those back by 4 ms or more. */
export function nextTask(): Promise<void> {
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

/** How long the event loop may have to wait, but for one piece of work that takes longer by itself. Half a frame at 60 Hz. */
const SLICE_MS = 8;

/** The time that long work may take before the event loop gets a turn. The first slice begins at once. */
export class TimeSlice {
  /** On the clock of `performance.now`. */
  end = performance.now() + SLICE_MS;
  #checks = 0;
  #turn: Promise<void> | undefined;

  /** A slice also ends after `mostChecks`, for hosts whose clock stands still while code runs. */
  constructor(private readonly mostChecks = Infinity) {}

  isOver(): boolean {
    return ++this.#checks > this.mostChecks || performance.now() >= this.end;
  }

  /** A turn of the event loop and a new slice, if this one is over. All work that shares it waits for the same turn. */
  renew(): Promise<void> | undefined {
    if (!this.isOver()) return undefined;
    this.#turn ??= nextTask().then(() => {
      this.#turn = undefined;
      this.#checks = 0;
      this.end = performance.now() + SLICE_MS;
    });
    return this.#turn;
  }
}
