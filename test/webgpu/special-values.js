// Inputs on which drivers disagree, and the calls to try them on. It runs in Node and in a page.

const FLOATS = [
  0,
  -0,
  1,
  -1,
  0.5,
  -0.3,
  2,
  -2,
  3,
  1e-6,
  -1e-20,
  7.5,
  20,
  88,
  100,
  -100,
  12345.678,
  1e20,
  Infinity,
  -Infinity,
  Number.NaN,
];
const INTEGERS = [
  0n,
  1n,
  -1n,
  7n,
  -7n,
  63n,
  64n,
  2n ** 31n,
  -(2n ** 32n) - 5n,
  2n ** 53n + 1n,
  2n ** 63n - 1n,
  -(2n ** 63n),
];

const UNARY =
  "neg abs sign floor ceil round trunc sqrt rsqrt exp expm1 log log1p log2 log10 sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf relu sigmoid isnan isinf";
const BINARY = "add sub mul div fmod remainder pow atan2 maximum minimum eq ne lt le";
const ON_INTEGERS = "add sub mul maximum lt le eq bitwiseAnd bitwiseLeftShift bitwiseRightShift";

/** A record of tensors on `device`, each named for the call that made it. */
function specialResults({ tensor }, nn, device) {
  const x = tensor(FLOATS, { device });
  const n = tensor(INTEGERS, { dtype: "int64", device });
  const rows = tensor(
    [
      [1, Number.NaN, 2],
      [-Infinity, -Infinity, -Infinity],
      [Infinity, 0, 1],
      [-Infinity, 0, 100],
    ],
    { device },
  );
  const each = (names, label, call) =>
    Object.fromEntries(names.split(" ").map((name) => [`${label} ${name}`, call(name)]));
  return {
    ...each(UNARY, "float", (name) => x[name]()),
    ...each("gelu silu hardswish", "float", (name) => nn[name](x)),
    ...each(BINARY, "float", (name) => x.unsqueeze(1)[name](x)),
    ...each("float16 bfloat16 float64 bool int64", "float to", (dtype) => x.to(dtype)),
    "float through float16": x.half().float(),
    ...each(ON_INTEGERS, "int64", (name) => n.unsqueeze(1)[name](n)),
    ...each("fmod remainder floorDivide", "int64", (name) => n.unsqueeze(1)[name](n.narrow(0, 1, INTEGERS.length - 1))),
    ...each("float32 int32 uint8 bool", "int64 to", (dtype) => n.to(dtype)),
    ...each("sum amax amin argmax argmin softmax logSoftmax cumsum argsort", "rows", (name) => rows[name](1)),
    "rows matmul": rows.matmul(rows.t()),
    "rows maxPool": nn.maxPool2d(rows.reshape([1, 1, 4, 3]), [1, 3]),
  };
}

/** The elements of `actual` that are not those of `expected`, as text. Finite floats may differ by 2e-5 of themselves. */
function mismatches(actual, expected) {
  const isSame = (a, b) =>
    a === b ||
    Object.is(a, b) ||
    (typeof b === "number" && Number.isFinite(b) && Math.abs(a - b) <= 2e-5 * Math.abs(b) + 1e-37);
  return Object.entries(expected).flatMap(([name, elements]) =>
    [...elements].flatMap((element, i) =>
      isSame(actual[name][i], element) ? [] : `${name}[${i}] is ${actual[name][i]}, not ${element}`,
    ),
  );
}

export async function specialMismatches(lanewise, nn, device) {
  const elementsOn = async (where) => {
    const reads = Object.entries(specialResults(lanewise, nn, where)).map(async ([name, x]) => [name, await x.data()]);
    return Object.fromEntries(await Promise.all(reads));
  };
  return mismatches(await elementsOn(device), await elementsOn(lanewise.defaultDevice()));
}
