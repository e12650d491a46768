// The Fashion-MNIST CNN's training step in each mode, one thread a rank: mpiexec -n 2 node bench/distributed.js [ROUNDS]
import * as distributed from "../dist/node/distributed.js";
import { compile, init, rand, randint, zeros } from "../dist/node/index.js";
import * as nn from "../dist/node/nn.js";
import { Adam } from "../dist/node/optim.js";

const [BATCH, STEPS, ROUNDS] = [64, 8, Number(process.argv[2] ?? 15)];
const MODES = {
  float32: {},
  "no buckets": { bucketBytes: 0 },
  float16: { wireDtype: "float16" },
  "top 1%": { topK: 0.01 },
  "8 local steps": { localSteps: 8 },
};

await init({ threads: 1 });
const group = await distributed.initProcessGroup();
const [images, labels] = [rand([BATCH, 1, 28, 28]), randint(0, 10, [BATCH])];

function trainingStep(options) {
  const stage = (from, to) => [new nn.Conv2d(from, to, 5), new nn.ReLU(), new nn.MaxPool2d(2)];
  const head = [new nn.Flatten(), new nn.Linear(800, 500), new nn.ReLU(), new nn.Linear(500, 10)];
  const model = new nn.Sequential(...stage(1, 20), ...stage(20, 50), ...head);
  const adam = new Adam(model.parameters());
  const optimizer = options ? new distributed.DistributedOptimizer(adam, group, options) : adam;
  const step = compile((x, y) => {
    optimizer.zeroGrad();
    nn.crossEntropy(model.forward(x), y).backward();
    optimizer.step();
  });
  return () => step(images, labels);
}

const plain = trainingStep();
const rows = [
  { name: "one rank alone", ranks: 1, step: () => group.rank === 0 && plain() },
  { name: "ranks that never talk", step: plain },
  ...Object.entries(MODES).map(([name, options]) => ({ name, step: trainingStep(options) })),
].map((row) => ({ ranks: group.size, times: [], ...row }));

// The rows take turns, so that a machine whose speed drifts treats them alike. The first round warms up.
for (let round = 0; round <= ROUNDS; round++) {
  for (const row of rows) {
    group.barrier();
    const [start, sentBefore] = [performance.now(), group.bytesSent];
    for (let i = 0; i < STEPS; i++) row.step();
    group.barrier();
    if (round > 0) row.times.push((performance.now() - start) / STEPS);
    row.bytes = (group.bytesSent - sentBefore) / STEPS;
  }
}

const median = ({ times }) => times.toSorted((a, b) => a - b)[times.length >> 1];
for (const row of group.rank === 0 ? rows : []) {
  const speedUp = (row.ranks * median(rows[0])) / median(row);
  const rate = `${((1000 * BATCH * row.ranks) / median(row)).toFixed(0)} samples/s, ${speedUp.toFixed(2)}×`;
  console.log(`${row.name}: ${median(row).toFixed(2)} ms, ${row.bytes} bytes a step, ${rate}`);
}

for (const elements of [1, 431_080]) {
  const x = zeros([elements]);
  const allReduce = compile(() => void group.allReduce(x));
  const times = Array.from({ length: 301 }, () => {
    const start = performance.now();
    allReduce();
    return performance.now() - start;
  });
  if (group.rank === 0) console.log(`allReduce of float32[${elements}]: ${median({ times }).toFixed(3)} ms`);
}
