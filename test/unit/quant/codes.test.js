import assert from "node:assert/strict";
import { test } from "node:test";
import { avgPool, maxPool } from "../../../dist/ops/pool.js";
import { slidingGeometry } from "../../../dist/ops/pool-geometry.js";
import { blockwiseMatmul } from "../../../dist/ops/quantized/blockwise.js";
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
function fieldOf({ elements }, first, index, bits) {
  return (elements[first + Math.floor((index * bits) / 8)] >> ((index * bits) % 8)) & (2 ** bits - 1);
}

test("blockwise products match a float64 loop", () => {
  onEachBuild((backend) => {
    const draws = new Draws(4);
    for (let round = 0; round < 60; round++) {
      const [bits, blockSize] = [draws.oneOf(4, 4, 4, 2, 8, 8), draws.oneOf(16, 32, 32, 64, 128)];
      const [rows, depth, columns] = [
        draws.oneOf(1, 1, 3, 5, 65),
        draws.integer(1, 300),
        round ? draws.integer(1, 9) : 2000,
      ];
      const blocks = Math.ceil(depth / blockSize);
      const [columnBytes, zeroBytes] = [(blocks * blockSize * bits) / 8, Math.ceil((blocks * bits) / 8)];
      const [x, codes] = [draws.floats([rows, depth]), draws.codes("uint8", [columns, columnBytes])];
      const [scales, bias] = [draws.floats([columns, blocks]), draws.oneOf(undefined, draws.floats([columns]))];
      const zeros = draws.oneOf(undefined, draws.codes("uint8", [columns, zeroBytes]));
      const inputs = [x, codes, scales, zeros, bias].map((array) => upload(backend, array));
      read(blockwiseMatmul(inputs, { depth, columns, bits, blockSize })).forEach((actual, i) => {
        const [row, column] = [Math.floor(i / columns), i % columns];
        let [sum, size] = [bias?.elements[column] ?? 0, 0.01];
        for (let k = 0; k < depth; k++) {
          const block = Math.floor(k / blockSize);
          const zero = zeros ? fieldOf(zeros, column * zeroBytes, block, bits) : 2 ** (bits - 1);
          const weight =
            (fieldOf(codes, column * columnBytes, k, bits) - zero) * scales.elements[column * blocks + block];
          sum += weight * x.elements[row * depth + k];
          size += Math.abs(weight);
        }
        // The kernel holds each input, here at most 1, to half a step of 1 / 32767.
        assert.ok(Math.abs(actual - sum) <= size / 60000, `${actual} is not ${sum}`);
      });
    }
  });
});

test("a 4-bit product gives zeros for zeros, and passes a NaN on", () => {
  onEachBuild((backend) => {
    const x = floats(backend, Array(64).fill(0).with(40, NaN), [2, 32]);
    const inputs = [x, upload(backend, new Draws(5).codes("uint8", [1, 16])), floats(backend, [1])];
    assert.deepEqual(read(blockwiseMatmul(inputs, { depth: 32, columns: 1, bits: 4, blockSize: 32 })), [0, NaN]);
  });
});
