// The standard operators for attention, and for the caches and states of models that decode token by token.

import { fail } from "../../core/errors.js";
import { framed } from "../../core/frame.js";
import { normalizeDim, range, replaceAt } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { silu } from "../../ops/activation.js";
import { add, mul, remainder, sub } from "../../ops/arithmetic.js";
import { lt } from "../../ops/compare.js";
import { conv } from "../../ops/conv.js";
import { cast, full } from "../../ops/copy.js";
import { positions } from "../../ops/create.js";
import { indexSelect, scatter } from "../../ops/indexing.js";
import { cat, padConstant, stack } from "../../ops/join.js";
import { matmul } from "../../ops/matmul.js";
import { widened } from "../../ops/reduce.js";
import { exp } from "../../ops/unary.js";
import { expand, narrow, reshape, select, unsqueeze } from "../../ops/view.js";
import { type OperatorTable, operator } from "../operator.js";
import { along, checkRank, checkShapeOf, required } from "./arguments.js";
import { appended, attend, mergeHeads, perItem, rotated, splitHeads } from "./heads.js";

/** The keys past the end of a mask are hidden. */
function lengthened(mask: Value, keys: number): Value {
  const missing = keys - (mask.shape.at(-1) ?? keys);
  if (missing <= 0) return mask;
  const none = mask.shape.map(() => 0);
  return padConstant(mask, none, replaceAt(none, mask.rank - 1, missing), mask.dtype === "bool" ? false : -Infinity);
}

const attention = operator([3, 7], ({ attributes, backend, hasOutput }) => {
  const who = "Attention";
  const [queryHeads, keyHeads] = [attributes.optionalInt("q_num_heads"), attributes.optionalInt("kv_num_heads")];
  const [behind, ahead] = ["left_window_size", "right_window_size"]
    .map((name) => attributes.int(name, -1))
    .map((size) => (size < 0 ? Infinity : size));
  const settings = {
    scale: attributes.optionalFloat("scale"),
    softcap: attributes.float("softcap", 0),
    behind,
    ahead: attributes.flag("is_causal") ? 0 : ahead,
    wantsStages: hasOutput(3),
  };
  const stage = attributes.int("qk_matmul_output_mode", 0);
  attributes.ignore("softmax_precision");
  return ([q, k, v, mask, pastKey, pastValue, lengths]) => {
    const query = splitHeads(who, q, queryHeads);
    const key = appended(pastKey, splitHeads(who, k, keyHeads));
    const value = appended(pastValue, splitHeads(who, v, keyHeads));
    const keys = key.shape[2];
    const offset = pastKey?.shape[2] ?? (lengths ? sub(perItem(lengths), query.shape[2]) : 0);
    const masks = [lengths && lt(positions(backend, keys), perItem(lengths)), mask && lengthened(mask, keys)];
    const { result, stages } = attend(query, key, value, { ...settings, offset, masks });
    return [q.rank === 3 ? mergeHeads(result) : result, key, value, stages?.[stage]];
  };
});

const rotaryEmbedding = operator([3, 4], ({ attributes }) => {
  const who = "RotaryEmbedding";
  const [count, isInterleaved] = [attributes.optionalInt("num_heads"), attributes.flag("interleaved")];
  const rotatedWidth = attributes.int("rotary_embedding_dim", 0);
  return ([x, cosines, sines, places]) => {
    const heads = splitHeads(who, x, count);
    const pairs = (rotatedWidth || heads.shape[3]) / 2;
    const [cos, sin] = [cosines, sines].map((table) => {
      if (table.shape.at(-1) !== pairs) fail("SHAPE", `${who}: a cache must have ${pairs} columns, not ${table}`);
      return places ? indexSelect(table, 0, places) : table;
    });
    const y = rotated(who, heads, cos, sin, isInterleaved);
    return x.rank === 3 ? mergeHeads(y) : y;
  };
});

/** A copy of `cache` with `update` written along `dim`, from a place that differs for each item of the batch. */
export function writtenAt(cache: Value, dim: number, update: Value, starts?: Value, isCircular = false): Value {
  const steps = positions(cache.backend, update.shape[dim], update.rank - dim);
  const places = starts ? add(steps, along(starts, 0, update.shape)) : steps;
  return scatter(cache, dim, expand(isCircular ? remainder(places, cache.shape[dim]) : places, update.shape), update);
}

const linearAttention = operator([3, 6], ({ attributes, backend }) => {
  const who = "LinearAttention";
  const [queryHeads, heads] = [attributes.int("q_num_heads"), attributes.int("kv_num_heads")];
  const rule = attributes.choice("update_rule", ["gated_delta", "linear", "gated", "delta"]);
  const scale = attributes.float("scale", 0);
  attributes.ignore("chunk_size");
  return ([q, k, v, past, decay, beta]) => {
    const split = (x: Value, count = heads): Value => splitHeads(who, widened(x), count);
    const [query, key, value] = [split(q, queryHeads), split(k), split(v)];
    const [[batch, , length, width], valueWidth] = [key.shape, value.shape[3]];
    const kept = rule.startsWith("gated") ? exp(split(required(who, "decay", decay))) : undefined;
    const rates = rule.endsWith("delta") ? split(required(who, "beta", beta), beta.shape[2]) : undefined;
    const queries = reshape(query, [batch, heads, queryHeads / heads, length, width]);

    const shape = [batch, heads, width, valueWidth];
    if (past) checkShapeOf(who, "past_state", past, shape);
    let state = past ? widened(past) : full(backend, { dtype: query.dtype, shape }, 0);
    const outputs = range(length).map((time) => {
      const row = (x: Value): Value => narrow(x, 2, time, 1);
      const column = (x: Value): Value => unsqueeze(select(x, 2, time), 3);
      const [output, next] = framed(() => {
        const decayed = kept ? mul(state, column(kept)) : state;
        const written = rates ? mul(row(rates), sub(row(value), matmul(row(key), decayed))) : row(value);
        const updated = add(decayed, mul(column(key), written));
        return [matmul(select(queries, 3, time), updated), updated];
      });
      state = next;
      return output;
    });
    const resultShape = [batch, queryHeads, length, valueWidth];
    const result = length
      ? reshape(stack(outputs, 3), resultShape)
      : full(backend, { dtype: query.dtype, shape: resultShape }, 0);
    return [cast(mergeHeads(mul(result, scale || width ** -0.5)), q.dtype), cast(state, (past ?? q).dtype)];
  };
});

export const ATTENTION: OperatorTable = {
  Attention: attention,
  RotaryEmbedding: rotaryEmbedding,
  LinearAttention: linearAttention,
  TensorScatter: operator([2, 3], ({ attributes }) => {
    const [axis, mode] = [attributes.int("axis", -2), attributes.choice("mode", ["linear", "circular"])];
    return ([cache, update, starts]) => {
      const dim = normalizeDim("TensorScatter", axis, cache.rank);
      checkShapeOf("TensorScatter", "the update", update, replaceAt(cache.shape, dim, update.shape[dim] ?? 1));
      return writtenAt(cache, dim, update, starts, mode === "circular");
    };
  }),
  CausalConvWithState: operator([2, 4], ({ attributes, backend, opType }) => {
    const isActivated = attributes.choice("activation", ["none", "silu", "swish"]) !== "none";
    return ([x, weight, bias, past]) => {
      checkRank(opType, "the input", x, 3);
      checkRank(opType, "the weight", weight, 3);
      const shape = replaceAt(x.shape, 2, weight.shape[2] - 1);
      if (past) checkShapeOf(opType, "past_state", past, shape);
      const whole = cat([past ?? full(backend, { dtype: x.dtype, shape }, 0), x], 2);
      const y = x.numel === 0 ? x : conv(whole, weight, bias, { groups: x.shape[1] });
      return [isActivated ? silu(y) : y, narrow(whole, 2, x.shape[2], shape[2])];
    };
  }),
};
