import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { createDevice, tensor } from "lanewise";
import { KERNEL_BUILDS } from "../support/devices.js";

const compiled = (build) =>
  new WebAssembly.Module(readFileSync(new URL(import.meta.resolve(`lanewise/${build}.wasm`))));

for (const build of KERNEL_BUILDS) {
  test(`a device runs on a precompiled ${build} module, with one thread`, async (t) => {
    const device = await createDevice({ module: compiled(build), threads: 2 });
    t.after(() => device.dispose());
    assert.deepEqual([device.info.kernels, device.info.threads], [build, 1]);
    assert.match(device.info.notes.join(), /precompiled/);
    assert.deepEqual(tensor([1, 2], { device }).mul(3).toArray(), [3, 6]);
  });
}

test("a module that is not this version's kernels is refused", async () => {
  const empty = new WebAssembly.Module(Uint8Array.of(0, 97, 115, 109, 1, 0, 0, 0));
  for (const [options, message] of [
    [{ module: empty }, /not compiled from this version/],
    [{ module: "simd.wasm" }, /must be a WebAssembly.Module/],
    [{ module: compiled("simd"), kernels: "relaxed-simd" }, /module is the simd build/],
    [{ workerUrl: 3 }, /workerUrl must be a string or a URL/],
  ]) {
    await assert.rejects(createDevice(options), { code: "ARGUMENT", message });
  }
});
