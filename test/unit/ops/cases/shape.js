import { booleans, fixed, floats, given, integers, op } from "../case.js";

const CUBE = floats([2, 3, 2]);
const MATRIX = floats([3, 4]);
const SCALAR = floats([]);
const EMPTY = floats([0, 3]);

const getter = (name, x) => op(name, [x], { run: (y) => y[name], torch: `lambda x: x.${name}` });
const slice = (args, python) => op("slice", [MATRIX, ...args], { torch: `lambda x, *_, **__: x[${python}]` });
const pad = (x, counts, options) => op("pad", [x, counts, options], { torch: "F.pad" });

export const cases = [
  op("reshape", [CUBE, [3, -1]]),
  op("reshape", [SCALAR, [1, 1]]),
  op("reshape", [EMPTY, [3, 0, 2]]),
  op("view", [CUBE, 4, 3]),
  op("reshapeAs", [CUBE, fixed(MATRIX)]),
  ...[CUBE, SCALAR, EMPTY].map((x) => op("flatten", [x])),
  op("flatten", [CUBE, 1]),
  op("flatten", [CUBE, { endDim: 1 }]),
  op("unflatten", [MATRIX, -1, [2, -1]]),
  op("squeeze", [floats([1, 2, 1])]),
  op("squeeze", [floats([1, 2, 1]), [1, 2]]),
  op("squeeze", [SCALAR, 0]),
  ...[CUBE, SCALAR, EMPTY].map((x) => op("unsqueeze", [x, -1])),
  op("permute", [CUBE, [1, -1, 0]]),
  op("permute", [SCALAR, []]),
  ...[CUBE, SCALAR, EMPTY].map((x) => op("transpose", [x, 0, -1])),
  ...[MATRIX, SCALAR, floats([2])].map((x) => op("t", [x])),
  getter("T", MATRIX),
  getter("mT", CUBE),
  op("movedim", [CUBE, 0, -1]),
  op("movedim", [CUBE, [2, 0], [0, 1]]),
  op("expand", [floats([2, 1]), [2, -1, 3]]),
  op("expand", [SCALAR, [0, 2]]),
  op("expandAs", [floats([4]), fixed(MATRIX)]),
  slice([1, 1], ":, 1:"),
  slice([1, -9, -1, 2], ":, -9:-1:2"),
  slice([0, { step: 2 }], "::2"),
  slice([0, 2, 1], "2:1"),
  op("narrow", [CUBE, 1, -2, 2]),
  op("narrow", [CUBE, 0, 2, 0]),
  op("select", [CUBE, 1, -1]),
  op("select", [floats([3]), 0, 1]),
  op("unfold", [floats([5, 2]), 0, 3, 2]),

  op("split", [MATRIX, 2]),
  op("split", [MATRIX, [1, 0, 3], 1]),
  op("chunk", [MATRIX, 3, -1]),
  op("chunk", [EMPTY, 2]),
  op("unbind", [CUBE, 1]),
  op("cat", [[CUBE, floats([2, 1, 2]), floats([2, 0, 2])], 1]),
  op("cat", [[floats([2]), integers([3], 0, 9), booleans([1])]]),
  op("stack", [[MATRIX, MATRIX], -1]),
  op("stack", [[SCALAR, SCALAR]]),
  op("meshgrid", [[floats([2]), floats([3]), SCALAR], { indexing: "ij" }]),
  op("meshgrid", [[floats([2]), floats([3])], { indexing: "xy" }]),

  ...[CUBE, SCALAR, EMPTY].map((x) => op("flip", [x, [0]])),
  op("flip", [CUBE, [-1, 1]]),
  ...[MATRIX, SCALAR, EMPTY].map((x) => op("roll", [x, 5])),
  op("roll", [MATRIX, [1, -5], [0, 1]]),
  op("tile", [floats([2, 2]), [2]]),
  op("tile", [floats([2]), [2, 1, 2]]),
  op("tile", [SCALAR, [3]]),
  op("tile", [MATRIX, [0, 1]]),
  op("repeat", [floats([2, 1]), 2, 3]),
  op("repeatInterleave", [floats([2, 2]), 2]),
  op("repeatInterleave", [floats([2, 2]), 3, -1]),
  op("repeatInterleave", [MATRIX, given([2, 0, 1], "int64"), 0], { compiles: false }),
  pad(floats([2, 2]), [1, 0, 0, 2], { value: 7 }),
  pad(MATRIX, [-1, 1], {}),
  pad(EMPTY, [0, 0, 1, 1], {}),
  pad(booleans([2]), [1, 1], { value: true }),
  ...["reflect", "replicate", "circular"].flatMap((mode) => [
    pad(floats([1, 2, 3]), [1, 2, 1, 0], { mode }),
    pad(floats([1, 4]), [2, -1], { mode }),
  ]),
  op("pixelShuffle", [floats([1, 8, 1, 2]), 2]),
  op("pixelUnshuffle", [floats([2, 2, 4]), 2]),

  ...["clone", "contiguous", "detach"].flatMap((name) => [CUBE, SCALAR, EMPTY].map((x) => op(name, [x]))),
  ...["double", "int", "long", "bool"].map((name) => op(name, [given([-1.75, 0, 2.5])])),
  ...["float", "half", "bfloat16"].map((name) => op(name, [given([-1.7, 0, 70000])], { differences: false })),
  op("typeAs", [integers([3], 0, 9), fixed(floats([], { dtype: "float64" }))]),
  ...["int8", "uint8", "int16", "uint16", "uint32", "uint64"].map((dtype) =>
    op("to", [given([0, 1.9, 100]), { dtype }]),
  ),
  op("copy_", [MATRIX, floats([4])]),
  op("fill_", [MATRIX, 2.5]),
  op("fill_", [integers([2], 0, 9), 2.5]),
  op("zero_", [MATRIX]),
  op("mul_", [MATRIX, floats([2])], {
    run(x, factor) {
      const y = x.clone();
      y.slice(1, 1, 3).mul_(factor);
      return y;
    },
    torch: "lambda x, factor: torch.cat([x[:, :1], x[:, 1:3] * factor, x[:, 3:]], 1)",
  }),
];
