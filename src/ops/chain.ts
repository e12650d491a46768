import type { DType } from "../core/dtype.js";
import type { Op } from "../core/op.js";
import type { Value } from "../core/value.js";
import { broadcastSpec } from "./elementwise.js";

/** One primitive of a chain. An operand is the index of an input or, counting on from those, of an earlier link. */
export interface Link {
  readonly op: Op;
  readonly operands: readonly number[];
}

/** Elementwise primitives on float32 and bool, in one pass over memory. Only plans make it; the last link is the result. */
export const chainOp: Op<readonly Value[], { readonly links: readonly Link[]; readonly dtype: DType }> = {
  name: "chain",
  infer: (inputs, { dtype }) => broadcastSpec("chain", inputs, dtype),
  flops: (_inputs, [output], { links }) => output.numel * links.length,
};
