// Unmodified libraries in a page, with onnxruntime-web aliased to lanewise/ort, against the same on their own copy of it.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { modelFolder, ROOT } from "../models/reference.js";
import { inPage } from "./page.js";

const ALIASES = Object.fromEntries(
  ["", "/wasm", "/webgpu"].map((entry) => [`onnxruntime-web${entry}`, "lanewise/ort"]),
);

/** What an app gives on Lanewise, and on onnxruntime-web. That is slow, so it is kept until the app or a version changes. */
async function resultsOf(app, ...models) {
  const [folder] = models.map((name) => modelFolder("transformers_js_models", `transformers-js-${name}`));
  const source = `import "./apps/${app}.js";`;
  const hash = createHash("sha256");
  for (const file of [`apps/${app}.js`, "package-lock.json"])
    hash.update(readFileSync(join(ROOT, "test/transformers", file)));
  const kept = join(folder, `${app}-${hash.digest("hex").slice(0, 16)}.json`);
  if (!existsSync(kept)) writeFileSync(kept, JSON.stringify(await inPage(source)));
  return [await inPage(source, ALIASES), JSON.parse(readFileSync(kept, "utf8"))];
}

test("vad-web finds the same speech in a stream, with each of its models", async (t) => {
  const [actual, expected] = await resultsOf("voice-activity", "whisper");
  expected.forEach(({ events, probabilities }, model) => {
    assert.match(events.join(), /^start.*end/);
    assert.deepEqual(actual[model].events, events);
    const error = Math.max(...probabilities.map((wanted, i) => Math.abs(actual[model].probabilities[i] - wanted)));
    t.diagnostic(`${probabilities.length} frames are off by at most ${error}`);
    assert.ok(error < 1e-3);
  });
});

test("kokoro-js speaks alike", async (t) => {
  const [actual, expected] = await resultsOf("speak", "kokoro");
  assert.equal(actual.length, expected.length);
  const dot = (a, b) => a.reduce((total, sample, i) => total + sample * b[i], 0);
  const cosine = dot(actual, expected) / Math.sqrt(dot(actual, actual) * dot(expected, expected));
  const loudness = Math.sqrt(dot(actual, actual) / dot(expected, expected));
  t.diagnostic(`${actual.length} samples have a cosine of ${cosine}, and ${loudness} times the loudness`);
  // The vocoder reads the phases of bins that are nearly 0, so no two runtimes agree to the last digits.
  assert.ok(cosine > 0.97 && Math.abs(loudness - 1) < 0.03);
});

test("transformers.js generates and transcribes the same text", async (t) => {
  const [actual, expected] = await resultsOf("generate", "whisper", "smollm2");
  t.diagnostic(JSON.stringify(expected));
  assert.ok(expected.every((text) => text.split(" ").length >= 5));
  assert.deepEqual(actual, expected);
});
