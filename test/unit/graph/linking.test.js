import assert from "node:assert/strict";
import { test } from "node:test";
import { compile, tensor } from "lanewise";
import { StepCode } from "../../../dist/wasm/step-code.js";

test("a plan is linked again only after another has used the arena, or when an address changes", (t) => {
  const [total, other] = [tensor([1, 2]), tensor([10, 20])];
  const [double, increase] = [compile((x) => void x.mul_(2)), compile((x) => void x.add_(1))];
  for (const warm of [double, increase, double]) warm(tensor([0, 0]));
  const { mock } = t.mock.method(StepCode.prototype, "linkInto");
  const calls = [
    [double, total],
    [double, total],
    [increase, total],
    [double, total],
    [double, other],
    [double, other],
  ];
  const links = calls.map(([step, x]) => {
    mock.resetCalls();
    step(x);
    return mock.callCount();
  });
  assert.deepEqual(links, [1, 0, 1, 1, 1, 0]);
  assert.deepEqual(
    [total.toArray(), other.toArray()],
    [
      [10, 18],
      [40, 80],
    ],
  );
});
