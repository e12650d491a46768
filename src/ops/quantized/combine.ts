// Sums and means that take 8-bit codes to 8-bit codes, with one scale for each tensor.

import { apply } from "../../core/apply.js";
import { channelsLastStrides } from "../../core/layout.js";
import type { Op } from "../../core/op.js";
import { broadcastShapes, sameShape } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { add, div, mul } from "../arithmetic.js";
import { cast } from "../copy.js";
import { avgPoolOp } from "../pool.js";
import type { PoolGeometry } from "../pool-geometry.js";
import {
  type CodeRange,
  checkPerTensor,
  checkZeroPoint,
  dequantize,
  type Encoding,
  encodeQuotient,
  type Quantized,
  specLike,
} from "./convert.js";

/** A ratio is the operand's scale over the result's. */
type Operand = readonly [codes: Value, ratio: Value, zero: Value | undefined];

export type CodeSumInputs = readonly [...Operand, ...Operand, outputZero: Value | undefined];

export const quantizedAddOp: Op<CodeSumInputs, CodeRange> = {
  name: "quantizedAdd",
  infer([a, , , b], { dtype }) {
    const shape = broadcastShapes("quantizedAdd", a.shape, b.shape);
    const model = [a, b].find((operand) => sameShape(operand.shape, shape));
    return model ? specLike(model, dtype) : { dtype, shape };
  },
  expand: ([a, aRatio, aZero, b, bRatio, bZero, outputZero], range) =>
    encodeQuotient(add(quotientOf([a, aRatio, aZero]), quotientOf([b, bRatio, bZero])), outputZero, range),
};

export interface MeanWindows extends PoolGeometry {
  readonly countIncludePad: boolean;
}

/** The result is channels-last. */
export const quantizedAvgPoolOp: Op<readonly [...Operand, outputZero: Value | undefined], MeanWindows & CodeRange> = {
  name: "quantizedAvgPool",
  infer([x], { size, dtype }) {
    const shape = [...x.shape.slice(0, 2), ...size];
    return { dtype, shape, strides: channelsLastStrides(shape) };
  },
  expand: ([x, ratio, zero, outputZero], attrs) =>
    encodeQuotient(apply(avgPoolOp, [quotientOf([x, ratio, zero])], attrs), outputZero, attrs),
};

export function quantizedAdd(a: Quantized, b: Quantized, output: Encoding): Value {
  const operands = [...operandOf("quantizedAdd", a, output), ...operandOf("quantizedAdd", b, output)] as const;
  return apply(quantizedAddOp, [...operands, output.zero], output.range);
}

/** The same numbers in other codes. It is a sum whose second term has no weight. */
export function requantize(x: Quantized, output: Encoding): Value {
  return quantizedAdd(x, { ...x, scale: mul(x.scale, 0) }, output);
}

export function quantizedAvgPool(x: Quantized, windows: MeanWindows, output: Encoding): Value {
  const operand = operandOf("quantizedAvgPool", x, output);
  return apply(quantizedAvgPoolOp, [...operand, output.zero], { ...windows, ...output.range });
}

function operandOf(who: string, { codes, scale, zero }: Quantized, output: Encoding): Operand {
  checkPerTensor(who, scale, zero, output.scale, output.zero);
  checkZeroPoint(who, codes.dtype, zero);
  checkZeroPoint(who, output.range.dtype, output.zero);
  return [codes, div(cast(scale, "float32"), cast(output.scale, "float32")), zero];
}

function quotientOf([codes, scale, zero]: Operand): Value {
  return dequantize({ codes, scale, zero });
}
