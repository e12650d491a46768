// Chooses the next token from its logits.

import { checkInteger, checkNumber } from "../core/arguments.js";
import { fail } from "../core/errors.js";
import { indexGenerator } from "../data/shuffle.js";

/** They apply in transformers' order: the penalty, the temperature, `topK`, `topP` and `minP`. */
export interface SamplingOptions {
  /** What the logits are divided by: 0.7, by default. With 0, the likeliest token is always taken. */
  temperature?: number;
  /** Only this many of the likeliest tokens are kept: 40, by default. 0 keeps all. */
  topK?: number;
  /** Only the fewest tokens whose probabilities sum to this are kept. By default 1, which keeps all. */
  topP?: number;
  /** Only tokens at least this share as likely as the likeliest are kept. By default 0, which keeps all. */
  minP?: number;
  /** Above 1, it makes every token of the prompt and the reply less likely to come again. By default 1. */
  repetitionPenalty?: number;
  /** An integer that makes the reply repeatable. By default each reply has another. */
  seed?: number;
}

export const SAMPLING_OPTIONS = ["temperature", "topK", "topP", "minP", "repetitionPenalty", "seed"] as const;

/** It may change the logits. `earlier` is every token so far. */
export type TokenSampler = (logits: Float32Array, earlier: readonly number[]) => number;

export function createSampler(who: string, options: SamplingOptions): TokenSampler {
  const { temperature = 0.7, topK = 40, topP = 1, minP = 0, repetitionPenalty = 1 } = options;
  const { seed = Math.floor(Math.random() * 2 ** 48) } = options;
  checkNumber(who, "temperature", temperature, 0);
  checkInteger(who, "topK", topK, 0);
  checkNumber(who, "topP", topP, 0, 1);
  checkNumber(who, "minP", minP, 0, 1);
  if (checkNumber(who, "repetitionPenalty", repetitionPenalty, 0) === 0) {
    fail("ARGUMENT", `${who}: repetitionPenalty must be above 0; 1 is no penalty`);
  }
  const below = indexGenerator(checkInteger(who, "seed", seed), 0);

  return (logits, earlier) => {
    if (repetitionPenalty !== 1) {
      for (const id of new Set(earlier)) logits[id] *= logits[id] > 0 ? 1 / repetitionPenalty : repetitionPenalty;
    }
    const count = temperature === 0 ? 1 : Math.min(topK || Infinity, logits.length);
    const { ids, kept } = count < logits.length ? highest(logits, count) : { ids: undefined, kept: logits };
    if (!toOdds(kept, temperature || 1)) {
      fail("FORMAT", `${who}: the model's logits are not finite; its weights may be damaged`);
    }
    const chosen = draw(kept, Math.max(minP, leastInNucleus(kept, topP)), below(2 ** 32) / 2 ** 32);
    return ids ? ids[chosen] : chosen;
  };
}

// The loops over a whole vocabulary are functions of their own, which engines optimize within the first token.

/** The `count` highest logits and their ids, in a heap with the lowest first. Most logits cost one comparison. */
function highest(logits: Float32Array, count: number): { ids: Int32Array; kept: Float32Array } {
  const ids = new Int32Array(count);
  const kept = new Float32Array(count).fill(-Infinity);
  for (let id = nextAbove(logits, 0, kept[0]); id < logits.length; id = nextAbove(logits, id + 1, kept[0])) {
    let at = 0;
    for (let child = 1; child < count; at = child, child = 2 * at + 1) {
      if (child + 1 < count && kept[child + 1] < kept[child]) child++;
      if (kept[child] >= logits[id]) break;
      kept[at] = kept[child];
      ids[at] = ids[child];
    }
    kept[at] = logits[id];
    ids[at] = id;
    if (Number.isNaN(logits[id])) break;
  }
  return { ids, kept };
}

/** A NaN counts as above. */
function nextAbove(logits: Float32Array, from: number, least: number): number {
  let id = from;
  for (const { length } = logits; id < length && logits[id] <= least; ) id++;
  return id;
}

/** Turns logits into odds against the best of them, and says whether that was finite and none a NaN. */
function toOdds(logits: Float32Array, temperature: number): boolean {
  let best = -Infinity;
  for (let i = 0; i < logits.length; i++) best = Math.max(best, logits[i]);
  for (let i = 0; i < logits.length; i++) logits[i] = Math.exp((logits[i] - best) / temperature);
  return Number.isFinite(best);
}

function sumFrom(odds: Float32Array, least: number): number {
  let sum = 0;
  for (let i = 0; i < odds.length; i++) if (odds[i] >= least) sum += odds[i];
  return sum;
}

/** The lowest odds among the fewest tokens that have `share` of the total. */
function leastInNucleus(odds: Float32Array, share: number): number {
  if (share === 1) return 0;
  const total = sumFrom(odds, 0);
  // All the tokens below this together have less than the share that is left out, so they need no sorting.
  const negligible = ((1 - share) * total) / odds.length;
  const candidates: number[] = [];
  for (let i = 0; i < odds.length; i++) if (odds[i] >= negligible) candidates.push(odds[i]);
  let missing = share * total;
  for (const candidate of Float32Array.from(candidates).sort().reverse()) {
    missing -= candidate;
    if (missing <= 0) return candidate;
  }
  return 0;
}

/** An index whose odds are at least `least`, in proportion to them, for a `fraction` in [0, 1). */
function draw(odds: Float32Array, least: number, fraction: number): number {
  const target = fraction * sumFrom(odds, least);
  let index = -1;
  for (let sum = 0; sum <= target; ) if (odds[++index] >= least) sum += odds[index];
  return index;
}
