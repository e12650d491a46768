// What is planned, and when. Each test counts the plans that the device compiles, so it fails if a cache is switched off.
import assert from "node:assert/strict";
import { test } from "node:test";
import { profile, scope, tensor } from "lanewise";
import { loadOnnx } from "lanewise/onnx";
import { MOST_PLAN_BYTES } from "../../../dist/onnx/planner.js";
import { AsyncBackend } from "../../support/async-device.js";
import { testBackend } from "../../support/devices.js";
import { assertNear, floats, graphOf, integer, integers, modelOf, node } from "./support.js";

const WIDTH = 64;
const range = (count) => [...Array(count).keys()];
const filled = (shape, element) => floats(shape, Array(shape.reduce((a, b) => a * b, 1)).fill(element));
const bodyOf = (inputs, outputs, nodes) =>
  graphOf({ inputs: Object.fromEntries(inputs.map((name) => [name])), outputs, nodes });

/** Large enough to begin a segment. Multiplying by it multiplies by `factor`. */
const diagonal = (factor) =>
  floats(
    [WIDTH, WIDTH],
    range(WIDTH * WIDTH).map((i) => (i % (WIDTH + 1) === 0 ? factor : 0)),
  );

/** `run` gives the outputs as arrays, and sets `counts` to the plans that it compiled and the nodes that ran outside one. */
async function open(t, graph) {
  const backend = testBackend();
  const { device } = backend;
  const model = await loadOnnx(modelOf(graph), { device });
  t.after(() => {
    model.dispose();
    assert.equal(device.memory().liveBytes, 0, "the model leaked");
  });
  const counts = {};
  for (const method of ["compile", "run"]) {
    const original = backend[method].bind(backend);
    backend[method] = (argument) => {
      counts[method]++;
      return original(argument);
    };
  }
  const run = (given) =>
    scope(() => {
      const feeds = Object.entries(given).map(([name, [dtype, shape, data]]) => [
        name,
        tensor(data, { dtype, shape, device }),
      ]);
      Object.assign(counts, { compile: 0, run: 0 });
      const results = Object.entries(model.runSync(Object.fromEntries(feeds)));
      return Object.fromEntries(results.map(([name, result]) => [name, result.toArray()]));
    });
  return { model, device, counts, run };
}

/** Layer i computes relu((i + 2) x + 1), and its `extra` nodes may go between the sum and the relu. */
function layers(count, extra = (i) => [node("Identity", [`s${i}`], [`e${i}`])]) {
  const nodes = range(count).flatMap((i) => [
    node("MatMul", [`h${i}`, `w${i}`], [`p${i}`], {}, { name: `product ${i}` }),
    node("Add", [`p${i}`, `b${i}`], [`s${i}`]),
    ...extra(i),
    node("Relu", [`e${i}`], [`h${i + 1}`]),
  ]);
  const constants = range(count).flatMap((i) => [
    [`w${i}`, diagonal(i + 2)],
    [`b${i}`, filled([WIDTH], 1)],
  ]);
  const inputs = { h0: ["float32", ["rows", WIDTH]] };
  return { nodes, constants: Object.fromEntries(constants), inputs, outputs: [`h${count}`] };
}

test("layers that repeat share one plan, each on its own weights and under its own name", async (t) => {
  const { model, device, counts, run } = await open(t, layers(4));
  // The last layer gives the model's result, so it is no twin.
  for (const [rows, plans] of [
    [1, 2],
    [3, 2],
    [1, 0],
    [3, 0],
  ]) {
    assert.deepEqual(run({ h0: filled([rows, WIDTH], 1) }).h4.flat(), Array(rows * WIDTH).fill(206));
    assert.equal(counts.compile, plans);
  }
  assert.deepEqual(model.plan.ops, Array(4).fill("matmul"));
  assert.match(
    String(model.plan),
    /^t0: .*\(in0.*"product 0"\nt1: .*\(t0.*"product 1"\n.*"product 2"\nout0: .*"product 3"$/,
  );
  assert.equal(model.plan.liveBytes, 2 * 3 * WIDTH * 4);
  const { nodes } = scope(() => profile(() => void model.runSync({ h0: tensor([Array(WIDTH).fill(1)], { device }) })));
  assert.deepEqual(
    nodes.map(({ detail }) => detail.match(/product \d/)[0]).sort(),
    range(4).map((i) => `product ${i}`),
  );
});

test("layers that differ in an attribute or a setting are no twins", async (t) => {
  const slopes = [0.5, 0.25, 0.125];
  const leaky = (i) => [
    node("LeakyRelu", [`s${i}`], [`l${i}`], { alpha: { float: slopes[i] } }),
    node("Neg", [`l${i}`], [`e${i}`]),
  ];
  const scaled = (i) => [node("Mul", [`s${i}`, `k${i}`], [`e${i}`])];
  const withLeaks = layers(3, leaky);
  for (const i of [1, 2]) withLeaks.constants[`w${i}`] = diagonal(-8);
  assert.equal((await open(t, withLeaks)).run({ h0: filled([1, WIDTH], -8.5) }).h3[0][0], 15.625);
  const withFactors = layers(3, scaled);
  for (const i of range(3)) withFactors.constants[`k${i}`] = floats([], [slopes[i]]);
  assert.equal((await open(t, withFactors)).run({ h0: filled([1, WIDTH], 1) }).h3[0][0], 0.8125);
});

test("a fault in a twin names that twin's node", async (t) => {
  const picking = (i) => [node("GatherElements", [`s${i}`, `at${i}`], [`e${i}`], { axis: 1 }, { name: `pick ${i}` })];
  const graph = layers(4, picking);
  for (const i of range(4)) graph.constants[`at${i}`] = ["int64", [1, WIDTH], Array(WIDTH).fill(i === 2 ? WIDTH : 0)];
  const { run } = await open(t, graph);
  assert.throws(() => run({ h0: filled([1, WIDTH], 1) }), { code: "INDEX", message: /node "pick 2"/ });
});

test("a new length plans only what sees it", async (t) => {
  const graph = layers(3);
  graph.nodes.splice(4, 0, node("Concat", ["past", "h1"], ["present"], { axis: 0 }));
  graph.inputs.past = ["float32", ["length", WIDTH]];
  graph.outputs.push("present");
  const { counts, run } = await open(t, graph);
  for (const [length, plans] of [
    [1, 3],
    [2, 1],
    [3, 1],
    [2, 0],
  ]) {
    const { h3, present } = run({ h0: filled([1, WIDTH], 1), past: filled([length, WIDTH], 7) });
    assert.deepEqual([h3[0][0], present.map(([first]) => first)], [41, [...Array(length).fill(7), 3]]);
    assert.equal(counts.compile, plans);
  }
});

test("a residual that only the next sum reads does not join all the layers", async (t) => {
  const graph = layers(8, (i) => [
    node("Add", [`s${i}`, i === 0 ? "h0" : `r${i - 1}`], [`e${i}`]),
    node("Sub", [`e${i}`, `e${i}`], [`r${i}`]),
  ]);
  const { counts, run } = await open(t, graph);
  assert.equal(run({ h0: filled([1, WIDTH], 0) }).h8[0][0], 260650);
  // Pairs of layers: the first, two twins and the last.
  assert.equal(counts.compile, 3);
});

test("each branch and each loop's body is planned once", async (t) => {
  const turn = bodyOf(["i", "go", "sum"], ["go", "next"], [node("Add", ["sum", "i"], ["next"])]);
  const then_branch = bodyOf([], ["total"], [node("Loop", ["n", "", "zero"], ["total"], { body: turn })]);
  const else_branch = bodyOf([], ["negated"], [node("Neg", ["n"], ["negated"])]);
  const nodes = [
    node("Greater", ["n", "zero"], ["counts"]),
    node("If", ["counts"], ["y"], { then_branch, else_branch }),
  ];
  const { model, counts, run } = await open(t, {
    nodes,
    inputs: { n: ["int64", []] },
    constants: { zero: integer(0) },
  });
  for (const [n, y, plans] of [
    [100, 4950, 2],
    [-3, 3, 1],
    [7, 21, 0],
    [-5, 5, 0],
    [200, 19900, 0],
  ]) {
    assert.deepEqual([run({ n: integer(n) }).y, counts.compile], [y, plans]);
  }
  assert.deepEqual(model.plan.ops, ["lt", "add"]);
});

test("a value that is read on the host guards the plan after it", async (t) => {
  const nodes = [
    node("Neg", ["x"], ["minus"]),
    node("Abs", ["sizes"], ["shape"]),
    node("Reshape", ["minus", "shape"], ["r"]),
  ];
  nodes.push(node("ReduceSum", ["r", "axes"], ["y"], { keepdims: 0 }));
  const inputs = { x: ["float32", [6]], sizes: ["int64", [2]] };
  const { counts, run } = await open(t, { nodes, inputs, constants: { axes: integers(1) } });
  const x = floats([6], [1, 2, 3, 4, 5, 6]);
  for (const [sizes, y, plans] of [
    [[2, 3], [-6, -15], 3],
    [[3, 2], [-3, -7, -11], 2],
    [[-2, 3], [-6, -15], 0],
  ]) {
    assert.deepEqual([run({ x, sizes: integers(...sizes) }).y, counts.compile], [y, plans]);
  }
});

test("a loop that slices by its counter stops planning for each value", async (t) => {
  const body = bodyOf(
    ["i", "go", "sum"],
    ["go", "next"],
    [
      node("Unsqueeze", ["i", "axes"], ["start"]),
      node("Add", ["start", "one"], ["end"]),
      node("Slice", ["x", "start", "end"], ["element"]),
      node("Cast", ["i"], ["weight"], { to: 1 }),
      node("Mul", ["element", "weight"], ["term"]),
      node("Add", ["sum", "term"], ["next"]),
    ],
  );
  const nodes = [node("Loop", ["turns", "", "zero"], ["y"], { body })];
  const constants = { turns: integer(200), zero: floats([1], [0]), one: integers(1), axes: integers(0) };
  const { counts, run } = await open(t, { nodes, constants, inputs: { x: ["float32", [200]] } });
  assert.deepEqual(run({ x: floats([200], range(200)) }).y, [(199 * 200 * 399) / 6]);
  assert.ok(counts.compile < 40, `${counts.compile} plans`);
});

test("the plans around a node that sizes by data are kept", async (t) => {
  const nodes = [node("Relu", ["x"], ["r"]), node("NonZero", ["r"], ["places"]), node("Neg", ["places"], ["y"])];
  const { counts, run } = await open(t, { nodes, inputs: { x: ["float32", [40]] } });
  for (const [places, plans] of [
    [[3, 5], 2],
    [[1, 9], 0],
    [[7], 1],
  ]) {
    const { y } = run({
      x: floats(
        [40],
        range(40).map((i) => (places.includes(i) ? 1 : -1)),
      ),
    });
    assert.deepEqual([y, counts.compile], [[places.map((place) => -place)], plans]);
  }
});

test("what follows from the weights alone is computed once, for every shape", async (t) => {
  const channels = (element) => filled([WIDTH], element);
  const { model, device, counts, run } = await open(t, {
    nodes: [
      node("Conv", ["x", "w"], ["c"]),
      node("BatchNormalization", ["c", "g", "b", "m", "v"], ["y"], { epsilon: { float: 0 } }),
    ],
    inputs: { x: ["float32", [1, WIDTH, "length"]] },
    constants: { w: filled([WIDTH, WIDTH, 1], 1), g: channels(6), b: channels(1), m: channels(4), v: channels(9) },
  });
  assertNear(run({ x: filled([1, WIDTH, 1], 1) }).y, Array(WIDTH).fill(121));
  assert.ok(counts.run > 0);
  const { liveBytes } = device.memory();
  assertNear(run({ x: filled([1, WIDTH, 2], 1) }).y, Array(2 * WIDTH).fill(121));
  assert.deepEqual(counts, { compile: 1, run: 0 });
  assert.deepEqual(model.plan.ops, ["conv"]);
  assert.ok(device.memory().liveBytes < liveBytes + WIDTH * WIDTH, "the weight was packed again");
});

test("a transformer's layer, as exporters spell it, is seven nodes and no arithmetic on shapes", async (t) => {
  const heads = (name, perm) => [
    node("MatMul", ["normed", `w${name}`], [`${name}0`]),
    node("Reshape", [`${name}0`, "split"], [`${name}1`]),
    node("Transpose", [`${name}1`], [name], { perm }),
  ];
  const lastAxis = { axes: [-1] };
  const nodes = [
    node("Shape", ["x"], ["whole"]),
    node("Slice", ["whole", "zero", "two"], ["rows"]),
    node("Concat", ["rows", "perHead"], ["split"], { axis: 0 }),
    node("ReduceMean", ["x"], ["mean"], lastAxis),
    node("Sub", ["x", "mean"], ["deviation"]),
    node("Pow", ["deviation", "square"], ["squares"]),
    node("ReduceMean", ["squares"], ["variance"], lastAxis),
    node("Add", ["variance", "small"], ["padded"]),
    node("Sqrt", ["padded"], ["root"]),
    node("Div", ["deviation", "root"], ["unit"]),
    node("Mul", ["unit", "vector"], ["scaled"]),
    node("Add", ["scaled", "vector"], ["normed"]),
    ...heads("q", [0, 2, 1, 3]),
    ...heads("k", [0, 2, 3, 1]),
    node("MatMul", ["q", "k"], ["scores"]),
    node("Softmax", ["scores"], ["weights"], { axis: -1 }),
    ...heads("v", [0, 2, 1, 3]),
    node("MatMul", ["weights", "v"], ["mixed"]),
    node("Transpose", ["mixed"], ["joined"], { perm: [0, 2, 1, 3] }),
    node("Reshape", ["joined", "whole"], ["attended"]),
    node("MatMul", ["attended", "wq"], ["projected"]),
    node("Add", ["projected", "x"], ["sum"]),
    node("MatMul", ["sum", "wk"], ["wide"]),
    node("Add", ["wide", "vector"], ["biased"]),
    node("Div", ["biased", "rootTwo"], ["argument"]),
    node("Erf", ["argument"], ["error"]),
    node("Add", ["error", "one"], ["gate"]),
    node("Mul", ["biased", "gate"], ["gated"]),
    node("Mul", ["gated", "half"], ["y"]),
  ];
  const numbers = { square: 2, small: 1e-5, rootTwo: Math.SQRT2, one: 1, half: 0.5 };
  const constants = {
    ...Object.fromEntries(Object.entries(numbers).map(([name, number]) => [name, floats([], [number])])),
    ...{ wq: diagonal(1), wk: diagonal(2), wv: diagonal(3), vector: filled([WIDTH], 1) },
    ...{ zero: integers(0), two: integers(2), perHead: integers(4, 16) },
  };
  const { model, run } = await open(t, {
    opset: 13,
    nodes,
    constants,
    inputs: { x: ["float32", [1, "length", WIDTH]] },
  });
  assertNear(run({ x: filled([1, 3, WIDTH], 1) }).y, Array(3 * WIDTH).fill(9));
  assert.deepEqual(model.plan.ops, ["layerNorm", "matmul", "matmul", "matmul", "attention", "matmul", "matmul"]);
});

const ROWS = 2048;

/** Each length has a table of its own, of about a megabyte, that follows from a weight alone. */
const resizedTable = (shape) => ({
  nodes: [
    node("Shape", ["x"], ["length"], { start: -1 }),
    node("Concat", ["length", "width"], ["sizes"], { axis: 0 }),
    node("Resize", ["table", "", "", "sizes"], ["resized"]),
    node("MatMul", ["x", "resized"], ["y"]),
  ],
  inputs: { x: ["float32", shape] },
  constants: { table: filled([ROWS, 128], 1), width: integers(128) },
});

test("a hoisted result counts for as long as any plan holds it", async (t) => {
  const { device, run } = await open(t, resizedTable(["batch", "length"]));
  for (let length = ROWS - 40; length < ROWS; length++) {
    for (const batch of [1, 2]) assert.equal(run({ x: filled([batch, length], 1) }).y[0][0], length);
  }
  assert.ok(device.memory().liveBytes < 1.5 * MOST_PLAN_BYTES);
});

test("plans go when they hold too much, and come back right", async (t) => {
  const { device, counts, run } = await open(t, resizedTable(["length"]));
  const at = (length) => assert.equal(run({ x: filled([length], 1) }).y[0], length);
  const tableBytes = ROWS * 128 * 4;
  for (let length = ROWS - 40; length < ROWS; length++) at(length);
  assert.ok(device.memory().liveBytes < MOST_PLAN_BYTES + 4 * tableBytes);
  at(ROWS - 2);
  assert.equal(counts.compile, 0);
  at(ROWS - 40);
  assert.equal(counts.compile, 1);
});

test("on a device that is read asynchronously, run waits for a condition and runSync says why it cannot", async () => {
  const { device } = new AsyncBackend();
  const branches = {
    then_branch: bodyOf([], ["a"], [node("Tile", ["x", "n"], ["a"])]),
    else_branch: bodyOf([], ["x"], []),
  };
  const nodes = [node("Greater", ["n", "one"], ["repeats"]), node("If", ["repeats"], ["y"], branches)];
  const inputs = { x: ["float32", [1]], n: ["int64", [1]] };
  const model = await loadOnnx(modelOf({ nodes, inputs, constants: { one: integer(1) } }), { device });
  const feeds = (n) => ({ x: tensor([5], { device }), n: tensor([n], { dtype: "int64", device }) });
  assert.deepEqual(await (await model.run(feeds(3))).y.toArrayAsync(), [5, 5, 5]);
  assert.deepEqual(await (await model.run(feeds(0))).y.toArrayAsync(), [5]);
  assert.throws(() => model.runSync(feeds(2)), { code: "DEVICE", message: /use await run/ });
});

test("small runs in a row give the event loop a turn now and then, but not each time", async (t) => {
  const model = await loadOnnx(modelOf({ nodes: [node("Neg", ["x"], ["y"])], inputs: { x: ["float32", []] } }));
  const x = tensor(1);
  let clock = performance.now();
  t.mock.method(performance, "now", () => ++clock);
  let [runs, turns] = [0, 0];
  const count = () => ++turns < 20 && setImmediate(count);
  for (setImmediate(count); turns < 20; runs++) (await model.run({ x })).y.dispose();
  assert.ok(runs > 2 * turns);
});
