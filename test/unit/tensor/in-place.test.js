// Scatters that write where the elements lie.
import assert from "node:assert/strict";
import { test } from "node:test";
import { compile, scope, tensor, zeros } from "lanewise";
import { testBackend } from "../../support/devices.js";

const { device } = testBackend();
const of = (data, options) => tensor(data, { device, ...options });
const ids = (data) => of(data, { dtype: "int64" });

/** Each writes to the rows that `index` [count] names, of a matrix with two columns. `source` is [count, 2]. */
const WRITES = {
  indexCopy_: (x, index, source) => x.indexCopy_(0, index, source),
  indexAdd_: (x, index, source) => x.indexAdd_(0, index, source, { alpha: 2 }),
  indexFill_: (x, index) => x.indexFill_(0, index, 9),
  scatter_: (x, index, source) => x.scatter_(0, index.unsqueeze(1).expand(source.shape), source),
  scatterAdd_: (x, index, source) => x.scatterAdd_(0, index.unsqueeze(1).expand(source.shape), source),
  scatterReduce_: (x, index, source) => x.scatterReduce_(0, index.unsqueeze(1).expand(source.shape), source, "prod"),
};

const WRITTEN = { indexCopy_: 3, indexAdd_: 8, indexFill_: 9, scatter_: 3, scatterAdd_: 5, scatterReduce_: 6 };

for (const [how, prepare] of Object.entries({ eagerly: (fn) => fn, compiled: compile })) {
  test(`a scatter in place takes no memory for a second table, ${how}`, () => {
    for (const [name, write] of Object.entries(WRITES)) {
      const { device } = testBackend();
      const [rows, options] = [2 ** 17, { device }];
      const table = zeros([rows, 2], options).fill_(2);
      const run = prepare((...operands) => void write(table, ...operands));
      for (const row of [5, rows - 1]) run(tensor([row], { device, dtype: "int64" }), tensor([[3, 3]], options));
      assert.ok(device.memory().peakBytes < 1.5 * 8 * rows, `${name} took ${device.memory().peakBytes} bytes`);
      assert.equal(table.sum().item(), 4 * rows + 4 * (WRITTEN[name] - 2), name);
      assert.deepEqual(table.select(0, 5).toArray(), [WRITTEN[name], WRITTEN[name]], name);
      device.dispose();
    }
  });

  test(`one index out of range leaves every element as it was, ${how}`, () => {
    for (const [name, write] of Object.entries(WRITES)) {
      for (const index of [[0, 1, 3], [3]]) {
        const [table, source] = [zeros([3, 2], { device }).fill_(2), zeros([index.length, 2], { device }).fill_(3)];
        const run = prepare((...operands) => void write(...operands));
        assert.throws(() => run(table, ids(index), source), { code: "INDEX" }, name);
        assert.deepEqual(table.toArray().flat(), [2, 2, 2, 2, 2, 2], name);
      }
    }
  });

  test(`the source and the indices may be parts of the target, and the target a view, ${how}`, () => {
    const shift = prepare((x) => void x.indexCopy_(0, x.narrow(0, 0, 3), x.narrow(0, 0, 3)));
    const x = ids([1, 2, 3, 0]);
    shift(x);
    assert.deepEqual(x.toArray(), [1, 1, 2, 3]);

    const grid = zeros([2, 3], { device, dtype: "float16" });
    const write = prepare((index, row) => void grid.transpose(0, 1).narrow(0, 1, 2).indexCopy_(0, index, row));
    write(ids([1]), of([[4, 5]], { dtype: "float16" }));
    assert.deepEqual(grid.toArray().flat(), [0, 0, 4, 0, 0, 5]);
  });

  test(`reads before and after a scatter in place see what was there then, ${how}`, () => {
    const run = prepare((x, index) => {
      const y = x.add(1);
      const [copy, doubled] = [y.clone(), y.mul(2)];
      y.indexFill_(0, index, 7);
      return [copy.add(doubled), y.mul(2)];
    });
    for (const place of [0, 1]) {
      const [before, after] = run(of([1, 2]), ids([place]));
      assert.deepEqual([before.toArray(), after.toArray()], [[6, 9], [4, 6].with(place, 14)]);
    }
  });
}

test("a scatter in place spoils what a backward pass has saved, and says so", () => {
  scope(() => {
    const [weight, x] = [of([1, 2], { requiresGrad: true }), of([3, 4])];
    const loss = weight.mul(x).sum();
    x.indexFill_(0, ids([0]), 5);
    assert.throws(() => loss.backward(), { code: "AUTOGRAD" });
  });
});

test("an empty tensor can be written to, whichever of its sizes is 0", () => {
  const shapes = [
    [0, 3],
    [3, 0],
    [2, 4, 0],
  ];
  for (const shape of shapes) assert.deepEqual(zeros(shape, { device }).add_(1).fill_(2).shape, shape);
  assert.deepEqual(zeros([3, 0], { device }).indexAdd_(0, ids([1]), zeros([1, 0], { device })).shape, [3, 0]);
});
