import assert from "node:assert/strict";
import { test } from "node:test";
import { manualSeed, tensor } from "lanewise";
import * as data from "lanewise/data";
import { loadNpz } from "lanewise/io";
import { vector } from "../io/support.js";

test("every transform matches torchvision", async () => {
  const { bytes, floats, ...results } = await loadNpz(vector("transforms.npz"));
  assert.equal(Object.keys(results).length, 42);
  const functions = new Map(Object.entries(data));
  for (const [key, expected] of Object.entries(results)) {
    const [input, name, ...args] = JSON.parse(key);
    const image = { bytes, floats }[input];
    const actual = functions.get(name)(name === "normalize" ? data.toFloat(image) : image, ...args);
    assert.deepEqual([actual.dtype, actual.shape], [expected.dtype, expected.shape], key);
    // A resized level that lies at a half may round either way.
    const tolerance = actual.dtype === "float32" ? 1e-5 : name === "resize" ? 1 : 0;
    const wanted = expected.dataSync();
    assert.ok(
      actual.dataSync().every((value, i) => Math.abs(value - wanted[i]) <= tolerance),
      key,
    );
  }
});

test("random transforms reach every outcome, and follow the seed", () => {
  const image = tensor(
    [
      [
        [1, 2],
        [3, 4],
      ],
    ],
    { dtype: "uint8" },
  );
  const outcomes = (change) => {
    manualSeed(1);
    return Array.from({ length: 100 }, () => change().dataSync().join(""));
  };
  const crops = () => data.randomCrop(image, 2, { padding: 1 });
  assert.deepEqual(
    new Set(outcomes(crops)),
    new Set(["0001", "0012", "0020", "0103", "1234", "2040", "0300", "3400", "4000"]),
  );
  assert.deepEqual(outcomes(crops), outcomes(crops));
  assert.deepEqual(new Set(outcomes(() => data.randomHorizontalFlip(image))), new Set(["1234", "2143"]));
  assert.deepEqual(new Set(outcomes(() => data.randomHorizontalFlip(image, 0))), new Set(["1234"]));
});

test("a box outside the image is zeros, and bad arguments are named", () => {
  const image = tensor([[[1, 2]]], { dtype: "uint8" });
  for (const left of [-9, 9]) assert.deepEqual(data.crop(image, 0, left, 1, 2).toArray(), [[[0, 0]]]);
  assert.throws(() => data.randomCrop(image, 2), { code: "SHAPE", message: /does not fit/ });
  assert.throws(() => data.normalize(image, 0, 1), { code: "DTYPE", message: /toFloat/ });
  assert.throws(() => data.normalize(data.toFloat(image), [0, 0, 0], 1), { code: "SHAPE", message: /1 channels/ });
  assert.throws(() => data.resize(tensor([1]), 2), { code: "SHAPE" });
});
