// The sums that some dot instruction gets wrong. test/processors runs these in each compiler tier, and on ARM.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { ones } from "lanewise";
import { framed } from "../../../dist/core/frame.js";
import { quantizedMatmul } from "../../../dist/ops/quantized/product.js";
import { testBackend } from "../../support/devices.js";
import { BYTES, CODE_RANGES, filled, onEachDot, read, upload } from "./support.js";

const EXTREMES = BYTES.flatMap((dtype) => CODE_RANGES[dtype].map((code) => ({ dtype, code })));

function checkExtremes(backend) {
  for (const depth of [2, 4, 1027]) {
    for (const [a, b] of EXTREMES.flatMap((left) => EXTREMES.map((right) => [left, right]))) {
      const factor = ({ dtype, code }, shape) => ({ codes: filled(backend, dtype, code, shape) });
      const sums = read(quantizedMatmul(factor(a, [5, depth]), factor(b, [depth, 9])));
      assert.deepEqual(sums, Array(45).fill(depth * a.code * b.code + 0), `${depth} times ${a.code} * ${b.code}`);
    }
  }
}

// This comes first, while the 8-bit kernels have never run and so are still in the baseline tier.
test("a device that starts after the engine has optimized other kernels chooses the same dot, and is exact", async () => {
  const first = testBackend();
  const x = ones([2], { device: first.device });
  for (let i = 0; i < 20_000; i++) x.neg().dispose();
  await sleep(200);

  const second = testBackend();
  assert.deepEqual([second.info, second.settings], [first.info, first.settings]);
  framed(() => checkExtremes(second));
  for (const backend of [first, second]) backend.dispose();
});

test("products of the extreme codes are exact in all four mixes of signedness", () => onEachDot(checkExtremes));

test("two weights of -128 in a row are exact wherever they lie", () => {
  const [depth, columns] = [10, 11];
  onEachDot((backend) => {
    const a = { codes: filled(backend, "int8", -128, [5, depth]) };
    for (let place = 0; place < (depth - 1) * columns; place++) {
      const elements = Array(depth * columns).fill(0);
      elements[place] = elements[place + columns] = -128;
      const b = { codes: upload(backend, { dtype: "int8", shape: [depth, columns], elements }) };
      const expected = Array.from({ length: 5 * columns }, (_, i) => (i % columns === place % columns ? 2 ** 15 : 0));
      assert.deepEqual(read(quantizedMatmul(a, b)), expected, `at ${place}`);
    }
  });
});

test("a few extreme weights among small ones are exact", () => {
  onEachDot((backend) => {
    const a = { codes: filled(backend, "uint8", 255, [5, 64]) };
    for (const extreme of [127, -128]) {
      const elements = Array.from({ length: 64 * 9 }, (_, i) => (i >= 8 * 9 && i < 12 * 9 ? extreme : 1));
      const b = { codes: upload(backend, { dtype: "int8", shape: [64, 9], elements }) };
      assert.deepEqual(read(quantizedMatmul(a, b)), Array(45).fill(255 * (60 + 4 * extreme)));
    }
  });
});

test("one weight just past what 16 bits hold of two products, or of four, does not saturate", () => {
  onEachDot((backend) => {
    const a = { codes: filled(backend, "uint8", 255, [4, 38]) };
    for (const level of [64, -64, 32, -32]) {
      for (const place of [0, 17, 31, 37]) {
        const elements = Array(38).fill(level);
        elements[place] += Math.sign(level);
        const b = { codes: upload(backend, { dtype: "int8", shape: [38, 1], elements }) };
        assert.deepEqual(read(quantizedMatmul(a, b)), Array(4).fill(255 * (38 * level + Math.sign(level))));
      }
    }
  });
});
