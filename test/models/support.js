// Runs reference cases on the library. To add a model, give it a recipe in a script under test/reference (see
// model_cache.py), and call `testModel(script, name)` in a test file here.
import assert from "node:assert/strict";
import { test } from "node:test";
import { scope, tensor } from "lanewise";
import { loadOnnx } from "lanewise/onnx";
import { mapValues } from "./arrays.js";
import { relativeError } from "./distance.js";
import { referenceModel } from "./reference.js";

/** Runs a loaded model from host arrays to host arrays: records of `{ dtype, shape, data }`. */
export function runOnArrays(model, inputs, device) {
  return scope(() => {
    const feeds = mapValues(inputs, ({ dtype, shape, data }) => tensor(data, { dtype, shape, device }));
    return mapValues(model.runSync(feeds), (y) => ({ dtype: y.dtype, shape: [...y.shape], data: y.dataSync() }));
  });
}

/** Asserts that every expected output is there, with its shape, within `tolerance` of its largest value. */
export function assertOutputsClose(actual, expected, tolerance = 1e-3) {
  for (const [name, { shape, data }] of Object.entries(expected)) {
    assert.deepEqual(actual[name]?.shape, shape, `the shape of ${name}`);
    const error = relativeError(actual[name].data, data);
    assert.ok(error <= tolerance, `${name} is off by ${error} of its largest value; the limit is ${tolerance}`);
  }
}

/** Declares a test that runs each of a model's cases, and passes `check(actual, expected)` the outputs. */
export function testModel(script, name, check = assertOutputsClose) {
  test(`${name} agrees with onnxruntime`, async (t) => {
    const { path, cases } = referenceModel(script, name);
    const model = await loadOnnx(path);
    t.after(() => model.dispose());
    for (const [label, { inputs, outputs }] of Object.entries(cases)) {
      await t.test(label, () => check(runOnArrays(model, inputs), outputs));
    }
  });
}
