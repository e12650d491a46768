// What saves work must not change a result: shape arithmetic on the host, fused layers, and 16-bit floats held as float32.
import assert from "node:assert/strict";
import { test } from "node:test";
import { tensor } from "lanewise";
import { loadOnnx } from "lanewise/onnx";
import { assertNear, evaluate, floats, graphOf, integer, integers, modelOf, node } from "./support.js";

const x = floats([2, 3, 1], [1, 2, 3, 4, 5, 6]);
const shape = node("Shape", ["x"], ["s"]);

test("arithmetic on a shape follows the rules of int64 tensors", async () => {
  const results = await evaluate({
    feeds: { x },
    constants: {
      last: integer(-2),
      zero: integers(0),
      one: integers(1),
      end: integers(2n ** 63n - 1n),
      k: integer(-2),
    },
    nodes: [
      shape,
      node("Gather", ["s", "last"], ["size"]),
      node("Div", ["s", "k"], ["halves"]),
      node("Slice", ["s", "one", "end"], ["tail"]),
      node("Unsqueeze", ["size", "zero"], ["list"]),
      node("Concat", ["list", "tail", "one"], ["joined"], { axis: 0 }),
      node("Sub", ["end", "list"], ["large"]),
      node("Sub", ["end", "large"], ["back"]),
    ],
    outputs: ["size", "halves", "joined", "back"],
  });
  assert.deepEqual(results, { size: 3, halves: [-1, -1, 0], joined: [3, 3, 1, 1], back: [3] });
});

test("a constant takes its shape from each run's input", async () => {
  const nodes = [shape, node("Reshape", ["c", "s"], ["y"])];
  const inputs = { x: ["float32", ["rows", "columns"]] };
  const model = await loadOnnx(modelOf({ nodes, inputs, constants: { c: floats([2], [7, 8]) } }));
  assert.deepEqual(model.runSync({ x: tensor([[0, 0]]) }).y.toArray(), [[7, 8]]);
  assert.deepEqual(model.runSync({ x: tensor([[0], [0]]) }).y.toArray(), [[7], [8]]);
});

test("a branch reads a shape from around it, and a chain that doubles stays linear", async () => {
  const doublings = Array.from({ length: 40 }, (_, i) => node("Add", [`s${i || ""}`, `s${i || ""}`], [`s${i + 1}`]));
  const branch = graphOf({ nodes: [node("Neg", ["s40"], ["y"])] });
  const choice = node("If", ["yes"], ["z"], { then_branch: branch, else_branch: branch });
  const feeds = { x, yes: ["bool", [], [1]] };
  const { z } = await evaluate({ feeds, nodes: [shape, ...doublings, choice], outputs: ["z"] });
  assert.deepEqual(z, [-2 * 2 ** 40, -3 * 2 ** 40, -(2 ** 40)]);
});

test("bad arithmetic on a shape is refused", async () => {
  for (const [opType, c, code] of [
    ["Gather", integer(3), "INDEX"],
    ["Add", integers(1, 2), "SHAPE"],
    ["Squeeze", integers(0), "SHAPE"],
    ["Div", integer(0), "ARGUMENT"],
  ]) {
    const model = { feeds: { x }, constants: { c }, nodes: [shape, node(opType, ["s", "c"], ["y"])] };
    await assert.rejects(evaluate(model), { code, message: new RegExp(`in the ${opType} node`) });
  }
});

function spelledNorm({ dtype = "float32", elements = [1, 3, 10, 30], axis = -1, power = 2, outputs }) {
  const scalar = (element) => [dtype, [], [element]];
  return evaluate({
    opset: 13,
    outputs,
    feeds: { x: [dtype, [2, 2], elements] },
    constants: { power: scalar(power), eps: scalar(0), scale: [dtype, [2], [1, 2]], bias: [dtype, [2], [0, 10]] },
    nodes: [
      node("ReduceMean", ["x"], ["mean"], { axes: [axis] }),
      node("Sub", ["x", "mean"], ["deviation"]),
      node("Pow", ["deviation", "power"], ["square"]),
      node("ReduceMean", ["square"], ["variance"], { axes: [axis] }),
      node("Add", ["variance", "eps"], ["padded"]),
      node("Sqrt", ["padded"], ["root"]),
      node("Div", ["deviation", "root"], ["unit"]),
      node("Mul", ["scale", "unit"], ["scaled"]),
      node("Add", ["scaled", "bias"], ["y"]),
    ],
  });
}

test("a layer norm that is spelled out, and what only looks like one", async () => {
  const { y, variance } = await spelledNorm({ outputs: ["y", "variance"] });
  assertNear(y, [-1, 12, -1, 12]);
  assertNear(variance, [1, 100]);
  assertNear((await spelledNorm({ axis: 0 })).y, [-1, 8, 1, 12]);
  assertNear((await spelledNorm({ power: 4 })).y, [-1, 12, -0.1, 10.2]);
});

test("float16 does not overflow between nodes", async () => {
  const { y } = await spelledNorm({
    dtype: "float16",
    elements: [300, 300, -300, -300],
    axis: 0,
    outputs: [["y", "float16"]],
  });
  assert.deepEqual(y.flat(), [1, 12, -1, 8]);
});

test("a Cast to float16 rounds, and an output has its declared dtype", async () => {
  const nodes = [node("Cast", ["x"], ["half"], { to: 10 }), node("Cast", ["half"], ["y"], { to: 1 })];
  const outputs = [
    ["y", "float32"],
    ["half", "float16"],
  ];
  const model = await loadOnnx(modelOf({ nodes, inputs: { x: ["float32", [2]] }, outputs }));
  const { y, half } = model.runSync({ x: tensor([2049, 1e6]) });
  assert.deepEqual(y.toArray(), [2048, Infinity]);
  assert.equal(half.dtype, "float16");
});

test("what is added to a product need not be a bias", async () => {
  const product = (c) =>
    evaluate({
      feeds: { x: floats([2], [1, 2]) },
      constants: { w: floats([2, 2], [1, 0, 0, 1]), c },
      nodes: [node("MatMul", ["x", "w"], ["p"]), node("Add", ["c", "p"], ["y"])],
    });
  assert.deepEqual((await product(floats([2], [10, 20]))).y, [11, 22]);
  assert.deepEqual((await product(floats([1], [10]))).y, [11, 12]);
  assert.deepEqual((await product(floats([2, 1], [10, 20]))).y.flat(), [11, 12, 21, 22]);
});
