// What ONNX's own cases leave out: older spellings, and inputs that other runtimes got wrong. Expected values are worked
// out from the specification.
import assert from "node:assert/strict";
import { test } from "node:test";
import { manualSeed, tensor } from "lanewise";
import { loadOnnx } from "lanewise/onnx";
import { assertNear, evaluate, floats, integer, integers, modelOf, node } from "./support.js";

/** One node. Its first input is fed and the others are initializers. */
async function apply(opType, [first, ...rest], attributes, opset) {
  const constants = Object.fromEntries(rest.flatMap((input, i) => (input ? [[`c${i}`, input]] : [])));
  const names = ["x", ...rest.map((input, i) => (input ? `c${i}` : ""))];
  return (await evaluate({ nodes: [node(opType, names, ["y"], attributes)], feeds: { x: first }, constants, opset })).y;
}

const row = (...elements) => floats([1, 1, elements.length], elements);
const vector = (...elements) => floats([elements.length], elements);
const [INT64_MAX, INT64_MIN] = [2n ** 63n - 1n, -(2n ** 63n)];
const overhang = { kernel_shape: [2], strides: [2], ceil_mode: 1 };

/** title, operator, inputs, attributes, expected, opset */
const CASES = [
  ["a window that hangs over", "AveragePool", [row(2, 4, 6)], { ...overhang, count_include_pad: 1 }, [3, 6]],
  ["a window that starts in padding", "MaxPool", [row(1, 2, 3, 4, 5)], { ...overhang, pads: [1, 1] }, [1, 3, 5]],
  ["a sum that hangs over", "LpPool", [row(3, -4, 5)], { ...overhang, p: 1 }, [7, 5]],
  ["SAME_UPPER", "ConvTranspose", [row(1, 2), row(1, 1, 1)], { strides: [2], auto_pad: "SAME_UPPER" }, [1, 1, 3, 2]],
  ["SAME_LOWER", "ConvTranspose", [row(1, 2), row(1, 1, 1)], { strides: [2], auto_pad: "SAME_LOWER" }, [1, 3, 2, 2]],
  [
    "SAME_UPPER with a stride and a dilation",
    "Conv",
    [row(1, 2, 3, 4), row(1, 10)],
    { strides: [2], dilations: [3], auto_pad: "SAME_UPPER" },
    [30, 2],
  ],
  [
    "a large mean",
    "LayerNormalization",
    [vector(50000, 50001, 50002, 50003), vector(1, 1, 1, 1)],
    {},
    [-1.34164, -0.44721, 0.44721, 1.34164],
  ],
  [
    "float16 squares",
    "LayerNormalization",
    [
      ["float16", [2], [300, -300]],
      ["float16", [2], [1, 1]],
    ],
    {},
    [1, -1],
  ],
  ["infinities", "ReduceLogSumExp", [vector(-Infinity, -Infinity)], {}, [-Infinity]],
  ["an infinity", "Softmax", [vector(0, -Infinity, 0)], {}, [0.5, 0, 0.5]],
  ["no inner size", "MatMul", [floats([2, 0], []), floats([0, 3], [])], {}, [0, 0, 0, 0, 0, 0]],
  ["no elements", "ReduceSum", [floats([0], [])], {}, [0]],
  ["integers past 2^24", "ReduceSum", [["int32", [2], [16777217, 1]]], {}, [16777218]],
  ["integers round towards zero", "ReduceMean", [["int32", [2], [-3, 0]]], {}, [-1]],
  ["integers round towards zero", "Div", [integers(-7, 7), integers(2, -2)], {}, [-3, -3]],
  ["the largest end", "Slice", [vector(1, 2, 3), integers(1), integers(INT64_MAX)], {}, [2, 3]],
  [
    "the least end, backwards",
    "Slice",
    [vector(1, 2, 3), integers(-1), integers(INT64_MIN), undefined, integers(-1)],
    {},
    [3, 2, 1],
  ],
  ["the largest step", "Slice", [vector(1, 2, 3), integers(1), integers(9), undefined, integers(INT64_MAX)], {}, [2]],
  ["an end before the start", "Slice", [vector(1, 2, 3), integers(2), integers(1)], {}, []],
  ["a crop, then a reflection", "Pad", [vector(1, 2, 3, 4), integers(-1, 2)], { mode: "reflect" }, [2, 3, 4, 3, 2]],
  ["a negative index", "Gather", [vector(1, 2, 3), integer(-1)], {}, 3],
  ["the least value above the greatest", "Clip", [vector(0, 5), floats([], [3]), floats([], [1])], {}, [1, 1]],
  [
    "no saturation in 16 bits",
    "MatMulInteger",
    [
      ["uint8", [1, 2], [255, 255]],
      ["int8", [2, 1], [127, 127]],
    ],
    {},
    [64770],
  ],
  [
    "ties go to even",
    "QuantizeLinear",
    [vector(0.5, 1.5, 2.5, -1.5, 300), floats([], [1]), ["int8", [], [0]]],
    {},
    [0, 2, 2, -2, 127],
  ],
  [
    "neighbouring query heads share a key head",
    "Attention",
    [floats([1, 4, 1, 1], [1, 1, 1, 1]), floats([1, 2, 1, 1], [1, 1]), floats([1, 2, 1, 1], [0, 1])],
    {},
    [0, 0, 1, 1],
  ],
  ["zeros outside, even beside an infinity", "GridSample", [row(Infinity, 1), floats([1, 2, 1], [-9, 9])], {}, [0, 0]],
  [
    "a scale of 0.7 leaves 7 of 10",
    "Resize",
    [vector(0, 1, 2, 3, 4, 5, 6, 7, 8, 9), undefined, vector(0.7)],
    { coordinate_transformation_mode: "asymmetric", nearest_mode: "floor" },
    [0, 1, 2, 4, 5, 7, 8],
  ],
  ["p = 1", "GlobalLpPool", [row(3, -4)], { p: 1 }, [7]],

  [
    "a slope for each channel",
    "PRelu",
    [floats([1, 2, 2], [-1, -1, -1, -1]), vector(0.1, 0.5)],
    {},
    [-0.1, -0.1, -0.5, -0.5],
    6,
  ],
  [
    "a slope that broadcasts",
    "PRelu",
    [floats([1, 2, 2], [-1, -1, -1, -1]), vector(0.1, 0.5)],
    {},
    [-0.1, -0.5, -0.1, -0.5],
    7,
  ],
  [
    "B from an axis on",
    "Sub",
    [floats([2, 2], [1, 2, 3, 4]), vector(10, 20)],
    { broadcast: 1, axis: 0 },
    [-9, -8, -17, -16],
    6,
  ],
  ["B at the end", "Mul", [floats([2, 2], [1, 2, 3, 4]), vector(10, 20)], { broadcast: 1 }, [10, 40, 30, 80], 6],
  [
    "B from an axis on",
    "Less",
    [floats([2, 2], [1, 2, 3, 4]), vector(2, 9)],
    { broadcast: 1, axis: 0 },
    [true, false, true, true],
    6,
  ],
  ["C is broadcast", "Gemm", [floats([2, 1], [1, 2]), floats([1, 1], [3]), vector(10)], { broadcast: 1 }, [13, 16], 6],
  ["is_test", "Dropout", [vector(1, 2, 3)], { is_test: 1, ratio: { float: 0.9 } }, [1, 2, 3], 6],
  ...[
    [1, [-1, 1.5]],
    [0, [-1, 1]],
  ].map(([isTest, expected]) => [
    `is_test is ${isTest}`,
    "BatchNormalization",
    [row(1, 6), vector(1), vector(0), vector(3), vector(4)],
    { is_test: isTest, epsilon: { float: 0 } },
    expected,
    6,
  ]),
  ["attributes", "Slice", [vector(1, 2, 3)], { starts: [1], ends: [INT64_MAX] }, [2, 3], 9],
  ["attributes", "Pad", [vector(1)], { pads: [1, 2], value: { float: 7 } }, [7, 1, 7, 7], 10],
  ["attributes", "Clip", [vector(-1, 3, 9)], { min: { float: 0 }, max: { float: 6 } }, [0, 3, 6], 10],
  ["an attribute", "Upsample", [vector(0, 4)], { mode: "linear", scales: { floats: [2] } }, [0, 2, 4, 4], 7],
  ["an attribute", "TopK", [vector(1, 3, 2)], { k: 2 }, [3, 2], 9],
  ["an attribute", "ReduceSum", [floats([2, 2], [1, 2, 3, 4])], { axes: [1] }, [3, 7], 12],
  ["all the later axes as one", "Softmax", [floats([1, 2, 2], [0, 0, 0, 0])], {}, [0.25, 0.25, 0.25, 0.25], 12],
  [
    "parameters for each group",
    "GroupNormalization",
    [floats([1, 4, 1], [0, 2, 0, 2]), vector(1, 10), vector(0, 5)],
    { num_groups: 2, epsilon: { float: 0 } },
    [-1, 1, -5, 15],
    18,
  ],
  [
    "parameters for each place",
    "BatchNormalization",
    [
      row(1, 2),
      ...[
        [2, 3],
        [0, 1],
        [0, 1],
        [1, 4],
      ].map((pair) => floats([1, 2], pair)),
    ],
    { spatial: 0, epsilon: { float: 0 } },
    [2, 2.5],
    7,
  ],
];

for (const [title, opType, inputs, attributes, expected, opset] of CASES) {
  test(`${opType}${opset ? ` in opset ${opset}` : ""}: ${title}`, async () => {
    assertNear(await apply(opType, inputs, attributes, opset), expected);
  });
}

test("a NaN at any place survives ReduceMax and Relu", async () => {
  for (let length = 1; length <= 17; length++) {
    const rows = Array.from({ length: length * length }, (_, i) => (i % (length + 1) === 0 ? Number.NaN : 1));
    const x = floats([length, length], rows);
    assert.deepEqual((await apply("ReduceMax", [x, integers(1)])).flat(), Array(length).fill(Number.NaN));
    assert.deepEqual((await apply("Relu", [x])).flat(), rows);
  }
});

test("Dropout in opset 6 drops unless it is a test", async () => {
  manualSeed(1);
  const y = await apply("Dropout", [vector(...Array(64).fill(1))], { ratio: { float: 0.75 } }, 6);
  assert.deepEqual([...new Set(y)].sort(), [0, 4]);
});

const filled = (...shape) => floats(shape, Array(shape.reduce((a, b) => a * b)).fill(1));

test("an LSTM clips the sums of its gates, and not its memory", async () => {
  const inputs = [filled(8, 1, 1), filled(1, 4, 1), floats([1, 4, 1], [0, 0, 0, 0])];
  // The last output in onnxruntime. No sum is past 1, so a clip of 1 changes nothing.
  assertNear((await apply("LSTM", inputs, { hidden_size: 1, clip: { float: 1 } })).at(-1), 0.699, 1e-3);
});

test("a recurrent operator refuses a length that its input does not have", async () => {
  const run = (...lengths) =>
    apply("GRU", [filled(5, 2, 1), filled(1, 3, 1), filled(1, 3, 1), undefined, ["int32", [2], lengths]], {
      hidden_size: 1,
    });
  await assert.rejects(run(6, 5), { code: "ARGUMENT", message: /from 0 to the 5 steps of the input, not 6/ });
  await assert.rejects(run(5, -1), { code: "ARGUMENT", message: /not -1/ });
  assert.equal((await run(5, 0)).length, 5);
});

test("an input that is declared as a scalar takes any shape, as in onnxruntime", async () => {
  const inputs = { a: ["float32", [3]], b: ["float32", []] };
  const divide = async (b) => {
    const model = await loadOnnx(modelOf({ inputs, nodes: [node("Div", ["a", "b"], ["y"])] }));
    return model.runSync({ a: tensor([8, 16, 32]), b: tensor(b) }).y.toArray();
  };
  assert.deepEqual(await divide([8]), [1, 2, 4]);
  assert.deepEqual(await divide([8, 4, 2]), [1, 4, 16]);
});

test("rounding does not choose the phases of a real signal's real bins", async () => {
  const nodes = [
    node("DFT", ["x"], ["spectrum"], { onesided: 1 }),
    node("Split", ["spectrum"], ["real", "imaginary"], { axis: -1, num_outputs: 2 }),
    node("Sign", ["imaginary"], ["y"]),
  ];
  for (const length of [4, 6, 7, 20]) {
    for (const size of [1e-9, 1, 3.3, 1e9]) {
      const signal = Array.from({ length }, (_, i) => (i % 2 ? 1 + Math.sin(i) / 2 : -5) * size);
      const feeds = { x: floats([1, length, 1], signal) };
      const signs = (await evaluate({ nodes, feeds })).y.flat(2);
      assert.ok(signs[0] === 1 && (length % 2 === 1 || signs.at(-1) === 0), `${length} samples of ${size}: ${signs}`);
    }
  }
});

test("no bin of a constant signal is 0, whose exported phase would be NaN", async () => {
  const feeds = { x: floats([1, 20, 1], Array(20).fill(-0.5)) };
  const [bins] = (await evaluate({ nodes: [node("DFT", ["x"], ["y"], { onesided: 1 })], feeds })).y;
  for (const [real, imaginary] of bins.slice(1)) {
    assert.ok(Math.abs(Math.atan(imaginary / real)) <= Math.PI / 2 && Math.hypot(real, imaginary) < 1e-14);
  }
});

test("each coordinate of GatherND is checked against its own dimension", async () => {
  const data = floats([2, 2], [1, 2, 3, 4]);
  assert.deepEqual(await apply("GatherND", [data, ["int64", [1, 2], [-1, -2]]]), [3]);
  await assert.rejects(apply("GatherND", [data, ["int64", [1, 2], [0, 2]]]), { code: "INDEX" });
});

test("random operators follow their distributions and the seed, and are not folded", async () => {
  const count = 20_000;
  const nodes = [
    node("RandomNormal", [], ["normal"], { shape: [count], mean: { float: 3 }, scale: { float: 2 } }),
    node("RandomUniformLike", ["normal"], ["uniform"], { low: { float: -1 }, high: { float: 5 } }),
    node("Multinomial", ["logits"], ["classes"], { sample_size: count }),
    node("Dropout", ["uniform", "ratio", "training"], ["dropped", "mask"]),
  ];
  const constants = {
    logits: floats([1, 2], [0, Math.log(3)]),
    ratio: floats([], [0.25]),
    training: ["bool", [], [1]],
  };
  const draw = () => evaluate({ nodes, constants, outputs: ["normal", "uniform", "classes", "dropped", "mask"] });
  const mean = (list) => list.reduce((total, element) => total + element, 0) / count;
  manualSeed(1);
  const first = await draw();
  const { normal, uniform, classes, dropped, mask } = first;
  assertNear([mean(normal), Math.sqrt(mean(normal.map((x) => (x - 3) ** 2)))], [3, 2], 0.05);
  assertNear([Math.min(...uniform), mean(uniform), Math.max(...uniform)], [-1, 2, 5], 0.05);
  assertNear([mean(classes[0]), mean(mask)], [0.75, 0.75], 0.02);
  assertNear(
    dropped,
    uniform.map((x, i) => (mask[i] ? x / 0.75 : 0)),
  );
  assert.notDeepEqual((await draw()).normal, normal);
  manualSeed(1);
  assert.deepEqual(await draw(), first);
});
