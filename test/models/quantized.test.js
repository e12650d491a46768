// Files from onnxruntime's quantizer run here, and files from ours run there.
import assert from "node:assert/strict";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { scope, tensor, zeros } from "lanewise";
import { crossEntropy } from "lanewise/nn";
import { loadOnnx } from "lanewise/onnx";
import { quantizeOnnx } from "lanewise/quant";
import { mapValues } from "./arrays.js";
import { cosineSimilarity } from "./distance.js";
import { modelFolder, referenceModel, runPython } from "./reference.js";
import { runOnArrays, testModel } from "./support.js";

function assertAligned(actual, expected, least, label) {
  const cosine = cosineSimilarity(actual, expected);
  assert.ok(cosine >= least, `${label}: the cosine is ${cosine}, under ${least}`);
}

/** Each item of a batch on its own, so that one cannot hide another. */
const itemsAligned = (least) => (actual, expected) => {
  for (const [name, { shape, data }] of Object.entries(expected)) {
    assert.deepEqual(actual[name].shape, shape);
    for (let size = data.length / shape[0], first = 0; first < data.length; first += size) {
      assertAligned(...[actual[name].data, data].map((each) => each.subarray(first, first + size)), least, name);
    }
  }
};

for (const form of ["qdq-u8s8", "qdq-s8s8", "qdq-u8u8", "operators-u8s8", "operators-s8s8", "dynamic"]) {
  testModel("quantized_models", `medley-${form}`, itemsAligned(0.9999));
}
testModel("quantized_models", "reader-dynamic", itemsAligned(0.9999));
for (const form of ["int4", "int4-symmetric", "int4-qdq"]) testModel("quantized_models", `reader-${form}`);
testModel("quantized_models", "quantized-layers");
testModel("text_models", "minilm-int8", itemsAligned(0.99));
testModel("vision_models", "resnet50-int8", itemsAligned(0.99));
testModel("vision_models", "mobilenetv2-int8", itemsAligned(0.99));

test("distilgpt2 in int4 stays within 15% of float's perplexity", async (t) => {
  const texts = JSON.parse(readFileSync(join(modelFolder("quantized_models", "gpt2-prose"), "tokens.json"), "utf8"));
  const perplexityOf = async (source) => {
    const model = await loadOnnx(source);
    const losses = texts.map((tokens) =>
      scope(() => {
        const row = (integers) => tensor([integers], { dtype: "int64" });
        const { logits } = model.runSync({
          ...Object.fromEntries(model.inputs.map(({ name }) => [name, zeros([1, 12, 0, 64])])),
          input_ids: row(tokens.slice(0, -1)),
          position_ids: row([...tokens.slice(1).keys()]),
          attention_mask: row(tokens.slice(1).fill(1)),
        });
        return crossEntropy(logits.squeeze(0), row(tokens.slice(1)).squeeze(0)).item();
      }),
    );
    model.dispose();
    return Math.exp(losses.reduce((a, b) => a + b) / losses.length);
  };
  const path = join(modelFolder("task_models", "distilgpt2"), "model.onnx");
  const [float, int4] = [await perplexityOf(path), await perplexityOf(await quantizeOnnx(path, { mode: "int4" }))];
  t.diagnostic(`from ${float.toFixed(1)} to ${int4.toFixed(1)}`);
  assert.ok(float < 150 && int4 <= 1.15 * float, `from ${float} to ${int4}`);
});

const SETTINGS = [
  { mode: "dynamic" },
  { mode: "dynamic", perChannel: false },
  { mode: "static" },
  { mode: "static", perChannel: false },
  { mode: "int4" },
  { mode: "int4", blockSize: 128 },
];

for (const name of ["medley", "reader"]) {
  test(`onnxruntime runs ${name} as each mode writes it, and agrees`, async (t) => {
    const folder = mkdtempSync(join(tmpdir(), "lanewise-"));
    t.after(() => rmSync(folder, { recursive: true }));
    const { path, cases } = referenceModel("quantized_models", name);
    const { inputs, outputs: floats } = cases.noise;
    const calibration = [mapValues(inputs, ({ data, ...type }) => tensor(data, type))];
    const files = SETTINGS.map((_, i) => join(folder, `${i}.onnx`));
    for (const [i, file] of files.entries()) {
      writeFileSync(file, await quantizeOnnx(path, { ...SETTINGS[i], calibration }));
    }
    for (const [i, theirs] of JSON.parse(runPython("run_quantized", name, ...files)).entries()) {
      const model = await loadOnnx(files[i]);
      for (const [output, { data }] of Object.entries(runOnArrays(model, inputs))) {
        const label = `${output} with ${JSON.stringify(SETTINGS[i])}`;
        assertAligned(data, theirs[output], 0.9999, label);
        assertAligned(theirs[output], floats[output].data, SETTINGS[i].mode === "int4" ? 0.99 : 0.999, label);
      }
      model.dispose();
    }
  });
}
