// onnxruntime's mixtures of experts: MoE with float weights, and QMoE with weights of a few bits.

import { fail } from "../../core/errors.js";
import type { Value } from "../../core/value.js";
import { gelu, relu, silu } from "../../ops/activation.js";
import { add, clamp, div, mul } from "../../ops/arithmetic.js";
import { cast } from "../../ops/copy.js";
import { type ExpertLayer, mixExperts } from "../../ops/experts.js";
import { gather } from "../../ops/indexing.js";
import { chunk, unbind } from "../../ops/join.js";
import { checkBlockwise, repackBlockwise } from "../../ops/quantized/blockwise.js";
import { sum } from "../../ops/reduce.js";
import { softmax } from "../../ops/softmax.js";
import { topk } from "../../ops/sort.js";
import { fieldsOf } from "../../ops/stored/expansion.js";
import { PANEL_ROWS } from "../../ops/stored/layout.js";
import type { StoredMatrix } from "../../ops/stored/matrix.js";
import { expand, flatten, reshape, unsqueeze } from "../../ops/view.js";
import { type OnnxNode, type OperatorTable, operator } from "../operator.js";
import { checkRank, checkShapeOf, refuseInputs, refuseSettings, required } from "./arguments.js";
import { swish } from "./elementwise.js";
import { isPrecise } from "./stored.js";

const geluTanh = (x: Value): Value => gelu(x, { approximate: "tanh" });

const ACTIVATIONS = { relu, silu, gelu: geluTanh, geglu: geluTanh, identity: (x: Value) => x };

/** From the results of the first layer, and of the third if there is one, to the input of the second. */
function activationOf({ attributes }: OnnxNode): (first: Value, third?: Value) => Value {
  const name = attributes.choice("activation_type", ["relu", "silu", "gelu", "identity", "swiglu", "geglu"]);
  const [alpha, beta] = [attributes.float("activation_alpha", 1), attributes.float("activation_beta", 0)];
  const [limit, areHalves] = [attributes.float("swiglu_limit", Infinity), attributes.int("swiglu_fusion", 0) === 2];
  const apart = (fused: Value): readonly Value[] => {
    if (!name.endsWith("glu")) return [fused];
    return areHalves ? chunk(fused, 2, 2) : unbind(reshape(fused, [...fused.shape.slice(0, 2), -1, 2]), 3);
  };
  return (first, third) => {
    const [gate, linear] = third ? [first, third] : apart(first);
    if (name !== "swiglu") return linear ? mul(ACTIVATIONS[name](gate), linear) : ACTIVATIONS[name](gate);
    return mul(swish(clamp(gate, -Infinity, limit), alpha), add(clamp(linear, -limit, limit), beta));
  };
}

type Mixture = (x: Value, scores: Value, layers: readonly (ExpertLayer | undefined)[], ownShares?: Value) => Value;

function mixtureOf(node: OnnxNode): Mixture {
  const { attributes, opType: who } = node;
  const [count, normalizes] = [attributes.int("k", 1), attributes.flag("normalize_routing_weights")];
  const activation = activationOf(node);
  refuseSettings(node, { use_sparse_mixer: 0, swiglu_limit_after_activation: 0 });
  return (x, scores, layers, ownShares) => {
    checkRank(who, "the input", x, 2, 3);
    const [first, second, third] = [required(who, "fc1", layers[0]), required(who, "fc2", layers[1]), layers[2]];
    const tokens = flatten(cast(x, "float32"), 0, -2);
    const experts = first.weights.data.shape[0];
    checkShapeOf(who, "router_probs", scores, [tokens.shape[0], experts]);
    const [, chosen] = topk(scores, count);
    const weights = gather(cast(ownShares ?? softmax(scores, 1), "float32"), 1, chosen);
    const shares = normalizes ? div(weights, sum(weights, 1, true)) : weights;
    const mixed = mixExperts(tokens, chosen, shares, experts, (rows, applyLayer) =>
      applyLayer(activation(applyLayer(rows, first), third && applyLayer(rows, third)), second),
    );
    return cast(reshape(mixed, x.shape), x.dtype);
  };
}

const floatExperts = operator([3, 8], (node) => {
  const mixture = mixtureOf(node);
  return ([x, scores, ...parameters]) => {
    const layers = [0, 2, 4].map((index) => {
      const [data, bias] = parameters.slice(index);
      if (data) checkRank(node.opType, "the weights", data, 3);
      return data && { weights: { data, rows: data.shape[1], depth: data.shape[2] }, bias };
    });
    return mixture(x, scores, layers);
  };
});

/** The largest block that a scale for a whole row is spread over. */
const WHOLE_ROW_BLOCK = 256;

/** Codes [experts, rows, bytes] as one stored matrix for each expert. */
function repacked(who: string, bits: number, codes: Value, scales: Value, zeros: Value | undefined): StoredMatrix {
  checkRank(who, "the weights", codes, 3);
  const [experts, rows] = codes.shape;
  const depth = (8 * codes.shape[2]) / bits;
  if (rows % PANEL_ROWS !== 0) fail("UNSUPPORTED", `${who}: an expert's ${rows} rows must be a multiple of 4`);
  const isByRow = scales.rank === 2;
  const blockSize = isByRow ? Math.min(depth & -depth, WHOLE_ROW_BLOCK) : depth / scales.shape[2];
  const byBlock = (part: Value): Value => expand(unsqueeze(part, -1), [experts, rows, depth / blockSize]);
  const parts = isByRow
    ? ([codes, byBlock(scales), zeros && byBlock(cast(fieldsOf(zeros, bits), "float32"))] as const)
    : ([codes, scales, zeros] as const);
  const format = { depth, columns: experts * rows, bits, blockSize };
  checkBlockwise(who, parts, format);
  const matrix = repackBlockwise(parts, format);
  return { ...matrix, rows, data: reshape(matrix.data, [experts, rows / PANEL_ROWS, -1]) };
}

const quantizedExperts = operator([3, 21], (node) => {
  const { attributes, opType: who } = node;
  const [mixture, bits] = [mixtureOf(node), attributes.int("expert_weight_bits", 4)];
  const precise = isPrecise(attributes);
  attributes.choice("quant_type", ["int"]);
  // The shape of the scales tells it.
  attributes.ignore("block_size");
  if (attributes.int("weights_prepacked", 0) > 0)
    fail("UNSUPPORTED", `${who}: the weights are packed for another device`);
  refuseInputs(node, 15);
  const matrices = [0, 1, 2].map((layer) => {
    const ownBits = attributes.int(`fc${layer + 1}_expert_weight_bits`, bits);
    const [codes, scales, zeros] = [2 + 3 * layer, 3 + 3 * layer, 11 + layer].map((index) =>
      node.hasInput(index)
        ? (node.take(index) ?? fail("UNSUPPORTED", `${who}: input ${index} must be a constant`))
        : undefined,
    );
    const matrix = codes && repacked(who, ownBits, codes, required(who, "a scale", scales), zeros);
    return matrix && { ...matrix, data: node.hold(matrix.data) };
  });
  return (inputs) => {
    const layers = matrices.map((weights, layer) => weights && { weights, bias: inputs[4 + 3 * layer], precise });
    return mixture(inputs[0], inputs[1], layers, inputs[14]);
  };
});

export const EXPERTS_MICROSOFT: OperatorTable = {
  "com.microsoft.MoE": floatExperts,
  "com.microsoft.QMoE": quantizedExperts,
  "com.microsoft.GatedAdd": operator([3, 4], (node) => {
    refuseInputs(node, 3);
    return ([x, y, gate]) => add(x, mul(y, gate));
  }),
};
