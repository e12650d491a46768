// The gather and scatter kernel, against plain loops.
import assert from "node:assert/strict";
import { test } from "node:test";
import { embedding, gather, indexAdd, indexSelect, scatter } from "../../../dist/ops/indexing.js";
import { fromHost, toNumbers } from "../../../dist/ops/transfer.js";
import { onEachBuild } from "../../support/devices.js";
import { seededRandom } from "../ops/case.js";

const read = (value) => toNumbers("test", value);

function integers(backend, dtype, shape, limit) {
  const random = seededRandom(`${shape} ${limit}`);
  const elements = Array.from({ length: shape.reduce((a, b) => a * b) }, () => Math.floor(random() * limit));
  return fromHost(backend, dtype, shape, elements);
}

test("rows of every length and element size are selected and added", () => {
  onEachBuild((backend) => {
    const ids = [3, 0, 3, 4];
    for (const dtype of ["uint8", "float16", "float32", "int64"]) {
      for (let width = 1; width <= 35; width++) {
        const table = integers(backend, dtype, [5, width], 50);
        const index = fromHost(backend, width % 2 ? "int32" : "int64", [2, 2], ids);
        const elements = read(table);
        const rows = embedding(index, table);
        assert.deepEqual(
          read(rows),
          ids.flatMap((id) => elements.slice(id * width, (id + 1) * width)),
        );
        const timesPicked = (i) => ids.filter((id) => id === Math.floor(i / width)).length;
        assert.deepEqual(
          read(indexAdd(table, 0, index, rows)),
          elements.map((element, i) => element * (1 + timesPicked(i))),
        );
      }
    }
  });
});

test("many tiles on several threads keep the order of repeated indices", () => {
  const check = (backend) => {
    for (const shape of [
      [2, 300, 211],
      [150, 5, 150],
      [700, 200, 1],
      [1, 3, 40000],
      [3, 6000, 3],
    ]) {
      const [outer, count, inner] = shape;
      const table = integers(backend, "float32", [outer, 4, inner], 9);
      const [index, source] = [integers(backend, "int64", shape, 4), integers(backend, "float32", shape, 99)];
      const places = read(index).map((id, i) => (Math.floor(i / count / inner) * 4 + id) * inner + (i % inner));
      const [elements, replaced, added] = [read(table), read(table), read(table)];
      read(source).forEach((element, i) => {
        replaced[places[i]] = element;
        added[places[i]] += element;
      });
      assert.deepEqual(
        read(gather(table, 1, index)),
        places.map((place) => elements[place]),
      );
      assert.deepEqual(read(scatter(table, 1, index, source)), replaced);
      assert.deepEqual(read(scatter(table, 1, index, source, { reduce: "sum" })), added);
    }
  };
  onEachBuild(check, { threads: 3 });
});

test("a negative index wraps only if that is asked for, and one out of range is an error", () => {
  onEachBuild((backend) => {
    const x = fromHost(backend, "float32", [3], [10, 20, 30]);
    const index = (id) => fromHost(backend, "int64", [1], [id]);
    assert.deepEqual(read(indexSelect(x, 0, index(-3), { wraps: true })), [10]);
    for (const [id, wraps] of [
      [3, true],
      [-4, true],
      [-1, false],
      [2 ** 32, false],
    ]) {
      const error = { code: "INDEX", message: new RegExp(`${id}.* 3`) };
      assert.throws(() => indexSelect(x, 0, index(id), { wraps }), error);
      assert.throws(() => gather(x, 0, index(id), { wraps }), error);
      assert.throws(() => scatter(x, 0, index(id), 1, { wraps }), error);
    }
  });
});
