// The same calls on lanewise/ort and on onnxruntime-web must give the same results, or both throw.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import * as theirs from "onnxruntime-web";
import { LanewiseError } from "../../dist/index.js";
import * as ours from "../../dist/ort/index.js";
import { ROOT } from "../models/reference.js";
import { create, floats, modelOf, node } from "../unit/onnx/support.js";
import { inPage } from "./page.js";

theirs.env.logLevel = "fatal";
for (const { env } of [ours, theirs]) env.wasm.numThreads = 1;

const MODEL = modelOf({
  inputs: { x: ["float32", ["batch", 2]], ids: ["int64", [1]] },
  constants: { shift: floats([2], [10, 20]) },
  nodes: [
    node("Add", ["x", "shift"], ["y"]),
    node("Equal", ["ids", "ids"], ["same"]),
    node("Cast", ["x"], ["half"], { to: 10 }),
  ],
  outputs: [
    ["y", "float32", ["batch", 2]],
    ["same", "bool", [1]],
    ["half", "float16", ["batch", 2]],
  ],
});

const TEXT_MODEL = modelOf({
  inputs: { words: ["string", ["batch", 1]] },
  nodes: [node("Concat", ["words", "words"], ["twice"], { axis: 1 })],
  outputs: [["twice", "string", ["batch", 2]]],
});

const WEIGHTS = new Uint8Array(Float32Array.of(3, 4).buffer);
const externalModel = (location) =>
  modelOf({
    constants: {
      w: create("tensor", {
        dataType: 1,
        dims: [2],
        dataLocation: 1,
        externalData: [{ key: "location", value: location }],
      }),
    },
    nodes: [node("Neg", ["w"], ["y"])],
    outputs: [["y", "float32", [2]]],
  });

const folder = mkdtempSync(join(tmpdir(), "lanewise-ort-"));
after(() => rmSync(folder, { recursive: true }));
writeFileSync(join(folder, "model.onnx"), MODEL);
writeFileSync(join(folder, "weights.bin"), WEIGHTS);

/** All that can be seen of a result. */
function seen(result) {
  if (typeof result !== "object" || ArrayBuffer.isView(result)) return result;
  const keys = result.dims ? ["type", "dims", "size", "location", "data"] : Object.keys(result).sort();
  return keys.map((key) => [key, seen(result[key])]);
}

function compare(title, calls, { throws = false } = {}) {
  test(title, async () => {
    for (const call of calls) {
      if (!throws) assert.deepEqual(seen(await call(ours)), seen(await call(theirs)), String(call));
      else {
        await assert.rejects(async () => call(theirs), Error, String(call));
        await assert.rejects(async () => call(ours), LanewiseError, String(call));
      }
    }
  });
}

const ARRAYS = [
  Float32Array,
  Float64Array,
  Int8Array,
  Uint8Array,
  Uint8ClampedArray,
  Int16Array,
  Uint16Array,
  Int32Array,
  Uint32Array,
  BigInt64Array,
  BigUint64Array,
];

function disposed({ Tensor }) {
  const tensor = new Tensor("float32", [1]);
  tensor.dispose();
  return tensor;
}

compare("tensors", [
  ({ Tensor }) => ARRAYS.map((Type) => new Tensor(new Type(2))),
  ({ Tensor }) =>
    ["float32", "float64", "int8", "uint8", "int32", "int64", "uint64"].map(
      (type) => new Tensor(type, [1, 300], [2, 1]),
    ),
  ({ Tensor }) => [
    new Tensor([true, false]),
    new Tensor("bool", [true], []),
    new Tensor(["a"]),
    new Tensor("string", ["a", "b"], [1, 2]),
  ],
  ({ Tensor }) => [
    new Tensor("int64", [2n ** 60n]),
    new Tensor("float32", [], [0, 3]),
    new Tensor("float16", Uint16Array.of(0x3c00)),
  ],
  ({ Tensor }) => [new Tensor("uint4", Uint8Array.of(1, 2), [3]), new Tensor("uint8", Uint8ClampedArray.of(7))],
  ({ Tensor }) => new Tensor(WEIGHTS).reshape([2, 4]).data === WEIGHTS,
  ({ Tensor }) => Tensor.fromPinnedBuffer("uint8", WEIGHTS).reshape([4, 2]),
  ({ Tensor }) => new Tensor("int32", [5]).getData(true),
  (ort) => disposed(ort).location,
  (ort) => ort.default.Tensor === ort.Tensor,
]);

compare("a tensor's clone", [
  ({ Tensor }) => {
    const { type, dims, size, cpuData, dataLocation } = structuredClone(new Tensor("int64", [1, 2], [2, 1]));
    return [type, dims, size, cpuData, dataLocation];
  },
]);

compare(
  "bad tensors",
  [
    ({ Tensor }) => new Tensor("float32", [1, 2], [3]),
    ({ Tensor }) => new Tensor("float32", new Float64Array(1)),
    ({ Tensor }) => new Tensor("float32"),
    ({ Tensor }) => new Tensor("bfloat16", new Uint16Array(1)),
    ({ Tensor }) => new Tensor("float32", [1], [-1]),
    ({ Tensor }) => new Tensor("float32", [1], 1),
    ({ Tensor }) => new Tensor("int4", [1]),
    ({ Tensor }) => new Tensor("int64", [0.5]),
    ({ Tensor }) => new Tensor("string", "a"),
    ({ Tensor }) => new Tensor([1, 2]),
    ({ Tensor }) => new Tensor([]),
    ({ Tensor }) => new Tensor("float32", [1]).reshape([2]),
    ({ Tensor }) => new Tensor("float32", [1]).gpuBuffer,
    (ort) => disposed(ort).data,
  ],
  { throws: true },
);

const feedsOf = ({ Tensor }) => ({ x: new Tensor("float32", [1, 2, 3, 4], [2, 2]), ids: new Tensor("int64", [7]) });
const open = (ort, ...args) => ort.InferenceSession.create(...(args.length > 0 ? args : [MODEL]));
const runFrom = async (ort, ...args) => (await open(ort, ...args)).run(feedsOf(ort));
const runWith = async (ort, ...args) => (await open(ort)).run(feedsOf(ort), ...args);
const feeding = async (ort, changes) => (await open(ort)).run({ ...feedsOf(ort), ...changes });
const padded = Uint8Array.from([0, 0, 0, ...MODEL, 255]).buffer;
const IGNORED = {
  executionProviders: ["wasm"],
  graphOptimizationLevel: "all",
  enableCpuMemArena: false,
  logSeverityLevel: 4,
  extra: {},
};

async function signatureOf(ort, ...args) {
  const { inputNames, outputNames, inputMetadata, outputMetadata } = await open(ort, ...args);
  return { inputNames, outputNames, inputMetadata, outputMetadata };
}

async function withWeights(ort, location, ...externalData) {
  return (await open(ort, externalModel(location), { externalData })).run({});
}

compare("sessions", [
  (ort) => signatureOf(ort),
  async (ort) => (await signatureOf(ort, MODEL, { freeDimensionOverrides: { batch: 2 } })).inputMetadata,
  (ort) =>
    signatureOf(
      ort,
      modelOf({ inputs: { x: ["float32"] }, nodes: [node("Neg", ["x"], ["y"])], outputs: [["y", "float32"]] }),
    ),
  (ort) => runFrom(ort, join(folder, "model.onnx"), IGNORED),
  (ort) => runFrom(ort, MODEL.slice().buffer),
  (ort) => runFrom(ort, padded, 3, MODEL.length, IGNORED),
  (ort) => runFrom(ort, padded.slice(0, -1), 3),
  (ort) => runWith(ort, ["same"]),
  (ort) => runWith(ort, { y: null }, { tag: "one" }),
  (ort) => runWith(ort, { logSeverityLevel: 4 }),
  (ort) => feeding(ort, { x: new theirs.Tensor("float32", new Float32Array([9, 1, 2]).subarray(1), [1, 2]) }),
  (ort) => signatureOf(ort, TEXT_MODEL),
  async (ort) => (await open(ort, TEXT_MODEL)).run({ words: new ort.Tensor("string", ["a", "é"], [2, 1]) }),
  (ort) => withWeights(ort, "w.bin", { path: "w.bin", data: WEIGHTS }),
  (ort) => withWeights(ort, "w.bin", { path: "./w.bin", data: join(folder, "weights.bin") }),
  (ort) => withWeights(ort, "w.bin", { path: "w.bin", data: new Blob([WEIGHTS]) }),
]);

compare(
  "bad calls",
  [
    (ort) => open(ort, 3),
    (ort) => open(ort, join(folder, "missing.onnx")),
    (ort) => open(ort, WEIGHTS),
    (ort) => open(ort, MODEL, "fast"),
    (ort) => open(ort, padded, 3, padded.byteLength),
    (ort) => withWeights(ort, "w.bin"),
    async (ort) => (await open(ort)).run([]),
    (ort) => runWith(ort, []),
    (ort) => runWith(ort, null),
    (ort) => runWith(ort, ["z"]),
    (ort) => runWith(ort, { terminate: true }),
    (ort) => runWith(ort, { y: new ort.Tensor("float32", [1]) }),
    (ort) => feeding(ort, { ids: undefined }),
    (ort) => feeding(ort, { other: new ort.Tensor("float32", [1]) }),
    (ort) => feeding(ort, { ids: new ort.Tensor("int32", [1]) }),
    (ort) => feeding(ort, { x: new ort.Tensor("float32", [1, 2, 3], [1, 3]) }),
    async (ort) => {
      const session = await open(ort);
      await session.release();
      return session.run(feedsOf(ort));
    },
  ],
  { throws: true },
);

// onnxruntime-web returns that tensor too, but leaves it as it was, against its documentation.
test("an output goes into the tensor that fetches gives for it", async () => {
  const y = new ours.Tensor("float32", new Float32Array(4), [2, 2]);
  assert.equal((await runWith(ours, { y })).y, y);
  assert.deepEqual([...y.data], [11, 22, 13, 24]);
});

test("its types stand in for onnxruntime-common's", () => {
  const options = [
    "--ignoreConfig",
    "--noEmit",
    "--strict",
    "--skipLibCheck",
    "--module",
    "nodenext",
    "--target",
    "esnext",
  ];
  execFileSync(join(ROOT, "node_modules/.bin/tsc"), [...options, join(ROOT, "test/transformers/types.ts")], {
    stdio: "inherit",
  });
});

test("images convert alike in a page", async () => {
  const convert = async ({ Tensor }) => {
    const image = new ImageData(
      Uint8ClampedArray.from({ length: 24 }, (_, i) => (i % 4 === 3 ? 255 : 9 * i)),
      3,
      2,
    );
    const plain = await Tensor.fromImage(image);
    const norm = { mean: [2, 4, 8], bias: 3 };
    const tensors = [
      plain,
      await Tensor.fromImage(image, { tensorFormat: "BGR", norm }),
      await Tensor.fromImage(image, { tensorFormat: "RGBA" }),
    ];
    tensors.push(await Tensor.fromImage(await createImageBitmap(image), {}));
    return [...tensors.map(({ dims, data }) => [dims, [...data]]), [...plain.toImageData().data]];
  };
  const [actual, expected, fromUrl] = await inPage(`
    import * as ours from "../../dist/ort/index.js";
    import * as theirs from "onnxruntime-common";
    const convert = ${convert};
    const throughUrl = () => ours.Tensor.fromImage(new ours.Tensor("float32", [0, 0.2, 1], [1, 3, 1, 1]).toDataURL(), { dataType: "uint8", tensorLayout: "NHWC", resizedWidth: 2 });
    globalThis.main = async () => [await convert(ours), await convert(theirs), [...(await throughUrl()).data]];
  `);
  assert.deepEqual(actual, expected);
  assert.deepEqual(fromUrl, [0, 51, 255, 0, 51, 255]);
});
