import { compile, noGrad, scope } from "lanewise";
import { accuracy, DataLoader, TensorDataset } from "lanewise/data";
import { loadIdx } from "lanewise/io";
import * as nn from "lanewise/nn";
import { exportOnnx } from "lanewise/onnx";
import { Adam, CosineAnnealingLR } from "lanewise/optim";
import testImages from "../../examples/data/fashion-mnist/t10k-images-idx3-ubyte.gz?url";
import testLabels from "../../examples/data/fashion-mnist/t10k-labels-idx1-ubyte.gz?url";
import trainingImages from "../../examples/data/fashion-mnist/train-images-idx3-ubyte.gz?url";
import trainingLabels from "../../examples/data/fashion-mnist/train-labels-idx1-ubyte.gz?url";

const EPOCHS = 6;
const SAMPLES = 24;

async function loadSplit(imagesUrl, labelsUrl) {
  const [pixels, labels] = await Promise.all([loadIdx(imagesUrl), loadIdx(labelsUrl)]);
  return { images: pixels.unsqueeze(1).div(255), labels: labels.long() };
}

function evaluate(net, { images, labels }) {
  const guesses = net.forward(images).argmax(1);
  const samples = Array.from({ length: SAMPLES }, (_, index) => ({
    pixels: images.select(0, index).dataSync(),
    guess: guesses.select(0, index).item(),
    label: labels.select(0, index).item(),
  }));
  return { accuracy: accuracy(guesses, labels), samples };
}

/** Yields each step's loss, each epoch's results on the test images, and at last the network as an ONNX file. */
export async function* train() {
  const training = await loadSplit(trainingImages, trainingLabels);
  const testing = await loadSplit(testImages, testLabels);
  const net = new nn.Sequential(
    ...[new nn.Conv2d(1, 16, 3, { padding: 1 }), new nn.ReLU(), new nn.MaxPool2d(2)],
    ...[new nn.Conv2d(16, 32, 3, { padding: 1 }), new nn.ReLU(), new nn.MaxPool2d(2)],
    ...[new nn.Flatten(), new nn.Linear(32 * 7 * 7, 10)],
  );
  const optimizer = new Adam(net.parameters(), { lr: 0.01 });
  const schedule = new CosineAnnealingLR(optimizer, EPOCHS);
  const step = compile((x, y) => {
    optimizer.zeroGrad();
    const loss = nn.crossEntropy(net.forward(x), y);
    loss.backward();
    optimizer.step();
    return loss;
  });

  const loader = new DataLoader(new TensorDataset(training.images, training.labels), { batchSize: 50, shuffle: true });
  for (let epoch = 1; epoch <= EPOCHS; epoch++) {
    const start = performance.now();
    for await (const [x, y] of loader) yield { loss: scope(() => step(x, y).item()), steps: EPOCHS * loader.length };
    const imagesPerSecond = (1000 * training.labels.numel()) / (performance.now() - start);
    schedule.step();
    const results = scope(() => noGrad(() => evaluate(net, testing)));
    yield { report: { epoch, epochs: EPOCHS, imagesPerSecond, ...results } };
  }
  const example = { images: testing.images.narrow(0, 0, 2) };
  yield { file: exportOnnx(net, example, { outputNames: ["logits"], dynamicAxes: { images: { 0: "batch" } } }) };
}
