// Exported files pass onnx's checker, and give the right results in native onnxruntime and when they are loaded again.
import assert from "node:assert/strict";
import { test } from "node:test";
import { ones } from "lanewise";
import * as nn from "lanewise/nn";
import { exportOnnx } from "lanewise/onnx";
import { MODELS } from "../unit/export/models.js";
import { assertSame, checkRoundTrip, modelSample, onHost, opCases } from "../unit/export/samples.js";
import { runNatively } from "./native.js";

function checkNative({ runs }, result, what) {
  assert.equal(result.error, undefined, `${what}: ${result.error}`);
  for (const [i, { outputs }] of runs.entries()) assertSame(result.runs[i], outputs, `${what}, onnxruntime, run ${i}`);
}

test("every layer is among the exported models", () => {
  const layers = Object.keys(nn).filter((name) => nn[name].prototype instanceof nn.Module);
  const covered = new Set(["ModuleList", "ModuleDict", ...MODELS.map(({ layer }) => layer)]);
  assert.ok(layers.length > 70);
  assert.deepEqual(
    layers.filter((name) => !covered.has(name)),
    [],
  );
});

test("layers and networks, at sizes other than the example's", async (t) => {
  const samples = MODELS.map(modelSample);
  const results = runNatively(samples);
  for (const [i, { name }] of MODELS.entries()) {
    await t.test(name, async () => {
      checkNative(samples[i], results[i], name);
      await checkRoundTrip(samples[i]);
    });
  }
});

test("onnxruntime runs a file up to an axis's max, and refuses more", () => {
  const dynamicAxes = { x: { 0: { name: "length", max: 5 } } };
  const bytes = exportOnnx((x) => x.neg(), { x: ones([2]) }, { dynamicAxes });
  const [within, past] = runNatively(
    [5, 6].map((size) => ({ bytes, runs: [{ inputs: { x: onHost(ones([size])) } }] })),
  );
  assert.deepEqual(within.runs[0][0].data.map(Number), Array(5).fill(-1));
  assert.match(past.error, /length must be at most 5/);
});

/** The ops that may be refused, as docs/export.md lists them. */
const REFUSED = {
  UNSUPPORTED: "bitwiseLeftShift bitwiseRightShift cumprod inverse solve svd linalg fft",
  TRACE:
    "allclose equal bincount index indexPut_ maskedSelect nonzero oneHot repeatInterleave unique nn.dropout nn.scaledDotProductAttention",
};

/** ONNX does not say what these give. */
function isUnspecified({ name, inputs }) {
  return (
    (/^(a|arg)?(max|min)$|^median$/.test(name) && inputs.includes("NaN")) ||
    (name === "mean" && inputs.includes("[2,0]"))
  );
}

test("the op case table gives PyTorch's results", async (t) => {
  const exported = (await opCases()).flatMap((opCase) => {
    try {
      return { ...opCase, ...opCase.sample() };
    } catch (error) {
      assert.ok(
        REFUSED[error.code]?.split(" ").some((name) => name === opCase.name || opCase.name.startsWith(`${name}.`)),
        `${opCase.label}: ${error.message}`,
      );
      return [];
    }
  });
  const results = runNatively(exported);
  let compared = 0;
  for (const [i, sample] of exported.entries()) {
    await checkRoundTrip(sample, sample.label);
    // These errors come after the checker. Python has no array for bfloat16, and onnxruntime few kernels for float64.
    const error = results[i].error ?? "";
    const cannotRun =
      (/^NotImplemented/.test(error) && /float64|bfloat16/.test(sample.inputs)) ||
      (/^RuntimeError.*Numpy/.test(error) && `${sample.name} ${sample.inputs}`.includes("bfloat16"));
    if (cannotRun || (!error && isUnspecified(sample))) continue;
    checkNative(sample, results[i], sample.label);
    compared++;
  }
  t.diagnostic(`${exported.length} cases were exported, and ${compared} compared in onnxruntime`);
  assert.ok(compared > 1100);
});
