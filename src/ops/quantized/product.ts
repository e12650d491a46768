// Matrix products and convolutions of 8-bit codes. The sums are exact, in int32.

import { apply } from "../../core/apply.js";
import { fail } from "../../core/errors.js";
import type { Inputs, Op } from "../../core/op.js";
import { numel } from "../../core/shape.js";
import type { Spec, Value } from "../../core/value.js";
import { add, div, mul } from "../arithmetic.js";
import { convOp } from "../conv.js";
import { type ConvGeometry, type ConvSettings, resolveGeometry } from "../conv-geometry.js";
import { cast } from "../copy.js";
import { checkPerChannel } from "../epilogue.js";
import { matmul, matmulOp } from "../matmul.js";
import { bitcast, reshape, squeeze, unsqueeze } from "../view.js";
import { type CodeSumInputs, quantizedAddOp } from "./combine.js";
import {
  type CodeRange,
  centred,
  checkPerTensor,
  checkZeroPoint,
  type Encoding,
  encodeQuotient,
  isByte,
} from "./convert.js";

/** One side of a product. A weight's scale and zero point may have an element for each output column or channel. */
export interface Factor {
  readonly codes: Value;
  readonly zero?: Value;
  readonly scale?: Value;
}

/** What follows the sums. Factors without scales give int32, and those with them float32, unless `output` is given. */
export interface Finish {
  /** In int32 it is added to the sums; in float32, after they are scaled. */
  readonly bias?: Value;
  readonly output?: Encoding;
}

/**
 * The result is (sums + bias) * scale + shift, or with a `range` the codes of that. With a `sumRange`, the inputs of a
 * `quantizedAddOp` follow, and those codes stand for the operand that is left out.
 */
export type CodeProductInputs = readonly [
  input: Value,
  weight: Value,
  inputZero?: Value,
  weightZero?: Value,
  bias?: Value,
  scale?: Value,
  shift?: Value,
  outputZero?: Value,
  ...sum: (Value | undefined)[],
];

export interface CodeProductAttrs {
  /** As the float op describes its result, but for the dtype. */
  readonly result: Spec;
  readonly range?: CodeRange;
  readonly sumRange?: CodeRange;
}

export const quantizedMatmulOp: Op<CodeProductInputs, CodeProductAttrs> = {
  name: "quantizedMatmul",
  infer: (_, { result }) => result,
  expand(inputs, attrs) {
    const [a, b, aZero, bZero] = inputs;
    return finishSums(matmul(centred(a, aZero), centred(b, bZero)), inputs, attrs, 0);
  },
  flops: ([a], [output]) => 2 * output.numel * a.shape[a.rank - 1],
};

export const quantizedConvOp: Op<CodeProductInputs, CodeProductAttrs & ConvGeometry> = {
  name: "quantizedConv",
  infer: (_, { result }) => result,
  expand(inputs, attrs) {
    const [x, weight, xZero, weightZero] = inputs;
    const filters = centred(weight, weightZero && along(weightZero, weight.rank - 1));
    return finishSums(apply(convOp, [centred(x, xZero), filters], attrs), inputs, attrs, x.rank - 2);
  },
  flops: ([, weight], [output]) => 2 * output.numel * numel(weight.shape.slice(1)),
};

/** Shapes follow `matmul`. Between uint8 codes, both zero points may be int32 scalars, which can lie outside 0 to 255. */
export function quantizedMatmul(a: Factor, b: Factor, finish: Finish = {}): Value {
  if (b.codes.rank === 1) return squeeze(quantizedMatmul(a, { ...b, codes: unsqueeze(b.codes, 1) }, finish), -1);
  if (a.codes.rank === 1) return squeeze(quantizedMatmul({ ...a, codes: unsqueeze(a.codes, 0) }, b, finish), -2);
  checkFactors("quantizedMatmul", [a, b].every(hasWideZero) ? [] : [a, b]);
  const spec = matmulOp.infer(asOneType(a, b), {}) as Spec;
  return apply(quantizedMatmulOp, ...operands("quantizedMatmul", a, b, finish, spec, spec.shape.length - 1));
}

/** Shapes and settings follow `conv`. Padding counts as the zero point. */
export function quantizedConv(x: Factor, weight: Factor, settings: ConvSettings, finish: Finish = {}): Value {
  if (x.codes.rank < 3 || x.codes.rank !== weight.codes.rank) {
    fail("SHAPE", `quantizedConv: both need the same spatial dimensions: input ${x.codes}, weight ${weight.codes}`);
  }
  const geometry = resolveGeometry("quantizedConv", weight.codes.shape.slice(2), settings);
  checkFactors("quantizedConv", [x, weight]);
  const spec = convOp.infer(asOneType(x, weight), geometry) as Spec;
  const [inputs, attrs] = operands("quantizedConv", x, weight, finish, spec, 1);
  return apply(quantizedConvOp, inputs, { ...geometry, ...attrs });
}

function hasWideZero({ codes, zero }: Factor): boolean {
  return codes.dtype === "uint8" && zero?.dtype === "int32" && zero.numel === 1;
}

function checkFactors(who: string, factors: readonly Factor[]): void {
  for (const { codes, zero } of factors) {
    if (!isByte(codes.dtype)) fail("DTYPE", `${who}: codes must be int8 or uint8, not ${codes.dtype}`);
    checkZeroPoint(who, codes.dtype, zero);
  }
}

/** Operands for the shape rule of the float op. */
function asOneType(a: Factor, b: Factor): [Value, Value] {
  return [a.codes, bitcast(b.codes, a.codes.dtype)];
}

function operands(
  who: string,
  input: Factor,
  weight: Factor,
  { bias, output }: Finish,
  spec: Spec,
  columnDim: number,
): [CodeProductInputs, CodeProductAttrs] {
  const columns = spec.shape[columnDim];
  checkPerTensor(who, input.scale, input.zero, output?.scale, output?.zero);
  if (weight.scale?.numel !== 1) checkPerChannel(who, "weight's scale", weight.scale, columns);
  if (weight.zero?.numel !== 1) checkPerChannel(who, "weight's zero point", weight.zero, columns);
  checkPerChannel(who, "bias", bias, columns);
  if (output) checkZeroPoint(who, output.range.dtype, output.zero);

  let scale = input.scale && weight.scale && mul(cast(input.scale, "float32"), cast(weight.scale, "float32"));
  if (scale && output) scale = div(scale, cast(output.scale, "float32"));
  let shift = scale && bias?.dtype === "float32" ? bias : undefined;
  if (shift && output) shift = div(shift, cast(output.scale, "float32"));
  if (bias && !shift && bias.dtype !== "int32") fail("DTYPE", `${who}: the bias must be int32, not ${bias.dtype}`);
  const dtype = output?.range.dtype ?? (scale ? "float32" : "int32");
  return [
    [input.codes, weight.codes, input.zero, weight.zero, shift ? undefined : bias, scale, shift, output?.zero],
    { result: { ...spec, dtype }, range: output?.range },
  ];
}

/** `numbers` as a dimension that has `trailing` more after it. */
function along(numbers: Value, trailing: number): Value {
  return reshape(numbers, [numbers.numel, ...Array<number>(trailing).fill(1)]);
}

function finishSums(
  sums: Value,
  inputs: CodeProductInputs,
  { range, sumRange }: CodeProductAttrs,
  trailing: number,
): Value {
  const [, , , , bias, scale, shift, outputZero] = inputs;
  const biased = bias ? add(sums, along(bias, trailing)) : sums;
  if (!scale) return biased;
  const scaled = mul(cast(biased, "float32"), along(scale, trailing));
  const shifted = shift ? add(scaled, along(shift, trailing)) : scaled;
  const result = range ? encodeQuotient(shifted, outputZero, range) : shifted;
  return sumRange ? apply(quantizedAddOp, sumInputsOf(inputs, result), sumRange) : result;
}

/** How many of its inputs a product has without a sum. */
const CODE_PRODUCT_INPUTS = 8;

/** The inputs of the sum that follows a product, whose codes are `product`. */
export function sumInputsOf(inputs: CodeProductInputs, product: Value): CodeSumInputs {
  const [a = product, aRatio, aZero, b = product, ...rest] = inputs.slice(CODE_PRODUCT_INPUTS);
  return [a, aRatio, aZero, b, ...rest] as Inputs as CodeSumInputs;
}
