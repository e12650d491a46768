// Ten steps of SGD, in which the ranks share each batch of 8. With "reference", one plain optimizer takes it whole.
import { manualSeed, randint, randn } from "lanewise";
import { DataLoader, TensorDataset } from "lanewise/data";
import { DistributedOptimizer, DistributedSampler } from "lanewise/distributed";
import * as nn from "lanewise/nn";
import { clipGradNorm_, SGD, StepLR } from "lanewise/optim";
import { group, RUNNERS, report, weightsOf } from "./rank.js";

const isReference = process.argv[2] === "reference";
manualSeed(99);
const dataset = new TensorDataset(randn([80, 2, 6, 6]), randint(0, 3, [80]));

async function train(runner, { clip, ...options }) {
  manualSeed(group.rank);
  const model = new nn.Sequential(new nn.Conv2d(2, 3, 3), new nn.Tanh(), new nn.Flatten(), new nn.Linear(48, 3));
  const sgd = new SGD(model.parameters(), { lr: 0.1, momentum: 0.9, weightDecay: 1e-3 });
  const optimizer = isReference ? sgd : new DistributedOptimizer(sgd, group, options);
  const schedule = new StepLR(sgd, 4, { gamma: 0.5 });
  const order = isReference
    ? { shuffle: true, seed: 5 }
    : { sampler: new DistributedSampler(dataset, group, { seed: 5 }) };
  const step = runner((images, labels) => {
    optimizer.zeroGrad();
    nn.crossEntropy(model.forward(images), labels).backward();
    if (clip) {
      optimizer.synchronize?.();
      clipGradNorm_(model.parameters(), 0.5);
    }
    optimizer.step();
  });
  for await (const [images, labels] of new DataLoader(dataset, { batchSize: 8 / group.size, ...order })) {
    step(images, labels);
    schedule.step();
  }
  return weightsOf(model);
}

const { eager, compiled } = RUNNERS;
report({
  eager: await train(eager, {}),
  compiled: await train(compiled, {}),
  "small buckets": await train(compiled, { bucketBytes: 240 }),
  "top-k of everything": await train(compiled, { topK: 1 }),
  clipped: await train(compiled, { clip: true }),
});
