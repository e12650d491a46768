// The attention operators of onnxruntime, which its optimizer and its model builder write.

import { fail } from "../../core/errors.js";
import { range } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { add, clamp, sub } from "../../ops/arithmetic.js";
import { ge, le, logicalAnd, lt, where } from "../../ops/compare.js";
import { full, scalar } from "../../ops/copy.js";
import { positions } from "../../ops/create.js";
import { indexSelect } from "../../ops/indexing.js";
import { padConstant, split, stack, unbind } from "../../ops/join.js";
import { linear } from "../../ops/matmul.js";
import { narrow, reshape, transpose } from "../../ops/view.js";
import { type OnnxNode, type OperatorTable, operator } from "../operator.js";
import { checkRank, checkShapeOf, numberOf, refuseInputs, required } from "./arguments.js";
import { writtenAt } from "./attention.js";
import { type Attended, appended, attend, mergeHeads, perItem, rotated, splitHeads } from "./heads.js";

/** Where a query sees a key, from lengths [batch], from ends and then starts [2 * batch], or from flags. */
function visibleOf(who: string, mask: Value, batch: number, keys: number): Value {
  if (mask.rank === 2 || mask.rank === 3) {
    return ge(reshape(mask, [mask.shape[0], 1, mask.rank === 3 ? mask.shape[1] : 1, mask.shape[mask.rank - 1]]), 1);
  }
  if (mask.rank !== 1 || (mask.numel !== batch && mask.numel !== 2 * batch)) {
    fail("UNSUPPORTED", `${who}: a mask of ${mask} is not supported for a batch of ${batch}`);
  }
  const [ends, starts] = split(mask, batch).map(perItem);
  const places = positions(mask.backend, keys);
  return starts ? logicalAnd(lt(places, ends), ge(places, starts)) : lt(places, ends);
}

interface Extras {
  readonly mask: Value | undefined;
  readonly bias: Value | undefined;
  readonly pastLength: number;
  readonly wantsStages?: boolean;
}

/** What Attention and MultiHeadAttention do once they have their heads. Their masks add a finite number. */
function attenderOf({ attributes, opType }: OnnxNode): (heads: readonly Value[], extras: Extras) => Attended {
  const [scale, penalty] = [attributes.float("scale", 0) || undefined, attributes.float("mask_filter_value", -10000)];
  const ahead = attributes.flag("unidirectional") ? 0 : Infinity;
  return ([query, key, value], { mask, bias, pastLength, wantsStages }) => {
    const penalties =
      mask &&
      where(visibleOf(opType, mask, query.shape[0], key.shape[2]), 0, scalar(query.backend, "float32", penalty));
    const offset = query.shape[2] === 1 ? key.shape[2] - 1 : pastLength;
    return attend(query, key, value, { scale, ahead, offset, masks: [penalties, bias], wantsStages });
  };
}

/** What Attention does after it has projected its input. */
export function projectedAttentionOf(
  node: OnnxNode,
): (projected: Value, mask?: Value, past?: Value, bias?: Value) => (Value | undefined)[] {
  const { attributes, hasOutput, opType: who } = node;
  if (attributes.flag("do_rotary") || attributes.flag("past_present_share_buffer")) {
    fail("UNSUPPORTED", `${who}: do_rotary and past_present_share_buffer are not supported`);
  }
  attributes.ignore("rotary_embedding_dim");
  const [count, sizes] = [attributes.int("num_heads"), attributes.optionalInts("qkv_hidden_sizes")];
  const [attendTo, wantsPresent] = [attenderOf(node), hasOutput(1)];
  return (projected, mask, past, bias) => {
    checkRank(who, "the input", projected, 3);
    if (past) checkRank(who, "past", past, 5);
    const parts = split(
      projected,
      range(3).map((i) => sizes?.[i] ?? projected.shape[2] / 3),
      2,
    );
    const [query, latestKey, latestValue] = parts.map((part) => splitHeads(who, part, count));
    const [pastKey, pastValue] = past ? unbind(past) : [];
    const [key, value] = [appended(pastKey, latestKey), appended(pastValue, latestValue)];
    const { result } = attendTo([query, key, value], { mask, bias, pastLength: past?.shape[3] ?? 0 });
    return [mergeHeads(result), wantsPresent ? stack([key, value]) : undefined];
  };
}

const attention = operator([2, 7], (node) => {
  refuseInputs(node, 6);
  const attend = projectedAttentionOf(node);
  return ([x, weight, bias, ...rest]) => attend(linear(x, transpose(weight, 0, 1), bias), ...rest);
});

const multiHeadAttention = operator([1, 10], (node) => {
  const who = node.opType;
  refuseInputs(node, 8);
  const [count, attendTo, wantsStages] = [node.attributes.int("num_heads"), attenderOf(node), node.hasOutput(3)];
  const unpacked = (x: Value): Value[] =>
    x.rank === 5 ? unbind(x, 3).map((part) => mergeHeads(transpose(part, 1, 2))) : [x];
  return ([q, k, v, projectionBias, mask, bias, pastKey, pastValue]) => {
    const parts = [q, k, v].flatMap((x) => (x ? unpacked(x) : []));
    if (parts.length !== 3) fail("FORMAT", `${who}: needs one query, one key and one value, packed or apart`);
    const hidden = parts[0].shape[2];
    const biases = projectionBias ? split(projectionBias, [hidden, hidden, projectionBias.numel - 2 * hidden]) : [];
    // Keys and values that come as heads are an encoder's, from a cache, and have their bias already.
    const [query, latestKey, latestValue] = parts.map((x, i) =>
      splitHeads(who, biases[i] && x.rank === 3 ? add(x, biases[i]) : x, count),
    );
    const [key, value] = [appended(pastKey, latestKey), appended(pastValue, latestValue)];
    const pastLength = pastKey?.shape[2] ?? 0;
    const { result, stages } = attendTo([query, key, value], { mask, bias, pastLength, wantsStages });
    return [mergeHeads(result), key, value, stages?.[2]];
  };
});

/** Positions [batch, length], from such or from the first of them. */
function placesOf(given: Value, length: number): Value {
  return given.numel === 1 ? add(reshape(given, [1, 1]), positions(given.backend, length)) : given;
}

const groupQueryAttention = operator([1, 17], (node) => {
  const { attributes, backend, opType: who } = node;
  refuseInputs(node, 12);
  const [queryHeads, heads] = [attributes.int("num_heads"), attributes.int("kv_num_heads")];
  const [rotates, isInterleaved] = [attributes.flag("do_rotary"), attributes.flag("rotary_interleaved")];
  const [window, isSmooth] = [attributes.int("local_window_size", -1), attributes.int("smooth_softmax", 0) === 1];
  const isCausal = attributes.flag("causal", true);
  const stage = [undefined, 2, 3][attributes.int("qk_output", 0)];
  const settings = {
    scale: attributes.float("scale", 0) || undefined,
    softcap: attributes.float("softcap", 0),
    behind: window > 0 ? window - 1 : Infinity,
    ahead: isCausal ? 0 : Infinity,
    wantsStages: stage !== undefined,
  };

  const headsOf = (q: Value, k: Value | undefined, v: Value | undefined): readonly Value[] => {
    checkRank(who, "the query", q, 3);
    if (!k || !v) return split(splitHeads(who, q, queryHeads + 2 * heads), [queryHeads, heads, heads], 1);
    return [splitHeads(who, q, queryHeads), splitHeads(who, k, heads), splitHeads(who, v, heads)];
  };

  return ([q, k, v, pastKey, pastValue, lastPlaces, totalLength, cosines, sines, givenPlaces, bias, givenSinks]) => {
    let [query, latestKey, latestValue] = headsOf(q, k, v);
    const [batch, , length] = query.shape;
    const total = numberOf(who, "total_sequence_length", required(who, "total_sequence_length", totalLength));
    const lasts = perItem(required(who, "seqlens_k", lastPlaces));
    checkShapeOf(who, "seqlens_k", reshape(lasts, [lasts.numel]), [batch]);
    // A prompt is padded at its end, and so begins at 0 whatever its length.
    const offset = total === length ? 0 : clamp(sub(lasts, length - 1), 0, total - length);
    const starts = typeof offset === "number" ? undefined : offset;

    if (rotates) {
      const own = reshape(add(positions(backend, length), offset), [-1, length]);
      const places = givenPlaces ? placesOf(givenPlaces, length) : own;
      const [cos, sin] = [cosines, sines].map((table) => indexSelect(required(who, "a cache", table), 0, places));
      [query, latestKey] = [query, latestKey].map((x) => rotated(who, x, cos, sin, isInterleaved));
    }
    // The past is either just as long as it needs to be, or a buffer with room to spare.
    const present = (past: Value | undefined, latest: Value): Value => {
      if (!past) return latest;
      checkRank(who, "a past", past, 4);
      const roomy = past.shape[2] < total ? padConstant(past, [0, 0, 0, 0], [0, 0, total - past.shape[2], 0]) : past;
      return writtenAt(roomy, 2, latest, starts);
    };
    const [key, value] = [present(pastKey, latestKey), present(pastValue, latestValue)];
    const masks = [isCausal ? undefined : le(positions(backend, total), lasts), bias];
    const sinks = givenSinks ?? (isSmooth ? full(backend, { dtype: q.dtype, shape: [queryHeads] }, 0) : undefined);
    const [keys, values] = [key, value].map((x) => narrow(x, 2, 0, total));
    const { result, stages } = attend(query, keys, values, { ...settings, offset, masks, sinks });
    return [mergeHeads(result), key, value, stage === undefined ? undefined : stages?.[stage]];
  };
});

const rotaryEmbedding = operator(4, ({ attributes, opType: who }) => {
  const [count, isInterleaved] = [attributes.int("num_heads", 0), attributes.flag("interleaved")];
  const rotatedWidth = attributes.int("rotary_embedding_dim", 0);
  if (attributes.flag("is_packed_batching")) fail("UNSUPPORTED", `${who}: is_packed_batching is not supported`);
  // onnxruntime reads it and never applies it.
  attributes.ignore("scale");
  return ([x, given, ...tables]) => {
    for (const table of tables) checkRank(who, "a cache", table, 2);
    const pairs = rotatedWidth / 2 || tables[0].shape[1];
    const heads = splitHeads(who, x, count || x.shape[2] / (2 * pairs));
    const places = placesOf(given, heads.shape[2]);
    const [cos, sin] = tables.map((table) => narrow(indexSelect(table, 0, places), -1, 0, pairs));
    const y = rotated(who, heads, cos, sin, isInterleaved);
    return x.rank === 3 ? mergeHeads(y) : y;
  };
});

export const ATTENTION_MICROSOFT: OperatorTable = {
  "com.microsoft.Attention": attention,
  "com.microsoft.MultiHeadAttention": multiHeadAttention,
  "com.microsoft.GroupQueryAttention": groupQueryAttention,
  "com.microsoft.RotaryEmbedding": rotaryEmbedding,
};
