// Matrix products and convolutions end alike: activation(product * scale + bias + residual). The scale and the bias
// have one element for each output column or channel. Layers supply the bias; graph rewrites supply the rest, after
// autograd has run, so gradient rules know only of the bias.

import { fail } from "../core/errors.js";
import { broadcastShapes, formatShape, type Shape, sameShape } from "../core/shape.js";
import type { Value } from "../core/value.js";

/** A clamp covers relu and relu6. */
export type Activation =
  | { readonly kind: "clamp"; readonly low: number; readonly high: number }
  | { readonly kind: "gelu" | "geluTanh" | "silu" | "sigmoid" | "tanh" | "hardswish" };

export interface EpilogueAttrs {
  readonly activation?: Activation;
}

/** The two factors, then the epilogue's operands. The residual broadcasts to the result. */
export type ProductInputs = readonly [a: Value, b: Value, scale?: Value, bias?: Value, residual?: Value];

export function checkFactorTypes(who: string, a: Value, b: Value): void {
  if (a.dtype !== b.dtype) fail("DTYPE", `${who}: dtypes differ: ${a.dtype} and ${b.dtype}; convert one with to()`);
  if (a.dtype === "bool") fail("DTYPE", `${who}: not supported for bool`);
}

export function checkPerChannel(who: string, name: string, operand: Value | undefined, channels: number): void {
  if (operand && (operand.rank !== 1 || operand.shape[0] !== channels)) {
    fail("SHAPE", `${who}: the ${name} must have shape [${channels}], not ${formatShape(operand.shape)}`);
  }
}

/** Checks the epilogue of a product that has `shape`. Only float32 products have one. */
export function checkEpilogue(
  who: string,
  [a, , scale, bias, residual]: ProductInputs,
  { activation }: EpilogueAttrs,
  shape: Shape,
  channels: number,
): void {
  if (!scale && !bias && !residual && !activation) return;
  for (const operand of [a, scale, bias, residual]) {
    if (operand && operand.dtype !== "float32") fail("DTYPE", `${who}: an epilogue is float32, not ${operand.dtype}`);
  }
  checkPerChannel(who, "scale", scale, channels);
  checkPerChannel(who, "bias", bias, channels);
  if (residual && !sameShape(broadcastShapes(who, shape, residual.shape), shape)) {
    fail("SHAPE", `${who}: a residual of ${formatShape(residual.shape)} does not fit ${formatShape(shape)}`);
  }
}
