import { test } from "node:test";
import { scope, tensor } from "lanewise";
import { KERNEL_BUILDS, testBackend } from "../../support/devices.js";
import { seededRandom } from "../ops/case.js";

const devices = KERNEL_BUILDS.map((kernels) => testBackend({ kernels }).device);

/** `check` gets `draw(shape, element)`, which makes a float64 tensor, by default of seeded numbers in [-1, 1). */
export function testOnEachBuild(name, check) {
  test(name, () => {
    for (const device of devices) scope(() => void check(drawOn(device)));
  });
}

export function drawOn(device) {
  const random = seededRandom("linalg");
  return (shape, element = () => 2 * random() - 1) => {
    const data = Float64Array.from({ length: shape.reduce((a, b) => a * b, 1) }, (_, i) => element(i));
    return tensor(data, { shape, device });
  };
}

/** The greatest size of an element, or NaN if there is one. */
export function largest(x) {
  return x.dataSync().reduce((most, element) => Math.max(most, Math.abs(element)), 0);
}
