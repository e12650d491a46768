import * as lanewise from "lanewise";
import { fixed, floats, given, integers, op } from "../case.js";

const DOUBLE = { dtype: "float64" };
const SQUARES = [
  floats([3, 3]),
  floats([2, 2, 2], DOUBLE),
  floats([1, 1]),
  floats([0, 2, 2]),
  given([
    [0, 2],
    [3, 1],
  ]),
];

const einsum = (equation, ...shapes) => op("einsum", [equation, ...shapes.map((shape) => floats(shape))]);

/** Singular vectors are fixed only up to sign, so the cases compare what does not depend on it. */
const SVD = {
  run(a) {
    const { U, S, Vh } = lanewise.svd(a, { fullMatrices: false });
    return [U.square(), S, Vh.square(), U.matmul(Vh)];
  },
  torch: "lambda a: (lambda u, s, vh: (u.square(), s, vh.square(), u @ vh))(*torch.linalg.svd(a, False))",
};

export const cases = [
  ...[
    [
      [2, 3],
      [3, 2],
    ],
    [[3], [2, 3, 2]],
    [
      [2, 1, 2, 3],
      [2, 3, 1],
    ],
    [[2, 3], [3]],
    [
      [2, 0],
      [0, 3],
    ],
  ].map(([a, b]) => op("matmul", [floats(a), floats(b)])),
  op("matmul", [
    given([
      [
        [1, 2],
        [3, 4],
      ],
      [
        [5, 6],
        [7, 8],
      ],
    ]),
    floats([2, 2]),
  ]),
  op("dot", [floats([5]), floats([5])]),
  op("dot", [floats([0]), floats([0])]),
  op("mv", [floats([2, 3]), floats([3])]),
  op("mm", [floats([2, 3]), floats([3, 2])]),
  op("bmm", [floats([2, 2, 3]), floats([2, 3, 1])]),
  op("outer", [floats([2]), floats([3])]),
  op("cross", [floats([2, 3]), floats([1, 3])], { torch: "torch.linalg.cross" }),
  op("cross", [floats([3, 2]), floats([3, 2]), 0]),

  einsum("ij,jk->ik", [2, 3], [3, 2]),
  einsum("ij,jk", [2, 0], [0, 2]),
  einsum("ji", [2, 3]),
  einsum("ii", [3, 3]),
  einsum("iji->ij", [2, 3, 2]),
  einsum("ij->", [2, 3]),
  einsum("i,j", [2], [3]),
  einsum(",i", [], [3]),
  einsum("bhqd, bhkd -> bhqk", [2, 2, 2, 3], [2, 1, 2, 3]),
  einsum("...ij,...j->...i", [2, 1, 2, 3], [2, 3]),
  einsum("...i->i", [2, 2, 3]),
  einsum("aB,Bc,ca", [2, 3], [3, 2], [2, 2]),
  einsum("bn,anm,bm->ba", [2, 3], [2, 3, 2], [2, 2]),
  op("einsum", ["i,i", integers([3], -9, 9), integers([3], -9, 9)]),
  op("tensordot", [floats([2, 3, 2]), floats([3, 2, 2])]),
  op("tensordot", [floats([2]), floats([3]), 0]),
  op("tensordot", [
    floats([3, 2, 2]),
    floats([2, 3]),
    [
      [1, 0],
      [0, 1],
    ],
  ]),

  ...SQUARES.flatMap((a) => [op("det", [a]), op("inverse", [a])]),
  op("det", [floats([0, 0])]),
  op(
    "det",
    [
      given([
        [1, 2],
        [2, 4],
      ]),
    ],
    { torch: "lambda a: a[0, 0] * a[1, 1] - a[0, 1] * a[1, 0]" },
  ),
  ...[[3], [3, 2], [2, 3, 1]].map((shape) =>
    op("solve", [floats([3, 3], DOUBLE), floats(shape, DOUBLE)], { torch: "torch.linalg.solve" }),
  ),
  op("solve", [floats([2, 2, 2], DOUBLE), floats([2, 2], DOUBLE)], { torch: "torch.linalg.solve" }),
  ...[
    [3, 3],
    [4, 2],
    [2, 4],
    [2, 2, 3],
  ].map((shape) => op("svd", [floats(shape, DOUBLE)], SVD)),
  op("svd", [fixed(floats([3, 2]))], SVD),

  ...["tril", "triu"].flatMap((name) => [
    ...[0, 1, -1, 9].map((diagonal) => op(name, [floats([3, 4]), diagonal])),
    op(name, [integers([2, 2, 2], 1, 2, "bool")]),
    op(name, [floats([0, 3])]),
  ]),
  ...[0, 1, -2].flatMap((offset) => [op("diag", [floats([2]), offset]), op("diag", [floats([3, 4]), offset])]),
  op("diagonal", [floats([2, 3, 2]), { offset: 1, dim1: 2, dim2: 1 }]),
  op("diagonal", [floats([2, 2]), 5]),
  op("diagEmbed", [floats([2, 2]), -1]),
  ...[
    [2, 4],
    [7, 2],
    [3, 3, 3],
    [0, 2],
  ].map((shape) => op("fillDiagonal_", [floats(shape), 5])),
  ...[
    [7, 2],
    [2, 4],
  ].map((shape) => op("fillDiagonal_", [floats(shape), -1.5, { wrap: true }])),
  op("trace", [floats([3, 2])]),
];
