// onnxruntime's contrib operators, alone and in the language models that its builder exports.
import assert from "node:assert/strict";
import { test } from "node:test";
import { loadOnnx } from "lanewise/onnx";
import { mapValues } from "./arrays.js";
import { referenceModel } from "./reference.js";
import { assertOutputsClose, runOnArrays, testModel } from "./support.js";

for (const family of ["caches", "states", "extras"]) {
  testModel("contrib_models", `contrib-${family}`, (actual, expected) => assertOutputsClose(actual, expected, 2e-5));
}

testModel("contrib_models", "contrib-experts", (actual, expected) => {
  for (const [name, output] of Object.entries(expected)) {
    // For 8-bit weights in blocks, onnxruntime always rounds the activations to 8 bits too. We keep 16.
    const tolerance = /bits': 8.*block_size/.test(name) ? 3e-2 : name.includes("QMoE") ? 2e-4 : 2e-5;
    assertOutputsClose(actual, { [name]: output }, tolerance);
  }
});

const presentOf = (past) => past.replace(/^[^.]*/, "present");

for (const [name, tolerance] of [
  ["gemma2", 2e-5],
  ["gemma3", 2e-5],
  ["qwen3.5", 2e-5],
  ["qwen3.5-moe", 2e-5],
  ["qwen3.5-moe-int4", 5e-4],
]) {
  test(`a conversation with the builder's ${name} gives onnxruntime's logits, from our state and from its own`, async (t) => {
    const { path, cases } = referenceModel("genai_models", `genai-${name}`);
    const model = await loadOnnx(path);
    t.after(() => model.dispose());
    let last = {};
    for (const { inputs, outputs } of Object.values(cases)) {
      // The rows of a window's cache that hold no position are unspecified, so states are judged by what follows them.
      const { logits } = outputs;
      assertOutputsClose(runOnArrays(model, inputs), { logits }, tolerance);
      last = runOnArrays(
        model,
        mapValues(inputs, (array, input) => (input.startsWith("past") && last[presentOf(input)]) || array),
      );
      assertOutputsClose(last, { logits }, tolerance);
      const shapes = (arrays) => mapValues(arrays, ({ shape }) => shape);
      assert.deepEqual(shapes(last), shapes(outputs));
    }
  });
}
