// Trains a CNN on all of Fashion-MNIST. The data is Debian's package dataset-fashion-mnist, or the folder given.
//   node examples/train-cnn.js [--data FOLDER] [--epochs 5]
import { join } from "node:path";
import { parseArgs } from "node:util";
import { compile, manualSeed, noGrad, scope, type Tensor } from "lanewise";
import { DataLoader, TensorDataset } from "lanewise/data";
import { loadIdx } from "lanewise/io";
import * as nn from "lanewise/nn";
import { Adam } from "lanewise/optim";
import { progressBar } from "./support/progress.js";

const { values } = parseArgs({
  options: {
    data: { type: "string", default: "/usr/share/datasets/fashion-mnist" },
    epochs: { type: "string", default: "5" },
  },
});

async function loadSplit(name: string) {
  const images = await loadIdx(join(values.data, `${name}-images-idx3-ubyte.gz`));
  const labels = await loadIdx(join(values.data, `${name}-labels-idx1-ubyte.gz`));
  return new TensorDataset<[Tensor, Tensor]>(images.unsqueeze(1), labels);
}

manualSeed(0);
const training = new DataLoader(await loadSplit("train"), { batchSize: 64, shuffle: true });
const testing = new DataLoader(await loadSplit("t10k"), { batchSize: 250 });

const net = new nn.Sequential(
  ...[new nn.Conv2d(1, 20, 5), new nn.ReLU(), new nn.MaxPool2d(2)],
  ...[new nn.Conv2d(20, 50, 5), new nn.ReLU(), new nn.MaxPool2d(2)],
  ...[new nn.Flatten(), new nn.Linear(800, 500), new nn.ReLU(), new nn.Linear(500, 10)],
);
const optimizer = new Adam(net.parameters(), { lr: 1e-3 });
console.log(net);

const logitsOf = (pixels: Tensor) => net.forward(pixels.div(255));

const step = compile((pixels: Tensor, labels: Tensor) => {
  optimizer.zeroGrad();
  const loss = nn.crossEntropy(logitsOf(pixels), labels);
  loss.backward();
  optimizer.step();
  return loss;
});

const countRight = compile((pixels: Tensor, labels: Tensor) =>
  noGrad(() => logitsOf(pixels).argmax(1).eq(labels).sum()),
);

async function testAccuracy(): Promise<number> {
  let [right, seen] = [0, 0];
  for await (const [pixels, labels] of testing) {
    right += scope(() => countRight(pixels, labels).item());
    seen += labels.numel();
  }
  return right / seen;
}

const batches = training.length ?? 0;
for (let epoch = 1; epoch <= Number(values.epochs); epoch++) {
  const bar = progressBar(`epoch ${epoch}`, batches);
  let total = 0;
  for await (const [pixels, labels] of training) {
    const loss = scope(() => step(pixels, labels).item());
    total += loss;
    bar.advance(`loss ${loss.toFixed(3)}`);
  }
  const accuracy = await testAccuracy();
  bar.finish(`loss ${(total / batches).toFixed(3)}  test accuracy ${(100 * accuracy).toFixed(2)}%`);
}
