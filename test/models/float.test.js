import assert from "node:assert/strict";
import { test } from "node:test";
import { createDevice } from "lanewise";
import { loadOnnx } from "lanewise/onnx";
import { referenceModel } from "./reference.js";
import { runOnArrays, testModel } from "./support.js";

testModel("vision_models", "resnet18");
testModel("vision_models", "resnet50");
testModel("vision_models", "mobilenetv2");
testModel("text_models", "minilm");

async function runOnThreads(threads, path, inputs) {
  const device = await createDevice({ threads });
  try {
    assert.equal(device.info.threads, threads);
    const model = await loadOnnx(path, { device });
    // Workers start lazily, so the first runs may not have had all of them.
    return Array.from({ length: 4 }, () => runOnArrays(model, inputs, device)).at(-1);
  } finally {
    device.dispose();
  }
}

for (const [script, name, caseName] of [
  ["vision_models", "resnet18", "photo"],
  ["vision_models", "mobilenetv2", "batch3"],
  ["vision_models", "mobilenetv2-int8", "batch3"],
  ["text_models", "minilm", "padded"],
]) {
  test(`${name} gives the same bits on 1, 2 and 3 threads`, async () => {
    const { path, cases } = referenceModel(script, name);
    const onOne = await runOnThreads(1, path, cases[caseName].inputs);
    for (const threads of [2, 3]) assert.deepEqual(await runOnThreads(threads, path, cases[caseName].inputs), onOne);
  });
}
