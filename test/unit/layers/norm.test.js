import { test } from "node:test";
import { applyAll } from "../../../dist/core/apply.js";
import { batchNorm, channelNormBackwardOp, channelNormOp, groupNorm } from "../../../dist/ops/channel-norm.js";
import { clone, contiguous } from "../../../dist/ops/copy.js";
import { layerNorm, normBackwardOp, rmsNorm } from "../../../dist/ops/norm.js";
import {
  checkCases,
  checkRefusals,
  checkSameOnAnyThreads,
  coordinatesOf,
  groupBy,
  numel,
  sample,
  TAILS,
  total,
} from "./support.js";

const eps = 1e-5;

/** Any of the norms: the result, then the three gradients. `parameterOf` gives an element's place in the weight. */
function reference([x, grad, weight, bias], groups, parameterOf, centered = true) {
  const [y, gradX, gradWeight, gradBias] = [[], [], [], []];
  const weightOf = (i) => weight?.data[parameterOf(i)] ?? 1;
  for (const group of groups) {
    const meanOf = (term) => total(group.map(term)) / group.length;
    const mean = centered ? meanOf((i) => x.data[i]) : 0;
    const deviation = Math.sqrt(meanOf((i) => (x.data[i] - mean) ** 2) + eps);
    const normalized = (i) => (x.data[i] - mean) / deviation;
    const meanGrad = centered ? meanOf((i) => grad.data[i] * weightOf(i)) : 0;
    const meanAlong = meanOf((i) => grad.data[i] * weightOf(i) * normalized(i));
    for (const i of group) {
      const parameter = parameterOf(i);
      y[i] = normalized(i) * weightOf(i) + (bias?.data[parameter] ?? 0);
      gradX[i] = (grad.data[i] * weightOf(i) - meanGrad - normalized(i) * meanAlong) / deviation;
      gradWeight[parameter] = (gradWeight[parameter] ?? 0) + grad.data[i] * normalized(i);
      gradBias[parameter] = (gradBias[parameter] ?? 0) + grad.data[i];
    }
  }
  return [y, gradX, gradWeight, gradBias];
}

function operands(shape, parameterShape, { center = 0, affine = true }) {
  const parameters = [2, 3].map((seed) => (affine ? sample(parameterShape, { seed }) : undefined));
  return [sample(shape, { center }), sample(shape, { seed: 1 }), ...parameters];
}

function rowNorm(dims, centered) {
  return (x, grad, weight, bias) => [
    centered ? layerNorm(x, x.shape.slice(-dims), weight, bias, eps) : rmsNorm(x, x.shape.slice(-dims), weight, eps),
    ...applyAll(normBackwardOp, [x, grad, weight], { dims, eps, centered }),
  ];
}

function rowCase(shape, { dims = 1, centered = true, ...options } = {}) {
  const last = shape.slice(-dims);
  const inputs = operands(shape, last, options).slice(0, centered ? 4 : 3);
  const rows = groupBy(shape, (at) => at.slice(0, -dims));
  const expected = reference(inputs, rows, (i) => i % numel(last), centered);
  return { name: `${centered ? "layerNorm" : "rmsNorm"} [${shape}]`, inputs, run: rowNorm(dims, centered), expected };
}

function channelNorm(groups, acrossBatch) {
  return (x, grad, weight, bias) => {
    const attrs = { groups, acrossBatch, eps };
    const [y, mean, variance] = applyAll(channelNormOp, [x, weight, bias], attrs);
    return [y, ...applyAll(channelNormBackwardOp, [x, grad, mean, variance, weight], attrs)];
  };
}

function channelCase(shape, groups, acrossBatch, options = {}) {
  const inputs = operands(shape, [shape[1]], options);
  const members = groupBy(shape, ([item, channel]) => [acrossBatch || item, Math.floor((channel * groups) / shape[1])]);
  const expected = reference(inputs, members, (i) => coordinatesOf(i, shape)[1]);
  return { name: `[${shape}] in ${groups} groups`, inputs, run: channelNorm(groups, acrossBatch), expected };
}

const PRECISION = { tolerance: 1e-5, floor: 1 };

test("layerNorm and rmsNorm match float64 in both directions", () => {
  const shapes = [...TAILS.slice(1).map((size) => [3, size]), [2, 2101], [2, 40, 301], [9]];
  const cases = [true, false].flatMap((centered) => [
    ...shapes.map((shape) => rowCase(shape, { centered })),
    rowCase([2, 3, 5], { centered, dims: 2 }),
    rowCase([4, 7], { centered, affine: false }),
  ]);
  checkCases(cases, PRECISION);
});

test("batch and group normalization match float64 in both directions", () => {
  const cases = [
    ...TAILS.flatMap((channels) => [
      channelCase([3, channels, 5], channels, true),
      channelCase([2, channels, 9], 1, false),
    ]),
    channelCase([19, 6], 6, true),
    channelCase([3, 5, 17, 19], 5, true),
    channelCase([3, 6, 17, 19], 3, false),
    channelCase([2, 6, 2, 3, 2], 6, false, { affine: false }),
    channelCase([4, 12], 2, false),
  ];
  checkCases(cases, PRECISION);
});

test("a large mean costs no precision", () => {
  const center = 50000;
  const x = { shape: [4], data: [0, 1, 2, 3].map((step) => center + step) };
  const forward = ({ expected, ...rest }) => ({ ...rest, expected: expected.slice(0, 1) });
  const cases = [
    { name: "ramp", inputs: [x], run: (row) => layerNorm(row, 4), expected: [[-1.34164, -0.44721, 0.44721, 1.34164]] },
    rowCase([3, 771], { center }),
    forward(channelCase([3, 5, 17, 19], 5, true, { center })),
    forward(channelCase([3, 6, 17, 19], 2, false, { center })),
  ];
  checkCases(cases, PRECISION);
});

test("float16 is normalized in float32, where its squares do not overflow", () => {
  const x = { dtype: "float16", shape: [1, 2], data: [300, -300] };
  const run = (row) => [layerNorm(row, 2), rmsNorm(row, 2), groupNorm(row, 1)];
  checkCases([{ name: "float16", inputs: [x], run, expected: Array(3).fill([1, -1]) }], { tolerance: 0 });
});

test("batchNorm moves the running statistics in training, and uses them outside it", () => {
  const inputs = [
    { shape: [2, 2, 2], data: [1, 3, 10, 10, 5, 7, 10, 10] },
    { shape: [2], data: [0, 20] },
    { shape: [2], data: [4 / 3, 18] },
  ];
  const run = (x, ...statistics) => {
    const [mean, variance] = statistics.map((statistic) => clone(statistic));
    batchNorm(x, mean, variance, undefined, undefined, { training: true, momentum: 0.5 });
    return [mean, variance, batchNorm(x, mean, variance, undefined, undefined, { eps: 0 })];
  };
  const normalized = [-0.5, 0.5, -5 / 3, -5 / 3, 1.5, 2.5, -5 / 3, -5 / 3];
  checkCases([{ name: "batchNorm", inputs, run, expected: [[2, 15], [4, 9], normalized] }]);
});

test("the norms give the same bits on 1, 2 and 3 threads", () => {
  checkSameOnAnyThreads(operands([301, 211], [211], {}), rowNorm(1, true));
  checkSameOnAnyThreads(operands([3, 30, 33, 35], [30], {}), (x, ...rest) => [
    ...channelNorm(30, true)(x, ...rest),
    ...channelNorm(5, false)(x, ...rest),
    groupNorm(contiguous(x), 5),
  ]);
});

test("the norms name what is wrong with their arguments", () => {
  const training = [undefined, undefined, undefined, undefined, { training: true }];
  checkRefusals([
    [(make) => layerNorm(make([2, 3]), [2]), "SHAPE", /\[2, 3\] does not end in the normalized shape \[2\]/],
    [(make) => layerNorm(make([2, 3]), 3, make([4])), "SHAPE", /weight must have the shape \[3\], not \[4\]/],
    [(make) => rmsNorm(make([3], "int64"), 3), "DTYPE", /floating-point/],
    [(make) => rmsNorm(make([3]), 3, undefined, -1), "ARGUMENT", /eps/],
    [(make) => groupNorm(make([2, 6, 2]), 4), "SHAPE", /6 channels .* 4 equal groups/],
    [(make) => batchNorm(make([2, 3]), make([2]), make([3])), "SHAPE", /runningMean must have the shape \[3\]/],
    [(make) => batchNorm(make([2, 3])), "ARGUMENT", /needs runningMean/],
    [(make) => batchNorm(make([1, 3]), ...training), "SHAPE", /more than one value per channel/],
  ]);
});
