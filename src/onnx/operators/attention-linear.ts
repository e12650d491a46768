// The layers of models that carry a state of fixed size from token to token, such as Qwen3.5. onnxruntime's forms of
// the standard operators take more attributes, and default to the same.

import { applyAll } from "../../core/apply.js";
import { fail } from "../../core/errors.js";
import { replaceAt, type Shape } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { sigmoid, silu, softplus } from "../../ops/activation.js";
import { add, mul } from "../../ops/arithmetic.js";
import { repeatHeads } from "../../ops/attention.js";
import { conv } from "../../ops/conv.js";
import { cast, full, scalar } from "../../ops/copy.js";
import { cat } from "../../ops/join.js";
import { linearAttentionOp } from "../../ops/linear-attention.js";
import { rmsNorm } from "../../ops/norm.js";
import { widened } from "../../ops/reduce.js";
import { exp } from "../../ops/unary.js";
import { expand, flatten, narrow, reshape, transpose } from "../../ops/view.js";
import { type OnnxNode, type OperatorTable, operator } from "../operator.js";
import { checkRank, checkShapeOf, refuseSettings, required } from "./arguments.js";
import { checkCache, mergeHeads, splitHeads } from "./heads.js";

/** Both operators take their state as input 3, and begin with zeros if it is absent. */
function stateOf(node: OnnxNode, past: Value | undefined, { dtype }: Value, shape: Shape): Value {
  if (past) checkCache(node, 3, past, shape);
  return past ?? full(node.backend, { dtype, shape }, 0);
}

const linearAttention = operator([3, 6], (node) => {
  const { attributes, backend, opType: who } = node;
  const [queryHeads, heads] = [attributes.int("q_num_heads"), attributes.int("kv_num_heads")];
  const rule = attributes.choice("update_rule", ["gated_delta", "linear", "gated", "delta"]);
  const scale = attributes.float("scale", 0);
  attributes.ignore("chunk_size");
  refuseSettings(node, { state_window: 0 });
  return ([q, k, v, past, decay, beta]) => {
    const split = (x: Value, count = heads): Value => splitHeads(who, widened(x), count);
    // Queries and keys may have fewer heads than the states, which then share them.
    const shared = (x: Value, count: number): Value => {
      if (count % x.shape[1] !== 0) fail("SHAPE", `${who}: ${count} heads cannot share the ${x.shape[1]} of ${x}`);
      return expand(repeatHeads(x, count), replaceAt(x.shape, 1, count));
    };
    const [query, value] = [shared(split(q, queryHeads), Math.max(queryHeads, heads)), split(v)];
    const [batch, , length, width] = query.shape;
    const key = shared(split(k, k.shape[2] / width), heads);
    const kept = rule.startsWith("gated") ? exp(split(required(who, "decay", decay))) : scalar(backend, key.dtype, 1);
    const rates = rule.endsWith("delta")
      ? expand(split(required(who, "beta", beta), beta.shape[2]), [batch, heads, length, 1])
      : undefined;
    const state = widened(stateOf(node, past, key, [batch, heads, width, value.shape[3]]));
    const inputs = [query, key, value, state, expand(kept, key.shape), rates] as const;
    const [result, present] = applyAll(linearAttentionOp, inputs, undefined);
    return [cast(mul(mergeHeads(result), scale || width ** -0.5), q.dtype), cast(present, (past ?? q).dtype)];
  };
});

const causalConv = operator([2, 4], (node) => {
  const { attributes, opType: who } = node;
  const isActivated = attributes.choice("activation", ["none", "silu", "swish"]) !== "none";
  const [dilation, isChannelsLast] = [attributes.int("dilation", 1), attributes.flag("channels_last")];
  refuseSettings(node, {
    ndim: 1,
    state_window: 0,
    state_length: 0,
    state_update_capacity: 0,
    state_channels_last: -1,
    input_channels: 0,
    input_channel_offset: 0,
  });
  const time = isChannelsLast ? 1 : 2;
  return ([x, weight, bias, past]) => {
    checkRank(who, "the input", x, 3, isChannelsLast ? Infinity : 3);
    checkRank(who, "the weight", weight, 3);
    const carried = (weight.shape[2] - 1) * dilation;
    const whole = cat([stateOf(node, past, x, replaceAt(x.shape, time, carried)), x], time);
    const present = narrow(whole, time, x.shape[time], carried);
    if (x.numel === 0) return [x, present];
    const channelsFirst = transpose(flatten(whole, 2), 2, time);
    const convolved = conv(channelsFirst, weight, bias, { groups: channelsFirst.shape[1], dilation });
    return [reshape(transpose(isActivated ? silu(convolved) : convolved, 2, time), x.shape), present];
  };
});

export const LINEAR_ATTENTION: OperatorTable = {
  LinearAttention: linearAttention,
  CausalConvWithState: causalConv,
  "com.microsoft.LinearAttention": linearAttention,
  "com.microsoft.CausalConvWithState": causalConv,
  "com.microsoft.LinearAttentionGate": operator([3, 4], () => ([a, bias, scale, b]) => [
    cast(mul(scale, softplus(add(widened(a), bias))), a.dtype),
    b && sigmoid(b),
  ]),
  "com.microsoft.GatedRMSNorm": operator(3, ({ attributes, opType: who }) => {
    const activation = attributes.choice("activation", ["silu", "swish", "sigmoid"]) === "sigmoid" ? sigmoid : silu;
    const eps = attributes.float("epsilon", 1e-5);
    return ([x, weight, gate]) => {
      checkShapeOf(who, "the gate", gate, x.shape);
      const heads = reshape(widened(x), [...x.shape.slice(0, -1), x.shape[x.rank - 1] / weight.numel, weight.numel]);
      const normalized = reshape(rmsNorm(heads, weight.numel, widened(weight), eps), x.shape);
      return cast(mul(normalized, activation(widened(gate))), x.dtype);
    };
  }),
};
