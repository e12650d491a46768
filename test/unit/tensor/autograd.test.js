// How gradients are asked for and gathered. Each op's own gradient is in the op table.
import assert from "node:assert/strict";
import { test } from "node:test";
import { allclose, arange, compile, defineOp, enableGrad, grad, isGradEnabled, noGrad, ones, tensor } from "lanewise";
import { BatchNorm1d, GroupNorm, scaledDotProductAttention } from "lanewise/nn";
import "../../support/devices.js";

const leaf = (elements) => tensor(elements, { requiresGrad: true });

test("the gradient of a broadcast matrix sums over the batch", () => {
  const b = ones([2, 2], { requiresGrad: true });
  arange(1, 9, { dtype: "float32" }).reshape(2, 2, 2).matmul(b).sum().backward();
  assert.deepEqual(b.grad.flatten().toArray(), [16, 16, 20, 20]);
});

test("the slope of a square at zero is zero", () => {
  for (const square of [(x) => x.pow(2), (x) => x.square(), (x) => x.pow(tensor(2))]) {
    const x = leaf(0);
    assert.equal(grad(square(x), x)[0].item(), 0);
  }
});

test("gradients add up over uses and over passes, until they are cleared", () => {
  const x = leaf([1, 2]);
  x.mul(x).add(x).sum().backward();
  assert.deepEqual(x.grad.toArray(), [3, 5]);
  x.mul(2).backward(tensor([10, 100]));
  assert.deepEqual(x.grad.toArray(), [23, 205]);
  const lent = x.grad;
  x.grad = null;
  assert.deepEqual([x.grad, lent.isDisposed], [null, true]);
});

test("two leaves never share a gradient's memory", () => {
  const [a, b] = [leaf([1]), leaf([1])];
  const seed = tensor([1]);
  a.add(b).backward(seed);
  a.grad.mul_(5);
  assert.deepEqual([b.grad.item(), seed.item()], [1, 1]);
});

test("grad leaves .grad alone, and reaches results as well as leaves", () => {
  const [x, unused] = [leaf(3), leaf(1)];
  const y = x.mul(2);
  const gradients = grad(y.square(), [x, y, unused], { allowUnused: true });
  assert.deepEqual([...gradients.map((gradient) => gradient.item()), x.grad], [24, 12, 0, null]);
  assert.throws(() => grad(x.exp(), unused), { code: "AUTOGRAD", message: /do not depend on input 0/ });
});

test("noGrad and detach stop gradients, and the mode survives an error", () => {
  const x = leaf(3);
  assert.equal(noGrad(() => x.mul(2)).requiresGrad, false);
  assert.equal(noGrad(() => enableGrad(() => x.mul(2))).requiresGrad, true);
  assert.equal(grad(x.mul(x.detach()), x)[0].item(), 3);
  assert.throws(() => noGrad(() => x.sum(5)), { code: "SHAPE" });
  assert.equal(isGradEnabled(), true);
  assert.throws(() => noGrad(async () => {}), { code: "ARGUMENT" });
});

test("derivatives go to any order", () => {
  const x = leaf(2);
  let y = x.pow(4);
  for (const expected of [32, 48, 48, 24]) {
    [y] = grad(y, x, { createGraph: true });
    assert.equal(y.item(), expected);
  }
});

test("a penalty on a gradient trains the weight behind it", () => {
  // The gradient of sum(x @ w) at x holds the row sums of w, 3 and 7. Their squares have the slopes 6 and 14.
  const x = leaf([[1, 1]]);
  const w = arange(1, 5, { dtype: "float32" }).reshape(2, 2).requiresGrad_();
  grad(x.matmul(w).sum(), x, { createGraph: true })[0].square().sum().backward();
  assert.deepEqual(w.grad.flatten().toArray(), [6, 6, 14, 14]);
});

test("gradients follow a write through a view", () => {
  const [x, patch] = [leaf([1, 2, 3]), leaf([10])];
  const y = x.clone();
  const tail = y.narrow(0, 1, 2);
  y.narrow(0, 1, 1).mul_(patch);
  tail.square().sum().backward();
  assert.deepEqual([x.grad.toArray(), patch.grad.toArray()], [[0, 400, 6], [80]]);
});

test("overwriting a saved value, also through a view, makes backward throw and gather nothing", () => {
  const writes = [(x) => x.add_(10), (x) => x.select(0, 1).zero_(), (x) => x.detach().copy_(Float32Array.of(0, 0))];
  for (const write of writes) {
    const [x, w, bias] = [tensor([1, 2]), leaf([3, 4]), leaf(0)];
    const y = x.mul(w).add(bias).sum();
    write(x);
    assert.throws(() => y.backward(), { code: "AUTOGRAD", message: /that mul saved was overwritten in place/ });
    assert.deepEqual([w.grad, bias.grad], [null, null]);
  }
});

test("a residual may be added in place to the result of a norm, or of long attention", () => {
  // The expected gradients are PyTorch's.
  const norms = [
    [new BatchNorm1d(2), [1.09681, -0.11617, -0.10592, 0.92056, 0.86447, 1.15489, 0.01765, 1.1677]],
    [new GroupNorm(1, 2), [1.20939, 0.00616, -0.16628, 0.95073, 0.87881, 1.26034, -0.17057, 1.03142]],
  ];
  for (const [norm, expected] of norms) {
    const x = leaf([
      [
        [1, -2],
        [0, 4],
      ],
      [
        [3, 0.5],
        [-1, 2],
      ],
    ]);
    norm.forward(x).add_(x).relu_().sum().backward();
    assert.ok(allclose(x.grad.flatten(), tensor(expected), { atol: 1e-4 }), `${x.grad}`);
  }
  // Each of 520 queries gives each value a weight of 1/520.
  const [same, value] = [ones([520, 1]), ones([520, 1]).requiresGrad_()];
  scaledDotProductAttention(same, same, value).add_(value).sum().backward();
  assert.ok(allclose(value.grad, same.mul(2), { atol: 1e-4 }));
});

test("a second backward needs retainGraph, and a refused one changes no gradient", () => {
  const x = leaf(3);
  const y = x.square();
  y.backward({ retainGraph: true });
  y.backward();
  assert.throws(() => y.backward(), { code: "AUTOGRAD", message: /already ran through mul.*retainGraph/ });
  assert.equal(x.grad.item(), 12);
});

test("other misuse names its cause", () => {
  const x = leaf([1, 2]);
  const mistakes = [
    [() => x.mul(2).backward(), /\[2\] is not one element/],
    [() => x.mul(2).backward(tensor([1])), /the gradient is \[1\], but the tensor is \[2\]/],
    [() => ones([]).backward(), /does not require a gradient/],
    [() => x.add_(1), /cannot change a leaf .* use noGrad/],
    [() => x.select(0, 0).zero_(), /cannot change a leaf/],
    [() => arange(2).requiresGrad_(), /only floats have gradients/],
  ];
  for (const [mistake, message] of mistakes) assert.throws(mistake, { name: "LanewiseError", message });
  assert.deepEqual([x.toArray(), x.grad], [[1, 2], null]);
});

test("defineOp uses its own backward in place of forward's", () => {
  const straightThrough = defineOp({ name: "round", forward: (x) => x.round(), backward: (gradient) => gradient });
  const x = leaf([0.4, 1.6]);
  const y = straightThrough(x);
  y.backward(tensor([2, 3]));
  assert.deepEqual(
    [y.toArray(), x.grad.toArray()],
    [
      [0, 2],
      [2, 3],
    ],
  );
});

test("defineOp's gradients are summed over a broadcast, may be null, and can be differentiated again", () => {
  const scaledCube = defineOp({
    name: "scaledCube",
    forward: (x, scale) => x.pow(3).mul(scale),
    backward: (gradient, output, x) => [gradient.mul(output).mul(3).div(x), null],
  });
  const [x, scale] = [leaf(2), leaf([1, 4])];
  const [slope, ofScale] = grad(scaledCube(x, scale).sum(), [x, scale], { createGraph: true, allowUnused: true });
  assert.deepEqual([slope.item(), ofScale.toArray(), grad(slope, x)[0].item()], [60, [0, 0], 60]);
});

test("a faulty defineOp is named in the error", () => {
  const differentiate = (backward) =>
    defineOp({ name: "mine", forward: (x) => x.mul(2), backward })(leaf([1, 2]))
      .sum()
      .backward();
  assert.throws(() => differentiate(undefined), { code: "AUTOGRAD", message: /mine: .* no backward/ });
  assert.throws(() => differentiate((g) => [g, g]), { code: "AUTOGRAD", message: /mine: .* 2 gradients for 1/ });
  assert.throws(() => differentiate(() => ones([3])), { code: "SHAPE", message: /mine/ });
  assert.throws(() => defineOp({ name: "mine", forward: () => 1 })(leaf(1)), { code: "ARGUMENT", message: /mine/ });
});

test("a power by one of the usual numbers may be overwritten before backward", () => {
  for (const exponent of [2, 3, 0.5, -0.5, -1, -2]) {
    const x = leaf([4]);
    x.pow(exponent).mul_(2).sum().backward();
    assert.equal(x.grad.item(), 2 * exponent * 4 ** (exponent - 1), `to the power of ${exponent}`);
  }
});

test("retainGrad gathers a result's gradient at each backward, but not under grad", () => {
  const x = tensor([1, 2], { requiresGrad: true });
  const y = x.mul(3);
  const loss = y.square().sum();
  y.retainGrad();
  grad(loss, x, { retainGraph: true });
  assert.equal(y.grad, null);
  loss.backward({ retainGraph: true });
  assert.deepEqual(
    [y.grad.toArray(), x.grad.toArray()],
    [
      [6, 12],
      [18, 36],
    ],
  );
  loss.backward();
  assert.deepEqual(y.grad.toArray(), [12, 24]);
  assert.throws(() => tensor(1).retainGrad(), { code: "AUTOGRAD" });
});

test("a retained gradient is that of the tensor as it was last written, also in a compiled function", () => {
  const run = (x) => {
    const y = x.detach().requiresGrad_().add(1).retainGrad();
    y.mul_(5).square().sum().backward();
    return y.grad.clone();
  };
  const compiled = compile(run);
  assert.deepEqual(
    [run, compiled, compiled].map((form, i) => form(tensor(i)).item()),
    [10, 20, 30],
  );
});
