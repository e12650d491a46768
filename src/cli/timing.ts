/** What `bench` has measured of one kind of model. */
export interface Timing {
  readonly runs: number;
  readonly milliseconds: Readonly<Record<string, number>>;
  /** Further fields of the JSON report. */
  readonly json: object;
  /** Rows of a table that says what ran, and of one with the results. */
  readonly subject: readonly string[][];
  readonly rows: readonly string[][];
  /** For a profile. */
  runOnce(): void;
}

export function quantile(times: readonly number[], share: number): number {
  return times.toSorted((a, b) => a - b)[Math.round(share * (times.length - 1))];
}
