import assert from "node:assert/strict";
import { copyFileSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { scope, tensor } from "lanewise";
import * as data from "lanewise/data";
import { encodeNpy, loadNpy } from "lanewise/io";
import { open } from "lmdb";
import { rejectsWith, scratchFolder, utf8, vector } from "../io/support.js";

async function batchesOf(dataset, options, read = (batch) => batch.map((field) => field.toArray())) {
  const batches = [];
  for await (const batch of new data.DataLoader(dataset, options)) batches.push(read(batch));
  return batches;
}

test("a TensorDataset takes any list of indices, such as those that argsort gives", () =>
  scope(() => {
    const dataset = new data.TensorDataset(tensor([10, 20, 30]));
    for (const indices of [[2, 0], BigInt64Array.of(2n, 0n), { length: 2, 0: 2, 1: 0 }]) {
      assert.deepEqual(dataset.getBatch(indices)[0].toArray(), [30, 10]);
    }
  }));

test("a TensorDataset outlives its scope, and a sample is a copy", () => {
  const dataset = scope(() => new data.TensorDataset(tensor([[1], [2]]), tensor([3, 4])));
  dataset.get(1)[0].copy_(Float32Array.of(9));
  assert.deepEqual(
    dataset.get(1).map((field) => field.toArray()),
    [[2], 4],
  );
  assert.throws(() => dataset.get(2), { code: "INDEX" });
  assert.throws(() => new data.TensorDataset(tensor([1]), tensor([1, 2])), { code: "SHAPE" });
  dataset.dispose();
  assert.throws(() => dataset.get(0), { code: "DISPOSED" });
});

test("CSV rows and text lines are samples", async () => {
  const rows = await data.CsvDataset.load(utf8("x,y\n1,b\n2,a"), { label: "y" });
  assert.deepEqual(
    [rows.classes, await batchesOf(rows, { batchSize: 2 })],
    [
      ["a", "b"],
      [
        [
          [[1], [2]],
          [1, 0],
        ],
      ],
    ],
  );
  const lines = await data.TextDataset.load(utf8("\ufeffone\r\n\r\nthree\r\n"));
  assert.deepEqual(await batchesOf(lines, { batchSize: 2 }, (batch) => batch), [["one", ""], ["three"]]);
});

test("randomSplit deals every sample once", async () => {
  const dataset = new data.TensorDataset(tensor([0, 1, 2, 3, 4, 5, 6]));
  const parts = data.randomSplit(dataset, [0.7, 0.3], { seed: 1 });
  assert.deepEqual(
    parts.map(({ length }) => length),
    [5, 2],
  );
  assert.deepEqual(parts.flatMap(({ indices }) => indices).sort(), [0, 1, 2, 3, 4, 5, 6]);
  assert.deepEqual(await batchesOf(parts[1], { batchSize: 2 }), [[parts[1].indices]]);
  assert.deepEqual(data.randomSplit(dataset, [5, 2], { seed: 1 })[1].indices, parts[1].indices);
  assert.throws(() => data.randomSplit(dataset, [5, 5]), { code: "ARGUMENT" });
});

test("an ImageFolder labels images by their folders, and passes over hidden and other files", async (t) => {
  const root = scratchFolder(t);
  const files = {
    "dog/a.PNG": "rgba.png",
    "cat/deep/b.jpg": "exif6.jpg",
    "cat/._b.jpg": "stored.npz",
    "cat/notes.txt": "stored.npz",
    ".cache/c.png": "rgb.png",
  };
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(root, name)), { recursive: true });
    copyFileSync(vector(content), join(root, name));
  }
  const images = await data.ImageFolder.load(root);
  const options = { batchSize: 4, transform: ([image, label]) => [image.narrow(1, 0, 8).narrow(2, 0, 8), label] };
  const read = ([x, y]) => [x.shape, y.dtype, y.toArray()];
  assert.deepEqual(
    [images.classes, await batchesOf(images, options, read)],
    [["cat", "dog"], [[[2, 3, 8, 8], "int64", [0, 1]]]],
  );

  writeFileSync(join(root, "dog/broken.png"), "not an image");
  await rejectsWith(batchesOf(await data.ImageFolder.load(root), options), "FORMAT", /broken\.png: is not a JPEG/);
  await rejectsWith(data.ImageFolder.load(join(root, "dog")), "FORMAT", /one folder for each class/);
});

test("an LMDB database is a dataset by its keys, and a stream by its cursor", async (t) => {
  const db = open({ path: scratchFolder(t), encoding: "binary" });
  await db.transaction(() => {
    for (let key = 0; key < 100; key++) db.put(key, encodeNpy(tensor([key, -key - 1])));
  });
  const decode = async (bytes, key) => [await loadNpy(Uint8Array.from(bytes)), BigInt(key)];
  const byKey = new data.KeyValueDataset(db, db.getKeys(), decode);
  const byCursor = () => db.getRange().map(({ key, value }) => decode(value, key));
  for (const source of [byKey, byCursor]) {
    const batches = await batchesOf(source, { batchSize: 16, shuffle: true, seed: 1 });
    for (const [x, y] of batches)
      assert.deepEqual(
        x,
        y.map((key) => [key, -key - 1]),
      );
    assert.equal(new Set(batches.flatMap(([, y]) => y)).size, 100);
  }
  await rejectsWith(new data.KeyValueDataset(db, [100]).get(0), "INDEX", /no key 100/);
  await db.close();
});
