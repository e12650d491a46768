// uTensor's fixtures are in test/conformance. These are the cases that they leave out.
import assert from "node:assert/strict";
import { test } from "node:test";
import { defaultDevice, scope, tensor } from "lanewise";
import {
  dequantize,
  quantizedAdd,
  quantizedMatmul,
  quantizedRelu,
  quantizeV2,
  requantizationRange,
  requantize,
} from "lanewise/quant";

const ranged = (codes, min, max, dtype = "uint8") => ({ codes: tensor(codes, { dtype }), min, max });

test("quantizeV2 rounds halves away from zero, and what is just under a half down", () => {
  const { codes } = quantizeV2(tensor([-2.5, -0.5, 0.5, 1.5, 2.5, 0.49999997, -1e9, 1e9]), -100, 155);
  assert.deepEqual(codes.toArray(), [97, 99, 101, 102, 103, 100, 0, 255]);
});

test("all-zero and constant tensors go through every op without NaN", () => {
  for (const level of [0, 51, -51]) {
    const x = quantizeV2(tensor([[level, level]]), level, level);
    assert.deepEqual(dequantize(x).toArray(), [[level, level]]);
    const product = quantizedMatmul(x, { ...x, codes: x.codes.transpose(0, 1) });
    for (const [sums, expected] of [
      [product, 2 * level ** 2],
      [quantizedAdd(x, x), 2 * level],
    ]) {
      const { min, max } = requantizationRange(sums);
      const [[actual]] = dequantize(requantize(sums, min, max)).toArray();
      assert.ok(Math.abs(actual - expected) <= 0.01 * Math.abs(expected) + 1e-6, `${actual} is not ${expected}`);
    }
  }
});

test("a range that leaves out 0 has a zero point outside the codes", () => {
  // Over [100, 355] the code q stands for q + 100, and over [-555, -300] for q - 555.
  const [a, b] = [ranged([[0, 255]], 100, 355), ranged([[1], [200]], -555, -300)];
  assert.deepEqual(quantizedMatmul(a, b).codes.toArray(), [[100 * -554 + 355 * -355]]);
  assert.deepEqual(quantizedRelu(a).codes.toArray(), [[0, 255]]);
  assert.deepEqual(quantizedRelu(b).codes.toArray(), [[255], [255]]);
});

test("a range of no width stands for its one value", () => {
  assert.deepEqual(dequantize(ranged([0, 200], 3, 3)).toArray(), [3, 3]);
  assert.deepEqual(requantize(ranged([-5, 9], -1, 1, "int32"), 0, 0).codes.toArray(), [0, 0]);
});

test("bad ranges and codes are refused, and leak nothing", () => {
  const before = defaultDevice().memory();
  scope(() => {
    const [x, bytes, sums] = [tensor([1]), ranged([[1]], 0, 1), ranged([1], -1, 1, "int32")];
    const refusals = [
      [() => quantizeV2(x, 2, 1), "ARGUMENT", /quantizeV2: .* not \[2, 1\]/],
      [() => quantizeV2(x, NaN, 1), "ARGUMENT", /must be finite/],
      [() => quantizeV2(x, tensor([0, 0]), 1), "SHAPE", /one number/],
      [() => quantizeV2([1], 0, 1), "ARGUMENT", /must be a tensor/],
      [() => quantizeV2(x, 0), "ARGUMENT", /max must be/],
      [() => dequantize(x), "ARGUMENT", /expected \{ codes, min, max \}/],
      [() => requantize(sums, 1, 2), "ARGUMENT", /at most 0, not 1/],
      [() => requantize(sums, -1, -2), "ARGUMENT", /min at most max/],
      [() => requantize(bytes, 0, 1), "DTYPE", /must be int32/],
      [() => quantizedRelu(sums), "DTYPE", /must be uint8/],
      [() => quantizedMatmul(bytes, ranged([[1], [2]], 0, 1)), "SHAPE", /inner sizes differ/],
    ];
    for (const [call, code, message] of refusals) assert.throws(call, { code, message });
  });
  const { tensors, liveBytes } = defaultDevice().memory();
  assert.deepEqual([tensors, liveBytes], [before.tensors, before.liveBytes]);
});
