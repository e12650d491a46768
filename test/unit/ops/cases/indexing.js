import { booleans, fixed, floats, given, integers, op } from "../case.js";

const CUBE = floats([2, 3, 2]);
const MATRIX = floats([3, 4]);
const EAGER = { compiles: false };
const index = (nested) => given(nested, "int64");
const ONE_EACH = index([
  [2, 0, 1],
  [0, 1, 2],
]);
const REPEATED = index([
  [0, 0, 1],
  [0, 2, 1],
]);

export const cases = [
  ...[0, 1, 2].map((dim) => op("indexSelect", [CUBE, dim, index([1, 0, 1])])),
  op("indexSelect", [floats([3, 9]), 0, given([2, 2, 0], "int32")]),
  op("indexSelect", [MATRIX, 1, index([])]),
  op("indexSelect", [MATRIX, 0, index(2)]),
  op("indexSelect", [floats([]), 0, index([0])]),
  ...["int8", "int16", "int64", "bool"].map((dtype) =>
    op("indexSelect", [integers([2, 17], 0, 2, dtype), 0, index([1])]),
  ),
  op("take", [
    MATRIX,
    index([
      [11, -1],
      [0, 5],
    ]),
  ]),
  op("takeAlongDim", [MATRIX, index([[3, 0]]), 1]),

  op("gather", [MATRIX, 0, REPEATED]),
  op("gather", [MATRIX, -1, REPEATED]),
  op("gather", [CUBE, 1, integers([2, 4, 2], 0, 3)]),
  op("gather", [floats([]), 0, index(0)]),
  op("gather", [MATRIX, 0, integers([0, 4], 0, 1)]),
  op("gather", [floats([3, 3], { dtype: "float16" }), 1, ONE_EACH], { differences: false }),

  ...["scatter", "scatterAdd"].flatMap((name) => [
    op(name, [MATRIX, 0, ONE_EACH, floats([2, 3])]),
    op(name, [MATRIX, 1, ONE_EACH, fixed(floats([3, 4]))]),
    op(name, [floats([]), 0, index(0), floats([])]),
    op(name, [integers([3, 4], 0, 9, "int16"), 1, ONE_EACH, integers([2, 3], 0, 9, "int16")]),
    op(name, [booleans([3, 4]), 0, ONE_EACH, booleans([2, 3])]),
  ]),
  op("scatter", [MATRIX, 1, REPEATED, 7]),
  op("scatter", [MATRIX, 1, integers([0, 2], 0, 1), 7]),
  op("scatterAdd", [CUBE, 1, integers([2, 4, 2], 0, 3), floats([2, 4, 2])]),
  ...["sum", "prod", "mean", "amax", "amin"].flatMap((reduce) => [
    op("scatterReduce", [MATRIX, 0, REPEATED, floats([2, 3]), reduce]),
    op("scatterReduce", [floats([4]), 0, index([0, 2, 0]), floats([3]), reduce, { includeSelf: false }]),
    op("scatterReduce", [integers([3, 4], -9, 9), 1, REPEATED, integers([2, 3], -9, 9), reduce]),
  ]),
  op("scatterReduce", [given([0, 2, 3]), 0, index([0, 1, 1, 2]), given([4, 0, 0, 0]), "prod"]),
  op("indexAdd", [floats([3, 9]), 0, index([2, 0, 2]), floats([3, 9])]),
  op("indexAdd", [CUBE, 1, index([1, 1]), floats([2, 2, 2]), { alpha: -2 }]),
  op("indexAdd", [MATRIX, 1, index([]), floats([3, 0])]),
  op("indexCopy", [MATRIX, 1, index([3, 0]), floats([3, 2])]),
  op("indexFill", [MATRIX, 0, index([2, -3]), -1]),

  op("maskedFill", [MATRIX, booleans([4]), -7]),
  op("maskedFill", [floats([]), given(1, "bool"), 2]),
  op("maskedFill", [MATRIX, booleans([3, 1]), floats([])]),
  op("maskedFill", [integers([5], 0, 9, "uint8"), booleans([5]), 200]),
  op("maskedSelect", [MATRIX, booleans([4])], EAGER),
  op("maskedSelect", [floats([3]), booleans([2, 3])], EAGER),
  op("maskedSelect", [floats([]), given(0, "bool")], EAGER),
  ...[booleans([2, 3, 2]), given([0, Number.NaN, 0.5]), given(1), given(0), floats([0, 2])].map((x) =>
    op("nonzero", [x], EAGER),
  ),
  op("oneHot", [integers([2, 2], 0, 3), 4]),
  op("oneHot", [index(1), 3]),
  op("oneHot", [index([]), 2]),
  op("oneHot", [index([0, 2])], EAGER),
];
