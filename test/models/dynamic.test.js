// Each model is run call after call on its own state, so that an error in one call would show in those after it.
import assert from "node:assert/strict";
import { test } from "node:test";
import { loadOnnx } from "lanewise/onnx";
import { InferenceSession, Tensor } from "lanewise/ort";
import { mapValues } from "./arrays.js";
import { cosineSimilarity } from "./distance.js";
import { referenceModel } from "./reference.js";
import { assertOutputsClose, runOnArrays, testModel } from "./support.js";

for (const name of ["branches", "loop", "any-width"]) testModel("dynamic_models", name);

for (const [name, carried] of [
  ["silero-v6", { state: "stateN" }],
  ["silero-legacy", { h: "hn", c: "cn" }],
]) {
  test(`${name} hears speech where onnxruntime does, frame by frame`, async (t) => {
    const { path, cases } = referenceModel("dynamic_models", name);
    const model = await loadOnnx(path);
    t.after(() => model.dispose());

    let state = {};
    const heard = Object.values(cases).map(({ inputs, outputs: expected }) => {
      const outputs = runOnArrays(model, { ...inputs, ...state });
      assertOutputsClose(outputs, expected);
      state = mapValues(carried, (output) => outputs[output]);
      return outputs.output.data[0];
    });
    assert.ok(heard[0] < 0.5 && Math.max(...heard) > 0.9, "the recording has silence, and then speech");
  });
}

test("SmolLM2's int4 export decodes the same tokens as onnxruntime, through lanewise/ort", async (t) => {
  const { path, cases } = referenceModel("dynamic_models", "smollm2-int4");
  const session = await InferenceSession.create(path);
  t.after(() => session.release());
  const likeliest = (logits, vocabulary) => {
    const last = logits.subarray(-vocabulary);
    return last.indexOf(Math.max(...last));
  };

  let past = {};
  for (const [step, { inputs, outputs: expected }] of Object.entries(cases)) {
    const feeds = mapValues(inputs, ({ dtype, shape, data }) => new Tensor(dtype, data, shape));
    const { logits, ...present } = await session.run({ ...feeds, ...past });
    for (const [name, { dims, data }] of Object.entries({ logits, ...present })) {
      assert.deepEqual(dims, expected[name].shape, `${step}: the shape of ${name}`);
      // The file lets an engine round its activations to 8 bits, which onnxruntime does.
      const cosine = cosineSimilarity(data, expected[name].data);
      assert.ok(cosine >= 0.99, `${step}: ${name} has a cosine of ${cosine}`);
    }
    const vocabulary = logits.dims[2];
    assert.equal(likeliest(logits.data, vocabulary), likeliest(expected.logits.data, vocabulary), step);
    past = Object.fromEntries(
      Object.entries(present).map(([name, x]) => [name.replace("present", "past_key_values"), x]),
    );
  }
});
