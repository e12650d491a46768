// The device itself: how it is made, what it does with memory and with the queue, and how it fails.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { compile, defaultDevice, empty, eye, ones, profile, scope, tensor, zeros } from "lanewise";
import { loadOnnx } from "lanewise/onnx";
import { createGpuDevice } from "lanewise/webgpu";
import { HEAP_SLACK, heapAtRest } from "../support/heap.js";
import { floats, integer, modelOf, node } from "../unit/onnx/support.js";
import { gpu, sharedDevice, testDevice } from "./support.js";

const { device, counted } = await sharedDevice();
const of = (elements, dtype) => tensor(elements, { dtype, device });

async function deviceFor(t, options) {
  const made = await testDevice(options);
  t.after(() => made.device.dispose());
  return made;
}

test("a missing or software adapter is refused, with the cause", async () => {
  await assert.rejects(createGpuDevice(), { code: "DEVICE", message: /no WebGPU.*webgpu package/ });
  await assert.rejects(createGpuDevice({ gpu: { requestAdapter: async () => null } }), {
    code: "DEVICE",
    message: /no adapter/,
  });
  await assert.rejects(createGpuDevice({ gpu }), { code: "DEVICE", message: /llvmpipe.*software.*allowSoftware/ });
  for (const options of [{ gpu: {} }, { gpu, maxMemory: 1 }, { gpu, allowSoftware: 1 }, { gpu, threads: 1 }]) {
    await assert.rejects(createGpuDevice(options), { code: "ARGUMENT" });
  }
  const allowed = await createGpuDevice({ gpu, allowSoftware: true });
  assert.match(allowed.info.adapter, /llvmpipe/);
  assert.equal(await tensor([1, 2], { device: allowed }).sum().itemAsync(), 3);
  allowed.dispose();
});

test("synchronous reads name their async form", () => {
  for (const x of [of([1]), zeros([1], { device })]) {
    assert.throws(() => x.item(), { code: "DEVICE", message: /itemAsync/ });
    assert.throws(() => x.to(defaultDevice()), { code: "DEVICE", message: /toAsync/ });
  }
});

test("work waits for a read and shares its submit, or goes by itself once the task has ended", async () => {
  const work = () =>
    scope(() =>
      of([1, 2])
        .add(1)
        .mul(of([3, 4])),
    );
  await work().data();
  const both = async () =>
    assert.deepEqual(await Promise.all([work().toArrayAsync(), work().toArrayAsync()]), [
      [6, 12],
      [6, 12],
    ]);
  const { submits, reads } = await counted(both);
  assert.deepEqual({ submits, reads }, { submits: 1, reads: 1 });
  let dispatches = (await counted(() => void work())).dispatches;
  assert.equal(dispatches, 0);
  for (let waits = 0; dispatches === 0 && waits < 500; waits++) ({ dispatches } = await counted(() => sleep(10)));
  assert.equal(dispatches, 2);
});

test("the host's writes keep their place among the queued work, at any byte", async () => {
  const x = of([1, 2, 3, 4, 5, 6, 7], "uint8");
  const before = x.clone();
  const given = Uint8Array.of(9, 9, 9, 9, 9);
  x.narrow(0, 1, 5).copy_(given);
  given.fill(0);
  const wide = of([1, 2]);
  const doubled = wide.mul(2);
  wide.copy_(Float32Array.of(5, 6));
  const reads = [before, x, x.narrow(0, 5, 2), doubled, wide].map((each) => each.toArrayAsync());
  assert.deepEqual(await Promise.all(reads), [
    [1, 2, 3, 4, 5, 6, 7],
    [1, 9, 9, 9, 9, 9, 7],
    [9, 7],
    [2, 4],
    [5, 6],
  ]);
});

test("more dispatches than one submit holds, and more workgroups than one dimension", async () => {
  const x = of([0]);
  // The second read finds every buffer and shader that it needs.
  await x.add_(1).data();
  await x.data();
  // Nothing is read, and no timer gets a turn, yet the GPU is given the work.
  const { dispatches } = await counted(async () => {
    for (let i = 0; i < 2500; i++) x.add_(1);
    await Promise.resolve();
  });
  assert.ok(dispatches >= 2500);
  assert.equal(await x.itemAsync(), 2501);
  const count = 65536 * 64 + 1;
  assert.equal(await scope(() => ones([count], { device }).sum()).itemAsync(), count);
});

test("a compiled function takes slices, and the same tensor twice", async () => {
  const fn = compile((a, b) => a.matmul(b).add(a));
  const rows = of(Array.from({ length: 18 }, (_, i) => i));
  for (const start of [0, 1, 2, 0]) {
    const a = rows.narrow(0, start, 16).reshape([4, 4]);
    const onCpu = await a.toAsync(defaultDevice());
    assert.deepEqual(await fn(a, a).data(), onCpu.matmul(onCpu).add(onCpu).dataSync());
  }
});

test("an index out of range rejects every read that depends on it, and no other", async () => {
  const table = of([1, 2, 3]);
  const wrong = table.indexSelect(0, of([0n, 2n ** 32n + 1n], "int64"));
  const [derived, innocent] = [wrong.sum(), table.sum()];
  const error = { code: "INDEX", message: /indexSelect: index 4294967297 is out of range for size 3/ };
  await assert.rejects(derived.data(), error);
  await assert.rejects(wrong.data(), error);
  await assert.rejects(wrong.mul(2).data(), error);
  assert.equal(await innocent.itemAsync(), 6);
  assert.deepEqual(await wrong.fill_(7).toArrayAsync(), [7, 7]);

  const pick = compile((indices) => table.gather(0, indices).neg());
  await assert.rejects(pick(of([-1], "int32")).data(), { code: "INDEX", message: /index -1/ });
  assert.equal(await pick(of([2], "int32")).itemAsync(), -3);
  await assert.rejects(of([4], "int32").remainder(0).data(), { code: "ARGUMENT", message: /division of 4 by zero/ });
});

test("an op with no shader is refused in eager code, and runs on the CPU in a plan that says so", async () => {
  const matrix = eye(2, { device }).mul(3);
  assert.throws(() => matrix.det(), { code: "UNSUPPORTED", message: /det: the GPU has no shader/ });
  assert.throws(() => matrix.double().sum(), { code: "UNSUPPORTED", message: /sum.*float64/ });
  const fn = compile((x) => x.neg().det().double().sum().float().add(1));
  assert.equal(await fn(matrix).itemAsync(), 10);
  assert.deepEqual(
    fn.plan.ops.filter((op) => op.includes("on the CPU")),
    ["det (on the CPU)", "sum (on the CPU)"],
  );
  assert.match(String(profile(() => fn(matrix))), /det \(on the CPU\)/);
  await assert.rejects(compile((x) => x.inverse().neg())(zeros([2, 2], { device })).data(), /singular/);
});

test("a model's plan shows the operators that size their results on the CPU", async () => {
  const nodes = [
    node("Neg", ["x"], ["scores"]),
    node("NonMaxSuppression", ["boxes", "scores", "most"], ["kept"]),
    node("Unique", ["kept"], ["distinct"]),
    node("NonZero", ["distinct"], ["places"]),
    node("Neg", ["places"], ["y"]),
  ];
  // The boxes lie apart, so all are kept.
  const indices = [...Array(40).keys()];
  const constants = {
    boxes: floats(
      [1, 40, 4],
      indices.flatMap((i) => [i, 0, i + 1, 1]),
    ),
    most: integer(40),
  };
  const model = await loadOnnx(modelOf({ nodes, constants, inputs: { x: ["float32", [1, 1, 40]] } }), { device });
  const { y } = await model.run({ x: of([[indices]]) });
  assert.deepEqual(await y.toArrayAsync(), [indices.slice(1).map((i) => -i)]);
  const onCpu = ["NonMaxSuppression", "Unique", "NonZero"].map((name) => `${name} (on the CPU)`);
  assert.deepEqual(model.plan.ops, ["neg", ...onCpu, "neg"]);
  assert.match(String(model.plan), /t3: int64\[1, 39\] = NonZero \(on the CPU\)\(t2: int64\[40\]\)/);
  model.dispose();
});

test("a tensor past the binding limit is refused", () => {
  const error = { code: "LIMIT", message: /134217732 bytes is past this GPU's binding limit of 134217728/ };
  assert.throws(() => zeros([2 ** 25 + 1], { device }), error);
  assert.throws(
    () =>
      compile((x) =>
        x
          .expand([2 ** 25 + 1])
          .neg()
          .sum(),
      )(of([1])),
    error,
  );
});

test("past maxMemory is an error, and the device goes on", async (t) => {
  const { device: small } = await deviceFor(t, { maxMemory: 2 ** 20 });
  const held = ones([2 ** 17], { device: small });
  assert.throws(() => ones([3 * 2 ** 16], { device: small }), { code: "OUT_OF_MEMORY", message: /maxMemory/ });
  held.dispose();
  assert.equal(
    await ones([3 * 2 ** 16], { device: small })
      .sum()
      .itemAsync(),
    3 * 2 ** 16,
  );
  assert.ok(small.memory().reservedBytes <= 2 ** 20);
});

test("a buffer that the GPU has no room for fails what depends on it, and nothing else", async (t) => {
  const { device: own, raw } = await deviceFor(t);
  const x = tensor([1, 2], { device: own });
  // As a full GPU does, this gives an invalid buffer, and says so only through the error scope.
  const [createBuffer, popErrorScope] = [raw.createBuffer, raw.popErrorScope];
  raw.createBuffer = ({ size }) => {
    raw.pushErrorScope("validation");
    const invalid = createBuffer({ size, usage: 0 });
    const error = popErrorScope.call(raw);
    raw.popErrorScope = () => popErrorScope.call(raw).then(() => error);
    return invalid;
  };
  const failed = empty([4096], { device: own }).fill_(1);
  Object.assign(raw, { createBuffer, popErrorScope });
  const [derived, innocent] = [failed.sum(), x.sum()];
  await assert.rejects(derived.data(), { code: "OUT_OF_MEMORY", message: /no room for 16384 more bytes/ });
  assert.equal(await innocent.itemAsync(), 3);
  failed.dispose();
  assert.equal(await ones([4096], { device: own }).sum().itemAsync(), 4096);
});

test("a lost device rejects the reads that wait, and refuses further work", async (t) => {
  for (const isSubmitted of [false, true]) {
    const { device: own, raw } = await deviceFor(t);
    const x = tensor([1, 2], { device: own });
    await x.neg().data();
    const waiting = x.neg().data();
    if (isSubmitted) await Promise.resolve();
    raw.destroy();
    const error = { code: "DEVICE", message: /device was lost/ };
    await assert.rejects(waiting, error);
    await raw.lost;
    assert.throws(() => x.neg(), error);
    await assert.rejects(x.data(), error);
  }
});

test("disposing of the device rejects the reads that wait", async () => {
  const { device: own } = await testDevice();
  const x = tensor([1, 2], { device: own });
  const waiting = x.neg().data();
  own.dispose();
  await assert.rejects(waiting, { code: "DISPOSED" });
  assert.throws(() => x.neg(), { code: "DISPOSED" });
  x.dispose();
});

test("1,000 runs leave memory flat", async () => {
  const weight = ones([8, 8], { device });
  const fn = compile((x) => x.matmul(weight).softmax(-1).sum());
  const runs = async (count) => {
    for (let i = 0; i < count; i++) {
      const [read] = scope(() => [
        fn(tensor(new Float32Array(8 * (1 + (i % 5))), { device }).reshape([-1, 8]))
          .neg()
          .itemAsync(),
      ]);
      assert.equal(await read, -1 - (i % 5));
    }
    return { heap: await heapAtRest(), ...device.memory() };
  };
  const before = await runs(100);
  let after;
  const { buffers, pipelines } = await counted(async () => {
    after = await runs(1000);
  });
  assert.deepEqual({ buffers, pipelines }, { buffers: 0, pipelines: 0 });
  assert.ok(after.liveBytes <= before.liveBytes && after.reservedBytes <= before.reservedBytes);
  assert.ok(after.heap - before.heap < HEAP_SLACK, `the heap grew by ${after.heap - before.heap} bytes`);
});
