// Names what a photograph shows, with an ImageNet classifier such as ResNet-18.
// Usage: node examples/classify-photo.js FOLDER [PHOTO]
// FOLDER holds model.onnx and labels.json. This makes .cache/models/resnet18 from timm/resnet18.a1_in1k:
//   scripts/python-env.sh && .cache/venv/bin/python test/reference/vision_models.py resnet18
import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { Tensor } from "lanewise";
import { centerCrop, normalize, resize, toFloat } from "lanewise/data";
import { loadImage } from "lanewise/io";
import { loadOnnx } from "lanewise/onnx";

const [folder, path = new URL("data/cat.jpg", import.meta.url)] = process.argv.slice(2);
if (!folder) throw new Error("usage: node examples/classify-photo.js FOLDER [PHOTO]");
const labels: string[] = JSON.parse(readFileSync(join(folder, "labels.json"), "utf8"));
const model = await loadOnnx(join(folder, "model.onnx"));

const photo = await loadImage(path, { mode: "rgb" });
const square = centerCrop(resize(photo, 224, { interpolation: "bicubic" }), 224);
const pixels = normalize(toFloat(square), [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]).unsqueeze(0);

const { logits } = await model.run<{ logits: Tensor }>({ pixels });
const { values, indices } = logits.squeeze(0).softmax(0).topk(3);
const probabilities = values.toArray<number[]>();
for (const [rank, index] of indices.toArray<number[]>().entries())
  console.log(`${probabilities[rank]?.toFixed(3)}  ${labels[index]}`);
model.dispose();
