// A sum of codes that follows a product is part of it. Scales that are powers of 2 keep floats exact, so the graph as
// written, in which nothing is fused around scales that are fed, is an exact reference.
import assert from "node:assert/strict";
import { test } from "node:test";
import { scope, tensor } from "lanewise";
import { loadOnnx } from "lanewise/onnx";
import { testBackend } from "../../support/devices.js";
import { floats, modelOf, node } from "../onnx/support.js";
import { Draws } from "./support.js";

const GRIDS = { in: [1 / 16, 100], weight: [1 / 256, 128], product: [1 / 2, 120], skip: [1 / 8, 31], out: [1 / 4, 77] };
const PADDED = { pads: [1, 1, 1, 1] };

/** The operator and its attributes, and the shapes of its input, its weight and its result. */
const PRODUCTS = {
  "a pointwise convolution": ["Conv", {}, [2, 20, 15, 15], [75, 20, 1, 1], [2, 75, 15, 15]],
  "a convolution in groups": ["Conv", { ...PADDED, group: 2 }, [1, 6, 5, 5], [22, 3, 3, 3], [1, 22, 5, 5]],
  "a Winograd convolution": ["Conv", PADDED, [1, 16, 12, 11], [16, 16, 3, 3], [1, 16, 12, 11]],
  "a depthwise convolution": ["Conv", { ...PADDED, group: 19 }, [1, 19, 5, 5], [19, 1, 3, 3], [1, 19, 5, 5]],
  "a product of many tiles": ["MatMul", {}, [2, 70, 40], [40, 301], [2, 70, 301]],
};

async function run(device, { feeds, ...graph }) {
  const entries = Object.entries(feeds);
  const inputs = Object.fromEntries(entries.map(([name, [dtype, shape]]) => [name, [dtype, shape]]));
  const model = await loadOnnx(modelOf({ inputs, ...graph }), { device });
  const result = scope(() => {
    const tensors = entries.map(([name, [dtype, shape, data]]) => [name, tensor(data, { dtype, shape, device })]);
    return Object.values(model.runSync(Object.fromEntries(tensors))).map((output) => output.dataSync());
  });
  const { ops } = model.plan;
  model.dispose();
  return { result, ops };
}

/** Returns the ops of the fused plan. */
async function checkBlock([opType, attributes, inputShape, weightShape, sumShape], dtype, operands, outputs = ["y"]) {
  const draws = new Draws(5);
  // A sum lies in memory as its first operand does, and a convolution's result is channels-last.
  const order = opType === "Conv" && operands[0] === "residual" ? [0, 2, 3, 1] : [...sumShape.keys()];
  const shapes = [inputShape, weightShape, order.map((dim) => sumShape[dim])];
  const [x, weight, skip] = shapes.map((shape) => [dtype, shape, draws.codes(dtype, shape).elements]);
  const parameters = {};
  for (const [key, [scale, zero]] of Object.entries(GRIDS)) {
    parameters[`${key}Scale`] = floats([], [scale]);
    parameters[`${key}Zero`] = [dtype, [], [dtype === "int8" ? zero - 128 : zero]];
  }
  const convert = (type, from, to, key) => node(type, [from, `${key}Scale`, `${key}Zero`], [to]);
  const nodes = [
    convert("DequantizeLinear", "x", "a", "in"),
    convert("DequantizeLinear", "weight", "w", "weight"),
    node(opType, ["a", "w"], ["exact"], attributes),
    convert("QuantizeLinear", "exact", "codes", "product"),
    convert("DequantizeLinear", "codes", "product", "product"),
    node("Transpose", ["skip"], ["turned"], { perm: order.map((_, dim) => order.indexOf(dim)) }),
    convert("DequantizeLinear", "turned", "residual", "skip"),
    node("Add", operands, ["sum"]),
    node("Relu", ["sum"], ["positive"]),
    convert("QuantizeLinear", "positive", "y", "out"),
  ];
  const backend = testBackend({ threads: 2 });
  const { device } = backend;
  const asWritten = await run(device, { nodes, outputs, constants: { weight }, feeds: { x, skip, ...parameters } });
  const fused = await run(device, { nodes, outputs, constants: { weight, ...parameters }, feeds: { x, skip } });
  backend.dispose();
  assert.deepEqual(fused.result, asWritten.result);
  return fused.ops;
}

for (const [name, product] of Object.entries(PRODUCTS)) {
  test(`a residual is added by ${name}`, async () => {
    assert.ok(!(await checkBlock(product, "uint8", ["product", "residual"])).includes("quantizedAdd"));
    assert.ok(!(await checkBlock(product, "int8", ["residual", "product"])).includes("quantizedAdd"));
  });
}

test("a product that is also read elsewhere keeps its own codes", async () => {
  const product = PRODUCTS["a convolution in groups"];
  assert.ok((await checkBlock(product, "uint8", ["product", "residual"], ["y", "codes"])).includes("quantizedAdd"));
  assert.ok((await checkBlock(product, "uint8", ["product", "product"])).includes("quantizedAdd"));
});
