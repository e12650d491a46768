import assert from "node:assert/strict";
import { arange, compile, defaultDevice, full, manualSeed, randn, tensor, zeros } from "lanewise";
import { DistributedSampler, initProcessGroup } from "lanewise/distributed";
import { group, report } from "./rank.js";

const { rank, size } = group;
const ranks = [...Array(size).keys()];
const total = (size * (size + 1)) / 2;

const FLOATS = ["float32", "float64", "float16", "bfloat16"];
for (const dtype of [...FLOATS, ...[8, 16, 32, 64].flatMap((bits) => [`int${bits}`, `uint${bits}`])]) {
  const mine = () => tensor([rank + 1, 7], { dtype });
  assert.deepEqual(group.allReduce(mine()).toArray(), [total, 7 * size], dtype);
  assert.deepEqual(group.allReduce(mine(), { op: "min" }).toArray(), [1, 7], dtype);
  assert.deepEqual(group.allReduce(mine(), { op: "max" }).toArray(), [size, 7], dtype);
  assert.deepEqual(group.broadcast(mine(), size - 1).toArray(), [size, 7], dtype);
  assert.deepEqual(
    group.allGather(mine()).toArray(),
    ranks.map((each) => [each + 1, 7]),
    dtype,
  );
}
assert.deepEqual(group.allReduce(tensor([rank === 0, false])).toArray(), [true, false]);
assert.equal(group.allReduce(tensor(2n ** 60n + 1n)).dataSync()[0], BigInt(size) * (2n ** 60n + 1n));
// The sum is past the largest float16, and the average is not.
assert.equal(group.allReduce(tensor(60000, { dtype: "float16" }), { op: "avg" }).item(), 60000);
assert.deepEqual(group.allGather(zeros([0, 2])).shape, [size, 0, 2]);
for (const length of [0, 1, 2, 3, 4, 5, 70001]) {
  const sums = group
    .allReduce(
      arange(length)
        .to("float32")
        .mul(rank + 1),
    )
    .dataSync();
  assert.deepEqual(
    sums,
    Float32Array.from({ length }, (_, i) => i * total),
  );
}

const whole = full([2, 2], rank + 1, { dtype: "float32" });
group.allReduce(whole.select(1, 0));
assert.deepEqual(whole.toArray(), [
  [total, rank + 1],
  [total, rank + 1],
]);
const state = group.broadcast({ weight: tensor([rank], { requiresGrad: true }), count: tensor(BigInt(rank)) });
assert.deepEqual([state.weight.item(), state.count.item()], [0, 0]);

// Only rank 0 uses the first result, and the other two look like constants, and like each other.
const step = compile((x) => {
  const unused = group.allReduce(x.clone());
  const [a, b] = [0, 1].map(() => group.allGather(tensor(rank + 1)).sum());
  return rank === 0 ? unused.add(a).add(b) : x.mul(size).add(a).add(b);
});
for (const x of [1, 2, 3]) assert.equal(step(tensor(x)).item(), x * size + 2 * total);
assert.throws(
  compile(() => group.barrier()),
  { code: "TRACE" },
);

if (size > 1) {
  const outOfStep =
    /out of step: rank 0 is in allReduce \(sum\) of float32\[1\], but rank 1 is in allReduce \(sum\) of float32\[2\]/;
  assert.throws(() => group.allReduce(zeros([rank + 1])), { code: "ARGUMENT", message: outOfStep });
  assert.throws(() => (rank ? group.barrier() : group.allGather(whole)), { message: /rank 1 is at a barrier/ });
}
assert.throws(() => group.allReduce(tensor(1n), { op: "avg" }), { code: "DTYPE" });
assert.throws(() => group.allReduce(whole, { op: "mean" }), { code: "ARGUMENT" });
assert.throws(() => group.allReduce([1]), { code: "ARGUMENT" });
assert.throws(() => group.broadcast(whole, size), { code: "INDEX" });

manualSeed(rank);
const drawn = randn([1200]);
const [memory, sentBefore] = [defaultDevice().memory().liveBytes, group.bytesSent];
const noise = group.allReduce(drawn).toArray();
assert.equal(defaultDevice().memory().liveBytes, memory);
assert.equal(group.bytesSent - sentBefore, (2 * 4800 * (size - 1)) / size);

const shard = (options, epoch = 0) => new DistributedSampler({ length: 10 }, group, options).indices(epoch);
const shards = {
  plain: shard({ shuffle: false }),
  dropped: shard({ dropLast: true }),
  next: shard({ dropLast: true }, 1),
};

group.dispose();
assert.throws(() => group.allReduce(whole), { code: "DISPOSED" });
assert.equal((await initProcessGroup()).allReduce(tensor(1)).item(), size);
report({ rank, size, noise, shards });
