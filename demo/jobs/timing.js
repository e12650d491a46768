import { scope } from "lanewise";

const LEAST_RUNS = 3;

/** How many milliseconds `action` takes. The tensors that it makes are freed. */
export function time(action) {
  const start = performance.now();
  scope(() => void action());
  return performance.now() - start;
}

/** The median time of runs that last `duration` in all, after half as long a warm-up. */
export function medianTime(action, duration) {
  const timesFor = (span) => {
    const times = [];
    for (const end = performance.now() + span; times.length < LEAST_RUNS || performance.now() < end; ) {
      times.push(time(action));
    }
    return times;
  };
  timesFor(duration / 2);
  const times = timesFor(duration).sort((a, b) => a - b);
  return times[times.length >> 1];
}
