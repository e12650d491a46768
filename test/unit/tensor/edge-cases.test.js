// Small inputs that Lanewise or other runtimes have got wrong. autograd.test.js has those of gradients.
import assert from "node:assert/strict";
import { test } from "node:test";
import { arange, cdist, compile, empty, full, noGrad, ones, rand, randn, tensor, zeros } from "lanewise";
import { avgPool1d, GRU, layerNorm, maxPool1d, scaledDotProductAttention } from "lanewise/nn";
import { KERNEL_BUILDS, testBackend } from "../../support/devices.js";

const rounded = (x) => Array.from(x.dataSync(), (element) => Number(element.toFixed(5)));

for (const kernels of KERNEL_BUILDS) {
  const { device } = testBackend({ kernels });
  const of = (data, dtype) => tensor(data, { dtype, device });

  test(`${kernels}: pooling windows that hang over, or start in padding`, () => {
    assert.deepEqual(rounded(avgPool1d(of([[[2, 4, 6]]]), 2, { ceilMode: true })), [3, 6]);
    assert.deepEqual(rounded(maxPool1d(of([[[1, 2, 3, 4, 5]]]), 2, { padding: 1, ceilMode: true })), [1, 3, 5]);
  });

  test(`${kernels}: layer norm with a large mean, and with squares past float16`, () => {
    assert.deepEqual(rounded(layerNorm(of([0, 1, 2, 3]).add(50000), [4])), [-1.34164, -0.44721, 0.44721, 1.34164]);
    assert.deepEqual(rounded(layerNorm(of([300, -300], "float16"), [2])), [1, -1]);
  });

  test(`${kernels}: a NaN in a vector's body or its tail`, () => {
    for (let length = 1; length <= 17; length++) {
      for (let place = 0; place < length; place++) {
        const elements = Array.from({ length }, (_, i) => (i === place ? Number.NaN : i));
        assert.equal(of(elements).max().item(), Number.NaN);
        assert.deepEqual(of(elements).relu().toArray(), elements);
      }
    }
  });

  test(`${kernels}: infinities, empty operands and integers past 2^24`, () => {
    assert.equal(of([-Infinity, -Infinity]).logsumexp(0).item(), -Infinity);
    assert.deepEqual(of([0, -Infinity, 0]).softmax(0).toArray(), [0.5, 0, 0.5]);
    assert.deepEqual(rounded(zeros([2, 0], { device }).matmul(zeros([0, 3], { device }))), [0, 0, 0, 0, 0, 0]);
    assert.equal(of([]).sum().item(), 0);
    assert.equal(of([16777217, 1], "int32").sum().item(), 16777218);
  });

  test(`${kernels}: four query heads on two key heads read 0, 0, 1, 1`, () => {
    const [query, key] = [4, 2].map((heads) => full([1, heads, 1, 1], 1, { device }));
    const value = of([10, 20]).reshape([1, 2, 1, 1]);
    assert.deepEqual(rounded(scaledDotProductAttention(query, key, value, { enableGqa: true })), [10, 10, 20, 20]);
  });
}

test("a tensor of one element is a number where JavaScript wants one, and its text elsewhere", () => {
  assert.deepEqual([tensor(10.2) < tensor(9.5), tensor(10.2) > 9.5], [false, true]);
  assert.deepEqual([Number(tensor(2)), tensor([3], { dtype: "int64" }) * 2, Math.max(tensor(-1), -4)], [2, 6, -1]);
  assert.throws(() => tensor([1, 2]) < 3, { name: "LanewiseError", code: "SHAPE" });
  assert.equal(`${tensor([1, 2])}`, tensor([1, 2]).toString());
  assert.equal("".concat(tensor(2)) + tensor(2), tensor(2).toString().repeat(2));
});

test("a recurrent layer refuses lengths out of range, compiled too", () => {
  const [gru, x] = [new GRU(1, 1), zeros([5, 2, 1])];
  const run = (lengths) => gru.forward(x, null, { lengths });
  const lengths = (...list) => tensor(list, { dtype: "int64" });
  for (const form of [run, compile(run)]) {
    noGrad(() => {
      form(lengths(5, 0));
      assert.throws(() => form(lengths(9, -1)), { code: "ARGUMENT", message: /from 0 to the 5 steps .* not 9/ });
      assert.throws(() => form(lengths(5, -1)), { code: "ARGUMENT", message: /not -1/ });
    });
  }
});

test("sizes may come one by one, and then options", () => {
  for (const make of [zeros, ones, empty, rand, randn]) {
    const x = make(2, 3, { dtype: "float64" });
    assert.deepEqual([make(4).shape, x.shape, x.dtype], [[4], [2, 3], "float64"]);
    assert.throws(() => make(2, -1), { code: "SHAPE" });
    assert.throws(() => make(2, [3]), { code: "ARGUMENT" });
  }
});

test("cdist gives the same distances when it takes its rows in several blocks", () => {
  const line = arange(1500, { dtype: "float32" }).unsqueeze(1);
  assert.ok(cdist(line, line, 1).equal(line.sub(line.T).abs()));
});

test("a share outside [0, 1] is no quantile, and a range that is not finite no histogram", () => {
  assert.throws(() => ones(3).quantile(50), { code: "ARGUMENT" });
  assert.throws(() => ones(3).quantile(tensor(1.1), { interpolation: "lower" }), { code: "INDEX" });
  assert.deepEqual(tensor([1, Infinity]).histc(1).toArray(), [Number.NaN]);
});
