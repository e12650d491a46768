// What ties an op to its kernel is found by name and by pattern, so a mismatch must be an error and not a wrong number.
import assert from "node:assert/strict";
import { test } from "node:test";
import { compileString } from "assemblyscript/asc";
import { apply } from "../../../dist/core/apply.js";
import { elementwiseOp } from "../../../dist/ops/elementwise.js";
import { fromHost } from "../../../dist/ops/transfer.js";
import { unrollLoops } from "../../../scripts/build/assembly-sources.js";
import { dispatchModule, readKernelInterface } from "../../../scripts/build/kernel-interface.js";
import { onEachBuild } from "../../support/devices.js";

/** Compiles a kernel whose arguments have these fields, and returns the compiler's complaints. */
async function complaintsAbout(...fields) {
  const text = `@unmanaged
export class ScaleArgs {
${fields.map((field) => `  ${field}\n`).join("")}}
/** @kernel */
export function scale(args: ScaleArgs, tile: i32, scratch: usize): void {}`;
  const dispatch = dispatchModule(readKernelInterface([{ path: "scale.ts", text }]));
  const { stderr } = await compileString(
    { "generated/dispatch.ts": dispatch, "scale.ts": text },
    { noEmit: true, runtime: "stub", disableWarning: [235] },
  );
  return String(stderr);
}

test("a kernel does not compile if its launcher would skip one of its arguments", async () => {
  assert.equal(await complaintsAbout("data: usize;", "factor: f32;"), "");
  const problem = /ScaleArgs has a field that its launcher would not write/;
  assert.match(await complaintsAbout("factor: f32 = 1;", "data: usize;"), problem);
  assert.match(await complaintsAbout("data: usize;", "readonly factor: f32;"), problem);
});

test("an elementwise op with no opcode is refused", () => {
  onEachBuild((backend) => {
    const cube = elementwiseOp("cube", { domain: "float" });
    const x = fromHost(backend, "float32", [2], [2, 3]);
    assert.throws(() => apply(cube, [x], undefined), { code: "UNSUPPORTED", message: /^cube .* no opcode/ });
  });
});

test("a loop tagged @unroll does the same work in a quarter of the turns", () => {
  const body = `
  const seen = [];
  let turns = 0;
  /** @unroll */
  while (seen.length < count) {
    /** @once */
    turns++;
    // Each copy has its own scope.
    const next = seen.length;
    if (next >= 0) {
      seen.push(next);
    }
  }
  return [seen, turns];`;
  const unrolled = unrollLoops(body);
  assert.equal(unrolled.match(/seen\.push/g).length, 4);
  const run = new Function("count", unrolled);
  for (let count = 0; count < 10; count++) {
    assert.deepEqual(run(count), [[...Array(count).keys()], Math.ceil(count / 4)]);
  }
  assert.throws(() => unrollLoops(body.replace(/while .*/, "for (;;) {")), /must stand before an innermost while loop/);
});
