import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { compile, createDevice, manualSeed, ones, randint, randn, scope, tensor } from "lanewise";
import * as nn from "lanewise/nn";
import { Adam } from "lanewise/optim";
import { backendOf } from "../../../dist/core/device.js";
import { Storage } from "../../../dist/core/storage.js";
import { KERNEL_BUILDS, testBackend } from "../../support/devices.js";

/** Losses and weights after two steps of a net that has most kinds of kernel, each large enough to be shared out. */
function trainOn(device) {
  manualSeed(1);
  const on = { device };
  const net = new nn.Sequential(
    new nn.Conv2d(3, 32, 3, { padding: 1, ...on }),
    new nn.BatchNorm2d(32, on),
    new nn.SiLU(),
    new nn.Conv2d(32, 32, 3, { padding: 1, ...on }),
    new nn.Conv2d(32, 32, 3, { padding: 1, groups: 32, ...on }),
    new nn.MaxPool2d(2),
    new nn.Flatten(),
    new nn.LayerNorm(4608, on),
    new nn.Dropout(0.2),
    new nn.Linear(4608, 10, on),
  );
  const optimizer = new Adam(net.parameters());
  const step = (x, y) => {
    optimizer.zeroGrad();
    const loss = nn.crossEntropy(net.forward(x), y);
    loss.backward();
    optimizer.step();
    return loss;
  };
  return scope(() => {
    const batch = [randn([8, 3, 24, 24], on), randint(0, 10, [8], on)];
    return [step(...batch), compile(step)(...batch), ...Object.values(net.stateDict())].map((x) => x.dataSync());
  });
}

for (const kernels of KERNEL_BUILDS) {
  test(`${kernels}: training is bit-identical on 1, 2 and 3 threads`, async () => {
    const results = [];
    for (const threads of [1, 2, 3]) {
      const { device } = testBackend({ kernels, threads });
      assert.equal(device.info.threads, threads);
      // Workers start at the first large op, and need a moment.
      ones([512, 512], { device }).exp();
      await new Promise((resolve) => setTimeout(resolve, threads > 1 ? 150 : 0));
      results.push(trainOn(device));
      device.dispose();
    }
    assert.deepEqual(results[1], results[0]);
    assert.deepEqual(results[2], results[0]);
  });

  test(`${kernels}: kernels give the same above 2 GiB`, async () => {
    const [low, high] = await Promise.all([0, 1].map(() => createDevice({ kernels, threads: 1 })));
    // A tensor would be filled, which takes 2 GiB of real memory.
    const backend = backendOf("test", high);
    backend.write(new Storage(backend, 2 ** 31), 0, Uint8Array.of(1));
    assert.ok(high.memory().liveBytes > 2 ** 31);
    assert.deepEqual(trainOn(high), trainOn(low));
    for (const device of [low, high]) device.dispose();
  });
}

test("running out of memory is an error that leaks nothing, eagerly and in a plan", async () => {
  const device = await createDevice({ threads: 1, maxMemory: 8 * 2 ** 20 });
  const outer = (x) => x.matmul(x.t()).softmax(-1).sum();
  const [small, large] = [4, 2000].map((rows) => ones([rows, 2], { device }));
  for (const run of [(x) => scope(() => outer(x)), compile(outer)]) {
    const { liveBytes } = device.memory();
    assert.throws(() => run(large), { code: "OUT_OF_MEMORY", message: /cannot allocate \d+.* limit of 8.0 MiB/ });
    assert.equal(device.memory().liveBytes, liveBytes);
    assert.equal(run(small).item(), 4);
  }
  device.dispose();
});

test("tensors move between devices, and say so when theirs is gone", async () => {
  const [a, b] = await Promise.all([createDevice(), createDevice()]);
  const x = tensor([1, 2], { device: a });
  const y = x.to(b);
  assert.throws(() => x.add(y), { code: "DEVICE" });
  a.dispose();
  assert.throws(() => x.neg(), { code: "DISPOSED", message: /device was disposed/ });
  assert.deepEqual(y.toArray(), [1, 2]);
  b.dispose();
});

test("a tensor keeps its device alive", async () => {
  const x = ones([600, 600], { device: await createDevice({ threads: 2 }) });
  x.exp().dispose();
  gc();
  await new Promise((resolve) => setTimeout(resolve, 20));
  assert.equal(x.matmul(x).max().item(), 600);
  x.device.dispose();
});

test("workers never keep a process alive", () => {
  const program = `
    import { init, ones } from "lanewise";
    const { info } = await init({ threads: 3 });
    const x = ones([300, 300]);
    x.matmul(x);
    setTimeout(() => console.log(info.threads, x.matmul(x).max().item()), 100);`;
  const printed = execFileSync(process.execPath, ["--input-type=module", "--eval", program], { timeout: 120_000 });
  assert.equal(String(printed), "3 300\n");
});

test("a read copies straight from the device's memory, into an array that is the caller's own", async (t) => {
  for (const threads of [1, 2]) {
    const backend = testBackend({ threads });
    const fillsAnArray = t.mock.method(backend, "read");
    const x = tensor([1, 2, 3, 4, 5, 6], { shape: [3, 2], device: backend.device });
    const [rows, columns] = [x.narrow(0, 1, 2).dataSync(), x.transpose(0, 1).data()];
    x.add_(10);
    assert.deepEqual([rows, await columns], [Float32Array.of(3, 4, 5, 6), Float32Array.of(1, 3, 5, 2, 4, 6)]);
    assert.ok(rows.buffer instanceof ArrayBuffer && rows.buffer.byteLength === 16);
    assert.equal(fillsAnArray.mock.callCount(), 0);
    backend.dispose();
  }
});
