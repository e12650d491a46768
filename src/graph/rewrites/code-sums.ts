// Moves the sum of two tensors of 8-bit codes into the product that makes one of them, as in a residual block. The product
// is still rounded to its own codes first, so the result does not change.

import { sameLayout } from "../../core/layout.js";
import type { Value } from "../../core/value.js";
import { quantizedAddOp } from "../../ops/quantized/combine.js";
import type { CodeRange } from "../../ops/quantized/convert.js";
import { type CodeProductAttrs, quantizedConvOp, quantizedMatmulOp } from "../../ops/quantized/product.js";
import type { Rewrite } from "../graph.js";

/** Where the two tensors are among the sum's inputs. */
const OPERANDS = [0, 3];

export const fuseCodeSum: Rewrite = (node, graph) => {
  if (node.op !== quantizedAddOp || !graph.backend.supports(node.op, node.inputs, node.attrs)) return undefined;
  const [result] = node.outputs;
  for (const place of OPERANDS) {
    const codes = node.inputs[place] as Value;
    const product = graph.producerOf(codes);
    if (product?.op !== quantizedConvOp && product?.op !== quantizedMatmulOp) continue;
    const takesItsPlace = codes.dtype === result.dtype && sameLayout(codes, result) && graph.hasNoOtherReader(codes);
    if (!takesItsPlace || (product.attrs as CodeProductAttrs).sumRange) continue;
    const inputs = [...product.inputs, ...node.inputs.with(place, undefined)];
    const attrs = { ...(product.attrs as CodeProductAttrs), sumRange: node.attrs as CodeRange };
    if (graph.backend.supports(product.op, inputs, attrs)) return { ...product, inputs, attrs, outputs: node.outputs };
  }
  return undefined;
};
