// The other half of test/reference/training_vectors.py, which writes vectors/.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { compile, rand, scope, tensor } from "lanewise";
import { KERNEL_BUILDS, testBackend } from "../../support/devices.js";

export const STEPS = 5;

/** Of the largest element, or of 1 if that is more. */
const TOLERANCE = 1e-4;

export function vectors(name) {
  return JSON.parse(readFileSync(new URL(`vectors/${name}.json`, import.meta.url), "utf8"));
}

export function wave(shape, phase, device) {
  const length = shape.reduce((a, b) => a * b, 1);
  const elements = Float32Array.from({ length }, (_, i) => Math.sin(i * i * 0.37 + i * 1.3 + phase));
  return tensor(elements, { shape, device });
}

export function assertClose(actual, expected, what, tolerance = TOLERANCE) {
  const allowed = tolerance * Math.max(1, ...expected.map(Math.abs));
  const isClose = actual.length === expected.length && expected.every((x, i) => Math.abs(actual[i] - x) <= allowed);
  assert.ok(isClose, `${what}:\n  got      ${actual.join(" ")}\n  expected ${expected.join(" ")}`);
}

export function assertTensor(actual, [, shape, elements], what) {
  assert.deepEqual(actual.shape, shape, what);
  assertClose(Array.from(actual.dataSync(), Number), elements, what);
}

/** Copies of the elements of each tensor in a record, to compare later. */
export function snapshot(tensors) {
  return Object.entries(tensors).map(([key, value]) => [key, value.toArray()]);
}

const devices = KERNEL_BUILDS.map((kernels) => testBackend({ kernels }).device);
// A device keeps its generator from the first draw on, which is no leak.
for (const device of devices) rand([], { device }).dispose();

const eager = (body) => Object.assign((...args) => scope(() => body(...args)), { dispose() {} });

/**
 * Runs `check({ device, prepare, own })` on each build, both eagerly and compiled. `prepare(body)` gives the function
 * in that form, and what is passed to `own` is disposed at the end, when no tensor may be left.
 */
export function inEachForm(check, { oneBuild = false } = {}) {
  for (const device of oneBuild ? devices.slice(-1) : devices) {
    for (const [name, form] of Object.entries({ eager, compiled: compile })) {
      const before = device.memory().tensors;
      const owned = [];
      const own = (owner) => owned[owned.push(owner) - 1];
      try {
        scope(() => void check({ device, own, prepare: (body) => own(form(body)) }));
      } catch (cause) {
        assert.fail(new Error(`${name} on ${device.info.kernels}: ${cause.message}`, { cause }));
      } finally {
        for (const owner of owned) owner.dispose();
      }
      assert.equal(device.memory().tensors, before, "tensors leaked");
    }
  }
}
