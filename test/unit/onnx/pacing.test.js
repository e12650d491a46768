// Loading and running give the event loop its turns. The clock here moves on each time that it is read.
import assert from "node:assert/strict";
import { test } from "node:test";
import { arange, scope, tensor } from "lanewise";
import { encodeSafetensors, loadSafetensors } from "lanewise/io";
import { loadOnnx } from "lanewise/onnx";
import { testBackend } from "../../support/devices.js";
import { floats, modelOf, node } from "./support.js";

/** It never goes back, since all runs share one slice. */
let clock = 1e6;

function quickenClock(t, step = 1) {
  t.mock.method(performance, "now", () => (clock += step));
}

/** Calls `onTurn` at each turn of the event loop until `work` has settled, and gives their count with its result. */
async function withTurns(work, onTurn = () => {}) {
  let turns = 0;
  let timer = setImmediate(function count() {
    onTurn(++turns);
    timer = setImmediate(count);
  });
  try {
    return { result: await work, turns };
  } finally {
    clearImmediate(timer);
  }
}

const SIZE = 1024;
const oneProduct = { nodes: [node("MatMul", ["x", "w"], ["y"])], inputs: { x: ["float32"], w: ["float32"] } };

for (const threads of [1, 3]) {
  test(`a run on ${threads} threads pauses inside one node, and other runs may come between`, async (t) => {
    const { device } = testBackend({ threads });
    t.after(() => device.dispose());
    const model = await loadOnnx(modelOf(oneProduct), { device });
    const ramp = arange(SIZE, { device, dtype: "float32" });
    // Row i of x is all i % 7, and column j of w all j % 5.
    const x = ramp.remainder(7).unsqueeze(1).expand([SIZE, SIZE]).contiguous();
    const w = ramp.remainder(5).expand([SIZE, SIZE]).contiguous();
    const expected = Float32Array.from({ length: SIZE ** 2 }, (_, i) => ((i >> 10) % 7) * ((i % SIZE) % 5) * SIZE);
    const small = tensor([[3]], { device });
    model.runSync({ x, w }).y.dispose();

    quickenClock(t, 4);
    const interrupt = () => scope(() => assert.equal(model.runSync({ x: small, w: small }).y.item(), 9));
    const { result, turns } = await withTurns(model.run({ x, w }), interrupt);
    assert.ok(turns > 3, `${turns} turns`);
    assert.deepEqual(await result.y.data(), expected);
  });
}

const LAYERS = 200;
const longChain = modelOf({
  nodes: Array.from({ length: LAYERS }, (_, i) => node("Add", [`x${i}`, "one"], [`x${i + 1}`])),
  inputs: { x0: ["float32", [1]] },
  outputs: [`x${LAYERS}`],
  constants: { one: floats([1], [1]) },
});

test("loading a long graph from memory gives turns", async (t) => {
  quickenClock(t);
  const { result: model, turns } = await withTurns(loadOnnx(longChain));
  assert.ok(turns >= LAYERS / 10, `${turns} turns`);
  assert.equal(model.runSync({ x0: tensor([0]) })[`x${LAYERS}`].item(), LAYERS);
});

test("a load that is cancelled at any of its turns leaves nothing behind", async (t) => {
  quickenClock(t);
  const { device } = testBackend();
  const constants = Object.fromEntries([0, 1, 2].map((i) => [`w${i}`, floats([64], Array(64).fill(i))]));
  const nodes = Array.from({ length: 60 }, (_, i) => node("Add", [`x${i}`, `w${i % 3}`], [`x${i + 1}`]));
  const file = modelOf({ nodes, inputs: { x0: ["float32", [64]] }, outputs: ["x60"], constants });
  for (const last of [1, 2, 3, 4, 5, 6]) {
    const stop = new AbortController();
    const loading = withTurns(loadOnnx(file, { device, signal: stop.signal }), (turn) => turn === last && stop.abort());
    await assert.rejects(loading, { name: "AbortError" });
    assert.equal(device.memory().liveBytes, 0);
  }
});

test("reading many tensors from memory gives turns", async (t) => {
  const bytes = encodeSafetensors(Object.fromEntries(Array.from({ length: 80 }, (_, i) => [`t${i}`, tensor([i])])));
  quickenClock(t);
  assert.ok((await withTurns(loadSafetensors(bytes))).turns >= 8);
});
