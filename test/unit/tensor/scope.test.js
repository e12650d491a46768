import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate } from "node:timers/promises";
import { defaultDevice, keep, ones, scope, tensor } from "lanewise";
import "../../support/devices.js";

const live = () => ["tensors", "liveBytes"].map((key) => defaultDevice().memory()[key]);

test("a scope frees all but what it returns or keeps", () => {
  const made = [];
  const make = () => made[made.push(ones([2])) - 1];
  scope(() => {
    scope(() => {
      const [, returned, kept] = [make(), make(), make()];
      keep(kept);
      return { list: [returned] };
    });
    assert.deepEqual(
      made.map((x) => x.isDisposed),
      [true, false, false],
    );
  });
  assert.deepEqual(
    made.map((x) => x.isDisposed),
    [true, true, false],
  );
  assert.throws(() => made[0].add(1), { code: "DISPOSED", message: /return it or keep\(\) it/ });
  made[2].dispose();
});

test("a scope frees its tensors when it throws, and refuses async work", () => {
  const before = live();
  assert.throws(() => scope(() => ones([2]).add(ones([3]))), { code: "SHAPE" });
  assert.throws(() => scope(async () => ones([2])), { code: "ARGUMENT" });
  assert.throws(() => scope(() => Promise.resolve(ones([2]))), { code: "ARGUMENT" });
  assert.deepEqual(live(), before);
});

test("a view, or a saved value, keeps its memory after the tensor is disposed", () => {
  const before = live();
  const w = tensor([1, 1], { requiresGrad: true });
  const [view, loss] = scope(() => [tensor([1, 2, 3]).narrow(0, 1, 2), tensor([5, 6]).mul(w).sum()]);
  loss.backward();
  assert.deepEqual([...view.toArray(), ...w.grad.toArray()], [2, 3, 5, 6]);
  for (const x of [w, view, loss, loss]) x.dispose();
  assert.deepEqual(live(), before);
});

test("a chain of 50,000 ops is differentiated, or dropped, without recursion", () => {
  const before = live();
  for (const differentiates of [true, false]) {
    scope(() => {
      const x = tensor(0, { requiresGrad: true });
      let y = x;
      for (let i = 0; i < 50_000; i++) y = y.reshape([]);
      if (!differentiates) return;
      y.backward();
      assert.equal(x.grad.item(), 1);
    });
  }
  assert.deepEqual(live(), before);
});

test("a forgotten tensor is freed after garbage collection", async () => {
  const before = live();
  ones([1000]);
  assert.notDeepEqual(live(), before);
  for (let round = 0; round < 100 && live()[0] > before[0]; round++) {
    await setImmediate();
    globalThis.gc();
  }
  assert.deepEqual(live(), before);
});
