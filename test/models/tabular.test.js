// Classical models, strings and maps, against native onnxruntime.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { defaultDevice, tensor } from "lanewise";
import { quantizeOnnx } from "lanewise/quant";
import { modelFolder, ROOT } from "./reference.js";
import { assertResult, checkModel } from "./tabular.js";

for (const [group, least] of [
  ["pipelines", 30],
  ["ml-settings", 20],
]) {
  const folder = modelFolder("tabular_models", group);
  const names = readdirSync(folder).flatMap((file) => file.match(/.*(?=\.onnx$)/) ?? []);
  assert.ok(names.length >= least);
  for (const name of names) {
    test(`${group}: ${name}`, async () => {
      await checkModel(folder, name, defaultDevice());
      assert.equal(defaultDevice().memory().liveBytes, 0);
    });
  }
}

test("lanewise run feeds a pipeline from a CSV file's columns, by name", async () => {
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
  await assertResult("probabilities", maps, outputs.output_probability);
  assert.match(run(), /output_probability +sequence<map<string, float32>>\[70\] +\[\{"high":[\d.e-]+,/);
});

test("a report on quantizing passes over the outputs that are not tensors", async () => {
  const path = join(modelFolder("tabular_models", "pipelines"), "pca-mlp.onnx");
  let report;
  const onReport = (given) => {
    report = given;
  };
  await quantizeOnnx(path, { calibration: [{ X: tensor([[1, 0, 2, 0, 1, -1, 0, 3]]) }], onReport });
  assert.deepEqual(
    report.outputs.map(({ name }) => name),
    ["output_label"],
  );
});
