// The ranks of a tokenizer's merges. There may be half a million, and the library would rank them all in one task.

import { Tokenizer } from "@huggingface/tokenizers";
import { TimeSlice } from "../core/event-loop.js";

/** Two tokens, or both in one string with a space between them. */
export type Merge = string | readonly string[];

/** About a millisecond's worth. */
const MERGES_AT_ONCE = 1024;

const NO_STAGES = { added_tokens: [], normalizer: null, pre_tokenizer: null, post_processor: null, decoder: null };

function merged(merge: Merge): string {
  return typeof merge === "string" ? merge.replace(" ", "") : merge[0] + merge[1];
}

/** For a model's `bpe_ranks`, without the merges that make a `barred` token. */
export async function rankMerges(merges: Iterable<Merge>, barred: ReadonlySet<string>): Promise<Map<string, number>> {
  const slice = new TimeSlice();
  const ranks = new Map<string, number>();
  const batch: Merge[] = [];
  let ranked = 0;
  // The form of the keys is the library's own affair, so it makes them.
  const rankBatch = (): void => {
    const { model } = new Tokenizer({ ...NO_STAGES, model: { type: "BPE", vocab: {}, merges: batch } }, {});
    for (const [key, rank] of model.bpe_ranks) ranks.set(key, ranked + rank);
    ranked += batch.splice(0).length;
  };
  for (const merge of merges) {
    if (barred.size > 0 && barred.has(merged(merge))) continue;
    if (batch.push(merge) < MERGES_AT_ONCE) continue;
    rankBatch();
    await slice.renew();
  }
  rankBatch();
  return ranks;
}
