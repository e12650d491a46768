// The example programs that need real weights, against what onnxruntime makes of the same input.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { cosineSimilarity } from "./distance.js";
import { ROOT, referenceModel } from "./reference.js";

/** The lines of a score and a text that an example prints. */
function ranking(example, ...args) {
  const output = execFileSync(process.execPath, [join(ROOT, "examples", example), ...args], { encoding: "utf8" });
  return [...output.matchAll(/^ *(-?\d\.\d+) {2}(.+)$/gm)].map(([, score, text]) => ({ score: Number(score), text }));
}

function assertRanking(actual, expected, tolerance) {
  const texts = (rows) => rows.map(({ text }) => text);
  const best = expected.toSorted((a, b) => b.score - a.score).slice(0, 3);
  assert.deepEqual(texts(actual), texts(best));
  for (const [rank, { score, text }] of best.entries()) {
    assert.ok(Math.abs(actual[rank].score - score) <= tolerance, `${text}: ${actual[rank].score}, not ${score}`);
  }
}

const readJson = (folder, file) => JSON.parse(readFileSync(join(folder, file), "utf8"));

test("embed-sentences.js ranks sentences of varied lengths", () => {
  const { folder, cases } = referenceModel("text_models", "minilm");
  const sentences = readJson(folder, "sentences.json");
  const [query, ...embeddings] = sentences.map((_, index) => {
    const { shape, data } = cases[`sentence${index}`].outputs.last_hidden_state;
    const sum = new Float64Array(shape[2]);
    for (const [i, element] of data.entries()) sum[i % sum.length] += element;
    return sum;
  });
  const expected = embeddings.map((each, i) => ({ score: cosineSimilarity(query, each), text: sentences[i + 1] }));
  assertRanking(ranking("embed-sentences.js", folder, ...sentences), expected, 1e-3);
});

test("classify-photo.js names the cat", () => {
  const { folder, cases } = referenceModel("vision_models", "resnet18");
  const weights = Array.from(cases.photo.outputs.logits.data, Math.exp);
  const total = weights.reduce((sum, weight) => sum + weight);
  const expected = readJson(folder, "labels.json").map((text, index) => ({ score: weights[index] / total, text }));
  // The reference crops before it resizes, so its pixels differ a little. float.test.js compares on equal pixels.
  assertRanking(ranking("classify-photo.js", folder), expected, 0.02);
});
