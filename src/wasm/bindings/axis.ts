// What the kernels that work along one axis share. See assembly/reduce/axis.ts.

import { type DType, ITEM_SIZE } from "../../core/dtype.js";
import { physicalOrder, stridesInOrder } from "../../core/layout.js";
import { numel, type Shape } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import type { Pointer } from "../step-code.js";
import type { Steps } from "../steps.js";
import { ELEMENT_TYPE } from "./element-type.js";

/** A gapless array, seen as [outer, length, inner]. */
export interface Lines {
  readonly outer: number;
  readonly length: number;
  readonly inner: number;
}

export const ELEMENTS_PER_TILE = 65_536;

export function linesOf(sizes: Shape, first: number, end = first + 1): Lines {
  return {
    outer: numel(sizes.slice(0, first)),
    length: numel(sizes.slice(first, end)),
    inner: numel(sizes.slice(end)),
  };
}

/** The arguments that every kernel along an axis takes, cut into tiles of about `linesPerTile` lines. */
export function alongAxis(dtype: DType, source: Pointer, target: Pointer, lines: Lines, linesPerTile: number) {
  const { outer, length, inner } = lines;
  const innerPerTile = Math.min(inner, Math.ceil(linesPerTile));
  const outerPerTile = Math.min(outer, Math.ceil(linesPerTile / innerPerTile));
  const tiles = Math.ceil(outer / outerPerTile) * Math.ceil(inner / innerPerTile);
  const [type, itemSize] = [ELEMENT_TYPE[dtype], ITEM_SIZE[dtype]];
  return {
    launch: { tiles, work: outer * length * inner, scratch: 8 * innerPerTile },
    args: { source, target, type, itemSize, outer, length, inner, outerPerTile, innerPerTile },
  };
}

/** `x` without gaps and in the physical order of `model`, as lines along `dim`. */
export function linesAlong(steps: Steps, x: Value, dim: number | undefined, model: Value): [Pointer, Lines] {
  const order = physicalOrder(model);
  const source = steps.at(steps.arranged(x, stridesInOrder(x.shape, order)));
  const sizes = order.map((i) => x.shape[i]);
  return [source, linesOf(sizes, dim === undefined ? 0 : order.indexOf(dim))];
}
