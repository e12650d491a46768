import assert from "node:assert/strict";
import { test } from "node:test";
import * as lanewise from "lanewise";
import { KERNEL_BUILDS, testBackend } from "../../support/devices.js";

const { getRngState, manualSeed, rand, randint, randn, randperm, setRngState, tensor, zeros } = lanewise;

/** Philox4x32-10 as its paper gives it. */
function philox(counter, seed) {
  const word = (x) => BigInt.asUintN(32, x);
  let [x0, x1, x2, x3] = counter;
  for (let round = 0n; round < 10n; round++) {
    const [key0, key1] = [word(seed + round * 0x9e3779b9n), word((seed >> 32n) + round * 0xbb67ae85n)];
    const [product0, product2] = [x0 * 0xd2511f53n, x2 * 0xcd9e8d57n];
    [x0, x1, x2, x3] = [(product2 >> 32n) ^ x1 ^ key0, word(product2), (product0 >> 32n) ^ x3 ^ key1, word(product0)];
  }
  return [x0, x1, x2, x3];
}

/** Kolmogorov and Smirnov's test, at a significance of 0.001. */
function assertDistributed(samples, cumulative) {
  const sorted = samples.flatten().sort().values.double();
  const count = sorted.numel();
  const distance = cumulative(sorted)
    .sub(lanewise.linspace(0, 1, count))
    .abs()
    .max()
    .item();
  assert.ok(distance < 1.95 / Math.sqrt(count), `the distance is ${distance}`);
}

/** Each count is within four deviations of what its probability gives. */
function assertFrequencies(draws, probabilities) {
  const total = draws.numel();
  const counts = draws.flatten().long().bincount({ minlength: probabilities.length }).toArray();
  assert.equal(counts.length, probabilities.length);
  probabilities.forEach((p, i) => {
    assert.ok(Math.abs(counts[i] - total * p) <= 4 * Math.sqrt(total * p * (1 - p)), `${counts} for ${probabilities}`);
  });
}

test("the numbers are Philox's, on each build and at any thread count", () => {
  // The first known answer of the authors' library, Random123.
  assert.deepEqual(philox([0n, 0n, 0n, 0n], 0n), [0x6627e8d5n, 0xe169c58dn, 0xbc57ac4cn, 0x9b00dbd8n]);
  const seed = 0xfedcba9876543210n;
  const expected = (draw, i) => {
    const block = BigInt(4 * (i >> 4) + (i & 3));
    return Number(philox([block, 0n, BigInt(draw), 0n], seed)[(i >> 2) & 3] >> 8n) / 2 ** 24;
  };
  for (const kernels of KERNEL_BUILDS) {
    for (const threads of [1, 3]) {
      const { device } = testBackend({ kernels, threads });
      manualSeed(seed);
      [1, 2, 3, 4, 15, 17, 17001].forEach((count, draw) => {
        const numbers = rand([count], { device });
        assert.deepEqual(
          numbers.toArray(),
          Array.from({ length: count }, (_, i) => expected(draw, i)),
        );
        numbers.dispose();
      });
      device.dispose();
    }
  }
});

test("a seed or a saved state repeats the numbers", () => {
  manualSeed(1);
  const first = randn([5]).toArray();
  const state = getRngState();
  const second = randn([5]).toArray();
  assert.notDeepEqual(first, second);
  manualSeed(1);
  assert.deepEqual(randn([5]).toArray(), first);
  manualSeed(2);
  assert.notDeepEqual(randn([5]).toArray(), first);
  setRngState(state);
  assert.deepEqual(randn([5]).toArray(), second);
  assert.throws(() => setRngState(zeros([2])), { code: "ARGUMENT" });
});

test("uniform and normal numbers have their distributions", () => {
  manualSeed(3);
  const normal = (x) => x.div(Math.SQRT2).erf().add(1).div(2);
  for (const dtype of ["float32", "float64", "float16"]) {
    const blank = zeros([50, 201], { dtype });
    assertDistributed(lanewise.randLike(blank), (x) => x);
    assertDistributed(lanewise.randnLike(blank), normal);
    assertDistributed(blank.uniform_(-1, 3), (x) => x.add(1).div(4));
    assertDistributed(blank.t().normal_({ mean: 1, std: 2 }), (x) => normal(x.sub(1).div(2)));
  }
  const pairs = randn([20000, 2, 4]);
  assert.ok(Math.abs(pairs.prod(1).mean().item()) < 4 / Math.sqrt(80000), "neighbours are correlated");
});

test("16-bit uniform numbers never round up to 1", () => {
  for (const dtype of ["float16", "bfloat16"]) assert.ok(rand([50000], { dtype }).max().item() < 1);
});

test("integers, coin flips and permutations are fair", () => {
  manualSeed(4);
  assertFrequencies(randint(-2, 1, [9000]).add(2), [1 / 3, 1 / 3, 1 / 3]);
  assertFrequencies(randint(2, [9000], { dtype: "bool" }), [0.5, 0.5]);
  assertFrequencies(zeros([9000]).random_(4), [0.25, 0.25, 0.25, 0.25]);
  assertFrequencies(zeros([9000], { dtype: "uint8" }).bernoulli_(0.1), [0.9, 0.1]);
  assertFrequencies(lanewise.full([9000], 0.8).bernoulli(), [0.2, 0.8]);
  assert.deepEqual(tensor([0, 1]).bernoulli().toArray(), [0, 1]);
  assert.ok(
    randint(0, 2 ** 50, [20])
      .max()
      .item() >
      2 ** 45,
  );
  assert.throws(() => randint(0, 300, [1], { dtype: "uint8" }), { code: "DTYPE" });

  assert.ok(randperm(1000).sort().values.equal(lanewise.arange(1000)));
  assertFrequencies(lanewise.cat(Array.from({ length: 900 }, () => randperm(3).slice(0, 0, 1))), [1 / 3, 1 / 3, 1 / 3]);
});

test("multinomial follows its weights, with and without replacement", () => {
  manualSeed(5);
  const weights = tensor([0, 1, 0, 3, 4, 0]);
  const shares = [0, 1 / 8, 0, 3 / 8, 1 / 2, 0];
  assertFrequencies(weights.multinomial(9000, { replacement: true }), shares);
  const draws = weights.expand(9000, 6).multinomial(3);
  assertFrequencies(draws.select(1, 0), shares);
  assert.ok(
    draws
      .sort()
      .values.eq(tensor([1, 3, 4]))
      .all()
      .item(),
  );
  assert.throws(() => weights.multinomial(4), { code: "ARGUMENT", message: /cannot draw 4 .* 3 weights/ });
  for (const bad of [[0, 0], [1, -1], [1, Number.NaN], []]) {
    assert.throws(() => tensor(bad).multinomial(1), { code: "ARGUMENT" });
  }
});
