// Weights of a few bits with a scale for each block of a row, as com.microsoft's MatMulNBits and GatherBlockQuantized
// hold them. They are repacked into a stored matrix, as GGUF's blocks are.

import { apply } from "../../core/apply.js";
import { checkChoice, checkInteger } from "../../core/arguments.js";
import { isFloat } from "../../core/dtype.js";
import { fail } from "../../core/errors.js";
import { bytesOf, type NumberArray } from "../../core/host-array.js";
import type { Op } from "../../core/op.js";
import type { Value } from "../../core/value.js";
import { mul } from "../arithmetic.js";
import { cast } from "../copy.js";
import { type BlockLayout, panelsShape } from "../stored/layout.js";
import type { StoredMatrix } from "../stored/matrix.js";
import { PanelPacker } from "../stored/panel-packer.js";
import { bitcast, flatten } from "../view.js";

export interface BlockFormat {
  readonly depth: number;
  readonly columns: number;
  readonly bits: number;
  readonly blockSize: number;
  /** Codes and zero points had a 4-bit type, and so are loaded one to a byte. Absent zero points are then 0. */
  readonly isUnpacked?: boolean;
}

/**
 * Each column's codes are packed from the low bits up. Zero points are packed likewise, or are floats; if absent, they
 * are the middle code.
 */
export type BlockwiseParts = readonly [codes: Value, scales: Value, zeros?: Value];

interface Repacking extends BlockFormat {
  readonly layout: BlockLayout;
}

/** Floats come as their bits. The third input is the zero points, or the minimums if the layout has those. */
const repackOp: Op<BlockwiseParts, Repacking> = {
  name: "repackBlocks",
  infer: (_, { layout, columns, depth }) => ({ dtype: "uint32", shape: panelsShape(layout, columns, depth) }),
  borrowsMemory: true,
  host([codes, scales, third], [panels], format) {
    const { columns, depth, bits, layout } = format;
    const packer = new PanelPacker(layout, depth);
    const blocks = blockCount(format);
    const width = format.isUnpacked ? 8 : bits;
    const mask = 2 ** bits - 1;
    // Flipping the top bit makes signed codes unsigned, and moves them and their zero points alike.
    const flip = codes.dtype === "int8" ? 2 ** (bits - 1) : 0;
    const rowOf = ({ data }: typeof codes, row: number): NumberArray =>
      (data as NumberArray).subarray((row * data.length) / columns, ((row + 1) * data.length) / columns);
    packer.pack(bytesOf(panels.data), columns, (row) => {
      spreadFields(bytesOf(rowOf(codes, row)), width, mask, flip, packer.quads);
      packer.scales.set(rowOf(scales, row));
      if (!third) return;
      const entries = rowOf(third, row);
      if (layout.hasMinimums) packer.minimums.set(entries);
      else
        for (let i = 0; i < blocks; i++)
          packer.zeros[i] = ((entries[(i * width) >> 3] >> ((i * width) & 7)) & mask) ^ flip;
    });
  },
};

/** Moves fields of `width` bits to a byte each. */
function spreadFields(fields: Uint8Array, width: number, mask: number, flip: number, quads: Int32Array): void {
  const [masks, flips] = [Math.imul(mask, 0x01010101), Math.imul(flip, 0x01010101)];
  const step = width / 2;
  for (let at = 0, quad = 0; at < fields.length; at += step) {
    let word = fields[at];
    if (width === 8) word |= (fields[at + 1] << 8) | (fields[at + 2] << 16) | (fields[at + 3] << 24);
    else if (width === 4) word |= (word << 4) | (fields[at + 1] << 16) | (fields[at + 1] << 20);
    else word |= (word << 6) | (word << 12) | (word << 18);
    quads[quad++] = (word & masks) ^ flips;
  }
}

/** Checks the parts of a weight against its format. A product's codes must be padded to whole blocks. */
export function checkBlockwise(who: string, [codes, scales, zeros]: BlockwiseParts, format: BlockFormat): void {
  const { depth, columns, bits, blockSize } = format;
  checkInteger(who, "the depth", depth, 1);
  checkInteger(who, "the number of columns", columns, 1);
  checkChoice(who, "bits", bits, [2, 4, 8]);
  checkBlockSize(who, blockSize);
  const checkPart = (name: string, part: Value, dtype: string, count: number): void => {
    if ((isFloat(part.dtype) ? "floats" : part.dtype) !== dtype) {
      fail("DTYPE", `${who}: the ${name} must be ${dtype}, not ${part.dtype}`);
    }
    if (part.numel !== count) fail("SHAPE", `${who}: the ${name} must have ${count} elements, not ${part}`);
  };
  const blocks = blockCount(format);
  checkPart("codes", codes, "uint8", (columns * blocks * blockSize * bits) / 8);
  checkPart("scales", scales, "floats", columns * blocks);
  if (zeros && isFloat(zeros.dtype)) checkPart("zero points", zeros, "floats", columns * blocks);
  else if (zeros) checkPart("zero points", zeros, "uint8", columns * Math.ceil((blocks * bits) / 8));
}

/** The weight as a matrix of [columns, depth]. Only zero points that are floats lose anything: one rounding. */
export function repackBlockwise([codes, scales, zeros]: BlockwiseParts, format: BlockFormat): StoredMatrix {
  const { depth, columns, blockSize } = format;
  const bits = format.bits as BlockLayout["bits"];
  const hasMinimums = zeros !== undefined && isFloat(zeros.dtype);
  const scaleType = scales.dtype === "float16" && !hasMinimums ? "float16" : "float32";
  const absentZero = format.isUnpacked && codes.dtype === "uint8" ? 0 : 2 ** (bits - 1);
  const zero = hasMinimums ? 0 : zeros ? "stored" : absentZero;
  const layout: BlockLayout = { bits, blockSize, scaleType, zero, hasMinimums };
  const floats = (part: Value): Value => flatten(cast(part, scaleType));
  const bitsOf = (part: Value): Value => bitcast(part, scaleType === "float16" ? "uint16" : "int32");
  const third = hasMinimums ? bitsOf(mul(floats(scales), floats(zeros))) : zeros;
  const data = apply(repackOp, [codes, bitsOf(floats(scales)), third], { ...format, layout });
  return { rows: columns, depth, layout, data };
}

export function checkBlockSize(who: string, blockSize: unknown): number {
  return checkChoice(who, "the block size", blockSize, [16, 32, 64, 128, 256, 512, 1024]);
}

export function blockCount({ depth, blockSize }: BlockFormat): number {
  return Math.ceil(depth / blockSize);
}
