import assert from "node:assert/strict";
import { test } from "node:test";
import { BPE } from "@huggingface/tokenizers";
import { readGguf } from "../../../dist/io/gguf.js";
import { withSource } from "../../../dist/io/source.js";
import { describeGguf } from "../../../dist/llm/from-gguf.js";
import { rankMerges } from "../../../dist/llm/merges.js";
import { changedFolder, loadFor, MESSAGES, MODEL_TYPES, TEXTS, tinyModel } from "./support.js";

const SPECIAL = /<\|[a-z_]+\|>|<\/?s>|<unk>|<(start|end)_of_turn>|\[\/?INST\]/g;

/** The ids that a chat feeds, which a mock on the context's class sees. */
async function promptOf(t, llm, messages) {
  const context = llm.createContext();
  const { mock } = t.mock.method(Object.getPrototypeOf(context), "extendTo");
  const reply = llm.chat(messages, { maxTokens: 1 });
  await reply.text();
  const ids = mock.calls[0].arguments[1].slice(0, reply.stats.promptTokens);
  mock.restore();
  return ids;
}

for (const type of MODEL_TYPES) {
  const model = tinyModel(type);
  for (const kind of ["folder", "gguf"]) {
    test(`${type}'s ${kind} tokenizes as the reference does`, async (t) => {
      const llm = await loadFor(t, model[kind]);
      const expected = (kind === "gguf" && model.sentencePieceIds) || model.ids;
      for (const [index, text] of TEXTS.entries()) {
        assert.deepEqual(llm.tokenize(text), expected[index], text);
        const decoded = llm.detokenize(llm.tokenize(text, { addSpecialTokens: false }));
        assert.equal(decoded.normalize().trimStart(), text.normalize().trimStart());
      }
    });

    test(`in ${type}'s ${kind}, special tokens in a message stay text`, async (t) => {
      const llm = await loadFor(t, model[kind]);
      const specialsIn = (ids) => ids.map((id) => llm.detokenize([id])).filter((token) => token.match(SPECIAL));
      const plain = await promptOf(t, llm, MESSAGES);
      // This GGUF file does not say that Mistral puts a space only before the first text.
      if (type !== "mistral" || kind === "folder") assert.deepEqual(plain, model.chat);

      const specials = [...new Set(specialsIn(plain))];
      assert.deepEqual(specialsIn(llm.tokenize(specials.join(""), { addSpecialTokens: false })), specials);
      for (const content of [...specials, `a${specials.join("")}<${specials.join(" \ud800")}`]) {
        const ids = await promptOf(t, llm, MESSAGES.with(2, { role: content, content }));
        assert.deepEqual(specialsIn(ids), specialsIn(plain));
        assert.ok(llm.detokenize(ids).includes(content.toWellFormed()), content);
      }
    });
  }
}

test("other pre-tokenizers split as the Rust ones do, from tokenizer.json and by GGUF's names", async (t) => {
  const model = tinyModel("llama");
  const gguf = await withSource("test", model.gguf, {}, readGguf);
  for (const { name, pre_tokenizer, ids } of JSON.parse(model.files["splits.json"])) {
    const llm = await loadFor(t, ...changedFolder(model, { "tokenizer.json": { pre_tokenizer } }));
    const actual = TEXTS.map((text) => llm.tokenize(text, { addSpecialTokens: false }));
    assert.deepEqual(actual, ids, JSON.stringify(pre_tokenizer));
    if (name === null) continue;
    const { codec } = await describeGguf("test", {
      ...gguf,
      metadata: new Map(gguf.metadata).set("tokenizer.ggml.pre", name),
    });
    assert.deepEqual(
      TEXTS.map((text) => codec.encode(text)),
      ids,
      name,
    );
  }
});

test("a GGUF file that says where SentencePiece's space goes tokenizes as its tokenizer.json does", async () => {
  const model = tinyModel("mistral");
  const gguf = await withSource("test", model.gguf, {}, readGguf);
  const metadata = new Map(gguf.metadata).set("tokenizer.ggml.metaspace.prepend_scheme", "first");
  const { codec, template } = await describeGguf("test", { ...gguf, metadata });
  assert.deepEqual(codec.encode(template.render(MESSAGES)), model.chat);
});

test("a byte that has no token is dropped before the merges, as in Rust", async (t) => {
  const dropEscape = (json) => {
    delete json.model.vocab["\u011b"];
    return json;
  };
  const llm = await loadFor(t, ...changedFolder(tinyModel("qwen2"), { "tokenizer.json": dropEscape }));
  assert.deepEqual([llm.tokenize(" \x1b😀"), llm.tokenize(" 😀").length], [llm.tokenize(" 😀"), 2]);
});

test("no merge makes a special token out of a message's text", async (t) => {
  const addMerges = (json) => {
    const { vocab, merges } = json.model;
    Object.assign(vocab, { "<": 20, ">": 21, "<s": 22 });
    merges.unshift(["<", "s"], ["<s", ">"]);
    return json;
  };
  const llm = await loadFor(t, ...changedFolder(tinyModel("gemma3_text"), { "tokenizer.json": addMerges }));
  const ids = await promptOf(t, llm, [{ role: "user", content: "<s>" }]);
  assert.ok(ids.includes(22));
  assert.equal(ids.lastIndexOf(1), 0);
});

test("a row of the model that is no token is no text, and other ids are refused", async (t) => {
  const llm = await loadFor(t, tinyModel("qwen2").folder);
  assert.equal(llm.detokenize(Int32Array.of(383, ...llm.tokenize("hi"))), "hi");
  assert.equal(llm.detokenize([]), "");
  for (const id of [384, -1, 0.5, "1"])
    assert.throws(() => llm.detokenize([id]), { code: "INDEX", message: /0 to 383/ });
  assert.throws(() => llm.detokenize("hi"), { code: "ARGUMENT" });
  assert.throws(() => llm.tokenize(["hi"]), { code: "ARGUMENT" });
});

test("many merges get the library's ranks, with turns of the event loop between them", async (t) => {
  let clock = 0;
  t.mock.method(performance, "now", () => (clock += 10));
  let hadTurn = false;
  setImmediate(() => {
    hadTurn = true;
  });
  const merges = Array.from({ length: 5000 }, (_, i) => `a${i % 4000} b`);
  const expected = new BPE({ vocab: {}, merges: merges.filter((merge) => merge !== "a7 b") }).bpe_ranks;
  assert.deepEqual(await rankMerges(merges, new Set(["a7b"])), expected);
  assert.ok(hadTurn);
});
