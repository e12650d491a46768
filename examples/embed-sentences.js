"use strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Tokenizer } from "@huggingface/tokenizers";
import { onesLike, scope, tensor, zerosLike } from "lanewise";
import { loadOnnx } from "lanewise/onnx";
const DEFAULT_SENTENCES = [
  "A cat sleeps on the warm windowsill.",
  "Interest rates rose for the third time this year.",
  "The kitten is napping in the sun.",
  "Dogs bark."
];
const [folder, ...given] = process.argv.slice(2);
if (!folder) throw new Error("usage: node examples/embed-sentences.js FOLDER [SENTENCE]...");
const readJson = (file) => JSON.parse(readFileSync(join(folder, file), "utf8"));
const tokenizer = new Tokenizer(readJson("tokenizer.json"), readJson("tokenizer_config.json"));
const model = await loadOnnx(join(folder, "model.onnx"));
function embed(sentence) {
  const ids = tensor([tokenizer.encode(sentence).ids], { dtype: "int64" });
  const feeds = { input_ids: ids, attention_mask: onesLike(ids), token_type_ids: zerosLike(ids) };
  const mean = model.runSync(feeds).last_hidden_state.mean([0, 1]);
  return mean.div(mean.norm());
}
const [query = "", ...others] = given.length > 0 ? given : DEFAULT_SENTENCES;
const ranked = scope(() => {
  const target = embed(query);
  return others.map((sentence) => ({ sentence, similarity: embed(sentence).mul(target).sum().item() }));
}).sort((a, b) => b.similarity - a.similarity);
console.log(`Closest to: ${query}`);
for (const { sentence, similarity } of ranked) console.log(`${similarity.toFixed(3).padStart(6)}  ${sentence}`);
model.dispose();
