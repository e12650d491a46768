// What the attention operators share. Heads are [batch, heads, length, width].

import { isInteger } from "../../core/dtype.js";
import { fail } from "../../core/errors.js";
import { formatShape, replaceAt, type Shape, sameShape } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { add } from "../../ops/arithmetic.js";
import { applyMask, attention, attentionStages, repeatHeads } from "../../ops/attention.js";
import { logicalAnd } from "../../ops/compare.js";
import { cast } from "../../ops/copy.js";
import { positions } from "../../ops/create.js";
import { cat, padConstant } from "../../ops/join.js";
import { allWidened } from "../../ops/precision.js";
import { reshape, transpose } from "../../ops/view.js";
import type { OnnxNode } from "../operator.js";
import { checkRank } from "./arguments.js";

/** From [batch, length, heads * width]. What already has four dimensions stays as it is. */
export function splitHeads(who: string, x: Value, heads: number | undefined): Value {
  checkRank(who, "each input", x, 3, 4);
  if (x.rank === 4) return x;
  const [batch, length, hidden] = x.shape;
  if (!heads || heads < 0 || hidden % heads !== 0) fail("SHAPE", `${who}: cannot split ${x} into ${heads ?? 0} heads`);
  return transpose(reshape(x, [batch, length, heads, hidden / heads]), 1, 2);
}

export function mergeHeads(x: Value): Value {
  const [batch, heads, length, width] = x.shape;
  return reshape(transpose(x, 1, 2), [batch, length, heads * width]);
}

/** Refuses a cache or a state that does not have `shape`, by the name under which it was fed. */
export function checkCache(node: OnnxNode, index: number, cache: Value | undefined, shape: Shape): void {
  if (cache && sameShape(cache.shape, shape)) return;
  const name = node.hasInput(index) ? `"${node.inputName(index)}"` : `at input ${index}`;
  fail("SHAPE", `${node.opType}: the cache ${name} must be ${formatShape(shape)} here, not ${cache ?? "absent"}`);
}

/** The latest keys and values after those of the node's inputs `index` and `index + 1`, if it has them. */
export function appended(node: OnnxNode, index: number, past: readonly Value[], latest: readonly Value[]): Value[] {
  if (!past.some(Boolean)) return [...latest];
  return latest.map((rows, i) => {
    checkCache(node, index + i, past[i], replaceAt(rows.shape, 2, past[0]?.shape[2] ?? 0));
    return cat([past[i], rows], 2);
  });
}

/** Positions [batch, length], from such or from the first of them. */
export function placesOf(given: Value, length: number): Value {
  return given.numel === 1 ? add(reshape(given, [1, 1]), positions(given.backend, length)) : given;
}

/** A mask for `keys` keys, which hides those past its end. Integers are added to the scores, as floats are. */
export function lengthened(given: Value, keys: number): Value {
  const mask = isInteger(given.dtype) ? cast(given, "float32") : given;
  const missing = keys - (mask.shape.at(-1) ?? keys);
  if (missing <= 0) return mask;
  const none = mask.shape.map(() => 0);
  return padConstant(mask, none, replaceAt(none, mask.rank - 1, missing), mask.dtype === "bool" ? false : -Infinity);
}

export interface Attending {
  /** By default one over the square root of the width. */
  readonly scale?: number;
  /** Bool masks, which are true where a query sees a key, and floats to add to the scores. */
  readonly masks?: readonly (Value | undefined)[];
  /** The position of the first query among the keys. */
  readonly offset?: number;
  /** In its place: how many keys each item has, of which the queries are the last. */
  readonly lengths?: Value;
  /** How many keys before and after its own position a query sees. By default all. */
  readonly behind?: number;
  readonly ahead?: number;
  /** Squashes the scores into ±softcap, unless it is 0. */
  readonly softcap?: number;
  /** For each head, the score of one more key, whose value is zero. */
  readonly sinks?: Value;
  /** Asks for the scores at each stage, which the fused kernel never holds. */
  readonly wantsStages?: boolean;
}

export interface Attended {
  readonly result: Value;
  /** As `attentionStages` lists them. */
  readonly stages?: readonly Value[];
}

function joinMasks(a: Value, b: Value): Value {
  if (a.dtype !== "bool") return applyMask(a, b);
  return b.dtype === "bool" ? logicalAnd(a, b) : applyMask(b, a);
}

/** A query that sees no key gives zeros. */
export function attend(query: Value, key: Value, value: Value, how: Attending): Attended {
  const { scale = 1 / Math.sqrt(query.shape[3]), offset = 0, behind = Infinity, ahead = Infinity, sinks } = how;
  const masks = how.masks?.filter((mask) => mask !== undefined) ?? [];
  const mask = masks.length > 0 ? masks.reduce(joinMasks) : undefined;
  const lengths = how.lengths && cast(how.lengths, "int32");
  // To see some keys ahead is to be causal from a later position.
  const causal = ahead < Infinity;
  const lead = causal ? ahead : 0;
  const window = behind < Infinity ? behind + 1 + lead : undefined;
  const attrs = { scale, causal, causalOffset: offset + lead, window, softcap: Math.max(how.softcap ?? 0, 0) };
  const result = attention(query, key, value, { ...attrs, mask, lengths, sinks });
  if (!how.wantsStages) return { result };
  const inputs = allWidened([query, repeatHeads(key, query.shape[1]), value, mask, lengths, sinks] as const);
  const stages = attentionStages(inputs, { ...attrs, zeroMaskedRows: true });
  return { result, stages: stages.map((scores) => cast(scores, query.dtype)) };
}
