// PyTorch's further ways to index, made from gather and scatter.

import { checkValue } from "../core/apply.js";
import { checkChoice } from "../core/arguments.js";
import { integerRange, isFloat, type Scalar } from "../core/dtype.js";
import { fail } from "../core/errors.js";
import { broadcastShapes, normalizeDim, replaceAt } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { div, floorDivide, maximum } from "./arithmetic.js";
import { cast, fullLike } from "./copy.js";
import { gather, indexSelect, type ScatterReduce, scatter } from "./indexing.js";
import { expand, flatten } from "./view.js";

/** The elements at these places of the flattened tensor. */
export function take(x: Value, index: Value): Value {
  return indexSelect(flatten(x), 0, index, { wraps: true });
}

/** `gather`, with the other dimensions broadcast. */
export function takeAlongDim(x: Value, index: Value, dim: number): Value {
  const who = "takeAlongDim";
  const axis = normalizeDim(who, dim, x.rank);
  if (checkValue(who, index).rank !== x.rank) fail("SHAPE", `${who}: ${x} and its index ${index} differ in rank`);
  const shape = broadcastShapes(who, replaceAt(x.shape, axis, 1), replaceAt(index.shape, axis, 1));
  const [from, places] = [x, index].map((y) => expand(y, replaceAt(shape, axis, y.shape[axis] ?? 1)));
  return gather(from, axis, places, { wraps: true });
}

export type ScatterReduction = Exclude<ScatterReduce, "replace"> | "mean";

/** What changes nothing when it is combined with an element of `x`. */
function identityOf({ dtype }: Value, reduce: ScatterReduction): Scalar {
  if (reduce !== "amax" && reduce !== "amin") return reduce === "prod" ? 1 : 0;
  const [least, greatest] = isFloat(dtype) ? [-Infinity, Infinity] : dtype === "bool" ? [0, 1] : integerRange(dtype);
  return reduce === "amax" ? least : greatest;
}

/** Without `includeSelf`, an element of `x` that an index reaches has no part in the result. */
export function scatterReduce(
  x: Value,
  dim: number,
  index: Value,
  source: Value,
  reduce: ScatterReduction,
  includeSelf = true,
  inPlace = false,
): Value {
  checkChoice("scatterReduce", "reduce", reduce, ["sum", "prod", "mean", "amax", "amin"]);
  checkChoice("scatterReduce", "includeSelf", includeSelf, [true, false]);
  const start = includeSelf ? x : scatter(x, dim, index, identityOf(x, reduce));
  if (reduce !== "mean") return scatter(start, dim, index, source, { reduce, inPlace });
  const counts = scatter(fullLike(x, includeSelf, "int32"), dim, index, 1, { reduce: "sum" });
  const divide = isFloat(x.dtype) ? div : floorDivide;
  return cast(divide(scatter(start, dim, index, source, { reduce: "sum" }), maximum(counts, 1)), x.dtype);
}
