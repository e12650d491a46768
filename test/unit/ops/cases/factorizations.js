import { eye } from "lanewise";
import * as linalg from "lanewise/linalg";
import { fixed, floats, given, op } from "../case.js";

const doubles = (...shape) => floats(shape, { dtype: "float64" });
const SQUARES = [doubles(3, 3), doubles(2, 2, 2), floats([2, 2])];
const MATRICES = [...SQUARES, doubles(4, 2), doubles(2, 4), doubles(2, 3, 2)];
const EMPTY = [fixed(doubles(0, 3)), fixed(doubles(3, 0)), fixed(doubles(0, 2, 2))];

const transposed = (a) => a.transpose(-1, -2);

/** These read one triangle and have a symmetric gradient, so finite differences need a matrix that stays symmetric. */
const ofDefinite = (run, torch) => ({
  run: (a) => run(a.matmul(transposed(a)).add(eye(a.shape.at(-1), { dtype: a.dtype, device: a.device }))),
  torch: `lambda a: (${torch})(a @ a.mT + torch.eye(a.shape[-1], dtype=a.dtype))`,
});

/** Eigenvectors are fixed only up to sign. */
const squared = ({ eigenvalues, eigenvectors }) => [eigenvalues, eigenvectors.square()];
const squaredInTorch = (triangle) => `lambda a: (lambda w, v: (w, v.square()))(*torch.linalg.eigh(a, "${triangle}"))`;

/** Its triangles differ, and each makes a positive definite matrix. */
const LOPSIDED = given(
  [
    [4, 1, -1],
    [2, 5, 0.5],
    [0.25, 1, 6],
  ],
  "float64",
);
const RANK_ONE = given(
  [
    [1, 2],
    [2, 4],
    [3, 6],
  ],
  "float64",
);
const AT_A_POINT = { differences: false };

/** PyTorch's default driver leaves the residuals and the singular values out. */
const LSTSQ = {
  run(a, b) {
    const { solution, residuals } = linalg.lstsq(a, b);
    return [solution, residuals];
  },
  torch: 'lambda a, b: torch.linalg.lstsq(a, b, driver="gelsd")[:2]',
};

export const cases = [
  ...SQUARES.flatMap((a) => [
    op("linalg.cholesky", [a], ofDefinite(linalg.cholesky, "torch.linalg.cholesky")),
    op(
      "linalg.eigh",
      [a],
      ofDefinite((m) => squared(linalg.eigh(m)), squaredInTorch("L")),
    ),
    op("linalg.eigvalsh", [a], ofDefinite(linalg.eigvalsh, "torch.linalg.eigvalsh")),
    ...["inv", "det", "slogdet"].map((name) => op(`linalg.${name}`, [a])),
  ]),
  ...[false, true].map((upper) => op("linalg.cholesky", [LOPSIDED, { upper }], AT_A_POINT)),
  ...["L", "U"].map((UPLO) =>
    op("linalg.eigh", [LOPSIDED], {
      ...AT_A_POINT,
      run: (a) => squared(linalg.eigh(a, { UPLO })),
      torch: squaredInTorch(UPLO),
    }),
  ),
  ...["cholesky", "eigh", "inv", "slogdet"].map((name) => op(`linalg.${name}`, [fixed(doubles(0, 0))])),
  op("linalg.slogdet", [
    fixed(
      given([
        [1, 2],
        [2, 4],
      ]),
    ),
  ]),

  ...[...MATRICES, ...EMPTY].flatMap((a) =>
    ["qr", "lu", "svdvals", "pinv", "matrixRank"].map((name) => op(`linalg.${name}`, [a])),
  ),
  op("linalg.qr", [doubles(2, 3), { mode: "complete" }]),
  ...["complete", "r"].map((mode) => op("linalg.qr", [fixed(doubles(4, 2)), { mode }])),
  op("linalg.svd", [fixed(doubles(0, 2))], {
    run: (a) => linalg.svd(a),
    torch: "lambda a: (torch.empty(0, 0).double(), torch.empty(0).double(), torch.eye(2).double())",
  }),
  op("linalg.svd", [doubles(3, 2)], { run: (a) => linalg.svd(a).S, torch: "lambda a: torch.linalg.svd(a).S" }),
  op("linalg.pinv", [RANK_ONE], AT_A_POINT),
  // Its singular values repeat, so the SVD has no gradient here.
  op("linalg.pinv", [
    given(
      [
        [0, 2],
        [2, 0],
      ],
      "float64",
    ),
  ]),
  op("linalg.pinv", [fixed(LOPSIDED), { rtol: 0.6 }]),
  ...[{}, { atol: 5 }, { rtol: 0.6 }].flatMap((options) =>
    [RANK_ONE, LOPSIDED].map((a) => op("linalg.matrixRank", [a, options])),
  ),

  op("linalg.solve", [doubles(2, 3, 3), doubles(3, 2)]),
  ...[true, false].flatMap((upper) => [
    op("linalg.solveTriangular", [LOPSIDED, doubles(2, 3, 2), { upper }]),
    op("linalg.solveTriangular", [LOPSIDED, doubles(2, 3), { upper, left: false }]),
    op("linalg.solveTriangular", [floats([2, 3, 3]), floats([3, 1]), { upper, unitriangular: true }]),
  ]),
  op("linalg.lstsq", [doubles(5, 2), doubles(5, 3)], LSTSQ),
  op("linalg.lstsq", [doubles(2, 4, 2), doubles(2, 4)], LSTSQ),
  op("linalg.lstsq", [doubles(2, 4), doubles(2, 1)], LSTSQ),
  op("linalg.lstsq", [floats([3, 3]), floats([3])], LSTSQ),
  op("linalg.lstsq", [fixed(RANK_ONE), fixed(doubles(3, 1))], {
    run: (a, b) => Object.values(linalg.lstsq(a, b)).toSpliced(1, 1),
    torch: 'lambda a, b: (lambda x, _, rank, s: (x, rank, s))(*torch.linalg.lstsq(a, b, driver="gelsd"))',
  }),

  ...[2, 1, 3, Infinity].map((ord) => op("linalg.vectorNorm", [floats([2, 3]), ord, 1])),
  op("linalg.vectorNorm", [floats([2, 3]), { keepdim: true }]),
  ...["fro", "nuc", 1, -1, 2, -2, Infinity, -Infinity].map((ord) => op("linalg.matrixNorm", [doubles(2, 3, 2), ord])),
  op("linalg.matrixNorm", [doubles(2, 3, 2), 1, [2, 0], { keepdim: true }]),
  op("linalg.norm", [floats([2, 2, 2])]),
  op("linalg.norm", [floats([3, 2]), 1]),
  op("linalg.norm", [floats([3]), 1]),
  op("linalg.norm", [floats([3, 2]), { ord: 1, dim: 0 }]),
  op("linalg.norm", [doubles(2, 3, 2), "nuc", [0, 1]]),
];
