// Host arrays are `{ shape, data }`, row-major. References compute on them in float64.
import assert from "node:assert/strict";
import { framed } from "../../../dist/core/frame.js";
import { channelsLastStrides, stridesInOrder } from "../../../dist/core/layout.js";
import { numel, range } from "../../../dist/core/shape.js";
import { withStrides } from "../../../dist/ops/copy.js";
import { fromHost, toBytes, toNumbers } from "../../../dist/ops/transfer.js";
import { KERNEL_BUILDS, onEachBuild } from "../../support/devices.js";
import { seededRandom } from "../ops/case.js";

export { numel, range };

/** Lengths that end at every place in a vector, and on both sides of each unrolled loop. */
export const TAILS = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 22, 33, 47];

/** Float32 values within `spread` of `center`. */
export function sample(shape, { seed = 0, center = 0, spread = 2 } = {}) {
  const random = seededRandom(`${shape} ${seed}`);
  return { shape, data: Float32Array.from({ length: numel(shape) }, () => center + spread * (2 * random() - 1)) };
}

export const total = (terms) => terms.reduce((sum, term) => sum + term, 0);

/** The indices of the elements, grouped by `keyOf(coordinates)`. */
export function groupBy(shape, keyOf) {
  const groups = new Map();
  for (let index = 0; index < numel(shape); index++) {
    const key = String(keyOf(coordinatesOf(index, shape)));
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(index);
  }
  return [...groups.values()];
}

export function coordinatesOf(index, shape) {
  return shape.map((size, dim) => Math.floor(index / numel(shape.slice(dim + 1))) % size);
}

export function indexOf(coordinates, shape) {
  return shape.reduce((index, size, dim) => index * size + coordinates[dim], 0);
}

export const LAYOUTS = {
  "row-major": (value) => value,
  "channels-last": (value) => (value.rank < 2 ? value : withStrides(value, channelsLastStrides(value.shape))),
  reversed: (value) => withStrides(value, stridesInOrder(value.shape, range(value.rank).reverse())),
};

export function upload(backend, array, dtype = array?.dtype ?? "float32") {
  return array && fromHost(backend, dtype, array.shape, array.data);
}

/** `tolerance` is a share of the largest finite expected element, or of `floor`. Infinities and NaNs must match. */
export function assertClose(value, expected, what, { tolerance = 2e-6, floor = 0 } = {}) {
  const actual = toNumbers("test", value);
  assert.equal(actual.length, expected.length, `${what}: the number of elements`);
  const allowed =
    tolerance * expected.reduce((most, x) => (Number.isFinite(x) ? Math.max(most, Math.abs(x)) : most), floor);
  const wrong = actual.findIndex((x, i) => !Object.is(x, expected[i]) && !(Math.abs(x - expected[i]) <= allowed));
  assert.equal(wrong, -1, `${what}: element ${wrong} is ${actual[wrong]}, not ${expected[wrong]}`);
}

/**
 * Runs each `{ name, inputs, run, expected }` on each build and in each layout, then in float64, where the op's
 * expansion or its JavaScript takes over. `run` returns one value for each array in `expected`.
 */
export function checkCases(cases, precision) {
  onEachBuild((backend) => {
    for (const { name, inputs, run, expected } of cases) {
      const check = (how, load) =>
        framed(() => {
          const results = [run(...inputs.map((input) => input && load(input)))].flat();
          for (const [i, elements] of expected.entries()) {
            assertClose(results[i], elements, `${name}, ${how}, result ${i}`, precision);
          }
        });
      for (const [layout, arrange] of Object.entries(LAYOUTS))
        check(layout, (input) => arrange(upload(backend, input)));
      check("float64", (input) => upload(backend, input, input.dtype ?? "float64"));
    }
  });
}

/** It runs several times, since workers start only when they are first wanted. */
export function checkSameOnAnyThreads(inputs, run) {
  const firstResults = new Map();
  for (const threads of [1, 2, 3]) {
    onEachBuild(
      (backend) => {
        const values = inputs.map((input) => LAYOUTS["channels-last"](upload(backend, input)));
        const deadline = performance.now() + (threads > 1 ? 150 : 0);
        do {
          const results = framed(() => [run(...values)].flat().map((result) => toBytes("test", result)));
          if (threads === 1) firstResults.set(backend.info.kernels, results);
          const expected = firstResults.get(backend.info.kernels);
          for (const [i, bytes] of results.entries()) {
            assert.equal(Buffer.compare(bytes, expected[i]), 0, `result ${i} differs on ${threads} threads`);
          }
        } while (performance.now() < deadline);
      },
      { threads },
    );
  }
  assert.equal(firstResults.size, KERNEL_BUILDS.length);
}

/** Each entry is a call on a `[shape]` maker, the error's code, and a pattern for its message. */
export function checkRefusals(entries) {
  onEachBuild((backend) => {
    const make = (shape, dtype = "float32") => upload(backend, sample(shape), dtype);
    for (const [call, code, message] of entries)
      assert.throws(() => call(make), { name: "LanewiseError", code, message });
  });
}
