// Equal terms are the worst case for a float32 sum: each is rounded the same way, so the errors do not cancel.
import assert from "node:assert/strict";
import { test } from "node:test";
import { full, grad, scope, tensor } from "lanewise";
import { conv1d } from "lanewise/nn";
import { KERNEL_BUILDS, testBackend } from "../../support/devices.js";

const DEPTH = 2 ** 22;

function assertSums(result, terms, what) {
  const expected = terms * Math.fround(0.1) ** 2;
  for (const sum of result.dataSync())
    assert.ok(Math.abs(sum / expected - 1) <= 2e-4, `${what}: ${sum}, not ${expected}`);
}

for (const kernels of KERNEL_BUILDS) {
  const { device } = testBackend({ kernels });
  const tenths = (...shape) => full(shape, 0.1, { device });

  test(`${kernels}: long sums do not drift in any kernel of a product`, () => {
    const products = {
      dot: () => tenths(DEPTH).dot(tenths(DEPTH)),
      "contiguous rows of B": () => tenths(1, DEPTH).matmul(tenths(DEPTH, 2)),
      "one row by packed B": () => tenths(1, DEPTH).matmul(tenths(1, 1).expand([DEPTH, 2])),
      strips: () =>
        tenths(1, DEPTH)
          .expand([2, DEPTH])
          .matmul(tenths(1, 1).expand([DEPTH, 2])),
    };
    for (const [name, product] of Object.entries(products)) scope(() => assertSums(product(), DEPTH, name));
    scope(() => {
      const taps = DEPTH / 16;
      assertSums(conv1d(tenths(1, 2, taps), tenths(2, 1, taps), null, { groups: 2 }), taps, "depthwise");
      const weight = tenths(2, 1, 1).requiresGrad_();
      const total = conv1d(tenths(1, 2, DEPTH), weight, null, { groups: 2 })
        .mul(0.1)
        .sum();
      assertSums(grad(total, [weight])[0], DEPTH, "a depthwise filter's gradient");
    });
  });

  test(`${kernels}: a sum in several runs takes each term once`, () => {
    const depth = 2 * 32768 + 5;
    const integers = (count, period) => Array.from({ length: count }, (_, i) => (i % period) - 3);
    const [a, b] = [integers(depth, 7), integers(3 * depth, 11)];
    const expected = [0, 1, 2].map((column) => a.reduce((sum, x, k) => sum + x * b[3 * k + column], 0));
    scope(() => {
      const [left, right] = [tensor(a, { device }), tensor(b, { shape: [depth, 3], device })];
      const strided = right.repeatInterleave(2, 1).slice(1, 0, 6, 2);
      for (const factor of [right, right.T.contiguous().T, strided]) {
        assert.deepEqual(left.matmul(factor).toArray(), expected);
        assert.deepEqual(left.repeat([2, 1]).matmul(factor).toArray(), [expected, expected]);
      }
    });
  });
}
