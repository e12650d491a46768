import assert from "node:assert/strict";
import { test } from "node:test";
import { defaultDevice, full, scope, tensor, zeros } from "lanewise";
import { loadIdx } from "lanewise/io";
import { loadOnnx } from "lanewise/onnx";
import { quantizeOnnx } from "lanewise/quant";
import { floats, modelOf, node } from "../onnx/support.js";
import { Draws } from "./support.js";

const MODES = ["dynamic", "static", "int4"];
const sample = (file) => new URL(`../../../examples/data/fashion-mnist/${file}`, import.meta.url);
const draws = new Draws(1);
const drawn = (shape, ...range) => floats(shape, draws.floats(shape, ...range).elements);
const feedOf = ([, shape, elements]) => ({ x: tensor(elements, { shape }) });

async function outputOf(bytes, feeds) {
  const model = await loadOnnx(bytes);
  const elements = scope(() => Array.from(Object.values(model.runSync(feeds))[0].dataSync()));
  model.dispose();
  return elements;
}

function errorOf(actual, expected) {
  return Math.hypot(...actual.map((each, i) => each - expected[i])) / Math.hypot(...expected);
}

async function withReport(source, options) {
  const reports = [];
  const bytes = await quantizeOnnx(source, { ...options, onReport: (report) => reports.push(report) });
  return { bytes, ...reports[0] };
}

/** Two dense layers on [batch, 40]. */
function perceptron({ first = drawn([24, 40]), bias = drawn([24]), opset } = {}) {
  return modelOf({
    opset,
    inputs: { x: ["float32", ["batch", 40]] },
    constants: { first, bias, second: drawn([24, 9]) },
    nodes: [
      node("Gemm", ["x", "first", "bias"], ["sums"], { transB: 1 }, { name: "hidden" }),
      node("Relu", ["sums"], ["active"]),
      node("MatMul", ["active", "second"], ["y"], {}, { name: "head" }),
    ],
  });
}

test("static int8 costs the Fashion-MNIST network at most half a point", async () => {
  const imagesOf = async (set) => (await loadIdx(sample(`${set}-images-idx3-ubyte.gz`))).div(255).unsqueeze(1);
  const [images, labels] = [await imagesOf("t10k"), await loadIdx(sample("t10k-labels-idx1-ubyte.gz"))];
  const accuracyOf = async (source) => {
    const { logits } = (await loadOnnx(source)).runSync({ images });
    return logits.argmax(1).eq(labels).sum().item() / labels.shape[0];
  };
  const calibration = [{ images: (await imagesOf("train")).narrow(0, 0, 256) }];
  const { bytes, floatBytes } = await withReport(sample("model.onnx"), { mode: "static", calibration });
  const [before, after] = [await accuracyOf(sample("model.onnx")), await accuracyOf(bytes)];
  assert.ok(before > 0.9 && after >= before - 0.005, `from ${before} to ${after}`);
  assert.ok(bytes.length < floatBytes / 3);
});

test("the report gives the sizes, and the error that a run shows", async () => {
  const [model, feeds] = [perceptron(), feedOf(drawn([8, 40]))];
  // Codes, then scales, then zero points.
  const sizes = { dynamic: 24 * 40 + 24 * 4, static: 24 * 40 + 24 * 4 + 24, int4: 24 * 32 + 48 * 4 + 24 };
  for (const mode of MODES) {
    const { bytes, layers, outputs, quantizedBytes } = await withReport(model, { mode, calibration: [feeds] });
    const error = errorOf(await outputOf(bytes, feeds), await outputOf(model, feeds));
    assert.ok(error > 0 && error < (mode === "int4" ? 0.15 : 0.015), `${mode} is off by ${error}`);
    assert.ok(Math.abs(outputs[0].error - error) < 1e-5 && Math.abs(layers[1].outputError - error) < 1e-5);
    assert.deepEqual([quantizedBytes, layers[0].floatBytes], [bytes.length, 24 * 40 * 4]);
    assert.deepEqual([layers[0].name, layers[0].opType, layers[0].quantizedBytes], ["hidden", "Gemm", sizes[mode]]);
    // Rounding even weights to n steps leaves about 1 / n of them.
    assert.ok(Math.abs(layers[0].weightError * (mode === "int4" ? 15 : 254) - 1) < 0.25);
  }
});

test("an excluded node stays in float", async () => {
  for (const mode of MODES) {
    const calibration = [feedOf(drawn([2, 40]))];
    const { layers } = await withReport(perceptron(), { mode, calibration, exclude: ["hidden"] });
    assert.deepEqual(
      layers.map(({ name }) => name),
      ["head"],
    );
  }
});

test("ranges cover every item of the calibration, which may be asynchronous and lent", async () => {
  const [model, large] = [perceptron(), drawn([4, 40], -20, 20)];
  async function* calibration() {
    for (const array of [drawn([1, 40]), large, drawn([2, 40])]) {
      const feeds = feedOf(array);
      yield feeds;
      feeds.x.dispose();
    }
  }
  const { bytes } = await withReport(model, { mode: "static", calibration: calibration() });
  assert.ok(errorOf(await outputOf(bytes, feedOf(large)), await outputOf(model, feedOf(large))) < 0.015);
});

test("a batch norm folds into its convolution, and a residual sum survives", async () => {
  const statistics = { gain: drawn([4], 1, 2), shift: drawn([4]), mean: drawn([4]), variance: drawn([4], 0.1, 3) };
  const model = modelOf({
    inputs: { x: ["float32", [1, 4, 6, 6]] },
    constants: { ...statistics, a: drawn([4, 4, 3, 3]), b: drawn([4, 1, 3, 3]), c: drawn([5, 4, 1, 1]) },
    nodes: [
      node("Conv", ["x", "a"], ["raw"], { pads: [1, 1, 1, 1] }),
      node("BatchNormalization", ["raw", ...Object.keys(statistics)], ["normal"]),
      node("Conv", ["normal", "b"], ["branch"], { pads: [1, 1, 1, 1], group: 4 }),
      node("Add", ["normal", "branch"], ["sum"]),
      node("Conv", ["sum", "c"], ["y"]),
    ],
  });
  const feeds = feedOf(drawn([1, 4, 6, 6]));
  const bytes = await quantizeOnnx(model, { mode: "static", calibration: [feeds] });
  assert.ok(!Buffer.from(bytes).includes("BatchNormalization"));
  assert.ok(errorOf(await outputOf(bytes, feeds), await outputOf(model, feeds)) < 0.03);
});

test("all-zero and constant weights and inputs give what float gives", async () => {
  for (const [weight, input] of [
    [0, 0],
    [0, 3],
    [0.5, 0],
    [0.5, 3],
    [-2, -3],
    [1e-30, 3],
  ]) {
    const model = perceptron({ first: floats([24, 40], Array(960).fill(weight)) });
    const feeds = { x: full([2, 40], input) };
    for (const mode of MODES) {
      const bytes = await quantizeOnnx(model, { mode, calibration: [feeds] });
      const error = errorOf(await outputOf(bytes, feeds), await outputOf(model, feeds));
      assert.ok(error < (mode === "int4" ? 0.15 : 0.02), `${mode}, ${weight} times ${input}: off by ${error}`);
    }
  }
});

test("bad calibration and options are refused, and leak nothing", async () => {
  const [model, x, wide, unknown] = [perceptron(), zeros([1, 40]), zeros([1, 41]), full([1, 40], NaN)];
  const withNaN = perceptron({ first: floats([24, 40], Array(960).fill(NaN)) });
  const weightless = modelOf({ inputs: { x: ["float32", [1]] }, nodes: [node("Relu", ["x"], ["y"])] });
  const calibrated = (calibration) => ({ mode: "static", calibration });
  const refusals = [
    [model, calibrated(undefined), "ARGUMENT", /static mode needs calibration/],
    [model, calibrated([]), "ARGUMENT", /calibration set is empty/],
    [model, { calibration: [] }, "ARGUMENT", /calibration set is empty/],
    [model, calibrated([{ x: x.narrow(0, 0, 0) }]), "ARGUMENT", /calibration set is empty/],
    [model, calibrated({ x }), "ARGUMENT", /must be a list of inputs/],
    [model, calibrated([x]), "ARGUMENT", /must be an object of tensors/],
    [model, calibrated([{ x }, { x: wide }]), "SHAPE", /\[1, 41\].*item 1 of quantizeOnnx's calibration/],
    [model, calibrated([{ pixels: x }]), "ARGUMENT", /"pixels".*item 0/],
    [model, calibrated([{ x: unknown }]), "ARGUMENT", /"x" is not finite on item 0/],
    [model, { mode: "int2" }, "ARGUMENT", /mode must be/],
    [model, { mode: "int4", blockSize: 24 }, "ARGUMENT", /block size/],
    [model, { exclude: ["tail"] }, "ARGUMENT", /no such node/],
    [model, { perchannel: true }, "ARGUMENT", /perchannel/],
    [withNaN, {}, "ARGUMENT", /"first" is not finite; exclude "hidden"/],
    [weightless, {}, "UNSUPPORTED", /no constant float32 weight/],
    [perceptron({ opset: 9 }), {}, "UNSUPPORTED", /needs opset 11/],
  ];
  const before = defaultDevice().memory().liveBytes;
  for (const [source, options, code, message] of refusals) {
    await assert.rejects(quantizeOnnx(source, options), { code, message });
  }
  // Tensors that earlier tests forgot may be collected meanwhile.
  assert.ok(defaultDevice().memory().liveBytes <= before);
});
