// Unmodified transformers.js on lanewise/ort, against the same on onnxruntime. Needs Node 22.15 or later.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { relativeError } from "../models/distance.js";
import { modelFolder, ROOT } from "../models/reference.js";
import { inPage } from "./page.js";

const [models] = ["minilm", "distilbert"].map((name) =>
  dirname(modelFolder("transformers_js_models", `transformers-js-${name}`)),
);

function inNode(recipe) {
  return JSON.parse(
    execFileSync(process.execPath, [join(ROOT, "test/transformers/in-node.js"), models, recipe], { encoding: "utf8" }),
  );
}

const expected = inNode("onnxruntime");

function check(t, { embeddings, sentiments, runtime }) {
  assert.ok(expected.runtime.node, "the reference ran on onnxruntime");
  assert.deepEqual(Object.keys(runtime), ["common"], "it ran on Lanewise");
  const column = (rows, key) => rows.flat().map((row) => row[key]);
  assert.deepEqual(column(sentiments, "label"), column(expected.sentiments, "label"));
  const errors = [
    relativeError(embeddings.flat(), expected.embeddings.flat()),
    relativeError(column(sentiments, "score"), column(expected.sentiments, "score")),
  ];
  t.diagnostic(`embeddings and scores are off by ${errors.join(" and ")}`);
  assert.ok(errors.every((error) => error < 1e-4));
}

test("in Node, with onnxruntime-node aliased", (t) => check(t, inNode("alias")));

test("in Node, through the global symbol", (t) => check(t, inNode("global")));

test("in a page, with onnxruntime-web aliased by a bundler", async (t) => {
  const source = `import { runPipelines } from "./pipelines.js"; globalThis.main = () => runPipelines("/.cache/models/");`;
  check(t, await inPage(source, { "onnxruntime-web/webgpu": "lanewise/ort" }));
});
