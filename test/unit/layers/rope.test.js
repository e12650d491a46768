import assert from "node:assert/strict";
import { test } from "node:test";
import { rope } from "../../../dist/ops/rope.js";
import { onEachBuild } from "../../support/devices.js";
import {
  checkCases,
  checkRefusals,
  checkSameOnAnyThreads,
  coordinatesOf,
  numel,
  range,
  sample,
  upload,
} from "./support.js";

function reference([x, cos, sin, positions], interleaved) {
  const pairs = cos.shape.at(-1);
  const tokens = positions?.data ?? range(numel(cos.shape.slice(0, -1)));
  return range(x.data.length).map((index) => {
    const [item, , place, feature] = coordinatesOf(index, x.shape);
    if (feature >= 2 * pairs) return x.data[index];
    const [pair, isSecond] = interleaved ? [feature >> 1, feature % 2 === 1] : [feature % pairs, feature >= pairs];
    const angle = Number(tokens[(item * x.shape[2] + place) % tokens.length]) * pairs + pair;
    const distance = interleaved ? 1 : pairs;
    const partner = isSecond ? x.data[index - distance] : -x.data[index + distance];
    return x.data[index] * cos.data[angle] + partner * sin.data[angle];
  });
}

function casesOf(shape, tableShape, positions) {
  const inputs = [sample(shape), sample(tableShape, { seed: 1 }), sample(tableShape, { seed: 2 }), positions];
  return [false, true].map((interleaved) => ({
    name: `[${shape}] by [${tableShape}] at [${positions?.shape}], interleaved ${interleaved}`,
    inputs,
    run: (...values) => rope(...values, interleaved),
    expected: [reference(inputs, interleaved)],
  }));
}

test("rope turns whole and partial widths, in halves and interleaved", () => {
  const positions = { dtype: "int32", shape: [3], data: [6, 0, 2] };
  const cases = [1, 2, 3, 4, 5, 16].flatMap((pairs) =>
    [0, 1, 9].flatMap((spare) => casesOf([2, 2, 3, 2 * pairs + spare], [7, pairs], positions)),
  );
  checkCases(cases);
});

test("positions may differ by item, or be left out", () => {
  const shape = [2, 3, 2, 8];
  checkCases([
    ...casesOf(shape, [5, 4], { dtype: "int64", shape: [2, 2], data: [4n, 1n, 0n, 3n] }),
    ...casesOf(shape, [5, 4], { dtype: "uint8", shape: [1, 2], data: [4, 1] }),
    ...[
      [2, 4],
      [1, 2, 4],
      [2, 2, 4],
    ].flatMap((tableShape) => casesOf(shape, tableShape)),
  ]);
});

test("rope gives the same bits on 1, 2 and 3 threads", () => {
  checkSameOnAnyThreads([sample([2, 4, 130, 64]), sample([130, 32]), sample([130, 32], { seed: 1 })], rope);
});

test("rope refuses a position outside its tables, and operands that do not fit", () => {
  onEachBuild((backend) => {
    const [x, table] = [sample([1, 1, 1, 4]), sample([5, 2])].map((input) => upload(backend, input));
    for (const position of [-1n, 5n, 2n ** 32n]) {
      const positions = upload(backend, { dtype: "int64", shape: [1], data: [position] });
      assert.throws(() => rope(x, table, table, positions), { code: "INDEX", message: /outside tables of 5 rows/ });
    }
  });
  checkRefusals([
    [(make) => rope(make([1, 1, 3, 4]), make([3, 3]), make([3, 3])), "SHAPE", /more columns/],
    [(make) => rope(make([1, 1, 3, 4]), make([4, 2]), make([4, 2])), "SHAPE", /each token needs one position/],
    [(make) => rope(make([1, 1, 3, 4]), make([3, 2]), make([3, 1])), "SHAPE", /differ in shape/],
  ]);
});
