import { compile, type Device, defaultDevice, noGrad, scope, type Tensor } from "lanewise";
import { accuracy, DataLoader, TensorDataset } from "lanewise/data";
import { loadIdx } from "lanewise/io";
import * as nn from "lanewise/nn";
import { exportOnnx } from "lanewise/onnx";
import { Adam, CosineAnnealingLR } from "lanewise/optim";
import testImages from "../../examples/data/fashion-mnist/t10k-images-idx3-ubyte.gz?url&inline";
import testLabels from "../../examples/data/fashion-mnist/t10k-labels-idx1-ubyte.gz?url&inline";
import trainingImages from "../../examples/data/fashion-mnist/train-images-idx3-ubyte.gz?url&inline";
import trainingLabels from "../../examples/data/fashion-mnist/train-labels-idx1-ubyte.gz?url&inline";

export interface Sample {
  pixels: Float32Array;
  guess: number;
  label: number;
}

interface Evaluation {
  accuracy: number;
  samples: Sample[];
}

export interface EpochReport extends Evaluation {
  epoch: number;
  epochs: number;
  imagesPerSecond: number;
}

/** Each step's loss, each epoch's results on the test images, and at last the network as an ONNX file. */
export type TrainingUpdate = { loss: number; steps: number } | { report: EpochReport } | { file: Blob };

interface Split {
  images: Tensor;
  labels: Tensor;
}

const EPOCHS = 6;
const BATCH_SIZE = 50;
const SAMPLES = 24;

async function loadSplit(imagesUrl: string, labelsUrl: string): Promise<Split> {
  const [pixels, labels] = await Promise.all([loadIdx(imagesUrl), loadIdx(labelsUrl)]);
  return { images: pixels.unsqueeze(1).div(255), labels: labels.long() };
}

async function evaluate(net: nn.Sequential, { images, labels }: Split, device: Device): Promise<Evaluation> {
  using onDevice = scope(() => noGrad(() => net.forward(images.to(device)).argmax(1)));
  using guesses = await onDevice.toAsync(defaultDevice());
  const sampleAt = (index: number): Sample => ({
    pixels: images.select(0, index).dataSync<Float32Array>(),
    guess: guesses.select(0, index).item(),
    label: labels.select(0, index).item(),
  });
  const samples = Array.from({ length: SAMPLES }, (_, index) => scope(() => sampleAt(index)));
  return { accuracy: accuracy(guesses, labels), samples };
}

export async function* train(device: Device): AsyncGenerator<TrainingUpdate> {
  const training = await loadSplit(trainingImages, trainingLabels);
  const testing = await loadSplit(testImages, testLabels);
  const net = new nn.Sequential(
    ...[new nn.Conv2d(1, 16, 3, { padding: 1 }), new nn.ReLU(), new nn.MaxPool2d(2)],
    ...[new nn.Conv2d(16, 32, 3, { padding: 1 }), new nn.ReLU(), new nn.MaxPool2d(2)],
    ...[new nn.Flatten(), new nn.Linear(32 * 7 * 7, 10)],
  ).to(device);
  const optimizer = new Adam(net.parameters(), { lr: 0.01 });
  const schedule = new CosineAnnealingLR(optimizer, EPOCHS);
  const step = compile((x: Tensor, y: Tensor) => {
    optimizer.zeroGrad();
    const loss = nn.crossEntropy(net.forward(x), y);
    loss.backward();
    optimizer.step();
    return loss;
  });

  const dataset = new TensorDataset<[Tensor, Tensor]>(training.images, training.labels);
  const loader = new DataLoader(dataset, { batchSize: BATCH_SIZE, shuffle: true });
  const steps = EPOCHS * Math.ceil(dataset.length / BATCH_SIZE);
  for (let epoch = 1; epoch <= EPOCHS; epoch++) {
    const start = performance.now();
    for await (const [x, y] of loader) {
      using loss = scope(() => step(x.to(device), y.to(device)));
      yield { loss: await loss.itemAsync(), steps };
    }
    const imagesPerSecond = (1000 * dataset.length) / (performance.now() - start);
    schedule.step();
    yield { report: { epoch, epochs: EPOCHS, imagesPerSecond, ...(await evaluate(net, testing, device)) } };
  }

  await net.toAsync(defaultDevice());
  const example = { images: testing.images.narrow(0, 0, 2) };
  const bytes = exportOnnx(net, example, { outputNames: ["logits"], dynamicAxes: { images: { 0: "batch" } } });
  yield { file: new Blob([bytes.slice()]) };
}
