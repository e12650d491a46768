import assert from "node:assert/strict";
import { test } from "node:test";
import { compile, getRngState, manualSeed, rand, randint, randnLike, scope, tensor } from "lanewise";
import { DataLoader, TensorDataset } from "lanewise/data";
import * as io from "lanewise/io";
import * as nn from "lanewise/nn";
import { AdamW, CosineAnnealingLR, SGD, StepLR } from "lanewise/optim";
import { vector } from "./support.js";

const [BATCHES, EPOCHS] = [4, 3];

/** A run with every kind of state: batch statistics, dropout (in attention too), moments, a schedule, a shuffled order and noise. */
function startRun(dataset, seed) {
  manualSeed(seed);
  const model = new nn.Sequential(
    ...[new nn.Conv2d(1, 4, 3), new nn.BatchNorm2d(4), new nn.ReLU()],
    ...[
      new nn.Flatten({ startDim: 2 }),
      new nn.TransformerEncoderLayer(16, 2, { dimFeedforward: 8, batchFirst: true }),
    ],
    ...[new nn.Flatten(), new nn.Dropout(0.3), new nn.Linear(64, 3)],
  );
  const optimizer = new AdamW(model.parameters(), { lr: 0.01 });
  const transform = ([image, label]) => [image.add(randnLike(image).mul(0.1)), label];
  const loader = new DataLoader(dataset, { batchSize: 5, shuffle: true, transform });
  return { model, optimizer, schedule: new CosineAnnealingLR(optimizer, BATCHES * EPOCHS), loader };
}

function eagerStep({ model, optimizer }) {
  return (images, labels) => {
    optimizer.zeroGrad();
    nn.crossEntropy(model.forward(images), labels).backward();
    optimizer.step();
  };
}

/** Returns a checkpoint of the end of training, or of the moment after `steps` more steps. */
async function train(run, step, steps = Infinity) {
  let taken = 0;
  while (run.loader.epoch < EPOCHS) {
    for await (const [images, labels] of run.loader) {
      scope(() => step(images, labels));
      run.schedule.step();
      if (++taken === steps) return io.encodeCheckpoint(run);
    }
  }
  return io.encodeCheckpoint(run);
}

for (const [kind, stepOf] of Object.entries({ eager: eagerStep, compiled: (run) => compile(eagerStep(run)) })) {
  test(`${kind} training that stops and resumes ends bit-identical to an unbroken run`, async () => {
    manualSeed(0);
    const dataset = new TensorDataset(rand([18, 1, 6, 6]), randint(0, 3, [18]));
    const whole = startRun(dataset, 1);
    const unbroken = await train(whole, stepOf(whole));
    for (const stop of [1, BATCHES, BATCHES + 2]) {
      const first = startRun(dataset, 1);
      const saved = await train(first, stepOf(first), stop);
      assert.notDeepEqual(saved, unbroken);
      const second = startRun(dataset, 2);
      await io.loadCheckpoint(saved, second);
      assert.deepEqual(await train(second, stepOf(second)), unbroken, `stopped after ${stop} steps`);
    }
  });
}

// Version 0.1 wrote this file. Never write it again: a new format gets a file and a test of its own.
// It holds y = [1, 2]·x + 3 after one step of SGD (lr 0.5, momentum 0.5) on the loss y at x = [2, 4].
test("a checkpoint of format version 1 opens, and training goes on from it", async () => {
  const model = new nn.Linear(2, 1);
  const optimizer = new SGD(model.parameters(), { lr: 9 });
  const schedule = new StepLR(optimizer, 2, { gamma: 0.5 });
  const loader = new DataLoader([1, 2, 3], { batchSize: 2 });
  const metadata = await io.loadCheckpoint(vector("checkpoint-v1.safetensors"), { model, optimizer, schedule, loader });

  assert.deepEqual(metadata, { note: "café", best: Infinity, samples: 2n ** 60n, $: [null, -0] });
  assert.deepEqual([model.weight.toArray(), model.bias.toArray()], [[[0, 0]], [2.5]]);
  assert.deepEqual(getRngState().toArray(), [7, 0]);
  for await (const batch of loader) assert.deepEqual(batch.toArray(), [3]);
  assert.equal(loader.epoch, 1);

  model
    .forward(tensor([2, 4]))
    .sum()
    .backward();
  optimizer.step();
  schedule.step();
  assert.deepEqual([model.weight.toArray(), model.bias.toArray(), optimizer.lr], [[[-1.5, -3]], [1.75], 0.25]);
});
