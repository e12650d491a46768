// The operators that onnxruntime's quantizer and optimizer write.

import { fail } from "../../core/errors.js";
import { normalizeDim, range } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { leakyRelu, sigmoid } from "../../ops/activation.js";
import { mul } from "../../ops/arithmetic.js";
import { where } from "../../ops/compare.js";
import { cast } from "../../ops/copy.js";
import { cat } from "../../ops/join.js";
import { adaptiveGeometry, slidingGeometry } from "../../ops/pool-geometry.js";
import { type MeanWindows, quantizedAdd, quantizedAvgPool, requantize } from "../../ops/quantized/combine.js";
import { dequantize, quantize, quantizeDynamic } from "../../ops/quantized/convert.js";
import { softmax } from "../../ops/softmax.js";
import { flatten, permute, reshape, transpose } from "../../ops/view.js";
import type { OnnxNode, Operator, OperatorTable } from "../operator.js";
import { generalMatmul } from "../quantized/matmul.js";
import { encodingOf, perTensorAt, quantizedAt, scaledOperator } from "../quantized/parameters.js";
import { checkRank } from "./arguments.js";
import { QUANTIZED } from "./quantized.js";
import { poolOf } from "./windows.js";

/** Dequantizes `count` operands that follow `skipped` other inputs, applies a float function, and quantizes its result. */
function throughFloats(
  count: number,
  prepare: (node: OnnxNode) => (...operands: Value[]) => Value,
  skipped = 0,
): Operator {
  const firsts = range(count).map((operand) => skipped + 3 * operand);
  const output = skipped + 3 * count;
  return scaledOperator([1, output + 2], [...firsts.map((first) => first + 1), output], (node) => {
    const [compute, encoding, { opType }] = [prepare(node), encodingOf(node, output), node];
    return (inputs) => {
      const floats = firsts.map((first) => dequantize(perTensorAt(opType, inputs, first)));
      return quantize(compute(...inputs.slice(0, skipped), ...floats), encoding(inputs, inputs[skipped].dtype));
    };
  });
}

function averagePool(prepare: (node: OnnxNode) => (x: Value) => MeanWindows): Operator {
  return scaledOperator([2, 5], [1, 3], (node) => {
    const [windowsOf, encoding, isLast] = [prepare(node), encodingOf(node, 3), node.attributes.flag("channels_last")];
    return (inputs) => {
      const x = quantizedAt(inputs, 0);
      const { rank, dtype } = x.codes;
      const spatial = range(rank).slice(2);
      const codes = isLast ? permute(x.codes, [0, rank - 1, ...spatial.map((dim) => dim - 1)]) : x.codes;
      const means = quantizedAvgPool({ ...x, codes }, windowsOf(codes), encoding(inputs, dtype));
      return isLast ? permute(means, [0, ...spatial, 1]) : means;
    };
  });
}

function concatOperands({ inputCount }: OnnxNode): number[] {
  if (inputCount % 3 !== 2) fail("FORMAT", `QLinearConcat: takes 2 inputs and 3 for each operand, not ${inputCount}`);
  return range((inputCount - 2) / 3).map((operand) => 2 + 3 * operand);
}

export const QUANTIZED_MICROSOFT: OperatorTable = {
  "com.microsoft.QuantizeLinear": QUANTIZED.QuantizeLinear,
  "com.microsoft.DequantizeLinear": QUANTIZED.DequantizeLinear,

  "com.microsoft.QGemm": scaledOperator([2, 9], [1, 4, 7], (node) => {
    const { attributes } = node;
    const [transA, transB, alpha] = [
      attributes.flag("transA"),
      attributes.flag("transB"),
      attributes.float("alpha", 1),
    ];
    const [encoding, hasOutput] = [encodingOf(node, 7), node.hasInput(7)];
    return (inputs) => {
      const [a, b, c] = [perTensorAt("QGemm", inputs, 0), quantizedAt(inputs, 3), inputs[6]];
      checkRank("QGemm", "A", a.codes, 2);
      checkRank("QGemm", "B", b.codes, 2);
      const left = { ...a, codes: transA ? transpose(a.codes, 0, 1) : a.codes, scale: mul(a.scale, alpha) };
      const right = { ...b, codes: transB ? transpose(b.codes, 0, 1) : b.codes };
      return generalMatmul(left, right, { bias: c, output: hasOutput ? encoding(inputs, a.codes.dtype) : undefined });
    };
  }),
  "com.microsoft.MatMulIntegerToFloat": scaledOperator([4, 7], [2, 3], () => (inputs) => {
    const [a, b, aScale, bScale, aZero, bZero, bias] = inputs;
    const [left, right] = [quantizedAt([a, aScale, aZero], 0), quantizedAt([b, bScale, bZero], 0)];
    return cast(generalMatmul(left, right, { bias: bias && cast(bias, "float32") }), aScale.dtype);
  }),
  "com.microsoft.DynamicQuantizeMatMul": scaledOperator([3, 5], [2], () => (inputs) => {
    return generalMatmul(quantizeDynamic(inputs[0]), quantizedAt(inputs, 1), { bias: inputs[4] });
  }),

  "com.microsoft.QLinearAdd": scaledOperator([2, 8], [1, 4, 6], (node) => {
    const encoding = encodingOf(node, 6);
    return (inputs) => quantizedAdd(quantizedAt(inputs, 0), quantizedAt(inputs, 3), encoding(inputs, inputs[0].dtype));
  }),
  "com.microsoft.QLinearAveragePool": averagePool((node) => {
    const [pool, countIncludePad] = [poolOf(node), node.attributes.flag("count_include_pad")];
    return (x) => {
      const [, kernel, settings] = pool(x);
      return { ...slidingGeometry("QLinearAveragePool", x.shape, kernel, settings), countIncludePad };
    };
  }),
  "com.microsoft.QLinearGlobalAveragePool": averagePool(() => (x) => {
    return { ...adaptiveGeometry("QLinearGlobalAveragePool", x.shape, 1), countIncludePad: false };
  }),
  "com.microsoft.QLinearConcat": scaledOperator(
    [5, Number.MAX_SAFE_INTEGER],
    (node) => [0, ...concatOperands(node).map((first) => first + 1)],
    (node) => {
      const [axis, encoding, firsts] = [node.attributes.int("axis"), encodingOf(node, 0), concatOperands(node)];
      return (inputs) => {
        const output = encoding(inputs, inputs[2].dtype);
        const parts = firsts.map((first) => requantize(quantizedAt(inputs, first), output));
        return cat(parts, axis);
      };
    },
  ),

  "com.microsoft.QLinearMul": throughFloats(2, () => mul),
  "com.microsoft.QLinearWhere": throughFloats(2, () => where, 1),
  "com.microsoft.QLinearSigmoid": throughFloats(1, () => sigmoid),
  "com.microsoft.QLinearLeakyRelu": throughFloats(1, ({ attributes }) => {
    const alpha = attributes.float("alpha", 0.01);
    return (x) => leakyRelu(x, alpha);
  }),
  "com.microsoft.QLinearSoftmax": throughFloats(1, ({ attributes }) => {
    const [axis, opset] = [attributes.int("axis", -1), attributes.int("opset")];
    if (opset >= 13) return (x) => softmax(x, axis);
    return (x) => reshape(softmax(flatten(x, normalizeDim("QLinearSoftmax", axis, x.rank)), -1), x.shape);
  }),
};
