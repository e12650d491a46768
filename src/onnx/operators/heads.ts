// What the attention operators share. Heads are [batch, heads, length, width].

import { fail } from "../../core/errors.js";
import type { Value } from "../../core/value.js";
import { add, div, mul, sub } from "../../ops/arithmetic.js";
import { attention, repeatHeads, softmaxOfVisible } from "../../ops/attention.js";
import { ge, le, logicalAnd, where } from "../../ops/compare.js";
import { cast } from "../../ops/copy.js";
import { positions } from "../../ops/create.js";
import { cat, split, stack } from "../../ops/join.js";
import { matmul } from "../../ops/matmul.js";
import { widened } from "../../ops/reduce.js";
import { tanh } from "../../ops/unary.js";
import { expand, narrow, reshape, slice, transpose, unsqueeze } from "../../ops/view.js";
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

export function appended(past: Value | undefined, latest: Value): Value {
  return past ? cat([past, latest], 2) : latest;
}

/** One number for each item of the batch, to broadcast against scores. */
export function perItem(vector: Value): Value {
  return reshape(cast(vector, "int32"), [vector.numel, 1, 1, 1]);
}

/** Turns pairs of features by the angles of `cos` and `sin` [batch, length, pairs]. Later features stay as they are. */
export function rotated(who: string, heads: Value, cos: Value, sin: Value, isInterleaved: boolean): Value {
  for (const table of [cos, sin]) checkRank(who, "a table of angles at the positions", table, 3);
  const [pairs, width] = [cos.shape[2], heads.shape[3]];
  if (2 * pairs > width) fail("SHAPE", `${who}: ${pairs} angles are too many for heads of ${width}`);
  const x = widened(heads);
  const [first, second, rest] = split(x, [pairs, pairs, width - 2 * pairs], 3);
  const [real, imaginary] = isInterleaved ? [0, 1].map((start) => slice(x, 3, start, 2 * pairs, 2)) : [first, second];
  const [c, s] = [cos, sin].map((table) => unsqueeze(widened(table), 1));
  const parts = [sub(mul(real, c), mul(imaginary, s)), add(mul(real, s), mul(imaginary, c))];
  const turned = isInterleaved ? [reshape(stack(parts, 4), [...x.shape.slice(0, 3), 2 * pairs])] : parts;
  return cast(cat(2 * pairs < width ? [...turned, rest] : turned, 3), heads.dtype);
}

export interface Attending {
  /** By default one over the square root of the width. */
  readonly scale?: number;
  /** Bool masks, which are true where a query sees a key, and floats to add to the scores. */
  readonly masks?: readonly (Value | undefined)[];
  /** The position of the first query among the keys: one for all, or `perItem`. */
  readonly offset?: number | Value;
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
  readonly stages?: readonly [product: Value, capped: Value, masked: Value, weights: Value];
}

function applyMask(scores: Value, mask: Value): Value {
  return mask.dtype === "bool" ? where(mask, scores, -Infinity) : add(scores, mask);
}

function joinMasks(a: Value, b: Value): Value {
  if (a.dtype !== "bool") return applyMask(a, b);
  return b.dtype === "bool" ? logicalAnd(a, b) : applyMask(b, a);
}

/** A query that sees no key gives zeros. */
export function attend(query: Value, key: Value, value: Value, how: Attending): Attended {
  const { scale = 1 / Math.sqrt(query.shape[3]), offset = 0, behind = Infinity, ahead = Infinity, softcap = 0 } = how;
  const isFused = softcap <= 0 && !how.sinks && !how.wantsStages;
  const causalOffset = isFused && ahead < Infinity && typeof offset === "number" ? offset + ahead : undefined;
  const distances = (): Value =>
    sub(positions(key.backend, key.shape[2]), add(positions(key.backend, query.shape[2], 2), offset));
  const masks = [
    ahead < Infinity && causalOffset === undefined ? le(distances(), ahead) : undefined,
    behind < key.shape[2] ? ge(distances(), -behind) : undefined,
    ...(how.masks ?? []),
  ].filter((mask) => mask !== undefined);
  const mask = masks.length > 0 ? masks.reduce(joinMasks) : undefined;
  if (isFused) {
    return { result: attention(query, key, value, { mask, scale, causal: causalOffset !== undefined, causalOffset }) };
  }

  const [keys, values] = [key, value].map((x) => repeatHeads(widened(x), query.shape[1]));
  const product = matmul(mul(widened(query), scale), transpose(keys, 2, 3));
  const capped = softcap > 0 ? mul(tanh(div(product, softcap)), softcap) : product;
  const masked = mask ? applyMask(capped, mask) : capped;
  const sinks = how.sinks && expand(reshape(how.sinks, [-1, 1, 1]), [...masked.shape.slice(0, 3), 1]);
  const weights = narrow(softmaxOfVisible(sinks ? cat([masked, sinks], 3) : masked), 3, 0, key.shape[2]);
  const narrowed = (x: Value): Value => cast(x, query.dtype);
  return {
    result: narrowed(matmul(weights, values)),
    stages: how.wantsStages ? [narrowed(product), narrowed(capped), narrowed(masked), narrowed(weights)] : undefined,
  };
}
