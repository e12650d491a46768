// What the layers and their functions share in taking arguments.

import { checkValue } from "../core/apply.js";
import { fail } from "../core/errors.js";
import { formatShape, range } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { type Sizes, sizesFor } from "../ops/conv-geometry.js";
import { squeeze, unsqueeze } from "../ops/view.js";
import type { Tensor } from "../tensor.js";

/** A tensor that may be absent, such as a bias. */
export type Optional = Tensor | null | undefined;

/** An optional argument by position or by name, and then options. */
export type Leading<Key extends string, Type, Options = unknown> =
  [first?: Type, options?: Options] | [options: Options & { [Name in Key]?: Type }];

const SPATIAL_NAMES = ["", "L", "H, W", "D, H, W"];

/** One size for each of `dims` spatial dimensions. */
export function spatialSizes(who: string, name: string, dims: number, given: Sizes, least = 1): number[] {
  return sizesFor(who, name, range(dims), given, least);
}

/** Runs `op` on [N, C, ...spatial], or on [C, ...spatial] as a batch of one. */
export function batched(who: string, dims: number, x: Value, op: (batch: Value) => Value): Value {
  if (checkValue(who, x).rank === dims + 2) return op(x);
  if (x.rank === dims + 1) return squeeze(op(unsqueeze(x, 0)), 0);
  const item = `C, ${SPATIAL_NAMES[dims]}`;
  return fail("SHAPE", `${who}: the input must be [N, ${item}] or [${item}], not ${formatShape(x.shape)}`);
}
