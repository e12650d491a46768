// Normal numbers within bounds. The inverse of the distribution is a table, which unlike erf holds far into a tail.

import type { Backend } from "../core/backend.js";
import type { DType } from "../core/dtype.js";
import type { Shape } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { add, mul } from "./arithmetic.js";
import { rand, randn } from "./random.js";
import { countBelow } from "./search.js";
import { constant } from "./transfer.js";

/** The density is taken as even within each cell. */
const CELLS = 1024;

/** Less than 1e-8 of the mass lies further than this many deviations from the mean. */
const REACH = 6;

/** Standard normal numbers from `low` to `high`. Rounding, or that last 1e-8, may leave one outside. */
export function truncatedNormal(backend: Backend, dtype: DType, shape: Shape, low: number, high: number): Value {
  if (low <= -REACH && high >= REACH) return randn(backend, dtype, shape);
  const peak = Math.min(Math.max(0, low), high);
  const reach = Math.hypot(peak, REACH);
  const first = Math.max(low, -reach);
  const width = (Math.min(high, reach) - first) / CELLS;
  let total = 0;
  const totals = Float64Array.from({ length: CELLS }, (_, cell) => {
    const middle = first + (cell + 0.5) * width;
    total += Math.exp(((peak - middle) * (peak + middle)) / 2);
    return total;
  });
  const edges = constant(backend, dtype, [CELLS - 1], totals.subarray(0, -1));
  const cells = countBelow("truncNormal_", edges, rand(backend, dtype, shape, 0, total), true);
  return add(mul(add(rand(backend, dtype, shape), cells), width), first);
}
