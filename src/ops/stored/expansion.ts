// Panels as floats, by ordinary ops: what layout.ts describes, written as code. A device with no kernel runs this.

import { range } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { add, mul, sub } from "../arithmetic.js";
import { bitwiseAnd, bitwiseRightShift } from "../compare.js";
import { cast } from "../copy.js";
import { indexSelect } from "../indexing.js";
import { constant } from "../transfer.js";
import { bitcast, flatten, narrow, permute, reshape, unsqueeze } from "../view.js";
import { type BlockLayout, LEVELS, PANEL_ROWS, planesOf, sectionsOf } from "./layout.js";

/** The fields of `bits` in each unsigned integer of `width` bits, lowest first, along the last dimension. */
export function fieldsOf(integers: Value, bits: number, width = 8): Value {
  const places = range(width / bits).map((field) => field * bits);
  const shifts = constant(integers.backend, integers.dtype, [places.length], places);
  return flatten(bitwiseAnd(bitwiseRightShift(unsqueeze(integers, -1), shifts), 2 ** bits - 1), -2);
}

/** [panels, words] as float32 [panels, PANEL_ROWS, depth]. */
export function expandPanels(panels: Value, layout: BlockLayout, depth: number): Value {
  const { zero, hasMinimums, factors, scaleType } = layout;
  const sections = sectionsOf(layout, depth);
  const { blocks, units } = sections;
  const count = panels.shape[0];
  const parts = factors ? layout.blockSize / factors.size : 1;

  const words = (start: number, length: number): Value => narrow(panels, 1, start / 4, length);
  // Everything broadcasts to [panels, PANEL_ROWS, blocks, parts of a block, weights of a part].
  const byRow = (entries: Value, each: number): Value =>
    permute(reshape(cast(entries, "float32"), [count, blocks, each, 1, PANEL_ROWS]), [0, 4, 1, 2, 3]);
  const bytesAt = (start: number, each: number): Value => cast(fieldsOf(words(start, blocks * each), 8, 32), "uint8");
  const floatsAt = (start: number): Value => {
    const isHalf = scaleType === "float16";
    const bits = isHalf ? cast(fieldsOf(words(start, 2 * blocks), 16, 32), "uint16") : words(start, 4 * blocks);
    return byRow(bitcast(bits, scaleType), 1);
  };

  let scale = floatsAt(sections.scales);
  let minimum = hasMinimums ? floatsAt(sections.minimums) : undefined;
  if (factors) {
    const bytes = bytesAt(sections.factors, parts);
    const isShared = factors.as === "nibbles";
    scale = mul(scale, byRow(isShared ? bitwiseAnd(bytes, 15) : bitcast(bytes, "int8"), parts));
    minimum &&= mul(
      minimum,
      byRow(isShared ? bitwiseRightShift(bytes, 4) : bytesAt(sections.minimumFactors, parts), parts),
    );
  }

  const entries = reshape(words(sections.codes, 4 * layout.bits * units), [count, units, layout.bits, PANEL_ROWS]);
  const codes = reshape(codesOf(entries), [count, PANEL_ROWS, blocks, parts, layout.blockSize / parts]);
  const centred =
    zero === "levels"
      ? indexSelect(constant(panels.backend, "float32", [LEVELS.length], LEVELS), 0, cast(codes, "int32"))
      : sub(codes, zero === "stored" ? byRow(bytesAt(sections.zeros, 1), 1) : zero);
  const scaled = mul(scale, centred);
  return narrow(flatten(minimum ? sub(scaled, minimum) : scaled, 2), 2, 0, depth);
}

/** [panels, units, bits, PANEL_ROWS] words as float32 codes, [panels, PANEL_ROWS, units, 8 quads, 4]. */
function codesOf(entries: Value): Value {
  const [count, units, bits] = entries.shape;
  let lowerBits = 0;
  const planes = planesOf(bits).map((width) => {
    const fields = fieldsOf(unsqueeze(narrow(entries, 2, lowerBits, width), -1), width, 32);
    const split = reshape(cast(fields, "float32"), [count, units, width, PANEL_ROWS, 4, 8 / width]);
    const plane = reshape(permute(split, [0, 3, 1, 5, 2, 4]), [count, PANEL_ROWS, units, 8, 4]);
    lowerBits += width;
    return mul(plane, 2 ** (lowerBits - width));
  });
  return planes.reduce((low, high) => add(low, high));
}
