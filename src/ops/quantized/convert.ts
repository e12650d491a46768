// Affine quantization: an integer code stands for (code - zero) * scale.

import { apply, applyAll } from "../../core/apply.js";
import { type DType, integerRange, isInteger } from "../../core/dtype.js";
import { fail } from "../../core/errors.js";
import { stridesLike } from "../../core/layout.js";
import type { Op } from "../../core/op.js";
import type { Spec, Value } from "../../core/value.js";
import { add, clamp, div, mul, sub } from "../arithmetic.js";
import { cast } from "../copy.js";
import { round } from "../unary.js";

/** A scale, and a zero point that is 0 if absent. Both broadcast against the codes. */
export interface Quantization {
  readonly scale: Value;
  readonly zero?: Value;
}

export interface Quantized extends Quantization {
  readonly codes: Value;
}

/** The codes that a result may take. Narrower bounds than those of `dtype` hold a clamp, or a 4-bit type. */
export interface CodeRange {
  readonly dtype: DType;
  readonly least: number;
  readonly most: number;
}

/** How a result is to be quantized. */
export interface Encoding extends Quantization {
  readonly range: CodeRange;
}

export type ConversionInputs = readonly [x: Value, scale: Value, zero?: Value];

export function fullRange(dtype: DType): CodeRange {
  const [least, most] = integerRange(dtype).map(Number);
  return { dtype, least, most };
}

export function isByte(dtype: DType): boolean {
  return dtype === "int8" || dtype === "uint8";
}

/** The result lies in memory as the input does. Halves round to even. */
export const quantizeOp: Op<ConversionInputs, CodeRange> = {
  name: "quantize",
  infer([x, , zero], { dtype }) {
    checkZeroPoint("quantize", dtype, zero);
    return specLike(x, dtype);
  },
  expand: ([x, scale, zero], range) => encodeQuotient(div(x, scale), zero, range),
};

/** The result has the dtype of the scale. */
export const dequantizeOp: Op<ConversionInputs, undefined> = {
  name: "dequantize",
  infer([codes, scale, zero]) {
    checkZeroPoint("dequantize", codes.dtype, zero);
    return specLike(codes, scale.dtype);
  },
  expand: ([codes, scale, zero]) => cast(mul(cast(centred(codes, zero), "float32"), scale), scale.dtype),
};

/** Gives uint8 codes, and the scale and zero point that cover the input and 0. If that is only 0, the scale is 1. */
export const quantizeDynamicOp: Op<readonly [Value], undefined> = {
  name: "quantizeDynamic",
  infer([x]) {
    if (x.dtype !== "float32") fail("DTYPE", `quantizeDynamic: the input must be float32, not ${x.dtype}`);
    return [specLike(x, "uint8"), { dtype: "float32", shape: [] }, { dtype: "uint8", shape: [] }];
  },
};

export function quantize(x: Value, { scale, zero, range }: Encoding): Value {
  return apply(quantizeOp, [x, scale, zero], range);
}

export function dequantize({ codes, scale, zero }: Quantized): Value {
  return apply(dequantizeOp, [codes, scale, zero], undefined);
}

export function quantizeDynamic(x: Value): Required<Quantized> {
  const [codes, scale, zero] = applyAll(quantizeDynamicOp, [x], undefined);
  return { codes, scale, zero };
}

/** The codes of numbers that are already divided by their scale. */
export function encodeQuotient(quotient: Value, zero: Value | undefined, { dtype, least, most }: CodeRange): Value {
  const whole = cast(round(quotient), "float32");
  return cast(clamp(zero ? add(whole, cast(zero, "float32")) : whole, least, most), dtype);
}

/** `codes - zero`, in int32. */
export function centred(codes: Value, zero: Value | undefined): Value {
  return zero ? sub(cast(codes, "int32"), cast(zero, "int32")) : cast(codes, "int32");
}

export function checkZeroPoint(who: string, dtype: DType, zero: Value | undefined): void {
  if (!isInteger(dtype)) fail("DTYPE", `${who}: codes are integers, not ${dtype}`);
  if (zero && zero.dtype !== dtype) fail("DTYPE", `${who}: the codes are ${dtype}, but their zero point ${zero.dtype}`);
}

/** Refuses a scale or a zero point that is not one number for the whole tensor. */
export function checkPerTensor(who: string, ...parameters: readonly (Value | undefined)[]): void {
  const several = parameters.find((parameter) => parameter && parameter.numel !== 1);
  if (several) fail("SHAPE", `${who}: expected one scale and one zero point for the whole tensor, not ${several}`);
}

export function specLike(x: Value, dtype: DType): Spec {
  return { dtype, shape: x.shape, strides: stridesLike(x) };
}
