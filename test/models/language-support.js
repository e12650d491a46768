// The models and expected values of test/reference/language_models.py.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { modelFolder } from "./reference.js";

export const folderOf = (name) => modelFolder("language_models", name);
export const expectedOf = (name) => JSON.parse(readFileSync(join(folderOf(name), "expected.json"), "utf8"));

export async function assertGreedy(llm, { messages, prompt, reply, text }) {
  assert.equal(reply.length, 64);
  const actual = llm.chat(messages, { temperature: 0, maxTokens: reply.length });
  assert.equal(await actual.text(), text);
  assert.deepEqual([actual.stats.promptTokens, actual.stats.generatedTokens], [prompt.length, reply.length]);
}
