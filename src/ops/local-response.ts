import { fail } from "../core/errors.js";
import { formatShape, numel } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { add, div, mul, square } from "./arithmetic.js";
import { avgPool } from "./pool.js";
import { checkFloat } from "./reduce.js";
import { pow } from "./unary.js";
import { reshape } from "./view.js";

export interface LocalResponse {
  readonly size: number;
  /** How many channels of a window come before its own. With an even size, PyTorch and ONNX differ in this. */
  readonly before: number;
  readonly alpha: number;
  readonly beta: number;
  readonly k: number;
}

/** Divides [N, C, ...] by `(k + alpha * m) ** beta`, where `m` is the mean square of a window of channels. */
export function localResponseNorm(x: Value, { size, before, alpha, beta, k }: LocalResponse): Value {
  if (checkFloat("localResponseNorm", x).rank < 2) {
    fail("SHAPE", `localResponseNorm: the input must be [N, C, ...], not ${formatShape(x.shape)}`);
  }
  const planes = reshape(square(x), [x.shape[0], 1, x.shape[1], numel(x.shape.slice(2))]);
  const means = avgPool(planes, [size, 1], { stride: 1, padding: [before, 0], padAfter: [size - 1 - before, 0] });
  return div(x, pow(add(mul(reshape(means, x.shape), alpha), k), beta));
}
