import assert from "node:assert/strict";
import { test } from "node:test";
import { compile, defaultDevice, scope, tensor } from "lanewise";
import * as nn from "lanewise/nn";
import { exportOnnx, loadOnnx } from "lanewise/onnx";
import { SGD } from "lanewise/optim";
import "../../support/devices.js";
import { floats, integers, modelOf, node } from "../onnx/support.js";

/** y = 2 * relu(x @ w + b), by way of a reshape whose target the graph computes. */
const AFFINE = modelOf({
  inputs: { x: ["float32", ["batch", 2]] },
  constants: {
    "fc.w": floats([2, 2], [1, 2, 3, -4]),
    b: floats([2], [0.5, 0]),
    two: floats([], [2]),
    rest: integers(-1),
  },
  nodes: [
    node("Gemm", ["x", "fc.w", "b"], ["sum"]),
    node("Shape", ["x"], ["batch"], { end: 1 }),
    node("Concat", ["batch", "rest"], ["shape"], { axis: 0 }),
    node("Reshape", ["sum", "shape"], ["rows"]),
    node("Relu", ["rows"], ["positive"]),
    node("Mul", ["positive", "two"], ["y"]),
  ],
});

const load = (bytes, options) => loadOnnx(bytes, { trainable: true, ...options });
const namesOf = (entries) => entries.map(([name]) => name);

test("weights become parameters under their names, with the right gradients", async () => {
  const net = await load(AFFINE);
  assert.ok(net instanceof nn.Module);
  assert.deepEqual(net.inputs, [{ name: "x", dtype: "float32", shape: ["batch", 2] }]);
  const y = net.forward(
    tensor([
      [1, 1],
      [2, 0],
    ]),
  );
  assert.deepEqual(y.toArray(), [
    [9, 0],
    [5, 8],
  ]);
  y.sum().backward();
  const gradients = net.namedParameters().map(([name, parameter]) => [name, parameter.grad.toArray()]);
  assert.deepEqual(gradients, [
    [
      "fc.w",
      [
        [6, 4],
        [2, 0],
      ],
    ],
    ["b", [4, 2]],
  ]);
});

test("it trains, eagerly and compiled, and exports what it has become", async () => {
  for (const prepare of [(step) => (x) => scope(() => step(x)), compile]) {
    const net = await load(AFFINE, { outputs: ["rows"] });
    const optimizer = new SGD(net.parameters(), { lr: 0.5 });
    const step = prepare((x) => {
      optimizer.zeroGrad();
      net.forward(x).sum().backward();
      optimizer.step();
    });
    const x = tensor([[1, 0]]);
    for (let i = 0; i < 3; i++) step(x);
    const again = await load(exportOnnx(net, { x }, { dynamicAxes: { x: [0] } }));
    assert.deepEqual(again.stateDict()["fc.w"].toArray(), [
      [-0.5, 0.5],
      [3, -4],
    ]);
    assert.deepEqual(
      again
        .forward({
          x: tensor([
            [1, 0],
            [0, 1],
            [0, 0],
          ]),
        })
        .toArray(),
      [
        [-1.5, -1],
        [2, -5.5],
        [-1, -1.5],
      ],
    );
  }
});

test("statistics are buffers, settings are constants, and weights that were stored once train apart", async () => {
  const ones = floats([2], [1, 1]);
  const net = await load(
    modelOf({
      inputs: { x: ["float32", [1, 2, 1]] },
      constants: {
        gain: ones,
        training: floats([2], [0, 0]),
        scales: floats([3], [1, 1, 2]),
        slope: floats([1], [0.5]),
      },
      nodes: [
        node("Identity", ["gain"], ["variance"]),
        node("Identity", ["training"], ["mean"]),
        node("BatchNormalization", ["x", "gain", "training", "mean", "variance"], ["normal"], {
          epsilon: { float: 0 },
        }),
        node("PRelu", ["normal", "slope"], ["active"]),
        node("Resize", ["active", "", "scales"], ["y"]),
      ],
    }),
  );
  assert.deepEqual(namesOf(net.namedParameters()), ["gain", "training_", "slope"]);
  assert.deepEqual(namesOf(net.namedBuffers()), ["variance", "mean"]);
  net.loadStateDict({ gain: tensor([4, 4]) }, { strict: false });
  assert.deepEqual(net.forward(tensor([[[1], [-1]]])).toArray(), [
    [
      [4, 4],
      [-2, -2],
    ],
  ]);
});

test("several inputs and outputs go by name, in an export too", async () => {
  const vector = ["float32", [1]];
  const nodes = [node("Sub", ["a", "b"], ["difference"]), node("Add", ["a", "b"], ["sum"])];
  const net = await load(modelOf({ inputs: { a: vector, b: vector }, nodes, outputs: ["difference", "sum"] }));
  const [a, b] = [tensor([5]), tensor([3])];
  assert.equal(net.forward(a, b).difference.item(), 2);
  const { difference, sum } = (await loadOnnx(exportOnnx(net, { b, a }))).runSync({ a, b });
  assert.deepEqual([difference.item(), sum.item()], [2, 8]);
  assert.throws(() => net.forward(a), { code: "ARGUMENT", message: /takes 2 inputs \(a, b\), not 1/ });
  assert.throws(() => net.forward(a, tensor([1, 2])), { code: "SHAPE", message: /the input "b"/ });
});

test("disposing of an enclosing module frees all of it", async () => {
  const usage = () => [defaultDevice().memory().tensors, defaultDevice().memory().liveBytes];
  const before = usage();
  const trunk = await load(AFFINE);
  scope(() =>
    trunk
      .forward(tensor([[1, 1]]))
      .sum()
      .backward(),
  );
  new nn.Sequential(trunk).dispose();
  assert.deepEqual(usage(), before);
  assert.throws(() => trunk.forward(), { code: "DISPOSED" });
});

test("a quantized model, a move and a bad flag are refused", async () => {
  const constants = { codes: ["int8", [2], [1, 2]], scale: floats([], [1]) };
  const quantized = modelOf({ constants, nodes: [node("DequantizeLinear", ["codes", "scale"], ["y"])] });
  await assert.rejects(load(quantized), { code: "UNSUPPORTED", message: /quantized.*DequantizeLinear/ });
  await assert.rejects(load(AFFINE, { trainable: "yes" }), { code: "ARGUMENT" });
  const net = await load(AFFINE);
  assert.throws(() => net.to("float64"), { code: "UNSUPPORTED" });
});

test("a loaded LSTM and Resize are exported as themselves, so their axes stay dynamic", async () => {
  const weights = floats([1, 4, 1], [0.5, -1, 2, 0.25]);
  const bytes = modelOf({
    opset: 11,
    inputs: { x: ["float32", ["steps", 1, 1]] },
    constants: { w: weights, r: weights, none: floats([0], []), scales: floats([4], [2, 1, 1, 1]) },
    nodes: [
      node("LSTM", ["x", "w", "r"], ["states"], { hidden_size: 1, direction: "reverse", clip: { float: 0.5 } }),
      node("Resize", ["states", "none", "scales"], ["y"], { mode: "linear" }),
    ],
  });
  const exported = exportOnnx(await load(bytes), { x: tensor([[[1]], [[2]]]) }, { dynamicAxes: { x: [0] } });
  const x = tensor(Array.from({ length: 41 }, (_, i) => [[Math.sin(i)]]));
  const [actual, expected] = [await loadOnnx(exported), await loadOnnx(bytes)].map((model) => model.runSync({ x }).y);
  assert.deepEqual(actual.toArray(), expected.toArray());
});
