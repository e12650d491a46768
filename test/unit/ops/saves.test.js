// What an op saves may not be written in place before backward, and stays in memory until then. So it must be needed.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { grad, scope } from "lanewise";
import { recordingsBehind } from "../../../dist/autograd/backward.js";
import { withMode } from "../../../dist/core/mode.js";
import "../../support/devices.js";
import { expectedFile, keyOf, loadFamilies } from "./case.js";
import { formsOf, makeInputs, outputsOf, weightedSum } from "./harness.js";

/** For each value that an op behind `total` saved, a name for it and whether that op's gradient read it. */
function savedValues(total, leaf) {
  let reads = new Set();
  const uses = recordingsBehind([total.held.history]).map(({ node, saved, edges }) => {
    const use = { node, op: node.op, saved, wanted: [...edges.keys()].filter((i) => edges[i]) };
    const gradient = (backward) => {
      reads = use.reads = new Set();
      return use.op.gradient(backward);
    };
    node.op = { ...use.op, gradient };
    return use;
  });
  const profiler = ({ inputs }, run) => {
    for (const input of inputs) reads.add(input?.storage);
    run();
  };
  withMode("profiler", profiler, () => grad(total, [leaf], { allowUnused: true }));
  return uses
    .filter((use) => use.reads)
    .flatMap(({ node: { inputs }, op, saved, wanted, reads }) =>
      saved.flatMap(({ storage }, place) => {
        const role = place < inputs.length ? `input ${place}` : `output ${place - inputs.length}`;
        return [[`${op.name} saves ${role} for input ${wanted}`, reads.has(storage)]];
      }),
    );
}

test("every value that an op of the table saves is read by its gradient", async () => {
  const isRead = new Map();
  for (const [family, cases] of await loadFamilies()) {
    const results = JSON.parse(readFileSync(expectedFile(family), "utf8"));
    for (const opCase of cases.filter((each) => results[keyOf(each)].gradients)) {
      const [form] = Object.values(formsOf(opCase, results[keyOf(opCase)]));
      scope(() => {
        const inputs = makeInputs(opCase.args);
        for (const leaf of inputs.filter((input) => input.requiresGrad)) {
          const alone = inputs.map((input) => (input === leaf ? input : input.detach()));
          const total = weightedSum(outputsOf(form, opCase.args, alone));
          if (!total.requiresGrad) continue;
          for (const [name, read] of savedValues(total, leaf)) isRead.set(name, isRead.get(name) || read);
        }
      });
    }
  }
  assert.ok(isRead.size > 100, `${isRead.size}`);
  assert.deepEqual(
    [...isRead.keys()].filter((name) => !isRead.get(name)),
    [],
  );
});
