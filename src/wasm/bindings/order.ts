// The kernels of assembly/order, which sort elements or need them sorted.

import { type DType, ITEM_SIZE } from "../../core/dtype.js";
import { contiguousStrides, stridesInOrder } from "../../core/layout.js";
import { numel, range } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { countBelowOp } from "../../ops/search.js";
import { argsortOp } from "../../ops/sort.js";
import { suppressOp } from "../../ops/suppress.js";
import * as kernels from "../generated/kernels.js";
import { SORT_ENTRY_BYTES, SORT_SCRATCH_BYTES } from "../generated/kernels.js";
import type { Pointer } from "../step-code.js";
import { type Binding, bind, type Steps } from "../steps.js";
import { ELEMENT_TYPE } from "./element-type.js";

/** Each tile of a sort has a workspace of its own, so their number is bounded. */
const SORT_TILES = 16;

/** The sort reads and writes a little past its entries. */
const SPARE_ENTRIES = 8;

/** Where the elements of `x` are as `dtype`, in a copy if need be. */
function converted(steps: Steps, x: Value, dtype: DType, strides = contiguousStrides(x.shape)): Pointer {
  if (dtype === x.dtype) return steps.at(steps.arranged(x, strides));
  const copy = steps.temporary({ dtype, shape: x.shape, strides });
  steps.copy(x, copy);
  return steps.at(copy);
}

function fitsFloat32({ dtype }: Value): boolean {
  return dtype === "float32" || ITEM_SIZE[dtype] < 4;
}

const argsort = /* @__PURE__ */ bind(argsortOp, {
  prepare(steps, { inputs: [x], attrs: { dim, count, descending, needed }, outputs: [output] }) {
    const [first, end] = needed ?? [0, count];
    const length = x.shape[dim];
    const lines = x.numel / length;
    const linesPerTile = Math.ceil(lines / SORT_TILES);
    const tiles = Math.ceil(lines / linesPerTile);
    const strides = stridesInOrder(x.shape, [...range(x.rank).toSpliced(dim, 1), dim]);
    const capacity = length + SPARE_ENTRIES;
    const args = {
      rounded: converted(steps, x, "float32", strides),
      exact: fitsFloat32(x) ? undefined : converted(steps, x, x.dtype, strides),
      type: ELEMENT_TYPE[x.dtype],
      lines,
      length,
      linesPerTile,
      flip: descending ? -1 : 0,
      target: steps.at(output),
      count,
      inner: numel(x.shape.slice(dim + 1)),
      first,
      end,
      workspace: steps.workspace(tiles * 2 * capacity * SORT_ENTRY_BYTES),
      capacity,
    };
    kernels.sortLines(steps, { tiles, work: 16 * x.numel, scratch: SORT_SCRATCH_BYTES }, args);
  },
});

const countBelow = /* @__PURE__ */ bind(countBelowOp, {
  supports: ([sorted]) => sorted.dtype !== "uint64",
  prepare(steps, { inputs: [sorted, sought], attrs: { right }, outputs: [output] }) {
    const dtype = fitsFloat32(sorted) ? "float32" : sorted.dtype === "float64" ? "float64" : "int64";
    const rows = numel(sorted.shape.slice(0, -1));
    const [length, count] = [sorted.numel / rows, sought.numel / rows];
    const launch = {
      tiles: rows * Math.ceil(count / kernels.SOUGHT_PER_TILE),
      work: 16 * sought.numel,
      scratch: 4 * kernels.SOUGHT_PER_TILE,
    };
    const operands = { sorted: converted(steps, sorted, dtype), sought: converted(steps, sought, dtype) };
    const sizes = { type: ELEMENT_TYPE[dtype], length, count };
    kernels.searchRows(steps, launch, { ...operands, ...sizes, right, target: steps.at(output) });
  },
});

const suppress = /* @__PURE__ */ bind(suppressOp, {
  prepare(steps, { inputs: [boxes, scores], attrs, outputs: [selected, total] }) {
    const [batch, classes, count] = scores.shape;
    const args = {
      ...attrs,
      leastScore: attrs.leastScore ?? -Infinity,
      isStrict: attrs.leastScore !== undefined,
      boxes: converted(steps, boxes, "float32"),
      scores: converted(steps, scores, "float32"),
      rows: batch * classes,
      classes,
      count,
      target: steps.at(selected),
      total: steps.at(total),
      entries: steps.workspace(2 * (count + SPARE_ENTRIES) * SORT_ENTRY_BYTES),
      kept: steps.workspace(Math.ceil(attrs.most / 4) * kernels.KEPT_GROUP_BYTES),
    };
    kernels.suppressBoxes(steps, { tiles: 1, work: scores.numel, scratch: SORT_SCRATCH_BYTES }, args);
  },
});

export const orderBindings: readonly Binding[] = [argsort, countBelow, suppress];
