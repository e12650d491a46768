// Trains a CNN on Fashion-MNIST, on as many processes as you start:
//   mpiexec -n 2 node examples/train-distributed.js [--data FOLDER] [--epochs N] [--checkpoint FILE]
//                                                   [--wire float16] [--top-k 0.01] [--local-steps 8]
// FOLDER holds the data set's four .gz files. Without it, the bundled sample is used.
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { compile, init, manualSeed, noGrad, scope, type Tensor, tensor } from "lanewise";
import { DataLoader, Subset, TensorDataset } from "lanewise/data";
import * as distributed from "lanewise/distributed";
import { loadIdx } from "lanewise/io";
import * as nn from "lanewise/nn";
import { Adam } from "lanewise/optim";

const { values: args } = parseArgs({
  options: {
    data: { type: "string", default: fileURLToPath(new URL("data/fashion-mnist", import.meta.url)) },
    epochs: { type: "string", default: "3" },
    seed: { type: "string", default: "0" },
    checkpoint: { type: "string" },
    wire: { type: "string" },
    "top-k": { type: "string" },
    "local-steps": { type: "string" },
  },
});
const { data, epochs, seed, checkpoint, wire } = args;
if (wire !== undefined && wire !== "float16" && wire !== "bfloat16") {
  throw new Error(`--wire is float16 or bfloat16, not ${wire}`);
}
const numberIn = (text: string | undefined) => (text === undefined ? undefined : Number(text));

await init({ threads: 1 });
const group = await distributed.initProcessGroup();
manualSeed(Number(seed) * group.size + group.rank);

async function loadSplit(name: string) {
  const images = await loadIdx(join(data, `${name}-images-idx3-ubyte.gz`));
  const labels = await loadIdx(join(data, `${name}-labels-idx1-ubyte.gz`));
  return new TensorDataset<[Tensor, Tensor]>(images.unsqueeze(1), labels.to("int64"));
}
const [trainSet, testSet] = [await loadSplit("train"), await loadSplit("t10k")];
const sampler = new distributed.DistributedSampler(trainSet, group, { seed: Number(seed) });
const loader = new DataLoader(trainSet, { batchSize: 64, sampler, dropLast: true });

const model = new nn.Sequential(
  ...[new nn.Conv2d(1, 20, 5), new nn.ReLU(), new nn.MaxPool2d(2)],
  ...[new nn.Conv2d(20, 50, 5), new nn.ReLU(), new nn.MaxPool2d(2)],
  ...[new nn.Flatten(), new nn.Linear(800, 500), new nn.ReLU(), new nn.Linear(500, 10)],
);
const optimizer = new distributed.DistributedOptimizer(new Adam(model.parameters()), group, {
  wireDtype: wire,
  topK: numberIn(args["top-k"]),
  localSteps: numberIn(args["local-steps"]),
});
const step = compile((images: Tensor, labels: Tensor) => {
  optimizer.zeroGrad();
  nn.crossEntropy(model.forward(images.div(255)), labels).backward();
  optimizer.step();
});

/** Each rank scores its own share of the test set. */
async function testAccuracy(): Promise<number> {
  const share = [...Array(testSet.length).keys()].filter((index) => index % group.size === group.rank);
  let correct = 0;
  for await (const [images, labels] of new DataLoader(new Subset(testSet, share), { batchSize: 250 })) {
    correct += scope(() => noGrad(() => model.forward(images.div(255)).argmax(1).eq(labels).sum().item()));
  }
  return scope(() => group.allReduce(tensor(correct)).item()) / testSet.length;
}

const batches = loader.length ?? 0;
const parts = { model, optimizer, loader };
if (checkpoint) await distributed.loadCheckpoint(group, checkpoint, parts, { missingOk: true });
while (loader.epoch < Number(epochs)) {
  const [start, sentBefore] = [performance.now(), group.bytesSent];
  for await (const [images, labels] of loader) step(images, labels);
  const samplesPerSecond = (64 * batches * group.size * 1000) / (performance.now() - start);
  const bytesPerStep = (group.bytesSent - sentBefore) / batches;

  optimizer.consolidate();
  const accuracy = (100 * (await testAccuracy())).toFixed(1);
  if (checkpoint) await distributed.saveCheckpoint(group, checkpoint, parts);
  const rates = `${samplesPerSecond.toFixed(0)} samples/s, ${bytesPerStep.toFixed(0)} bytes sent a step by each rank`;
  if (group.rank === 0) console.log(`epoch ${loader.epoch}: ${accuracy}% of the test set, ${rates}`);
}
