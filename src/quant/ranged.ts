// The range-based ops of TensorFlow and uTensor, for users.

import { describe, fail } from "../core/errors.js";
import { framed } from "../core/frame.js";
import { withoutGradients } from "../core/mode.js";
import type { Value } from "../core/value.js";
import {
  addRanged,
  dequantizeRanged,
  matmulRanged,
  quantizeRanged,
  type Ranged,
  reluRanged,
  requantizeRanged,
  usedRange,
} from "../ops/quantized/ranged.js";
import { scalar } from "../ops/transfer.js";
import { Tensor, unwrap, wrap } from "../tensor.js";

/** The ends of a range, as float32 scalars. */
export interface QuantizationRange {
  readonly min: Tensor;
  readonly max: Tensor;
}

/** Codes, uint8 or int32, that stand for evenly spaced points from `min` to `max`. */
export interface QuantizedTensor extends QuantizationRange {
  readonly codes: Tensor;
}

/** An end of a range: a number, or a tensor with one element. */
export type Bound = Tensor | number;

/** A `QuantizedTensor`, or the same with numbers for its range. */
export interface QuantizedOperand {
  readonly codes: Tensor;
  readonly min: Bound;
  readonly max: Bound;
}

function tensorOf(who: string, name: string, given: unknown): Value {
  if (given instanceof Tensor) return unwrap(given);
  return fail("ARGUMENT", `${who}: ${name} must be a tensor, not ${describe(given)}`);
}

function boundOf(who: string, name: string, bound: Bound, { backend }: Value): Value {
  return typeof bound === "number" ? scalar(backend, "float32", bound) : tensorOf(who, name, bound);
}

function rangedOf(who: string, operand: QuantizedOperand): Ranged {
  if (operand?.codes === undefined) fail("ARGUMENT", `${who}: expected { codes, min, max }, not ${describe(operand)}`);
  const codes = tensorOf(who, "codes", operand.codes);
  return [codes, boundOf(who, "min", operand.min, codes), boundOf(who, "max", operand.max, codes)];
}

function tensorsOf(compute: () => readonly Value[]): Tensor[] {
  return framed(() => withoutGradients(compute).map((value) => wrap(value)));
}

function quantizedOf(compute: () => Ranged): QuantizedTensor {
  const [codes, min, max] = tensorsOf(compute);
  return { codes, min, max };
}

/** Quantizes float32 to uint8. The range is first widened to hold 0, and to be at least 0.01 wide. */
export function quantizeV2(x: Tensor, min: Bound, max: Bound): QuantizedTensor {
  const who = "quantizeV2";
  return quantizedOf(() => {
    const floats = tensorOf(who, "the input", x);
    return quantizeRanged(floats, boundOf(who, "min", min, floats), boundOf(who, "max", max, floats));
  });
}

/** The float32 numbers that uint8 or int32 codes stand for. */
export function dequantize(x: QuantizedOperand): Tensor {
  return tensorsOf(() => [dequantizeRanged(rangedOf("dequantize", x))])[0];
}

/** The exact product of uint8 matrices, in int32 codes. Shapes follow `matmul`. */
export function quantizedMatmul(a: QuantizedOperand, b: QuantizedOperand): QuantizedTensor {
  return quantizedOf(() => matmulRanged(rangedOf("quantizedMatmul", a), rangedOf("quantizedMatmul", b)));
}

/** The part of their range that int32 codes use, widened down to 0 if need be. */
export function requantizationRange(x: QuantizedOperand): QuantizationRange {
  const [min, max] = tensorsOf(() => usedRange(rangedOf("requantizationRange", x)));
  return { min, max };
}

/** Turns int32 codes into uint8 codes over a new range, whose `min` is at most 0. */
export function requantize(x: QuantizedOperand, min: Bound, max: Bound): QuantizedTensor {
  const who = "requantize";
  return quantizedOf(() => {
    const ranged = rangedOf(who, x);
    return requantizeRanged(ranged, boundOf(who, "min", min, ranged[0]), boundOf(who, "max", max, ranged[0]));
  });
}

/** Raises the uint8 codes of negative numbers to that of 0. The range stays. */
export function quantizedRelu(x: QuantizedOperand): QuantizedTensor {
  return quantizedOf(() => reluRanged(rangedOf("quantizedRelu", x)));
}

/** The sum of uint8 codes, broadcast, in int32 codes. */
export function quantizedAdd(a: QuantizedOperand, b: QuantizedOperand): QuantizedTensor {
  return quantizedOf(() => addRanged(rangedOf("quantizedAdd", a), rangedOf("quantizedAdd", b)));
}
