// Profiles and printed plans.
import assert from "node:assert/strict";
import { test } from "node:test";
import { compile, profile } from "lanewise";
import { loadOnnx } from "lanewise/onnx";
import { modelOf, node } from "../onnx/support.js";
import { device, wave } from "./support.js";

const [x, w] = [wave([4, 8]), wave([8, 16])];
const layer = (input) => input.matmul(w).relu().softmax(-1);
const totalsOf = (rows) => Object.fromEntries(rows.map(({ name, calls, bytes }) => [name, [calls, bytes]]));

test("a profile counts eager ops, and the nodes of a plan", () => {
  const eager = profile(() => [layer(x), layer(x)]);
  assert.equal(eager.result.length, 2);
  const [product, pass] = [4 * (32 + 128 + 64), 4 * (64 + 64)];
  assert.deepEqual(totalsOf(eager.ops), { matmul: [2, 2 * product], relu: [2, 2 * pass], softmax: [2, 2 * pass] });

  const compiled = compile(layer);
  const planned = profile(() => compiled(x));
  assert.deepEqual(totalsOf(planned.nodes), { "matmul+clamp": [1, product], softmax: [1, pass] });
  const { gflops, milliseconds } = planned.ops.find(({ name }) => name === "matmul");
  assert.equal(Math.round(gflops * milliseconds * 1e6), 2 * 4 * 8 * 16);
  assert.match(String(planned), /GFLOP\/s +node\n.*float32\[4, 16\]/);

  const { traceEvents } = JSON.parse(planned.toChromeTrace());
  assert.deepEqual(
    traceEvents.map(({ name, ph }) => `${ph} ${name}`),
    ["X matmul+clamp", "X softmax"],
  );
  assert.ok(traceEvents[0].ts + traceEvents[0].dur <= traceEvents[1].ts);
});

test("a plan prints as text and as Graphviz, with the order of its writes", () => {
  const state = wave([4, 8]);
  const run = compile((input) => [input.add(state), state.fill_(2)][0]);
  run(x);
  const lines = ["out0: float32[4, 8] = add(in0: float32[4, 8], w0: float32[4, 8])", "w0: float32[4, 8] = copy(2)"];
  assert.equal(String(run.plan), lines.join("\n"));
  for (const edge of ["in0 -> n0", "w0 -> n0", "n0 -> n1 [style=dashed]", "n0 -> out0"]) {
    assert.ok(run.plan.toDot().includes(edge), edge);
  }
});

test("names from a file stay text", async () => {
  const name = '"]; a -> b [label="\\N &lt;\u001b[2J\n';
  const nodes = [{ ...node("Neg", ["x"], ["y"]), name }];
  const model = await loadOnnx(modelOf({ nodes, inputs: { x: ["float32", [4, 8]] } }), { device });
  const report = profile(() => model.runSync({ x }));
  for (const text of [String(model.plan), model.plan.toDot(), String(report)]) assert.ok(!text.includes("\u001b"));
  const outsideStrings = model.plan.toDot().replace(/"(?:[^"\\\n]|\\["\\n])*"/g, "");
  assert.doesNotMatch(outsideStrings, /a -> b|"/);
  assert.doesNotMatch(model.plan.toDot(), /&lt;/);
});
