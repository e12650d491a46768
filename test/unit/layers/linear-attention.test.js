import { test } from "node:test";
import { applyAll } from "../../../dist/core/apply.js";
import { linearAttentionOp } from "../../../dist/ops/linear-attention.js";
import { checkCases, checkSameOnAnyThreads, range, sample, total } from "./support.js";

const run = (...inputs) => applyAll(linearAttentionOp, inputs, undefined);

function reference([query, key, value, past, decay, rates]) {
  const [[items, groups, length, width], valueWidth] = [key.shape, value.shape[3]];
  const group = query.shape[1] / groups;
  const results = Array(items * groups * group * length * valueWidth);
  const state = Array.from(past.data);
  for (const head of range(items * groups)) {
    for (const [time, column] of range(length).flatMap((time) => range(valueWidth).map((column) => [time, column]))) {
      const token = head * length + time;
      const at = (row) => (head * width + row) * valueWidth + column;
      const read = ({ data }, place) => total(range(width).map((row) => data[place * width + row] * state[at(row)]));
      for (const row of range(width)) state[at(row)] *= decay.data[token * width + row];
      const wanted = value.data[token * valueWidth + column];
      const written = rates ? rates.data[token] * (wanted - read(key, token)) : wanted;
      for (const row of range(width)) state[at(row)] += key.data[token * width + row] * written;
      for (const place of range(group).map((member) => (head * group + member) * length + time)) {
        results[place * valueWidth + column] = read(query, place);
      }
    }
  }
  return [results, state];
}

function operands(group, length, width, valueWidth) {
  const perToken = (last, how) => sample([2, 2, length, last], how);
  return [
    sample([2, 2 * group, length, width]),
    perToken(width, { seed: 1, spread: width ** -0.5 }),
    perToken(valueWidth, { seed: 2 }),
    sample([2, 2, width, valueWidth]),
    perToken(width, { seed: 3, center: 0.7, spread: 0.3 }),
    perToken(1, { seed: 4, center: 0.5, spread: 0.5 }),
  ];
}

test("linear attention matches float64, with the delta rule and without", () => {
  const sizes = [
    [1, 0, 3, 2],
    [1, 1, 1, 1],
    [2, 4, 5, 5],
    [1, 3, 8, 32],
    [3, 2, 3, 51],
  ];
  const cases = sizes.flatMap((size) =>
    [6, 5].map((count) => {
      const inputs = operands(...size).slice(0, count);
      return { name: `${size}, ${count} inputs`, inputs, run, expected: reference(inputs) };
    }),
  );
  checkCases(cases);
});

test("linear attention gives the same bits on 1, 2 and 3 threads", () => {
  checkSameOnAnyThreads(operands(2, 9, 32, 70), run);
});
