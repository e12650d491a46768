import assert from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { compile, defaultDevice, manualSeed, randn, scope, tensor } from "lanewise";
import { accuracy, DataLoader, TensorDataset } from "lanewise/data";
import {
  encodeCheckpoint,
  encodeCheckpointAsync,
  loadCheckpoint,
  loadSafetensors,
  saveCheckpoint,
  saveSafetensors,
} from "lanewise/io";
import * as nn from "lanewise/nn";
import { Adagrad, Adam, AdamW, clipGradNorm_, RMSprop, SGD } from "lanewise/optim";
import { referenceModel } from "../models/reference.js";
import { assertOutputsClose } from "../models/support.js";
import { arraysOf, sharedDevice, tensorsOf } from "./support.js";

const { device, counted } = await sharedDevice();
const cpu = defaultDevice();

function folderFor(t) {
  const folder = mkdtempSync(join(tmpdir(), "lanewise-gpu-"));
  t.after(() => rmSync(folder, { recursive: true }));
  return folder;
}

function cnnOn(where) {
  const net = new nn.Sequential(
    ...[new nn.Conv2d(1, 20, 5), new nn.ReLU(), new nn.MaxPool2d(2)],
    ...[new nn.Conv2d(20, 50, 5), new nn.ReLU(), new nn.MaxPool2d(2)],
    ...[new nn.Flatten(), new nn.Linear(800, 500), new nn.ReLU(), new nn.Linear(500, 10)],
  ).to(where);
  const optimizer = new Adam(net.parameters(), { lr: 1e-3 });
  const step = compile((pixels, labels) => {
    optimizer.zeroGrad();
    nn.crossEntropy(net.forward(pixels.div(255)), labels).backward();
    optimizer.step();
  });
  const train = ({ pixels, labels }) => {
    const all = tensorsOf({ pixels, labels }, where);
    for (let first = 0; first < labels.shape[0]; first += 64) {
      scope(() => step(all.pixels.narrow(0, first, 64), all.labels.narrow(0, first, 64)));
    }
  };
  return { parts: { net, optimizer }, net, train };
}

test("ten compiled steps of the Fashion-MNIST CNN give PyTorch's weights, and go on from a checkpoint on the CPU", async (t) => {
  const { first, resumed } = referenceModel("cnn_training", "fashion-cnn-steps").cases;
  const assertWeights = async (net, expected) => {
    let worst = 0;
    for (const [name, { data }] of Object.entries(await arraysOf(net.stateDict()))) {
      worst = data.reduce((most, weight, i) => Math.max(most, Math.abs(weight - expected[name].data[i])), worst);
    }
    t.diagnostic(`the weights are off by at most ${worst}`);
    assert.ok(worst <= 1e-4);
  };
  const { pixels, labels, ...initial } = first.inputs;
  const onGpu = cnnOn(device);
  onGpu.net.loadStateDict(tensorsOf(initial));
  onGpu.train({ pixels, labels });
  const path = join(folderFor(t), "run.safetensors");
  await saveCheckpoint(path, onGpu.parts);
  await assertWeights(onGpu.net, first.outputs);

  const onCpu = cnnOn(cpu);
  await loadCheckpoint(path, onCpu.parts);
  onCpu.train(resumed.inputs);
  await assertWeights(onCpu.net, resumed.outputs);
});

for (const [Optimizer, options] of [
  [SGD, { lr: 0.1 }],
  [SGD, { lr: 0.1, momentum: 0.9, dampening: 0.2, weightDecay: 0.1, maximize: true }],
  [SGD, { lr: 0.1, momentum: 0.9, nesterov: true }],
  [Adagrad, { lr: 0.1, lrDecay: 0.5 }],
  [RMSprop, { lr: 0.01 }],
  [RMSprop, { lr: 0.01, momentum: 0.5, centered: true }],
  [Adam, { lr: 0.1, amsgrad: true, weightDecay: 0.1, betas: [0, 0.5] }],
  [AdamW, { lr: 0.1, weightDecay: 0.1 }],
]) {
  test(`${Optimizer.name} with ${JSON.stringify(options)} steps eagerly as on the CPU`, async () => {
    const [actual, expected] = await Promise.all(
      [device, cpu].map((where) => {
        const x = tensor(
          [
            [1, -2, 3],
            [0.5, 0.25, -1],
          ],
          { device: where, requiresGrad: true },
        );
        const optimizer = new Optimizer([x], options);
        for (let step = 0; step < 4; step++) {
          optimizer.zeroGrad();
          x.t().sin().sum().backward();
          optimizer.step();
          optimizer.paramGroups[0].lr *= 0.5;
        }
        return arraysOf({ x, ...optimizer.stateDict().state[0] });
      }),
    );
    assertOutputsClose(actual, expected, 2e-6);
  });
}

test("a loader, batch norm, dropout, an LSTM and clipping train as on the CPU, one submit a step", async () => {
  const trained = async (where) => {
    manualSeed(1);
    const data = new TensorDataset(
      randn([16, 3, 4]).to(where),
      tensor([0, 1], { dtype: "int64" }).repeat([8]).to(where),
    );
    const layers = {
      norm: new nn.BatchNorm1d(3),
      lstm: new nn.LSTM(4, 2, { batchFirst: true }),
      drop: new nn.Dropout(0.2),
    };
    const net = new nn.ModuleDict(layers).to(where);
    const logitsOf = (x) => layers.drop.forward(layers.lstm.forward(layers.norm.forward(x))[0].select(1, -1));
    const optimizer = new SGD(net.parameters(), { lr: 0.1 });
    const step = compile((x, labels) => {
      optimizer.zeroGrad();
      const logits = logitsOf(x);
      nn.crossEntropy(logits, labels).backward();
      clipGradNorm_(net.parameters(), 0.1);
      optimizer.step();
      return logits;
    });
    const loader = new DataLoader(data, { batchSize: 4, shuffle: true, device: where });
    manualSeed(2);
    const [scores, counts] = [[], []];
    for await (const [x, labels] of loader) {
      const score = async () =>
        scores.push(accuracy(...(await Promise.all([step(x, labels), labels].map((each) => each.toAsync(cpu))))));
      counts.push(await counted(score));
    }
    return {
      scores,
      submits: counts.at(-1).submits,
      weights: await arraysOf((await net.toAsync(cpu)).stateDict()),
      net,
    };
  };
  const [actual, expected] = [await trained(device), await trained(cpu)];
  assertOutputsClose(actual.weights, expected.weights, 1e-5);
  assert.deepEqual(actual.scores, expected.scores);
  assert.equal(actual.submits, 1);
  assert.ok([...actual.net.parameters()].every((parameter) => parameter.device === cpu && parameter.requiresGrad));
});

test("what is saved is the state at the call", async (t) => {
  const net = new nn.Linear(2, 2, { device });
  const before = await arraysOf(net.stateDict());
  const path = join(folderFor(t), "weights.safetensors");
  const saving = Promise.all([encodeCheckpointAsync({ net }), saveSafetensors(path, net.stateDict())]);
  net.weight.detach().zero_();
  const [bytes] = await saving;
  assert.deepEqual(await arraysOf(await loadSafetensors(path)), before);
  await loadCheckpoint(bytes, { net });
  assert.deepEqual(await arraysOf(net.stateDict()), before);
  assert.throws(() => encodeCheckpoint({ net }), { code: "DEVICE", message: /encodeCheckpointAsync/ });
});
