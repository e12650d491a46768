// What test/models cannot ask of onnxruntime on a CPU, and the errors. Expected values are worked out from the schemas.
import assert from "node:assert/strict";
import { test } from "node:test";
import { assertNear, evaluate, floats, node } from "./support.js";

const int32 = (...elements) => ["int32", [elements.length], elements];
const filled = (shape, element = 0) => floats(shape, Array(shape.reduce((a, b) => a * b)).fill(element));

/** One node of onnxruntime's domain, whose inputs are fed by name from their place in `names`. */
function contrib(opType, names, feeds, attributes, outputs = ["y"]) {
  const inputs = names.map((name) => (name in feeds ? name : ""));
  return evaluate({ nodes: [node(opType, inputs, outputs, attributes, { domain: "com.microsoft" })], feeds, outputs });
}

const GROUPED_INPUTS =
  "q k v past.key past.value lasts total cos sin places bias sinks kScale vScale qNorm kNorm unpadded".split(" ");

function grouped(feeds, attributes, outputs) {
  return contrib(
    "GroupQueryAttention",
    GROUPED_INPUTS,
    feeds,
    { num_heads: 1, kv_num_heads: 1, ...attributes },
    outputs,
  );
}

/** One token after one in the cache, with heads of 2. The first feature of the result is the new token's share. */
const STEP = {
  q: floats([1, 1, 2], [3, 4]),
  k: floats([1, 1, 2], [0, 2]),
  v: floats([1, 1, 2], [1, 0]),
  "past.key": filled([1, 1, 1, 2]),
  "past.value": filled([1, 1, 1, 2]),
  lasts: int32(1),
  total: int32(2),
};

test("GroupQueryAttention normalizes queries and keys before it turns them, each with its own epsilon", async () => {
  const quarterTurn = { cos: floats([2, 1], [1, 0]), sin: floats([2, 1], [0, 1]) };
  const norms = { qNorm: floats([2], [1, 0.5]), kNorm: floats([2], [7, 3]) };
  const attributes = { do_rotary: 1, qk_norm_epsilon: { float: 3.5 }, k_norm_epsilon: { float: 0.25 } };
  const { y, key } = await grouped({ ...STEP, ...quarterTurn, ...norms }, attributes, ["y", "key"]);
  // The roots are 4 and 1.5, so the query becomes [0.75, 0.5] and the key [0, 4]. Their product is 2, turned or not.
  assertNear(key, [0, 0, -4, 0]);
  assertNear(y, [1 / (1 + Math.exp(-2 / Math.SQRT2)), 0]);
});

test("GroupQueryAttention leaves the padding of a chunk out of a window's cache", async () => {
  const chunk = { q: filled([1, 3, 2]), k: filled([1, 3, 2]), v: floats([1, 3, 2], [6, 6, 99, 99, 99, 99]) };
  const past = { "past.key": filled([1, 1, 2, 2]), "past.value": floats([1, 1, 2, 2], [2, 2, 4, 4]) };
  const feeds = { ...chunk, ...past, lasts: int32(5), total: int32(9), unpadded: int32(1) };
  const { y, value } = await grouped(feeds, { sliding_window_cache: 1, local_window_size: 2 }, ["y", "key", "value"]);
  assertNear(y[0][0], [5, 5]);
  assertNear(value, [4, 4, 6, 6]);
});

test("a cache of the wrong shape is reported as that input", async () => {
  const heads = { q: filled([1, 1, 2]), k: filled([1, 1, 2]), v: filled([1, 1, 2]) };
  const wrongValue = { "past.value": filled([1, 2, 1, 2]) };
  const state = { ...heads, "past.state": filled([1, 1, 2, 3]) };
  const linear = { q_num_heads: 1, kv_num_heads: 1, update_rule: "linear" };
  const multiHead = ["q", "k", "v", "", "", "", "past.key", "past.value"];
  const cases = [
    [() => grouped({ ...STEP, ...wrongValue }), /"past.value" must be \[1, 1, 1, 2\] here, not float32\[1, 2, 1, 2\]/],
    [() => grouped({ ...STEP, "past.key": filled([1, 1, 1, 0]) }), /"past.key" must be \[1, 1, 1, 2\]/],
    [() => grouped({ ...STEP, lasts: int32(4), total: int32(5) }), /"past.key" must be \[1, 1, 4, 2\]/],
    [() => grouped(STEP, { sliding_window_cache: 1, local_window_size: 3 }), /"past.key" must be \[1, 1, 3, 2\]/],
    [
      () =>
        contrib(
          "MultiHeadAttention",
          multiHead,
          { ...heads, "past.key": STEP["past.key"], ...wrongValue },
          { num_heads: 1 },
        ),
      /"past.value" must be \[1, 1, 1, 2\]/,
    ],
    [
      () => contrib("LinearAttention", ["q", "k", "v", "past.state"], state, linear),
      /"past.state" must be \[1, 1, 2, 2\]/,
    ],
  ];
  for (const [run, message] of cases) await assert.rejects(run, { code: "SHAPE", message });
});

test("a length past the cache is refused while the model runs", async () => {
  await assert.rejects(grouped({ ...STEP, lasts: int32(2) }), { code: "INDEX", message: /no room for position 2/ });
});

test("an attribute at its default is accepted, and only another value is refused", async () => {
  const defaults = { sliding_window_cache: 0, k_quant_type: "NONE", v_quant_type: "NONE", kv_cache_bit_width: 8 };
  assertNear((await grouped(STEP, defaults)).y, [1 / (1 + Math.exp(-8 / Math.SQRT2)), 0]);
  await assert.rejects(grouped(STEP, { k_quant_type: "PER_TENSOR" }), { code: "UNSUPPORTED", message: /k_quant_type/ });
  const convolve = (attributes) =>
    contrib("CausalConvWithState", ["x", "w"], { x: filled([1, 1, 2], 1), w: filled([1, 1, 2], 1) }, attributes);
  assertNear((await convolve({ ndim: 1, state_window: 0, state_channels_last: -1 })).y, [1, 2]);
  await assert.rejects(convolve({ state_window: 2 }), { code: "UNSUPPORTED", message: /state_window is 2/ });
});

test("Attention adds a mask of integers to the scores, and hides the keys past its end", async () => {
  for (const dtype of ["int64", "uint8"]) {
    const feeds = { q: filled([1, 1, 1, 1]), k: filled([1, 1, 3, 1]), v: floats([1, 1, 3, 1], [0, 1, 50]) };
    const nodes = [node("Attention", ["q", "k", "v", "mask"], ["y"])];
    const { y } = await evaluate({ nodes, feeds: { ...feeds, mask: [dtype, [1, 2], [0, 2]] }, opset: 24 });
    assertNear(y, 1 / (1 + Math.exp(-2)));
  }
});

test("MoE takes its gates interleaved, in halves or from a layer of their own", async () => {
  const names = ["x", "scores", "fc1", "", "fc2", "", "fc3"];
  const rest = { x: filled([1, 1], 1), scores: filled([1, 1]), fc2: floats([1, 1, 2], [1, 10]) };
  const silu = (x) => x / (1 + Math.exp(-x));
  const gelu = (x) => (x * (1 + Math.tanh(Math.sqrt(2 / Math.PI) * (x + 0.044715 * x ** 3)))) / 2;
  const apart = { fc1: floats([1, 2, 1], [1, 2]), fc3: floats([1, 2, 1], [3, 4]) };
  for (const [activation_type, swiglu_fusion, layers, activate] of [
    ["swiglu", 2, { fc1: floats([1, 4, 1], [1, 2, 3, 4]) }, silu],
    ["geglu", 1, { fc1: floats([1, 4, 1], [1, 3, 2, 4]) }, gelu],
    ["swiglu", 0, apart, silu],
    ["silu", 0, apart, silu],
  ]) {
    const { y } = await contrib("MoE", names, { ...rest, ...layers }, { activation_type, swiglu_fusion });
    assertNear(y, 3 * activate(1) + 40 * activate(2));
  }
});

test("MatMulNBits takes each feature's scale and packed zero point from the block that g_idx names", async () => {
  const feeds = {
    x: floats([1, 32], [1, 100, ...Array(30).fill(0)]),
    codes: ["uint8", [1, 2, 8], Array(16).fill(0x97)],
    scales: floats([2], [2, 3]),
    zeros: ["uint8", [1], [0x51]],
    groups: int32(...Array.from({ length: 32 }, (_, feature) => 1 - (feature % 2))),
  };
  const { y } = await contrib("MatMulNBits", Object.keys(feeds), feeds, {
    K: 32,
    N: 1,
    block_size: 16,
    weight_prepacked: 0,
  });
  assertNear(y, (7 - 5) * 3 + 100 * (9 - 1) * 2);
});
