// test/transformers compares this API with onnxruntime-web's, call by call.
import assert from "node:assert/strict";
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
