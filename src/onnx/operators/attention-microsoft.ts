// The attention operators of onnxruntime, which its optimizer and its model builder write.

import { fail } from "../../core/errors.js";
import { range } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { add } from "../../ops/arithmetic.js";
import { perItem } from "../../ops/attention.js";
import { ge, logicalAnd, lt, where } from "../../ops/compare.js";
import { scalar } from "../../ops/copy.js";
import { positions, sequence } from "../../ops/create.js";
import { gather, indexSelect } from "../../ops/indexing.js";
import { cat, split, stack, unbind } from "../../ops/join.js";
import { linear } from "../../ops/matmul.js";
import { movedim } from "../../ops/regroup.js";
import { rope } from "../../ops/rope.js";
import { flatten, narrow, reshape, transpose } from "../../ops/view.js";
import { type OnnxNode, type Operator, type OperatorTable, operator } from "../operator.js";
import { checkLength, checkRank, checkShapeOf, refuseInputs, refuseSettings } from "./arguments.js";
import { groupQueryAttention } from "./attention-grouped.js";
import { type Attended, appended, attend, checkCache, mergeHeads, placesOf, splitHeads } from "./heads.js";
import { scaled } from "./linear.js";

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

/** What Attention does after it has projected its input. The past is its input `pastIndex`. */
export function projectedAttentionOf(
  node: OnnxNode,
  pastIndex: number,
): (projected: Value, mask?: Value, past?: Value, bias?: Value) => (Value | undefined)[] {
  const { attributes, hasOutput, opType: who } = node;
  refuseSettings(node, { do_rotary: 0, past_present_share_buffer: 0 });
  attributes.ignore("rotary_embedding_dim");
  const [count, sizes] = [attributes.int("num_heads"), attributes.optionalInts("qkv_hidden_sizes")];
  const [attendTo, wantsPresent] = [attenderOf(node), hasOutput(1)];
  return (projected, mask, past, bias) => {
    checkRank(who, "the input", projected, 3);
    const parts = split(
      projected,
      range(3).map((i) => sizes?.[i] ?? projected.shape[2] / 3),
      2,
    );
    const [query, ...latest] = parts.map((part) => splitHeads(who, part, count));
    if (past) checkCache(node, pastIndex, past, [2, ...latest[0].shape.with(2, past.shape[3] ?? 0)]);
    const [key, value] = past ? unbind(past).map((rows, i) => cat([rows, latest[i]], 2)) : latest;
    const { result } = attendTo([query, key, value], { mask, bias, pastLength: past?.shape[3] ?? 0 });
    return [mergeHeads(result), wantsPresent ? stack([key, value]) : undefined];
  };
}

const attention = operator([2, 7], (node) => {
  refuseInputs(node, 6);
  const attend = projectedAttentionOf(node, 4);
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
    const [query, ...latest] = parts.map((x, i) =>
      splitHeads(who, biases[i] && x.rank === 3 ? add(x, biases[i]) : x, count),
    );
    const [key, value] = appended(node, 6, [pastKey, pastValue], latest);
    const pastLength = pastKey?.shape[2] ?? 0;
    const { result, stages } = attendTo([query, key, value], { mask, bias, pastLength, wantsStages });
    return [mergeHeads(result), key, value, stages?.[2]];
  };
});

/** The cosines, the sines and the positions that pick from them, given tables with one column for each pair. */
type AnglesOf = (given: Value, tables: readonly Value[], length: number) => readonly Value[];

function rotation(prepare: (node: OnnxNode) => AnglesOf): Operator {
  return operator(4, (node) => {
    const { attributes, opType: who } = node;
    const [count, isInterleaved] = [attributes.int("num_heads", 0), attributes.flag("interleaved")];
    const [rotatedWidth, anglesOf] = [attributes.int("rotary_embedding_dim", 0), prepare(node)];
    refuseSettings(node, { is_packed_batching: 0 });
    return ([x, given, ...tables]) => {
      for (const table of tables) checkRank(who, "a cache", table, 2);
      const pairs = rotatedWidth / 2 || tables[0].shape[1];
      const heads = splitHeads(who, x, count || x.shape[2] / (2 * pairs));
      const used = tables.map((table) => narrow(table, 1, 0, pairs));
      const [cos, sin, places] = anglesOf(given, used, heads.shape[2]);
      const y = rope(heads, cos, sin, places, isInterleaved);
      return x.rank === 3 ? mergeHeads(y) : y;
    };
  });
}

const rotaryEmbedding = rotation(({ attributes }) => {
  // onnxruntime reads it and never applies it.
  attributes.ignore("scale");
  return (given, tables, length) => [...tables, placesOf(given, length)];
});

/** Each token has a position in time, height and width, and each pair of features follows one of the three. */
const multimodalRotaryEmbedding = rotation(({ attributes, backend, opType: who }) => {
  const [sections, alternates] = [attributes.ints("mrope_section"), attributes.flag("mrope_layout")];
  const scale = attributes.float("scale", 1);
  checkLength(who, "mrope_section", sections, 3);
  const streamOf = (pair: number): number => {
    if (alternates) return pair < 3 * sections[pair % 3] ? pair % 3 : 0;
    return pair < sections[0] ? 0 : pair < sections[0] + sections[1] ? 1 : 2;
  };
  return (given, tables, length) => {
    const pairs = sections[0] + sections[1] + sections[2];
    checkShapeOf(who, "position_ids", given, [3, given.shape[1] ?? 1, length]);
    checkShapeOf(who, "the rotated part of a cache", tables[0], [tables[0].shape[0], pairs]);
    const places = indexSelect(movedim(given, 0, 2), 2, sequence(who, backend, "int32", pairs, streamOf));
    return tables.map((table) => scaled(reshape(gather(table, 0, flatten(places, 0, 1)), places.shape), scale));
  };
});

export const ATTENTION_MICROSOFT: OperatorTable = {
  "com.microsoft.Attention": attention,
  "com.microsoft.MultiHeadAttention": multiHeadAttention,
  "com.microsoft.GroupQueryAttention": groupQueryAttention,
  "com.microsoft.RotaryEmbedding": rotaryEmbedding,
  "com.microsoft.MRotaryEmbedding": multimodalRotaryEmbedding,
};
