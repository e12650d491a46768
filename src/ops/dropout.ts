import { checkNumber } from "../core/arguments.js";
import { physicalOrder } from "../core/layout.js";
import type { Shape } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { mul } from "./arithmetic.js";
import { randomMask } from "./random.js";
import { checkFloat } from "./reduce.js";
import { permute } from "./view.js";

/** The share of the elements that dropout keeps, and its factor for those. */
export function keptBy(p: number): [share: number, scale: number] {
  return [1 - p, p < 1 ? 1 / (1 - p) : 0];
}

/** Zeros a share `p` of `x`, and scales the rest to keep the mean. One draw serves each element of `shape`. */
export function dropout(x: Value, p: number, shape: Shape = x.shape): Value {
  const { backend, dtype } = checkFloat("dropout", x);
  if (checkNumber("dropout", "p", p, 0, 1) === 0) return x;
  // The mask lies in memory as `x` does, so that the product reads both straight through.
  const order = physicalOrder(x);
  const sizes = order.map((dim) => shape[dim]);
  const mask = randomMask(backend, dtype, sizes, ...keptBy(p));
  return mul(
    x,
    permute(
      mask,
      order.map((_, dim) => order.indexOf(dim)),
    ),
  );
}
