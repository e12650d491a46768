// A weight that stays in the width in which it was stored, and the two ops that read one: a product and a row lookup.

import { apply } from "../../core/apply.js";
import type { Op } from "../../core/op.js";
import type { Value } from "../../core/value.js";
import { add } from "../arithmetic.js";
import { bitwiseAnd, bitwiseRightShift } from "../compare.js";
import { cast } from "../copy.js";
import { arange, positions } from "../create.js";
import { asIndices, indexSelect } from "../indexing.js";
import { storedLinearOp } from "../matmul.js";
import { flatten, reshape } from "../view.js";
import { expandPanels } from "./expansion.js";
import { checkData, expandMatrix, type MatrixForm } from "./form.js";
import { PANEL_ROWS } from "./layout.js";

export { storedLinearOp };

/** A matrix of [rows, depth], as a linear layer's weight is [out, in]. */
export interface StoredMatrix extends MatrixForm {
  readonly data: Value;
}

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
export function floatsOf(matrix: StoredMatrix): Value {
  return expandMatrix(matrix.data, matrix);
}
