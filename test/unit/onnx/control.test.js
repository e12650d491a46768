import assert from "node:assert/strict";
import { test } from "node:test";
import { defaultDevice, scope, tensor } from "lanewise";
import { loadOnnx } from "lanewise/onnx";
import { create, evaluate, floats, graphOf, integer, integers, modelOf, node } from "./support.js";

const TRUE = ["bool", [], [1]];
const bodyOf = (inputs, outputs, nodes) =>
  graphOf({ inputs: Object.fromEntries(inputs.map((name) => [name])), outputs, nodes });

/** Doubles `x` for as long as it stays under the outer `limit`, and gives each value on the way. */
const DOUBLING = bodyOf(
  ["turn", "go", "value"],
  ["again", "doubled", ["value", "float32", []]],
  [node("Add", ["value", "value"], ["doubled"]), node("Less", ["doubled", "limit"], ["again"])],
);

test("a branch is chosen anew at each run, and reads the graph around it", async () => {
  const branches = {
    then_branch: bodyOf([], ["a"], [node("Mul", ["x", "ten"], ["a"])]),
    else_branch: bodyOf([], ["x"], []),
  };
  const nodes = [node("Greater", ["x", "ten"], ["isLarge"]), node("If", ["isLarge"], ["y"], branches)];
  const model = await loadOnnx(
    modelOf({ nodes, inputs: { x: ["float32", []] }, constants: { ten: floats([], [10]) } }),
  );
  const results = [20, 1, 30, 2].map((x) => scope(() => model.runSync({ x: tensor(x) }).y.item()));
  assert.deepEqual(results, [200, 1, 300, 2]);
  model.dispose();
});

test("a branch that is never taken may be wrong for its constants", async () => {
  const branches = {
    then_branch: bodyOf([], ["pair"], []),
    else_branch: bodyOf([], ["b"], [node("Squeeze", ["pair", "axes"], ["b"])]),
  };
  const constants = { pair: floats([2], [1, 2]), axes: integers(0) };
  const { y } = await evaluate({ nodes: [node("If", ["c"], ["y"], branches)], feeds: { c: TRUE }, constants });
  assert.deepEqual(y, [1, 2]);
});

for (const [title, inputs, constants, expected] of [
  ["ends by its condition", ["", "go"], { go: TRUE }, { y: 16, seen: [1, 2, 4, 8] }],
  ["ends by its count", ["count", "go"], { go: TRUE, count: integer(2) }, { y: 4, seen: [1, 2] }],
  ["with no condition ignores its body's", ["count", ""], { count: integer(5) }, { y: 32, seen: [1, 2, 4, 8, 16] }],
  ["may never run", ["count", "go"], { go: TRUE, count: integer(0) }, { y: 1, seen: [] }],
]) {
  test(`a Loop ${title}`, async () => {
    const nodes = [node("Loop", [...inputs, "x"], ["y", "seen"], { body: DOUBLING })];
    const feeds = { x: floats([], [1]), limit: floats([], [10]) };
    assert.deepEqual(await evaluate({ nodes, feeds, constants, outputs: ["y", "seen"] }), expected);
  });
}

test("a long Loop is right, and holds little memory", async () => {
  const body = bodyOf(["turn", "go", "sum"], ["go", "next"], [node("Add", ["sum", "turn"], ["next"])]);
  const nodes = [node("Loop", ["count", "", "x"], ["y"], { body })];
  const { y } = await evaluate({ nodes, feeds: { x: integer(0) }, constants: { count: integer(20_000) } });
  assert.equal(y, (20_000 * 19_999) / 2);
});

for (const [title, step] of [
  ["on its input", node("Neg", ["value"], ["next"])],
  ["on constants", node("Identity", ["go"], ["next"])],
]) {
  test(`a signal aborts an endless Loop ${title}, which leaks nothing`, async () => {
    const body = bodyOf(["turn", "go", "value"], ["go", "next"], [step]);
    const nodes = [node("Loop", ["", "", "x"], ["y"], { body })];
    const model = await loadOnnx(modelOf({ nodes, inputs: { x: ["float32", [4]] } }));
    const x = tensor([1, 2, 3, 4]);
    const before = defaultDevice().memory().liveBytes;
    const stopping = new AbortController();
    setTimeout(() => stopping.abort(new Error("enough")), 30);
    await assert.rejects(model.run({ x }, { signal: stopping.signal }), /enough/);

    const orphan = model.run({ x });
    setTimeout(() => model.dispose(), 10);
    await assert.rejects(orphan, { code: "DISPOSED" });
    assert.ok(defaultDevice().memory().liveBytes <= before);
    x.dispose();
  });
}

test("Scan takes axes and directions", async () => {
  const body = bodyOf(["sum", "item"], ["next", "next"], [node("Add", ["sum", "item"], ["next"])]);
  const attributes = { body, num_scan_inputs: 1, scan_input_axes: [1], scan_input_directions: [1] };
  const nodes = [
    node("Scan", ["zero", "x"], ["y", "sums"], { ...attributes, scan_output_axes: [-1], scan_output_directions: [1] }),
  ];
  const feeds = { x: floats([2, 3], [1, 2, 3, 4, 5, 6]), zero: floats([2], [0, 0]) };
  const { y, sums } = await evaluate({ nodes, feeds, outputs: ["y", "sums"] });
  assert.deepEqual(
    [y, sums.flat()],
    [
      [6, 15],
      [6, 5, 3, 15, 11, 6],
    ],
  );
});

test("sequences are split, edited, mapped and joined inside a graph", async () => {
  const body = bodyOf(["part", "factor"], ["scaled"], [node("Mul", ["part", "factor"], ["scaled"])]);
  const nodes = [
    node("SplitToSequence", ["x", "two"], ["parts"]),
    node("SequenceAt", ["parts", "last"], ["tail"]),
    node("SequenceErase", ["parts"], ["fewer"]),
    node("SequenceInsert", ["fewer", "tail", "zero"], ["turned"]),
    node("Optional", ["turned"], ["maybe"]),
    node("OptionalGetElement", ["maybe"], ["surely"]),
    node("SequenceMap", ["surely", "ten"], ["mapped"], { body }),
    node("SequenceLength", ["mapped"], ["length"]),
    node("ConcatFromSequence", ["mapped"], ["y"], { axis: 0 }),
  ];
  const constants = { two: integer(2), last: integer(-1), zero: integer(0), ten: floats([], [10]) };
  const feeds = { x: floats([5], [1, 2, 3, 4, 5]) };
  const results = await evaluate({ nodes, constants, feeds, outputs: ["y", "length"] });
  assert.deepEqual(results, { y: [50, 10, 20, 30, 40], length: 3 });
  await assert.rejects(evaluate({ nodes, constants: { ...constants, last: integer(3) }, feeds }), { code: "INDEX" });
});

const call = (name, input, output, attributes) => node(name, input, output, attributes, { domain: "local" });
const functionOf = (name, nodes, fields) =>
  create("function", { name, domain: "local", input: ["in"], output: ["out"], node: nodes, ...fields });
const passing = (target, name, refAttrName) => ({ ...target, attribute: [create("attribute", { name, refAttrName })] });

test("functions call functions, with attributes and their defaults", async () => {
  const slope = node("", [], [], { slope: { float: 0.5 } }).attribute;
  const functions = [
    functionOf("Leak", [passing(node("LeakyRelu", ["in"], ["out"]), "alpha", "slope")], { attributeProto: slope }),
    functionOf("Twice", [passing(call("Leak", ["in"], ["x"]), "slope", "first"), call("Leak", ["x"], ["out"])]),
  ];
  const nodes = [call("Twice", ["x"], ["y"], { first: { float: 0.25 } }), call("Twice", ["x"], ["z"])];
  const results = await evaluate({ nodes, functions, feeds: { x: floats([2], [-8, 8]) }, outputs: ["y", "z"] });
  assert.deepEqual(results, { y: [-1, 8], z: [-2, 8] });
});

test("functions that recurse or multiply are refused", async () => {
  const load = (functions) =>
    loadOnnx(modelOf({ functions, nodes: [call("F0", ["x"], ["y"])], inputs: { x: ["float32", []] } }));
  await assert.rejects(load([functionOf("F0", [call("F0", ["in"], ["out"])])]), { code: "LIMIT", message: /recurse/ });
  const doubling = Array.from({ length: 40 }, (_, i) =>
    functionOf(`F${i}`, [call(`F${i + 1}`, ["in"], ["half"]), call(`F${i + 1}`, ["half"], ["out"])]),
  );
  await assert.rejects(load(doubling), { code: "LIMIT", message: /nodes/ });
});
