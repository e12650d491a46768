// Trains for 6 steps with a checkpoint after every second. Arguments: the checkpoint's path, and how rank 1 fails.
import { manualSeed, randint, randn } from "lanewise";
import { DataLoader, TensorDataset } from "lanewise/data";
import { DistributedOptimizer, DistributedSampler, loadCheckpoint, saveCheckpoint } from "lanewise/distributed";
import * as nn from "lanewise/nn";
import { Adam } from "lanewise/optim";
import { group, RUNNERS, report, weightsOf } from "./rank.js";

const [path, failure] = process.argv.slice(2);
const FAILURES = {
  throws() {
    throw new Error("a bad batch");
  },
  killed: () => process.kill(process.pid, "SIGKILL"),
  leaves: () => process.exit(0),
};

manualSeed(99);
const dataset = new TensorDataset(randn([48, 5]), randint(0, 3, [48]));
manualSeed(group.rank);
const model = new nn.Sequential(new nn.Linear(5, 16), new nn.Dropout(0.5), new nn.Linear(16, 3));
const optimizer = new DistributedOptimizer(new Adam(model.parameters(), { lr: 0.05 }), group, { topK: 0.2 });
const loader = new DataLoader(dataset, { batchSize: 4, sampler: new DistributedSampler(dataset, group) });
const step = RUNNERS.compiled((x, labels) => {
  optimizer.zeroGrad();
  nn.crossEntropy(model.forward(x), labels).backward();
  optimizer.step();
});

// Only rank 0 may need the file.
const file = group.rank === 0 ? path : `${path}.elsewhere/none`;
const resumed = await loadCheckpoint(group, file, { model, optimizer, loader }, { missingOk: true });
let steps = resumed?.steps ?? 0;
for await (const [x, labels] of loader) {
  if (steps === 3 && group.rank === 1) FAILURES[failure]?.();
  step(x, labels);
  if (++steps % 2 === 0) await saveCheckpoint(group, file, { model, optimizer, loader }, { metadata: { steps } });
}
report({ from: resumed?.steps ?? 0, weights: weightsOf(model) });
