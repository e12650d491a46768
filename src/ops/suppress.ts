// Non-maximum suppression. The size of its result depends on the data, so it is read on the host.

import { applyAll } from "../core/apply.js";
import type { Op } from "../core/op.js";
import type { Value } from "../core/value.js";
import { clone } from "./copy.js";
import { computeNow, toNumbers } from "./transfer.js";
import { narrow } from "./view.js";

export interface Suppression {
  /** A box is its centre and its size, and not two opposite corners. */
  readonly isCentered: boolean;
  /** How many boxes are kept of each class in each item: from 0 to all. */
  readonly most: number;
  /** A box is dropped if its intersection over union with a kept one is greater. */
  readonly mostOverlap: number;
  /** Only greater scores count. Without it all do, even −∞. */
  readonly leastScore?: number;
}

/** Gives room for every box that might be kept, and how much of that is filled. */
export const suppressOp: Op<readonly [boxes: Value, scores: Value], Suppression> = {
  name: "nonMaxSuppression",
  infer: ([, { shape }], { most }) => [
    { dtype: "int64", shape: [shape[0] * shape[1] * most, 3] },
    { dtype: "int32", shape: [] },
  ],
};

/** int64 [kept, 3]: the item, class and index of each box that is kept. Boxes are [N, count, 4], and scores [N, classes, count]. */
export function nonMaxSuppression(who: string, boxes: Value, scores: Value, settings: Suppression): Value {
  return computeNow(who, [boxes, scores], (realBoxes, realScores) => {
    const [selected, total] = applyAll(suppressOp, [realBoxes, realScores], settings);
    return clone(narrow(selected, 0, 0, toNumbers(who, total)[0]));
  });
}
