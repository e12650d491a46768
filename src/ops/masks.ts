// Between masks, indices and elements. The size of a selection depends on the data, so it is read on the host.

import { apply, checkValue } from "../core/apply.js";
import { checkInteger } from "../core/arguments.js";
import type { Scalar } from "../core/dtype.js";
import { fail } from "../core/errors.js";
import type { Op } from "../core/op.js";
import { broadcastShapes, formatShape, sameShape } from "../core/shape.js";
import { Value } from "../core/value.js";
import { where } from "./compare.js";
import { cast, scalar } from "./copy.js";
import { asIndices, elementOf, indexSelect, scatter } from "./indexing.js";
import { amax, sum } from "./reduce.js";
import { computeNow, toNumbers } from "./transfer.js";
import { expand, flatten, unsqueeze } from "./view.js";

function checkMask(who: string, mask: Value): Value {
  if (checkValue(who, mask).dtype === "bool") return mask;
  return fail("DTYPE", `${who}: the mask must be bool, not ${mask.dtype}`);
}

/** The coordinates of the `count` flags that are true. With `byColumns`, those of one dimension lie side by side. */
export const nonzeroOp: Op<readonly [Value], { readonly count: number; readonly byColumns: boolean }> = {
  name: "nonzero",
  infer: ([{ rank }], { count, byColumns }) => ({
    dtype: "int64",
    shape: [count, rank],
    strides: byColumns ? [1, count] : undefined,
  }),
};

/** int64 [count, rank]: the coordinates of the elements that are not zero, in row-major order. */
export function nonzero(x: Value, who = "nonzero", byColumns = false): Value {
  return computeNow(who, [checkValue(who, x)], (real) => {
    const flags = cast(real, "bool");
    return apply(nonzeroOp, [flags], { count: toNumbers(who, sum(flags))[0], byColumns });
  });
}

/** The row-major positions at which a mask is true, as an int64 vector. */
export function maskPositions(who: string, mask: Value): Value {
  return computeNow(who, [mask], (real) => flatten(nonzero(flatten(real), who)));
}

/** A vector of the elements where the mask is true. The two broadcast. */
export function maskedSelect(x: Value, mask: Value): Value {
  const who = "maskedSelect";
  const shape = broadcastShapes(who, checkValue(who, x).shape, checkMask(who, mask).shape);
  return indexSelect(flatten(expand(x, shape)), 0, maskPositions(who, expand(mask, shape)));
}

export function maskedFill(x: Value, mask: Value, value: Value | Scalar): Value {
  const who = "maskedFill";
  if (!sameShape(broadcastShapes(who, checkValue(who, x).shape, checkMask(who, mask).shape), x.shape)) {
    fail("SHAPE", `${who}: a mask of ${formatShape(mask.shape)} does not broadcast to ${formatShape(x.shape)}`);
  }
  const filler = value instanceof Value ? cast(value, x.dtype) : elementOf(who, x, value);
  return where(mask, filler, x);
}

/** int64 [...shape, classes]. Without `classes`, there is one more than the greatest index. */
export function oneHot(indices: Value, classes?: number): Value {
  const index = asIndices("oneHot", indices);
  const count = classes ?? toNumbers("oneHot", amax(index))[0] + 1;
  checkInteger("oneHot", "numClasses", count, 0);
  return scatter(expand(scalar(index.backend, "int64", 0), [...index.shape, count]), -1, unsqueeze(index, -1), 1);
}
