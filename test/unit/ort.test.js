// test/transformers compares this API with onnxruntime-web's, call by call.
import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { defaultDevice } from "lanewise";
import { env, InferenceSession, Tensor } from "lanewise/ort";
import { deviceFor } from "../../dist/ort/env.js";
import { floats, modelOf, node } from "./onnx/support.js";

const MODEL = modelOf({
  inputs: { x: ["float32", ["n"]] },
  constants: { gain: floats([], [2]) },
  nodes: [node("Mul", ["x", "gain"], ["y"])],
  outputs: [["y", "float32", ["n"]]],
});

test("runs overlap, read their feeds at the call, and leave nothing on the device", async () => {
  const usage = () => [defaultDevice().memory().tensors, defaultDevice().memory().liveBytes];
  const before = usage();
  // Frameworks wrap their state in proxies.
  const session = new Proxy(await InferenceSession.create(MODEL), {});
  const x = new Proxy(new Tensor("float32", [1, 2]), {});
  const first = session.run({ x });
  x.data.fill(5);
  const results = await Promise.all([first, session.run({ x })]);
  await assert.rejects(session.run({ x, z: "text" }), {
    code: "ARGUMENT",
    message: /"text", in the input "z"/,
  });
  await session.release();
  assert.deepEqual(
    results.map(({ y }) => [...y.data]),
    [
      [2, 4],
      [10, 10],
    ],
  );
  assert.deepEqual(usage(), before);
  await assert.rejects(session.run({ x }), { code: "DISPOSED" });
});

test("numThreads chooses the device of later sessions", async () => {
  env.wasm.numThreads = 3;
  const device = await deviceFor();
  await InferenceSession.create(MODEL).then((session) => session.run({ x: new Tensor("float32", [1]) }));
  assert.equal(device.info.threads, 3);
  assert.ok(device.memory().peakBytes > 0);
  assert.equal((await deviceFor(1)).info.threads, 1);
  env.wasm.numThreads = 0;
  assert.equal(await deviceFor(), defaultDevice());
});

test("a tensor's clone has its data, and can be fed", async () => {
  const clone = structuredClone(new Tensor("float32", [1, 2], [2]));
  assert.deepEqual([clone.type, clone.dims, [...clone.data]], ["float32", [2], [1, 2]]);
  const session = await InferenceSession.create(
    modelOf({ inputs: { x: ["float32", [2]] }, nodes: [node("Neg", ["x"], ["y"])] }),
  );
  assert.deepEqual([...(await session.run({ x: clone })).y.data], [-1, -2]);
  await session.release();
});

test("with env.wasm.proxy a session runs in a worker, and gives the same arrays", async (t) => {
  env.wasm.proxy = true;
  t.after(() => delete env.wasm.proxy);
  const inputs = { half: ["float16", [2]], flag: ["bool", [2]], id: ["int64", [1]] };
  const nodes = [node("Neg", ["half"], ["a"]), node("Not", ["flag"], ["b"]), node("Neg", ["id"], ["c"])];
  const outputs = Object.values(inputs).map((type, i) => ["abc"[i], ...type]);
  const started = once(process, "worker");
  const session = new Proxy(await InferenceSession.create(modelOf({ inputs, nodes, outputs })), {});
  const [worker] = await started;
  const feeds = {
    half: new Tensor("float16", Uint16Array.of(0x3c00, 0xc100)),
    flag: new Tensor("bool", Uint8Array.of(2, 0)),
    id: new Tensor("int64", [2n ** 60n + 1n]),
  };
  const into = new Tensor("int64", [0]);
  const { a, b, c } = await session.run(feeds, { a: null, b: null, c: into });
  assert.deepEqual([a.type, ...new Uint16Array(a.data.buffer)], ["float16", 0xbc00, 0x4100]);
  assert.deepEqual([b.type, ...b.data], ["bool", 0, 1]);
  assert.deepEqual([c === into, ...into.data], [true, -(2n ** 60n) - 1n]);
  await assert.rejects(session.run({ ...feeds, id: new Tensor("int32", [1]) }), { code: "DTYPE" });
  await session.release();
  assert.equal(worker.threadId, -1);
  await assert.rejects(session.run(feeds), { code: "DISPOSED" });
});
