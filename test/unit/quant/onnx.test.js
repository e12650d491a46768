import assert from "node:assert/strict";
import { test } from "node:test";
import { assertNear, evaluate, floats, node } from "../onnx/support.js";
import { Draws } from "./support.js";

test("a zero, negative or NaN scale is refused, whether it is stored or fed", async () => {
  const codes = { a: ["uint8", [1, 1], [3]], zero: ["uint8", [], [0]], one: floats([], [1]), x: floats([1], [1]) };
  const uses = [
    node("QuantizeLinear", ["x", "bad"], ["y"]),
    node("DequantizeLinear", ["a", "bad"], ["y"]),
    node("QLinearMatMul", ["a", "one", "zero", "a", "bad", "zero", "one", "zero"], ["y"]),
    node("QLinearMatMul", ["a", "one", "zero", "a", "one", "zero", "bad", "zero"], ["y"]),
  ];
  for (const scale of [0, -0.5, NaN]) {
    const bad = floats([], [scale]);
    const refusal = { code: "ARGUMENT", message: new RegExp(`a scale must be positive and finite, not ${scale}`) };
    for (const use of uses) {
      await assert.rejects(evaluate({ nodes: [use], constants: { ...codes, bad } }), refusal);
      await assert.rejects(evaluate({ nodes: [use], constants: codes, feeds: { bad } }), refusal);
    }
  }
});

/** Scales that are powers of 2 keep the float arithmetic exact, so the graph as written is an exact reference. */
const GRIDS = { in: [1 / 16, 100], weight: [1 / 64, 3], out: [1 / 8, 77], same: [1 / 16, 100] };

const PATTERNS = {
  "conv and relu": [[node("Conv", ["a", "w", "bias"], ["t"], { pads: [1, 1, 1, 1] }), node("Relu", ["t"], ["r"])]],
  "conv and clip": [[node("Conv", ["a", "w"], ["t"], { strides: [2, 2] }), node("Clip", ["t", "low", "high"], ["r"])]],
  "conv with a bias that fills an int32": [[node("Conv", ["a", "w", "hugeBias"], ["r"])]],
  "add and relu": [[node("Add", ["a", "a"], ["t"]), node("Relu", ["t"], ["r"])]],
  "a lone clip": [[node("Clip", ["a", "low", "high"], ["r"])]],
  "max pool": [[node("MaxPool", ["a"], ["r"], { kernel_shape: [2, 2] })], "same"],
  "max pool onto another grid": [[node("MaxPool", ["a"], ["r"], { kernel_shape: [2, 2] })]],
  "average pool": [[node("AveragePool", ["a"], ["r"], { kernel_shape: [2, 2] })]],
  concat: [[node("Concat", ["a", "a"], ["r"], { axis: 1 })]],
  matmul: [[node("MatMul", ["a", "m"], ["r"])]],
};

for (const [name, [body, grid = "out"]] of Object.entries(PATTERNS)) {
  test(`${name} gives the same on codes as between its conversions`, async () => {
    for (const [dtype, offset] of [
      ["uint8", 0],
      ["int8", -128],
    ]) {
      const draws = new Draws(1);
      const stored = (shape) => ["int8", shape, draws.codes("int8", shape).elements];
      const constants = {
        wCodes: stored([5, 3, 3, 3]),
        mCodes: stored([6, 7]),
        bias: floats([5], [1, -2, 0.5, 0, 3]),
        hugeBias: floats([5], [1, -2, 2 ** 21 - 1, 1 - 2 ** 21, 3]),
        low: floats([], [-1]),
        high: floats([], [2.5]),
      };
      const parameters = {};
      for (const [key, [scale, zero]] of Object.entries(GRIDS)) {
        parameters[`${key}Scale`] = floats([], [scale]);
        parameters[`${key}Zero`] = key === "weight" ? ["int8", [], [zero]] : [dtype, [], [zero + offset]];
      }
      const convert = (opType, from, to, key) => node(opType, [from, `${key}Scale`, `${key}Zero`], [to]);
      const nodes = [
        convert("DequantizeLinear", "x", "a", "in"),
        convert("DequantizeLinear", "wCodes", "w", "weight"),
        convert("DequantizeLinear", "mCodes", "m", "weight"),
        ...body,
        convert("QuantizeLinear", "r", "y", grid),
      ];
      const feeds = { x: [dtype, [2, 3, 6, 6], draws.codes(dtype, [2, 3, 6, 6]).elements] };
      // Nothing is fused around scales that are fed.
      const asWritten = await evaluate({ nodes, constants, feeds: { ...feeds, ...parameters } });
      assert.deepEqual(await evaluate({ nodes, constants: { ...constants, ...parameters }, feeds }), asWritten);
    }
  });
}

test("conversions need no zero points", async () => {
  const constants = { fine: floats([], [0.25]), coarse: floats([], [0.5]) };
  const bodies = [
    [node("Concat", ["a", "a"], ["r"], { axis: 2 }), [1, 3, 1, 3]],
    [node("Add", ["a", "a"], ["r"]), [2, 6]],
    [node("AveragePool", ["a"], ["r"], { kernel_shape: [2] }), [2]],
    [node("GlobalAveragePool", ["a"], ["r"]), [2]],
    [node("Relu", ["a"], ["r"]), [1, 3]],
  ];
  for (const [body, expected] of bodies) {
    const nodes = [
      node("QuantizeLinear", ["x", "fine"], ["codes"]),
      node("DequantizeLinear", ["codes", "fine"], ["a"]),
      body,
      node("QuantizeLinear", ["r", "coarse"], ["result"]),
      node("DequantizeLinear", ["result", "coarse"], ["y"]),
    ];
    const { y } = await evaluate({ nodes, constants, feeds: { x: floats([1, 1, 2], [1, 3]) } });
    assert.deepEqual(y.flat(2), expected, body.opType);
  }
});

test("a dynamically quantized product may be scaled by any number", async () => {
  const products = {
    MatMulInteger: [[1, 2], [2, 3], [3]],
    ConvInteger: [
      [1, 2, 1],
      [3, 2, 1],
      [3, 1],
    ],
  };
  for (const [opType, [xShape, weightShape, scaleShape]] of Object.entries(products)) {
    const nodes = [
      node("DynamicQuantizeLinear", ["x"], ["codes", "xScale", "zero"]),
      node(opType, ["codes", "weight", "zero"], ["sums"]),
      node("Cast", ["sums"], ["floats"], { to: 1 }),
      node("Mul", ["xScale", "scale"], ["scales"]),
      node("Mul", ["floats", "scales"], ["y"]),
    ];
    const constants = { weight: ["int8", weightShape, Array(6).fill(1)], scale: floats(scaleShape, [0.5, 0, -2]) };
    assertNear((await evaluate({ nodes, constants, feeds: { x: floats(xShape, [0, 1]) } })).y, [0.5, 0, -2], 1e-6);
  }
});
