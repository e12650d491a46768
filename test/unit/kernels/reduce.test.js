// The kernels that work along an axis, against plain float64 loops.
import assert from "node:assert/strict";
import { test } from "node:test";
import { framed } from "../../../dist/core/frame.js";
import { full } from "../../../dist/ops/copy.js";
import { amax, amin, argmax, argmin, mean, prod, sum } from "../../../dist/ops/reduce.js";
import { cumsum } from "../../../dist/ops/scan.js";
import { argsort, topk } from "../../../dist/ops/sort.js";
import { fromHost, toHost, toNumbers } from "../../../dist/ops/transfer.js";
import { permute } from "../../../dist/ops/view.js";
import { onEachBuild, testBackend } from "../../support/devices.js";
import { seededRandom } from "../ops/case.js";

const count = (shape) => shape.reduce((a, b) => a * b, 1);
const read = (value) => toNumbers("test", value);

function randomValue(backend, dtype, shape, element) {
  const random = seededRandom(shape);
  const elements = Array.from({ length: count(shape) }, () => element(random()));
  return fromHost(backend, dtype, shape, elements);
}

/** The elements of `x` that each result is made from, in row-major order. */
function groupsOf(x, dims) {
  const groups = [];
  read(x).forEach((element, position) => {
    let [group, stride] = [0, 1];
    for (let dim = x.rank - 1, rest = position; dim >= 0; rest = Math.floor(rest / x.shape[dim--])) {
      if (dims.includes(dim)) continue;
      group += (rest % x.shape[dim]) * stride;
      stride *= x.shape[dim];
    }
    groups[group] ??= [];
    groups[group].push(element);
  });
  return groups;
}

function assertNear(actual, expected, what, tolerance = 1e-5) {
  assert.equal(actual.length, expected.length, what);
  const wrong = actual.findIndex((x, i) => !(Math.abs(x - expected[i]) <= tolerance * Math.abs(expected[i])));
  assert.equal(wrong, -1, `${what}: ${actual[wrong]} is not ${expected[wrong]}`);
}

const total = (group) => group.reduce((a, b) => a + b);
const greatest = (group) => group.reduce((a, b) => Math.max(a, b));
const least = (group) => group.reduce((a, b) => Math.min(a, b));

const FOLDS = [
  [sum, total],
  [mean, (group) => total(group) / group.length],
  [amax, greatest],
  [amin, least],
];

function checkFolds(x, dims) {
  const groups = groupsOf(x, dims);
  for (const [op, reference] of FOLDS) {
    if (op === mean && !x.dtype.startsWith("float")) continue;
    assertNear(read(op(x, dims)), groups.map(reference), `${op.name} of ${x} over ${dims}`);
  }
  if (dims.length === 1) checkPlaces(x, dims[0]);
}

function checkPlaces(x, dim) {
  const groups = groupsOf(x, [dim]);
  assert.deepEqual(
    read(argmax(x, dim)),
    groups.map((group) => group.indexOf(greatest(group))),
  );
  assert.deepEqual(
    read(argmin(x, dim)),
    groups.map((group) => group.indexOf(least(group))),
  );
}

test("rows and columns of every tail length", () => {
  onEachBuild((backend) => {
    for (const rows of [1, 2, 7, 8, 9, 17]) {
      for (let columns = 1; columns <= 37; columns++) {
        const x = randomValue(backend, "float32", [rows, columns], (u) => 0.75 + Math.floor(u * 16) / 32);
        for (const dim of [0, 1]) {
          checkFolds(x, [dim]);
          assertNear(
            read(prod(x, dim)),
            groupsOf(x, [dim]).map((group) => group.reduce((a, b) => a * b)),
            "prod",
          );
        }
      }
    }
  });
});

test("the first extreme of a long line, in each type of lane and of either sign", () => {
  onEachBuild((backend) => {
    for (const dtype of ["float32", "float64", "int32", "int64", "uint64"]) {
      const element = (u) => (dtype === "uint64" ? Math.floor(u * 60) * 2 ** 58 : Math.floor(u * 60) - 30);
      for (const shape of [
        [5, 3],
        [7, 16],
        [9, 183],
        [83, 1],
      ]) {
        const x = randomValue(backend, dtype, shape, element);
        for (const dim of [0, 1]) checkPlaces(x, dim);
      }
    }
  });
});

test("every set of dimensions, in several physical orders and dtypes", () => {
  onEachBuild((backend) => {
    for (const dtype of ["float32", "float64", "int8", "uint16", "uint32", "int64", "uint64"]) {
      const x = randomValue(backend, dtype, [3, 5, 1, 2, 7], (u) => 1 + u * 100);
      for (const order of [
        [0, 1, 2, 3, 4],
        [0, 4, 1, 2, 3],
        [3, 2, 4, 1, 0],
      ]) {
        for (let set = 0; set < 32; set++)
          checkFolds(
            permute(x, order),
            [0, 1, 2, 3, 4].filter((dim) => set & (1 << dim)),
          );
      }
    }
  });
});

test("lines that span several chunks and tiles", () => {
  onEachBuild((backend) => {
    for (const [shape, dims] of [
      [[2, 70001], [1]],
      [[17000, 3], [0]],
      [[130, 1100], [0]],
      [
        [129, 2, 301],
        [0, 2],
      ],
    ]) {
      checkFolds(
        randomValue(backend, "float32", shape, (u) => u),
        dims,
      );
    }
    checkFolds(
      randomValue(backend, "int16", [70001], (u) => u * 30000),
      [0],
    );
  });
});

test("a NaN wins from any place of a row or column", () => {
  onEachBuild((backend) => {
    for (const length of [...Array.from({ length: 17 }, (_, i) => i + 1), 131]) {
      const elements = Array.from({ length: length * length }, (_, i) =>
        i % (length + 1) === 0 ? Number.NaN : i - 20,
      );
      for (const dtype of ["float32", "float64"]) {
        const x = fromHost(backend, dtype, [length, length], elements);
        for (const dim of [0, 1]) {
          for (const op of [amax, amin]) assert.ok(read(op(x, dim)).every(Number.isNaN));
          for (const op of [argmax, argmin]) assert.deepEqual(read(op(x, dim)), [...Array(length).keys()]);
        }
      }
    }
  });
});

test("millions of elements add up accurately", () => {
  onEachBuild((backend) => {
    const tenths = (...shape) => full(backend, { dtype: "float32", shape }, 0.1);
    const rows = 2 ** 22 + 3;
    assertNear(read(sum(tenths(rows))), [rows * Math.fround(0.1)], "a row", 5e-7);
    assertNear(read(mean(tenths(rows, 2), 0)), [0.1, 0.1], "columns", 5e-7);
  });
});

test("booleans are counted at every length", () => {
  onEachBuild((backend) => {
    for (let length = 1; length <= 50; length++)
      checkFolds(
        randomValue(backend, "bool", [3, length], (u) => u < 0.7),
        [1],
      );
  });
});

test("running sums of rows and columns", () => {
  onEachBuild((backend) => {
    for (const dtype of ["float32", "int32"]) {
      for (const shape of [
        [1, 1],
        [4, 3],
        [9, 2],
        [70, 1000],
      ]) {
        const x = randomValue(backend, dtype, shape, (u) => Math.floor(u * 100));
        for (const dim of [0, 1]) {
          const running = (line) => line.map((_, i) => total(line.slice(0, i + 1)));
          assert.deepEqual(groupsOf(cumsum(x, dim), [dim]), groupsOf(x, [dim]).map(running));
        }
      }
    }
  });
});

test("uint64 is ordered as unsigned", () => {
  onEachBuild((backend) => {
    const x = fromHost(backend, "uint64", [3], [5n, 2n ** 64n - 1n, 2n ** 63n]);
    assert.deepEqual([...toHost("test", amax(x)).data], [2n ** 64n - 1n]);
    assert.deepEqual([argmin(x), argmax(x), argsort(x)].map(read), [[0], [1], [0, 2, 1]]);
  });
});

test("sort and topk are stable at every length", () => {
  onEachBuild((backend) => {
    for (const length of [1, 2, 3, 33, 34, 35, 100, 1001]) {
      for (const dtype of ["float32", "int16"]) {
        const x = randomValue(backend, dtype, [19, length], (u) => Math.floor(u * 200) - 100);
        for (const sign of [1, -1]) {
          const orders = groupsOf(x, [1]).map((row) => [...row.keys()].sort((a, b) => sign * (row[a] - row[b])));
          assert.deepEqual(read(argsort(x, 1, sign < 0)), orders.flat());
          for (const k of [1, Math.ceil(length / 9)]) {
            const found = permute(topk(permute(x, [1, 0]), k, 0, sign < 0)[1], [1, 0]);
            assert.deepEqual(
              read(found),
              orders.flatMap((order) => order.slice(0, k)),
            );
          }
        }
      }
    }
  });
});

test("results are bit-identical at any thread count", () => {
  const [one, ...more] = [1, 2, 3].map((threads) => {
    const backend = testBackend({ threads });
    const results = framed(() => {
      const x = randomValue(backend, "float32", [400, 701], (u) => u - 0.5);
      return [sum(x), sum(x, 0), sum(x, 1), argmax(x, 0), cumsum(x, 0), topk(x, 5)[1]].map((y) => toHost("test", y));
    });
    backend.dispose();
    return results;
  });
  for (const results of more) assert.deepEqual(results, one);
});

test("other dtypes in long rows, narrow and wide columns, and many short lines", () => {
  onEachBuild((backend) => {
    for (const dtype of ["float64", "uint8", "int16", "int32", "int64", "bool"]) {
      const offset = dtype.startsWith("int") ? -100 : 0;
      for (const shape of [
        [2, 777, 1],
        [1, 301, 3],
        [1, 3, 1100],
        [1100, 3, 1],
        [400, 2, 3],
      ]) {
        checkFolds(
          randomValue(backend, dtype, shape, (u) => Math.floor(u * (dtype === "bool" ? 2 : 250)) + offset),
          [1],
        );
      }
    }
    checkFolds(
      randomValue(backend, "float32", [1100, 3], (u) => 1 + u),
      [1],
    );
    const withNaN = fromHost(
      backend,
      "float64",
      [300],
      Array.from({ length: 300 }, (_, i) => (i === 290 ? Number.NaN : i)),
    );
    assert.deepEqual(
      [amax, amin, argmax, argmin].flatMap((op) => read(op(withNaN))),
      [Number.NaN, Number.NaN, 290, 290],
    );
  });
});

test("a float64 sum keeps several totals, so small terms outlast a large one", () => {
  onEachBuild((backend) => {
    const terms = Array.from({ length: 512 }, (_, i) => (i === 0 ? 2 ** 53 : 1));
    assert.ok(read(sum(fromHost(backend, "float64", [512], terms)))[0] >= 2 ** 53 + 508);
  });
});
