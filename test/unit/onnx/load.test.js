import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { createDevice, scope, tensor, zeros } from "lanewise";
import { loadOnnx } from "lanewise/onnx";
import { quantizeOnnx } from "lanewise/quant";
import { create, evaluate, floats, graphOf, integers, modelOf, node } from "./support.js";

const device = await createDevice({ threads: 1, maxMemory: 64 << 20 });
const folder = mkdtempSync(join(tmpdir(), "lanewise-"));
after(() => rmSync(folder, { recursive: true }));

const named = (name, ...rest) => ({ ...node(...rest), name });
const X = { x: ["float32", ["batch", 2]] };
const AFFINE = {
  inputs: X,
  outputs: [["y", "float32", ["batch", 2]]],
  nodes: [named("scale", "MatMul", ["x", "w"], ["product"]), named("shift", "Add", ["product", "b"], ["y"])],
  constants: { w: floats([2, 2], [1, 2, 3, 4]), b: floats([2], [10, 20]) },
};

/** The load fails as expected, and leaves nothing behind. */
async function assertRefused(source, code, message, options) {
  const before = device.memory().liveBytes;
  await assert.rejects(loadOnnx(source, { device, ...options }), { name: "LanewiseError", code, message });
  assert.equal(device.memory().liveBytes, before);
}

test("a model describes itself, and runs at any batch size", async () => {
  const model = await loadOnnx(modelOf(AFFINE));
  assert.deepEqual(model.inputs, [{ name: "x", dtype: "float32", shape: ["batch", 2] }]);
  assert.deepEqual(model.outputs, [{ name: "y", dtype: "float32", shape: ["batch", 2] }]);
  assert.deepEqual(model.runSync({ x: tensor([[1, 1]]) }).y.toArray(), [[14, 26]]);
  const { y } = await model.run({ x: tensor([1, 0, 0, 1], { shape: [2, 2] }) });
  assert.deepEqual(y.toArray().flat(), [11, 22, 13, 24]);
});

test("nodes may come in any order, and a long chain needs no deep stack", async () => {
  const nodes = Array.from({ length: 20_001 }, (_, i) => node("Neg", [i ? `v${i}` : "x"], [`v${i + 1}`])).reverse();
  const results = await evaluate({ nodes, feeds: { x: floats([], [2]) }, outputs: ["v20001"] });
  assert.deepEqual(results, { v20001: -2 });
});

test("outputs are the caller's own, even an input or a weight passed through", async () => {
  const model = await loadOnnx(modelOf({ ...AFFINE, outputs: ["x", "b"] }));
  const x = tensor([[1, 2]]);
  for (let run = 0; run < 3; run++) {
    const results = model.runSync({ x });
    assert.deepEqual([results.x.toArray(), results.b.toArray()], [[[1, 2]], [10, 20]]);
    for (const result of Object.values(results)) result.zero_();
  }
});

test("`outputs` cuts the graph, and what is cut off need not be supported", async () => {
  const bytes = modelOf({ ...AFFINE, nodes: [AFFINE.nodes[0], node("Mystery", ["product", "b"], ["y"])] });
  const model = await loadOnnx(bytes, { outputs: ["product"] });
  assert.deepEqual(model.runSync({ x: tensor([[1, 1]]) }).product.toArray(), [[4, 6]]);
  await assertRefused(bytes, "ARGUMENT", /"pooled", but the model has no such value/, { outputs: ["pooled"] });
});

test("runs that overlap each get their own result", async () => {
  const model = await loadOnnx(modelOf(AFFINE));
  const runs = [0, 1, 2].map((k) => {
    const x = tensor([[k, 0]]);
    const run = model.run({ x });
    x.dispose();
    return run;
  });
  const rows = (await Promise.all(runs)).flatMap(({ y }) => y.toArray());
  assert.deepEqual(rows.flat(), [10, 20, 11, 22, 12, 24]);
});

test("a run whose feed is overwritten rejects, and does not answer for the new elements", async () => {
  const model = await loadOnnx(modelOf(AFFINE));
  const x = tensor([[0, 0]]);
  const [first, second] = [1, 2].map((k) => model.run({ x: x.copy_(Float32Array.of(k, 0)) }));
  await assert.rejects(first, { code: "ARGUMENT", message: /feed was overwritten/ });
  assert.deepEqual((await second).y.toArray(), [[12, 24]]);
});

test("a weight that was folded into another is freed, and dispose frees the rest", async () => {
  const size = 1 << 18;
  const nodes = [node("Neg", ["w"], ["a"]), node("Abs", ["a"], ["b"]), node("Add", ["x", "b"], ["y"])];
  const constants = { w: floats([size], new Float32Array(size)), unused: floats([size], new Float32Array(size)) };
  const before = device.memory().liveBytes;
  const model = await loadOnnx(modelOf({ nodes, constants, inputs: { x: ["float32", [1]] } }), { device });
  assert.equal(Math.round((device.memory().liveBytes - before) / (4 * size)), 1);
  model.dispose();
  assert.equal(device.memory().liveBytes, before);
  assert.throws(() => model.runSync({}), { code: "DISPOSED" });
});

test("a sparse initializer is filled in", async () => {
  const [values, indices] = graphOf({
    constants: { y: floats([2], [7, 9]), i: ["int64", [2, 2], [0, 1, 1, 0]] },
  }).initializer;
  const model = await loadOnnx(modelOf({ sparse: [{ values, indices, dims: [2, 2] }] }));
  assert.deepEqual(model.runSync({}).y.toArray().flat(), [0, 7, 9, 0]);
});

test("wrong feeds are named, and the next run works", async () => {
  const model = await loadOnnx(modelOf(AFFINE));
  const x = tensor([[1, 1]]);
  const gone = tensor([[1, 1]]);
  gone.dispose();
  const elsewhere = x.to(device);
  for (const [feeds, code, message] of [
    [x, "ARGUMENT", /object of tensors by input name \("x"\)/],
    [{}, "ARGUMENT", /missing input "x"/],
    [{ X: x }, "ARGUMENT", /no input "X"; it has "x"/],
    [{ x: [[1, 1]] }, "ARGUMENT", /"x" must be a Tensor/],
    [{ x: x.to("int32") }, "DTYPE", /"x" must be float32, not int32/],
    [{ x: zeros([1, 3]) }, "SHAPE", /"x" must have the shape \[batch, 2\], not \[1, 3\]/],
    [{ x: elsewhere }, "DEVICE", /"x" is not on the model's device/],
    [{ x: gone }, "DISPOSED", /input "x"/],
  ]) {
    assert.throws(() => model.runSync(feeds), { code, message });
    await assert.rejects(model.run(feeds), { code, message });
  }
  elsewhere.dispose();
  await assert.rejects(model.run({ x }, { signal: true }), { code: "ARGUMENT" });
  await assert.rejects(model.run({ x }, { signal: AbortSignal.abort() }), { name: "AbortError" });
  assert.deepEqual(model.runSync({ x }).y.toArray(), [[14, 26]]);
});

test("a failure in a run names the node", async () => {
  const nodes = [named("/embed", "Gather", ["table", "ids"], ["rows"]), named("/sum", "Add", ["rows", "table"], ["y"])];
  const inputs = { ids: ["int64", ["n"]] };
  const model = await loadOnnx(modelOf({ nodes, inputs, constants: { table: floats([2], [5, 6]) } }));
  const run = (...ids) => scope(() => model.runSync({ ids: tensor(ids, { dtype: "int64" }) }).y.toArray());
  assert.throws(() => run(0, 2), { code: "INDEX", message: /2.*, in node "\/embed"$/ });
  assert.throws(() => run(0, 1, 0), { code: "SHAPE", message: /\[3\] and \[2\].*, in node "\/sum"$/ });
  assert.deepEqual(run(1, 0), [11, 11]);
});

const using = (w) => ({ inputs: X, nodes: [named("use", "Add", ["x", "w"], ["y"])], constants: { w } });
const stored = (dims, fields) => create("tensor", { dataType: 1, dims, ...fields });
const just = (...nodes) => ({ inputs: X, nodes });

for (const [title, model, code, message] of [
  [
    "a cycle",
    just(named("a", "Add", ["x", "z"], ["y"]), named("b", "Neg", ["y"], ["z"])),
    "FORMAT",
    /cycle.*node "[ab]"/,
  ],
  ["a missing initializer", just(named("use", "Add", ["x", "w"], ["y"])), "FORMAT", /gives "w", in node "use"/],
  ["a missing output", just(), "FORMAT", /the output "y"/],
  ["a name given twice", just(node("Neg", ["x"], ["y"]), named("b", "Abs", ["x"], ["y"])), "FORMAT", /second.*"b"/],
  ["too few bytes", using(stored([2], { rawData: new Uint8Array(7) })), "FORMAT", /"w".*8 bytes, but it has 7.*"use"/],
  ["too many elements", using(stored([2], { floatData: [1, 2, 3] })), "FORMAT", /"w".*but it has 12.*"use"/],
  ["a large tensor of the wrong length", using(stored([9], { rawData: new Uint8Array(1 << 17) })), "FORMAT", /"w"/],
  ["absurd dimensions", using(stored([2 ** 40, 2 ** 40])), "LIMIT", /"w".*limit.*"use"/],
  ["a negative dimension", using(stored([-1])), "FORMAT", /"w".*negative/],
  ["complex numbers", using(stored([], { dataType: 14 })), "UNSUPPORTED", /complex64.*"use"/],
  ["too few strings", using(stored([2], { dataType: 8 })), "FORMAT", /"w": 0 strings do not fill/],
  ["too few inputs", just(named("n", "Add", ["x"], ["y"])), "FORMAT", /takes 2 inputs, not 1, in node "n"/],
  ["an unknown attribute", just(node("Neg", ["x"], ["y"], { twice: 1 })), "UNSUPPORTED", /"twice".*Neg node.*"y"/],
  ["a mistyped attribute", just(node("Flatten", ["x"], ["y"], { axis: "1" })), "FORMAT", /axis must have the type INT/],
  ["a future opset", { ...AFFINE, opset: 99 }, "UNSUPPORTED", /opset 99/],
  [
    "unknown operators, all named at once",
    just(
      node("Foo", ["x"], ["a"]),
      node("constructor", ["a"], ["b"]),
      node("Relu", ["b"], ["y"], {}, { domain: "my" }),
    ),
    "UNSUPPORTED",
    /not supported: Foo, constructor, my.Relu$/,
  ],
  [
    "a range that memory cannot hold",
    {
      nodes: [named("long", "Range", ["one", "end", "one"], ["y"])],
      constants: { one: integers(1), end: integers(2 ** 31 - 1) },
    },
    "OUT_OF_MEMORY",
    /node "long"/,
  ],
  [
    "a constant that memory cannot hold",
    {
      nodes: [node("ConstantOfShape", ["size"], ["zeros"]), named("big", "CumSum", ["zeros", "axis"], ["y"])],
      constants: { size: integers(2 ** 28), axis: integers(0) },
    },
    "OUT_OF_MEMORY",
    /node "big"/,
  ],
]) {
  test(`refuses ${title}`, () => assertRefused(modelOf(model), code, message));
}

test("refuses what is not a model", async () => {
  await assertRefused(new Uint8Array(0), "FORMAT", /not an ONNX model/);
  await assertRefused(modelOf(AFFINE).subarray(0, 50), "FORMAT", /truncated/);
  await assertRefused(Buffer.from("<!DOCTYPE html><title>Not found</title>"), "FORMAT", /HTML/);
  await assertRefused(Buffer.from("PK\x03\x04"), "FORMAT", /not an ONNX model: it is a zip archive.*PyTorch/);
  await assertRefused(Buffer.from("\x1c\0\0\0TFL3"), "FORMAT", /TensorFlow Lite model; convert it/);
  await assertRefused(modelOf(AFFINE), "ARGUMENT", /unknown option "output"/, { output: ["y"] });
});

/** A model whose 100 weights, 0 to 99, lie 6 bytes into another file. */
function withExternalData(location, length = "400") {
  const externalData = Object.entries({ location, offset: "6", length }).map(([key, value]) => ({ key, value }));
  return modelOf({ ...using(stored([100, 1], { dataLocation: 1, externalData })) });
}

const EXTERNAL = Buffer.concat([Buffer.alloc(6), Buffer.from(Float32Array.from(Array(100).keys()).buffer)]);

function written(name, bytes) {
  mkdirSync(join(folder, "model"), { recursive: true });
  writeFileSync(join(folder, name), bytes);
  return join(folder, name);
}

test("external data is found beside the file, or given", async () => {
  written("model/w.data", EXTERNAL);
  const models = [
    await loadOnnx(written("model/plain.onnx", withExternalData("w.data"))),
    await loadOnnx(written("model/dotted.onnx", withExternalData("./w.data"))),
    await loadOnnx(withExternalData("w.data"), { externalData: { "w.data": EXTERNAL } }),
  ];
  for (const model of models) assert.deepEqual(model.runSync({ x: tensor([[0, 1]]) }).y.toArray()[99], [99, 100]);
});

test("every missing file of external data is named at once", async () => {
  const inFile = (value) => stored([1], { dataLocation: 1, externalData: [{ key: "location", value }] });
  const constants = { a: inFile("./a.bin"), b: inFile("b.bin"), c: inFile("weights/c.bin"), d: inFile("a.bin") };
  const model = modelOf({ constants, nodes: [node("Sum", Object.keys(constants), ["y"])] });
  const expected = { code: "IO", message: /a\.bin.*weights\/c\.bin/, missingFiles: ["a.bin", "weights/c.bin"] };
  await assert.rejects(loadOnnx(model, { externalData: { "b.bin": EXTERNAL } }), expected);
  written("model/b.bin", EXTERNAL);
  await assert.rejects(loadOnnx(written("model/several.onnx", model)), expected);
  await assert.rejects(quantizeOnnx(written("model/several.onnx", model), { mode: "dynamic" }), expected);
});

test("a file of external data in the model's place is not called truncated", async () => {
  for (const weights of [EXTERNAL, Float32Array.of(0.3, -1.7, 2.2)]) {
    await assertRefused(
      weights,
      "FORMAT",
      /^loadOnnx: the data: is not an ONNX model; if it is a model's external data/,
    );
  }
});

test("external data outside the folder, missing or short is refused", async () => {
  const outside = written("w.data", EXTERNAL);
  for (const location of ["../w.data", outside]) {
    await assertRefused(written("model/m.onnx", withExternalData(location)), "FORMAT", /inside its own folder.*"use"/);
  }
  await assertRefused(written("model/m.onnx", withExternalData("none.data")), "IO", /none\.data/);
  await assertRefused(withExternalData("w.data"), "IO", /externalData/);
  const short = { externalData: { "w.data": EXTERNAL.subarray(0, 405) } };
  await assertRefused(withExternalData("w.data"), "FORMAT", /truncated/, short);
  await assertRefused(withExternalData("w.data", "-4"), "FORMAT", /length "-4"/, short);
});
