// The sizes at which a function with dynamic axes is traced.

import { fail, LanewiseError } from "../../core/errors.js";

/** A size for each dynamic axis, by its name. */
export type Sizes = ReadonlyMap<string, number>;

/** Beyond the strides and windows that models have, so that whatever depends on an axis is seen to. */
const LARGE = 1100;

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
  if (accepted.length < 2) return;
  // Each axis walks its sizes from another start, so that no two move in step.
  for (let round = 0; round < 6; round++) {
    accepts(new Map(accepted.map(({ axis, sizes }, i) => [axis, sizes[(2 * round + i * (round + 1)) % sizes.length]])));
  }
}
