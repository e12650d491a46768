import { isFloat } from "../../core/dtype.js";
import { fail } from "../../core/errors.js";
import { formatShape, sameShape } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { cast } from "../copy.js";
import { flatten, narrow } from "../view.js";
import { expandPanels } from "./expansion.js";
import { type BlockLayout, panelsShape } from "./layout.js";

/** What the bytes of a stored matrix mean. It is plain data, and equal for weights of one format and shape. */
export interface MatrixForm {
  readonly rows: number;
  readonly depth: number;
  /** Without it the data is [rows, depth] in float32, float16 or bfloat16. With it, it is uint32 panels. */
  readonly layout?: BlockLayout;
}

/** The whole matrix, as float32. */
export function expandMatrix(data: Value, { rows, depth, layout }: MatrixForm): Value {
  return layout ? narrow(flatten(expandPanels(data, layout, depth), 0, 1), 0, 0, rows) : cast(data, "float32");
}

export function checkData(who: string, data: Value, { rows, depth, layout }: MatrixForm): void {
  const shape = layout ? panelsShape(layout, rows, depth) : [rows, depth];
  const isReadable = layout ? data.dtype === "uint32" : isFloat(data.dtype) && data.dtype !== "float64";
  if (isReadable && sameShape(data.shape, shape)) return;
  fail("SHAPE", `${who}: the weight must be ${layout ? "uint32" : "floats of "}${formatShape(shape)}, not ${data}`);
}
