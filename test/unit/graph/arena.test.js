import assert from "node:assert/strict";
import { test } from "node:test";
import { compile } from "lanewise";
import { windowOn } from "../../../dist/wasm/bindings/products/epilogue.js";
import { testBackend } from "../../support/devices.js";
import { leakless, of, wave } from "./support.js";

const SCATTERS = {
  indexAdd: [(h, index) => h.indexAdd(0, index, h), [-10, -6, -10, -14]],
  scatterAdd: [(h, index) => h.scatterAdd(0, index, h), [-10, -6, -10, -14]],
  indexCopy: [(h, index) => h.indexCopy(0, index, h), [-8, -2, -4, -6]],
  scatter: [(h, index) => h.scatter(0, index, h), [-8, -2, -4, -6]],
};

for (const [name, [scatter, expected]] of Object.entries(SCATTERS)) {
  test(
    `the result of ${name} does not take the place of an input that is also its source`,
    leakless((compile) => {
      const run = compile((x, index) => scatter(x.mul(2), index).neg());
      assert.deepEqual(run(of([1, 2, 3, 4]), of([1, 2, 3, 0], { dtype: "int32" })).toArray(), expected);
    }),
  );
}

test(
  "an elementwise result takes the place of an input that dies there",
  leakless((compile) => {
    const run = compile((x) => x.cumsum(0).sin().sum());
    run(wave([4096]));
    assert.ok(run.plan.arenaBytes < 1.5 * 4 * 4096, `the arena has ${run.plan.arenaBytes} bytes`);
  }),
);

test("a test device catches a kernel that writes one element past its region", () => {
  const backend = testBackend();
  const { prepare } = backend;
  backend.prepare = (steps, node) => {
    prepare.call(backend, steps, node);
    if (node.op.name === "cumsum") steps.copy(windowOn(node.inputs[0], [4], [0]), windowOn(node.outputs[0], [4], [1]));
  };
  const run = compile((x) => x.cumsum(0).sum());
  const x = of([1, 2, 3], { device: backend.device });
  assert.throws(() => run(x), { code: "DEVICE", message: /cumsum.* wrote past a region of 12 bytes/ });
  backend.dispose();
});
