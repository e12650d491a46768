// What every runtime and bundler must manage: run a model, and take a training step.
import { exerciseBackground } from "./background.js";

/** A model of one Binarizer, from x to y. */
const BINARIZER = "CAo6LwodCgF4EgF5IglCaW5hcml6ZXI6CmFpLm9ubngubWxaCQoBeBIECgIIAWIDCgF5QgIQFQ==";

/** `library` holds the package's entries, and `source(name)` gives a file of the Fashion-MNIST sample. */
export async function exercise(library, source, options) {
  const { defaultDevice, init, io, nn, onnx, optim, tensor } = library;
  if (options) await init(options);

  const model = await onnx.loadOnnx(source("model.onnx"));
  const pixels = await io.loadIdx(source("t10k-images-idx3-ubyte.gz"));
  const labels = await io.loadIdx(source("t10k-labels-idx1-ubyte.gz"));
  const { logits } = await model.run({ images: pixels.unsqueeze(1).div(255) });
  const correct = logits.argmax(1).eq(labels).sum().item();

  const classical = await onnx.loadOnnx(Uint8Array.from(atob(BINARIZER), (byte) => byte.charCodeAt(0)));
  const positives = classical.runSync({ x: tensor([-2, 3]) }).y.toArray();

  const line = new nn.Linear(2, 1);
  line.loadStateDict({ weight: tensor([[1, 2]]), bias: tensor([0]) });
  const optimizer = new optim.SGD(line.parameters(), { lr: 0.25 });
  nn.mseLoss(line.forward(tensor([[3, 4]])), tensor([[10]])).backward();
  optimizer.step();

  // A worker that cannot start says so a moment later.
  await new Promise((resolve) => setTimeout(resolve, 300));
  const blank = [...model.runSync({ images: library.zeros([1, 1, 28, 28]) }).logits.dataSync()];
  const inWorker = await exerciseBackground(library, source, options);
  return { correct, positives, weight: line.weight.toArray(), info: defaultDevice().info, blank, inWorker };
}

/** The line that the tests look for, on a terminal or a browser's console. */
export function report(outcome) {
  const print = (result) => console.log(`result: ${btoa(JSON.stringify(result))}`);
  return outcome.then(print, (error) => print({ error: `${error}\n${error.stack}` }));
}
