// test/models/export.test.js runs every layer and op through onnx's checker and onnxruntime.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as lw from "lanewise";
import * as nn from "lanewise/nn";
import { exportOnnx, loadOnnx } from "lanewise/onnx";
import { readModel } from "../../../dist/onnx/format/file.js";
import "../../support/devices.js";
import { MODELS } from "./models.js";
import { checkRoundTrip, modelSample } from "./samples.js";

const graphOf = async (bytes) => (await readModel("test", bytes)).graph;
const BATCH = { dynamicAxes: { x: { 0: "batch" } } };

function refuses(code, message, ...args) {
  const before = lw.defaultDevice().memory().liveBytes;
  assert.throws(() => exportOnnx(...args), { name: "LanewiseError", code, message });
  assert.equal(lw.defaultDevice().memory().liveBytes, before);
}

for (const entry of MODELS.filter(({ layer }) => layer === undefined || layer === "Sequential")) {
  test(`runs at other sizes, and leaks nothing: ${entry.name}`, async () => {
    const before = lw.defaultDevice().memory().tensors;
    await checkRoundTrip(modelSample(entry));
    assert.equal(lw.defaultDevice().memory().tensors, before);
  });
}

test("a CNN is the usual nodes, with its state dict's keys, and keeps its mode and statistics", async () => {
  const layers = [new nn.Conv2d(1, 2, 3), new nn.BatchNorm2d(2), new nn.ReLU(), new nn.MaxPool2d(2), new nn.Dropout()];
  const net = new nn.Sequential(...layers, new nn.Flatten(), new nn.Linear(8, 3));
  layers[4].eval();
  const x = lw.randn([1, 1, 6, 6]);
  const before = lw.defaultDevice().memory().liveBytes;
  const bytes = exportOnnx(net, { x }, { ...BATCH, outputNames: ["y"], metadata: { classes: "a,b,c" } });
  assert.equal(lw.defaultDevice().memory().liveBytes, before);
  assert.deepEqual([net.training, layers[1].training, layers[4].training], [true, true, false]);
  assert.deepEqual(layers[1].runningMean.toArray(), [0, 0]);

  const { node, initializer } = await graphOf(bytes);
  assert.deepEqual(
    node.map(({ opType }) => opType),
    ["Conv", "BatchNormalization", "Relu", "MaxPool", "Flatten", "Gemm"],
  );
  const keys = Object.keys(net.stateDict()).filter((key) => !key.endsWith("num_batches_tracked"));
  assert.deepEqual(initializer.map(({ name }) => name).sort(), keys.sort());
  const { inputs, outputs, metadata } = await loadOnnx(bytes);
  assert.deepEqual(inputs, [{ name: "x", dtype: "float32", shape: ["batch", 1, 6, 6] }]);
  assert.deepEqual(outputs, [{ name: "y", dtype: "float32", shape: ["batch", 3] }]);
  assert.deepEqual(metadata, { classes: "a,b,c" });
});

test("a linear layer on sequences multiplies by an initializer, which a quantizer needs", async () => {
  const { node } = await graphOf(exportOnnx(new nn.Linear(3, 2), { x: lw.zeros([2, 4, 3]) }, BATCH));
  assert.deepEqual(
    node.map(({ opType, input }) => [opType, input[1]]),
    [
      ["MatMul", "weight.T"],
      ["Add", "bias"],
    ],
  );
});

test("outputs may be inputs, constants or one another, and inputs may go unused", async () => {
  const fixed = lw.tensor([7]);
  const run = (x, _unused) => {
    const y = x.neg();
    return { same: x, fixed, pair: [y, y] };
  };
  const model = await loadOnnx(
    exportOnnx(run, { x: lw.zeros([2]), Neg_0: lw.zeros([]) }, { dynamicAxes: { x: [-1] } }),
  );
  const results = model.runSync({ x: lw.tensor([1, 2, 3]), Neg_0: lw.tensor(0) });
  assert.deepEqual(
    Object.entries(results).map(([name, result]) => [name, result.toArray()]),
    [
      ["same", [1, 2, 3]],
      ["fixed", [7]],
      ["pair_0", [-1, -2, -3]],
      ["pair_1", [-1, -2, -3]],
    ],
  );
});

test("what does not depend on the inputs can be read, and cached", async () => {
  const gain = lw.tensor([2, 3]);
  let cached;
  const run = (x) => {
    cached ??= lw.keep(lw.arange(2).add(10));
    return x.mul(gain.sum().item()).add(cached);
  };
  const model = await loadOnnx(exportOnnx(run, { x: lw.zeros([2]) }));
  assert.deepEqual(model.runSync({ x: lw.tensor([1, 2]) }).output.toArray(), [15, 21]);
  let kept;
  exportOnnx(
    (x) => {
      kept = lw.keep(gain.mul(2).add_(1));
      return x;
    },
    { x: gain },
  );
  assert.deepEqual(kept.toArray(), [5, 7]);
});

test("a custom op, a compiled function and a loaded model export as their ops", async () => {
  const x = lw.tensor([[1, -2]]);
  const cube = lw.defineOp({ name: "cube", forward: (a) => a.pow(3) });
  const double = lw.compile((a) => a.mul(2));
  double(x);
  const inner = await loadOnnx(exportOnnx((a) => a.relu(), { x }, BATCH));
  const model = await loadOnnx(exportOnnx((a) => inner.runSync({ x: double(cube(a)) }).output, { x }, BATCH));
  assert.deepEqual(
    model
      .runSync({
        x: lw.tensor([
          [1, -2],
          [2, 3],
        ]),
      })
      .output.toArray(),
    [
      [2, 0],
      [16, 54],
    ],
  );
});

test("an image of bytes is resized by area, to its rounded means", async () => {
  const x = lw.tensor([1, 2, 250, 255, 4, 4, 255, 255], { dtype: "uint8", shape: [1, 1, 2, 4] });
  const shrink = (image) => nn.interpolate(image, { size: [1, 2], mode: "area" });
  const model = await loadOnnx(exportOnnx(shrink, { x }, { outputNames: ["y"] }));
  assert.deepEqual(model.runSync({ x }).y.dataSync(), Uint8Array.of(3, 254));
});

test("noise is drawn at each run", async () => {
  const model = await loadOnnx(exportOnnx((x) => lw.randnLike(x).sub(lw.randnLike(x)), { x: lw.zeros([2]) }, BATCH));
  const deviation = model
    .runSync({ x: lw.zeros([20_000]) })
    .output.std()
    .item();
  assert.ok(Math.abs(deviation - Math.SQRT2) < 0.05, `${deviation}`);
});

test("what one graph cannot follow along a dynamic axis is refused", () => {
  const x = lw.ones([4, 3]);
  const OTHER_OPS = /applies other ops at other sizes: at batch = 4 .* at batch = \d+/;
  const cases = [
    [(a) => (a.shape[0] > 500 ? a.neg() : a), OTHER_OPS],
    [(a) => a.unbind(0).reduce((sum, row) => sum.add(row)), OTHER_OPS],
    [(a) => a.squeeze(), OTHER_OPS],
    [(a) => a.chunk(2), OTHER_OPS],
    [(a) => a.mul(Math.log(a.shape[0])), /a number depends on the dynamic axes.*at batch = 4; /],
    [(a) => a.add(Math.min(a.shape[0], 512)), /a number depends/],
    [(a) => a.add(a.shape[0] % 2), /a number depends/],
    [(a) => a.add(Math.floor(a.shape[0] / 100)), /a number depends/],
    [(a) => a.add(Math.random()), /a number depends/],
    [(a) => lw.tensor(Array.from({ length: a.shape[0] }, (_, i) => i * i)), /filled in on the host/],
    [(a) => nn.avgPool1d(a.T.unsqueeze(0), a.shape[0]), /a setting depends on the dynamic axes/],
    [(a) => a.reshape([2, 6]), /batch cannot be dynamic, since the function runs only at batch = 4 .*15 elements/],
  ];
  for (const [run, message] of cases) {
    refuses("TRACE", message, run, { x }, BATCH);
    assert.ok(exportOnnx(run, { x }).length > 0);
  }
  const dynamicAxes = { x: { 0: "a" }, y: { 0: "b" } };
  refuses("TRACE", /need the same name/, (a, b) => a.add(b), { x, y: x }, { dynamicAxes });
});

test("a bound in the function is found at any size that a tensor can have", () => {
  const x = lw.ones([1, 8]);
  const options = { dynamicAxes: { x: { 1: "n" } } };
  const table = lw.zeros([600]);
  const cases = [
    ...[2048, 100_000, 2 ** 30].map((bound) => (a) => a.narrow(1, 0, Math.min(a.shape[1], bound))),
    (a) => a.add(Math.min(a.shape[1], 10 ** 8)),
    (a) => (a.shape[1] > 5000 ? a.neg() : a),
    (a) => a.add(lw.arange(a.shape[1])).mul(Math.min(a.shape[1], 500_000)),
    // This one runs only up to 600.
    (a) => a.add(table.narrow(0, 0, a.shape[1])).mul(Math.min(a.shape[1], 590)),
  ];
  for (const run of cases) refuses("TRACE", /give the axis a max/, run, { x }, options);
  const bothLarge = (a) => (Math.min(...a.shape) > 3000 ? a.neg() : a);
  refuses("TRACE", /other ops/, bothLarge, { x }, { dynamicAxes: { x: [0, 1] } });
});

test("what is really computed for each size keeps the sizes small", () => {
  const reads = [
    (n) => lw.tensor(Array.from({ length: n }, (_, i) => i)),
    (n) => lw.ones([n, n]).sum().item(),
    (n) => Array.from({ length: n }, () => lw.ones([1]))[0],
  ];
  for (const read of reads) {
    let largest = 0;
    const run = (a) => {
      largest = Math.max(largest, a.shape[0]);
      return largest > 2 ** 22 ? a : a.add(read(a.shape[0]));
    };
    exportOnnx(run, { x: lw.ones([4]) }, BATCH);
    assert.ok(largest > 1000 && largest <= 2 ** 22, `${largest}`);
  }
});

test("an axis with a max is traced up to it, and the file refuses more", async () => {
  const run = (a) => a.narrow(1, 0, Math.min(a.shape[1], 2048)).neg();
  const upTo = (max) => ({ dynamicAxes: { x: { 0: "batch", 1: { name: "n", max } } } });
  const x = lw.ones([1, 8]);
  refuses("TRACE", /give the axis a max/, run, { x }, upTo(2049));
  const model = await loadOnnx(exportOnnx(run, { x }, upTo(2048)));
  assert.deepEqual(model.outputs[0].shape, ["batch", "n"]);
  assert.deepEqual(model.runSync({ x: lw.ones([3, 2048]) }).output.shape, [3, 2048]);
  assert.throws(() => model.runSync({ x: lw.ones([1, 2049]) }), { code: "SHAPE", message: /n must be at most 2048/ });

  const pair = await loadOnnx(exportOnnx(run, { x: lw.ones([1, 1]) }, upTo(2)));
  assert.deepEqual(pair.runSync({ x: lw.tensor([[1, 2]]) }).output.toArray(), [[-1, -2]]);
  refuses("SHAPE", /n is 8 in "x", past its max of 7/, run, { x }, upTo(7));
  refuses("ARGUMENT", /max must be/, run, { x }, upTo(0.5));
  refuses("ARGUMENT", /only an input's axis/, run, { x }, { dynamicAxes: { output: { 1: { name: "n", max: 9 } } } });
});

test("data-dependent code, state and ops that ONNX lacks are refused", () => {
  const x = lw.ones([3, 3]);
  const [state, norm, dropout] = [lw.zeros([3, 3]), new nn.BatchNorm1d(3), new nn.Dropout()];
  refuses("TRACE", /item reads elements that depend on the inputs/, (a) => a.mul(a.sum().item()), { x });
  for (const run of [(a) => state.add_(a), (a) => a.zero_(), (a) => norm.forward(a)]) {
    refuses("TRACE", /writes to an input, a parameter or another tensor from outside/, run, { x });
  }
  assert.deepEqual([state.sum().item(), x.sum().item()], [0, 9]);
  refuses("TRACE", /dropout; call eval\(\)/, (a) => dropout.forward(a), { x });
  refuses("UNSUPPORTED", /solve has no form in ONNX/, (a) => a.inverse(), { x });
});

test("bad arguments are named", () => {
  const [x, y] = [lw.ones([2]), lw.ones([3])];
  const same = (a) => a;
  refuses("ARGUMENT", /a module or a function, not null/, null, { x });
  refuses("ARGUMENT", /example tensors by input name/, same, x);
  refuses("ARGUMENT", /the input "x": expected a tensor/, same, { x: [1] });
  refuses("ARGUMENT", /unknown option "opset"/, same, { x }, { opset: 17 });
  refuses("ARGUMENT", /must return tensors, not 3/, () => 3, { x });
  refuses("ARGUMENT", /returned no tensor/, () => {}, { x });
  refuses("ARGUMENT", /async/, async (a) => a, { x });
  refuses("ARGUMENT", /must list 1/, same, { x }, { outputNames: ["a", "b"] });
  refuses("ARGUMENT", /"x" names two/, same, { x }, { outputNames: ["x"] });
  refuses("ARGUMENT", /names "z", which is none of "x", "output"/, same, { x }, { dynamicAxes: { z: [0] } });
  refuses("ARGUMENT", /needs a name/, same, { x }, { dynamicAxes: { x: { 0: true } } });
  refuses("ARGUMENT", /record of strings/, same, { x }, { metadata: { classes: 3 } });
  refuses("SHAPE", /dim 1 is out of range/, same, { x }, { dynamicAxes: { x: [1] } });
  refuses("SHAPE", /n is 3 in "y", but 2 before/, same, { x, y }, { dynamicAxes: { x: { 0: "n" }, y: { 0: "n" } } });
  const twice = (a) => a.repeat([2]);
  refuses("SHAPE", /it is not that size/, twice, { x }, { dynamicAxes: { x: { 0: "n" }, output: { 0: "n" } } });
});
