// SmolLM2-135M-Instruct, against transformers and the Rust tokenizer.
import assert from "node:assert/strict";
import { statSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { createDevice } from "lanewise";
import { loadFor } from "../unit/llm/support.js";
import { assertGreedy, expectedOf, folderOf } from "./language-support.js";

const HEADER_BYTES = 1.8e6;
/** What docs/llm.md states. */
const WORKING_BYTES = 4e6;

const { chats, texts } = expectedOf("smollm2-135m-replies");
const gguf = (format) => join(folderOf("smollm2-135m-gguf"), `${format}.gguf`);

for (const [kind, source] of Object.entries({ "bfloat16 folder": folderOf("smollm2-135m"), "F16 file": gguf("F16") })) {
  test(`the ${kind} gives the Rust tokenizer's ids, and transformers' 64 greedy tokens on five prompts`, async (t) => {
    const llm = await loadFor(t, source);
    for (const { text, ids } of texts) {
      assert.deepEqual(llm.tokenize(text), ids, text);
      assert.equal(llm.detokenize(ids), text);
    }
    assert.equal(chats.length, 5);
    for (const chat of chats) await assertGreedy(llm, chat);
  });
}

test("quantizing as it loads gives what llama-quantize's file does", async (t) => {
  const logitsOf = async (...args) => (await loadFor(t, ...args)).createContext().feed(chats[0].prompt);
  assert.deepEqual(await logitsOf(gguf("F16"), { quantize: "q8_0" }), await logitsOf(gguf("Q8_0")));
});

for (const format of ["Q8_0", "Q4_0", "Q4_K_M"]) {
  test(`${format} takes at most 1.15 times its stored weights, with the cache and the working space`, async (t) => {
    const device = await createDevice();
    t.after(() => device.dispose());
    const llm = await loadFor(t, gguf(format), { device, contextLength: 2048 });
    await llm.generate("So it goes. ".repeat(20), { maxTokens: 3 }).text();
    const stored = statSync(gguf(format)).size - HEADER_BYTES;
    const beyondCache = device.memory().peakBytes - llm.info.cacheBytes;
    t.diagnostic(`${llm.info.weightBytes} bytes of weights for ${stored}; ${beyondCache - llm.info.weightBytes} more`);
    assert.equal(llm.info.cacheBytes, 2 * 30 * 3 * (2048 + 3) * 64 * 4);
    assert.ok(llm.info.weightBytes <= 1.15 * stored);
    assert.ok(beyondCache <= llm.info.weightBytes + WORKING_BYTES);
  });
}
