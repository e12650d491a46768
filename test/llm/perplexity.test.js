import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { expectedOf, folderOf } from "../models/language-support.js";
import { loadFor } from "../unit/llm/support.js";

const { chunks, chunkTokens, perplexities } = expectedOf("smollm2-135m-perplexity");
const text = readFileSync(join(folderOf("smollm2-135m-perplexity"), "text.txt"), "utf8");

function surprise(logits, id) {
  const most = logits.reduce((a, b) => Math.max(a, b));
  return Math.log(logits.reduce((sum, logit) => sum + Math.exp(logit - most), 0)) + most - logits[id];
}

for (const [format, expected] of Object.entries(perplexities)) {
  test(`the perplexity of ${format} is within 1% of llama.cpp's`, async (t) => {
    const llm = await loadFor(t, join(folderOf("smollm2-135m-gguf"), `${format}.gguf`));
    const ids = llm.tokenize(text);
    const context = llm.createContext();
    const surprises = [];
    // As llama-perplexity does, this scores the tokens past the middle of each chunk.
    for (let start = 0; start < chunks * chunkTokens; start += chunkTokens) {
      context.truncate(0);
      for (let next = start + chunkTokens / 2 + 1; next < start + chunkTokens; next++) {
        surprises.push(surprise(await context.feed(ids.slice(start + context.length, next)), ids[next]));
      }
    }
    const perplexity = Math.exp(surprises.reduce((sum, each) => sum + each) / surprises.length);
    t.diagnostic(`${perplexity.toFixed(3)} against ${expected.toFixed(3)}, on ${surprises.length} tokens`);
    assert.ok(Math.abs(perplexity / expected - 1) <= 0.01);
  });
}
