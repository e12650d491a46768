// Weighted sums of the rows of a table, which is how images are sampled.

import type { Op } from "../core/op.js";
import type { Value } from "../core/value.js";
import { add, mul } from "./arithmetic.js";
import { indexSelect } from "./indexing.js";
import { amax, sum } from "./reduce.js";
import { select, unsqueeze } from "./view.js";

export interface Blending {
  readonly reduce: "sum" | "amax";
}

/** An expansion adds up to this many taps in turn, so that no value is larger than the result. */
const MOST_TAPS_IN_TURN = 64;

/**
 * `table` is [count, C], and `rows` and `weights` are [taps, ...points]. The result is [...points, C]. The kernel does
 * not check `rows`, which are int32.
 */
export const blendOp: Op<readonly [table: Value, rows: Value, weights: Value], Blending> = {
  name: "blend",
  infer: ([table, rows]) => ({ dtype: table.dtype, shape: [...rows.shape.slice(1), table.shape[1]] }),
  flops: ([table, rows]) => 2 * rows.numel * table.shape[1],
  expand([table, rows, weights], { reduce }) {
    const weighted = (at: Value, by: Value): Value => mul(indexSelect(table, 0, at), unsqueeze(by, -1));
    const [taps] = rows.shape;
    if (reduce === "amax") return amax(weighted(rows, weights), 0);
    if (taps > MOST_TAPS_IN_TURN) return sum(weighted(rows, weights), 0);
    const term = (tap: number): Value => weighted(select(rows, 0, tap), select(weights, 0, tap));
    let total = term(0);
    for (let tap = 1; tap < taps; tap++) total = add(total, term(tap));
    return total;
  },
};
