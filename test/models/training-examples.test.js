// The training examples, each cut to a few seconds. Two read Debian's package fortunes.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { ROOT } from "./reference.js";

/** Runs an example, and gives the number that it printed last after a label. */
function run(example, ...args) {
  const output = execFileSync(process.execPath, [`examples/${example}`, ...args], { cwd: ROOT, encoding: "utf8" });
  return (label) => Number([...output.matchAll(new RegExp(`${label} ([\\d.]+)`, "g"))].at(-1)?.[1]);
}

test("train-cnn.js learns the bundled sample of Fashion-MNIST", () => {
  const accuracy = run("train-cnn.js", "--data", "examples/data/fashion-mnist", "--epochs", "2")("test accuracy");
  assert.ok(accuracy > 65, `${accuracy}%`);
});

test("train-lstm.js beats the majority class by 15 points after one epoch", () => {
  const printed = run("train-lstm.js", "--epochs", "1");
  const [accuracy, majority] = ["held-out accuracy", "majority class"].map(printed);
  assert.ok(accuracy >= majority + 15, `${accuracy}% against ${majority}%`);
});

test("train-transformer.js beats the bigram model after 400 steps", () => {
  const printed = run("train-transformer.js", "--steps", "400");
  const [loss, bigram] = ["transformer held-out loss", "bigram held-out loss"].map(printed);
  assert.ok(loss < bigram, `${loss} against ${bigram}`);
});
