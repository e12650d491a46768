import { booleans, fixed, floats, given, integers, op } from "../case.js";

const KEEP = { keepdim: true };
const KINK = { differences: false };
const CUBE = floats([2, 3, 2]);
const WITH_NAN = fixed(
  given([
    [1, Number.NaN, 3, Number.NaN],
    [2, -Infinity, 5, Infinity],
  ]),
);
const TIES = given([
  [1, 3, 3, 1],
  [0, 0, 0, 0],
]);
const ZEROS = given([
  [2, 0, 3, 4],
  [0, 2, 0, 3],
  [1, 2, 3, 0],
]);

/** What every reduction over one dimension does. */
function alongOne(name) {
  return [
    ...[0, 1, -1].map((dim) => op(name, [CUBE, dim])),
    op(name, [CUBE, 1, KEEP]),
    op(name, [floats([]), 0]),
    op(name, [floats([0, 3]), 1]),
    op(name, [floats([2, 3], { dtype: "float64" }), 0]),
    op(name, [floats([2, 3], { dtype: "bfloat16" }), 1], KINK),
    op(name, [WITH_NAN, 1]),
    op(name, [WITH_NAN, 0]),
  ];
}

function alongSeveral(name) {
  return [...alongOne(name), op(name, [CUBE, [0, 2]]), op(name, [floats([2, 2, 2, 2]), [3, 1], KEEP])];
}

const SMALL_INTEGERS = ["int8", "uint8", "int16", "int32", "int64"].map((dtype) => integers([2, 4], 0, 100, dtype));

export const cases = [
  ...["sum", "mean", "amax", "amin", "var", "std", "logsumexp", "any", "all"].flatMap(alongSeveral),
  ...["prod", "max", "min", "argmax", "argmin", "median"].flatMap(alongOne),
  ...["sum", "mean", "prod", "max", "min", "argmax", "argmin", "var", "std", "norm", "median"].map((name) =>
    op(name, [CUBE]),
  ),
  ...["sum", "mean", "prod", "any", "all", "logsumexp"].map((name) => op(name, [floats([2, 0]), 1])),
  ...["sum", "prod", "amax", "amin", "argmax", "argmin", "cumsum"].flatMap((name) =>
    SMALL_INTEGERS.map((x) => op(name, [x, 1])),
  ),
  ...["sum", "amax", "any", "all", "cumsum", "countNonzero"].map((name) => op(name, [booleans([4, 2]), 1])),
  ...["amax", "amin", "max", "min", "argmax", "argmin"].map((name) => op(name, [TIES, 1], KINK)),
  op("max", [TIES], KINK),
  op("sum", [floats([0])]),
  op("sum", [given([16777217, 1], "int32")]),
  op("sum", [integers([4], 0, 9), { dtype: "float64" }]),
  op("sum", [CUBE, { dim: 1, keepdim: true }]),
  op("mean", [integers([4], 0, 9), 0, { dtype: "float32" }]),
  op("amin", [given([-(2n ** 63n), 2n ** 63n - 1n, -(2n ** 63n) + 1n], "int64"), 0]),
  op("argmax", [CUBE, KEEP]),
  op("prod", [ZEROS, 1]),
  op("countNonzero", [ZEROS]),
  op("var", [given([50000, 50001, 50002, 50003])], KINK),
  op("var", [CUBE, 1, { correction: 0 }]),
  op("variance", [CUBE, [0, 1]], { torch: "torch.var" }),
  ...["softmax", "logSoftmax"].flatMap((name) => [op(name, [CUBE, 1]), op(name, [CUBE, -1, { dtype: "float64" }])]),
  op("std", [given([2, 2, 2])], KINK),
  op("logsumexp", [fixed(given([-Infinity, -Infinity])), 0]),
  op("logsumexp", [given([1000, 1000]), 0], { torch: "lambda x, dim: x.double().logsumexp(dim).float()" }),
  ...[0, 1, 2, 3, 0.5, -1, Infinity, -Infinity].map((p) => op("norm", [p === 0 ? fixed(ZEROS) : CUBE, { p, dim: 1 }])),
  op("norm", [CUBE, { dim: [0, 2], keepdim: true }]),
  op("norm", [CUBE, 1, -1]),
  op("norm", [given([0, 0])], KINK),
  op("norm", [fixed(given([300, 400], "float16"))]),

  ...["cumsum", "cumprod"].flatMap((name) => [
    ...[0, 1, -1].map((dim) => op(name, [CUBE, dim])),
    op(name, [floats([]), 0]),
    op(name, [floats([2, 0]), 1]),
    op(name, [floats([4], { dtype: "float16" }), 0], KINK),
    op(name, [ZEROS, 1]),
    op(name, [integers([5], -3, 4, "int8"), 0, { dtype: "float64" }]),
  ]),

  ...[-1, 0, 1].map((dim) => op("sort", [CUBE, dim])),
  ...[floats([]), floats([0, 2]), WITH_NAN, ...SMALL_INTEGERS].map((x) => op("sort", [x])),
  op("sort", [TIES, { descending: true, stable: true }], KINK),
  op("sort", [WITH_NAN, { dim: 1, descending: true, stable: true }]),
  op("argsort", [CUBE, 1]),
  op("argsort", [floats([5], { dtype: "float64" }), { descending: true }]),
  op("topk", [floats([2, 5]), 2]),
  op("topk", [floats([5, 2]), 3, 0, { largest: false }]),
  op("topk", [fixed(floats([150])), 4]),
  op("topk", [floats([3]), 0]),

  ...[integers([3, 4], -2, 3), fixed(TIES), booleans([5]), integers([0], 0, 1), integers([], 0, 9)].flatMap((x) => [
    op("unique", [x], { compiles: false }),
    op("unique", [x, { returnInverse: true, returnCounts: true }], { compiles: false }),
  ]),
  op("bincount", [integers([9], 0, 5)], { compiles: false }),
  op("bincount", [integers([0], 0, 5), { minlength: 2 }], { compiles: false }),
  op("bincount", [integers([6], 0, 3, "uint8"), { weights: fixed(floats([6])), minlength: 5 }], { compiles: false }),
];
