// The training examples, each cut to a few seconds. Three read Debian's package fortunes.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { noGrad, tensor } from "lanewise";
import { loadSafetensors } from "lanewise/io";
import { Bert } from "../../examples/bert.js";
import { scratchFolder } from "../unit/io/support.js";
import { modelFolder, ROOT, referenceModel } from "./reference.js";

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

test("bert.js gives what onnxruntime makes of MiniLM, on a padded batch", async () => {
  const folder = modelFolder("text_models", "minilm-weights");
  const { inputs, outputs } = referenceModel("text_models", "minilm").cases.padded;
  const bert = new Bert(JSON.parse(readFileSync(join(folder, "config.json"), "utf8")));
  bert.loadStateDict(await loadSafetensors(join(folder, "model.safetensors")), { strict: false });
  const [ids, mask, expected] = [inputs.input_ids, inputs.attention_mask, outputs.last_hidden_state].map(
    ({ data, shape }) => tensor(data, { shape }),
  );
  const error = noGrad(() => bert.forward(ids, mask.bool()).sub(expected).abs().max().item());
  assert.ok(error < 1e-4, `${error}`);
});

test("fine-tune-lora.js beats the majority class by 15 points after 25 steps, and saves what it trained", async (t) => {
  const file = join(scratchFolder(t), "adapters.safetensors");
  const folder = modelFolder("text_models", "minilm-weights");
  const printed = run("fine-tune-lora.js", folder, file, "--steps", "25", "--tested", "128");
  const [accuracy, majority] = ["held-out accuracy", "majority class"].map(printed);
  assert.ok(accuracy >= majority + 15, `${accuracy}% against ${majority}%`);
  const saved = Object.entries(await loadSafetensors(file));
  // Two matrices for each of two projections in six layers, and the head's weight and bias.
  assert.equal(saved.length, 26);
  const moved = saved.filter(([key, weight]) => key.endsWith(".up.weight") && weight.abs().max().item() > 0);
  assert.equal(moved.length, 12, "each adapter starts at zero, and must have been trained");
});
