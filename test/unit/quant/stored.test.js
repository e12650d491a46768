// Weights in their stored width. test/reference/block_formats.py has the `gguf` package write the expected values.
import assert from "node:assert/strict";
import { test } from "node:test";
import { own } from "../../../dist/core/frame.js";
import { bytesOf, toStored } from "../../../dist/core/host-array.js";
import { loadNpz } from "../../../dist/io/index.js";
import { blockOf, FLOAT_FORMATS, QUANTIZED_FORMATS } from "../../../dist/ops/stored/formats.js";
import { floatsOf, storedLinear, storedRows, storedRowsOp } from "../../../dist/ops/stored/matrix.js";
import { MatrixWriter, QUANTIZE_TARGETS } from "../../../dist/ops/stored/writer.js";
import { onEachBuild } from "../../support/devices.js";
import { Draws, read, upload } from "./support.js";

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
