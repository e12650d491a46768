// Models and modules whose weights stay in their stored width.
import assert from "node:assert/strict";
import { test } from "node:test";
import { compile, createDevice, noGrad, scope, tensor } from "lanewise";
import { Linear } from "lanewise/nn";
import { loadOnnx } from "lanewise/onnx";
import "../../support/devices.js";
import { assertNear, create, evaluate, integers, modelOf, node } from "../onnx/support.js";
import { Draws } from "./support.js";

const listed = ({ dtype, shape, elements }) => [dtype, shape, elements];
const microsoft = (opType, input, output, attributes) =>
  node(opType, input, output, attributes, { domain: "com.microsoft" });

/** Multiples of 1/64, which every float type holds. */
const sixtyFourths = (draws, dtype, shape) => draws.array(dtype, shape, () => draws.integer(-64, 64) / 64);

function fieldOf({ elements }, first, index, bits) {
  return (elements[first + Math.floor((index * bits) / 8)] >> ((index * bits) % 8)) & (2 ** bits - 1);
}

/** A weight as MatMulNBits has it, and its element of any column and depth. */
function drawBlocks(draws, { K, N, bits, block_size }, zeroKind, scaleType = "float32") {
  const blocks = Math.ceil(K / block_size);
  const [columnBytes, zeroBytes] = [(blocks * block_size * bits) / 8, Math.ceil((blocks * bits) / 8)];
  const [codes, scales] = [draws.codes("uint8", [N, columnBytes]), sixtyFourths(draws, scaleType, [N, blocks])];
  const zeros = { packed: draws.codes("uint8", [N, zeroBytes]), floats: draws.floats([N, blocks], 0, 3) }[zeroKind];
  const weightAt = (column, k) => {
    const block = Math.floor(k / block_size);
    const stored = zeroKind === "packed" ? fieldOf(zeros, column * zeroBytes, block, bits) : undefined;
    const zero = stored ?? zeros?.elements[column * blocks + block] ?? 2 ** (bits - 1);
    return (fieldOf(codes, column * columnBytes, k, bits) - zero) * scales.elements[column * blocks + block];
  };
  const parts = { codes: listed(codes), scales: listed(scales), ...(zeros && { zeros: listed(zeros) }) };
  return { parts, names: ["codes", "scales", zeros ? "zeros" : ""], weightAt };
}

function productOf({ shape: [rows, depth], elements }, columns, weightAt, bias) {
  return Array.from({ length: rows * columns }, (_, i) => {
    const [row, column] = [Math.floor(i / columns), i % columns];
    let sum = bias?.elements[column] ?? 0;
    for (let k = 0; k < depth; k++) sum += weightAt(column, k) * elements[row * depth + k];
    return sum;
  });
}

/** The device's memory while a model is loaded and has run, and the most that it ever was. */
async function memoryOf(model, feeds) {
  const device = await createDevice({ threads: 1 });
  const inputs = Object.fromEntries(Object.entries(feeds).map(([name, [dtype, shape]]) => [name, [dtype, shape]]));
  const loaded = await loadOnnx(modelOf({ inputs, ...model }), { device });
  const tensors = Object.entries(feeds).map(([name, [dtype, shape, elements]]) => [
    name,
    tensor(elements, { dtype, shape, device }),
  ]);
  loaded.runSync(Object.fromEntries(tensors));
  const memory = device.memory();
  device.dispose();
  return memory;
}

test("MatMulNBits matches a float64 loop, with its weight stored or fed", async () => {
  const draws = new Draws(4);
  for (let round = 0; round < 60; round++) {
    const [bits, block_size] = [draws.oneOf(4, 4, 4, 2, 8, 8), draws.oneOf(16, 32, 32, 64, 128)];
    const format = { K: draws.integer(1, 300), N: draws.integer(1, 19), bits, block_size };
    const zeroKind = draws.oneOf("none", "packed", "floats");
    const { parts, names, weightAt } = drawBlocks(draws, format, zeroKind, draws.oneOf("float32", "float16"));
    const [x, bias] = [draws.floats([draws.oneOf(1, 1, 3, 5, 9), format.K]), draws.floats([format.N])];
    const isFed = round % 4 === 0;
    const { y } = await evaluate({
      nodes: [microsoft("MatMulNBits", ["x", ...names, "", "bias"], ["y"], format)],
      feeds: { x: listed(x), ...(isFed && parts) },
      constants: { bias: listed(bias), ...(!isFed && parts) },
    });
    // The kernel holds each input, here at most 1, to half a step of 1 / 32767.
    assertNear(y, productOf(x, format.N, weightAt, bias), (2 ** bits * Math.sqrt(format.K)) / 50000);
  }
});

test("MatMulNBits with an accuracy level of 4 stays within a rounding to 8 bits", async () => {
  const draws = new Draws(5);
  for (const [bits, block_size, rows] of [
    [4, 32, 1],
    [4, 16, 5],
    [2, 64, 1],
    [8, 32, 5],
  ]) {
    const format = { K: 100, N: 9, bits, block_size };
    const [{ parts, names, weightAt }, x] = [drawBlocks(draws, format, "packed"), draws.floats([rows, 100])];
    const nodes = [microsoft("MatMulNBits", ["x", ...names], ["y"], { ...format, accuracy_level: 4 })];
    const { y } = await evaluate({ nodes, feeds: { x: listed(x) }, constants: parts });
    assertNear(y, productOf(x, 9, weightAt), 2 ** bits / 50);
  }
});

test("a bias and an activation join a product with a stored weight", async () => {
  const draws = new Draws(12);
  const format = { K: 40, N: 11, bits: 4, block_size: 32 };
  const [{ parts, names, weightAt }, bias] = [drawBlocks(draws, format, "none"), draws.floats([11])];
  const nodes = [
    microsoft("MatMulNBits", ["x", ...names], ["product"], format),
    node("Add", ["product", "bias"], ["sum"]),
    node("Relu", ["sum"], ["y"]),
  ];
  const constants = { ...parts, bias: listed(bias) };
  const model = await loadOnnx(modelOf({ nodes, inputs: { x: ["float32", ["rows", 40]] }, constants }));
  for (const x of [draws.floats([1, 40]), draws.floats([6, 40])]) {
    const y = scope(() => model.runSync({ x: tensor(x.elements, { shape: x.shape }) }).y.toArray());
    const expected = productOf(x, 11, weightAt, bias).map((sum) => Math.max(sum, 0));
    assertNear(y, expected, 0.002);
    assert.deepEqual(model.plan.ops, ["storedLinear"]);
  }
  model.dispose();
});

test("a weight of the wrong size is refused at load, with its node", async () => {
  const format = { K: 64, N: 2, bits: 4, block_size: 32 };
  const { parts, names } = drawBlocks(new Draws(6), format, "none");
  const nodes = [microsoft("MatMulNBits", ["x", ...names], ["y"], { ...format, N: 3 })];
  const model = modelOf({ nodes, inputs: { x: ["float32", [1, 64]] }, constants: parts });
  const message = /MatMulNBits: the codes must have 96 elements, not uint8\[2, 32\], in the MatMulNBits node/;
  await assert.rejects(loadOnnx(model), { code: "SHAPE", message });
});

test("GatherBlockQuantized reads tables of a 4-bit type, signed or not", async () => {
  const [UINT4, INT4] = [21, 22];
  const draws = new Draws(7);
  for (const [dataType, hasZeros] of [
    [UINT4, false],
    [UINT4, true],
    [INT4, false],
    [INT4, true],
  ]) {
    const [codes, zeros, scales] = [draws.codes("uint8", [54]), draws.codes("uint8", [6]), draws.floats([6, 2])];
    const packed = (dims, { elements }) => create("tensor", { dataType, dims, rawData: Uint8Array.from(elements) });
    const codeAt = (from, i) => (dataType === INT4 ? (fieldOf(from, 0, i, 4) ^ 8) - 8 : fieldOf(from, 0, i, 4));
    const { y } = await evaluate({
      nodes: [
        microsoft("GatherBlockQuantized", ["codes", "ids", "scales", hasZeros ? "zeros" : ""], ["y"], {
          block_size: 16,
        }),
      ],
      feeds: { ids: integers(-1, 2) },
      constants: { codes: packed([6, 18], codes), zeros: packed([6, 2], zeros), scales: listed(scales) },
    });
    const expected = [5, 2].map((row) =>
      Array.from({ length: 18 }, (_, k) => {
        const block = 2 * row + (k >> 4);
        return Math.fround(
          (codeAt(codes, 18 * row + k) - (hasZeros ? codeAt(zeros, block) : 0)) * scales.elements[block],
        );
      }),
    );
    assertNear(y, expected, 0);
  }
});

test("a quantized embedding that is also the last product is held once", async () => {
  const format = { K: 512, N: 1024, bits: 4, block_size: 32 };
  const { parts, names, weightAt } = drawBlocks(new Draws(8), format, "packed");
  const model = {
    nodes: [
      node("Reshape", ["codes", "flat"], ["table"]),
      microsoft("GatherBlockQuantized", ["table", "ids", "scales", "zeros"], ["x"], { block_size: 32 }),
      microsoft("MatMulNBits", ["x", ...names], ["y"], format),
    ],
    constants: { ...parts, codes: parts.codes.with(1, [1024, 16, 16]), flat: integers(1024, -1) },
  };
  const feeds = { ids: integers(77) };
  const x = { shape: [1, 512], elements: Array.from({ length: 512 }, (_, k) => weightAt(77, k)) };
  assertNear((await evaluate({ ...model, feeds })).y, productOf(x, 1024, weightAt), 0.05);
  assert.ok((await memoryOf(model, feeds)).liveBytes < 1.15 * 1024 * 16 * 20.5);
});

test("repacking a model holds no more than one weight twice", async () => {
  const format = { K: 256, N: 256, bits: 4, block_size: 32 };
  const { parts } = drawBlocks(new Draws(9), format, "none");
  const layers = Array.from({ length: 20 }, (_, i) => i);
  const model = {
    nodes: layers.map((i) => microsoft("MatMulNBits", [`x${i}`, `codes${i}`, `scales${i}`], [`x${i + 1}`], format)),
    constants: Object.fromEntries(
      layers.flatMap((i) => [
        [`codes${i}`, parts.codes],
        [`scales${i}`, parts.scales],
      ]),
    ),
    outputs: ["x20"],
  };
  const { peakBytes } = await memoryOf(model, { x0: ["float32", [1, 256], Array(256).fill(0)] });
  assert.ok(peakBytes < 1.15 * 20 * 256 * 8 * 20, `${peakBytes}`);
});

for (const dtype of ["float16", "bfloat16"]) {
  test(`a ${dtype} model keeps its matrices in 16 bits, and a tied one once`, async () => {
    const draws = new Draws(10);
    const [table, up, down] = [
      [900, 200],
      [200, 300],
      [200, 300],
    ].map((shape) => sixtyFourths(draws, dtype, shape));
    const bias = sixtyFourths(draws, dtype, [200]);
    const model = {
      nodes: [
        node("Gather", ["table", "ids"], ["a"]),
        node("MatMul", ["a", "up"], ["b"]),
        node("Gemm", ["b", "down", "bias"], ["c"], { transB: 1 }),
        node("Transpose", ["table"], ["head"]),
        node("MatMul", ["c", "head"], ["d"]),
        node("Cast", ["d"], ["y"], { to: 1 }),
      ],
      constants: { table: listed(table), up: listed(up), down: listed(down), bias: listed(bias) },
      outputs: [["y", "float32"]],
    };
    for (const ids of [[899], [3, 0, 5, 7, 11]]) {
      const rowsOf = (elements) => ({ shape: [ids.length, elements.length / ids.length], elements });
      const a = ids.flatMap((id) => table.elements.slice(200 * id, 200 * id + 200));
      const b = productOf(rowsOf(a), 300, (column, k) => up.elements[300 * k + column]);
      const c = productOf(rowsOf(b), 200, (column, k) => down.elements[300 * column + k], bias);
      const d = productOf(rowsOf(c), 900, (column, k) => table.elements[200 * column + k]);
      const feeds = { ids: integers(...ids) };
      assertNear((await evaluate({ ...model, feeds })).y, d, 0.002);
      assert.ok((await memoryOf(model, feeds)).liveBytes < 1.15 * 2 * 300000);
    }
  });

  test(`a ${dtype} layer reads its weight in place, eagerly and compiled`, async () => {
    const device = await createDevice({ threads: 1 });
    const draws = new Draws(11);
    const [weight, bias] = [sixtyFourths(draws, dtype, [400, 500]), sixtyFourths(draws, dtype, [400])];
    const onDevice = ({ shape, elements }) => tensor(elements, { dtype, shape, device });
    const layer = new Linear(500, 400, { dtype, device });
    scope(() => void layer.loadStateDict({ weight: onDevice(weight), bias: onDevice(bias) }));
    const peakBefore = device.memory().peakBytes;
    for (const forward of [(x) => layer.forward(x), compile((x) => layer.forward(x))]) {
      for (const x of [sixtyFourths(draws, dtype, [1, 500]), sixtyFourths(draws, dtype, [6, 500])]) {
        const y = scope(() => noGrad(() => forward(onDevice(x))).toArray());
        assertNear(
          y,
          productOf(x, 400, (column, k) => weight.elements[500 * column + k], bias),
          0.13,
        );
      }
    }
    assert.equal(device.memory().peakBytes, peakBefore);
    device.dispose();
  });
}
