import assert from "node:assert/strict";
import { test } from "node:test";
import { profile, tensor, zeros } from "lanewise";
import { avgPool1d } from "lanewise/nn";
import { apply } from "../../../dist/core/apply.js";
import { isContiguous } from "../../../dist/core/layout.js";
import {
  adaptiveAvgPool,
  adaptiveMaxPool,
  avgPool,
  maxPool,
  maxPoolBackwardOp,
  maxPoolIndices,
} from "../../../dist/ops/pool.js";
import { slidingGeometry } from "../../../dist/ops/pool-geometry.js";
import { onEachBuild } from "../../support/devices.js";
import {
  checkCases,
  checkRefusals,
  checkSameOnAnyThreads,
  coordinatesOf,
  indexOf,
  numel,
  range,
  sample,
  TAILS,
  total,
  upload,
} from "./support.js";

/** Along one dimension, the coordinates in each window, padding included. */
function slide(size, kernel, { stride = kernel, dilation = 1, padding = 0, padAfter = padding, ceilMode = false }) {
  const windows = [];
  const lastWhole = size + padAfter - (kernel - 1) * dilation - 1;
  const last = ceilMode ? Math.min(lastWhole + stride, size) - 1 : lastWhole;
  for (let start = -padding; start <= last; start += stride) {
    windows.push(
      range(kernel).flatMap((tap) => (start + tap * dilation < size + padAfter ? [start + tap * dilation] : [])),
    );
  }
  return windows;
}

/** For each output, the indices that it reads and the size of its window. */
function windowsIn(shape, axes) {
  const outputShape = [...shape.slice(0, 2), ...axes.map((axis) => axis.length)];
  const windows = range(numel(outputShape)).map((output) => {
    const [item, channel, ...place] = coordinatesOf(output, outputShape);
    const extend = (points, axis, dim) => points.flatMap((point) => axis[place[dim]].map((at) => [...point, at]));
    const points = axes.reduce(extend, [[item, channel]]);
    const inside = points.filter((point) => point.every((at, dim) => at >= 0 && at < shape[dim]));
    return { indices: inside.map((point) => indexOf(point, shape)), size: points.length };
  });
  return { outputShape, windows };
}

function referencePools({ shape, data }, windows) {
  const winners = windows.map(({ indices }) =>
    indices.reduce((best, i) => (data[i] > data[best] || Number.isNaN(data[i]) ? i : best)),
  );
  const sums = windows.map(({ indices }) => total(indices.map((i) => data[i])));
  const means = sums.map((sum, i) => sum / windows[i].indices.length);
  const indices = winners.map((i) => i % numel(shape.slice(2)));
  return { winners, sums, results: [winners.map((i) => data[i]), indices, means] };
}

function slidingPools(kernel, settings) {
  return (x, grad) => [
    maxPool(x, kernel, settings),
    maxPoolIndices(x, kernel, settings),
    avgPool(x, kernel, { ...settings, countIncludePad: false }),
    avgPool(x, kernel, settings),
    apply(maxPoolBackwardOp, [x, grad], slidingGeometry("test", x.shape, kernel, settings)),
  ];
}

function slidingCase(x, kernel, settings = {}) {
  const axes = x.shape.slice(2).map((size, dim) => slide(size, kernel[dim] ?? kernel, settings));
  const { outputShape, windows } = windowsIn(x.shape, axes);
  const { winners, sums, results } = referencePools(x, windows);
  const grad = sample(outputShape, { seed: 1 });
  const gradX = Array(x.data.length).fill(0);
  for (const [output, winner] of winners.entries()) gradX[winner] += grad.data[output];
  const expected = [...results, sums.map((sum, i) => sum / windows[i].size), gradX];
  const name = `[${x.shape}] by ${kernel}, ${JSON.stringify(settings)}`;
  return { name, inputs: [x, grad], run: slidingPools(kernel, settings), expected };
}

test("pooling matches float64 for any number of channels", () => {
  checkCases([...TAILS, 70].map((channels) => slidingCase(sample([2, channels, 5, 4]), 3, { stride: 2, padding: 1 })));
});

test("pooling matches float64 for any stride, dilation, padding and rounding", () => {
  const settings = [
    {},
    { stride: 1, padding: 1 },
    { stride: 2, ceilMode: true },
    { stride: 3, padding: 1, ceilMode: true },
    { stride: 2, padding: 0, padAfter: 1 },
    { stride: 2, dilation: 2, padding: 1, ceilMode: true },
  ];
  const shapes = [
    [[2, 3, 11], 3],
    [
      [1, 5, 6, 7],
      [2, 3],
    ],
    [[2, 2, 4, 5, 3], 2],
    // Rows of 16 or more are pooled where they lie.
    [[2, 3, 37], 3],
    [
      [2, 2, 5, 22],
      [2, 3],
    ],
    [[1, 2, 3, 4, 16], 2],
  ];
  checkCases(shapes.flatMap(([shape, kernel]) => settings.map((each) => slidingCase(sample(shape), kernel, each))));
});

test("the maxima of long rows stay row-major, and keep their NaNs and infinities", () => {
  onEachBuild((backend) => {
    const staysRowMajor = (width) => isContiguous(maxPool(upload(backend, sample([1, 3, 4, width])), 2));
    assert.deepEqual([15, 16].map(staysRowMajor), [false, true]);
  });
  const cases = range(21).map((place) => {
    const x = sample([1, 2, 3, 21], { center: -3 });
    x.data.fill(-Infinity, 63, 105)[21 + place] = Number.NaN;
    return slidingCase(x, 3, { stride: 1 + (place % 4), padding: 1 });
  });
  checkCases([...cases, slidingCase(sample([1, 3, 70, 130]), 3, { stride: 2, padding: 1 })]);
});

test("a long signal is pooled in parts, and its means without tables", () => {
  const settings = [
    {},
    { stride: 1, padding: 1 },
    { stride: 2, dilation: 3, padAfter: 2 },
    { padding: 1, ceilMode: true },
  ];
  checkCases([
    ...settings.map((each) => slidingCase(sample([1, 2, 12_400]), 3, each)),
    slidingCase(sample([1, 1, 3, 1100]), 3, { stride: 2, padding: 1 }),
  ]);
  onEachBuild((backend) => {
    assert.ok(isContiguous(maxPool(upload(backend, sample([1, 2, 40_000])), 2)));
  });
  const { ops } = profile(() => avgPool1d(zeros([1, 1, 9000]), 2));
  assert.ok(!ops.some(({ name }) => name === "resample"));
});

test("a NaN in a long signal, or in its gradient, reaches only the windows that hold it", () => {
  const withNaN = (length) => tensor(new Float32Array(length).with(5001, Number.NaN), { shape: [1, 1, length] });
  const countNaNs = (x) => x.dataSync().filter(Number.isNaN).length;
  const signal = withNaN(100_000).requiresGrad_();
  const means = avgPool1d(signal, 64, 1);
  means.backward(withNaN(means.numel()));
  assert.deepEqual([means, signal.grad].map(countNaNs), [64, 64]);
});

test("an empty batch of long signals has empty means", () => {
  assert.deepEqual(avgPool1d(zeros([0, 1, 9000]), 2).shape, [0, 1, 4500]);
});

test("adaptive pooling shrinks, grows and pools globally", () => {
  const x = sample([2, 5, 7, 4]);
  const cases = [
    [3, 3],
    [1, 1],
    [7, 1],
    [9, 6],
  ].map((size) => {
    const axes = size.map((to, dim) => {
      const from = x.shape[2 + dim];
      return range(to).map((output) =>
        range(from).filter((at) => (at + 1) * to > output * from && at * to < (output + 1) * from),
      );
    });
    const run = (value) => [adaptiveMaxPool, adaptiveAvgPool].map((pool) => pool(value, size));
    const [maxima, , means] = referencePools(x, windowsIn(x.shape, axes).windows).results;
    return {
      name: `to ${size}`,
      inputs: [x],
      run,
      expected: [maxima, means],
    };
  });
  checkCases(cases);
});

test("a NaN at any place in a window wins, and of equal values the first does", () => {
  const cases = range(4).flatMap((place) =>
    [0, 15, 18].map((channel) => {
      const x = sample([1, 19, 8]);
      x.data[channel * 8 + place] = Number.NaN;
      return slidingCase(x, 4);
    }),
  );
  checkCases([
    ...cases,
    ...[0, -Infinity].map((center) => slidingCase(sample([1, 5, 4, 4], { center, spread: 0 }), 2)),
  ]);
});

test("a window that hangs over the end counts only what is there, and none starts in the padding", () => {
  const line = (data, dtype) => [{ dtype, shape: [1, 1, data.length], data }];
  const pastEnd = (x) => maxPool(x, 2, { padding: 1, ceilMode: true });
  checkCases([
    { name: "overhang", inputs: line([2, 4, 6]), run: (x) => avgPool(x, 2, { ceilMode: true }), expected: [[3, 6]] },
    ...["float32", "float16", "uint8", "int8", "int64"].map((dtype) => ({
      name: dtype,
      inputs: line([1, 2, 3, 4, 5], dtype),
      run: pastEnd,
      expected: [[1, 3, 5]],
    })),
  ]);
});

test("pooling gives the same bits on 1, 2 and 3 threads", () => {
  checkSameOnAnyThreads([sample([2, 70, 31, 33]), sample([2, 70, 16, 17])], slidingPools(3, { stride: 2, padding: 1 }));
});

test("pooling names what is wrong with its arguments", () => {
  checkRefusals([
    [(make) => maxPool(make([4, 4]), 2), "SHAPE", /1 to 3 spatial sizes/],
    [(make) => maxPool(make([1, 1, 4, 4]), 5), "SHAPE", /\[5, 5\] does not fit in \[4, 4\]/],
    [(make) => maxPool(make([1, 1, 4]), 2, { padding: 2 }), "ARGUMENT", /wholly in the padding/],
    [(make) => avgPool(make([1, 1, 4]), 2, { stride: 0 }), "ARGUMENT", /stride must be an integer of at least 1/],
    [(make) => avgPool(make([1, 1, 4], "int32"), 2), "DTYPE", /floating-point/],
    [(make) => adaptiveAvgPool(make([1, 1, 4]), [2, 2]), "ARGUMENT", /outputSize must be one number or 1/],
    [(make) => adaptiveMaxPool(make([1, 1, 4]), 2 ** 28), "LIMIT", /limit/],
  ]);
});
