// Damaged models give results or LanewiseErrors, never another error, a trap or a leak.
import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { createDevice, LanewiseError, ones, scope } from "lanewise";
import { loadOnnx } from "lanewise/onnx";
import { decode } from "../../../dist/onnx/format/decode.js";
import { encode } from "../../../dist/onnx/format/encode.js";
import { allNodes } from "../../../dist/onnx/format/walk.js";
import { supportedOperators } from "../../../dist/onnx/operators/index.js";
import { floats, graphOf, integer, integers, modelOf, node } from "./support.js";

const RUNS = Number(process.env.LANEWISE_MUTATIONS ?? 300);
const SEED = Number(process.env.LANEWISE_SEED ?? 1);
const device = await createDevice({ threads: 1, maxMemory: 16 << 20 });

function ramp(...shape) {
  const length = shape.reduce((count, size) => count * size, 1);
  return floats(
    shape,
    Array.from({ length }, (_, i) => 1 + i / length),
  );
}

const MODELS = {
  convolutional: modelOf({
    inputs: { x: ["float32", [1, 2, 6, 6]] },
    constants: { w: ramp(2, 2, 3, 3), b: ramp(2), pads: integers(0, 0, 1, 1, 0, 0, 1, 1), fc: ramp(2, 2) },
    nodes: [
      node("Pad", ["x", "pads"], ["a"], { mode: "reflect" }),
      node("Conv", ["a", "w", "b"], ["c"], { strides: [1, 1], pads: [1, 1, 1, 1], dilations: [1, 1], group: 1 }),
      node("BatchNormalization", ["c", "b", "b", "b", "b"], ["d"]),
      node("MaxPool", ["d"], ["e"], { kernel_shape: [2, 2], strides: [2, 2], ceil_mode: 1 }),
      node("ConvTranspose", ["e", "w"], ["f"], { strides: [2, 2], output_padding: [1, 1] }),
      node("GlobalAveragePool", ["f"], ["g"]),
      node("Flatten", ["g"], ["h"], { axis: 1 }),
      node("Gemm", ["h", "fc", "b"], ["y"], { transB: 1 }),
    ],
  }),
  attending: modelOf({
    inputs: { ids: ["int64", [1, 3]] },
    constants: { table: ramp(3, 4), b: ramp(4), zero: integer(0), first: integers(0), rest: integers(-1, 2) },
    nodes: [
      node("Gather", ["table", "ids"], ["a"]),
      node("LayerNormalization", ["a", "b", "b"], ["c"], { axis: -1 }),
      node("Transpose", ["c"], ["d"], { perm: [0, 2, 1] }),
      node("MatMul", ["c", "d"], ["e"]),
      node("Softmax", ["e"], ["f"], { axis: 2 }),
      node("MatMul", ["f", "c"], ["g"]),
      node("Shape", ["g"], ["h"]),
      node("Gather", ["h", "zero"], ["i"]),
      node("Unsqueeze", ["i", "first"], ["j"]),
      node("Concat", ["j", "rest"], ["k"], { axis: 0 }),
      node("Reshape", ["g", "k"], ["l"]),
      node("Split", ["l"], ["m", "n"], { axis: 1, num_outputs: 2 }),
      node("Slice", ["m", "first", "j"], ["o"]),
      node("ReduceMean", ["o", "first"], ["y"], { keepdims: 0 }),
    ],
  }),
  detecting: modelOf({
    inputs: { x: ["float32", [1, 2, 3, 3]] },
    constants: {
      sizes: integers(1, 2, 4, 4),
      theta: ramp(1, 2, 3),
      rois: ramp(1, 4),
      item: integers(0),
      most: integers(2),
      boxes: integers(1, -1, 4),
      scores: ramp(1, 1, 2),
      w: ramp(1, 2, 1, 1),
    },
    nodes: [
      node("Resize", ["x", "", "", "sizes"], ["a"], { mode: "linear", antialias: 1 }),
      node("AffineGrid", ["theta", "sizes"], ["b"], { align_corners: 1 }),
      node("GridSample", ["a", "b"], ["c"]),
      node("DeformConv", ["c", "w", "a"], ["d"], { strides: [1, 1], group: 1, offset_group: 1 }),
      node("Add", ["c", "d"], ["e"]),
      node("RoiAlign", ["e", "rois", "item"], ["f"], { output_height: 2, output_width: 2, sampling_ratio: 0 }),
      node("Reshape", ["f", "boxes"], ["g"]),
      node("NonMaxSuppression", ["g", "scores", "most"], ["y"]),
    ],
  }),
  listening: modelOf({
    inputs: { x: ["float32", [1, 12, 1]] },
    constants: {
      step: integer(4),
      length: integer(6),
      frames: integers(1, 2, 8),
      w: ramp(1, 16, 8),
      r: ramp(1, 16, 4),
      angles: ramp(3, 1),
      places: ["int64", [1, 1], [2]],
    },
    nodes: [
      node("HannWindow", ["length"], ["window"], { periodic: 1 }),
      node("STFT", ["x", "step", "window"], ["a"]),
      node("Reshape", ["a", "frames"], ["b"]),
      node("LSTM", ["b", "w", "r"], ["", "c"], { hidden_size: 4, layout: 0 }),
      node("Attention", ["c", "c", "c"], ["d"], { q_num_heads: 2, kv_num_heads: 2, is_causal: 1 }),
      node("Transpose", ["d"], ["e"], { perm: [1, 0, 2] }),
      node("RotaryEmbedding", ["e", "angles", "angles", "places"], ["y"], { num_heads: 2 }),
    ],
  }),
  looping: modelOf({
    inputs: { x: ["float32", [3]] },
    constants: { count: integer(3), go: ["bool", [], [1]], k: integers(2) },
    nodes: [
      node("Loop", ["count", "go", "x"], ["a", "b"], {
        body: graphOf({
          inputs: { turn: ["int64", []], on: ["bool", []], value: ["float32", [3]] },
          nodes: [node("Add", ["value", "x"], ["next"])],
          outputs: ["on", "next", "value"],
        }),
      }),
      node("TopK", ["b", "k"], ["c", "d"], { axis: 1 }),
      node("ScatterElements", ["b", "d", "c"], ["e"], { axis: 1, reduction: "add" }),
      node("Cast", ["e"], ["f"], { to: 6 }),
      node("NonZero", ["f"], ["y"]),
    ],
  }),
};

/** Loads and runs a model on ones, and says whether that gave a result. A loop that has become endless is stopped. */
async function attempt(bytes, patience = 50) {
  const tensorsBefore = device.memory().tensors;
  const owned = [];
  try {
    const model = await loadOnnx(bytes, { device });
    owned.push(model);
    const feedOf = ({ dtype, shape = [] }) =>
      ones(
        shape.map((size) => Number(size) || 1),
        { dtype, device },
      );
    const feeds = scope(() => Object.fromEntries(model.inputs.map((input) => [input.name, feedOf(input)])));
    owned.push(...Object.values(feeds));
    owned.push(...Object.values(await model.run(feeds, { signal: AbortSignal.timeout(patience) })));
    return "ran";
  } catch (error) {
    if (error instanceof LanewiseError) return "refused";
    if (error.name === "TimeoutError") return "stopped";
    throw error;
  } finally {
    for (const each of owned) each.dispose();
    assert.equal(device.memory().tensors, tensorsBefore);
  }
}

const pick = (list, index) => list[index % list.length];
const ODD_INTEGERS = [0n, 1n, -1n, 2n, -2n, 3n, 7n, -5n, 1000n, 2n ** 31n, -(2n ** 31n), 2n ** 63n - 1n, -(2n ** 63n)];
const OPERATORS = supportedOperators().map(({ name }) => name);

/** Changes that leave the file well formed, so that they reach the operators. Each takes three random integers. */
const EDITS = [
  function operator({ nodes }, a, b) {
    const name = pick(OPERATORS, b).split(".");
    Object.assign(pick(nodes, a), { opType: name.pop(), domain: name.join("."), attribute: [] });
  },
  function input({ nodes, names }, a, b, c) {
    const { input } = pick(nodes, a);
    input[b % (input.length + 1)] = pick(names, c);
  },
  function attribute({ nodes }, a, b, c) {
    const changed = pick(
      nodes.flatMap((each) => each.attribute),
      a,
    );
    if (changed?.ints.length) changed.ints.splice(b % changed.ints.length, b % 3, pick(ODD_INTEGERS, c));
    else if (changed) changed.i = pick(ODD_INTEGERS, c);
  },
  function element({ graph }, a, b, c) {
    const lists = graph.initializer.filter(({ dataType }) => dataType === 7);
    const { rawData } = pick(lists, a);
    rawData.set(new Uint8Array(BigInt64Array.of(pick(ODD_INTEGERS, c)).buffer), (8 * b) % rawData.length);
  },
  function inputType({ graph }, a, b, c) {
    const { tensorType } = graph.input[0].type;
    if (a % 2) tensorType.elemType = b % 17;
    else tensorType.shape.dim.splice(b % 4, 1, ...(c % 5 === 4 ? [] : [{ dimValue: c % 5 }]));
  },
  function opset({ model }, a) {
    model.opsetImport[0].version = 7 + (a % 21);
  },
];

function edited(bytes, edits) {
  const model = decode("model", bytes.slice());
  const { graph } = model;
  const nodes = [...allNodes(graph.node)];
  const names = ["", ...nodes.flatMap(({ input }) => input)];
  for (const [edit, ...numbers] of edits) edit({ model, graph, nodes, names }, ...numbers);
  return encode("model", model);
}

function flipped(bytes, changes) {
  const copy = bytes.slice();
  for (const [place, byte] of changes) copy[place % copy.length] = byte;
  return copy;
}

const number = fc.noBias(fc.nat(100_000));
const few = (...parts) => fc.array(fc.tuple(...parts), { minLength: 1, maxLength: 3 });

for (const [name, bytes] of Object.entries(MODELS)) {
  for (const [kind, changes, damage] of [
    ["bytes", few(number, fc.nat(255)), flipped],
    ["messages", few(fc.constantFrom(...EDITS), number, number, number), edited],
  ]) {
    test(`a ${name} model with damaged ${kind}`, async () => {
      assert.equal(await attempt(bytes, 60_000), "ran");
      const liveBytes = device.memory().liveBytes;
      const outcomes = new Set();
      const property = fc.asyncProperty(changes, async (each) => void outcomes.add(await attempt(damage(bytes, each))));
      await fc.assert(property, { seed: SEED, numRuns: RUNS, endOnFailure: true });
      assert.ok(outcomes.has("refused") && outcomes.size > 1, "some damaged models run, and some are refused");
      // The device's random generator keeps its state, once an operator has used it.
      assert.ok(device.memory().liveBytes <= liveBytes + 128);
      assert.equal(await attempt(bytes, 60_000), "ran");
    });
  }
}
