// Floats times weights of a few bits, which have a scale for each block of a column, as in com.microsoft's MatMulNBits.

import { apply } from "../../core/apply.js";
import { checkChoice, checkInteger } from "../../core/arguments.js";
import { isFloat } from "../../core/dtype.js";
import { fail } from "../../core/errors.js";
import type { Op } from "../../core/op.js";
import { range } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { mul, sub } from "../arithmetic.js";
import { bitwiseAnd, bitwiseRightShift } from "../compare.js";
import { cast } from "../copy.js";
import { checkPerChannel } from "../epilogue.js";
import { linear } from "../matmul.js";
import { constant } from "../transfer.js";
import { flatten, narrow, reshape, unsqueeze } from "../view.js";

export interface BlockFormat {
  readonly depth: number;
  readonly columns: number;
  readonly bits: number;
  readonly blockSize: number;
}

/**
 * Each column's codes are packed from the low bits up, and padded to whole blocks. Zero points are packed likewise, or
 * are floats; if absent, they are the middle code.
 */
export type BlockwiseInputs = readonly [x: Value, codes: Value, scales: Value, zeros?: Value, bias?: Value];

export const blockwiseMatmulOp: Op<BlockwiseInputs, BlockFormat> = {
  name: "blockwiseMatmul",
  infer([x, codes, scales, zeros, bias], format) {
    const { depth, columns, bits, blockSize } = format;
    const blocks = blockCount(format);
    if (x.shape.at(-1) !== depth) fail("SHAPE", `blockwiseMatmul: inner sizes differ: ${x} @ [${depth}, ${columns}]`);
    checkPart("codes", codes, "uint8", (columns * blocks * blockSize * bits) / 8);
    checkPart("scales", scales, x.dtype, columns * blocks);
    if (zeros && isFloat(zeros.dtype)) checkPart("zero points", zeros, x.dtype, columns * blocks);
    else if (zeros) checkPart("zero points", zeros, "uint8", columns * Math.ceil((blocks * bits) / 8));
    if (bias) checkPart("biases", bias, x.dtype, columns);
    checkPerChannel("blockwiseMatmul", "bias", bias, columns);
    return { dtype: x.dtype, shape: [...x.shape.slice(0, -1), columns] };
  },
  expand([x, codes, scales, zeros, bias], format) {
    const { depth, columns, bits, blockSize } = format;
    const blocks = blockCount(format);
    const unpacked = (packed: Value): Value => cast(unpack(reshape(packed, [columns, -1]), bits), x.dtype);
    const perBlock = (numbers: Value): Value => reshape(numbers, [columns, blocks, 1]);
    const zero = zeros && perBlock(isFloat(zeros.dtype) ? zeros : narrow(unpacked(zeros), 1, 0, blocks));
    const centred = sub(reshape(unpacked(codes), [columns, blocks, blockSize]), zero ?? 2 ** (bits - 1));
    return linear(x, narrow(flatten(mul(centred, perBlock(scales)), 1), 1, 0, depth), bias);
  },
  flops: (_, [output], { depth }) => 2 * output.numel * depth,
};

export function blockwiseMatmul(inputs: BlockwiseInputs, format: BlockFormat): Value {
  checkInteger("blockwiseMatmul", "the depth", format.depth, 1);
  checkInteger("blockwiseMatmul", "the number of columns", format.columns, 1);
  checkChoice("blockwiseMatmul", "bits", format.bits, [2, 4, 8]);
  checkBlockSize("blockwiseMatmul", format.blockSize);
  const [x, codes, scales, zeros, bias] = inputs;
  if (!isFloat(x.dtype)) fail("DTYPE", `blockwiseMatmul: the input must be floats, not ${x.dtype}`);
  const widened = (value?: Value): Value | undefined =>
    value && isFloat(value.dtype) ? cast(value, "float32") : value;
  const operands = [cast(x, "float32"), codes, cast(scales, "float32"), widened(zeros), widened(bias)] as const;
  return cast(apply(blockwiseMatmulOp, operands, format), x.dtype);
}

export function checkBlockSize(who: string, blockSize: unknown): number {
  return checkChoice(who, "the block size", blockSize, [16, 32, 64, 128, 256, 512, 1024]);
}

export function blockCount({ depth, blockSize }: BlockFormat): number {
  return Math.ceil(depth / blockSize);
}

/** The fields of `bits` in each byte, lowest first, along the last dimension. */
export function unpack(bytes: Value, bits: number): Value {
  const places = range(8 / bits).map((field) => field * bits);
  const shifted = bitwiseRightShift(unsqueeze(bytes, -1), constant(bytes.backend, "uint8", [places.length], places));
  return flatten(bitwiseAnd(shifted, 2 ** bits - 1), -2);
}

function checkPart(name: string, part: Value, dtype: string, count: number): void {
  if (part.dtype !== dtype) fail("DTYPE", `blockwiseMatmul: the ${name} must be ${dtype}, not ${part.dtype}`);
  if (part.numel !== count) fail("SHAPE", `blockwiseMatmul: the ${name} must have ${count} elements, not ${part}`);
}
