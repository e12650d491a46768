// The fused layers compute 16-bit floats in float32.

import { isHalf } from "../core/dtype.js";
import type { Inputs } from "../core/op.js";
import { widened } from "./reduce.js";

/** Whether the first input, which gives the result its dtype, is a 16-bit float. */
export function needsWidening([first]: Inputs): boolean {
  return first !== undefined && isHalf(first.dtype);
}

export function allWidened<In extends Inputs>(inputs: In): In {
  return inputs.map((input) => input && widened(input)) as Inputs as In;
}
