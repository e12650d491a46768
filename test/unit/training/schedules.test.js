import assert from "node:assert/strict";
import { test } from "node:test";
import { zeros } from "lanewise";
import * as optim from "lanewise/optim";
import { assertClose, vectors } from "./support.js";

function twoGroups(name = "SGD") {
  return new optim[name]([0.1, 1].map((lr) => ({ params: [zeros([1])], lr })));
}

function start({ optimizer: kind, parts, milestones }) {
  const optimizer = twoGroups(kind);
  const each = parts.map(([name, ...args]) => new optim[name](optimizer, ...args));
  return { optimizer, schedulers: milestones ? [new optim.SequentialLR(optimizer, each, milestones)] : each };
}

for (const expected of vectors("schedules")) {
  test(`${JSON.stringify(expected.parts)} gives PyTorch's rates, also when resumed from its state dict`, () => {
    for (const resumesAt of [undefined, 2, 7]) {
      let { optimizer, schedulers } = start(expected);
      for (const [epoch, rates] of expected.rates.entries()) {
        if (epoch === resumesAt) {
          const saved = schedulers.map((scheduler) => scheduler.stateDict());
          ({ optimizer, schedulers } = start(expected));
          for (const [i, scheduler] of schedulers.entries()) scheduler.loadStateDict(saved[i]);
        }
        const actual = optimizer.paramGroups.map(({ lr }) => lr);
        assertClose(actual, rates, `epoch ${epoch}`, 1e-11);
        const momenta = optimizer.paramGroups.map(({ momentum, betas }) => momentum ?? betas[0]);
        assertClose(momenta, expected.momenta[epoch], `the momenta of epoch ${epoch}`, 1e-11);
        for (const scheduler of schedulers) scheduler.step(expected.metrics[epoch]);
      }
    }
  });
}

test("LambdaLR scales the first rates, and a rate that is no number changes none", () => {
  const scheduler = new optim.LambdaLR(twoGroups(), [(epoch) => 2 ** -epoch, (epoch) => [1, 3][epoch]]);
  scheduler.step();
  assert.deepEqual(scheduler.getLastLr(), [0.05, 3]);
  assert.throws(() => scheduler.step(), { code: "ARGUMENT", message: /a learning rate must be a number/ });
  assert.deepEqual([scheduler.lastEpoch, scheduler.getLastLr()], [1, [0.05, 3]]);
});

test("OneCycleLR ends at its last rate, and refuses a further step or an optimizer with no momentum", () => {
  const scheduler = new optim.OneCycleLR(twoGroups(), 1, { totalSteps: 2, pctStart: 0.5, annealStrategy: "linear" });
  assert.deepEqual(scheduler.getLastLr(), [1, 1]);
  for (let i = 0; i < 2; i++) scheduler.step();
  assertClose(scheduler.getLastLr(), [4e-6, 4e-6], "the last rates", 1e-12);
  assert.throws(() => scheduler.step(), { code: "ARGUMENT", message: /has 2 steps, and this is step 3/ });
  assert.throws(() => new optim.OneCycleLR(twoGroups("Adagrad"), 1, { totalSteps: 9 }), {
    message: /cycleMomentum: false/,
  });
  assert.throws(() => new optim.OneCycleLR(twoGroups(), 1, {}), { message: /give totalSteps/ });
});
