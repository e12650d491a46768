import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { noGrad, tensor, zeros } from "lanewise";
import * as io from "lanewise/io";
import { ResNet18 } from "../../examples/resnet.js";
import { holder, patternedBytes, scratchFolder, vector } from "../unit/io/support.js";
import { mapValues } from "./arrays.js";
import { relativeError } from "./distance.js";
import { referenceModel, runPython } from "./reference.js";
import { assertOutputsClose } from "./support.js";

const described = (dtype, shape, bytes) => ({ dtype, shape, hex: Buffer.from(bytes).toString("hex") });
const floats = (shape, ...elements) => described("float32", shape, Float32Array.from(elements).buffer);

test("Python reads what Lanewise writes, bit for bit in every dtype", async (t) => {
  const folder = scratchFolder(t);
  const at = (name) => join(folder, name);
  const patterned = await io.loadSafetensors(vector("dtypes.safetensors"));
  assert.equal(Object.keys(patterned).length, 13);
  const tensors = {
    ...patterned,
    scalar: tensor(2.5),
    empty: zeros([0, 3]),
    "vue transposée": tensor([
      [1, 2],
      [3, 4],
    ]).transpose(0, 1),
  };
  const expected = {
    ...mapValues(patterned, (_, dtype) => described(dtype, [2, 3], patternedBytes(dtype))),
    scalar: floats([], 2.5),
    empty: floats([0, 3]),
    "vue transposée": floats([2, 2], 1, 3, 2, 4),
  };
  const forNumpy = ({ bfloat16: _, ...rest }) => rest;

  await io.saveSafetensors(at("all.safetensors"), tensors, { metadata: { format: "pt" } });
  await io.saveNpz(at("stored.npz"), forNumpy(tensors));
  await io.saveNpz(at("deflated.npz"), forNumpy(tensors), { compress: true });
  for (const [name, array] of Object.entries(forNumpy(tensors))) await io.saveNpy(at(`${name}.npy`), array);
  await io.saveCheckpoint(at("checkpoint.safetensors"), { model: holder([1, 2]) });
  await io.saveImage(at("image.png"), tensor([1, 2, 3, 4, 5, 6], { dtype: "uint8", shape: [3, 1, 2] }));
  await io.saveCsv(at("table.csv"), { columns: ['a, "b"', "=c"], features: tensor([[0.1, -2]]) });

  const read = JSON.parse(runPython("file_exchange", "read", ...readdirSync(folder).map(at)));
  assert.deepEqual(read["all.safetensors"], expected);
  assert.deepEqual(read["stored.npz"], forNumpy(expected));
  assert.deepEqual(read["deflated.npz"], forNumpy(expected));
  for (const [name, array] of Object.entries(forNumpy(expected))) assert.deepEqual(read[`${name}.npy`], array);
  assert.deepEqual(read["checkpoint.safetensors"]["model.weights"], floats([2], 1, 2));
  assert.deepEqual(read["image.png"], described("uint8", [1, 2, 3], [1, 3, 5, 2, 4, 6]));
  assert.deepEqual(read["table.csv"], [
    ['a, "b"', "'=c"],
    ["0.1", "-2"],
  ]);
});

test("a ResNet-18 of modules loads timm's safetensors file unchanged, and gives timm's logits", async (t) => {
  const { folder, cases } = referenceModel("file_exchange", "resnet18-timm");
  const net = new ResNet18().eval();
  const report = net.loadStateDict(await io.loadSafetensors(join(folder, "model.safetensors")));
  assert.deepEqual(report, { missingKeys: [], unexpectedKeys: [] });
  const { inputs, outputs } = cases.photos;
  const logits = noGrad(() => net.forward(tensor(inputs.pixels.data, { shape: inputs.pixels.shape })));
  assertOutputsClose({ logits: { shape: logits.shape, data: logits.dataSync() } }, outputs, 1e-4);
  t.diagnostic(`off by ${relativeError(logits.dataSync(), outputs.logits.data)} of the largest logit`);
});
