// The standard operators for attention, and for the caches of models that decode token by token.

import { fail } from "../../core/errors.js";
import { normalizeDim, replaceAt } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { add, remainder } from "../../ops/arithmetic.js";
import { perItem } from "../../ops/attention.js";
import { lt } from "../../ops/compare.js";
import { positions } from "../../ops/create.js";
import { scatter } from "../../ops/indexing.js";
import { rope } from "../../ops/rope.js";
import { expand } from "../../ops/view.js";
import { type OperatorTable, operator } from "../operator.js";
import { along, checkShapeOf } from "./arguments.js";
import { LINEAR_ATTENTION } from "./attention-linear.js";
import { appended, attend, lengthened, mergeHeads, splitHeads } from "./heads.js";

const attention = operator([3, 7], (node) => {
  const { attributes, backend, hasOutput } = node;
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
    const latest = [k, v].map((x) => splitHeads(who, x, keyHeads));
    const [key, value] = appended(node, 4, [pastKey, pastValue], latest);
    const keys = key.shape[2];
    // After a past, the queries are at the end of all the keys, however many of those are padding.
    const isFilled = pastKey && lengths && lt(positions(backend, keys), perItem(lengths));
    const masks = [isFilled, mask && lengthened(mask, keys)];
    const place = pastKey ? { offset: pastKey.shape[2] } : { lengths };
    const { result, stages } = attend(query, key, value, { ...settings, ...place, masks });
    return [q.rank === 3 ? mergeHeads(result) : result, key, value, stages?.[stage]];
  };
});

const rotaryEmbedding = operator([3, 4], ({ attributes }) => {
  const who = "RotaryEmbedding";
  const [count, isInterleaved] = [attributes.optionalInt("num_heads"), attributes.flag("interleaved")];
  const rotatedWidth = attributes.int("rotary_embedding_dim", 0);
  return ([x, cos, sin, places]) => {
    const heads = splitHeads(who, x, count);
    const pairs = (rotatedWidth || heads.shape[3]) / 2;
    if (cos.shape.at(-1) !== pairs) fail("SHAPE", `${who}: a cache must have ${pairs} columns, not ${cos}`);
    const y = rope(heads, cos, sin, places, isInterleaved);
    return x.rank === 3 ? mergeHeads(y) : y;
  };
});

/** A copy of `cache` with `update` written along `dim`, from a place that differs for each item of the batch. */
function writtenAt(cache: Value, dim: number, update: Value, starts: Value | undefined, isCircular: boolean): Value {
  const steps = positions(cache.backend, update.shape[dim], update.rank - dim);
  const places = starts ? add(steps, along(starts, 0, update.shape)) : steps;
  return scatter(cache, dim, expand(isCircular ? remainder(places, cache.shape[dim]) : places, update.shape), update);
}

export const ATTENTION: OperatorTable = {
  ...LINEAR_ATTENTION,
  Attention: attention,
  RotaryEmbedding: rotaryEmbedding,
  TensorScatter: operator([2, 3], ({ attributes }) => {
    const [axis, mode] = [attributes.int("axis", -2), attributes.choice("mode", ["linear", "circular"])];
    return ([cache, update, starts]) => {
      const dim = normalizeDim("TensorScatter", axis, cache.rank);
      checkShapeOf("TensorScatter", "the update", update, replaceAt(cache.shape, dim, update.shape[dim] ?? 1));
      return writtenAt(cache, dim, update, starts, mode === "circular");
    };
  }),
};
