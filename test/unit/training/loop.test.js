// Whole training steps, eager and compiled.
import assert from "node:assert/strict";
import { test } from "node:test";
import { manualSeed, scope, tensor } from "lanewise";
import * as nn from "lanewise/nn";
import { Adam, clipGradNorm_, ExponentialLR } from "lanewise/optim";
import { inEachForm, snapshot, wave } from "./support.js";

function start({ device, prepare, own }) {
  manualSeed(0);
  const net = own(
    new nn.Sequential(
      ...[new nn.Conv2d(1, 2, 3, { device }), new nn.BatchNorm2d(2, { device }), new nn.ReLU(), new nn.MaxPool2d(2)],
      ...[new nn.Flatten(), new nn.Dropout(0.1), new nn.Linear(8, 3, { device })],
    ),
  );
  const optimizer = own(new Adam(net.parameters(), { lr: 0.02 }));
  const train = prepare((x, y) => {
    optimizer.zeroGrad();
    const loss = nn.crossEntropy(net.forward(x), y);
    loss.backward();
    clipGradNorm_(net.parameters(), 1);
    optimizer.step();
    return loss;
  });
  const images = wave([3, 1, 6, 6], 0, device);
  const step = (labels = [0, 1, 2]) => scope(() => train(images, tensor(labels, { dtype: "int64", device })).item());
  return { net, optimizer, step };
}

test("the loss falls, and live bytes after step 1,000 equal those after step 2", () =>
  inEachForm(
    (form) => {
      const { optimizer, step } = start(form);
      const schedule = new ExponentialLR(optimizer, 0.999);
      const live = () => ["tensors", "liveBytes"].map((key) => form.device.memory()[key]);
      const losses = [step(), step()];
      const afterTwo = live();
      while (losses.length < 1000) {
        schedule.step();
        losses.push(step());
      }
      assert.deepEqual(live(), afterTwo);
      assert.ok(Math.min(...losses.slice(-5)) < losses[0] / 100, `from ${losses[0]} to ${losses.slice(-5)}`);
    },
    { oneBuild: true },
  ));

test("a class out of range is named, leaves the weights unchanged, and training goes on", () =>
  inEachForm((form) => {
    const { net, optimizer, step } = start(form);
    const weights = () => snapshot(net.parameters());
    for (const wrong of [3, -1, 2 ** 40]) {
      const before = weights();
      const message = new RegExp(`${wrong} is out of range for size 3, in the target classes of crossEntropy$`);
      assert.throws(() => step([0, wrong, 2]), { code: "INDEX", message });
      assert.deepEqual(weights(), before);
      step();
      assert.notDeepEqual(weights(), before);
    }
    assert.equal(optimizer.stateDict().state[0].step.item(), 3);
  }));
