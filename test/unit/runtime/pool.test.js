// The allocator by itself, without the guard bytes that other tests put around its blocks.
import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { Heap } from "../../../dist/wasm/heap.js";
import { createMemory, hasRelaxedSimd, instantiate, kernelModule } from "../../../dist/wasm/load.js";

const MiB = 2 ** 20;

function heapOf(limit, build) {
  const { memory, pageLimit } = createMemory(limit, false, []);
  return new Heap(memory, instantiate(kernelModule(build, false), memory), pageLimit);
}

const size = fc.oneof(fc.nat(200), fc.nat(20_000), fc.nat(MiB / 2));
/** A size to allocate, or which block to free. */
const actions = fc.array(fc.oneof(fc.record({ size }), fc.record({ free: fc.nat() })), { maxLength: 120, size: "max" });

for (const build of hasRelaxedSimd() ? ["simd", "relaxed-simd"] : ["simd"]) {
  test(`${build}: blocks are aligned and apart, keep their bytes, and merge when all are freed`, () => {
    const heap = heapOf(64 * MiB, build);
    const first = heap.allocate(0);
    heap.free(first);
    const property = fc.property(actions, (sequence) => {
      const blocks = [];
      const free = ({ address, size, mark }) => {
        assert.ok(size === 0 || (heap.bytes[address] === mark && heap.bytes[address + size - 1] === mark));
        heap.free(address);
      };
      for (const [mark, action] of sequence.entries()) {
        if ("free" in action) {
          blocks.splice(action.free % blocks.length, 1).forEach(free);
          continue;
        }
        const { size } = action;
        const address = heap.allocate(size);
        assert.equal(address % 64, 0);
        assert.ok(address + size + 16 <= heap.bytes.length, "a vector past the end can be read");
        assert.ok(blocks.every((other) => address + size < other.address || other.address + other.size < address));
        heap.bytes.fill(mark, address, address + size);
        blocks.push({ address, size, mark });
        const wanted = blocks.reduce((sum, block) => sum + block.size, 0);
        assert.ok(heap.liveBytes >= wanted && heap.liveBytes <= wanted + 80 * blocks.length);
        assert.ok(heap.peakBytes >= heap.liveBytes);
      }
      blocks.forEach(free);
      assert.equal(heap.liveBytes, 0);

      const { reservedBytes } = heap;
      assert.equal(heap.allocate(reservedBytes - first - 64), first, "all of the memory is one block again");
      assert.equal(heap.reservedBytes, reservedBytes);
      heap.free(first);
    });
    fc.assert(property, { seed: 2, numRuns: 100 });
  });

  test(`${build}: a request past the limit fails, and the next one works`, () => {
    const heap = heapOf(4 * MiB, build);
    const held = heap.allocate(3 * MiB);
    for (const bytes of [MiB, 2 ** 32 - 1, 2 ** 32, 2 ** 40]) {
      assert.throws(() => heap.allocate(bytes), { code: "OUT_OF_MEMORY", message: /3.0 MiB in use of a limit of 4.0/ });
    }
    heap.free(held);
    heap.allocate(3.5 * MiB);
    assert.ok(heap.reservedBytes <= 4 * MiB);
  });
}
