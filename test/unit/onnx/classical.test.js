// Trees, and what a model takes and gives besides tensors. test/models/tabular.test.js compares them with onnxruntime.
import assert from "node:assert/strict";
import { test } from "node:test";
import { createDevice, scope, tensor } from "lanewise";
import { loadOnnx } from "lanewise/onnx";
import { makeValueInfo } from "../../../dist/onnx/format/build.js";
import { encode } from "../../../dist/onnx/format/encode.js";
import { forestTables } from "../../../dist/onnx/ml/forest-tables.js";
import { forestOp } from "../../../dist/ops/forest.js";
import { create, evaluate, floats, graphOf, integers, makeTensor, modelOf, node } from "./support.js";

const ml = (opType, inputs, outputs, attributes) => node(opType, inputs, outputs, attributes, { domain: "ai.onnx.ml" });

/** x <= 0 gives 1, x <= 5 gives 2, and the rest 3. */
const TREE = {
  nodes_treeids: [0, 0, 0, 0, 0],
  nodes_nodeids: [0, 1, 2, 3, 4],
  nodes_featureids: [0, 0, 0, 0, 0],
  nodes_modes: { strings: ["BRANCH_LEQ", "LEAF", "BRANCH_LEQ", "LEAF", "LEAF"] },
  nodes_values: { floats: [0, 0, 5, 0, 0] },
  nodes_truenodeids: [1, 0, 3, 0, 0],
  nodes_falsenodeids: [2, 0, 4, 0, 0],
  target_treeids: [0, 0, 0],
  target_nodeids: [1, 3, 4],
  target_ids: [0, 0, 0],
  target_weights: { floats: [1, 2, 3] },
};

const treeModel = (changes) =>
  modelOf({ inputs: { x: ["float32"] }, nodes: [ml("TreeEnsembleRegressor", ["x"], ["y"], { ...TREE, ...changes })] });

test("trees give each row its leaf, on any number of threads", async () => {
  const rows = Array.from({ length: 1000 }, (_, i) => [(i % 13) - 3]);
  for (const threads of [1, 2]) {
    const device = await createDevice({ threads });
    const model = await loadOnnx(treeModel(), { device });
    const scores = scope(() => model.runSync({ x: tensor(rows, { device }) }).y.toArray());
    assert.deepEqual(
      scores,
      rows.map(([x]) => [x <= 0 ? 1 : x <= 5 ? 2 : 3]),
    );
    assert.deepEqual(model.plan.ops, ["forest"]);
    model.dispose();
    device.dispose();
  }
});

test("a device without the kernel walks the same tables", () => {
  const branch = { feature: 1, comparison: "MEMBER", values: [7, 2, 4], missingIsTrue: true, children: [1, 2] };
  const nodes = [
    branch,
    {
      votes: [
        [0, 1],
        [1, 2],
      ],
    },
    { votes: [[1, 5]] },
  ];
  const { trees, columns, records } = forestTables("test", nodes, [0, 0], 0, String);
  const x = { shape: [4, 2], data: [0, 2, 0, 3, 0, Number.NaN, 0, 7] };
  const data = new Float32Array(8);
  forestOp.host([x, { data: columns }, { data: records }], [{ data }], { trees, targets: 2, takesMaximum: false });
  assert.deepEqual([...data], [2, 4, 0, 10, 2, 4, 2, 4]);
});

test("a broken tree is refused at load", async () => {
  const newer = (changes) => {
    const attributes = {
      n_targets: 1,
      tree_roots: [0],
      nodes_modes: makeTensor("", "uint8", [2], [0, 0]),
      nodes_splits: makeTensor("", "float32", [2], [0, 5]),
      nodes_featureids: [0, 0],
      nodes_truenodeids: [0, 0],
      nodes_trueleafs: [1, 1],
      nodes_falsenodeids: [1, 0],
      nodes_falseleafs: [0, 1],
      leaf_targetids: [0],
      leaf_weights: makeTensor("", "float32", [1], [1]),
    };
    return modelOf({
      inputs: { x: ["float32"] },
      nodes: [ml("TreeEnsemble", ["x"], ["y"], { ...attributes, ...changes })],
    });
  };
  for (const [model, message] of [
    [treeModel({ nodes_falsenodeids: [2, 0, 0, 0, 0] }), /a cycle, through node 0 of tree 0/],
    [treeModel({ nodes_truenodeids: [1, 0, 2, 0, 0] }), /a cycle, through node 2 of tree 0/],
    [treeModel({ nodes_falsenodeids: [2, 0, 9, 0, 0] }), /tree 0 has no node 9, which is a child of node 2/],
    [treeModel({ nodes_nodeids: [0, 1, 2, 3, 3] }), /node 3 of tree 0 is given twice/],
    [treeModel({ target_nodeids: [1, 3, 7] }), /no node 7, which is given a weight/],
    [treeModel({ target_ids: [0, 0, 1] }), /node 4 of tree 0 has the target 1/],
    [treeModel({ nodes_featureids: [-1, 0, 0, 0, 0] }), /the feature -1/],
    [treeModel({ nodes_featureids: [0] }), /differ in length/],
    [newer({ nodes_falseleafs: [0, 0] }), /a cycle, through node 0/],
    [newer({ nodes_truenodeids: [0, 1] }), /no leaf 1, which is a child of node 1/],
    [newer({ tree_roots: [2] }), /no node 2, which is a root/],
  ]) {
    await assert.rejects(loadOnnx(model), { code: "FORMAT", message });
  }
});

test("rows that lack a feature of the trees are refused", async () => {
  const model = await loadOnnx(treeModel({ nodes_featureids: [0, 0, 2, 0, 0] }));
  assert.throws(() => scope(() => model.runSync({ x: tensor([[1, 2]]) })), {
    code: "SHAPE",
    message: /read 3 features/,
  });
  model.dispose();
});

test("strings come nested or flat, and pass through operators that move elements", async () => {
  const model = await loadOnnx(
    modelOf({
      inputs: { words: ["string", ["rows", 2]] },
      constants: { order: integers(1, 0) },
      nodes: [node("Gather", ["words", "order"], ["y"], { axis: 1 })],
    }),
  );
  assert.deepEqual(model.inputs, [{ name: "words", dtype: undefined, shape: ["rows", 2], type: "string" }]);
  const y = { dtype: "string", shape: [2, 2], data: ["é", "a", "", "a"] };
  assert.deepEqual(
    model.runSync({
      words: [
        ["a", "é"],
        ["a", ""],
      ],
    }),
    { y },
  );
  assert.deepEqual(await model.run({ words: { shape: [2, 2], data: ["a", "é", "a", ""] } }), { y });
  for (const [words, message] of [
    [[["a", "b"], ["c"]], /"words" is ragged/],
    [[["a", 1]], /must hold strings, not 1/],
    [["a", "b"], /must have the shape \[rows, 2\], not \[2\]/],
    [{ shape: [1, 2], data: ["a"] }, /1 strings, which do not fill \[1, 2\]/],
  ]) {
    assert.throws(() => model.runSync({ words }), message);
  }
  model.dispose();
});

test("an operator that would compute on strings refuses them", async () => {
  const nodes = [
    node("Constant", [], ["text"], { value_strings: { strings: ["a"] } }),
    node("Add", ["text", "text"], ["y"]),
  ];
  await assert.rejects(evaluate({ nodes }), { code: "UNSUPPORTED", message: /Add: does not take strings/ });
});

test("an optional may be left out, and a sequence's tensors are the caller's own", async () => {
  const graph = graphOf({ nodes: [node("Identity", ["list"], ["y"])] });
  const sequenceType = { elemType: makeValueInfo("", "float32").type };
  graph.input = [{ name: "list", type: { optionalType: { elemType: { sequenceType } } } }];
  const opsetImport = [{ domain: "", version: 21 }];
  const model = await loadOnnx(encode("model", create("model", { irVersion: 10, opsetImport, graph })));
  assert.equal(model.inputs[0].type, "optional<sequence<float32>>");
  assert.deepEqual(model.runSync({}), { y: undefined });
  scope(() => {
    const fed = tensor([1, 2]);
    const [given] = model.runSync({ list: [fed] }).y;
    given.add_(1);
    assert.deepEqual(
      [fed.toArray(), given.toArray()],
      [
        [1, 2],
        [2, 3],
      ],
    );
  });
  model.dispose();
});

test("a node may make a tensor from an empty optional", async () => {
  const graph = graphOf({ nodes: [node("OptionalHasElement", ["maybe"], ["y"])] });
  graph.input = [{ name: "maybe", type: { optionalType: { elemType: makeValueInfo("", "float32").type } } }];
  const opsetImport = [{ domain: "", version: 21 }];
  const model = await loadOnnx(encode("model", create("model", { irVersion: 10, opsetImport, graph })));
  scope(() => assert.equal(model.runSync({}).y.item(), false));
  model.dispose();
});

test("an input that has an initializer is a weight until it is fed", async () => {
  const device = await createDevice({ threads: 1 });
  const model = await loadOnnx(
    modelOf({
      inputs: { x: ["float32", [2]], w: ["float32", [2]], sizes: ["int64", [2]] },
      constants: { w: floats([2], [1, 2]), sizes: integers(1, 2) },
      nodes: [node("Neg", ["w"], ["n"]), node("Mul", ["x", "n"], ["p"]), node("Reshape", ["p", "sizes"], ["y"])],
    }),
    { device },
  );
  const names = (infos) => infos.map(({ name }) => name);
  assert.deepEqual([names(model.inputs), names(model.overridableInputs)], [["x"], ["w", "sizes"]]);
  const run = (more) => scope(() => model.runSync({ x: tensor([3, 4], { device }), ...more() }).y.toArray());
  for (let round = 0; round < 2; round++) {
    assert.deepEqual(
      run(() => ({})),
      [[-3, -8]],
    );
    assert.doesNotMatch(String(model.plan), /neg/, "the default is folded at load");
    assert.deepEqual(
      run(() => ({ w: tensor([round + 5, 1], { device }) })),
      [[-3 * (round + 5), -4]],
    );
    assert.deepEqual(
      run(() => ({ sizes: tensor([2, 1], { dtype: "int64", device }) })),
      [[-3], [-8]],
    );
  }
  assert.throws(() => run(() => ({ w: tensor([1], { device }) })), /"w" must have the shape \[2\]/);
  model.dispose();
  assert.equal(device.memory().liveBytes, 0);
  device.dispose();
});
