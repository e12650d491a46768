// An ensemble of decision trees, as two int32 tables.
//
// `columns` lists what the trees read of a row: twice a feature's index, plus 1 for its negative. No tree reads the
// first. `records` has 16 bytes for each node and vote, with the roots first. Every place in it is an offset in bytes.
//
//          float64                   int32            int32
//   Test   A threshold               8 × its column   The next record, or the one before that if column <= threshold
//   Leaf   A NaN with the place of   0                Itself
//          its votes in the low half
//   Vote   A weight                  8 × its target   Whether the leaf has another
//
// So one comparison serves every kind of node: a NaN fails it, and a negated column sends a NaN the other way.

import { fail } from "../core/errors.js";
import type { NumberArray } from "../core/host-array.js";
import type { Op } from "../core/op.js";
import type { Value } from "../core/value.js";

export const RECORD_BYTES = 16;

export interface ForestAttrs {
  /** A multiple of 4. */
  readonly trees: number;
  readonly targets: number;
  /** The fewest that a row may have. */
  readonly features: number;
  /** Whether a target's score is its greatest vote, or -Infinity for none, and not the sum. */
  readonly takesMaximum: boolean;
}

/** From float32 or float64 rows, the scores [rows, targets]. They are totalled in float64. */
export const forestOp: Op<readonly [x: Value, columns: Value, records: Value], ForestAttrs> = {
  name: "forest",
  infer([x], { features, targets }) {
    if (x.shape[1] < features) fail("SHAPE", `forest: the trees read ${features} features, but the rows are ${x}`);
    return { dtype: x.dtype, shape: [x.shape[0], targets] };
  },
  host([x, columns, { data }], [scores], { trees, targets, takesMaximum }) {
    const records = new DataView(data.buffer, data.byteOffset);
    const word = (at: number): number => records.getInt32(at, true);
    for (let row = 0; row < x.shape[0]; row++) {
      const totals = new Float64Array(targets).fill(takesMaximum ? -Infinity : 0);
      for (let tree = 0; tree < trees; tree++) {
        let at = RECORD_BYTES * tree;
        while (word(at + 8)) {
          const code = Number(columns.data[word(at + 8) / 8]);
          const element = Number(x.data[row * x.shape[1] + (code >> 1)]) * (code & 1 ? -1 : 1);
          at = word(at + 12) - (element <= records.getFloat64(at, true) ? RECORD_BYTES : 0);
        }
        at = word(at);
        do {
          const [target, weight] = [word(at + 8) / 8, records.getFloat64(at, true)];
          totals[target] = takesMaximum ? Math.max(totals[target], weight) : totals[target] + weight;
          at += RECORD_BYTES;
        } while (word(at - 4));
      }
      (scores.data as NumberArray).set(totals, row * targets);
    }
  },
  flops: ([x], _, { trees }) => x.shape[0] * trees,
};
