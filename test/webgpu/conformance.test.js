// ONNX's own operator tests. ONNX_CASES, a regular expression, picks some of the cases.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { loadOnnx } from "lanewise/onnx";
import { backendOf } from "../../dist/core/device.js";
import { decode } from "../../dist/onnx/format/decode.js";
import { encode } from "../../dist/onnx/format/encode.js";
import { hostTensorOf } from "../../dist/onnx/format/tensor-data.js";
import { inputsOf } from "../../dist/onnx/signature.js";
import { assertClose, casesFolder, readTensors } from "../conformance/cases.js";
import { MISSES } from "../conformance/misses.js";
import { runOnArrays, sharedDevice, watch } from "./support.js";

const LEAST_ON_THE_GPU = 1200;

const { device } = await sharedDevice();
const folder = casesFolder();
/** The cases that are refused, random or classical, or that take or give what is no tensor of numbers. */
const leftOut = new Set(readFileSync(new URL("left-out.txt", import.meta.url), "utf8").split("\n"));
const picked = new RegExp(process.env.ONNX_CASES ?? "");
const names = readdirSync(folder).filter((name) => !leftOut.has(name) && !(name in MISSES) && picked.test(name));

/** What the host has read from the GPU. */
const reads = [];
watch(backendOf("test", device), "readAsync", (_, value) => reads.push(value));

/** Shapes, axes and conditions are read on the host on any device. Reading more means that the CPU computed. */
const isSetting = ({ dtype, numel }) => numel <= 1 || (dtype === "int64" && numel <= 8);

/** Runs a model on `inputs`, and says whether it did so with no op on the CPU. */
async function check(source, inputs, outputs) {
  const model = await loadOnnx(source, { device });
  try {
    reads.length = 0;
    const results = await runOnArrays(model, Object.fromEntries(inputs.map((x, i) => [model.inputs[i].name, x])));
    for (const [i, { name }] of model.outputs.entries()) {
      const { data, ...type } = results[name];
      assertClose(name, { ...type, dataSync: () => data }, outputs[i], true);
    }
    const outputCount = Object.values(results).filter(({ data }) => data.length > 0).length;
    const onTheWay = reads.slice(0, reads.length - outputCount);
    return onTheWay.every(isSetting) && !model.plan.ops.some((op) => op.includes("on the CPU"));
  } finally {
    model.dispose();
  }
}

/** Once with its inputs as initializers, which computes it at load, and once with them fed. */
async function runCase(name) {
  const [inputs, outputs] = ["input", "output"].map((role) => readTensors(join(folder, name, "test_data_set_0"), role));
  const bytes = readFileSync(join(folder, name, "model.onnx"));
  const folded = decode("model", bytes);
  const declared = inputsOf(folded.graph);
  folded.graph.initializer.push(...inputs.map((proto, i) => ({ ...proto, name: declared[i].name })));
  await check(encode("model", folded), [], outputs.map(hostTensorOf));
  return check(bytes, inputs.map(hostTensorOf), outputs.map(hostTensorOf));
}

test("every case that passes on the CPU passes, and most with no op there", async (t) => {
  const [failures, withCpu] = [[], []];
  for (const name of names) {
    await runCase(name).then(
      (staysOnGpu) => staysOnGpu || withCpu.push(name),
      (error) => failures.push(`${name}: ${error.code ? error.message : error.stack}`),
    );
  }
  const onGpu = names.length - failures.length - withCpu.length;
  t.diagnostic(`${names.length - failures.length} of ${names.length} pass, ${onGpu} with no op on the CPU`);
  assert.deepEqual(failures, []);
  if (!process.env.ONNX_CASES) assert.ok(onGpu >= LEAST_ON_THE_GPU);
});
