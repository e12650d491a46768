// Rounds float weights to panels of Q8_0 or Q4_0, with the very arithmetic of ggml's reference.

import { apply } from "../../core/apply.js";
import type { Op } from "../../core/op.js";
import { range } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { add, clamp, div, minimum, mul, reciprocal } from "../arithmetic.js";
import { bitwiseLeftShift, bitwiseOr, eq, where } from "../compare.js";
import { cast } from "../copy.js";
import { positions } from "../create.js";
import { gather, indexSelect } from "../indexing.js";
import { cat, padConstant } from "../join.js";
import { argmax } from "../reduce.js";
import { abs, sign, trunc } from "../unary.js";
import { bitcast, flatten, permute, reshape, select } from "../view.js";
import { type BlockLayout, PANEL_ROWS, panelsShape, UNIT_CODES } from "./layout.js";

/** The float32 just under a half: a sum with it that is cut gives the nearest integer, with ties away from zero. */
const NEARLY_HALF = 0.49999997;

/** [rows, depth] floats, whose depth is a multiple of 32, as panels in the layout of Q8_0 or Q4_0. */
export const quantizeRowsOp: Op<[Value], BlockLayout> = {
  name: "quantizeRows",
  infer: ([{ shape }], layout) => ({ dtype: "uint32", shape: panelsShape(layout, shape[0], shape[1]) }),
  expand([floats], { bits }) {
    const [rows, depth] = floats.shape;
    const [panels, units] = [Math.ceil(rows / PANEL_ROWS), depth / UNIT_CODES];
    const filled = indexSelect(floats, 0, minimum(positions(floats.backend, panels * PANEL_ROWS), rows - 1));
    const blocks = reshape(cast(filled, "float32"), [panels, PANEL_ROWS, units, UNIT_CODES]);
    const peaks = gather(blocks, 3, argmax(abs(blocks), 3, true));
    const scales = bits === 8 ? div(abs(peaks), 127) : div(peaks, -8);
    const steps = mul(blocks, where(eq(scales, 0), 0, reciprocal(scales)));
    const codes = bits === 8 ? add(trunc(add(steps, mul(sign(steps), NEARLY_HALF))), 128) : add(steps, 8.5);

    const halves = permute(bitcast(cast(scales, "float16"), "uint16"), [0, 2, 1, 3]);
    const header = joinFields(reshape(halves, [panels, -1, 2]), 16);
    const quads = reshape(clamp(codes, 0, 2 ** bits - 1), [panels, PANEL_ROWS, units, 8 / bits, bits, 4]);
    const entries = joinFields(flatten(permute(quads, [0, 2, 4, 1, 5, 3]), 4), bits);
    return cat([padConstant(header, [0, 0], [0, 2 * (units % 2)]), flatten(entries, 1)], 1);
  },
};

export function quantizeRows(floats: Value, layout: BlockLayout): Value {
  return apply(quantizeRowsOp, [floats], layout);
}

/** The last dimension as the fields of one word, lowest first. */
function joinFields(fields: Value, bits: number): Value {
  const words = cast(fields, "uint32");
  return range(32 / bits)
    .map((field) => bitwiseLeftShift(select(words, -1, field), field * bits))
    .reduce((low, high) => bitwiseOr(low, high));
}
