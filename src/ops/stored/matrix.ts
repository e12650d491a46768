// A weight that stays in the width in which it was stored, and the two ops that read one: a product and a row lookup.

import { apply } from "../../core/apply.js";
import { isFloat } from "../../core/dtype.js";
import { fail } from "../../core/errors.js";
import type { Op } from "../../core/op.js";
import { formatShape, sameShape } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { add } from "../arithmetic.js";
import { bitwiseAnd, bitwiseRightShift } from "../compare.js";
import { cast } from "../copy.js";
import { arange, positions } from "../create.js";
import { checkEpilogue, type EpilogueAttrs, type ProductInputs } from "../epilogue.js";
import { asIndices, indexSelect } from "../indexing.js";
import { linear } from "../matmul.js";
import { flatten, narrow, reshape } from "../view.js";
import { expandPanels } from "./expansion.js";
import { type BlockLayout, PANEL_ROWS, panelsShape } from "./layout.js";

/** What the bytes of a stored matrix mean. It is plain data, and equal for weights of one format and shape. */
export interface MatrixForm {
  readonly rows: number;
  readonly depth: number;
  /** Without it the data is [rows, depth] in float32, float16 or bfloat16. With it, it is uint32 panels. */
  readonly layout?: BlockLayout;
}

/** A matrix of [rows, depth], as a linear layer's weight is [out, in]. */
export interface StoredMatrix extends MatrixForm {
  readonly data: Value;
}

export interface StoredProductAttrs extends MatrixForm, EpilogueAttrs {
  /** The input must keep 16 bits. Otherwise a kernel may round each 32 of its floats to 8 bits, as llama.cpp does. */
  readonly precise?: boolean;
}

/** Float32 [..., depth] times the transpose of a stored matrix, then the epilogue. */
export const storedLinearOp: Op<ProductInputs, StoredProductAttrs> = {
  name: "storedLinear",
  infer(inputs, attrs) {
    const [x, data] = inputs;
    const { rows, depth } = attrs;
    checkData("storedLinear", data, attrs);
    if (x.dtype !== "float32") fail("DTYPE", `storedLinear: the input must be float32, not ${x.dtype}`);
    if (x.shape.at(-1) !== depth) fail("SHAPE", `storedLinear: inner sizes differ: ${x} @ [${depth}, ${rows}]`);
    const shape = [...x.shape.slice(0, -1), rows];
    checkEpilogue("storedLinear", inputs, attrs, shape, rows);
    return { dtype: "float32", shape };
  },
  expand: ([x, data, , bias], form) => linear(x, floatsOf({ ...form, data }), bias),
  flops: (_, [output], { depth }) => 2 * output.numel * depth,
};

/** The rows of panels that `ids` name, as float32. A negative one counts from the end if `wraps`. */
export const storedRowsOp: Op<
  readonly [panels: Value, ids: Value],
  Required<MatrixForm> & { readonly wraps: boolean }
> = {
  name: "storedRows",
  infer([data, ids], form) {
    checkData("storedRows", data, form);
    return { dtype: "float32", shape: [...ids.shape, form.depth] };
  },
  expand([data, ids], { rows, depth, layout, wraps }) {
    const { backend } = data;
    // This lookup refuses a row that only the last panel's filling has.
    const checked = indexSelect(positions(backend, rows), 0, flatten(ids), { wraps });
    const panels = expandPanels(indexSelect(data, 0, bitwiseRightShift(checked, 2)), layout, depth);
    const firsts = arange(backend, "int32", 0, PANEL_ROWS * ids.numel, PANEL_ROWS);
    const chosen = indexSelect(flatten(panels, 0, 1), 0, add(firsts, bitwiseAnd(checked, PANEL_ROWS - 1)));
    return reshape(chosen, [...ids.shape, depth]);
  },
};

/** `x @ weight.T + bias`, in float32. */
export function storedLinear(x: Value, weight: StoredMatrix, bias?: Value, precise = false): Value {
  const { data, rows, depth, layout } = weight;
  return apply(storedLinearOp, [x, data, undefined, bias], { rows, depth, layout, precise });
}

/** The rows that `ids` name, as float32 [...ids.shape, depth]. */
export function storedRows({ data, rows, depth, layout }: StoredMatrix, ids: Value, wraps = false): Value {
  if (!layout) return cast(indexSelect(data, 0, ids, { wraps }), "float32");
  return apply(storedRowsOp, [data, asIndices("storedRows", ids)], { rows, depth, layout, wraps });
}

/** The whole matrix, as float32. */
export function floatsOf({ data, rows, depth, layout }: StoredMatrix): Value {
  return layout ? narrow(flatten(expandPanels(data, layout, depth), 0, 1), 0, 0, rows) : cast(data, "float32");
}

function checkData(who: string, data: Value, { rows, depth, layout }: MatrixForm): void {
  const shape = layout ? panelsShape(layout, rows, depth) : [rows, depth];
  const isReadable = layout ? data.dtype === "uint32" : isFloat(data.dtype) && data.dtype !== "float64";
  if (isReadable && sameShape(data.shape, shape)) return;
  fail("SHAPE", `${who}: the weight must be ${layout ? "uint32" : "floats of "}${formatShape(shape)}, not ${data}`);
}
