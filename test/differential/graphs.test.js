import { test } from "node:test";
import { LanewiseError, scope } from "lanewise";
import { loadOnnx } from "lanewise/onnx";
import { cutLimits } from "../../dist/onnx/cuts.js";
import { mapValues } from "../models/arrays.js";
import { assertAgrees, assertUnchanged, checkCases, device, tensorOf } from "./support.js";

/** Indices of a case's sets of feeds. Earlier ones come back, to meet what was kept for them. */
const ORDER = [0, 1, 2, 0, 3, 1];

/** Most of these graphs are too small to be cut into segments, unless the limits are lowered. */
const CUT_LIMITS = [
  { ...cutLimits },
  { ...cutLimits, leastWeightBytes: 1 },
  { ...cutLimits },
  { ...cutLimits, leastWeightBytes: 1 },
  { leastWeightBytes: 1, mostInstructions: 3 },
];

/** The same elements, with the last two dimensions stored the other way round. */
function transposedInMemory(array) {
  return scope(() => (array.shape.length < 2 ? tensorOf(array) : tensorOf(array).mT.contiguous().mT));
}

async function checkGraph({ seed, model: bytes, runs }) {
  if (runs.length === 0) return assertAgrees(undefined, null);
  Object.assign(cutLimits, CUT_LIMITS[seed % CUT_LIMITS.length]);
  const model = await loadOnnx(Buffer.from(bytes, "base64"), { device });
  const done = [];
  try {
    for (const [turn, index] of ORDER.entries()) {
      const run = runs[index];
      const feeds = mapValues(run.feeds, (array) => (turn === seed % 23 ? transposedInMemory : tensorOf)(array));
      const entry = { run, label: `run ${turn}, with feeds ${index}`, feeds, results: {} };
      done.push(entry);
      try {
        entry.results = (seed + turn) % 7 === 0 ? await model.run(feeds) : model.runSync(feeds);
      } catch (error) {
        if (!(run.refusal && error instanceof LanewiseError)) throw error;
      }
    }
    // Only now, so that a run which spoils its feeds or an earlier run's results is caught too.
    for (const { run, label, feeds, results } of done) {
      const given = Object.entries(feeds).map(([name, x]) => `${name} ${x.ndim ? `[${x.shape}]` : x.item()}`);
      if (run.refusal) assertAgrees(undefined, null);
      for (const [name, expected] of Object.entries(run.expected)) {
        assertAgrees(results[name], expected, `in ${label} (${given.join(", ")}), ${name}`);
      }
      for (const [name, feed] of Object.entries(feeds))
        assertUnchanged(feed, run.feeds[name], `after ${label}, ${name}`);
    }
  } finally {
    for (const { feeds, results } of done) for (const x of [feeds, results].flatMap(Object.values)) x.dispose();
    model.dispose();
  }
}

test("random graphs agree with onnxruntime", (t) => checkCases(t, "graph", 1000, checkGraph));
