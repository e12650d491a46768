import { test } from "node:test";
import { apply } from "../../../dist/core/apply.js";
import { logSoftmax, softmax, softmaxBackwardOp } from "../../../dist/ops/softmax.js";
import { checkCases, checkRefusals, checkSameOnAnyThreads, groupBy, range, sample, TAILS, total } from "./support.js";

const slicesAlong = (shape, dim) => groupBy(shape, (at) => at.toSpliced(dim, 1));

function referenceLogSoftmax({ shape, data }, dim) {
  const result = [];
  for (const slice of slicesAlong(shape, dim)) {
    const largest = slice.reduce((most, i) => Math.max(most, data[i]), -Infinity);
    const logTotal = Math.log(total(slice.map((i) => Math.exp(data[i] - largest))));
    for (const i of slice) result[i] = data[i] - largest - logTotal;
  }
  return result;
}

function forwardCase(x, dim) {
  const logarithms = referenceLogSoftmax(x, dim);
  const run = (value) => [softmax(value, dim), logSoftmax(value, dim)];
  return { name: `[${x.shape}] along ${dim}`, inputs: [x], run, expected: [logarithms.map(Math.exp), logarithms] };
}

const SHAPES = [...TAILS.map((size) => [3, size]), [2, 5, 70], [2, 3, 4, 5], [2, 4101], [130, 67]];
const everyDim = (makeCase) => SHAPES.flatMap((shape) => range(shape.length).map((dim) => makeCase(shape, dim)));

test("softmax and logSoftmax match float64 along every dimension", () => {
  checkCases(everyDim((shape, dim) => forwardCase(sample(shape, { spread: 6 }), dim)));
});

test("large inputs do not overflow", () => {
  checkCases([0, 1].flatMap((dim) => [-1e4, 1e4].map((center) => forwardCase(sample([5, 9], { center }), dim))));
});

test("softmax of [0, -∞, 0] is [0.5, 0, 0.5]", () => {
  const inputs = [{ shape: [3], data: [0, -Infinity, 0] }];
  checkCases([{ name: "-∞", inputs, run: (x) => softmax(x, 0), expected: [[0.5, 0, 0.5]] }], { tolerance: 0 });
});

test("a NaN or an infinity at any place affects its own slice and no other", () => {
  const cases = [Number.NaN, Infinity, -Infinity].flatMap((special) =>
    [1, 3, 6, 17].flatMap((size) =>
      range(size).flatMap((place) => {
        const x = sample([3, size]);
        x.data[size + place] = special;
        return [forwardCase(x, 0), forwardCase(x, 1)];
      }),
    ),
  );
  checkCases(cases);
});

test("the backward pass matches the Jacobian", () => {
  const backwardCase = (logarithmic) => (shape, dim) => {
    const logarithms = referenceLogSoftmax(sample(shape), dim);
    const shares = logarithms.map(Math.exp);
    const grad = sample(shape, { seed: 1 });
    const expected = [];
    for (const slice of slicesAlong(shape, dim)) {
      const ofLogarithm = (i) => grad.data[i] * (logarithmic ? 1 : shares[i]);
      const sum = total(slice.map(ofLogarithm));
      for (const i of slice) expected[i] = ofLogarithm(i) - shares[i] * sum;
    }
    const inputs = [{ shape, data: logarithmic ? logarithms : shares }, grad];
    const run = (...values) => apply(softmaxBackwardOp, values, { dim, logarithmic });
    return { name: `[${shape}] along ${dim}`, inputs, run, expected: [expected] };
  };
  checkCases([...everyDim(backwardCase(false)), ...everyDim(backwardCase(true))]);
});

test("softmax gives the same bits on 1, 2 and 3 threads", () => {
  checkSameOnAnyThreads([sample([301, 211])], (x) => [
    softmax(x, 1),
    logSoftmax(x, 0),
    apply(softmaxBackwardOp, [x, x], { dim: 1, logarithmic: false }),
  ]);
});

test("softmax names what is wrong with its arguments", () => {
  checkRefusals([
    [(make) => softmax(make([2, 3]), 2), "SHAPE", /dim 2 is out of range/],
    [(make) => logSoftmax(make([2], "int32"), 0), "DTYPE", /logSoftmax: expected a floating-point/],
    [() => softmax([1, 2], 0), "ARGUMENT", /expected a tensor/],
  ]);
});
