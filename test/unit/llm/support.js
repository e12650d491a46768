// Tiny random models, and what transformers makes of them. test/reference/llm_vectors.py writes both.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { loadLlm } from "lanewise/llm";

const VECTORS = fileURLToPath(new URL("vectors", import.meta.url));
const readJson = (...path) => JSON.parse(readFileSync(join(...path), "utf8"));

export const { lengths: LENGTHS, messages: MESSAGES, texts: TEXTS } = readJson(VECTORS, "inputs.json");
export const MODEL_TYPES = ["llama", "mistral", "qwen2", "qwen3", "gemma3_text"];

/** `files` has the bytes of each by name, and `logits` a row for each of `LENGTHS`. */
export function tinyModel(type) {
  const folder = join(VECTORS, type);
  const files = Object.fromEntries(readdirSync(folder).map((name) => [name, readFileSync(join(folder, name))]));
  const npy = files["logits.npy"];
  const all = new Float32Array(Uint8Array.from(npy.subarray(10 + npy.readUint16LE(8))).buffer);
  const size = all.length / LENGTHS.length;
  const firstGguf = Object.keys(files)
    .sort()
    .find((name) => name.endsWith(".gguf"));
  return {
    folder,
    gguf: join(folder, firstGguf),
    files,
    logits: LENGTHS.map((_, row) => all.subarray(row * size, (row + 1) * size)),
    ...readJson(folder, "expected.json"),
  };
}

/** A model that lasts as long as the test. */
export async function loadFor(t, source, options) {
  const llm = await loadLlm(source, options);
  t.after(() => llm.dispose());
  return llm;
}

/** The arguments of `loadLlm` for a folder in memory, with some of its JSON files' fields changed. */
export function changedFolder({ files }, changes) {
  const externalData = { ...files };
  for (const [name, change] of Object.entries(changes)) {
    const json = JSON.parse(files[name] ?? "{}");
    externalData[name] = Buffer.from(
      JSON.stringify(typeof change === "function" ? change(json) : { ...json, ...change }),
    );
  }
  return [externalData["config.json"], { externalData }];
}

/** Feeds the model's sequence, and gives the largest difference from transformers' logits. */
export async function logitsError(llm, { sequence, logits }) {
  const context = llm.createContext();
  let error = 0;
  for (const [row, length] of LENGTHS.entries()) {
    const actual = await context.feed(sequence.slice(context.length, length));
    assert.equal(actual.length, logits[row].length);
    error = Math.max(error, ...actual.map((logit, id) => Math.abs(logit - logits[row][id])));
  }
  context.dispose();
  return error;
}

export async function assertLogits(llm, model, tolerance = 1e-3) {
  const error = await logitsError(llm, model);
  assert.ok(error <= tolerance, `the logits are off by ${error}`);
}

/** A reply shows these tokens up to an end token, less special ones. Random bytes may end inside a character. */
export function assertShows(llm, text, ids) {
  const spellings = ids.map((id) => llm.detokenize([id]));
  const end = spellings.findIndex((text) => /^<(\|(eot_id|im_end|endoftext)\||\/s|end_of_turn)>$/.test(text));
  const shown = ids.filter(
    (_, i) => (end < 0 || i < end) && !/^(<\|.+\|>|<(unk|s|start_of_turn)>|\[\/?INST\])$/.test(spellings[i]),
  );
  assert.equal(...[text, llm.detokenize(shown)].map((each) => each.replace(/\ufffd+$/, "")));
}
