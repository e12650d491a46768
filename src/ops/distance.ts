// Distances and angles between vectors.

import { checkChoice, checkNumber } from "../core/arguments.js";
import { promoteTypes } from "../core/dtype.js";
import { fail } from "../core/errors.js";
import { framed } from "../core/frame.js";
import { broadcastShapes, formatShape, normalizeDim, numel } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { add, clamp, div, mul, square, sub } from "./arithmetic.js";
import { cast } from "./copy.js";
import { cat, split } from "./join.js";
import { matmul } from "./matmul.js";
import { checkFloat, sum, widened } from "./reduce.js";
import { flatAtZero, norm } from "./statistics.js";
import { sqrt } from "./unary.js";
import { expand, reshape, transpose, unsqueeze } from "./view.js";

/** When Euclidean distances come from a matrix product, which is far faster but loses digits between near points. */
export type ComputeMode =
  "use_mm_for_euclid_dist_if_necessary" | "use_mm_for_euclid_dist" | "donot_use_mm_for_euclid_dist";

/** For each mode, how many rows are still few enough to subtract from one another. The default's is PyTorch's. */
const MOST_ROWS: Readonly<Record<ComputeMode, number>> = {
  use_mm_for_euclid_dist_if_necessary: 25,
  use_mm_for_euclid_dist: -1,
  donot_use_mm_for_euclid_dist: Infinity,
};

/** Differences are made for this many elements at a time, so that memory follows the result's size. */
const MOST_DIFFERENCES = 2 ** 20;

/** `compute` of both in one dtype of at least 32 bits, and its result in the dtype that they promote to. */
function inCommonType(who: string, a: Value, b: Value, compute: (a: Value, b: Value) => Value): Value {
  const dtype = promoteTypes(checkFloat(who, a).dtype, checkFloat(who, b).dtype);
  return cast(compute(widened(cast(a, dtype)), widened(cast(b, dtype))), dtype);
}

function byProduct(a: Value, b: Value): Value {
  const [ofA, ofB] = [a, b].map((rows) => sum(square(rows), -1, true));
  const squares = add(add(matmul(mul(a, -2), transpose(b, -1, -2)), ofA), transpose(ofB, -1, -2));
  return flatAtZero(clamp(squares, 0), sqrt);
}

/** The `p`-norm of each row of `x1` [..., P, M] less each row of `x2` [..., R, M], as [..., P, R]. */
export function cdist(x1: Value, x2: Value, p = 2, mode: ComputeMode = "use_mm_for_euclid_dist_if_necessary"): Value {
  const who = "cdist";
  checkNumber(who, "p", p, 0);
  checkChoice(who, "computeMode", mode, Object.keys(MOST_ROWS));
  return inCommonType(who, x1, x2, (a, b) => {
    if (a.rank < 2 || b.rank < 2 || a.shape.at(-1) !== b.shape.at(-1)) {
      fail(
        "SHAPE",
        `${who}: expected [..., P, M] and [..., R, M], not ${formatShape(a.shape)} and ${formatShape(b.shape)}`,
      );
    }
    const batch = broadcastShapes(who, a.shape.slice(0, -2), b.shape.slice(0, -2));
    if (p === 2 && Math.max(a.shape[a.rank - 2], b.shape[b.rank - 2]) > MOST_ROWS[mode]) return byProduct(a, b);
    const rowsAtOnce = Math.ceil(MOST_DIFFERENCES / (numel([...batch, ...b.shape.slice(-2)]) || 1));
    const blocks = split(a, rowsAtOnce, -2).map((rows) =>
      framed(() => norm(sub(unsqueeze(rows, -2), unsqueeze(b, -3)), p, -1)),
    );
    return blocks.length === 1 ? blocks[0] : cat(blocks, -2);
  });
}

/** The two broadcast. A norm below `eps` counts as `eps`. */
export function cosineSimilarity(x1: Value, x2: Value, dim = 1, eps = 1e-8): Value {
  const who = "cosineSimilarity";
  checkNumber(who, "eps", eps, 0);
  return inCommonType(who, x1, x2, (a, b) => {
    const shape = broadcastShapes(who, a.shape, b.shape);
    const axis = normalizeDim(who, dim, shape.length);
    // Each is repeated only along `dim`, so that its norms are not computed again for every row of the other.
    const unit = (x: Value): Value => {
      const sizes = [...Array(shape.length - x.rank).fill(1), ...x.shape];
      const vectors = expand(
        reshape(x, sizes),
        sizes.map((size, each) => (each === axis ? shape[axis] : size)),
      );
      return div(vectors, clamp(norm(vectors, 2, axis, true), eps));
    };
    return sum(mul(unit(a), unit(b)), axis);
  });
}
