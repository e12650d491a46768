// Flips, padding, repeats and ramps, against index arithmetic.
import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { arange, compile, linspace, profile, scope, tensor } from "lanewise";
import { interpolate } from "lanewise/nn";
import { KERNEL_BUILDS, testBackend } from "../../support/devices.js";

const count = (shape) => shape.reduce((a, b) => a * b, 1);
const numbers = (x) => Array.from(x.dataSync(), Number);
const opsOf = (run) => profile(run).ops.map(({ name }) => name);

/** Its elements are their row-major places, modulo 251, whether or not it lies in that order. */
function counting(device, dtype, shape, isTransposed) {
  const x = tensor(
    Array.from({ length: count(shape) }, (_, i) => i % 251),
    { shape, dtype, device },
  );
  return isTransposed ? x.transpose(0, -1).contiguous().transpose(0, -1) : x;
}

/** The elements of `counting` at `sources[dim][i]` along each dimension. */
function picked(shape, sources) {
  const places = sources.reduce((outer, list, dim) => outer.flatMap((at) => list.map((i) => at * shape[dim] + i)), [0]);
  return places.map((place) => place % 251);
}

const upTo = (length, source) => Array.from({ length }, (_, i) => source(i));
const SOURCES = {
  reflect: (i, size) => (i < 0 ? -i : i < size ? i : 2 * size - 2 - i),
  replicate: (i, size) => Math.min(Math.max(i, 0), size - 1),
  circular: (i, size) => (i + size) % size,
};

const size = (max) => fc.integer({ min: 1, max });
const shapes = fc.oneof(fc.tuple(size(3000)), fc.tuple(size(40), size(40)), fc.tuple(size(5), size(6), size(20)));
const dtypes = fc.constantFrom("uint8", "float16", "float32", "int64");
const choices = fc.array(fc.nat(50), { minLength: 6, maxLength: 6 });
const check = (body) =>
  fc.assert(fc.property(...[shapes, dtypes, fc.boolean(), choices].map(fc.noBias), body), { seed: 4, numRuns: 40 });

for (const kernels of KERNEL_BUILDS) {
  const { device } = testBackend({ kernels });

  test(`${kernels}: flips and padding of any size, layout and element`, () => {
    check((shape, dtype, isTransposed, chosen) =>
      scope(() => {
        const x = counting(device, dtype, shape, isTransposed);
        const dims = [...shape.keys()].filter((dim) => chosen[dim] % 3);
        const flipped = shape.map((length, dim) => upTo(length, (i) => (dims.includes(dim) ? length - 1 - i : i)));
        assert.deepEqual(numbers(x.flip(dims)), picked(shape, flipped));
        const pads = shape.map((length, dim) => [chosen[2 * dim] % length, chosen[2 * dim + 1] % length]);
        for (const [mode, source] of Object.entries(SOURCES)) {
          const padded = pads.map(([low, high], dim) =>
            upTo(low + shape[dim] + high, (i) => source(i - low, shape[dim])),
          );
          assert.deepEqual(numbers(x.pad(pads.toReversed().flat(), { mode })), picked(shape, padded), mode);
        }
      }),
    );
  });

  test(`${kernels}: nearest neighbours by a whole factor copy each element, -0 too`, () =>
    scope(() => {
      for (const isTransposed of [false, true]) {
        const shape = [2, 5, 3, 7];
        const y = interpolate(counting(device, "float32", shape, isTransposed).neg(), { scaleFactor: [2, 3] });
        const sources = [1, 1, 2, 3].map((factor, dim) => upTo(factor * shape[dim], (i) => Math.floor(i / factor)));
        assert.deepEqual(
          numbers(y),
          picked(shape, sources).map((x) => -x),
        );
      }
      const bytes = counting(device, "uint8", [1, 2, 3, 4]);
      assert.deepEqual(
        opsOf(() => interpolate(bytes, { scaleFactor: 2 })),
        ["copy"],
      );
    }));

  test(`${kernels}: transposes and slices of each size of element, around the sizes of tiles and blocks`, () => {
    for (const dtype of ["uint8", "float16", "float32", "int64"]) {
      for (const shape of [
        [3, 40],
        [4, 16],
        [5, 33],
        [19, 15],
        [35, 70],
        [131, 9],
        [9, 131],
        [5, 255],
      ]) {
        scope(() => {
          const [rows, columns] = shape;
          const x = counting(device, dtype, shape);
          const byColumns = upTo(rows * columns, (i) => ((i % rows) * columns + Math.floor(i / rows)) % 251);
          assert.deepEqual(numbers(x.t().contiguous()), byColumns, `${dtype} [${shape}]`);
          const sources = [upTo(rows, (i) => i), upTo(columns - 1, (i) => i + 1)];
          assert.deepEqual(numbers(x.slice(1, 1).contiguous()), picked(shape, sources));
        });
      }
    }
  });

  test(`${kernels}: elements of any size are repeated a few times each`, () =>
    scope(() => {
      for (const dtype of ["uint8", "float16", "float32", "int64"]) {
        for (const times of [2, 3, 4, 8]) {
          const repeated = counting(device, dtype, [1101], false).unsqueeze(1).expand([1101, times]).contiguous();
          assert.deepEqual(
            numbers(repeated),
            upTo(1101 * times, (i) => Math.floor(i / times) % 251),
          );
        }
      }
    }));

  test(`${kernels}: long ramps are exact until they are cast`, () =>
    scope(() => {
      const ramp = (start, step, dtype) => numbers(arange(start, start + 2050.5 * step, step, { dtype, device }));
      assert.deepEqual(
        ramp(0.1, 0.3, "float64"),
        upTo(2051, (i) => 0.1 + i * 0.3),
      );
      assert.deepEqual(
        ramp(2 ** 24, -0.7, "float32"),
        upTo(2051, (i) => Math.fround(2 ** 24 + i * -0.7)),
      );
      assert.deepEqual(
        ramp(2 ** 40, 3, "int64"),
        upTo(2051, (i) => 2 ** 40 + 3 * i),
      );
      assert.deepEqual(
        ramp(-5, 1, "uint8"),
        upTo(2051, (i) => (i - 5) & 255),
      );
      for (const [start, step] of [
        [7, -3],
        [2 ** 31 - 1500, 1],
        [1500 - 2 ** 31, -1],
        [-(2 ** 31), 2 ** 22],
      ]) {
        const exact = upTo(2051, (i) => start + i * step);
        assert.deepEqual(ramp(start, step, "int64"), exact);
        assert.deepEqual(ramp(start, step, "float32"), exact.map(Math.fround));
        assert.deepEqual(
          ramp(start, step, "int32"),
          exact.map((x) => x | 0),
        );
      }
      const spaced = numbers(linspace(0.1, 0.7, 2501, { dtype: "float64", device }));
      assert.deepEqual([spaced.length, spaced[0], spaced[2500]], [2501, 0.1, 0.7]);
      assert.ok(spaced.every((x, i) => Math.abs(x - (0.1 + (0.6 * i) / 2500)) < 3e-16));
    }));
}

test("a long signal is interpolated without a table of taps", () =>
  scope(() => {
    const { device } = testBackend();
    const x = counting(device, "float32", [2, 1, 25_001], false);
    for (const scaleFactor of [2, 1 / 3, 16_000 / 44_100, 1.5]) {
      const resized = () => interpolate(x, { scaleFactor, mode: "linear" });
      assert.ok(!opsOf(resized).includes("resample"));
      const [y, length] = [numbers(resized()), Math.floor(25_001 * scaleFactor)];
      assert.equal(y.length, 2 * length);
      for (const [i, actual] of y.entries()) {
        const position = Math.max(((i % length) + 0.5) / scaleFactor - 0.5, 0);
        const at = (place) => (25_001 * Math.floor(i / length) + Math.min(place, 25_000)) % 251;
        const [low, high] = [at(Math.floor(position)), at(Math.floor(position) + 1)];
        assert.ok(Math.abs(actual - (low + (high - low) * (position % 1))) < 1e-4, `output ${i} at ${scaleFactor}`);
      }
    }
    const line = arange(11, { dtype: "float32", device }).reshape(1, 1, 11);
    const aligned = numbers(interpolate(line, { size: 5001, mode: "linear", alignCorners: true }));
    assert.ok(aligned.length === 5001 && aligned.every((y, i) => Math.abs(y - i / 500) < 2e-6));
  }));

test("a long signal's nearest elements are found in float32, as in PyTorch, and without a table", () =>
  scope(() => {
    const { device } = testBackend();
    const x = arange(25_001, { dtype: "float32", device }).reshape(1, 1, -1);
    for (const [mode, offset] of Object.entries({ nearest: 0, "nearest-exact": 0.5 })) {
      for (const size of [4096, 9070, 75_003, 100_001]) {
        const resized = () => interpolate(x, { size, mode });
        assert.ok(opsOf(resized).includes("ramp"));
        const source = (_, i) => Math.min(Math.floor(Math.fround((i + offset) * Math.fround(25_001 / size))), 25_000);
        assert.deepEqual(numbers(resized()), Array.from({ length: size }, source));
      }
    }
  }));

test("flips, padding and long ramps have kernels, and look up no indices", () =>
  scope(() => {
    const { device } = testBackend();
    const x = counting(device, "float32", [4, 5]);
    assert.deepEqual(
      opsOf(() => x.flip(0, 1)),
      ["flip"],
    );
    assert.deepEqual(
      opsOf(() => x.pad([1, 2, 3, 0], { mode: "reflect" })),
      ["padFromInside"],
    );
    assert.ok(opsOf(() => arange(1000, { device })).includes("ramp"));
    const planned = compile((y) =>
      y.flip(0).pad([1, 1], { mode: "circular" }).sum().add(arange(1000, { device }).sum()),
    );
    for (let run = 0; run < 2; run++) assert.equal(planned(x).item(), 190 + 30 + 46 + 499_500);
  }));
