// The sizes at which a function with dynamic axes is traced.

import { fail, LanewiseError } from "../../core/errors.js";
import { MAX_ELEMENTS, range } from "../../core/shape.js";
import { greatestDivisor } from "./sizes.js";

/** A size for each dynamic axis, by its name. */
export type AxisSizes = ReadonlyMap<string, number>;

/** Beyond the strides and windows that models have, so that whatever depends on an axis is seen to. */
const LARGE = 1100;

/** This many sizes in a row show where a division by anything up to it rounds. */
const SWEEP = 32;

/** With the example's. Fewer could not tell one formula from another. */
const LEAST_SIZES = 4;

/** Each size on the way up is this many times the last. */
const LEAP = 16;

/** How near the search comes to the largest size that a function accepts, as a part of that size. */
const NEARNESS = 2 ** -10;

/** Ops cost nothing at any size, but tables are really filled in. No trace should fill in more elements than this. */
const MOST_WORK = 2 ** 21;

/** Tracing an op takes about as long as filling in this many elements. */
export const OP_WORK = 512;

export function describeSizes(sizes: AxisSizes): string {
  return [...sizes].map(([axis, size]) => `${axis} = ${size}`).join(", ");
}

/** Neighbours show rounding; multiples suit a model that needs them; smaller sizes suit one that has a limit. */
function sizesAround(example: number): number[] {
  const unit = Math.max(example, 1);
  const large = unit * Math.max(Math.ceil(LARGE / unit), 4);
  const near = [1, 2, 3, -1, -2].map((distance) => example + distance);
  const scaled = [2, 3, 8, 3 / 4, 1 / 2, 1 / 4].map((factor) => Math.ceil(unit * factor));
  const sizes = new Set([...near, ...scaled, 5 * unit + 3, 1, 2, large, large + 1]);
  return [...sizes].filter((size) => size > 0 && size !== example);
}

/** Sizes in a row, from the example on, but within the range that was accepted and on its grid. */
function sweepOf(example: number, accepted: readonly number[]): number[] {
  const step = accepted.map((size) => size - example).reduce(greatestDivisor, 0);
  const [least, most] = [Math.min(example, ...accepted), Math.max(example, ...accepted)];
  const first = Math.max(Math.min(example, most - (SWEEP - 1) * step), least);
  return range(SWEEP).map((i) => Math.min(first + i * step, most));
}

/** Whether the function itself refused the sizes. What the exporter or a capture refuses holds for the whole export. */
function isRefusal(error: unknown): boolean {
  return !(error instanceof LanewiseError && (error.code === "TRACE" || error.code === "UNSUPPORTED"));
}

/**
 * Traces at `sizesAt(factor)` for ever larger factors, and then closes in on the largest that is accepted. A bound in
 * the function, such as `Math.min(n, 2048)`, shows at any size beyond it. `attempt` gives nothing for a refusal.
 */
function climb(
  sizesAt: (factor: number) => AxisSizes,
  most: number,
  attempt: (sizes: AxisSizes) => number | undefined,
): void {
  let [accepted, refused, work] = [1, Infinity, 0];
  while (accepted < most && refused - accepted > Math.max(1, accepted * NEARNESS)) {
    const affordable = Math.floor((accepted * MOST_WORK) / Math.max(work, 1));
    if (affordable < 2 * accepted && refused === Infinity) return;
    const next = refused === Infinity ? Math.min(accepted * LEAP, affordable, most) : (accepted + refused) >>> 1;
    const done = attempt(sizesAt(next));
    if (done === undefined) refused = next;
    else [accepted, work] = [next, done];
  }
}

/**
 * Calls `trace` with other sizes for each axis alone, and for all at once. It may throw for those that do not suit, and
 * otherwise returns how much more work it did than for the example, in elements.
 */
export function probe(example: AxisSizes, limits: AxisSizes, trace: (sizes: AxisSizes) => number): void {
  let firstRefusal: unknown;
  const attempt = (sizes: AxisSizes): number | undefined => {
    try {
      return trace(sizes);
    } catch (error) {
      if (!isRefusal(error)) throw error;
      firstRefusal ??= error;
      return undefined;
    }
  };
  const limitOf = (axis: string): number => limits.get(axis) ?? MAX_ELEMENTS;

  const accepted = [...example].map(([axis, given]) => {
    firstRefusal = undefined;
    const sizes = sizesAround(given)
      .filter((size) => size <= limitOf(axis))
      .filter((size) => attempt(new Map(example).set(axis, size)) !== undefined);
    if (sizes.length + 1 >= LEAST_SIZES || firstRefusal === undefined) return { axis, given, sizes };
    const reason = firstRefusal instanceof Error ? firstRefusal.message : String(firstRefusal);
    const problem = `the function runs only at ${axis} = ${[given, ...sizes].join(", ")}`;
    const advice = "axes that must be equal need the same name";
    return fail(
      "TRACE",
      `exportOnnx: the axis ${axis} cannot be dynamic, since ${problem} (${advice}): ${reason}`,
      firstRefusal,
    );
  });
  if (accepted.length === 0) return;
  const sweeps = accepted.map(({ given, sizes }) => sweepOf(given, sizes));
  for (let round = 0; round < SWEEP; round++) {
    // Any odd pace visits the whole sweep, and with one of its own no axis moves in step with another.
    attempt(new Map(accepted.map(({ axis }, i) => [axis, sweeps[i][(round * (2 * i + 1)) % SWEEP]])));
  }

  const groups = [...accepted.map((one) => [one]), ...(accepted.length > 1 ? [accepted] : [])];
  for (const group of groups) {
    const units = group.map(({ axis, given }) => ({ axis, unit: Math.max(given, 1), limit: limitOf(axis) }));
    const sizesAt = (factor: number): AxisSizes =>
      new Map([...example, ...units.map(({ axis, unit, limit }) => [axis, Math.min(unit * factor, limit)] as const)]);
    climb(sizesAt, Math.max(...units.map(({ unit, limit }) => Math.ceil(limit / unit))), attempt);
  }
}
