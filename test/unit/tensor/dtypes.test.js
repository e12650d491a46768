// The case table holds float32 to PyTorch's results. Here every other dtype is held to float32's.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as lanewise from "lanewise";
import { DTYPES } from "../../../dist/core/dtype.js";
import "../../support/devices.js";

const { cat, scope, tensor, where } = lanewise;

const index = tensor(
  [
    [2, 0, 1],
    [1, 2, 0],
  ],
  { dtype: "int64" },
);
const mask = tensor([true, false, true]);

/** Ops that only move or compare elements, and so keep the dtype. */
const MOVES = [
  (x) => x.amax(1),
  (x) => x.min(0).values,
  (x) => x.median(1).values,
  (x) => x.sort({ descending: true }).values,
  (x) => x.topk(1, 0).values,
  (x) => x.unique(),
  (x) => x.gather(1, index),
  (x) => x.scatter(1, index, x),
  (x) => x.scatterReduce(1, index, x, "amin"),
  (x) => x.indexSelect(1, index),
  (x) => x.maskedFill(mask, 1),
  (x) => x.maskedSelect(mask),
  (x) => where(mask, x, x.flip(0, 1)),
  (x) =>
    cat([x, x.roll(1)])
      .t()
      .contiguous(),
  (x) => x.tile(2, 2),
  (x) => x.pad([1, 2], { value: 1 }),
  (x) => x.pad([1, 2], { mode: "reflect" }),
  (x) => x.triu().diag().diag(),
  (x) => x.maximum(x.flip(1)),
  (x) => lanewise.onesLike(x).tril_(),
];

const COUNTS = [
  (x) => x.sum(),
  (x) => x.prod(1),
  (x) => x.cumsum(1),
  (x) => x.cumprod(0),
  (x) => x.argmax(1),
  (x) => x.argmin(0),
  (x) => x.any(0),
  (x) => x.all(1),
  (x) => x.nonzero(),
  (x) => x.lt(x.flip(1)),
];

const ARITHMETIC = [
  (x) => x.mul(x).add(x).sub(x.mul(2)).remainder(5),
  (x) => x.scatterAdd(1, index, x),
  (x) => x.matmul(x.t()),
  (x) => lanewise.einsum("ij,kj->k", x, x),
  (x) => x.clamp(1, 3).pow(2),
];

for (const dtype of DTYPES) {
  test(dtype, () => {
    const x = tensor([
      [3, 0, 5],
      [1, 4, 2],
    ]).to(dtype);
    for (const op of [...MOVES, ...COUNTS, ...(dtype === "bool" ? [] : ARITHMETIC)]) {
      scope(() => {
        const result = op(x);
        assert.deepEqual(result.float().toArray(), op(x.float()).float().toArray(), `${op}`);
        if (!COUNTS.includes(op)) assert.equal(result.dtype, dtype, `${op}`);
      });
    }
  });
}

test("the square of booleans is int64, as in PyTorch", () => {
  const squares = tensor([true, false]).square();
  assert.deepEqual([squares.dtype, squares.toArray()], ["int64", [1, 0]]);
});

test("booleans that are added with an alpha stay booleans, as in PyTorch", () => {
  const [a, b] = [tensor([true, true, false, false]), tensor([true, false, true, false])];
  assert.deepEqual(a.add(b, { alpha: 0 }).toArray(), [true, true, false, false]);
  assert.deepEqual(a.add_(b, { alpha: -1 }).toArray(), [true, true, true, false]);
});
