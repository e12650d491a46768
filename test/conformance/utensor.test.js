// uTensor's fixtures for TensorFlow's range-based ops. Integers must match exactly, and floats to 2e-6 of the largest.
import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { compile } from "lanewise";
import { loadIdx } from "lanewise/io";
import {
  dequantize,
  quantizedAdd,
  quantizedMatmul,
  quantizedRelu,
  quantizeV2,
  requantizationRange,
  requantize,
} from "lanewise/quant";
import { relativeError } from "../models/distance.js";

const FOLDER = process.env.UTENSOR_FIXTURES;
assert.ok(FOLDER, "set UTENSOR_FIXTURES to a folder of uTensor's fixtures; docs/quantization.md says which");

const files = readdirSync(FOLDER, { recursive: true }).filter((file) => file.endsWith(".idx"));
const fixtures = new Map();
for (const file of files) fixtures.set(file.replaceAll("\\", "/").slice(0, -4), await loadIdx(join(FOLDER, file)));
const unread = new Set(fixtures.keys());

function fixture(name) {
  unread.delete(name);
  return fixtures.get(name) ?? assert.fail(`there is no fixture ${name}`);
}

const triple = (stem) => ({ codes: fixture(`${stem}_0`), min: fixture(`${stem}_1`), max: fixture(`${stem}_2`) });
const pair = (stem) => ({ min: fixture(`${stem}_0`), max: fixture(`${stem}_1`) });
const numbers = (name) => Array.from(fixture(name).dataSync());

function weight(stem) {
  return { codes: fixture(`${stem}_quint8_const_0`), min: fixture(`${stem}_min_0`), max: fixture(`${stem}_max_0`) };
}

/** Compares tensors, or objects of them. The files give a scalar the shape [1]. */
function assertMatches(actual, expected) {
  if (!actual.dtype) {
    for (const key of Object.keys(expected)) assertMatches(actual[key], expected[key]);
    return;
  }
  assert.deepEqual(actual.shape.length ? actual.shape : [1], expected.shape);
  const [got, wanted] = [actual, expected].map((each) => Array.from(each.dataSync(), Number));
  if (actual.dtype !== "float32") assert.deepEqual(got, wanted);
  else assert.ok(relativeError(got, wanted) <= 2e-6, `off by ${relativeError(got, wanted)}`);
}

const onOwnRange = (x) => quantizeV2(x, x.amin(), x.amax());
const onRange = (x, { min, max }) => requantize(x, min, max);
const narrowed = (x) => onRange(x, requantizationRange(x));

/** The same, by the shape and the dims that a TensorFlow graph holds for it. */
function onReducedRange(x, shape, minDims, maxDims = minDims) {
  const flat = x.reshape(numbers(shape));
  return quantizeV2(x, flat.amin(numbers(minDims)), flat.amax(numbers(maxDims)));
}

test("quantizeV2", () => {
  assertMatches(quantizeV2(...["Cast", "Min", "Max"].map((name) => fixture(`qA/in/${name}_0`))), triple("qA/out/qA"));
  assertMatches(quantizeV2(...["Cast", "Min", "Max"].map((name) => fixture(`qB/in/${name}_1_0`))), triple("qB/out/qB"));
});

test("dequantize", () => assertMatches(dequantize(triple("deQ/in/rQ")), fixture("deQ/out/deQ_0")));

test("quantizedMatmul", () => {
  assertMatches(quantizedMatmul(triple("qMatMul/in/qA"), triple("qMatMul/in/qB")), triple("qMatMul/out/qMatMul"));
});

test("requantizationRange", () => {
  assertMatches(requantizationRange(triple("rqRange/in/qMatMul")), pair("rqRange/out/rqRange"));
});

test("requantize", () => {
  assertMatches(onRange(triple("rQ/in/qMatMul"), pair("rQ/in/rqRange")), triple("rQ/out/rQ"));
  const at = (side, name) => `import-MatMul_eightbit_requantize/${side}/import-MatMul_eightbit_${name}`;
  const codes = onRange(triple(at("in", "quantized_mat_mul")), pair(at("in", "requant_range")));
  assertMatches(codes, triple(at("out", "requantize")));
});

test("quantizedRelu", () => {
  assertMatches(quantizedRelu(triple("ref_qRelu/in/QuantizeV2")), triple("ref_qRelu/out/ref_qRelu"));
});

test("quantizedAdd", () => {
  const [x, y] = ["x", "y"].map((name) => {
    const port = `later-2018/add_graph/z_eightbit_${name}__port__0`;
    return onReducedRange(
      fixture(`later-2018/add_graph/${name}_0`),
      `${port}_reshape_dims_0`,
      `${port}_reduction_dims_0`,
    );
  });
  assertMatches(dequantize(narrowed(quantizedAdd(x, y))), fixture("later-2018/add_graph/ref_z"));
});

test("the plain ops", () => {
  const [dim] = numbers("ArgMax/in/ArgMax-dimension_0");
  assertMatches(fixture("ArgMax/in/ArgMax-input_0").argmax(dim), fixture("ArgMax/out/ArgMax_0"));
  assertMatches(fixture("ref_add/in/Const_5_0").add(fixture("ref_add/in/Const_6_0")), fixture("ref_add/out/ref_add_0"));
  assertMatches(
    fixture("ref_min/in/Const_2_0").amin(numbers("ref_min/in/Const_3_0")),
    fixture("ref_min/out/ref_min_0"),
  );
  assertMatches(
    fixture("ref_max/in/Const_2_0").amax(numbers("ref_max/in/Const_4_0")),
    fixture("ref_max/out/ref_max_0"),
  );
  const reshaped = fixture("ref_reshape/in/Const_0").reshape(numbers("ref_reshape/in/Const_1_0"));
  assertMatches(reshaped, fixture("ref_reshape/out/ref_reshape_0"));
});

test("the IDX samples hold their powers of 2", () => {
  const starts = {
    float: [-0.5, 0.25, -0.125, 0.0625],
    int16: [0, 1, 3, 7],
    int32: [0, 3, 15, 63],
    uint8: [0, 1, 3, 7],
  };
  for (const [type, start] of Object.entries(starts)) {
    const name = `later-2018/idxImport/${type}_4d_power2`;
    assert.deepEqual([fixture(name).shape, numbers(name).slice(0, 4)], [[3, 3, 3, 3], start]);
  }
});

test("each step of the network's first layer", () => {
  const quantized = (stem, input) => {
    const [shape, dims] = [`${stem}_eightbit_reshape_dims_0`, `${stem}_eightbit_reduction_dims_0`];
    return onReducedRange(fixture(input), shape, `${dims}_min`, `${dims}_max`);
  };
  const image = quantized(
    "mlpTest/runQuantization/in/import-MatMul",
    "mlpTest/runQuantization/in/import-Placeholder_0",
  );
  assertMatches(image, triple("mlpTest/runQuantization/out/import-MatMul_eightbit_quantize_Placeholder"));

  const at = (name) => `mlpTest/runQntDeqntLayerZ/${name}`;
  const input = triple(at("in/import-MatMul_eightbit_quantize_Placeholder"));
  const product = quantizedMatmul(input, weight(at("in/import-Variable")));
  assertMatches(product, triple(at("import-MatMul_eightbit_quantized_mat_mul")));
  assertMatches(requantizationRange(product), pair(at("in/import-MatMul_eightbit_requant_range")));
  assertMatches(narrowed(product), triple(at("import-MatMul_eightbit_requantize")));
  const floats = dequantize(narrowed(product));
  assertMatches(floats, fixture(at("import-MatMul_0")));
  assertMatches(floats.add(fixture(at("out/import-Variable_1_0"))), fixture(at("out/import-add_0")));

  const hidden = quantizedRelu(quantized("mlpTest/runQntRelu/in/import-Relu", "mlpTest/runQntRelu/in/import-add_0"));
  assertMatches(hidden, triple("mlpTest/runQntRelu/out/import-Relu_eightbit_quantized"));
});

const LAST = "deep_mlp/runPredLayer";
const LAST_PRODUCT = `${LAST}/MatMul_2_eightbit_quantized_mat_mul`;

test("each step of the network's last layer", () => {
  const [sums, range, codes] = ["quantized_mat_mul", "requant_range", "requantize"].map(
    (op) => `MatMul_2_eightbit_${op}`,
  );
  const input = triple(`${LAST_PRODUCT}/inputs/Relu_1_eightbit_quantized`);
  assertMatches(
    quantizedMatmul(input, weight(`${LAST_PRODUCT}/inputs/Variable_4`)),
    triple(`${LAST_PRODUCT}/outputs/${sums}`),
  );
  assertMatches(
    requantizationRange(triple(`${LAST}/${range}/inputs/${sums}`)),
    pair(`${LAST}/${range}/outputs/${range}`),
  );
  const requantized = onRange(triple(`${LAST}/${codes}/inputs/${sums}`), pair(`${LAST}/${codes}/inputs/${range}`));
  assertMatches(requantized, triple(`${LAST}/${codes}/outputs/${codes}`));
  assertMatches(dequantize(triple(`${LAST}/MatMul_2/inputs/${codes}`)), fixture(`${LAST}/MatMul_2/outputs/MatMul_2_0`));
  const logits = fixture(`${LAST}/add_2/inputs/MatMul_2_0`).add(fixture(`${LAST}/add_2/inputs/Variable_5_0`));
  assertMatches(logits, fixture(`${LAST}/add_2/outputs/add_2_0`));
  const [dim] = numbers(`${LAST}/y_pred/inputs/y_pred-dimension_0`);
  assertMatches(fixture(`${LAST}/y_pred/inputs/add_2_0`).argmax(dim), fixture(`${LAST}/y_pred/outputs/y_pred_0`));
});

function network(image) {
  const layer = (x, weights, bias) => dequantize(narrowed(quantizedMatmul(x, weight(weights)))).add(fixture(bias));
  const hiddenLayer = (x, weights, bias) =>
    quantizedRelu(onOwnRange(layer(x, `deep_mlp/import-${weights}`, `deep_mlp/import-${bias}_0`)));
  const hidden = hiddenLayer(hiddenLayer(onOwnRange(image), "Variable", "Variable_1"), "Variable_2", "Variable_3");
  return { hidden, logits: layer(hidden, `${LAST_PRODUCT}/inputs/Variable_4`, `${LAST}/add_2/inputs/Variable_5_0`) };
}

for (const [how, run] of [
  ["eagerly", network],
  ["compiled", compile(network)],
]) {
  test(`the MNIST network predicts 7, ${how}`, () => {
    const image = fixture("deep_mlp/import-Placeholder_0");
    // Another image first, so that a plan that froze its ranges would show.
    run(image.mul(-3));
    const { hidden, logits } = run(image);
    assertMatches(hidden, triple("deep_mlp/out/import-Relu_1_eightbit_quantized"));
    assertMatches(logits, fixture(`${LAST}/add_2/outputs/add_2_0`));
    assert.equal(logits.argmax(1).item(), 7);
  });
}

test("every fixture was used", () => assert.deepEqual([...unread], []));
