import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { ones, scope, tensor, zeros } from "lanewise";
import { loadOnnx } from "lanewise/onnx";
import { cosineSimilarity } from "./distance.js";
import { referenceModel } from "./reference.js";
import { assertOutputsClose, testModel } from "./support.js";

for (const name of ["distilbert", "distilgpt2", "vit", "detr", "dinov2"]) testModel("task_models", name);
for (const name of ["piper", "wav2vec2", "whisper-encoder", "whisper-decoder"]) testModel("task_models", name);

testModel("task_models", "minilm-fused");
// onnxruntime rounds to float16 between some of the nodes, and one such step is up to 1e-3.
testModel("task_models", "minilm-float16", (actual, expected) => assertOutputsClose(actual, expected, 4e-3));

// Its vocoder reads the phases of an STFT, which in onnxruntime flip between π and −π with the rounding.
testModel("task_models", "kokoro", ({ waveform: actual }, { waveform: expected }) => {
  const loudness = ({ data }) => Math.sqrt(data.reduce((total, sample) => total + sample ** 2, 0));
  const [cosine, ratio] = [cosineSimilarity(actual.data, expected.data), loudness(actual) / loudness(expected)];
  assert.ok(cosine >= 0.985 && Math.abs(ratio - 1) <= 0.03, `the cosine is ${cosine}, at ${ratio} of the loudness`);
});

test("distilgpt2 decodes the same 50 tokens as onnxruntime from its key-value cache", async (t) => {
  const { folder, path } = referenceModel("task_models", "distilgpt2");
  const expected = JSON.parse(readFileSync(join(folder, "greedy.json"), "utf8"));
  const model = await loadOnnx(path);
  t.after(() => model.dispose());

  const names = model.inputs.map(({ name }) => name).filter((name) => name.startsWith("past."));
  let past = Object.fromEntries(names.map((name) => [name, zeros([1, 12, 0, 64])]));
  const text = [...expected.prompt];
  for (let seen = 0; text.length < expected.prompt.length + 50; seen = text.length - 1) {
    const before = past;
    past = scope(() => {
      const row = (integers) => tensor([integers], { dtype: "int64" });
      const results = model.runSync({
        input_ids: row(text.slice(seen)),
        position_ids: row([...text.keys()].slice(seen)),
        attention_mask: ones([1, text.length], { dtype: "int64" }),
        ...before,
      });
      text.push(results.logits.select(1, -1).argmax(-1).item());
      return Object.fromEntries(names.map((name) => [name, results[name.replace("past", "present")]]));
    });
    for (const each of Object.values(before)) each.dispose();
  }
  assert.deepEqual(text.slice(expected.prompt.length), expected.tokens);
});
