import { test } from "node:test";
import { assertGreedy, expectedOf, folderOf } from "../models/language-support.js";
import { loadFor } from "../unit/llm/support.js";

test("SmolLM2-360M-Instruct gives transformers' greedy tokens", async (t) => {
  await assertGreedy(await loadFor(t, folderOf("smollm2-360m")), expectedOf("smollm2-360m-replies").chats[0]);
});
