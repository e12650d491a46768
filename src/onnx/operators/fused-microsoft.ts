// Chains of standard operators that onnxruntime's optimizer saves as one. They are taken apart, and plans fuse them anew.

import type { Value } from "../../core/value.js";
import { gelu } from "../../ops/activation.js";
import { add } from "../../ops/arithmetic.js";
import { eq } from "../../ops/compare.js";
import { conv } from "../../ops/conv.js";
import { cast, full } from "../../ops/copy.js";
import { positions } from "../../ops/create.js";
import { embedding } from "../../ops/indexing.js";
import { matmul } from "../../ops/matmul.js";
import { layerNorm, rmsNorm } from "../../ops/norm.js";
import { sum } from "../../ops/reduce.js";
import { movedim } from "../../ops/regroup.js";
import { transpose } from "../../ops/view.js";
import { direct, type OnnxNode, type OperatorTable, operator } from "../operator.js";
import { checkRank, required } from "./arguments.js";
import { swish } from "./elementwise.js";
import { gemmOf, scaled } from "./linear.js";
import { namedActivation } from "./named-activations.js";
import { rmsNormalization } from "./normalization.js";
import { convSettingsOf } from "./windows.js";

function plus(x: Value, term: Value | undefined): Value {
  return term ? add(x, term) : x;
}

function epsilonOf({ attributes }: OnnxNode): number {
  return attributes.float("epsilon", 1e-12);
}

function activationOf({ attributes, opType }: OnnxNode, parameters: readonly (number | undefined)[]) {
  const name = attributes.string("activation", "");
  return name ? namedActivation(opType, name, (i) => parameters[i]) : (x: Value): Value => x;
}

const embedLayerNormalization = operator([1, 9], (node) => {
  const [who, eps] = [node.opType, epsilonOf(node)];
  node.attributes.ignore("mask_index_type");
  return ([ids, segmentIds, words, places, segments, gamma, beta, mask, placeIds]) => {
    checkRank(who, "input_ids", ids, 2);
    const placed = embedding(placeIds ?? positions(ids.backend, ids.shape[1]), required(who, "a table", places));
    const segment = segmentIds && embedding(segmentIds, required(who, "segment_embedding", segments));
    const total = plus(add(embedding(ids, required(who, "a table", words)), placed), segment);
    const lengths = mask
      ? cast(sum(eq(mask, 1), 1), "int32")
      : full(ids.backend, { dtype: "int32", shape: [ids.shape[0]] }, 0);
    return [layerNorm(total, total.shape.slice(-1), gamma, beta, eps), lengths, total];
  };
});

const fusedMatMul = operator(2, ({ attributes }) => {
  const alpha = attributes.float("alpha", 1);
  const [left, right] = ["A", "B"].map((side) => {
    const [movesBatch, transposes] = [attributes.flag(`transBatch${side}`), attributes.flag(`trans${side}`)];
    return (given: Value): Value => {
      const x = movesBatch ? movedim(given, 0, -2) : given;
      return transposes && x.rank > 1 ? transpose(x, -2, -1) : x;
    };
  });
  return ([a, b]) => scaled(matmul(left(a), right(b)), alpha);
});

export const FUSED_MICROSOFT: OperatorTable = {
  "com.microsoft.Gelu": direct(1, (x) => gelu(x)),
  "com.microsoft.BiasGelu": direct(2, (x, bias) => gelu(add(x, bias))),
  "com.microsoft.FastGelu": operator(
    [1, 2],
    () => (inputs) => gelu(plus(inputs[0], inputs[1]), { approximate: "tanh" }),
  ),
  "com.microsoft.QuickGelu": operator(1, ({ attributes }) => {
    const alpha = attributes.float("alpha", 1.702);
    return ([x]) => swish(x, alpha);
  }),

  // It has always been in the standard domain, though it is not a standard operator.
  SimplifiedLayerNormalization: rmsNormalization,
  "com.microsoft.SkipLayerNormalization": operator([3, 5], (node) => {
    const eps = epsilonOf(node);
    return ([x, skip, gamma, beta, bias]) => {
      const total = add(plus(x, bias), skip);
      return [layerNorm(total, total.shape.slice(-1), gamma, beta, eps), undefined, undefined, total];
    };
  }),
  "com.microsoft.SkipSimplifiedLayerNormalization": operator([3, 4], (node) => {
    const eps = epsilonOf(node);
    return ([x, skip, gamma, bias]) => {
      const total = add(plus(x, bias), skip);
      return [rmsNorm(total, total.shape.slice(-1), gamma, eps), undefined, undefined, total];
    };
  }),
  "com.microsoft.EmbedLayerNormalization": embedLayerNormalization,

  "com.microsoft.FusedMatMul": fusedMatMul,
  "com.microsoft.TransposeMatMul": fusedMatMul,
  "com.microsoft.FusedGemm": operator([2, 3], (node) => {
    const parameters = ["alpha", "beta", "gamma"].map((name) => node.attributes.optionalFloat(`activation_${name}`));
    const [gemm, activation] = [gemmOf(node), activationOf(node, parameters)];
    return (inputs) => activation(gemm(inputs));
  }),
  "com.microsoft.FusedConv": operator([2, 4], (node) => {
    const settingsOf = convSettingsOf(node);
    const activation = activationOf(node, node.attributes.floats("activation_params", []));
    return ([x, weight, bias, residual]) => activation(plus(conv(x, weight, bias, settingsOf(x, weight)), residual));
  }),
};
