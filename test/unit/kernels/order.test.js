// Sorting, selecting, searching, scans and nonzero, against JavaScript's own stable sort and plain loops.
import assert from "node:assert/strict";
import { test } from "node:test";
import { applyInto } from "../../../dist/core/apply.js";
import { framed } from "../../../dist/core/frame.js";
import { withMode } from "../../../dist/core/mode.js";
import { full } from "../../../dist/ops/copy.js";
import { unique } from "../../../dist/ops/counting.js";
import { maskedSelect, nonzero } from "../../../dist/ops/masks.js";
import { quantile } from "../../../dist/ops/order-statistics.js";
import { cumprod, cumsum } from "../../../dist/ops/scan.js";
import { countBelow } from "../../../dist/ops/search.js";
import { argsort, argsortOp, kthvalue, median, topk } from "../../../dist/ops/sort.js";
import { fromHost, toHost, toNumbers } from "../../../dist/ops/transfer.js";
import { transpose } from "../../../dist/ops/view.js";
import { onEachBuild, testBackend } from "../../support/devices.js";
import { seededRandom } from "../ops/case.js";

const read = (value) => toNumbers("test", value);
const elementsOf = (value) => [...toHost("test", value).data];
const listOf = (length, element) => Array.from({ length }, (_, i) => element(i));
const isNan = (x) => Number.isNaN(x);
const compare = (a, b) => isNan(a) - isNan(b) || (a > b) - (a < b);
const orderOf = (list, sign = 1) => [...list.keys()].sort((a, b) => sign * compare(list[a], list[b]));

const SPECIAL = [0, -0, Number.NaN, -Number.NaN, Infinity, -Infinity, 1e-45, -1e-45, 3e38, -3e38];
const pick = (list, u) => list[Math.floor(u * list.length)];
const nearby = (centres) => (random) => pick(centres, random()) + BigInt(Math.floor(random() * 300));

/** For each dtype, elements that tie, and many that only float32 takes for ties. */
const DRAWS = {
  float32: (random) => (random() < 0.2 ? pick(SPECIAL, random()) : (random() - 0.5) * 2 ** (40 * random())),
  float64: (random) =>
    pick([...SPECIAL, 1, -1, 1e300, 1e-300], random()) * (1 + pick([1e-8, 1e-13], random()) * random()),
  float16: (random) => (random() < 0.1 ? pick(SPECIAL, random()) : random() - 0.5),
  int8: (random) => Math.floor(256 * random()) - 128,
  int32: (random) => Number(nearby([-(2n ** 31n), -(2n ** 24n) - 150n, -150n, 2n ** 24n - 150n, 2n ** 30n])(random)),
  uint32: (random) => Number(nearby([0n, 2n ** 31n - 150n, 2n ** 32n - 300n])(random)),
  int64: nearby([-(2n ** 63n), -(2n ** 32n) - 150n, -150n, 2n ** 31n - 150n, 2n ** 60n - 150n, 2n ** 63n - 300n]),
  uint64: nearby([0n, 2n ** 63n - 150n, 2n ** 64n - 300n]),
  bool: (random) => Number(random() < 0.5),
};

function drawn(backend, dtype, shape, draw = DRAWS[dtype]) {
  const random = seededRandom(shape);
  const count = shape.reduce((a, b) => a * b, 1);
  return fromHost(
    backend,
    dtype,
    shape,
    listOf(count, () => draw(random)),
  );
}

function opsOf(body) {
  const names = [];
  const profiler = ({ op }, run) => {
    names.push(op.name);
    run();
  };
  withMode("profiler", profiler, body);
  return names;
}

function checkOrder(x, what) {
  const list = elementsOf(x);
  const [rising, falling] = [orderOf(list), orderOf(list, -1)];
  assert.deepEqual(read(argsort(x)), rising, what);
  assert.deepEqual(read(argsort(x, 0, true)), falling, what);
  for (const k of new Set([1, Math.ceil(list.length / 9), list.length])) {
    assert.deepEqual(read(topk(x, k)[1]), falling.slice(0, k), what);
    assert.deepEqual(read(topk(x, k, 0, false)[1]), rising.slice(0, k), what);
    assert.deepEqual(read(kthvalue(x, k)[1]), [rising[k - 1]], what);
  }
  const middle = list.some(isNan) ? list.findIndex(isNan) : rising[(list.length - 1) >> 1];
  assert.deepEqual(read(median(x, 0)[1]), [middle], what);
}

test("every dtype sorts exactly and stably, whole or in part, at each length where the method changes", () => {
  onEachBuild((backend) => {
    for (const dtype of Object.keys(DRAWS)) {
      for (const length of [1, 7, 8, 47, 48, 96, 97, 1501])
        checkOrder(drawn(backend, dtype, [length]), `${dtype} ${length}`);
    }
  });
});

test("a line that is too long for the cache sorts exactly and stably", () => {
  const crowded = (random) => 2n ** 60n + BigInt(Math.floor(random() ** 4 * 2 ** 30));
  onEachBuild((backend) => {
    for (const x of [drawn(backend, "float32", [140_000]), drawn(backend, "int64", [140_000], crowded)]) {
      assert.deepEqual(read(argsort(x)), orderOf(elementsOf(x)));
    }
  });
});

test("lines that are sorted, reversed, constant, periodic or made to mislead the sample sort as any other", () => {
  const length = 4200;
  const sampled = new Set(listOf(256, (i) => Math.floor(((Math.imul(i, 0x9e3779b9) >>> 0) * length) / 2 ** 32)));
  const patterns = {
    sorted: (i) => i,
    reversed: (i) => -i / 7,
    constant: () => 3,
    periodic: (i) => i % 16,
    "low sample": (i) => (sampled.has(i) ? -i : i),
    "high sample": (i) => (sampled.has(i) ? i : -i),
  };
  onEachBuild((backend) => {
    for (const [name, element] of Object.entries(patterns)) {
      checkOrder(fromHost(backend, "float32", [length], listOf(length, element)), name);
    }
  });
});

test("a selection leaves the places that nobody reads unset, and quantiles read only those that they asked for", () => {
  onEachBuild((backend) => {
    const x = drawn(backend, "float32", [3001], (random) => random());
    const order = orderOf(read(x));
    const target = full(backend, { dtype: "int64", shape: [3001] }, -1);
    applyInto(argsortOp, [x], { dim: 0, count: 3001, descending: false, needed: [700, 702] }, [target]);
    assert.deepEqual(
      read(target),
      order.map((index, place) => (place === 700 || place === 701 ? index : -1)),
    );
    const elements = read(x);
    for (const place of [0, 1, 900, 1500, 2999, 3000]) {
      assert.deepEqual(read(quantile(x, place / 3000, 0, false, "nearest")), [elements[order[place]]]);
    }
    assert.deepEqual(read(quantile(x, [0.75, 0.25])), [elements[order[2250]], elements[order[750]]]);
  });
});

test("searchsorted has a kernel for every dtype but uint64, and counts as a loop does", () => {
  onEachBuild((backend) => {
    for (const dtype of Object.keys(DRAWS)) {
      for (const [rows, length, count] of [
        [1, 0, 3],
        [3, 1, 5],
        [2, 37, 1027],
      ]) {
        const all = elementsOf(drawn(backend, dtype, [rows, length]));
        const lines = listOf(rows, (row) => all.slice(row * length, (row + 1) * length).sort(compare));
        const sorted = fromHost(backend, dtype, [rows, length], lines.flat());
        const sought = transpose(drawn(backend, dtype, [count, rows]), 0, 1);
        for (const right of [false, true]) {
          const expected = elementsOf(sought).map(
            (key, i) =>
              lines[Math.floor(i / count)].filter((x) => isNan(key) || x < key || (right && x === key)).length,
          );
          assert.deepEqual(read(countBelow("test", sorted, sought, right)), expected, `${dtype} ${length} ${right}`);
        }
        if (dtype !== "uint64")
          assert.deepEqual(
            opsOf(() => countBelow("test", sorted, sought, false)),
            ["searchsorted"],
          );
      }
    }
  });
});

test("nonzero and maskedSelect find each flag by a kernel, at any density, shape and layout", () => {
  onEachBuild((backend) => {
    for (const shape of [[], [0, 3], [1], [33], [5, 1], [3, 16], [4, 3, 7], [2, 1, 3, 40]]) {
      for (const density of [0, 0.1, 0.6, 1]) {
        const stored = drawn(backend, "float32", shape, (random) => (random() < density ? random() + 1 : -0));
        const x = shape.length > 1 ? transpose(stored, 0, -1) : stored;
        const elements = read(x);
        const places = [...elements.keys()].filter((i) => elements[i] !== 0);
        const strides = x.shape.map((_, dim) => x.shape.slice(dim + 1).reduce((a, b) => a * b, 1));
        const expected = places.flatMap((i) => strides.map((stride, dim) => Math.floor(i / stride) % x.shape[dim]));
        for (const byColumns of [false, true]) {
          const found = nonzero(x, "test", byColumns);
          assert.deepEqual([found.shape, read(found)], [[places.length, x.rank], expected]);
        }
        const mask = fromHost(backend, "bool", x.shape, elements);
        assert.deepEqual(read(maskedSelect(x, mask)), elements.filter(Boolean));
      }
    }
    assert.ok(opsOf(() => nonzero(drawn(backend, "bool", [9]))).includes("nonzero"));
  });
});

test("unique gives the values, their places and their counts, and computes only what is wanted", () => {
  onEachBuild((backend) => {
    const x = drawn(backend, "int64", [20, 31]);
    const elements = elementsOf(x);
    const distinct = [...new Set(elements)].sort(compare);
    const [values, inverse, counts] = unique(x, true, true);
    assert.deepEqual(elementsOf(values), distinct);
    assert.deepEqual(
      read(inverse),
      elements.map((each) => distinct.indexOf(each)),
    );
    assert.deepEqual(
      read(counts),
      distinct.map((each) => elements.filter((other) => other === each).length),
    );
    assert.ok(!opsOf(() => unique(x, false, false)).includes("scatter"));
  });
});

test("scans carry 64-bit totals along rows and down any number of columns", () => {
  const folds = [
    [cumsum, (a, b) => a + b],
    [cumprod, (a, b) => a * b],
  ];
  const floats = (random) => (random() < 0.05 ? -0 : 0.5 + random());
  onEachBuild((backend) => {
    for (const dtype of ["float32", "float64", "int8", "int64", "bool"]) {
      const isFloat = dtype.startsWith("float");
      const stored = (total) => (dtype === "float32" ? Math.fround(total) : isFloat ? total : BigInt.asIntN(64, total));
      for (const columns of [1, 2, 3, 4, 7, 1025]) {
        const x = drawn(backend, dtype, [2, 9, columns], isFloat ? floats : DRAWS[dtype]);
        for (const [scan, combine] of folds) {
          const totals = elementsOf(x).map(isFloat ? Number : BigInt);
          for (const i of totals.keys())
            if (i % (9 * columns) >= columns) totals[i] = combine(totals[i - columns], totals[i]);
          assert.deepEqual(elementsOf(scan(x, 1)), totals.map(stored), `${scan.name} ${dtype} ${columns}`);
        }
      }
    }
  });
});

test("the results are the same on any number of threads", () => {
  const [one, three] = [1, 3].map((threads) => {
    const backend = testBackend({ threads });
    const results = framed(() => {
      const x = drawn(backend, "float64", [37, 300]);
      const edges = fromHost(backend, "float64", [3], [-1, 0, 1]);
      return [argsort(x, 0), median(x, 1)[1], countBelow("test", edges, x, true)].map(read);
    });
    backend.dispose();
    return results;
  });
  assert.deepEqual(three, one);
});
