import assert from "node:assert/strict";
import { test } from "node:test";
import { eye, manualSeed, zeros } from "lanewise";
import { Conv2d, init, Linear } from "lanewise/nn";
import { assertClose } from "./support.js";

const SHAPE = [100, 50, 2, 2];
const [FAN_IN, FAN_OUT] = [200, 400];

/** Of 20,000 draws. A uniform distribution ends at √3 deviations, and a normal one goes well past 3. */
function assertSpread(weight, deviation, isUniform, what) {
  const scaled = weight.detach().div(deviation);
  assertClose([scaled.mean().item(), scaled.std().item()], [0, 1], what, 0.03);
  const reach = scaled.abs().max().item();
  assert.ok(isUniform ? reach > 1.72 && reach < 1.7321 : reach > 3, `${what} reaches ${reach} deviations`);
}

test("each initializer has its paper's deviation", () => {
  manualSeed(0);
  const cases = [
    ["xavier", [], Math.sqrt(2 / (FAN_IN + FAN_OUT))],
    ["xavier", [{ gain: init.calculateGain("tanh") }], (5 / 3) * Math.sqrt(2 / (FAN_IN + FAN_OUT))],
    ["kaiming", [], Math.sqrt(2 / FAN_IN)],
    ["kaiming", [{ a: 2, mode: "fan_out" }], Math.sqrt(2 / 5 / FAN_OUT)],
    ["kaiming", [{ nonlinearity: "linear" }], Math.sqrt(1 / FAN_IN)],
  ];
  for (const [family, args, deviation] of cases) {
    for (const distribution of ["Uniform_", "Normal_"]) {
      const weight = zeros(SHAPE, { requiresGrad: true });
      assert.equal(init[family + distribution](weight, ...args), weight);
      assertSpread(weight, deviation, distribution === "Uniform_", family + distribution);
    }
  }
});

test("layers start uniform within one over the root of their fan-in", () => {
  manualSeed(0);
  for (const layer of [new Linear(200, 100), new Conv2d(100, 100, 2, { groups: 2 })]) {
    assertSpread(layer.weight, 1 / Math.sqrt(3 * FAN_IN), true, String(layer));
  }
});

test("orthogonal_ gives orthonormal rows or columns, times the gain", () => {
  manualSeed(0);
  for (const shape of [
    [1, 1],
    [3, 2, 4],
    [9, 4],
    [150, 150],
  ]) {
    const matrix = init.orthogonal_(zeros(shape, { requiresGrad: true }), 2).flatten(1);
    const wide = matrix.size(0) > matrix.size(1) ? matrix.t() : matrix;
    assertClose(
      [
        wide
          .matmul(wide.t())
          .div(4)
          .sub(eye(wide.size(0)))
          .abs()
          .max()
          .item(),
      ],
      [0],
      `${shape}`,
      1e-5,
    );
  }
});

test("the constant initializers write to parameters, and a vector has no fans", () => {
  const { bias } = new Linear(1, 2);
  assert.deepEqual([init.ones_(bias).toArray(), init.zeros_(bias).toArray()].flat(), [1, 1, 0, 0]);
  assert.throws(() => init.xavierUniform_(bias), { code: "SHAPE" });
});

test("truncNormal_ stays within its bounds and has the moments of SciPy's truncnorm, far into a tail too", () => {
  const cases = [
    [{}, 0, 0.879626],
    [{ std: 0.02 }, 0, 0.02],
    [{ mean: 1, std: 2, a: 1, b: Infinity }, 2.595769, 1.205621],
    [{ a: 8, b: 9 }, 8.121189, 0.118948],
  ];
  manualSeed(0);
  for (const [options, mean, deviation] of cases) {
    const x = init.truncNormal_(zeros([20_000]), options);
    assert.ok(x.min().item() >= (options.a ?? -2) && x.max().item() <= (options.b ?? 2));
    assert.ok(Math.abs(x.mean().item() - mean) < 0.03 * deviation, `a mean of ${x.mean()}`);
    assert.ok(Math.abs(x.std().item() - deviation) < 0.03 * deviation, `a deviation of ${x.std()}`);
  }
  assert.throws(() => init.truncNormal_(zeros([1]), { a: 3 }), { code: "ARGUMENT" });
});
