// The op table against PyTorch, values and gradients. To run one family: --test-name-pattern=^reduce
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { compile, rand, scope } from "lanewise";
import { expectedFile, keyOf, loadFamilies, mapInputs } from "../unit/ops/case.js";
import { assertResults, evaluate, formsOf, LAYOUTS, makeInputs } from "../unit/ops/harness.js";
import { sharedDevice } from "./support.js";
import { isListedAsUnsupported } from "./unsupported.js";

const { device } = await sharedDevice();
// A device keeps its generator from the first draw on, which is no leak.
rand([], { device }).dispose();

/** Starts to read what `compute` gives, and frees it. The result has the form that `assertResults` reads. */
async function resultsOf(compute) {
  const read = async (x) => {
    const { dtype, shape } = x;
    const data = await x.data();
    return { dtype, shape, dataSync: () => data };
  };
  const reads = scope(() => Object.entries(compute()).map(([kind, list]) => [kind, Promise.all(list.map(read))]));
  const lists = await Promise.all(reads.map(([, list]) => list));
  return Object.fromEntries(reads.map(([kind], i) => [kind, lists[i]]));
}

async function check(opCase, expected) {
  const { args } = opCase;
  const [form] = Object.values(formsOf(opCase, expected));
  for (const [layout, arrange] of Object.entries(LAYOUTS)) {
    const results = await resultsOf(() => evaluate(form, args, makeInputs(args, device, arrange), expected));
    assertResults(results, expected, `${layout} inputs`);
  }
  if (!opCase.compiles) return;
  const compiled = compile((...inputs) => evaluate(form, args, inputs, expected));
  try {
    assertResults(await resultsOf(() => compiled(...makeInputs(args, device))), expected, "compiled");
  } finally {
    compiled.dispose();
  }
}

for (const [family, cases] of await loadFamilies()) {
  const results = JSON.parse(readFileSync(expectedFile(family), "utf8"));
  for (const name of new Set(cases.map((opCase) => opCase.name))) {
    test(`${family}: ${name}`, async (t) => {
      for (const opCase of cases.filter((other) => other.name === name)) {
        const expected = results[keyOf(opCase)];
        const dtypes = expected.outputs.map(([dtype]) => dtype);
        mapInputs(opCase.args, ({ dtype }) => dtypes.push(dtype));
        const before = device.memory();
        await check(opCase, expected).catch((error) => {
          if (error.code === "UNSUPPORTED" && isListedAsUnsupported(name, dtypes)) return t.diagnostic(error.message);
          throw new Error(`${keyOf(opCase)} of ${dtypes}: ${error.message}`, { cause: error });
        });
        const { tensors, liveBytes } = device.memory();
        assert.deepEqual([tensors, liveBytes], [before.tensors, before.liveBytes], "tensors and bytes leaked");
      }
    });
  }
}
