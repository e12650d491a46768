// Small tensors travel together, since a message costs time however little it holds.

import { ITEM_SIZE } from "../core/dtype.js";
import type { Value } from "../core/value.js";
import { cat, split } from "../ops/join.js";
import { reshape } from "../ops/view.js";

/** Runs of neighbours with one dtype and device, of at most `bytes` together. A larger value is a run by itself. */
export function inBuckets<Item extends { readonly value: Value }>(items: readonly Item[], bytes: number): Item[][] {
  const buckets: Item[][] = [];
  let filled = 0;
  for (const item of items) {
    const { dtype, backend, numel } = item.value;
    const last = buckets.at(-1);
    const size = numel * ITEM_SIZE[dtype];
    const fits = last?.[0].value.dtype === dtype && last[0].value.backend === backend && filled + size <= bytes;
    if (fits) last.push(item);
    else buckets.push([item]);
    filled = (fits ? filled : 0) + size;
  }
  return buckets;
}

/** All the elements in one row. */
export function pack(values: readonly Value[]): Value {
  const rows = values.map((value) => reshape(value, [value.numel]));
  return rows.length === 1 ? rows[0] : cat(rows);
}

/** Views of a row, in the shapes of the values that were packed into it. */
export function unpack(row: Value, values: readonly Value[]): Value[] {
  const sizes = values.map(({ numel }) => numel);
  return split(row, sizes).map((part, i) => reshape(part, values[i].shape));
}
