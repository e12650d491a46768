import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { scratchFolder } from "../unit/io/support.js";
import { launch, reportsOf } from "./support.js";

test("without mpiexec the group is one rank", (t) => {
  const [{ rank, size, shards }] = reportsOf(t, 0, "collectives");
  assert.deepEqual([rank, size, shards.plain], [0, 1, [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]]);
});

test("3 ranks broadcast, reduce and gather every dtype, and share a dataset out", (t) => {
  const reports = reportsOf(t, 3, "collectives");
  assert.deepEqual(
    reports.map(({ rank, size }) => [rank, size]),
    [
      [0, 3],
      [1, 3],
      [2, 3],
    ],
  );
  for (const { noise } of reports) assert.deepEqual(noise, reports[0].noise);
  const shards = (kind) => reports.map((each) => each.shards[kind]);
  assert.deepEqual(shards("plain"), [
    [0, 3, 6, 9],
    [1, 4, 7, 0],
    [2, 5, 8, 1],
  ]);
  assert.equal(new Set(shards("dropped").flat()).size, 9);
  assert.notDeepEqual(shards("next"), shards("dropped"));
});

test("the ranks end bit-identical, with the weights of one process on the joined batch", async (t) => {
  const [reference] = reportsOf(t, 0, "train", "reference");
  assert.notDeepEqual(reference.clipped, reference.compiled);
  for (const ranks of [0, 2, 4]) {
    await t.test(ranks ? `${ranks} ranks` : "no mpiexec", (t) => {
      const [first, ...others] = reportsOf(t, ranks, "train");
      for (const other of others) assert.deepEqual(other, first);
      for (const [kind, weights] of Object.entries(first)) {
        const error = Math.max(...reference[kind].map((weight, i) => Math.abs(weight - weights[i])));
        assert.ok(error <= 1e-5, `${kind}: off by ${error}`);
        t.diagnostic(`${kind}: off by ${error.toExponential(1)}`);
      }
    });
  }
});

test("each way to send less gives the values and bytes that it should, and models that differ are refused", (t) => {
  assert.deepEqual(reportsOf(t, 2, "modes"), ["checked", "checked"]);
});

test("the example trains, and resumes", (t) => {
  const example = fileURLToPath(new URL("../../examples/train-distributed.js", import.meta.url));
  const run = (epochs) => launch(2, example, ["--epochs", epochs, "--checkpoint", path]);
  const path = join(scratchFolder(t), "run.safetensors");
  assert.match(run("1").output, /^epoch 1: [^\n]*\n$/);
  const { status, output } = run("2");
  assert.equal(status, 0, output);
  assert.ok(Number(/^epoch 2: ([\d.]+)%/.exec(output)?.[1]) > 65, output);
});
