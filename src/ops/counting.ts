// Ops that count values. The size of their results depends on the data, so it is read on the host.

import { checkValue } from "../core/apply.js";
import { checkInteger } from "../core/arguments.js";
import type { DType } from "../core/dtype.js";
import { fail } from "../core/errors.js";
import { formatShape, sameShape } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { sub } from "./arithmetic.js";
import { ne } from "./compare.js";
import { cast, full } from "./copy.js";
import { asIndices, gather, indexAdd, indexScatter, scatter } from "./indexing.js";
import { padConstant } from "./join.js";
import { maskedSelect } from "./masks.js";
import { amax } from "./reduce.js";
import { cumsum } from "./scan.js";
import { argsort } from "./sort.js";
import { toNumbers } from "./transfer.js";
import { detach, narrow, reshape } from "./view.js";

/** How often each of 0, 1, 2... is in `x`, or the sum of its weights. */
export function bincount(x: Value, weights?: Value, minlength = 0): Value {
  const who = "bincount";
  const index = asIndices(who, x);
  if (index.rank !== 1) fail("SHAPE", `${who}: expected a vector, not ${formatShape(x.shape)}`);
  if (weights !== undefined && !sameShape(checkValue(who, weights).shape, x.shape)) {
    fail("SHAPE", `${who}: the weights must be ${formatShape(x.shape)}, not ${formatShape(weights.shape)}`);
  }
  const needed = x.numel === 0 ? 0 : toNumbers(who, amax(index))[0] + 1;
  const shape = [Math.max(needed, checkInteger(who, "minlength", minlength, 0))];
  const bins = (dtype: DType): Value => full(x.backend, { dtype, shape }, 0);
  if (weights === undefined) return indexScatter(who, bins("int64"), 0, index, 1, { reduce: "sum" });
  const dtype = weights.dtype === "float32" ? "float32" : "float64";
  return indexAdd(bins(dtype), 0, index, cast(weights, dtype));
}

/** The distinct elements in ascending order, where each element of `x` is among them, and how often each occurs. */
export function unique(x: Value): [values: Value, inverse: Value, counts: Value] {
  const { numel, shape } = checkValue("unique", x);
  const flat = reshape(detach(x), [numel]);
  const order = argsort(flat);
  const sorted = gather(flat, 0, order);
  const pairs = Math.max(numel - 1, 0);
  const differs = ne(narrow(sorted, 0, numel - pairs, pairs), narrow(sorted, 0, 0, pairs));
  const startsRun = padConstant(differs, [numel - pairs], [0], true);
  const groups = sub(cumsum(startsRun, 0), 1);
  return [maskedSelect(sorted, startsRun), reshape(scatter(groups, 0, order, groups), shape), bincount(groups)];
}
