import assert from "node:assert/strict";
import { test } from "node:test";
import { zeros } from "lanewise";
import * as optim from "lanewise/optim";
import { assertClose, vectors } from "./support.js";

function twoGroups() {
  return new optim.SGD([0.1, 1].map((lr) => ({ params: [zeros([1])], lr })));
}

function start({ parts, milestones }) {
  const optimizer = twoGroups();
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
