// Gradient clipping. It all happens on the device, so it can be part of a compiled step.

import { checkNumber, checkOptions } from "../core/arguments.js";
import { ownLeaf } from "../core/history.js";
import { withoutGradients } from "../core/mode.js";
import type { Value } from "../core/value.js";
import { backendFor } from "../device.js";
import { add, clamp, div, minimum, mul } from "../ops/arithmetic.js";
import { assign } from "../ops/assign.js";
import { full } from "../ops/copy.js";
import { stack } from "../ops/join.js";
import { widened } from "../ops/reduce.js";
import { norm } from "../ops/statistics.js";
import { call, type Tensor, unwrap } from "../tensor.js";
import { listOf } from "./parameters.js";

function gradientsOf(who: string, parameters: Iterable<Tensor> | Tensor): Value[] {
  return [...new Set(listOf<Tensor>(who, parameters))].flatMap(
    (tensor) => ownLeaf(unwrap(tensor, who)).grad.get() ?? [],
  );
}

/** Scales the gradients so that their joint norm is at most `maxNorm`, and returns the norm that they had. */
export function clipGradNorm_(
  parameters: Iterable<Tensor> | Tensor,
  maxNorm: number,
  options?: { normType?: number },
): Tensor {
  const who = "clipGradNorm_";
  const { normType = 2 } = checkOptions(who, options, ["normType"]);
  checkNumber(who, "maxNorm", maxNorm, 0);
  checkNumber(who, "normType", normType);
  const gradients = gradientsOf(who, parameters).filter((gradient) => gradient.numel > 0);
  const clip = (): Value => {
    if (gradients.length === 0) return full(backendFor(who), { dtype: "float32", shape: [] }, 0);
    const total = norm(stack(gradients.map((gradient) => norm(widened(gradient), normType))), normType);
    const scale = minimum(div(maxNorm, add(total, 1e-6)), 1);
    for (const gradient of gradients) assign(gradient, mul(gradient, scale));
    return total;
  };
  return withoutGradients(() => call(who, clip));
}

/** Clamps each element of the gradients to within `clipValue` of zero. */
export function clipGradValue_(parameters: Iterable<Tensor> | Tensor, clipValue: number): void {
  checkNumber("clipGradValue_", "clipValue", clipValue, 0);
  for (const gradient of gradientsOf("clipGradValue_", parameters)) {
    withoutGradients(() => call("clipGradValue_", () => void assign(gradient, clamp(gradient, -clipValue, clipValue))));
  }
}
