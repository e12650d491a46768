"use strict";
import { readFileSync } from "node:fs";
import { compile, defaultDevice, manualSeed, scope } from "lanewise";
import { accuracy, DataLoader, TensorDataset } from "lanewise/data";
import { loadIdx } from "lanewise/io";
import * as nn from "lanewise/nn";
import { exportOnnx, loadOnnx } from "lanewise/onnx";
import { Adam, CosineAnnealingLR } from "lanewise/optim";
import { quantizeOnnx } from "lanewise/quant";
const EPOCHS = 6;
const CALIBRATION_IMAGES = 256;
const TIMED_RUNS = 501;
const bundled = (file) => new URL(`data/fashion-mnist/${file}`, import.meta.url);
async function loadSplit(name) {
  const pixels = await loadIdx(bundled(`${name}-images-idx3-ubyte.gz`));
  const labels = await loadIdx(bundled(`${name}-labels-idx1-ubyte.gz`));
  return { images: pixels.unsqueeze(1).div(255), labels: labels.long() };
}
async function train({ images, labels }) {
  const net2 = new nn.Sequential(
    ...[new nn.Conv2d(1, 16, 3, { padding: 1 }), new nn.ReLU(), new nn.MaxPool2d(2)],
    ...[new nn.Conv2d(16, 32, 3, { padding: 1 }), new nn.ReLU(), new nn.MaxPool2d(2)],
    ...[new nn.Flatten(), new nn.Linear(32 * 7 * 7, 10)]
  );
  const optimizer = new Adam(net2.parameters(), { lr: 0.01 });
  const schedule = new CosineAnnealingLR(optimizer, EPOCHS);
  const step = compile((x, y) => {
    optimizer.zeroGrad();
    const loss = nn.crossEntropy(net2.forward(x), y);
    loss.backward();
    optimizer.step();
    return loss;
  });
  const loader = new DataLoader(new TensorDataset(images, labels), { batchSize: 50, shuffle: true });
  for (let epoch = 1; epoch <= EPOCHS; epoch++) {
    const start = performance.now();
    let [total, batches] = [0, 0];
    for await (const [x, y] of loader) {
      total += scope(() => step(x, y).item());
      batches++;
    }
    schedule.step();
    console.log(`  epoch ${epoch}: loss ${(total / batches).toFixed(3)}, ${Math.round(performance.now() - start)} ms`);
  }
  return net2;
}
function medianMilliseconds(action) {
  const times = Array.from({ length: TIMED_RUNS }, () => {
    const start = performance.now();
    action();
    return performance.now() - start;
  });
  return times.sort((a, b) => a - b)[TIMED_RUNS >> 1] ?? Number.NaN;
}
function printRow(name, ...cells) {
  console.log(`  ${name.padEnd(22)}${cells.map((cell) => cell.padStart(11)).join("")}`);
}
async function evaluate(name, file, { images, labels }) {
  const model = await loadOnnx(file);
  const logitsOf = (batch) => model.runSync({ images: batch }).logits;
  const right = scope(() => accuracy(logitsOf(images), labels));
  const one = images.narrow(0, 0, 1);
  const latency = medianMilliseconds(() => logitsOf(one).dispose());
  printRow(name, `${(100 * right).toFixed(1)}%`, `${Math.round(file.length / 1e3)} kB`, `${latency.toFixed(3)} ms`);
  model.dispose();
}
const { kernels, threads, notes } = defaultDevice().info;
console.log([`Kernels: ${kernels}. Threads: ${threads}.`, ...notes].join("\n"));
manualSeed(0);
const training = await loadSplit("train");
const testing = await loadSplit("t10k");
console.log(`
Training a CNN on ${training.labels.numel()} images`);
const net = await train(training);
const typical = { images: training.images.narrow(0, 0, CALIBRATION_IMAGES) };
const files = {
  "trained here": exportOnnx(net, typical, { outputNames: ["logits"], dynamicAxes: { images: { 0: "batch" } } }),
  bundled: readFileSync(bundled("model.onnx"))
};
console.log(`
Classifying ${testing.labels.numel()} other images with ONNX files. The bundled CNN learnt from 60000.`);
printRow("", "accuracy", "size", "one image");
for (const [name, file] of Object.entries(files)) {
  await evaluate(`${name}, float32`, file, testing);
  await evaluate(`${name}, int8`, await quantizeOnnx(file, { mode: "static", calibration: [typical] }), testing);
}
