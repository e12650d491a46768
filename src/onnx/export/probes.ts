// The sizes at which a function with dynamic axes is traced.

import { fail, LanewiseError } from "../../core/errors.js";
import { range } from "../../core/shape.js";
import { greatestDivisor } from "./sizes.js";

/** A size for each dynamic axis, by its name. */
export type Sizes = ReadonlyMap<string, number>;

/** Beyond the strides and windows that models have, so that whatever depends on an axis is seen to. */
const LARGE = 1100;

/** This many sizes in a row show where a division by anything up to it rounds. */
const SWEEP = 32;

/** With the example's. Fewer could not tell one formula from another. */
const LEAST_SIZES = 4;

export function describeSizes(sizes: Sizes): string {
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
  const step = accepted.map((size) => size - example).reduce(greatestDivisor);
  const [least, most] = [Math.min(example, ...accepted), Math.max(example, ...accepted)];
  const first = Math.max(Math.min(example, most - (SWEEP - 1) * step), least);
  return range(SWEEP).map((i) => Math.min(first + i * step, most));
}

/** Whether the function itself refused the sizes. What the exporter or a capture refuses holds for the whole export. */
function isRefusal(error: unknown): boolean {
  return !(error instanceof LanewiseError && (error.code === "TRACE" || error.code === "UNSUPPORTED"));
}

/** Calls `trace` with other sizes for each axis alone, and then for all at once. It may throw for those that do not suit. */
export function probe(example: Sizes, trace: (sizes: Sizes) => void): void {
  let firstRefusal: unknown;
  const accepts = (sizes: Sizes): boolean => {
    try {
      trace(sizes);
      return true;
    } catch (error) {
      if (!isRefusal(error)) throw error;
      firstRefusal ??= error;
      return false;
    }
  };

  const accepted = [...example].map(([axis, given]) => {
    firstRefusal = undefined;
    const sizes = sizesAround(given).filter((size) => accepts(new Map(example).set(axis, size)));
    if (sizes.length + 1 >= LEAST_SIZES) return { axis, sizes };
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
  const sweeps = accepted.map(({ axis, sizes }) => sweepOf(example.get(axis) as number, sizes));
  for (let round = 0; round < SWEEP; round++) {
    // Any odd pace visits the whole sweep, and with one of its own no axis moves in step with another.
    accepts(new Map(accepted.map(({ axis }, i) => [axis, sweeps[i][(round * (2 * i + 1)) % SWEEP]])));
  }
}
