import assert from "node:assert/strict";
import { test } from "node:test";
import { defaultDevice } from "lanewise";
import { BATCH_TOKENS } from "../../../dist/llm/context.js";
import { assertShows, changedFolder, loadFor, MESSAGES, tinyModel } from "./support.js";

const model = tinyModel("qwen3");
const GREEDY = { temperature: 0, maxTokens: 24 };
const OTHER = [{ role: "user", content: "Something else." }];

async function piecesOf(reply) {
  const pieces = [];
  for await (const piece of reply) pieces.push(piece);
  return pieces;
}

/** A model that goes on with `text` and then its end token, whatever the prompt. */
async function scripted(t, text, source = model.folder) {
  const llm = await loadFor(t, source);
  const end = source === model.folder ? "<|im_end|>" : "</s>";
  const script = llm.tokenize(text + end, { addSpecialTokens: false });
  const prompts = new Map();
  t.mock.method(Object.getPrototypeOf(llm.createContext()), "extendTo", async (_, tokens) => {
    if (!prompts.has(tokens)) prompts.set(tokens, tokens.length);
    return new Float32Array(llm.info.vocabularySize).with(script[tokens.length - prompts.get(tokens)], 100);
  });
  return llm;
}

test("pieces are whole characters, and an end token stops the reply", async (t) => {
  const text = "Ωμέγα 🦜🧑‍🚀 鸚鵡 \ufffd end";
  for (const source of [model.folder, tinyModel("gemma3_text").gguf]) {
    const reply = (await scripted(t, text, source)).chat(MESSAGES);
    assert.equal(reply.finishReason, undefined);
    const pieces = await piecesOf(reply);
    assert.equal(pieces.join(""), text);
    assert.ok(pieces.length > 9 && pieces.every((piece) => piece !== "" && piece.isWellFormed()), String(pieces));
    assert.deepEqual([await reply.text(), reply.finishReason], [text, "stop"]);
    t.mock.restoreAll();
  }
});

test("a character that maxTokens cuts is left out", async (t) => {
  const reply = (await scripted(t, "q🦜")).chat(MESSAGES, { maxTokens: 2 });
  assert.deepEqual([await reply.text(), reply.finishReason, reply.stats.generatedTokens], ["q", "length", 2]);
});

test("SentencePiece's first space is kept where a text goes on, and not where a message begins", async (t) => {
  const llm = await scripted(t, "the sky", tinyModel("mistral").gguf);
  assert.equal(await llm.generate("See").text(), " the sky");
  assert.equal(await llm.chat(MESSAGES).text(), "the sky");
});

test("no part of a stop string is shown, and what only begins like one is", async (t) => {
  const llm = await scripted(t, "one ENDLESS two END. three EN");
  const expected = [
    ["END.", "one ENDLESS two ", "stop"],
    [["three", "two END!", "wo"], "one ENDLESS t", "stop"],
    ["one", "", "stop"],
    ["END?", "one ENDLESS two END. three EN", "stop"],
  ];
  for (const [stop, text, finishReason] of expected) {
    const reply = llm.generate("x", { stop });
    assert.deepEqual([(await piecesOf(reply)).join(""), reply.finishReason], [text, finishReason]);
  }
});

test("a reply ends with the context, and a prompt past it is refused", async (t) => {
  const llm = await loadFor(t, model.gguf, { contextLength: model.chat.length + 3 });
  const reply = llm.chat(MESSAGES, { temperature: 0 });
  await reply.text();
  assert.deepEqual([reply.finishReason, reply.stats.generatedTokens], ["context", 3]);
  assert.throws(() => llm.chat([...MESSAGES, ...OTHER]), {
    code: "LIMIT",
    message: /has \d+ tokens, past .* up to 1024/,
  });
  assert.throws(() => llm.generate("a".repeat(1e7)), { code: "LIMIT", message: /10000000 characters/ });
});

test("a second turn runs only its new tokens, and gives what a fresh model does", async (t) => {
  const [llm, fresh] = [await loadFor(t, model.gguf), await loadFor(t, model.gguf)];
  const first = llm.chat(MESSAGES.slice(0, 1), { maxTokens: 1 });
  await first.text();
  const { mock } = t.mock.method(Object.getPrototypeOf(llm.createContext()), "stage");
  const second = llm.chat(MESSAGES, GREEDY);
  const text = await second.text();
  const { promptTokens, reusedTokens, generatedTokens } = second.stats;
  assert.deepEqual([first.stats.reusedTokens, reusedTokens], [0, first.stats.promptTokens]);
  assert.equal(
    mock.calls.flatMap((call) => call.arguments[0]).length,
    promptTokens - reusedTokens + generatedTokens - 1,
  );
  assert.equal(text, await fresh.chat(MESSAGES, GREEDY).text());
});

test("a seed repeats a reply", async (t) => {
  const llm = await loadFor(t, model.gguf);
  const texts = [];
  for (const seed of [1, 1, 2, undefined, undefined]) {
    texts.push(await llm.generate("Once", { temperature: 2, maxTokens: 24, seed }).text());
  }
  assert.equal(texts[0], texts[1]);
  assert.equal(new Set(texts).size, 4);
});

test("after a reply is cancelled, at any turn of the event loop, the next one is right", async (t) => {
  const llm = await loadFor(t, model.gguf);
  const long = [{ role: "user", content: "Many words. ".repeat(12) }];
  for (let turns = 0; turns < 6; turns++) {
    const controller = new AbortController();
    const reply = llm.chat(turns % 2 ? long : MESSAGES, { ...GREEDY, signal: controller.signal });
    const rejection = assert.rejects(reply.text(), /enough/);
    for (let i = 0; i < turns; i++) await new Promise(setImmediate);
    controller.abort(new Error("enough"));
    await rejection;
    assert.equal(reply.finishReason, undefined);
    assertShows(llm, await llm.chat(MESSAGES, GREEDY).text(), model.reply);
  }
});

test("leaving the loop pauses a reply, and text() finishes it after another has used the cache", async (t) => {
  const llm = await loadFor(t, model.gguf);
  const reply = llm.chat(MESSAGES, GREEDY);
  for await (const _ of reply) break;
  await llm.chat(OTHER, GREEDY).text();
  assert.ok(reply.stats.generatedTokens < 12);
  assertShows(llm, await reply.text(), model.reply);
});

test("replies that are read at once, nested or abandoned take turns", async (t) => {
  const llm = await loadFor(t, model.gguf);
  const alone = [await llm.chat(MESSAGES, GREEDY).text(), await llm.chat(OTHER, GREEDY).text()];
  assert.deepEqual(await Promise.all([MESSAGES, OTHER].map((messages) => llm.chat(messages, GREEDY).text())), alone);
  await llm.chat(OTHER, GREEDY)[Symbol.asyncIterator]().next();
  for await (const _ of llm.chat(MESSAGES, GREEDY)) {
    assert.equal(await llm.chat(OTHER, GREEDY).text(), alone[1]);
    break;
  }
});

test("disposing of the model rejects a reply that is under way, and frees everything", async (t) => {
  const before = defaultDevice().memory();
  const llm = await loadFor(t, model.gguf);
  const context = llm.createContext();
  await assert.rejects(
    async () => {
      for await (const _ of llm.chat(MESSAGES, GREEDY)) llm.dispose();
    },
    { code: "DISPOSED" },
  );
  await assert.rejects(context.feed([1]), { code: "DISPOSED" });
  assert.throws(() => llm.generate("x"), { code: "DISPOSED" });
  const { liveBytes, tensors } = defaultDevice().memory();
  assert.deepEqual([liveBytes, tensors], [before.liveBytes, before.tensors]);
});

test("a context goes back with truncate, and a refused call leaves it as it was", async (t) => {
  const context = (await loadFor(t, model.gguf, { contextLength: 8 })).createContext();
  const feeding = context.feed([...model.sequence.slice(0, 5), 1, 2, 3]);
  await assert.rejects(context.feed([1]), { code: "ARGUMENT", message: /await/ });
  assert.throws(() => context.truncate(0), { code: "ARGUMENT", message: /await/ });
  await feeding;
  await assert.rejects(context.feed([1]), { code: "LIMIT", message: /1 tokens after 8/ });
  assert.throws(() => context.truncate(9), { code: "ARGUMENT" });
  context.truncate(5);
  await assert.rejects(context.feed([1, 384]), { code: "INDEX" });
  await assert.rejects(context.feed([]), { code: "ARGUMENT" });
  const logits = await context.feed(Int32Array.of(model.sequence[5]));
  assert.ok(logits.every((logit, id) => Math.abs(logit - model.logits[1][id]) < 1e-3));
  assert.equal(context.length, 6);
});

test("a prompt of several batches gives the logits that its tokens do one by one", async (t) => {
  const llm = await loadFor(t, model.gguf, { contextLength: 2 * BATCH_TOKENS + 3 });
  const ids = Array.from({ length: 2 * BATCH_TOKENS + 3 }, (_, i) => model.sequence[i % model.sequence.length]);
  const context = llm.createContext();
  const atOnce = await context.feed(ids);
  context.truncate(0);
  for (const id of ids.slice(0, -1)) await context.feed([id]);
  assert.ok((await context.feed(ids.slice(-1))).every((logit, id) => Math.abs(logit - atOnce[id]) < 1e-3));
});

test("wrong messages and options are refused at the call", async (t) => {
  const llm = await loadFor(t, model.gguf);
  const refusals = [
    [() => llm.chat("Hello"), /a list of one or more/],
    [() => llm.chat([{ role: "user", content: ["a"] }]), /content of message 0/],
    [() => llm.chat([null]), /role of message 0/],
    [() => llm.chat([{ role: "tool", content: "" }]), /template refuses the messages: There are no tools/],
    [() => llm.generate(""), /no tokens/],
    [() => llm.generate(MESSAGES), /expected a string/],
    ...Object.entries({ max_tokens: 1, maxTokens: -1, temperature: -1, topK: 0.5, topP: 2, minP: "0" })
      .concat(Object.entries({ repetitionPenalty: 0, seed: 0.5, stop: [""], signal: {} }))
      .map(([key, value]) => [() => llm.generate("x", { [key]: value }), new RegExp(key)]),
  ];
  for (const [call, message] of refusals) assert.throws(call, { code: "ARGUMENT", message });
});

test("a model with no template, or a broken one, still generates", async (t) => {
  for (const [chat_template, message] of [
    [null, /no chat template/],
    ["{% if", /cannot be parsed/],
  ]) {
    const llm = await loadFor(t, ...changedFolder(tinyModel("qwen2"), { "tokenizer_config.json": { chat_template } }));
    assert.throws(() => llm.chat(MESSAGES), { code: "UNSUPPORTED", message });
    assert.notEqual(await llm.generate("Once", GREEDY).text(), "");
  }
});

test("token ids may be the bigints of an int64 tensor", async (t) => {
  const llm = await loadFor(t, tinyModel("llama").gguf);
  const ids = llm.tokenize("Once upon a time", { addSpecialTokens: false });
  const bigints = BigInt64Array.from(ids, BigInt);
  assert.equal(llm.detokenize(bigints), "Once upon a time");
  assert.deepEqual(await llm.createContext().feed(bigints), await llm.createContext().feed(ids));
  assert.throws(() => llm.detokenize([-1n]), { code: "INDEX" });
});

test("a batch of a prompt pauses for the event loop, and can be cancelled there", async (t) => {
  const llm = await loadFor(t, model.gguf, { contextLength: 2 * BATCH_TOKENS });
  const prompt = llm.detokenize(Array.from({ length: 100 }, (_, i) => model.sequence[i % model.sequence.length]));
  const expected = await llm.generate(prompt, GREEDY).text();
  await llm.generate("Once", GREEDY).text();

  let clock = performance.now();
  t.mock.method(performance, "now", () => (clock += 10));
  const { mock } = t.mock.method(Object.getPrototypeOf(llm.createContext()), "stage");
  const stop = new AbortController();
  const stopOnceStaged = () => (mock.callCount() > 0 ? stop.abort() : setImmediate(stopOnceStaged));
  stopOnceStaged();
  await assert.rejects(llm.generate(prompt, { ...GREEDY, signal: stop.signal }).text(), { name: "AbortError" });
  const again = llm.generate(prompt, GREEDY);
  assert.equal(await again.text(), expected);
  assert.ok(again.stats.reusedTokens <= 1, "the batch ended before the signal came");
});
