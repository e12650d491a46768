import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";
import { tensor } from "lanewise";
import { saveNpy } from "lanewise/io";
import { relativeError } from "../models/distance.js";
import { ROOT } from "../models/reference.js";
import { scratchFolder } from "../unit/io/support.js";
import { tinyModel } from "../unit/llm/support.js";
import "./lavapipe.js";

const MODEL = join(ROOT, "examples/data/fashion-mnist/model.onnx");

function lanewise(...args) {
  const options = { encoding: "utf8", timeout: 120_000 };
  const { status, stdout, stderr } = spawnSync(
    process.execPath,
    [join(ROOT, "dist/node/cli.js"), ...args, "--json"],
    options,
  );
  return { status, stderr, ...JSON.parse(stdout) };
}

test("run gives the same values on either device, and notes a software adapter", async (t) => {
  const input = join(scratchFolder(t), "image.npy");
  await saveNpy(
    input,
    tensor(
      Float32Array.from({ length: 784 }, (_, i) => (i % 17) / 17),
      { shape: [1, 1, 28, 28] },
    ),
  );
  const [onGpu, onCpu] = ["webgpu", "wasm"].map((device) =>
    lanewise("run", MODEL, "--input", input, "--device", device),
  );
  assert.equal(onGpu.status, 0);
  assert.match(onGpu.stderr, /computes in software/);
  assert.ok(relativeError(onGpu.outputs[0].values, onCpu.outputs[0].values) < 1e-5);
  assert.match(lanewise("run", MODEL, "--device", "cuda").error.message, /--device must be one of wasm, webgpu/);
});

test("bench names the adapter", () => {
  const { device, runs } = lanewise("bench", MODEL, "--device", "webgpu", "--runs", "2");
  assert.match(device.adapter, /llvmpipe/);
  assert.equal(runs, 2);
});

test("chat gives the same reply on either device", () => {
  const args = ["chat", tinyModel("qwen3").folder, "--prompt", "Hello", "--temperature", "0", "--max-tokens", "4"];
  const [onGpu, onCpu] = ["webgpu", "wasm"].map((device) => lanewise(...args, "--device", device));
  assert.match(onGpu.stderr, /computes in software/);
  assert.equal(onGpu.replies[0].text, onCpu.replies[0].text);
  assert.notEqual(onCpu.replies[0].text, undefined);
});
