const LEAST_RUNS = 3;

export function median(values: number[]): number {
  return values.toSorted((a, b) => a - b)[values.length >> 1] ?? Number.NaN;
}

/** How many milliseconds `action` takes. */
export async function time(action: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await action();
  return performance.now() - start;
}

/** The results of calling `action` again and again, for `duration` milliseconds. */
export async function repeatFor<Result>(duration: number, action: () => Promise<Result>): Promise<Result[]> {
  const results: Result[] = [];
  const end = performance.now() + duration;
  while (results.length < LEAST_RUNS || performance.now() < end) results.push(await action());
  return results;
}

/** The median time of runs that last `duration` in all, after half as long a warm-up. */
export async function medianTime(duration: number, action: () => Promise<unknown>): Promise<number> {
  await repeatFor(duration / 2, action);
  return median(await repeatFor(duration, () => time(action)));
}
