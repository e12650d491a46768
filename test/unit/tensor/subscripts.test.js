// The op table holds the values and gradients of index and indexPut_ to NumPy's and PyTorch's.
import assert from "node:assert/strict";
import { test } from "node:test";
import { arange, defaultDevice, ones, tensor, zeros } from "lanewise";
import "../../support/devices.js";

test("slices and integers give a view, and a list gives a copy", () => {
  const x = zeros(2, 3);
  x.index(-1, "::2").fill_(1);
  x.index([0]).fill_(2);
  assert.deepEqual(x.toArray(), [
    [0, 0, 0],
    [1, 0, 1],
  ]);
  assert.deepEqual([x.index(1).isContiguous(), x.index(":", 1).isContiguous()], [true, false]);
});

test("a write may read from its own tensor, and takes a lone subscript", () => {
  const x = arange(5);
  assert.deepEqual(x.indexPut_("1:", x.index(":-1")).toArray(), [0, 0, 1, 2, 3]);
  assert.deepEqual(x.indexPut_([[4, 3]], x.index("3:")).toArray(), [0, 0, 1, 3, 2]);
  assert.deepEqual(x.indexPut_(x.gt(1), -1).toArray(), [0, 0, 1, -1, -1]);
});

test("an index past its own dimension is an error though it is within the tensor, and nothing is written", () => {
  const x = zeros(3, 2);
  assert.throws(() => x.index([0], [2]), { code: "INDEX", message: /^index: .*2/ });
  for (const subscripts of [
    [
      [0, 0],
      [1, 2],
    ],
    [[0, 3]],
    [":", [0, -3]],
    [3],
  ]) {
    assert.throws(() => x.indexPut_(subscripts, 1), { code: "INDEX", message: /^indexPut_/ });
  }
  assert.equal(x.countNonzero().item(), 0);
});

test("subscripts and values that do not fit say why", () => {
  const x = zeros(3, 2);
  assert.throws(() => x.index(0, 0, 0), { code: "INDEX", message: /3 dimensions are indexed/ });
  assert.throws(() => x.index([true, false]), { code: "SHAPE", message: /mask of \[2\] stands for sizes \[3\]/ });
  assert.throws(() => x.index([0, 1, 2], [0, 1]), { code: "SHAPE", message: /do not broadcast/ });
  assert.throws(() => x.index(tensor([0])), { code: "DTYPE" });
  assert.throws(() => x.indexPut_([0], ones(3)), { code: "SHAPE", message: /\[3\] do not fit a selection of \[2\]/ });
  for (const odd of ["1", "1:2,3", "1 2:", "::0", 0.5, [0.5], [true, 1], undefined, {}]) {
    assert.throws(() => x.index(odd), { code: "ARGUMENT" }, String(odd));
  }
  assert.throws(() => x.index("...", "..."), { code: "ARGUMENT" });
  assert.throws(() => x.requiresGrad_().indexPut_([[0]], 1), { code: "AUTOGRAD" });
});

test("writing a few elements of a large tensor copies none of the rest", () => {
  const x = zeros(1000, 100);
  const { peakBytes, liveBytes } = defaultDevice().memory();
  x.indexPut_(
    [
      [5, 900],
      [1, 2],
    ],
    1,
  ).indexPut_([[7], ":"], 2);
  assert.ok(defaultDevice().memory().peakBytes <= Math.max(peakBytes, liveBytes + 40_000));
  assert.equal(x.sum().item(), 202);
});
