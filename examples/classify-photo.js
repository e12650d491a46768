"use strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { centerCrop, normalize, resize, toFloat } from "lanewise/data";
import { loadImage } from "lanewise/io";
import { loadOnnx } from "lanewise/onnx";
const [folder, path = new URL("data/cat.jpg", import.meta.url)] = process.argv.slice(2);
if (!folder) throw new Error("usage: node examples/classify-photo.js FOLDER [PHOTO]");
const labels = JSON.parse(readFileSync(join(folder, "labels.json"), "utf8"));
const model = await loadOnnx(join(folder, "model.onnx"));
const photo = await loadImage(path, { mode: "rgb" });
const square = centerCrop(resize(photo, 224, { interpolation: "bicubic" }), 224);
const pixels = normalize(toFloat(square), [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]).unsqueeze(0);
const { logits } = await model.run({ pixels });
const { values, indices } = logits.squeeze(0).softmax(0).topk(3);
const probabilities = values.toArray();
for (const [rank, index] of indices.toArray().entries())
  console.log(`${probabilities[rank]?.toFixed(3)}  ${labels[index]}`);
model.dispose();
