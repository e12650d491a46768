// What the layers above a backend must not assume: that it reads at once, faults at once, or runs every fused node.
import assert from "node:assert/strict";
import { test } from "node:test";
import { compile, defaultDevice, scope, tensor } from "../../../dist/index.js";
import { AsyncBackend } from "../../support/async-device.js";

const ROWS = [
  [1, 2],
  [3, 4],
];

test("the async reads work on any device", async () => {
  for (const device of [defaultDevice(), new AsyncBackend().device]) {
    const x = tensor(ROWS, { device });
    assert.deepEqual(await x.t().data(), Float32Array.of(1, 3, 2, 4));
    assert.deepEqual(await x.half().data(new Float32Array(4)), Float32Array.of(1, 2, 3, 4));
    assert.deepEqual(await x.toArrayAsync(), ROWS);
    assert.equal(await x.sum().itemAsync(), 10);
    assert.equal(await x.gt(0).all().itemAsync(), true);
    await assert.rejects(x.itemAsync(), { code: "SHAPE" });
    const moved = await x.t().toAsync({ device: defaultDevice(), dtype: "int32" });
    assert.deepEqual(moved.dataSync(), Int32Array.of(1, 3, 2, 4));
  }
});

test("an async read takes the elements as they are at the call", async () => {
  const { device } = new AsyncBackend();
  const x = tensor([1, 2], { device });
  const before = x.data();
  const [ofDisposed] = scope(() => [x.mul(2).toArrayAsync()]);
  x.zero_();
  assert.deepEqual(await before, Float32Array.of(1, 2));
  assert.deepEqual(await ofDisposed, [2, 4]);
});

test("a synchronous read names its async form, and printing is no error", () => {
  const x = tensor([1], { device: new AsyncBackend().device });
  assert.throws(() => x.dataSync(), { code: "DEVICE", message: /await data\(\)/ });
  assert.throws(() => x.item(), { code: "DEVICE", message: /await itemAsync\(\)/ });
  assert.throws(() => x.toArray(), { code: "DEVICE", message: /await toArrayAsync\(\)/ });
  assert.throws(() => x.to(defaultDevice()), { code: "DEVICE", message: /await toAsync\(\)/ });
  assert.throws(() => x.nonzero(), { code: "UNSUPPORTED", message: /^nonzero: .*toAsync/ });
  assert.match(`${x}`, /toArrayAsync.*shape: \[1\]/);
});

test("a fault that comes late rejects the read", async () => {
  const { device } = new AsyncBackend();
  const picked = tensor([1, 2], { device }).indexSelect(0, tensor([5], { device, dtype: "int64" }));
  await assert.rejects(picked.data(), { code: "INDEX" });
});

test("a device can refuse an op that has a host form", () => {
  const { device } = new AsyncBackend({ refuses: (op) => op.host !== undefined });
  const integers = tensor(ROWS, { device, dtype: "int32" });
  assert.throws(() => integers.matmul(integers.t()), /not supported/);
});

test("only the chains and epilogues that a device supports are made", async () => {
  const opsWith = async (refuses) => {
    const x = tensor(ROWS, { device: new AsyncBackend({ refuses }).device });
    const fn = compile((a) => a.matmul(a).add(a).relu().neg().abs());
    assert.deepEqual(await fn(x).data(), Float32Array.of(8, 12, 18, 26));
    return fn.plan.ops;
  };
  assert.deepEqual(await opsWith(() => false), ["matmul", "chain"]);
  assert.deepEqual(await opsWith((op) => op.name === "chain"), ["matmul", "neg", "abs"]);
  const isFused = (op, inputs, attrs) => op.name === "chain" || inputs[4] !== undefined || attrs?.activation;
  assert.deepEqual(await opsWith(isFused), ["matmul", "add", "relu", "neg", "abs"]);
});
