import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { mostLiveBytes, placeInArena } from "../../../dist/wasm/arena.js";

/** Most values die young, as in a forward pass, and some last, as those saved for backward do. */
const duration = fc.oneof({ arbitrary: fc.nat(4), weight: 5 }, fc.nat(900));
const steps = fc.array(fc.tuple(fc.nat(1), duration, fc.nat(50)), { maxLength: 1200, size: "max" });

test("values that are live together never overlap, across batches too", () => {
  const property = fc.property(fc.noBias(steps), (list) => {
    let first = 0;
    const values = list.map(([advance, length, lines]) => {
      first += advance;
      return { first, last: first + length, bytes: 64 * lines, offset: 0 };
    });
    const least = mostLiveBytes(values, first + 901);
    const liveAt = (node) => values.reduce((sum, v) => sum + (v.first <= node && node <= v.last ? v.bytes : 0), 0);
    assert.equal(least, Math.max(0, ...values.map((value) => liveAt(value.first))));

    const size = placeInArena(values, least);
    const clash = (a, b) =>
      b.first <= a.last && Math.max(a.offset, b.offset) < Math.min(a.offset + a.bytes, b.offset + b.bytes);
    assert.ok(values.every((a, i) => a.offset + a.bytes <= size && values.slice(i + 1).every((b) => !clash(a, b))));
  });
  fc.assert(property, { seed: 5, numRuns: 25 });
});
