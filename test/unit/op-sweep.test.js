import assert from "node:assert/strict";
import { test } from "node:test";
import * as lanewise from "lanewise";
import * as nn from "lanewise/nn";
import { CASES, NOT_SWEPT } from "../../bench/ops/cases.js";

function publicFunctions() {
  const names = [...Object.keys(lanewise), ...Object.keys(nn)].filter((name) => /^[a-z]/.test(name));
  for (let type = lanewise.Tensor.prototype; type !== Object.prototype; type = Object.getPrototypeOf(type)) {
    names.push(...Object.getOwnPropertyNames(type));
  }
  return [...new Set(names)].filter((name) => !name.endsWith("_"));
}

test("the benchmark's sweep has each public op, or a reason to leave it out", () => {
  const swept = CASES.filter(({ run }) => run).map(({ name }) => name.split(" ")[0]);
  const excused = Object.values(NOT_SWEPT).flatMap((names) => names.split(/\s+/));
  assert.deepEqual([...new Set(swept), ...excused].sort(), publicFunctions().sort());
});
