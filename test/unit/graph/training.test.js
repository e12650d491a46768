// Whole training steps, compiled beside eager ones.
import assert from "node:assert/strict";
import { test } from "node:test";
import { compile, manualSeed, noGrad, scope, tensor } from "lanewise";
import * as nn from "lanewise/nn";
import { AdamW, CosineAnnealingLR, SGD } from "lanewise/optim";
import { assertClose, device, wave } from "./support.js";

function setUp(makeOptimizer, prepare = (step) => step) {
  manualSeed(7);
  const net = new nn.Sequential(
    new nn.Conv2d(2, 8, 3, { padding: 1, bias: false, device }),
    new nn.BatchNorm2d(8, { device }),
    new nn.ReLU(),
    new nn.MaxPool2d(2),
    new nn.Flatten(),
    new nn.Dropout(0.3),
    new nn.Linear(128, 16, { device }),
    new nn.GELU(),
    new nn.Linear(16, 4, { device }),
  );
  const optimizer = makeOptimizer(net.parameters());
  const step = prepare((x, y) => {
    optimizer.zeroGrad();
    const loss = nn.crossEntropy(net.forward(x), y);
    loss.backward();
    optimizer.step();
    return loss;
  });
  const labels = (i) => tensor([0, 1, 2, 3, i % 4, 1], { dtype: "int64", device });
  return { net, optimizer, train: (i) => scope(() => step(wave([6, 2, 8, 8], i), labels(i))) };
}

const OPTIMIZERS = {
  SGD: (parameters) => new SGD(parameters, { lr: 0.05, momentum: 0.9 }),
  AdamW: (parameters) => new AdamW(parameters, { lr: 0.01 }),
};

for (const [name, makeOptimizer] of Object.entries(OPTIMIZERS)) {
  test(`without rewrites, 20 steps of ${name} on a schedule give the eager losses and weights`, () => {
    const [eager, compiled] = [undefined, (step) => compile(step, { rewrites: false })].map((prepare) => {
      const { net, optimizer, train } = setUp(makeOptimizer, prepare);
      const schedule = new CosineAnnealingLR(optimizer, 20);
      const losses = Array.from({ length: 20 }, (_, i) => {
        const loss = train(i);
        schedule.step();
        return loss;
      });
      return [...losses, ...Object.values(net.stateDict()).map((x) => x.float())];
    });
    for (const [i, expected] of eager.entries()) assertClose(compiled[i], expected, 1e-5, `value ${i}:`);
  });
}

test("with rewrites, a step gives the eager gradients", () => {
  const [eager, compiled] = [undefined, compile].map((prepare) => {
    const { net, train } = setUp(OPTIMIZERS.SGD, prepare);
    train(0);
    return [...net.parameters()].map((parameter) => parameter.grad);
  });
  for (const [i, expected] of eager.entries()) assertClose(compiled[i], expected, 1e-4, `gradient ${i}:`);
});

test("a compiled step follows the learning rate, and its memory stays flat", () => {
  const { net, optimizer, train } = setUp(OPTIMIZERS.SGD, compile);
  const weights = () => [...net.parameters()].map((parameter) => parameter.dataSync());
  train(0).dispose();
  const [before, { liveBytes }] = [weights(), device.memory()];
  optimizer.lr = 0;
  for (let i = 0; i < 30; i++) train(i).dispose();
  assert.deepEqual(weights(), before);
  assert.equal(device.memory().liveBytes, liveBytes);
});

test("a compiled forward pass follows the mode, training, and loaded weights", () => {
  const { net, train } = setUp(OPTIMIZERS.SGD, compile);
  const forward = (x) => noGrad(() => net.forward(x));
  const compiled = compile(forward);
  const x = wave([3, 2, 8, 8]);
  const changes = [
    () => compiled(x) && net.eval(),
    () => net.train() && train(0) && net.eval(),
    () => net.loadStateDict(setUp(OPTIMIZERS.SGD).net.stateDict()),
  ];
  for (const change of changes) {
    change();
    assertClose(compiled(x), forward(x));
  }
});
