import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { encodeSafetensors, loadSafetensors } from "lanewise/io";
import { AsyncBackend } from "../../support/async-device.js";
import { testBackend } from "../../support/devices.js";
import {
  assertLogits,
  assertShows,
  changedFolder,
  loadFor,
  logitsError,
  MESSAGES,
  MODEL_TYPES,
  tinyModel,
} from "./support.js";

const GREEDY = { temperature: 0, maxTokens: 24 };

for (const type of MODEL_TYPES) {
  const model = tinyModel(type);
  const sources = {
    folder: model.folder,
    GGUF: model.gguf,
    "config of version 5": join(model.folder, "config-v5.json"),
  };
  for (const [kind, source] of Object.entries(sources)) {
    test(`${type} gives transformers' logits from its ${kind}, and frees all that it took`, async (t) => {
      const { device } = testBackend();
      const llm = await loadFor(t, source, { device, contextLength: 77 });
      await assertLogits(llm, model);
      llm.dispose();
      assert.equal(device.memory().liveBytes, 0);
    });
  }

  test(`${type} gives transformers' greedy reply, with a repetition penalty too`, async (t) => {
    const llm = await loadFor(t, model.folder);
    const reply = llm.chat(MESSAGES, GREEDY);
    assertShows(llm, await reply.text(), model.reply);
    assert.equal(reply.stats.promptTokens, model.chat.length);
    assert.notDeepEqual(model.penalizedReply, model.reply);
    const penalized = llm.chat(MESSAGES, { ...GREEDY, repetitionPenalty: 1.5 });
    assertShows(llm, await penalized.text(), model.penalizedReply);
  });
}

test("the references depend on each window and rope scaling", async (t) => {
  const changes = [
    ["llama", { rope_scaling: null }],
    ["mistral", { sliding_window: null }],
    ["qwen2", { use_sliding_window: false }],
    ["gemma3_text", { sliding_window: 6 }],
    ["gemma3_text", { rope_scaling: null }],
    ["gemma3_text", { query_pre_attn_scalar: 16 }],
  ];
  for (const [type, change] of changes) {
    const model = tinyModel(type);
    const llm = await loadFor(t, ...changedFolder(model, { "config.json": change }));
    assert.ok((await logitsError(llm, model)) > 0.01, JSON.stringify(change));
  }
});

test("the text model of a Gemma 3 that also sees images loads alone", async (t) => {
  const model = tinyModel("gemma3_text");
  const tensors = await loadSafetensors(model.files["model.safetensors"]);
  const renamed = Object.fromEntries(Object.entries(tensors).map(([name, x]) => [`language_model.${name}`, x]));
  const weights = encodeSafetensors({ ...renamed, "vision_tower.post_layernorm.weight": tensors["model.norm.weight"] });
  const files = { ...model.files, "model.safetensors": weights };
  const nest = (text_config) => ({ model_type: "gemma3", text_config });
  await assertLogits(await loadFor(t, ...changedFolder({ files }, { "config.json": nest })), model);
});

test("a head that is in the file is used, even where the config ties it", async (t) => {
  const model = tinyModel("qwen2");
  await assertLogits(
    await loadFor(t, ...changedFolder(model, { "config.json": { tie_word_embeddings: true } })),
    model,
  );
});

test("quantize shrinks float matrices as they load, from either kind of file", async (t) => {
  const model = tinyModel("llama");
  const { weightBytes } = (await loadFor(t, model.folder)).info;
  for (const source of [model.folder, model.gguf]) {
    const llm = await loadFor(t, source, { quantize: "q8_0" });
    assert.deepEqual(llm.info.formats, ["q8_0"]);
    assert.ok(llm.info.weightBytes < 0.6 * weightBytes);
    await assertLogits(llm, model, Math.max(...model.logits[0]) / 10);
  }
});

test("a device that is only read asynchronously plans once, and waits once for each token", async (t) => {
  const model = tinyModel("qwen3");
  const backend = new AsyncBackend();
  const llm = await loadFor(t, model.gguf, { device: backend.device });
  await assertLogits(llm, model);

  const compile = t.mock.method(backend, "compile");
  const context = llm.createContext();
  backend.waits = 0;
  for (let i = 0; i < 500; i++) await context.feed([i % 100]);
  assert.deepEqual([compile.mock.callCount(), backend.waits], [1, 500]);
});
