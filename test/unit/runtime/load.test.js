import assert from "node:assert/strict";
import { test } from "node:test";
import { createDevice, tensor } from "lanewise";
import { BINARIES } from "../../../dist/wasm/generated/binaries.js";

test("an engine that has relaxed SIMD, but refuses those kernels, runs the plain ones", async (t) => {
  t.mock.method(WebAssembly, "validate", () => true);
  // The loader then spoils the module's magic number.
  BINARIES["relaxed-simd"].sharedFlagAt = 0;

  const device = await createDevice({ threads: 1 });
  t.after(() => device.dispose());
  assert.equal(device.info.kernels, "simd");
  assert.match(device.info.notes.join(), /refused the relaxed kernels \(CompileError/);
  assert.deepEqual(tensor([1, 2], { device }).mul(3).toArray(), [3, 6]);

  const demanded = createDevice({ threads: 1, kernels: "relaxed-simd" });
  await assert.rejects(demanded, { code: "DEVICE", message: /cannot compile the relaxed-simd kernels/ });
});
