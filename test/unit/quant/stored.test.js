// Weights in their stored width. test/reference/block_formats.py has the `gguf` package write the expected values.
import assert from "node:assert/strict";
import { test } from "node:test";
import { own } from "../../../dist/core/frame.js";
import { bytesOf, toStored } from "../../../dist/core/host-array.js";
import { loadNpz } from "../../../dist/io/index.js";
import { contiguous } from "../../../dist/ops/copy.js";
import { blockOf, FLOAT_FORMATS, QUANTIZED_FORMATS } from "../../../dist/ops/stored/formats.js";
import { floatsOf, storedLinear, storedRows, storedRowsOp } from "../../../dist/ops/stored/matrix.js";
import { quantizeRows, quantizeRowsOp } from "../../../dist/ops/stored/quantize.js";
import { MatrixWriter, QUANTIZE_TARGETS } from "../../../dist/ops/stored/writer.js";
import { transpose } from "../../../dist/ops/view.js";
import { onEachBuild, testBackend } from "../../support/devices.js";
import { Draws, onEachDot, read, upload } from "./support.js";

const tensors = await loadNpz(new URL("vectors/blocks.npz", import.meta.url));
const gguf = Object.fromEntries(Object.entries(tensors).map(([name, tensor]) => [name, tensor.dataSync()]));

/** A matrix of the reference's blocks, in a random order, as a file's bytes and as floats. */
function drawMatrix(draws, format, rows, depth) {
  const { size, bytes: blockBytes } = blockOf(format);
  if (size === 1) {
    const floats = Array.from({ length: rows * depth }, () => draws.integer(-255, 255) / 128);
    return { bytes: bytesOf(toStored(FLOAT_FORMATS[format], floats)), floats };
  }
  const [bytes, floats] = [new Uint8Array((rows * depth * blockBytes) / size), new Float32Array(rows * depth)];
  for (let block = 0; block < floats.length / size; block++) {
    const chosen = draws.integer(0, gguf[`${format}.floats`].length / size - 1);
    bytes.set(gguf[`${format}.blocks`].subarray(chosen * blockBytes, (chosen + 1) * blockBytes), block * blockBytes);
    floats.set(gguf[`${format}.floats`].subarray(chosen * size, (chosen + 1) * size), block * size);
  }
  return { bytes, floats };
}

function load(backend, source, bytes, pieceBytes = bytes.length) {
  const writer = new MatrixWriter("test", backend, source);
  for (let at = 0; at < bytes.length; at += pieceBytes) writer.write(bytes.subarray(at, at + pieceBytes));
  const matrix = writer.finish();
  own(matrix.data);
  return matrix;
}

/** The sign of a zero does not count. */
function assertSame(actual, expected, message) {
  assert.equal(actual.length, expected.length, message);
  const wrong = actual.findIndex((element, i) => element !== expected[i]);
  assert.equal(wrong, -1, `${message}: element ${wrong} is ${actual[wrong]}, not ${expected[wrong]}`);
}

const ids = (backend, elements, dtype = "int32") => upload(backend, { dtype, shape: [elements.length], elements });

for (const format of Object.keys(QUANTIZED_FORMATS)) {
  test(`${format} gives exactly the floats of the gguf package, whole and by rows`, () => {
    onEachBuild((backend) => {
      const [rows, depth] = [7, 3 * blockOf(format).size];
      const { bytes, floats } = drawMatrix(new Draws(1), format, rows, depth);
      const matrix = load(backend, { format, rows, depth }, bytes, 101);
      assertSame(read(floatsOf(matrix)), floats, "the expansion");
      const chosen = [6, 0, 3, 3, 5];
      const expected = chosen.flatMap((row) => [...floats.subarray(row * depth, (row + 1) * depth)]);
      assertSame(read(storedRows(matrix, ids(backend, chosen, "int64"))), expected, "the lookup");
      assertSame(read(storedRowsOp.expand([matrix.data, ids(backend, chosen)], matrix)), expected, "its expansion");
    });
  });
}

test("floats are quantized as the gguf package rounds them", () => {
  onEachBuild((backend) => {
    for (const [format, dtype] of Object.entries(FLOAT_FORMATS)) {
      for (const quantize of QUANTIZE_TARGETS) {
        const bytes = bytesOf(toStored(dtype, gguf.unquantized));
        const matrix = load(backend, { format, rows: 7, depth: 96, quantize }, bytes, 77);
        assertSame(read(floatsOf(matrix)), gguf[`${quantize}.rounded`], `${format} as ${quantize}`);
      }
    }
  });
});

test("a device with no kernel quantizes to the same panels", () => {
  onEachBuild((backend) => {
    const floats = upload(backend, { dtype: "float32", shape: [7, 96], elements: gguf.unquantized });
    for (const { layout } of QUANTIZE_TARGETS.map((format) => QUANTIZED_FORMATS[format])) {
      assert.deepEqual(read(quantizeRowsOp.expand([floats], layout)), read(quantizeRows(floats, layout)));
    }
  });
});

/**
 * Rows whose every 16 floats are whole steps of a power of two, with one of 127 steps in them. Rounding to bytes loses
 * nothing of them, and rounding to words loses 1/65534 of the largest.
 */
function drawInput(draws, rows, depth) {
  let step;
  return draws.array("float32", [rows, depth], (_, i) => {
    if ((i % depth) % 32 === 0) step = 2 ** draws.integer(-9, -6);
    return step * ((i % depth) % 16 === 0 ? draws.oneOf(-127, 127) : draws.integer(-127, 127));
  });
}

/** `slack` is a share of the sum of the terms' magnitudes. */
function assertProduct(actual, { shape: [rows, depth], elements }, weights, bias, slack, message) {
  const columns = weights.length / depth;
  assert.equal(actual.length, rows * columns, message);
  actual.forEach((element, i) => {
    const [row, column] = [Math.floor(i / columns), i % columns];
    let [sum, size] = [bias?.elements[column] ?? 0, 0.01];
    for (let k = 0; k < depth; k++) {
      const term = elements[row * depth + k] * weights[column * depth + k];
      sum += term;
      size += Math.abs(term);
    }
    if (!(Math.abs(element - sum) <= slack * size)) assert.fail(`${message}: ${element} is not ${sum}, at ${i}`);
  });
}

for (const format of [...Object.keys(QUANTIZED_FORMATS), ...Object.keys(FLOAT_FORMATS)]) {
  test(`products with ${format} match a float64 loop`, () => {
    onEachDot((backend) => {
      const draws = new Draws(2);
      const { size } = blockOf(format);
      for (const count of [1, 1, 2, 3, 4, 7, 9]) {
        const [rows, depth] = [draws.integer(1, 21), size * draws.integer(1, size === 1 ? 70 : 3)];
        const { bytes, floats } = drawMatrix(draws, format, rows, depth);
        const matrix = load(backend, { format, rows, depth }, bytes);
        const [x, bias] = [drawInput(draws, count, depth), draws.oneOf(undefined, draws.floats([rows]))];
        const product = storedLinear(upload(backend, x), matrix, upload(backend, bias));
        assertProduct(read(product), x, floats, bias, 2e-5, `${count} x ${depth} x ${rows}`);
      }
    });
  });
}

test("the largest sums of a run are exact", () => {
  // Each block has a scale of 1, at these bytes, and all its other bytes alike.
  const cases = [
    ["q4_0", 0, [0x00, -8], [0xff, 7]],
    ["q5_0", 0, [0x00, -16], [0xff, 15]],
    ["q8_0", 0, [0x80, -128], [0x7f, 127]],
    ["iq4_nl", 0, [0x00, -127], [0xff, 113]],
    // The factors are -1 and -16, and the codes 31 and -32 where the bytes are filled last.
    ["q6_k", 208, [0xff, -31], [0xf0, 512, 192]],
  ];
  onEachDot((backend) => {
    for (const [format, scaleAt, ...fillings] of cases) {
      const { size: depth, bytes: length } = blockOf(format);
      for (const [byte, weight, from = 0] of fillings) {
        const bytes = new Uint8Array(length).fill(byte, from);
        bytes.set([0x00, 0x3c], scaleAt);
        const matrix = load(backend, { format, rows: 1, depth }, bytes);
        for (const signs of [[1], [-1], [1, -1, -1, 1]]) {
          const elements = signs.flatMap((sign) => Array(depth).fill(127 * sign));
          const x = upload(backend, { dtype: "float32", shape: [signs.length, depth], elements });
          read(storedLinear(x, matrix)).forEach((sum, row) => {
            const expected = 127 * signs[row] * weight * depth;
            assert.ok(Math.abs(sum / expected - 1) < 1e-6, `${format}: ${sum} is not ${expected}`);
          });
        }
      }
    }
  });
});

test("a precise product keeps 16 bits of its input, and any other 8", () => {
  onEachDot((backend) => {
    const draws = new Draws(3);
    const { bytes, floats } = drawMatrix(draws, "q4_0", 9, 64);
    const matrix = load(backend, { format: "q4_0", rows: 9, depth: 64 }, bytes);
    for (const x of [draws.floats([1, 64]), draws.floats([5, 64])]) {
      assertProduct(read(storedLinear(upload(backend, x), matrix, undefined, true)), x, floats, undefined, 2e-5, "16");
      const check = (slack) =>
        assertProduct(read(storedLinear(upload(backend, x), matrix)), x, floats, undefined, slack, "8");
      check(4e-3);
      if (backend.settings.relaxed) assert.throws(() => check(2e-5), "the dot of bytes is not in use");
    }
  });
});

test("large products are right, and the same on any number of threads", () => {
  for (const [format, count, rows, depth] of [
    ["q4_1", 1, 601, 512],
    ["q4_k", 70, 20, 4096],
    ["f16", 2, 301, 202],
    ["bf16", 260, 51, 67],
    ["f16", 6, 7, 2051],
  ]) {
    const draws = new Draws(4);
    const [{ bytes, floats }, x] = [drawMatrix(draws, format, rows, depth), drawInput(draws, count, depth)];
    const [alone, shared] = [1, 3].map((threads) => {
      const results = [];
      const multiply = (backend) => storedLinear(upload(backend, x), load(backend, { format, rows, depth }, bytes));
      onEachBuild((backend) => results.push(read(multiply(backend))), { threads });
      return results;
    });
    assert.deepEqual(shared, alone);
    assertProduct(alone.at(-1), x, floats, undefined, 2e-5, format);
  }
});

test("a NaN in the input reaches its row alone, and zeros give zeros", () => {
  onEachDot((backend) => {
    const matrix = load(backend, { format: "q4_1", rows: 1, depth: 32 }, gguf["q4_1.blocks"].subarray(0, 20));
    for (const rows of [2, 5]) {
      const x = {
        dtype: "float32",
        shape: [rows, 32],
        elements: Array(32 * rows)
          .fill(0)
          .with(40, NaN),
      };
      const sums = read(storedLinear(upload(backend, x), matrix)).map((sum) => sum + 0);
      assert.deepEqual(sums, Array(rows).fill(0).with(1, NaN));
    }
  });
});

test("float16 weights may be subnormal, infinite or NaN, and the input past float16's range", () => {
  onEachBuild((backend) => {
    const firsts = [2 ** -24, -1023 * 2 ** -24, 65504, -Infinity, NaN, 1];
    const elements = firsts.flatMap((first) => Array(33).fill(0).with(5, first));
    const data = upload(backend, { dtype: "float16", shape: [firsts.length, 33], elements });
    for (const stored of [data, transpose(contiguous(transpose(data, 0, 1)), 0, 1)]) {
      for (const [rows, factor] of [
        [1, 0.5],
        [1, 2 ** 40],
        [6, 0.5],
      ]) {
        const x = upload(backend, { dtype: "float32", shape: [rows, 33], elements: Array(33 * rows).fill(factor) });
        const sums = read(storedLinear(x, { rows: firsts.length, depth: 33, data: stored }));
        assert.deepEqual(
          sums.slice(-firsts.length),
          firsts.map((first) => first * factor),
        );
      }
    }
  });
});

test("a lookup refuses a row that is not there, even one that fills the last panel", () => {
  onEachBuild((backend) => {
    const { bytes, floats } = drawMatrix(new Draws(5), "q8_0", 5, 32);
    const matrix = load(backend, { format: "q8_0", rows: 5, depth: 32 }, bytes);
    for (const id of [5, -1]) {
      const error = { code: "INDEX", message: new RegExp(`index ${id} is out of range for size 5`) };
      assert.throws(() => storedRows(matrix, ids(backend, [0, id])), error);
      assert.throws(() => storedRowsOp.expand([matrix.data, ids(backend, [0, id])], matrix), error);
    }
    assertSame(read(storedRows(matrix, ids(backend, [-1]), true)), floats.subarray(128), "from the end");
  });
});

test("a matrix takes little more than its stored size as it streams in", () => {
  const sources = [
    ...Object.keys(QUANTIZED_FORMATS).map((format) => ({ format })),
    { format: "f16", quantize: "q4_0" },
  ];
  for (const source of sources) {
    const backend = testBackend();
    const writer = new MatrixWriter("test", backend, { ...source, rows: 8192, depth: 1024 });
    const piece = new Uint8Array(writer.sourceBytes / 64);
    for (let i = 0; i < 64; i++) writer.write(piece);
    writer.finish();
    const { size, bytes } = blockOf(source.quantize ?? source.format);
    assert.ok(backend.memory().peakBytes < (1.08 * 8192 * 1024 * bytes) / size, source.format);
    backend.dispose();
  }
});

test("bytes that are too few, too many or no whole blocks are refused", () => {
  onEachBuild((backend) => {
    const writer = new MatrixWriter("w", backend, { format: "q4_0", rows: 2, depth: 32 });
    writer.write(new Uint8Array(35));
    assert.throws(() => writer.finish(), { code: "FORMAT", message: "w: [2, 32] takes 36 bytes, not 35" });
    assert.throws(() => writer.write(new Uint8Array(2)), { code: "FORMAT", message: /36 bytes, not 37/ });
    writer.abandon();
    const ragged = { format: "q4_k", rows: 2, depth: 576 };
    assert.throws(() => new MatrixWriter("w", backend, ragged), { code: "FORMAT", message: /blocks of 256/ });
  });
});
