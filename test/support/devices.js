// Devices that catch a kernel's mistakes: every allocation starts as NaNs, and has guard bytes on both sides.
// The regions of a plan's arena are guarded in the same way.
import assert from "node:assert/strict";
import { framed } from "../../dist/core/frame.js";
import { WasmBackend } from "../../dist/wasm/backend.js";
import { Heap } from "../../dist/wasm/heap.js";
import { createMemory, loadKernels } from "../../dist/wasm/load.js";

const GUARD_BYTES = 64;
const GUARD = 0xa5;
const DIRT = 0xff;

/** Filling more would commit the pages of the huge blocks that tests use to get past 2 GiB. */
const MOST_DIRTIED = 2 ** 26;

const sizes = new WeakMap();
const { allocate, free } = Heap.prototype;

Heap.prototype.allocate = function (bytes, counted) {
  const start = allocate.call(this, bytes + 2 * GUARD_BYTES, counted);
  const address = start + GUARD_BYTES;
  this.bytes.fill(GUARD, start, address);
  this.bytes.fill(DIRT, address, address + Math.min(bytes, MOST_DIRTIED));
  this.bytes.fill(GUARD, address + bytes, address + bytes + GUARD_BYTES);
  if (!sizes.has(this)) sizes.set(this, new Map());
  sizes.get(this).set(address, bytes);
  return address;
};

Heap.prototype.free = function (address) {
  // The memory may be another device's by now.
  if (this.isClosed) return free.call(this, address - GUARD_BYTES);
  const bytes = sizes.get(this).get(address);
  assert.notEqual(bytes, undefined, `address ${address} was freed twice`);
  sizes.get(this).delete(address);
  const isIntact = (from) => this.bytes.subarray(from, from + GUARD_BYTES).every((byte) => byte === GUARD);
  assert.ok(isIntact(address - GUARD_BYTES), `a kernel wrote before a block of ${bytes} bytes`);
  assert.ok(isIntact(address + bytes), `a kernel wrote past a block of ${bytes} bytes`);
  free.call(this, address - GUARD_BYTES);
};

/** The builds that this engine can run. CI runs the tests on one that has both. */
export const KERNEL_BUILDS = [...new Set(["simd", loadKernels({}, createMemory(2 ** 20, false, []), []).build])];

/** A backend for tests of ops; its `device` serves the public API. Importing this file guards every device. */
export function testBackend(options = {}) {
  return new WasmBackend({ threads: 1, maxMemory: 2 ** 32, winograd: true, guardArena: true, cores: 64, ...options });
}

/** Runs `check(backend)` in a frame on each build, and fails if it leaves memory behind. */
export function onEachBuild(check, options = {}) {
  for (const kernels of KERNEL_BUILDS) {
    const backend = testBackend({ kernels, ...options });
    framed(() => void check(backend));
    assert.equal(backend.memory().liveBytes, 0, `the ${kernels} build leaked`);
    backend.dispose();
  }
}
