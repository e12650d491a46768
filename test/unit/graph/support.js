import assert from "node:assert/strict";
import { compile, scope, tensor } from "lanewise";
import { testBackend } from "../../support/devices.js";

export const { device } = testBackend();

export const of = (data, options) => tensor(data, { device, ...options });

/** Smooth numbers between -1 and 1 that differ by `seed`. */
export function wave(shape, seed = 0) {
  const count = shape.reduce((a, b) => a * b, 1);
  return of(
    Float32Array.from({ length: count }, (_, i) => Math.sin(1.7 * i + 2.3 * seed + 0.4)),
    { shape },
  );
}

export function assertClose(actual, expected, tolerance = 1e-5, what = "") {
  assert.deepEqual([actual.dtype, actual.shape], [expected.dtype, expected.shape], what);
  const [got, wanted] = [actual.dataSync(), expected.dataSync()];
  const allowed =
    tolerance * wanted.reduce((most, x) => (Number.isFinite(x) ? Math.max(most, Math.abs(x)) : most), 0.1);
  const wrong = wanted.findIndex((x, i) => !Object.is(x, got[i]) && !(Math.abs(x - got[i]) <= allowed));
  assert.equal(wrong, -1, `${what} element ${wrong} is ${got[wrong]}, not ${wanted[wrong]}`);
}

/** A test body that runs in a scope, gets a `compile` whose results are disposed for it, and must leak nothing. */
export function leakless(body) {
  return () => {
    const before = device.memory();
    const compiled = [];
    try {
      scope(() => void body((...args) => compiled[compiled.push(compile(...args)) - 1]));
    } finally {
      for (const each of compiled) each.dispose();
    }
    const after = device.memory();
    assert.deepEqual([after.tensors, after.liveBytes], [before.tensors, before.liveBytes], "tensors and bytes leaked");
  };
}
