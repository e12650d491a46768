// Classifies the bundled sample of Fashion-MNIST with the bundled CNN.
import { defaultDevice, scope } from "lanewise";
import { loadIdx } from "lanewise/io";
import { loadOnnx } from "lanewise/onnx";

const bundled = (file) => new URL(`data/fashion-mnist/${file}`, import.meta.url);

function medianMilliseconds(action) {
  const times = Array.from({ length: 501 }, () => {
    const start = performance.now();
    scope(action);
    return performance.now() - start;
  });
  return times.sort((a, b) => a - b)[250];
}

const model = await loadOnnx(bundled("model.onnx"));
const images = (await loadIdx(bundled("t10k-images-idx3-ubyte.gz"))).unsqueeze(1).div(255);
const labels = await loadIdx(bundled("t10k-labels-idx1-ubyte.gz"));

const correct = model.runSync({ images }).logits.argmax(1).eq(labels).sum().item();
const one = images.narrow(0, 0, 1);
const latency = medianMilliseconds(() => void model.runSync({ images: one }));

const { kernels, threads, notes } = defaultDevice().info;
console.log(`Accuracy: ${((100 * correct) / labels.shape[0]).toFixed(1)}% of ${labels.shape[0]} test images`);
console.log(`Latency:  ${latency.toFixed(3)} ms for one image`);
console.log(`Kernels:  ${kernels}, threads: ${threads}`);
for (const note of notes) console.log(note);
