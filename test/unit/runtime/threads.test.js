// Workers, and what becomes of them and of their memory.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { createDevice, full, ones } from "lanewise";
import { loadOnnx } from "lanewise/onnx";
import { KernelInstance } from "../../../dist/wasm/instance.js";
import { testBackend } from "../../support/devices.js";
import { modelOf, node } from "../onnx/support.js";

/** The instances that devices take from now on, in order. */
function watchInstances(t) {
  const { mock } = t.mock.method(KernelInstance, "for");
  return () => mock.calls.map(({ result }) => result);
}

test("a device made soon after another's dispose takes its memory and workers, and starts empty", async (t) => {
  const instances = watchInstances(t);
  for (let round = 1; round <= 3; round++) {
    const device = await createDevice({ threads: 2 });
    assert.equal(device.memory().peakBytes, 0);
    const x = full([300, 300], round, { device });
    assert.equal(x.matmul(x).min().item(), 300 * round ** 2);
    device.dispose();
  }
  const [other, same, besideIt] = await Promise.all([3, 2, 2].map((threads) => createDevice({ threads })));
  const [first, ...later] = instances();
  assert.deepEqual(
    later.map((instance) => instance === first),
    [true, true, false, true, false],
  );
  for (const device of [other, same, besideIt]) device.dispose();
});

test("what is left of a disposed device cannot touch the memory that another has taken", async () => {
  const options = { threads: 2, maxMemory: 2 ** 28 };
  const old = await createDevice(options);
  const nodes = [node("MatMul", ["x", "x"], ["square"]), node("MatMul", ["square", "x"], ["y"])];
  const model = await loadOnnx(modelOf({ nodes, inputs: { x: ["float32", [1024, 1024]] } }), { device: old });
  const x = ones([1024, 1024], { device: old });
  const running = model.run({ x });
  while (old.memory().liveBytes < 3 * 2 ** 22) await new Promise(setImmediate);
  old.dispose();

  const device = await createDevice(options);
  const kept = [1, 2, 3, 4, 5, 6].map((element) => full([2 ** 20], element, { device }));
  const { liveBytes } = device.memory();
  await assert.rejects(running, { code: "DISPOSED" });
  model.dispose();
  x.dispose();
  assert.equal(device.memory().liveBytes, liveBytes);
  for (const [i, each] of kept.entries())
    assert.ok(
      each
        .eq(i + 1)
        .all()
        .item(),
    );
  device.dispose();
});

test("the workers end if no device takes them", async (t) => {
  const instances = watchInstances(t);
  const device = await createDevice({ threads: 2, maxMemory: 2 ** 27 });
  const started = new Promise((resolve) => process.once("worker", resolve));
  ones([300, 300], { device }).exp();
  const worker = await started;
  device.dispose();
  while (worker.threadId >= 0) await sleep(20);
  (await createDevice({ threads: 2, maxMemory: 2 ** 27 })).dispose();
  assert.notEqual(instances()[1], instances()[0]);
});

test("no more threads run than there are cores", async (t) => {
  let workers = 0;
  const count = () => workers++;
  process.on("worker", count);
  t.after(() => process.off("worker", count));
  const { device } = testBackend({ threads: 8, cores: 3 });
  const x = ones([300, 300], { device });
  assert.equal(x.matmul(x).min().item(), 300);
  await sleep(0);
  assert.equal(workers, 2);
  assert.match(device.info.notes.join(), /Only 3 of the 8 threads run/);
  device.dispose();
});
