import { fixed, floats, given, integers, op } from "../case.js";

const REDUCTIONS = ["mean", "sum", "none"];
const UNIT = { low: 0.05, high: 0.95 };
const WEIGHT = fixed(floats([3], { low: 0.5, high: 2 }));
const SIGNS = fixed(given([1, -1, -1, 1]));
const classes = (indices) => given(indices, "int64");

function eachReduction(name, inputs, options = {}) {
  return REDUCTIONS.map((reduction) => op(`nn.${name}`, [...inputs, { ...options, reduction }]));
}

export const cases = [
  ...["crossEntropy", "nllLoss"].flatMap((name) => [
    op(`nn.${name}`, [floats([4, 3]), integers([4], 0, 3)]),
    op(`nn.${name}`, [floats([3]), classes(2)]),
    op(`nn.${name}`, [floats([2, 3], { dtype: "float64" }), classes([-100, 1])]),
    op(`nn.${name}`, [floats([2, 3]), classes([-100, -100])]),
    op(`nn.${name}`, [floats([0, 3]), integers([0], 0, 3), { reduction: "sum" }]),
    ...eachReduction(name, [floats([2, 3, 2, 2]), integers([2, 2, 2], 0, 3)], { weight: WEIGHT, ignoreIndex: 1 }),
  ]),
  ...eachReduction("crossEntropy", [floats([4, 3]), classes([0, 2, 1, 2])], {
    weight: WEIGHT,
    ignoreIndex: 1,
    labelSmoothing: 0.2,
  }),
  ...eachReduction("crossEntropy", [floats([2, 3, 2]), floats([2, 3, 2], UNIT)], {
    weight: WEIGHT,
    labelSmoothing: 0.1,
  }),
  op("nn.crossEntropy", [given([[1000, -1000, -Infinity]]), classes([1])], { differences: false }),

  ...eachReduction("binaryCrossEntropy", [floats([2, 3], UNIT), fixed(floats([2, 3], UNIT))], { weight: WEIGHT }),
  op("nn.binaryCrossEntropy", [floats([3], UNIT), floats([3], UNIT)]),
  op("nn.binaryCrossEntropy", [given([0, 1]), fixed(given([0, 1]))], { differences: false }),
  op("nn.binaryCrossEntropy", [given([0, 1]), fixed(given([1, 0]))], { differences: false }),
  ...eachReduction("binaryCrossEntropyWithLogits", [floats([2, 3]), floats([2, 3], UNIT)], {
    weight: WEIGHT,
    posWeight: WEIGHT,
  }),
  op("nn.binaryCrossEntropyWithLogits", [
    given([-200, 0, 200, 200]),
    fixed(given([1, 1, 0, 1])),
    { reduction: "none" },
  ]),

  ...["mseLoss", "l1Loss", "huberLoss", "smoothL1Loss"].flatMap((name) => [
    ...eachReduction(name, [floats([2, 3]), floats([2, 3])]),
    op(`nn.${name}`, [floats([]), floats([])]),
    op(`nn.${name}`, [floats([0]), floats([0]), { reduction: "sum" }]),
  ]),
  op("nn.huberLoss", [floats([8]), floats([8]), { delta: 1.5 }]),
  ...[0, 1.5].map((beta) => op("nn.smoothL1Loss", [floats([8]), floats([8]), { beta }])),

  ...eachReduction("klDiv", [floats([2, 3]), floats([2, 3], UNIT)]),
  op("nn.klDiv", [floats([2, 3]), floats([2, 3]), { reduction: "batchmean", logTarget: true }]),
  op("nn.klDiv", [floats([2]), fixed(given([0, 1])), { reduction: "sum" }]),
  ...eachReduction("marginRankingLoss", [floats([4]), floats([4]), SIGNS], { margin: 0.5 }),
  ...eachReduction("cosineEmbeddingLoss", [floats([4, 3]), floats([4, 3]), SIGNS], { margin: -0.2 }),
  op("nn.cosineEmbeddingLoss", [floats([3]), floats([3]), fixed(given(1))]),
];
