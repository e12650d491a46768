// Rotary position embeddings: each pair of a head's features is turned by an angle that its position gives.

import { apply } from "../core/apply.js";
import { fail, LanewiseError } from "../core/errors.js";
import { stridesInOrder } from "../core/layout.js";
import type { Op } from "../core/op.js";
import { sameShape } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { add, mul, sub } from "./arithmetic.js";
import { cast } from "./copy.js";
import { asIndices, indexSelect } from "./indexing.js";
import { cat, split, stack } from "./join.js";
import { checkFloat, widened } from "./reduce.js";
import { reshape, slice, unsqueeze } from "./view.js";

export type RopeInputs = readonly [x: Value, cos: Value, sin: Value, positions?: Value];

export interface RopeAttrs {
  /** Pair `i` is features `2i` and `2i + 1`. Otherwise it is features `i` and `i + pairs`. */
  readonly interleaved: boolean;
}

/**
 * For heads [B, H, S, D] with any strides. The tables have a column for each pair, and features past the pairs stay as
 * they are. Positions, [S] or [B, S], pick rows of tables [P, pairs], and one out of range is an `INDEX` error. Without
 * positions the tables are [S, pairs] or [B, S, pairs]. Either B may be 1. The result lies in memory as [B, S, H, D].
 */
export const ropeOp: Op<RopeInputs, RopeAttrs> = {
  name: "rope",
  infer(inputs) {
    checkOperands(inputs);
    const { dtype, shape } = inputs[0];
    return { dtype, shape, strides: stridesInOrder(shape, [0, 2, 1, 3]) };
  },
  expand([heads, cosines, sines, positions], { interleaved }) {
    const [cos, sin] = [cosines, sines].map((table) =>
      unsqueeze(widened(positions ? indexSelect(table, 0, positions) : table), -3),
    );
    const [x, pairs] = [widened(heads), cos.shape[cos.rank - 1]];
    const [first, second, rest] = split(x, [pairs, pairs, x.shape[3] - 2 * pairs], 3);
    const [real, imaginary] = interleaved ? [0, 1].map((start) => slice(x, 3, start, 2 * pairs, 2)) : [first, second];
    const parts = [sub(mul(real, cos), mul(imaginary, sin)), add(mul(real, sin), mul(imaginary, cos))];
    const turned = interleaved ? [reshape(stack(parts, 4), [...x.shape.slice(0, 3), 2 * pairs])] : parts;
    return cast(cat([...turned, rest], 3), heads.dtype);
  },
  flops: ([x]) => 3 * x.numel,
  fault: (position, rows) => new LanewiseError("INDEX", `rope: position ${position} is outside tables of ${rows} rows`),
};

export function rope(x: Value, cos: Value, sin: Value, positions?: Value, interleaved = false): Value {
  return apply(ropeOp, [x, cos, sin, positions && asIndices("rope", positions)], { interleaved });
}

function checkOperands([x, cos, sin, positions]: RopeInputs): void {
  const refuse = (rule: string): never =>
    fail("SHAPE", `rope: ${rule}: heads ${x}, cosines ${cos}, sines ${sin}, positions ${positions ?? "none"}`);
  for (const operand of [x, cos, sin]) checkFloat("rope", operand);
  if (x.rank !== 4) refuse("the heads must have 4 dimensions");
  if (!sameShape(cos.shape, sin.shape)) refuse("the tables differ in shape");
  if (positions && cos.rank !== 2) refuse("tables that positions pick from must have 2 dimensions");
  const tokens = positions?.shape ?? cos.shape.slice(0, -1);
  const [length, batch = 1] = tokens.toReversed();
  if (tokens.length > 2 || length !== x.shape[2] || (batch !== 1 && batch !== x.shape[0])) {
    refuse("each token needs one position");
  }
  if (2 * cos.shape[cos.rank - 1] > x.shape[3]) refuse("the tables have more columns than the heads have pairs");
}
