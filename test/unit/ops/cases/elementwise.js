import { booleans, fixed, floats, given, integers, op } from "../case.js";

const POSITIVE = { low: 0.2, high: 3 };
const INSIDE_ONE = { low: -0.9, high: 0.9 };
const SPECIAL = fixed(given([0, -0.5, 0.5, 1.5, 2.5, Infinity, -Infinity, Number.NaN]));

function unary(name, domain = {}) {
  return [
    ...[[2, 3, 2], [], [0, 3]].map((shape) => op(name, [floats(shape, domain)])),
    op(name, [floats([3], { ...domain, dtype: "float64" })]),
    op(name, [floats([3], { ...domain, dtype: "float16" })], { differences: false }),
    op(name, [SPECIAL]),
  ];
}

const SHAPE_PAIRS = [
  [
    [2, 3],
    [2, 3],
  ],
  [
    [2, 1, 3],
    [2, 1],
  ],
  [[3], []],
  [[], []],
  [[0, 3], [3]],
];

function binary(name, left = {}, right = left, options = {}) {
  return [
    ...SHAPE_PAIRS.map(([a, b]) => op(name, [floats(a, left), floats(b, right)], options)),
    op(name, [floats([3], { ...left, dtype: "float64" }), floats([3], { ...right, dtype: "float64" })], options),
  ];
}

function whole(name, low = -9, options = {}) {
  return [
    op(name, [integers([2, 3], low, 9), integers([3], 1, 5)], options),
    op(name, [integers([4], low, 9, "int8"), integers([4], 1, 5, "uint8")], options),
    op(name, [integers([4], low, 9, "int32"), 3], options),
  ];
}

const ANY_REAL =
  "neg abs sign floor ceil round trunc square exp expm1 sin cos atan sinh cosh tanh asinh erf relu sigmoid";
const COMPARISONS = ["eq", "ne", "lt", "le", "gt", "ge"];

export const cases = [
  ...ANY_REAL.split(" ").flatMap((name) => unary(name)),
  ...["sqrt", "rsqrt", "reciprocal", "log", "log1p", "log2", "log10"].flatMap((name) => unary(name, POSITIVE)),
  ...["tan", "asin", "acos", "atanh"].flatMap((name) => unary(name, INSIDE_ONE)),
  ...unary("acosh", { low: 1.2, high: 5 }),
  ...["isnan", "isinf", "isfinite", "logicalNot"].flatMap((name) => unary(name)),
  ...["neg", "abs", "sign", "floor", "square", "exp", "sin", "relu", "isnan"].map((name) =>
    op(name, [integers([5], -3, 4)]),
  ),
  op("square", [given([0, 1])]),
  op("abs", [given([0, 1])], { differences: false }),
  op("relu", [given([0, 1])], { differences: false }),

  ...["add", "sub", "mul", "maximum", "minimum", "atan2"].flatMap((name) => binary(name)),
  ...["div", "fmod", "remainder"].flatMap((name) => binary(name, {}, POSITIVE)),
  ...binary("remainder", {}, { low: -2, high: -0.3 }),
  ...binary("pow", POSITIVE, {}),
  ...["add", "sub", "mul", "div", "floorDivide", "fmod", "remainder", "pow"].flatMap((name) => whole(name)),
  ...["add", "sub", "mul", "div", "pow"].map((name) => op(name, [floats([4], POSITIVE), 2.5])),
  ...["add", "mul", "div"].map((name) => op(name, [integers([4], 1, 9), 0.5])),
  ...["add", "sub"].map((name) => op(name, [floats([4]), floats([4]), { alpha: -3 }])),
  ...["floor", "trunc"].map((roundingMode) => op("div", [integers([6], -9, 9), -2, { roundingMode }])),
  ...["floor", "trunc"].map((roundingMode) => op("div", [floats([6]), 0.3, { roundingMode }])),
  ...[2, 3, 0, 1, -1].map((exponent) => op("pow", [given([-1.5, exponent < 0 ? 1 : 0, 2]), exponent])),
  op("pow", [2, floats([3])]),
  op("sub", [1, floats([3])]),
  op("add", [given([2n ** 62n + 1n, -5n], "int64"), 2n ** 61n]),
  op("add", [given([250, 3], "uint8"), given([10, 4], "uint8")]),
  op("add", [booleans([6]), booleans([6])]),
  op("mul", [floats([3], { dtype: "bfloat16" }), floats([3], { dtype: "float16" })], { differences: false }),
  op("maximum", [given([1, 2]), given([1, 3])], { differences: false }),
  op("maximum", [integers([5], -5, 5), integers([5], -5, 5)]),
  op("sub", [floats([3]), floats([3], { dtype: "float64" })]),
  ...["addcmul", "addcdiv"].map((name) => op(name, [floats([2, 3]), floats([3]), floats([], POSITIVE), { value: 2 }])),
  op("lerp", [floats([2, 3]), floats([3]), 0.25]),
  op("lerp", [floats([2, 3]), floats([3]), floats([2, 1])]),
  op("nanToNum", [SPECIAL]),
  op("nanToNum", [SPECIAL, { nan: 1, posinf: 2, neginf: 3 }]),

  ...[[2, 3], [], [0]].map((shape) => op("clamp", [floats(shape), -0.5, 1])),
  op("clamp", [floats([5]), { min: 0 }]),
  op("clamp", [floats([5]), { max: 0 }]),
  op("clamp", [floats([2, 3]), floats([3], { high: 0 }), floats([2, 1], { low: 0 })]),
  op("clamp", [integers([6], -9, 9), -2, 3]),

  ...COMPARISONS.flatMap((name) => [
    op(name, [integers([2, 4], 0, 3, "int32"), integers([4], 0, 3)]),
    op(name, [SPECIAL, 0.5]),
    op(name, [floats([0, 2]), floats([])]),
  ]),
  ...["logicalAnd", "logicalOr", "logicalXor"].flatMap((name) => [
    op(name, [booleans([2, 4]), booleans([4])]),
    op(name, [integers([6], -1, 2), given([0, 0.5, 0, 2, 0, 1])]),
  ]),
  ...["bitwiseAnd", "bitwiseOr", "bitwiseXor"].flatMap((name) => [
    ...whole(name),
    op(name, [booleans([6]), booleans([6])]),
  ]),
  ...["bitwiseLeftShift", "bitwiseRightShift"].flatMap((name) => whole(name)),
  op("bitwiseNot", [integers([4], -9, 9, "int16")]),
  op("bitwiseNot", [booleans([4])]),
  op("where", [booleans([2, 3]), floats([3]), floats([2, 1])]),
  op("where", [booleans([]), floats([]), floats([0])]),
  op("where", [booleans([5]), floats([5]), -1]),
  op("where", [booleans([5]), 1.5, integers([5], 0, 9)]),
  op("where", [floats([5]), booleans([5]), floats([5])], {
    run: (x, ...rest) => x.where(...rest),
    torch: "torch.Tensor.where",
  }),

  op("isclose", [given([1, 1, Infinity, Number.NaN, 1]), given([1.000001, 1.1, Infinity, Number.NaN, Infinity])]),
  op("isclose", [given([1, 1, Number.NaN]), given([1.2, 1.05, Number.NaN]), { rtol: 0, atol: 0.1, equalNan: true }]),
  op("isclose", [given([1, 5], "uint8"), given([2, 3], "uint8"), { atol: 1 }], {
    torch: "lambda a, b, atol: torch.isclose(a.int(), b.int(), atol=atol)",
  }),
  ...[
    [1, 2],
    [1, 2.000001],
    [1, 3],
  ].flatMap((other) =>
    ["allclose", "equal"].map((name) => op(name, [given([1, 2]), given(other)], { compiles: false })),
  ),
  op("equal", [given([1, 1]), given([1])], { compiles: false }),
];
