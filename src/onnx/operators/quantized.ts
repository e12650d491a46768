// The standard quantized operators, and those that the passes make of patterns of them.

import type { Value } from "../../core/value.js";
import { cast } from "../../ops/copy.js";
import { requantize } from "../../ops/quantized/combine.js";
import { type CodeRange, dequantize, fullRange, quantize, quantizeDynamic } from "../../ops/quantized/convert.js";
import { quantizedConv } from "../../ops/quantized/product.js";
import { DataType, dtypeOf } from "../format/tensor-data.js";
import { type Evaluate, type OnnxNode, type OperatorTable, operator } from "../operator.js";
import { generalMatmul } from "../quantized/matmul.js";
import { encodingOf, quantizedAt, scaledOperator, simplified, spreadOf } from "../quantized/parameters.js";
import { convSettingsOf } from "./windows.js";

/** They are held in 8 bits. */
const FOUR_BIT_RANGES: Readonly<Record<number, CodeRange>> = {
  [DataType.int4]: { dtype: "int8", least: -8, most: 7 },
  [DataType.uint4]: { dtype: "uint8", least: 0, most: 15 },
};

/** Symmetric 4-bit quantizers put the sign of a block's largest weight in its scale, so those may be any number. */
function scaleUnlessBlocked({ attributes }: OnnxNode): number[] {
  return attributes.int("block_size", 0) > 0 ? [] : [1];
}

/** Codes, scale and zero point for both factors; the output's scale and zero point, without which it is floats; a bias. */
const OUTPUT_SCALE = 6;
const PRODUCT_SCALES = [1, 4, OUTPUT_SCALE];

function prepareConv(node: OnnxNode): Evaluate {
  const [settingsOf, encoding, hasOutput] = [convSettingsOf(node), encodingOf(node, 6), node.hasInput(6)];
  return (inputs) => {
    const [x, weight] = [quantizedAt(inputs, 0), quantizedAt(inputs, 3)];
    const output = hasOutput ? encoding(inputs, x.codes.dtype) : undefined;
    return quantizedConv(x, weight, settingsOf(x.codes, weight.codes), { bias: inputs[8], output });
  };
}

function prepareMatmul(node: OnnxNode): Evaluate {
  const [encoding, hasOutput] = [encodingOf(node, 6), node.hasInput(6)];
  return (inputs) => {
    const a = quantizedAt(inputs, 0);
    const output = hasOutput ? encoding(inputs, a.codes.dtype) : undefined;
    return generalMatmul(a, quantizedAt(inputs, 3), { bias: inputs[8], output });
  };
}

function factor(codes: Value, zero: Value | undefined): { codes: Value; zero?: Value } {
  return { codes, zero: simplified(zero) };
}

export const QUANTIZED: OperatorTable = {
  QuantizeLinear: scaledOperator([2, 3], scaleUnlessBlocked, (node) => {
    const { attributes } = node;
    const [spread, type, precision] = [
      spreadOf(node),
      attributes.int("output_dtype", 0),
      attributes.int("precision", 0),
    ];
    attributes.ignore("saturate");
    const declared = type ? (FOUR_BIT_RANGES[type] ?? fullRange(dtypeOf(type))) : undefined;
    return ([x, scale, zero]) => {
      const dtype = precision ? dtypeOf(precision) : scale.dtype;
      const range = declared ?? fullRange(zero?.dtype ?? "uint8");
      return quantize(cast(x, dtype), { scale: cast(spread(scale, x), dtype), zero: zero && spread(zero, x), range });
    };
  }),
  DequantizeLinear: scaledOperator([2, 3], scaleUnlessBlocked, (node) => {
    const [spread, type] = [spreadOf(node), node.attributes.int("output_dtype", 0)];
    return ([codes, scale, zero]) => {
      const typed = type ? cast(scale, dtypeOf(type)) : scale;
      return dequantize({ codes, scale: spread(typed, codes), zero: zero && spread(zero, codes) });
    };
  }),
  DynamicQuantizeLinear: operator(1, () => ([x]) => {
    const { codes, scale, zero } = quantizeDynamic(x);
    return [codes, scale, zero];
  }),
  MatMulInteger: operator([2, 4], () => (inputs) => {
    const [a, b, aZero, bZero] = inputs;
    return generalMatmul(factor(a, aZero), factor(b, bZero));
  }),
  ConvInteger: operator([2, 4], (node) => {
    const settingsOf = convSettingsOf(node);
    return ([x, weight, xZero, zero]) => quantizedConv(factor(x, xZero), factor(weight, zero), settingsOf(x, weight));
  }),
  QLinearMatMul: scaledOperator(8, PRODUCT_SCALES, prepareMatmul),
  QLinearConv: scaledOperator([8, 9], PRODUCT_SCALES, prepareConv),

  // The factors' scales only multiply the sums, and one that came from a plain Mul may be any number.
  "lanewise.QuantizedMatMul": scaledOperator([2, 9], [OUTPUT_SCALE], prepareMatmul),
  "lanewise.QuantizedConv": scaledOperator([2, 9], [OUTPUT_SCALE], prepareConv),
  "lanewise.Requantize": scaledOperator([2, 5], [1, 3], (node) => {
    const encoding = encodingOf(node, 3);
    return (inputs) => requantize(quantizedAt(inputs, 0), encoding(inputs, inputs[0].dtype));
  }),
};
