import assert from "node:assert/strict";
import { test } from "node:test";
import { defaultDevice } from "lanewise";
import { loadOnnx } from "lanewise/onnx";
import { mapValues } from "./arrays.js";
import { referenceModel } from "./reference.js";
import { runOnArrays } from "./support.js";

const LENGTHS = 4;
const HEAP_SLACK = 2 ** 21;

async function memoryAtRest() {
  // The finalization registry lets go of its entries only between tasks.
  await new Promise(setImmediate);
  globalThis.gc();
  const { liveBytes, reservedBytes, tensors } = defaultDevice().memory();
  return { device: { liveBytes, reservedBytes, tensors }, heap: process.memoryUsage().heapUsed };
}

test("1,000 runs of MiniLM at changing lengths leave memory flat, and disposing it frees all", async () => {
  const { path, cases } = referenceModel("text_models", "minilm");
  const atStart = await memoryAtRest();
  const model = await loadOnnx(path);
  const runMany = (count) => {
    for (let run = 0; run < count; run++) {
      const length = 1 + (run % LENGTHS);
      const shorten = ({ dtype, data }) => ({ dtype, shape: [1, length], data: data.slice(0, length) });
      runOnArrays(model, mapValues(cases.tokens128.inputs, shorten));
    }
  };
  runMany(2 * LENGTHS);
  const warm = await memoryAtRest();
  runMany(1000);
  const after = await memoryAtRest();
  assert.deepEqual(after.device, warm.device);
  assert.ok(after.heap - warm.heap < HEAP_SLACK, `the JavaScript heap grew by ${after.heap - warm.heap} bytes`);

  model.dispose();
  assert.equal(defaultDevice().memory().liveBytes, atStart.device.liveBytes);
});
