// Whole layers with quantized weights, as onnxruntime's quantizers write them.

import { checkChoice } from "../../core/arguments.js";
import { fail } from "../../core/errors.js";
import { normalizeDim } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { cast, full } from "../../ops/copy.js";
import { indexSelect } from "../../ops/indexing.js";
import { checkBlockSize } from "../../ops/quantized/blockwise.js";
import { dequantize, type Quantized } from "../../ops/quantized/convert.js";
import { fieldsOf } from "../../ops/stored/expansion.js";
import { flatten, narrow, reshape, transpose } from "../../ops/view.js";
import { type Evaluate, type Operator, type OperatorTable, operator } from "../operator.js";
import { generalMatmul } from "../quantized/matmul.js";
import { FOUR_BIT_DATA, overBlocks, quantizedAt, scaledOperator } from "../quantized/parameters.js";
import { checkRank } from "./arguments.js";
import { projectedAttentionOf } from "./attention-microsoft.js";
import { FUSED_MICROSOFT } from "./fused-microsoft.js";
import { RECURRENT } from "./recurrent.js";

type Places = readonly [codes: number, scale: number, zero: number];

/** Both float operators have this many inputs before the scales and zero points. */
const SHARED_INPUTS = 8;

/** A float operator, whose constant `weights` become floats at load. */
function onFloatWeights(base: Operator, weights: readonly Places[], floatsOf: (weight: Quantized) => Value): Operator {
  const inputs = SHARED_INPUTS + 2 * weights.length;
  const scales = weights.map(([, scale]) => scale);
  return scaledOperator([3, inputs], scales, (node) => {
    const floats = new Map<number, Value>();
    for (const places of weights.filter(([codes]) => node.hasInput(codes))) {
      const [codes, scale, zero] = places.map(node.take);
      if (!codes || !scale || !zero) fail("UNSUPPORTED", `${node.opType}: input ${places[0]} must be stored whole`);
      floats.set(places[0], floatsOf({ codes, scale, zero }));
    }
    const take = (index: number): Value | undefined => {
      const weight = floats.get(index);
      floats.delete(index);
      return weight ?? node.take(index);
    };
    const evaluate = base.prepare({ ...node, take }) as Evaluate;
    for (const [index, weight] of floats) floats.set(index, node.hold(weight));
    return (values) => evaluate(values.slice(0, SHARED_INPUTS).map((value, index) => floats.get(index) ?? value));
  });
}

/** [directions, inputs, gates], with a scale for each direction or for each of its gates. */
function lstmWeight({ codes, scale, zero }: Quantized): Value {
  checkRank("DynamicQuantizeLSTM", "a weight", codes, 3);
  const spread = (parameter: Value): Value => reshape(parameter, [codes.shape[0], 1, -1]);
  return transpose(dequantize({ codes, scale: spread(scale), zero: zero && spread(zero) }), 1, 2);
}

const gatherBlockQuantized = operator([3, 4], ({ attributes, opType: who, backend }) => {
  const [gatherAxis, blockAxis] = [attributes.int("gather_axis", 0), attributes.int("quantize_axis", 1)];
  const blockSize = checkBlockSize(who, attributes.int("block_size", 128));
  const bits = checkChoice(who, "bits", attributes.int("bits", 4), [2, 4, 8]);
  const isPacked = !attributes.flag(FOUR_BIT_DATA);
  return ([table, indices, scales, zeros]) => {
    const [dim, blockDim] = [gatherAxis, blockAxis].map((axis) => normalizeDim(who, axis, table.rank));
    if (dim === blockDim) fail("UNSUPPORTED", `${who}: gather_axis and quantize_axis must differ`);
    const chosen = (from: Value): Value => indexSelect(from, dim, flatten(indices), { wraps: true });
    const chosenCodes = (from: Value): Value => (isPacked ? fieldsOf(chosen(from), bits) : chosen(from));
    const [codes, scale] = [chosenCodes(table), chosen(scales)];
    const spread = (parameter: Value): Value => overBlocks(who, parameter, codes, blockDim, blockSize);
    const zero = zeros
      ? spread(narrow(chosenCodes(zeros), -1, 0, scale.shape[scale.rank - 1]))
      : full(backend, { dtype: codes.dtype, shape: [] }, isPacked ? 2 ** (bits - 1) : 0);
    const floats = dequantize({ codes, scale: spread(scale), zero });
    return reshape(floats, codes.shape.toSpliced(dim, 1, ...indices.shape));
  };
});

export const QUANTIZED_LAYERS: OperatorTable = {
  "com.microsoft.GatherBlockQuantized": gatherBlockQuantized,
  "com.microsoft.DynamicQuantizeLSTM": onFloatWeights(
    RECURRENT.LSTM,
    [
      [1, 8, 9],
      [2, 10, 11],
    ],
    lstmWeight,
  ),
  "com.microsoft.QEmbedLayerNormalization": onFloatWeights(
    FUSED_MICROSOFT["com.microsoft.EmbedLayerNormalization"],
    [2, 3, 4, 5, 6].map((codes) => [codes, codes + 6, codes + 11]),
    dequantize,
  ),
  "com.microsoft.QAttention": scaledOperator([5, 9], [3, 4], (node) => {
    const attend = projectedAttentionOf(node, 8);
    return ([x, weight, bias, xScale, weightScale, mask, xZero, weightZero, past]) => {
      const [left, right] = [quantizedAt([x, xScale, xZero], 0), quantizedAt([weight, weightScale, weightZero], 0)];
      return attend(cast(generalMatmul(left, right, { bias: cast(bias, "float32") }), bias.dtype), mask, past);
    };
  }),
};
