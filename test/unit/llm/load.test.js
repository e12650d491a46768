import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import fc from "fast-check";
import { createDevice, zeros } from "lanewise";
import { encodeSafetensors, loadSafetensors } from "lanewise/io";
import { loadLlm } from "lanewise/llm";
import { startHub } from "../../support/hub.js";
import { rejectsCleanly, rejectsWith } from "../io/support.js";
import { assertLogits, changedFolder, loadFor, tinyModel } from "./support.js";

const llama = tinyModel("llama");
const mistral = tinyModel("mistral");
const GGUF = llama.files["model.gguf"];

/** The GGUF file with `bytes` written `skip` bytes after the end of `text`. */
function patched(text, skip, bytes) {
  const file = Buffer.from(GGUF);
  assert.ok(file.includes(text), text);
  Buffer.from(bytes).copy(file, file.indexOf(text) + text.length + skip);
  return file;
}

const uint32 = (number) => Uint32Array.of(number).buffer;
const uint64 = (number) => BigUint64Array.of(BigInt(number)).buffer;
// A key is followed by its type, and a matrix's name by its rank, two sizes, its type and its offset.
const withInteger = (key, number) => patched(key, 4, uint32(number));
const withText = (key, text) => patched(key, 12, text);
const withTensorType = (type) => patched("blk.1.ffn_up.weight", 20, uint32(type));

const BAD_GGUF = [
  [GGUF.subarray(0, -100), "FORMAT", /truncated: "[\w.]+" should end at byte/],
  [GGUF.subarray(0, 5000), "FORMAT", /truncated/],
  [patched("GGUF", 0, uint32(1)), "UNSUPPORTED", /GGUF version 1/],
  [patched("GGUF", 0, [0, 0, 0, 3]), "UNSUPPORTED", /big-endian/],
  [patched("GGUF", 4, uint64(2 ** 40)), "FORMAT", /the 1099511627776 tensors that its header claims/],
  [patched("GGUF", 12, uint64(2 ** 40)), "FORMAT", /metadata entries that its header claims/],
  [patched("GGUF", 20, uint64(2 ** 60)), "FORMAT", /truncated: an entry of the header/],
  [patched("tokenizer.ggml.tokens", 8, uint64(2 ** 33)), "FORMAT", /array elements that its header claims/],
  [patched("general.architecture", 0, uint32(99)), "FORMAT", /unknown type 99/],
  [patched("blk.1.ffn_up.weight", 0, uint32(5)), "FORMAT", /claims 5 dimensions/],
  [patched("blk.1.ffn_up.weight", 12, uint64(2 ** 40)), "FORMAT", /truncated: "blk.1.ffn_up.weight"/],
  [patched("blk.1.ffn_up.weight", 24, uint64(0)), "FORMAT", /overlap/],
  [patched("blk.1.ffn_up", -8, "0"), "FORMAT", /holds "blk.0.ffn_up.weight" twice/],
  [withText("general.architecture", "mamba"), "UNSUPPORTED", /architecture "mamba" is not supported, only llama, /],
  [withText("tokenizer.ggml.model", "bert"), "UNSUPPORTED", /the tokenizer "bert"/],
  [withText("tokenizer.ggml.pre", "starcoder"), "UNSUPPORTED", /the pre-tokenizer "starcoder"/],
  [withTensorType(16), "UNSUPPORTED", /"blk.1.ffn_up.weight" is stored as IQ2_XXS/],
  [withTensorType(77), "UNSUPPORTED", /stored as TYPE 77/],
  [withTensorType(12), "FORMAT", /not whole q4_k blocks/],
  [withInteger("llama.block_count", 2 ** 32 - 1), "FORMAT", /lacks the tensor "blk.2.attn_norm.weight"/],
  [withInteger("llama.block_count", 1), "UNSUPPORTED", /llama has no place for "blk.1./],
  [withInteger("llama.feed_forward_length", 64), "FORMAT", /is \[32, 32\], but .* make it \[64, 32\]/],
  [withInteger("llama.attention.head_count_kv", 3), "FORMAT", /cannot share 3 heads/],
  [withInteger("llama.context_length", 0), "FORMAT", /llama.context_length must be a positive integer, not 0/],
  [llama.files["model.safetensors"], "FORMAT", /is not a GGUF file or a model's folder: it is a safetensors file/],
];

test("a damaged or unsupported GGUF file is refused with its cause", async () => {
  for (const [file, code, message] of BAD_GGUF) await rejectsCleanly(() => loadLlm(file), code, message);
});

test("no change to a byte of a header gives anything but a model or a LanewiseError", async () => {
  const places = fc.oneof(
    fc.nat(700),
    fc.nat(1400).map((at) => GGUF.indexOf("token_embd.weight") - 200 + at),
  );
  const loads = async (at, byte) => {
    const llm = await loadLlm(GGUF.with(at, byte)).catch((error) => assert.equal(error.name, "LanewiseError", error));
    llm?.dispose();
  };
  await fc.assert(fc.asyncProperty(places, fc.nat(255), loads), { seed: 1, numRuns: 50 });
});

const BAD_FOLDERS = [
  [{ "config.json": { model_type: "gpt2" } }, "UNSUPPORTED", /architecture "gpt2" is not supported/],
  [{ "config.json": { hidden_act: "relu" } }, "UNSUPPORTED", /"relu" for hidden_act/],
  [{ "config.json": { rope_scaling: { type: "yarn" } } }, "UNSUPPORTED", /rope scaling "yarn"/],
  [{ "config.json": { quantization_config: {} } }, "UNSUPPORTED", /float weights, or a GGUF file/],
  [{ "config.json": { hidden_size: "32" } }, "FORMAT", /hidden_size must be a positive integer, not "32"/],
  [{ "config.json": { tie_word_embeddings: false } }, "FORMAT", /lacks the tensor "lm_head.weight"/],
  [{ "tokenizer.json": { pre_tokenizer: { type: "Punctuation" } } }, "UNSUPPORTED", /pre-tokenizer "Punctuation"/],
  [{ "tokenizer.json": { model: { type: "Unigram" } } }, "UNSUPPORTED", /the tokenizer "Unigram"/],
  [{ "tokenizer.json": () => ({}) }, "FORMAT", /tokenizer.json: its tokenizer cannot be read/],
];

test("a damaged or unsupported folder is refused with its cause", async () => {
  for (const [changes, code, message] of BAD_FOLDERS) {
    await rejectsCleanly(() => loadLlm(...changedFolder(llama, changes)), code, message);
  }
  const load = (changed) => loadLlm(...changedFolder({ files: { ...llama.files, ...changed } }, {}));
  const weights = llama.files["model.safetensors"];
  await rejectsCleanly(() => load({ "model.safetensors": weights.subarray(0, -2) }), "FORMAT", /truncated/);
  const extra = encodeSafetensors({ ...(await loadSafetensors(weights)), "model.adapter.weight": zeros([1]) });
  await rejectsWith(load({ "model.safetensors": extra }), "UNSUPPORTED", /no place for "model.adapter.weight"/);
  await rejectsWith(loadLlm(join(llama.folder, "..")), "IO", /is a folder with no config.json/);
});

test("JSON files may start with a byte order mark", async (t) => {
  const mark = ([name, bytes]) => [name, name.endsWith(".json") ? Buffer.from(`\ufeff${bytes}`) : bytes];
  const files = Object.fromEntries(Object.entries(llama.files).map(mark));
  await assertLogits(await loadFor(t, ...changedFolder({ files }, {})), llama);
});

test("the parts of a split GGUF file are found by name, and checked", async (t) => {
  const [first, second] = [1, 2].map((part) => `model-0000${part}-of-00002.gguf`);
  const picked = new File([mistral.files[first]], first);
  await assertLogits(await loadFor(t, picked, { externalData: { [second]: mistral.files[second] } }), mistral);
  await rejectsWith(loadLlm(picked), "IO", /needs the file "model-00002-of-00002.gguf"/);
  await rejectsWith(loadLlm(picked, { externalData: { [second]: GGUF } }), "FORMAT", /is not part 2 of 2/);
  await rejectsWith(loadLlm(mistral.files[first]), "FORMAT", /one of 2 parts, which need their names/);
  await rejectsWith(loadLlm(join(mistral.folder, second)), "FORMAT", /later part; load "model-00001-of-00002.gguf"/);
});

test("wrong options are refused, and a cancelled load frees what it took", async () => {
  await rejectsWith(loadLlm(GGUF, { quantize: "int4" }), "ARGUMENT", /"q8_0", "q4_0"/);
  await rejectsWith(loadLlm(GGUF, { contextLength: 1025 }), "LIMIT", /past the 1024 that the model was made for/);
  await rejectsWith(loadLlm(GGUF, { onProgress: true }), "ARGUMENT", /onProgress/);
  const device = await createDevice({ threads: 1 });
  const controller = new AbortController();
  const onProgress = () => device.memory().liveBytes > 0 && controller.abort(new Error("enough"));
  // Only what is read after the header counts, so the file needs more than the header's buffer takes.
  const file = Buffer.concat([GGUF, Buffer.alloc(2 ** 20)]);
  await assert.rejects(loadLlm(file, { device, onProgress, signal: controller.signal }), /enough/);
  assert.equal(device.memory().liveBytes, 0);
});

async function hubWith(t, files) {
  const hub = await startHub(files);
  process.env.HF_ENDPOINT = hub.url;
  t.after(hub.close);
  return hub;
}

test("shards and parts stream from the Hub, with one figure of progress", async (t) => {
  await hubWith(t, mistral.files);
  for (const [path, ending] of [
    ["", ".safetensors"],
    ["/model-00001-of-00002.gguf", ".gguf"],
  ]) {
    const reports = [];
    const llm = await loadFor(t, `hf:owner/name${path}`, {
      cache: false,
      onProgress: (report) => reports.push(report),
    });
    await assertLogits(llm, mistral);
    const size = [1, 2].reduce((sum, part) => sum + mistral.files[`model-0000${part}-of-00002${ending}`].length, 0);
    assert.deepEqual(new Set(reports.map(({ total }) => total)), new Set([undefined, size]));
    assert.equal(reports.at(-1).loaded, size);
  }
});

test("what a header tells is refused before the weights arrive", async (t) => {
  const padding = Buffer.alloc(2 ** 20);
  const files = {
    "fits.gguf": GGUF,
    "mamba.gguf": withText("general.architecture", "mamba"),
    "iq2.gguf": withTensorType(16),
  };
  const hub = await hubWith(
    t,
    Object.fromEntries(Object.entries(files).map(([name, file]) => [name, Buffer.concat([file, padding])])),
  );
  hub.stallAt = padding.length / 2;
  const load = (address, options) => loadLlm(`hf:owner/${address}`, { cache: false, ...options });
  await rejectsWith(load("name/mamba.gguf"), "UNSUPPORTED", /mamba/);
  await rejectsWith(load("name/iq2.gguf"), "UNSUPPORTED", /IQ2_XXS/);
  await rejectsWith(load("gated"), "IO", /the repository is gated/);
  await rejectsWith(load("absent"), "IO", /no such repository/);

  const device = await createDevice({ threads: 1, maxMemory: 2 ** 20 });
  zeros([150_000], { device });
  const { peakBytes } = device.memory();
  await rejectsWith(
    load("name/fits.gguf", { device }),
    "OUT_OF_MEMORY",
    /cache for 1024 tokens.*a shorter contextLength/,
  );
  assert.equal(device.memory().peakBytes, peakBytes);
});
