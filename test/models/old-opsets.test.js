// ONNX's own files from early versions of PyTorch, most of them in opset 6, with PyTorch's results.
import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { defaultDevice } from "lanewise";
import { runCase } from "../conformance/cases.js";
import { modelFolder } from "./reference.js";

const folder = modelFolder("old_opset_models", "old-opsets");

for (const [suite, count] of Object.entries({ "pytorch-converted": 82, "pytorch-operator": 35 })) {
  test(suite, async (t) => {
    const names = readdirSync(join(folder, suite));
    assert.equal(names.length, count);
    for (const name of names) await t.test(name, () => runCase(join(folder, suite, name), defaultDevice()));
  });
}
