// PyTorch's own results for each mode of interpolate are in the op case table.
import assert from "node:assert/strict";
import { test } from "node:test";
import { apply } from "../../../dist/core/apply.js";
import { axesFor, interpolate } from "../../../dist/ops/interpolate.js";
import { resampleOp } from "../../../dist/ops/resample.js";
import { cubic, filterTaps } from "../../../dist/ops/taps.js";
import {
  checkCases,
  checkRefusals,
  checkSameOnAnyThreads,
  coordinatesOf,
  indexOf,
  numel,
  sample,
  TAILS,
} from "./support.js";

const WEIGHTED = {
  inputSize: 5,
  firsts: [0, 1, 4, 0],
  counts: [3, 2, 1, 0],
  step: 1,
  width: 3,
  weights: [...sample([12]).data],
};
const SHARED = { inputSize: 5, firsts: [0, 1, 2], counts: [3, 2, 1], step: 2, width: 1, weights: [0.5, -2, 3] };

function bothWays(dim, taps) {
  return (x, grad) => [x, grad].map((value, i) => apply(resampleOp, [value], { dim, taps, transposed: i === 1 }));
}

function resampleCase(shape, dim, taps) {
  const outputShape = shape.with(dim, taps.firsts.length);
  const [x, grad] = [sample(shape), sample(outputShape)];
  const [y, gradX] = [outputShape, shape].map((sizes) => Array(numel(sizes)).fill(0));
  for (const output of y.keys()) {
    const at = coordinatesOf(output, outputShape);
    for (let tap = 0; tap < taps.counts[at[dim]]; tap++) {
      const input = indexOf(at.with(dim, taps.firsts[at[dim]] + tap * taps.step), shape);
      const weight = taps.weights[at[dim] * taps.width + (tap % taps.width)];
      y[output] += weight * x.data[input];
      gradX[input] += weight * grad.data[output];
    }
  }
  return { name: `[${shape}] along ${dim}`, inputs: [x, grad], run: bothWays(dim, taps), expected: [y, gradX] };
}

test("resampling and its transpose match float64", () => {
  const shapes = [
    ...TAILS.map((inner) => [2, 5, inner]),
    [1, 5, 11001],
    [1500, 5, 2],
    ...[1, 3, 4, 1501].map((outer) => [outer, 5, 1]),
  ];
  checkCases([WEIGHTED, SHARED].flatMap((taps) => shapes.map((shape) => resampleCase(shape, 1, taps))));
});

test("rows that grow, and rows that grow and then shrink, match float64", () => {
  const cases = [(output) => output * 0.4 - 1, (output) => (output * output) / 40].flatMap((position) => {
    const taps = filterTaps(23, 31, { filter: cubic(-0.75), position });
    return [4, 9].map((rows) => resampleCase([rows, 23], 1, taps));
  });
  checkCases(cases);
});

test("a tap of weight zero is not read, so an infinity does not spread", () => {
  const fiveRows = (row) => Array(5).fill(row).flat();
  const inputs = [{ shape: [1, 5, 3], data: fiveRows([1, Infinity, 3]) }];
  const run = (x) => interpolate(x, { size: 5, mode: "linear", alignCorners: true });
  checkCases([{ name: "linear", inputs, run, expected: [fiveRows([1, Infinity, Infinity, Infinity, 3])] }]);
});

test("the latest tables of taps are used again, unless they are large or anything differs", () => {
  const linear = (from, to, more) => axesFor([from], { size: [to], mode: "linear", ...more });
  assert.equal(linear(5, 9), linear(5, 9));
  assert.notEqual(linear(5, 9), linear(6, 9));
  assert.notEqual(linear(5, 9), linear(5, 9, { alignCorners: true }));
  assert.notEqual(linear(5, 140_000), linear(5, 140_000));
});

test("integers are rounded and saturated", () => {
  // In floats, PyTorch gives -26.9, 57.8, 197.2 and 281.9.
  const inputs = [{ dtype: "uint8", shape: [1, 1, 1, 2], data: [0, 255] }];
  const run = (x) => interpolate(x, { size: [1, 4], mode: "bicubic" });
  checkCases([{ name: "uint8", inputs, run, expected: [[0, 58, 197, 255]] }], { tolerance: 0 });
});

test("resampling gives the same bits on 1, 2 and 3 threads", () => {
  const taps = filterTaps(40, 67, { filter: cubic(-0.75), position: (output) => output * 0.6 });
  checkSameOnAnyThreads([sample([3, 21, 40, 30]), sample([3, 21, 67, 30])], bothWays(2, taps));
});

test("interpolate names what is wrong with its arguments", () => {
  const resize = (options) => (make) => interpolate(make([1, 1, 4, 4]), options);
  checkRefusals([
    [resize({}), "ARGUMENT", /either size or scaleFactor/],
    [resize({ size: 2, scale: 2 }), "ARGUMENT", /unknown option "scale"/],
    [resize({ size: [2] }), "ARGUMENT", /size must be one number or 2/],
    [resize({ size: 2, mode: "linear" }), "SHAPE", /"linear" needs \[N, C\] and 1 spatial/],
    [resize({ size: 2, alignCorners: true }), "ARGUMENT", /not "nearest"/],
    [resize({ scaleFactor: 0.1 }), "SHAPE", /would become \[0, 0\]/],
    [resize({ scaleFactor: 1e6 }), "LIMIT", /limit/],
    [resize({ size: [1, 2 ** 30] }), "LIMIT", /limit/],
  ]);
});
