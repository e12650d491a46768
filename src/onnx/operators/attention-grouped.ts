// onnxruntime's GroupQueryAttention: norms, rotation, a cache and attention in one node. Each item's length stays in a
// tensor. Only `total_sequence_length` is read on the host, because the shape of the cache that comes out follows it.

import { fail } from "../../core/errors.js";
import { replaceAt } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { add, floorDivide, maximum, minimum, mul, sub } from "../../ops/arithmetic.js";
import { extendCache } from "../../ops/cache.js";
import { cast, full } from "../../ops/copy.js";
import { positions } from "../../ops/create.js";
import { gather } from "../../ops/indexing.js";
import { split } from "../../ops/join.js";
import { rmsNorm } from "../../ops/norm.js";
import { rope } from "../../ops/rope.js";
import { expand, narrow, reshape } from "../../ops/view.js";
import { operator } from "../operator.js";
import { checkRank, checkShapeOf, numberOf, required } from "./arguments.js";
import { attend, checkCache, lengthened, mergeHeads, placesOf, splitHeads } from "./heads.js";

const who = "GroupQueryAttention";

/** `count` places [batch, count], from each item's first [batch, 1] on. */
function runFrom(firsts: Value, count: number): Value {
  return count === 1 ? firsts : add(firsts, positions(firsts.backend, count));
}

/** Places [batch, count], as indices along `dim` of a tensor that has `shape` in its other dimensions. */
function indicesAlong(places: Value, dim: number, shape: readonly number[]): Value {
  const [batch, count] = places.shape;
  const sizes = replaceAt(replaceAt(shape, 0, batch), dim, count);
  return expand(reshape(places, replaceAt([batch, 1, 1, 1], dim, count)), sizes);
}

/** The `count` entries of `x` along `dim` from each item's first on. Past the end, the last one repeats. */
function shifted(x: Value, dim: number, firsts: Value, count: number): Value {
  const indices = indicesAlong(minimum(runFrom(firsts, count), x.shape[dim] - 1), dim, x.shape);
  return gather(expand(x, replaceAt(x.shape, 0, firsts.shape[0])), dim, indices);
}

/** How many positions a window's cache has dropped after `tokens`. When full, it keeps `window` and drops the rest. */
function dropped(tokens: Value, capacity: number, window: number): Value {
  const atOnce = capacity - window + 1;
  return mul(floorDivide(maximum(sub(tokens, window), 0), atOnce), atOnce);
}

export const groupQueryAttention = operator([1, 17], (node) => {
  const { attributes, backend } = node;
  const [queryHeads, heads] = [attributes.int("num_heads"), attributes.int("kv_num_heads")];
  const [rotates, isInterleaved] = [attributes.flag("do_rotary"), attributes.flag("rotary_interleaved")];
  const [window, isSmooth] = [attributes.int("local_window_size", -1), attributes.int("smooth_softmax", 0) === 1];
  const [isCausal, evicts] = [attributes.flag("causal", true), attributes.flag("sliding_window_cache")];
  const stage = [undefined, 2, 3][attributes.int("qk_output", 0)];
  const sharedEpsilon = attributes.float("qk_norm_epsilon", 1e-6);
  const epsilons = ["q", "k"].map((side) => attributes.float(`${side}_norm_epsilon`, sharedEpsilon));
  for (const side of ["k", "v"]) attributes.choice(`${side}_quant_type`, ["NONE"]);
  attributes.ignore("kv_cache_bit_width");
  if (evicts && window <= 0) fail("FORMAT", `${who}: sliding_window_cache needs a local_window_size`);
  if (evicts && stage) fail("UNSUPPORTED", `${who}: qk_output is not supported with sliding_window_cache`);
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

  return (inputs) => {
    const [q, k, v, pastKey, pastValue, lastPlaces, totalLength, cos, sin, givenPlaces, bias, givenSinks] = inputs;
    const [norms, unpadded] = [inputs.slice(14, 16), inputs[16]];
    const parts = headsOf(q, k, v);
    const [[batch, , length], added] = [parts[0].shape, parts[1].shape[2]];
    const total = numberOf(who, "total_sequence_length", required(who, "total_sequence_length", totalLength));
    const column = (name: string, vector: Value | undefined): Value => {
      checkShapeOf(who, name, reshape(required(who, name, vector), [-1]), [batch]);
      return reshape(cast(vector as Value, "int32"), [batch, 1]);
    };
    const lasts = column("seqlens_k", lastPlaces);
    // A first prompt is padded at its end, and so begins at 0 whatever its length.
    const ownStarts = (): Value =>
      total === length ? full(backend, { dtype: "int32", shape: [batch, 1] }, 0) : maximum(sub(lasts, length - 1), 0);
    const starts = unpadded ? add(sub(lasts, column("query_seqlens", unpadded)), 1) : ownStarts();
    const places = runFrom(starts, length);

    // A layer that reads another's cache brings no keys of its own.
    if (added !== length && added !== 0) fail("SHAPE", `${who}: ${length} queries came with ${added} keys`);
    const [query, latestKey] = parts.slice(0, added ? 2 : 1).map((part, i) => {
      const x = norms[i] ? rmsNorm(part, part.shape[3], norms[i], epsilons[i]) : part;
      if (!rotates) return x;
      const tables = [required(who, "cos_cache", cos), required(who, "sin_cache", sin)] as const;
      return rope(x, ...tables, givenPlaces ? placesOf(givenPlaces, length) : places, isInterleaved);
    });

    // The past is just as long as it needs to be, or a buffer with room to spare, or one that holds a window.
    const room = pastKey?.shape[2] ?? 0;
    const least = evicts ? window : unpadded ? 0 : total - added;
    const capacity = evicts ? room + added : Math.max(room, total);
    const gone = evicts ? dropped(starts, room, window) : undefined;
    const rows = gone ? sub(places, gone) : places;
    const [key, value] = [latestKey, parts[2]].map((latest, i) => {
      const past = [pastKey, pastValue][i];
      if (!past && least <= 0 && total === added) return latest;
      checkCache(node, 3 + i, past, [batch, heads, Math.max(room, least), (added ? latest : query).shape[3]]);
      return added ? extendCache(past, indicesAlong(rows, 2, latest.shape), latest, capacity) : past;
    });

    const mask = bias && (gone ? shifted(bias, 3, gone, capacity) : lengthened(bias, key.shape[2]));
    const sinks = givenSinks ?? (isSmooth ? full(backend, { dtype: q.dtype, shape: [queryHeads] }, 0) : undefined);
    const lengths = reshape(add(isCausal ? narrow(rows, 1, length - 1, 1) : lasts, 1), [batch]);
    const { result, stages } = attend(query, key, value, { ...settings, lengths, masks: [mask], sinks });

    const shift = gone && added ? sub(dropped(add(lasts, 1), room, window), gone) : undefined;
    const presents = [key, value].map((x) => (shift ? shifted(x, 2, shift, room) : x));
    return [mergeHeads(result), ...presents, stage && stages ? narrow(stages[stage], 3, 0, total) : undefined];
  };
});
