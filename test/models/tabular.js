// The models of test/reference/tabular_models.py, and how one is run and judged.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Tensor, tensor } from "lanewise";
import { loadOnnx } from "lanewise/onnx";
import { mapValues } from "./arrays.js";

const TOLERANCE = 2e-5;

function elementsOf({ dtype, data }) {
  return data.map(dtype === "string" ? String : dtype === "int64" ? BigInt : Number);
}

function feedOf(stored, device) {
  if (stored.entries) return new Map(stored.entries);
  const { dtype, shape } = stored;
  return dtype === "string" ? stored : tensor(elementsOf(stored), { dtype, shape, device });
}

function assertElements(name, actual, expected) {
  assert.equal(actual.length, expected.length, name);
  expected.forEach((wanted, i) => {
    const isNear =
      typeof wanted === "number" && Math.abs(actual[i] - wanted) <= TOLERANCE * Math.max(1, Math.abs(wanted));
    assert.ok(Object.is(actual[i], wanted) || isNear, `${name}[${i}] is ${actual[i]}, not ${wanted}`);
  });
}

export async function assertResult(name, actual, stored) {
  if (Array.isArray(stored)) {
    assert.equal(actual.length, stored.length, name);
    for (const [i, each] of stored.entries()) await assertResult(`${name}[${i}]`, actual[i], each);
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
    assertElements(name, actual instanceof Tensor ? await actual.data() : actual.data, elementsOf(stored));
  }
}

/** A forest's votes may tie. Rounding then picks onnxruntime's label, by the order in which its threads add them. */
async function withTiesAsIn({ output_label: actual }, outputs) {
  const { output_label: expected, output_probability: rows } = outputs;
  if (!expected || !Array.isArray(rows)) return outputs;
  const labels = actual instanceof Tensor ? await actual.data() : actual.data;
  const data = expected.data.map((label, row) => {
    const scoreOf = (wanted) => rows[row].entries.find(([key]) => `${key}` === `${wanted}`)?.[1];
    const isTie = Math.abs(scoreOf(label) - scoreOf(labels[row])) < 1e-6;
    return isTie && `${label}` !== `${labels[row]}` ? labels[row] : label;
  });
  return { ...outputs, output_label: { ...expected, data } };
}

/** Runs a model twice, which traces and then replays, and compares its results with onnxruntime's. */
export async function checkModel(folder, name, device) {
  const { inputs, outputs } = JSON.parse(readFileSync(join(folder, `${name}.json`), "utf8"));
  const model = await loadOnnx(join(folder, `${name}.onnx`), { device });
  const feeds = mapValues(inputs, (stored) => feedOf(stored, device));
  const made = [model, ...Object.values(feeds)];
  try {
    for (let run = 0; run < 2; run++) {
      const results = await model.run(feeds);
      made.push(...Object.values(results));
      assert.deepEqual(Object.keys(results), Object.keys(outputs));
      for (const [output, stored] of Object.entries(await withTiesAsIn(results, outputs)))
        await assertResult(output, results[output], stored);
    }
  } finally {
    for (const each of made) each.dispose?.();
  }
}
