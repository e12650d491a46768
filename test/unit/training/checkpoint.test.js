import assert from "node:assert/strict";
import { test } from "node:test";
import { compile, defaultDevice, grad, manualSeed, noGrad, ones, rand, scope, tensor } from "lanewise";
import * as nn from "lanewise/nn";
import { weightedSum } from "../ops/harness.js";
import { assertClose, inEachForm, wave } from "./support.js";

const plainly = (fn, ...args) => fn(...args);

function assertAlike(actual, expected) {
  assert.equal(actual.length, expected.length);
  for (const [i, x] of actual.entries())
    assertClose([...x.dataSync()], [...expected[i].dataSync()], `result ${i}`, 1e-5);
}

test("gradients and random numbers are those of the plain function, with dropout, shared weights and nesting", () =>
  inEachForm(({ device, prepare, own }) => {
    const layer = own(new nn.TransformerEncoderLayer(4, 2, { dimFeedforward: 5, dropout: 0.3, device }));
    const stepWith = (run) =>
      prepare((input) => {
        layer.zeroGrad();
        const x = input.detach().requiresGrad_();
        const before = layer.forward(x);
        const inner = (y) => layer.forward(y, { isCausal: true });
        const outer = (a, { b, scale }) => ({ sum: run(inner, a).add(b.mul(scale)), same: a, flags: a.gt(0) });
        const { sum, same, flags } = run(outer, before, { b: before, scale: 3 });
        const loss = weightedSum([sum, same.mul(flags)]);
        loss.backward();
        return [loss, rand([2], { device }), ...[x, ...layer.parameters()].map((leaf) => leaf.grad.clone())];
      });
    const [expected, actual] = [plainly, nn.checkpoint].map((run) => {
      const step = stepWith(run);
      manualSeed(1);
      return [0, 1].flatMap((phase) => step(wave([3, 2, 4], phase, device)));
    });
    assertAlike(actual, expected);
  }));

test("it works under grad, for second derivatives, and with an argument that requires no gradient", () => {
  const w = tensor([0.5, -1], { requiresGrad: true });
  const derivatives = (run) => {
    const [slope] = grad(run((x) => x.mul(w).sin().mul(w), tensor([1, 2])).sum(), w, { createGraph: true });
    return [slope, ...grad(slope.square().sum(), w)];
  };
  assertAlike(derivatives(nn.checkpoint), derivatives(plainly));
  assert.equal(w.grad, null);
});

test("the result of a compiled function that has a checkpoint can be differentiated after each call", () => {
  const w = tensor([2], { requiresGrad: true });
  const run = compile((x) => nn.checkpoint((y) => y.mul(w).square(), x.add(1)));
  assert.deepEqual(
    [0, 2].map((x) => grad(run(tensor([x])), w)[0].item()),
    [4, 36],
  );
});

test("the function may itself be compiled", () => {
  const w = tensor([2], { requiresGrad: true });
  const run = compile((x, shift) => x.mul(w).add(shift).square());
  const x = tensor([3], { requiresGrad: true });
  const gradients = grad(nn.checkpoint(run, x.neg(), x.add(1)), [x, w]);
  assert.deepEqual(
    gradients.map((gradient) => gradient.item()),
    [4, 12],
  );
});

test("only the arguments are held between the passes", () => {
  const x = ones([1000]).requiresGrad_();
  const deep = (y) => Array.from({ length: 20 }).reduce((z) => z.sin(), y);
  const held = (run) =>
    scope(() => {
      const before = defaultDevice().memory().liveBytes;
      scope(() => run(deep, x));
      return defaultDevice().memory().liveBytes - before;
    });
  assert.ok(held(plainly) >= 20 * 4000);
  assert.ok(held(nn.checkpoint) < 2 * 4000);
});

test("what would make the second run differ is an error", () => {
  const w = tensor([2], { requiresGrad: true });
  const y = nn.checkpoint((x) => x.add(w).square(), tensor([1]));
  noGrad(() => w.add_(1));
  assert.throws(() => y.backward(), { code: "AUTOGRAD", message: /overwritten in place/ });
  assert.throws(() => nn.checkpoint((x) => x.mul_(w), tensor([1])), { message: /overwrote an argument/ });
  assert.throws(() => nn.checkpoint(() => w.square()), { code: "ARGUMENT" });
  let size = 0;
  const growing = nn.checkpoint((x) => x.expand([++size]).mul(2), w);
  assert.throws(() => growing.backward(), { message: /gave float32\[1\], but then float32\[2\]/ });
});
