// Teaches pretrained ResNet-18 ten kinds of clothing from a few pictures, and exports the result.
// Usage: node examples/fine-tune.js RESNET.onnx OUTPUT.onnx [PICTURES]
// This makes .cache/models/resnet18/model.onnx from timm/resnet18.a1_in1k:
//   scripts/python-env.sh && .cache/venv/bin/python test/reference/vision_models.py resnet18
import { writeFileSync } from "node:fs";
import { cat, manualSeed, noGrad, scope, type Tensor, tensor } from "lanewise";
import { accuracy } from "lanewise/data";
import { loadIdx } from "lanewise/io";
import * as nn from "lanewise/nn";
import { exportOnnx, loadOnnx } from "lanewise/onnx";
import { Adam } from "lanewise/optim";

/** The value that the old head reads, 512 numbers for each picture. */
const FEATURES = "view";
const BATCH = 10;
const STEPS = 200;

const [source, target, pictures = "200"] = process.argv.slice(2);
if (!source || !target) throw new Error("usage: node examples/fine-tune.js RESNET.onnx OUTPUT.onnx [PICTURES]");

async function loadSplit(name: string, count: number) {
  const bundled = (kind: string) => loadIdx(new URL(`data/fashion-mnist/${name}-${kind}-ubyte.gz`, import.meta.url));
  const [images, labels] = [await bundled("images-idx3"), await bundled("labels-idx1")];
  return { images: images.slice(0, 0, count), labels: labels.slice(0, 0, count).long() };
}

/** From grey bytes of [N, 28, 28] to ten scores. The resizing is part of the model, and so of its file. */
class Classifier extends nn.Module {
  mean = nn.buffer(tensor([0.485, 0.456, 0.406], { shape: [3, 1, 1] }));
  std = nn.buffer(tensor([0.229, 0.224, 0.225], { shape: [3, 1, 1] }));
  trunk: nn.Module;
  head = new nn.Linear(512, 10);

  constructor(trunk: nn.Module) {
    super();
    this.trunk = trunk.requiresGrad_(false);
  }

  features(images: Tensor): Tensor {
    const large = nn.interpolate(images.unsqueeze(1).div(255), { size: 224, mode: "bilinear" });
    return this.trunk.forward(large.sub(this.mean).div(this.std));
  }

  override forward(images: Tensor): Tensor {
    return this.head.forward(this.features(images));
  }
}

const inBatches = (images: Tensor, run: (batch: Tensor) => Tensor) =>
  scope(() => cat(images.split(BATCH).map((batch) => scope(() => run(batch)))));

manualSeed(0);
const training = await loadSplit("train", Number(pictures));
const testing = await loadSplit("t10k", Math.ceil(Number(pictures) / 2));
const net = new Classifier(await loadOnnx(source, { trainable: true, outputs: [FEATURES] }));

// The trunk is frozen, so each picture goes through it once.
const features = noGrad(() => inBatches(training.images, (batch) => net.features(batch)));
const optimizer = new Adam(net.head.parameters(), { lr: 0.01, weightDecay: 1e-3 });
for (let step = 1; step <= STEPS; step++) {
  scope(() => {
    optimizer.zeroGrad();
    const loss = nn.crossEntropy(net.head.forward(features), training.labels);
    loss.backward();
    optimizer.step();
    if (step === 1 || step % 50 === 0) console.log(`step ${step}: loss ${loss.item().toFixed(3)}`);
  });
}

const options = { outputNames: ["logits"], dynamicAxes: { images: { 0: "batch" } } };
writeFileSync(target, exportOnnx(net, { images: testing.images }, options));

const exported = await loadOnnx(target);
const logits = inBatches(testing.images, (images) => exported.runSync<{ logits: Tensor }>({ images }).logits);
const percent = (100 * accuracy(logits, testing.labels)).toFixed(0);
console.log(`${target} gets ${percent}% of ${testing.labels.numel()} other pictures right`);
