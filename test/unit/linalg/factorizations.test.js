// Sizes past the kernels' blocks, and hard matrices. The op table has PyTorch's values and gradients for small ones.
import assert from "node:assert/strict";
import { test } from "node:test";
import { compile, eye, scope, stack, tensor } from "lanewise";
import * as linalg from "lanewise/linalg";
import { testBackend } from "../../support/devices.js";
import { drawOn, largest, testOnEachBuild } from "./support.js";

const transposed = (a) => a.transpose(-1, -2);
const identity = (size, { device }) => eye(size, { dtype: "float64", device });

function assertNear(actual, expected, what, scale = largest(expected)) {
  assert.deepEqual(actual.shape, expected.shape, what);
  const error = largest(actual.sub(expected));
  assert.ok(error <= 2e-13 * scale, `${what} is off by ${error}, at a scale of ${scale}`);
}

function assertOrthonormalColumns(q, what) {
  assertNear(transposed(q).matmul(q), identity(q.shape[1], q), `${what} times its transpose`);
}

const SHAPES = [
  [1, 1],
  [9, 9],
  [70, 70],
  [67, 35],
  [35, 67],
  [270, 5],
  [1, 12],
  [0, 4],
  [4, 0],
];

/** Calls `check(a, label)` on each kind of matrix, in each shape. */
function forHardMatrices(draw, check, shapes = SHAPES) {
  for (const [rows, columns] of shapes) {
    const by = (element) => draw([rows, columns], (at) => element(Math.floor(at / columns), at % columns));
    const random = draw([rows, columns]);
    const kinds = {
      random,
      zero: by(() => 0),
      ones: by(() => 1),
      "rank 3": draw([rows, 3]).matmul(draw([3, columns])),
      Hilbert: by((i, j) => 1 / (i + j + 1)),
      shift: by((i, j) => Number(j === i + 1)),
      "gapped band": by((i, j) => Number(j === i + 1 || (j === i && i % 3 > 0))),
      "graded down": random.mul(by((i, j) => 3 ** -(i + j))),
      "graded up": random.mul(by((i, j) => 3 ** (i + j - rows - columns))),
      huge: random.mul(1e300),
      tiny: random.mul(1e-300),
    };
    for (const [kind, a] of Object.entries(kinds)) scope(() => void check(a, `${kind} ${rows} × ${columns}`));
  }
}

testOnEachBuild("the float64 product agrees with plain loops, in every layout and across its blocks", (draw) => {
  for (const [rows, depth, columns] of [
    [133, 131, 7],
    [6, 9, 261],
    [1, 37, 11],
    [11, 37, 1],
    [3, 0, 2],
  ]) {
    const [a, b] = [draw([2, rows, depth]), draw([depth, columns])];
    const [left, right] = [a.dataSync(), b.dataSync()];
    const expected = draw([2, rows, columns], (at) => {
      let sum = 0;
      for (let k = 0; k < depth; k++)
        sum += left[Math.floor(at / columns) * depth + k] * right[k * columns + (at % columns)];
      return sum;
    });
    const layouts = (x) => [x, transposed(transposed(x).contiguous()), stack([x, x.neg()], -1).select(-1, 0)];
    for (const x of layouts(a))
      for (const y of layouts(b)) assertNear(x.matmul(y), expected, `${x.shape} @ ${y.shape}`);
  }
});

testOnEachBuild("qr holds its residuals", (draw) => {
  forHardMatrices(draw, (a, label) => {
    for (const mode of ["reduced", "complete"]) {
      const { Q, R } = linalg.qr(a, { mode });
      assertNear(Q.matmul(R), a, `Q R of ${label}`);
      assertOrthonormalColumns(Q, `Q of ${label}`);
      assert.equal(largest(R.tril(-1)), 0, label);
    }
  });
});

testOnEachBuild("lu holds its residuals, and its multipliers are at most 1", (draw) => {
  forHardMatrices(draw, (a, label) => {
    const { P, L, U } = linalg.lu(a);
    assertNear(P.matmul(L).matmul(U), a, `P L U of ${label}`);
    assertOrthonormalColumns(P, `P of ${label}`);
    assert.ok(largest(L) <= 1, label);
  });
});

testOnEachBuild("svd holds its residuals, and its values descend", (draw) => {
  forHardMatrices(draw, (a, label) => {
    for (const fullMatrices of [false, true]) {
      const { U, S, Vh } = linalg.svd(a, { fullMatrices });
      const count = S.numel();
      assertNear(
        U.narrow(1, 0, count)
          .mul(S)
          .matmul(Vh.narrow(0, 0, count)),
        a,
        `U S Vh of ${label}`,
      );
      assertOrthonormalColumns(U, `U of ${label}`);
      assertOrthonormalColumns(transposed(Vh), `V of ${label}`);
      assertNear(linalg.svdvals(a), S.abs().sort({ descending: true }).values, `the values alone of ${label}`);
      assertNear(S, linalg.svdvals(a), `the values of ${label}`);
    }
  });
});

const SQUARES = SHAPES.filter(([rows, columns]) => rows === columns);

testOnEachBuild("eigh holds its residuals, and its values ascend", (draw) => {
  const check = (half, label) => {
    const a = half.add(transposed(half));
    const { eigenvalues, eigenvectors } = linalg.eigh(a);
    assertNear(eigenvectors.mul(eigenvalues).matmul(transposed(eigenvectors)), a, `V Λ Vᵀ of ${label}`);
    assertOrthonormalColumns(eigenvectors, `V of ${label}`);
    assertNear(eigenvalues, linalg.eigvalsh(a).sort().values, `the values of ${label}`);
  };
  forHardMatrices(draw, check, SQUARES);
});

testOnEachBuild("cholesky and the solves hold their residuals, at condition numbers up to 1e12", (draw) => {
  for (const size of [1, 9, 70, 261]) {
    for (const condition of [10, 1e12]) {
      const label = `size ${size}, condition ${condition}`;
      const { Q } = linalg.qr(draw([size, size]));
      const a = Q.mul(draw([size], (i) => condition ** (-i / size))).matmul(transposed(Q));
      const l = linalg.cholesky(a);
      assertNear(l.matmul(transposed(l)), a, `L Lᵀ at ${label}`);
      assert.equal(largest(l.triu(1)), 0);

      const [b, general] = [draw([size, 5]), a.matmul(Q)];
      const solutions = {
        solve: [general, linalg.solve(general, b), b],
        inv: [general, linalg.inv(general), identity(size, a)],
        lower: [l, linalg.solveTriangular(l, b, { upper: false }), b],
        upper: [transposed(l), linalg.solveTriangular(transposed(l), b, { upper: true }), b],
      };
      for (const [name, [matrix, x, sides]] of Object.entries(solutions)) {
        assertNear(matrix.matmul(x), sides, `${name} at ${label}`, largest(x));
      }
    }
  }
});

testOnEachBuild("pinv meets Penrose's conditions, and lstsq gives its solution, at any rank", (draw) => {
  for (const [rows, columns] of SHAPES) {
    const a = draw([rows, 3]).matmul(draw([3, columns]));
    const [p, b] = [linalg.pinv(a), draw([rows, 2])];
    assertNear(a.matmul(p).matmul(a), a, "A P A");
    assertNear(p.matmul(a).matmul(p), p, "P A P");
    for (const projector of [a.matmul(p), p.matmul(a)]) assertNear(transposed(projector), projector, "a projector");
    const { solution, rank } = linalg.lstsq(a, b);
    assertNear(solution, p.matmul(b), "the solution");
    for (const found of [rank, linalg.matrixRank(a)]) assert.equal(Number(found.item()), Math.min(rows, columns, 3));
  }
});

testOnEachBuild("slogdet gives what det cannot hold", (draw) => {
  const size = 70;
  const [lower, upper] = [draw([size, size]).mul(0.1).tril(-1), draw([size, size]).mul(0.1).triu(1)];
  const [l, u] = [lower, upper].map((part) => part.add(identity(size, part)));
  // Reversing 70 rows takes 35 swaps.
  const a = l.matmul(u).flip(0);
  const { sign, logabsdet } = linalg.slogdet(a.mul(1e10));
  assert.ok(Math.abs(linalg.det(a).item() + 1) < 1e-12);
  assert.equal(sign.item(), -1);
  assert.ok(Math.abs(logabsdet.item() - size * Math.log(1e10)) < 1e-10);
});

testOnEachBuild("a matrix that is not finite is an error in a factorization, and gives NaN in a solve", (draw) => {
  for (const bad of [Number.NaN, Infinity]) {
    const a = draw([3, 20, 20], (at) => (at === 400 + 20 * 7 + 2 ? bad : Number((at % 400) % 21 === 0)));
    for (const name of ["cholesky", "qr", "lu", "eigh", "eigvalsh", "svd", "svdvals", "pinv", "matrixRank"]) {
      const message = new RegExp(`^${name}: .*matrix 1 of the batch has a NaN or an infinity$`);
      assert.throws(() => linalg[name](a), { code: "ARGUMENT", message });
    }
    assert.throws(() => linalg.lstsq(a, draw([20, 1])), { message: /^lstsq: .*has a NaN/ });
  }
  const a = draw([2, 2], (at) => [Number.NaN, 1, 0, 1][at]);
  for (const result of [linalg.inv(a), linalg.det(a), linalg.slogdet(a).sign]) assert.ok(Number.isNaN(largest(result)));
});

testOnEachBuild("a matrix that is singular or not positive definite is an error, also in a plan", (draw) => {
  const a = draw([40, 40], (at) => (at % 41 === 0 ? Math.sign(35 - at / 41) : 0));
  const message = "cholesky: the matrix is not positive definite: its leading minor of order 36 is not";
  assert.throws(() => linalg.cholesky(a), { code: "ARGUMENT", message });
  assert.throws(() => linalg.inv(a), { message: "inv: the matrix is singular" });
  assert.throws(() => linalg.solve(stack([identity(40, a), a]), a), { message: /matrix 1 of the batch is singular/ });
  const factor = compile((x) => linalg.cholesky(x));
  assertNear(factor(identity(40, a)), identity(40, a), "the factor of the identity");
  assert.throws(() => factor(a), { message: /not positive definite/ });
  factor.dispose();
});

test("wrong arguments are named", () => {
  const tall = tensor([[1], [2]], { requiresGrad: true });
  for (const [misuse, code, message] of [
    [() => linalg.eigh(tall), "SHAPE", /^eigh: the matrices must be square/],
    [() => linalg.qr(tall.long()), "DTYPE", /^qr: expected a floating-point/],
    [() => linalg.qr(tall, { mode: "complete" }).R.sum().backward(), "AUTOGRAD", /use "reduced"/],
    [() => linalg.solveTriangular(eye(2), tall), "ARGUMENT", /upper must be one of true, false/],
    [() => linalg.lstsq(tall, eye(3)), "SHAPE", /^lstsq: the right side \[3, 3\] does not fit \[2, 1\]/],
    [() => linalg.matrixNorm(tall, 3), "ARGUMENT", /^matrixNorm: ord must be one of/],
    [() => linalg.norm(tall.unsqueeze(0), 2), "SHAPE", /^norm: there is no order 2 over 3/],
  ]) {
    assert.throws(misuse, { code, message });
  }
});

test("threads share a batch and a product, and change no bit", () => {
  const [alone, shared] = [1, 3].map((threads) => {
    const backend = testBackend({ threads });
    const draw = drawOn(backend.device);
    const results = [...Object.values(linalg.svd(draw([13, 20, 24]))), draw([300, 40]).matmul(draw([40, 300]))];
    const elements = results.map((result) => result.dataSync());
    backend.dispose();
    return elements;
  });
  assert.deepEqual(shared, alone);
});
