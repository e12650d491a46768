// Classical models, strings and maps, against native onnxruntime.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { scope, Tensor, tensor } from "lanewise";
import { loadOnnx } from "lanewise/onnx";
import { mapValues } from "./arrays.js";
import { modelFolder, ROOT } from "./reference.js";

const TOLERANCE = 2e-5;

function elementsOf({ dtype, data }) {
  return data.map(dtype === "string" ? String : dtype === "int64" ? BigInt : Number);
}

function feedOf(stored) {
  if (stored.entries) return new Map(stored.entries);
  const { dtype, shape } = stored;
  return dtype === "string" ? stored : tensor(elementsOf(stored), { dtype, shape });
}

function assertElements(name, actual, expected) {
  assert.equal(actual.length, expected.length, name);
  expected.forEach((wanted, i) => {
    const isNear =
      typeof wanted === "number" && Math.abs(actual[i] - wanted) <= TOLERANCE * Math.max(1, Math.abs(wanted));
    assert.ok(Object.is(actual[i], wanted) || isNear, `${name}[${i}] is ${actual[i]}, not ${wanted}`);
  });
}

function assertResult(name, actual, stored) {
  if (Array.isArray(stored)) {
    assert.equal(actual.length, stored.length, name);
    for (const [i, each] of stored.entries()) assertResult(`${name}[${i}]`, actual[i], each);
  } else if (stored.entries) {
    const expected = new Map(stored.entries);
    assert.deepEqual(new Set(actual.keys()), new Set(expected.keys()), name);
    assertElements(
      name,
      [...expected.keys()].map((key) => actual.get(key)),
      [...expected.values()],
    );
  } else {
    assert.deepEqual([actual.dtype, actual.shape], [stored.dtype, stored.shape], name);
    assertElements(name, actual instanceof Tensor ? actual.dataSync() : actual.data, elementsOf(stored));
  }
}

for (const [group, least] of [
  ["pipelines", 30],
  ["ml-settings", 20],
]) {
  const folder = modelFolder("tabular_models", group);
  const names = readdirSync(folder).flatMap((file) => file.match(/.*(?=\.onnx$)/) ?? []);
  assert.ok(names.length >= least);
  for (const name of names) {
    test(`${group}: ${name}`, async () => {
      const { inputs, outputs } = JSON.parse(readFileSync(join(folder, `${name}.json`), "utf8"));
      const model = await loadOnnx(join(folder, `${name}.onnx`));
      // The first run traces, and the second replays.
      for (let run = 0; run < 2; run++) {
        scope(() => {
          const results = model.runSync(mapValues(inputs, feedOf));
          assert.deepEqual(Object.keys(results), Object.keys(outputs));
          for (const [output, stored] of Object.entries(outputs)) assertResult(output, results[output], stored);
        });
      }
      model.dispose();
    });
  }
}

test("lanewise run feeds a pipeline from a CSV file's columns, by name", () => {
  const folder = modelFolder("tabular_models", "pipelines");
  const command = [
    join(ROOT, "dist/node/cli.js"),
    "run",
    "people-one-hot.onnx",
    "-i",
    "people.csv",
    "--missing",
    "nan",
  ];
  const run = (...more) => execFileSync(process.execPath, [...command, ...more], { cwd: folder, encoding: "utf8" });
  const { outputs } = JSON.parse(readFileSync(join(folder, "people-one-hot.json"), "utf8"));
  const [labels, probabilities] = JSON.parse(run("--json")).outputs;
  assert.deepEqual(labels.values, outputs.output_label.data);
  const maps = probabilities.values.map((each) => new Map(Object.entries(each)));
  assertResult("probabilities", maps, outputs.output_probability);
  assert.match(run(), /output_probability +sequence<map<string, float32>>\[70\] +\[\{"high":[\d.e-]+,/);
});
