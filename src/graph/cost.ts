import { ITEM_SIZE } from "../core/dtype.js";
import type { Node } from "../core/op.js";

export function flopsOf({ op, inputs, outputs, attrs }: Node): number {
  return op.flops?.(inputs, outputs, attrs) ?? outputs[0].numel;
}

/** The sizes of the inputs and outputs. An expanded input counts as what is stored. */
export function bytesTouchedBy({ inputs, outputs }: Node): number {
  let bytes = 0;
  for (const value of [...inputs, ...outputs]) {
    if (value) bytes += Math.min(value.numel * ITEM_SIZE[value.dtype], value.storage.bytes);
  }
  return bytes;
}
