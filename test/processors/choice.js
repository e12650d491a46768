// Exact sums are easy on a slow path, so this checks which path the processor in PROCESSOR gets.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { createDevice } from "lanewise";

async function infoOf(options) {
  const device = await createDevice({ threads: 1, ...options });
  const { info } = device;
  device.dispose();
  return info;
}

const CHECKS = {
  async arm() {
    assert.deepEqual(await infoOf(), { kernels: "relaxed-simd", int8Dot: true, threads: 1, notes: [] });
  },
  async x86() {
    assert.equal((await infoOf()).kernels, "relaxed-simd", "this suite needs Node 22 or later");
  },
  async "x86 with VNNI"() {
    assert.deepEqual(await infoOf(), { kernels: "relaxed-simd", int8Dot: true, threads: 1, notes: [] });
  },
  async "x86 without AVX"() {
    const module = new WebAssembly.Module(readFileSync("dist/relaxed-simd.wasm"));
    for (const options of [{}, { kernels: "relaxed-simd" }, { module }]) {
      const { kernels, notes } = await infoOf(options);
      assert.equal(kernels, "simd");
      assert.match(notes.join(), /without AVX/);
    }
  },
};

test("a device takes the fastest kernels that are exact", () => CHECKS[process.env.PROCESSOR]());
