import assert from "node:assert/strict";
import { test } from "node:test";
import { tensor } from "lanewise";
import { DataLoader, WeightedRandomSampler } from "lanewise/data";
import "../../support/devices.js";

test("indices come in proportion to their weights, and anew in each epoch", () => {
  const sampler = new WeightedRandomSampler(tensor([1, 0, 3, 4]), 8000, { seed: 1 });
  const drawn = sampler.indices(0);
  for (const [index, expected] of [1000, 0, 3000, 4000].entries()) {
    assert.ok(Math.abs(drawn.filter((each) => each === index).length - expected) <= 4 * Math.sqrt(expected));
  }
  assert.deepEqual(sampler.indices(0), drawn);
  assert.notDeepEqual(sampler.indices(1), drawn);
});

test("without replacement no index repeats, and weights that cannot be drawn from are refused", () => {
  const once = { replacement: false };
  assert.deepEqual(new WeightedRandomSampler([1, 0, 900, 4], 3, once).indices(0).sort(), [0, 2, 3]);
  assert.throws(() => new WeightedRandomSampler([1, 0], 2, once), { message: /1 weights are above zero/ });
  assert.throws(() => new WeightedRandomSampler([1, -1], 2), { code: "ARGUMENT", message: /not negative/ });
});

test("a loader's state resumes the draws of a sampler that was given no seed", async () => {
  const samples = Array.from({ length: 50 }, (_, i) => i + 1);
  const [first, second] = [0, 1].map(
    () => new DataLoader(samples, { batchSize: 20, sampler: new WeightedRandomSampler(samples, 20) }),
  );
  second.loadStateDict(first.stateDict());
  const batches = [];
  for (const loader of [first, second]) for await (const batch of loader) batches.push(batch.toArray());
  assert.deepEqual(batches[1], batches[0]);
});
