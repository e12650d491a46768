import assert from "node:assert/strict";
import { test } from "node:test";
import { avgPool, maxPool } from "../../../dist/ops/pool.js";
import { slidingGeometry } from "../../../dist/ops/pool-geometry.js";
import { quantizedAdd, quantizedAvgPool } from "../../../dist/ops/quantized/combine.js";
import { dequantize, fullRange, quantize, quantizeDynamic } from "../../../dist/ops/quantized/convert.js";
import { onEachBuild } from "../../support/devices.js";
import { codeOf, Draws, read, upload, uploadAll } from "./support.js";

const BYTES = ["uint8", "int8"];
const LENGTHS = [1, 3, 4, 9, 15, 16, 17, 31, 16384 + 5];
const f32 = Math.fround;

const floats = (backend, elements, shape = [elements.length]) => upload(backend, { dtype: "float32", shape, elements });
const drawQuantization = (draws, dtype) => ({ scale: draws.floats([], 0.01, 0.03), zero: draws.codes(dtype, []) });
const valuesOf = ({ codes, scale, zero }) =>
  codes.elements.map((code) => (code - zero.elements[0]) * scale.elements[0]);

/** Each code must be the nearest one, give or take float32's rounding near a tie. */
function assertNearestCodes(actual, values, { scale, zero, range }) {
  assert.equal(actual.length, values.length);
  values.forEach((value, i) => {
    const allowed = [-1e-3, 1e-3].map((slack) => codeOf(value / scale.elements[0] + slack, zero.elements[0], range));
    assert.ok(allowed.includes(actual[i]), `element ${i} is ${actual[i]}, not ${allowed}`);
  });
}

test("quantize rounds halves to even, and saturates", () => {
  onEachBuild((backend) => {
    const x = floats(backend, [0.5, 1.5, 2.5, -1.5, 300, -300, 3e7, -3e7, -1e30, Infinity, -Infinity]);
    const codes = quantize(x, { scale: floats(backend, [1], []), range: fullRange("int8") });
    assert.deepEqual(read(codes), [0, 2, 2, -2, 127, -128, 127, -128, -128, 127, -128]);
  });
});

test("quantize and dequantize follow their formulas at every length", () => {
  onEachBuild((backend) => {
    const draws = new Draws(1);
    for (const [dtype, length] of BYTES.flatMap((each) => LENGTHS.map((n) => [each, n]))) {
      const [x, parameters, range] = [draws.floats([length], -4, 4), drawQuantization(draws, dtype), fullRange(dtype)];
      const [[scale], [zero]] = [parameters.scale.elements, parameters.zero.elements];
      const codes = quantize(upload(backend, x), uploadAll(backend, { ...parameters, range }));
      const expected = x.elements.map((each) => codeOf(f32(each / scale), zero, range));
      assert.deepEqual(read(codes), expected);
      const restored = read(dequantize({ codes, ...uploadAll(backend, parameters) }));
      assert.deepEqual(
        restored,
        expected.map((code) => f32((code - zero) * scale)),
      );
    }
  });
});

test("dynamic quantization finds an extreme at any place", () => {
  onEachBuild((backend) => {
    for (const [length, place] of LENGTHS.slice(1).flatMap((n) => [0, n >> 1, n - 1].map((i) => [n, i]))) {
      const elements = Array(length)
        .fill(1)
        .with(place, -5)
        .with((place + 1) % length, 250);
      const { codes, scale, zero } = quantizeDynamic(floats(backend, elements));
      assert.deepEqual([read(scale), read(zero), read(codes)], [[1], [5], elements.map((x) => x + 5)]);
    }
  });
});

test("all-zero, constant and empty tensors quantize dynamically without NaN", () => {
  onEachBuild((backend) => {
    for (const elements of [[0, 0, 0], [255, 255], [-510, -510], []]) {
      const quantized = quantizeDynamic(floats(backend, elements));
      assert.ok(read(quantized.scale)[0] > 0);
      assert.deepEqual(read(dequantize(quantized)), elements);
    }
  });
});

test("the sum of codes is the code nearest to the sum, with or without broadcasting", () => {
  onEachBuild((backend) => {
    const draws = new Draws(2);
    for (const [length, other] of [...LENGTHS.map((n) => [n, n]), [20, 1]]) {
      const [aType, bType, dtype] = [0, 1, 2].map(() => draws.oneOf(...BYTES));
      const a = { codes: draws.codes(aType, [length]), ...drawQuantization(draws, aType) };
      const b = { codes: draws.codes(bType, [other]), ...drawQuantization(draws, bType) };
      const output = { ...drawQuantization(draws, dtype), range: { ...fullRange(dtype), most: 100 } };
      const right = valuesOf(b);
      const sums = valuesOf(a).map((left, i) => left + right[i % other]);
      assertNearestCodes(read(quantizedAdd(...[a, b, output].map((each) => uploadAll(backend, each)))), sums, output);
    }
  });
});

test("pooling codes agrees with pooling their floats", () => {
  onEachBuild((backend) => {
    const draws = new Draws(3);
    for (let round = 0; round < 60; round++) {
      const [dtype, outputType, rank] = [draws.oneOf(...BYTES), draws.oneOf(...BYTES), draws.integer(1, 3)];
      const shape = [2, draws.oneOf(1, 16, 21), ...Array.from({ length: rank }, () => draws.integer(3, 6))];
      const x = { codes: draws.codes(dtype, shape), ...drawQuantization(draws, dtype) };
      const kernel = draws.integer(2, 3);
      const settings = {
        stride: draws.integer(1, 2),
        padding: draws.integer(0, 1),
        ceilMode: draws.oneOf(true, false),
      };
      const maxima = maxPool(floats(backend, x.codes.elements, shape), kernel, settings);
      assert.deepEqual(read(maxPool(upload(backend, x.codes), kernel, settings)), read(maxima));

      const countIncludePad = draws.oneOf(true, false);
      const output = { ...drawQuantization(draws, outputType), range: fullRange(outputType) };
      const windows = { ...slidingGeometry("test", shape, kernel, settings), countIncludePad };
      const means = avgPool(floats(backend, valuesOf(x), shape), kernel, { ...settings, countIncludePad });
      const codes = quantizedAvgPool(uploadAll(backend, x), windows, uploadAll(backend, output));
      assertNearestCodes(read(codes), read(means), output);
    }
  });
});

/** Field `index` of the bytes from `first` on. */
