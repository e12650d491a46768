import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate } from "node:timers/promises";
import { defaultDevice, manualSeed, tensor } from "lanewise";
import { DataLoader, ImageFolder, TensorDataset } from "lanewise/data";
import { rejectsWith } from "../io/support.js";

const upTo = (length) => Array.from({ length }, (_, i) => i);

/** The numbers below `length`, through each kind of source. `made` gathers the tensors that the loader must free. */
function sourcesOf(length, made = []) {
  const sample = (i) => [made[made.push(tensor(i)) - 1]];
  return {
    tensors: new TensorDataset(tensor(upTo(length))),
    array: upTo(length).map((i) => [i]),
    dataset: { length, get: async (i) => sample(i) },
    async *stream() {
      for (const i of upTo(length)) yield sample(i);
    },
  };
}

async function epochOf(loader, most = Infinity) {
  const batches = [];
  for await (const [x] of loader) if (batches.push(x.toArray()) === most) break;
  return batches;
}

for (const kind of Object.keys(sourcesOf(0))) {
  test(`batches from ${kind} come in order, with or without the last`, async () => {
    const source = sourcesOf(5)[kind];
    const loader = new DataLoader(source, { batchSize: 2 });
    assert.deepEqual(await epochOf(loader), [[0, 1], [2, 3], [4]]);
    assert.equal(loader.length, kind === "stream" ? undefined : 3);
    assert.deepEqual(await epochOf(new DataLoader(source, { batchSize: 2, dropLast: true })), [
      [0, 1],
      [2, 3],
    ]);
    assert.deepEqual(await epochOf(new DataLoader(sourcesOf(0)[kind])), []);
  });

  test(`${kind}: a seed fixes each epoch's order, and a state resumes it`, async () => {
    const loaderOf = (seed) => new DataLoader(sourcesOf(20)[kind], { batchSize: 3, shuffle: true, seed });
    const unbroken = loaderOf(1);
    const epochs = [await epochOf(unbroken), await epochOf(unbroken), await epochOf(unbroken)];
    for (const epoch of epochs)
      assert.deepEqual(
        epoch.flat().sort((a, b) => a - b),
        upTo(20),
      );
    assert.notDeepEqual(epochs[0], epochs[1]);
    assert.notDeepEqual(await epochOf(loaderOf(2)), epochs[0]);

    for (const stop of [2, 7]) {
      const [stopped, resumed] = [loaderOf(1), loaderOf(99)];
      await epochOf(stopped);
      await epochOf(stopped, stop);
      resumed.loadStateDict(stopped.stateDict());
      assert.deepEqual([await epochOf(resumed), await epochOf(resumed)], [epochs[1].slice(stop), epochs[2]]);
      assert.deepEqual(await epochOf(stopped), epochs[2]);
    }
  });

  test(`${kind}: every batch and sample is freed, also after a break or an error`, async () => {
    const made = [];
    const source = sourcesOf(20, made)[kind];
    const options = { batchSize: 3, shuffle: true, shuffleBuffer: 4, seed: 0 };
    let last;
    for await (const [x] of new DataLoader(source, options)) {
      assert.ok(!x.isDisposed && (last?.isDisposed ?? true));
      last = x;
    }
    for await ([last] of new DataLoader(source, options)) break;
    const failing = new DataLoader(source, { ...options, transform: () => assert.fail("stop") });
    await assert.rejects(epochOf(failing), /stop/);
    await setImmediate();
    assert.ok([last, ...made].every((each) => each.isDisposed));
  });
}

test("every order of three is about as likely", async () => {
  const loader = new DataLoader([[0], [1], [2]], { batchSize: 3, shuffle: true, seed: 7 });
  const counts = new Map();
  while (loader.epoch < 1200) {
    const order = String(await epochOf(loader));
    counts.set(order, (counts.get(order) ?? 0) + 1);
  }
  assert.equal(counts.size, 6);
  for (const count of counts.values()) assert.ok(Math.abs(count - 200) < 50, `${count} of 1200`);
});

test("without a seed, manualSeed fixes the order", async () => {
  const orderAfter = (seed) => {
    manualSeed(seed);
    return epochOf(new DataLoader(sourcesOf(20).array, { shuffle: true }));
  };
  assert.deepEqual(await orderAfter(3), await orderAfter(3));
  assert.notDeepEqual(await orderAfter(3), await orderAfter(4));
});

test("reading runs ahead by `prefetch` batches, and a sample's failure comes in its turn", async () => {
  const made = [];
  const { dataset } = sourcesOf(20, made);
  const flawed = { length: 20, get: (i) => (i === 7 ? Promise.reject(new Error("bad sample")) : dataset.get(i)) };
  const batches = new DataLoader(flawed, { batchSize: 2, prefetch: 2 })[Symbol.asyncIterator]();
  await batches.next();
  await setImmediate();
  assert.equal(made.length, 6);
  await batches.next();
  await batches.next();
  await assert.rejects(batches.next(), /bad sample/);
  assert.ok(made.every((each) => each.isDisposed));
});

test("each field is collated by its type, after the transform, and an array's own tensors stay", async () => {
  const samples = [1, 2].map((i) => ({ x: tensor([i, i]), bytes: Uint8Array.of(i), y: BigInt(i), w: i, id: `#${i}` }));
  const loader = new DataLoader(samples, { batchSize: 2, transform: (sample) => ({ ...sample, x: sample.x.add(1) }) });
  const before = defaultDevice().memory().tensors;
  for await (const { x, bytes, y, w, id } of loader) {
    assert.deepEqual(
      [x.toArray(), id],
      [
        [
          [2, 2],
          [3, 3],
        ],
        ["#1", "#2"],
      ],
    );
    assert.deepEqual(
      [bytes, y, w].map((field) => field.dataSync()),
      [Uint8Array.of(1, 2), BigInt64Array.of(1n, 2n), Float32Array.of(1, 2)],
    );
  }
  assert.ok(defaultDevice().memory().tensors <= before);
  assert.deepEqual(samples[0].x.toArray(), [1, 1]);
});

test("a sampler chooses the samples, and collate makes the batch", async () => {
  const sampler = { length: 2, indices: (epoch) => [4, epoch] };
  const loader = new DataLoader(["a", "b", "c", "d", "e"], {
    batchSize: 2,
    sampler,
    collate: (words) => words.join(""),
  });
  const batches = [];
  while (loader.epoch < 2) for await (const batch of loader) batches.push(batch);
  assert.deepEqual(batches, ["ea", "eb"]);
});

test("a missing await, a missing folder and a stray index are named", async () => {
  assert.throws(() => [...new DataLoader([1])], { code: "ARGUMENT", message: /for await/ });
  assert.throws(() => new DataLoader(Promise.resolve([1])), { code: "ARGUMENT", message: /is an await missing/ });
  await rejectsWith(ImageFolder.load(), "ARGUMENT", /expected a path, not undefined/);
  const sampler = { length: 1, indices: () => [5] };
  await rejectsWith(epochOf(new DataLoader([1], { sampler })), "INDEX", /5 is out of range for 1/);
});

test("samples that do not match, and a stream that is used up, are named", async () => {
  const batchOf = (...samples) => epochOf(new DataLoader(samples, { batchSize: 2 }));
  await rejectsWith(batchOf([tensor([1])], [tensor([1, 2])]), "SHAPE", /shapes \[1\] and \[2\].*in field 0/);
  await rejectsWith(batchOf([1], ["1"]), "ARGUMENT", /a number where another has a string/);
  const once = new DataLoader(sourcesOf(2).stream());
  await epochOf(once);
  await rejectsWith(epochOf(once), "ARGUMENT", /used up/);
  assert.throws(() => new DataLoader([], { batch_size: 2 }), { code: "ARGUMENT" });
  assert.throws(() => new DataLoader(5), { code: "ARGUMENT" });
});
