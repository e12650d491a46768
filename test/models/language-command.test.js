import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { join } from "node:path";
import { text as readAll } from "node:stream/consumers";
import { test } from "node:test";
import { startHub } from "../support/hub.js";
import { loadFor, tinyModel } from "../unit/llm/support.js";
import { ROOT } from "./reference.js";

const model = tinyModel("qwen3");
const GREEDY = ["--temperature", "0", "--max-tokens", "12"];

async function lanewise(args, { input = "", env } = {}) {
  const child = spawn(process.execPath, [join(ROOT, "dist/node/cli.js"), ...args], { env: { ...process.env, ...env } });
  child.stdin.end(input);
  const closed = new Promise((resolve) => child.on("close", resolve));
  const [stdout, stderr, status] = await Promise.all([readAll(child.stdout), readAll(child.stderr), closed]);
  return { stdout, stderr, status };
}

async function json(args, options) {
  const { stdout, stderr, status } = await lanewise([...args, "--json"], options);
  assert.equal(status, 0, stderr);
  return { ...JSON.parse(stdout), stderr };
}

test("chat takes each line as a turn, and keeps the conversation", async (t) => {
  const { replies } = await json(["chat", model.folder, "--system", "Be brief.", ...GREEDY], { input: "One\r\n\nTwo" });
  const llm = await loadFor(t, model.folder);
  const messages = [{ role: "system", content: "Be brief." }];
  for (const [turn, content] of ["One", "Two"].entries()) {
    messages.push({ role: "user", content });
    assert.equal(replies[turn].text, await llm.chat(messages, { temperature: 0, maxTokens: 12 }).text());
    messages.push({ role: "assistant", content: replies[turn].text });
  }
  assert.equal(replies.length, 2);
  assert.ok(replies[1].stats.reusedTokens >= replies[0].stats.promptTokens);
});

test("chat prints a reply with its control codes spelt out", async () => {
  const args = ["chat", model.gguf, "--raw", "--prompt", "Once", "--temperature", "100", "--top-k", "0", "--seed", "3"];
  const { replies } = await json(args);
  assert.match(replies[0].text, /[^\P{Cc}\n\t]/u);
  const { stdout, stderr } = await lanewise([...args, "--stats"]);
  assert.doesNotMatch(stdout, /[^\P{Cc}\n\t]/u);
  assert.match(stdout, /\\u00[01]/);
  assert.match(stderr, /prompt: \d+ tokens, 0 reused, [\d.]+ tokens\/s; reply: \d+ tokens/);
});

test("chat forgets the oldest turns when the context is full, and refuses one that cannot fit", async () => {
  const args = ["chat", model.gguf, "--context", "120", ...GREEDY];
  const { replies, stderr } = await json(args, { input: "Go on.\n".repeat(6) });
  assert.equal(replies.length, 6);
  assert.match(stderr, /the oldest turns are forgotten/);
  const refused = await lanewise([...args, "--prompt", "Go on. ".repeat(50)]);
  assert.equal(refused.status, 1);
  assert.match(refused.stderr, /past the contextLength of 120/);
});

test("chat forgets old turns before they leave a reply no room", async () => {
  const args = ["chat", model.gguf, "--context", "120", ...GREEDY];
  const input = Array.from({ length: 24 }, (_, turn) => `Go${" on".repeat(turn % 5)}.\n`).join("");
  const { replies } = await json(args, { input });
  assert.ok(Math.max(...replies.map(({ stats }) => stats.promptTokens)) <= 120 - 12);
  assert.ok(replies.every(({ finishReason }) => finishReason !== "context"));
});

test("a wrong command line is refused before the model is looked for", async () => {
  for (const wrong of [
    ["--top-p", "2"],
    ["--quantize", "int4"],
    ["--raw", "--system", "x"],
  ]) {
    assert.equal((await lanewise(["chat", "absent.gguf", ...wrong])).status, 2, String(wrong));
  }
});

test("inspect reads only the header of a GGUF file, and says what keeps it from loading", async (t) => {
  const file = Buffer.concat([model.files["model.gguf"], Buffer.alloc(2 ** 20)]);
  file.write("mamba", file.indexOf("qwen3"));
  const hub = await startHub({ "model.gguf": file });
  t.after(hub.close);
  hub.stallAt = 2 ** 19;
  const remote = await json(["inspect", "hf:owner/name/model.gguf", "--no-cache"], { env: { HF_ENDPOINT: hub.url } });
  assert.match(remote.refusal, /^the architecture "mamba" is not supported/);

  const { tensors, metadata, model: info } = await json(["inspect", model.gguf]);
  const embeddings = tensors.find(({ name }) => name === "token_embd.weight");
  assert.deepEqual(embeddings, { name: "token_embd.weight", dtype: "f16", shape: [384, 16], bytes: 384 * 16 * 2 });
  assert.deepEqual(
    [metadata["qwen3.block_count"], metadata["tokenizer.ggml.tokens"], info.layers],
    [2, "384 items", 2],
  );
  assert.match((await lanewise(["inspect", tinyModel("mistral").gguf])).stdout, /^gguf: 21 tensors.*It can be loaded/s);
});

test("bench times a language model's prompt and decoding, and profiles a token", async () => {
  for (const source of [model.gguf, model.folder]) {
    const report = await json(["bench", source, "--prompt-tokens", "70", "--new-tokens", "2", "--profile"]);
    assert.deepEqual([report.promptTokens, report.newTokens, report.runs], [70, 2, 3]);
    assert.equal(report.tokensPerSecond.decoding, 1000 / report.milliseconds.token);
    assert.equal(report.profile.ops.find(({ name }) => name === "attention").calls, 2);
  }
  assert.match((await lanewise(["bench", model.gguf, "--dim", "n=1"])).stderr, /--dim is not for a language model/);
});
