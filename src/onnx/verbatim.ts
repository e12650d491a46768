// Operators whose ops hold for one size only, such as an unrolled LSTM. An export writes them as the nodes that they were.

import { mode } from "../core/mode.js";
import type { Inputs, Op } from "../core/op.js";
import type { Value } from "../core/value.js";
import type { AttributeProto } from "./format/proto.js";
import type { Evaluate, OnnxNode } from "./operator.js";

/** Only ever recorded for an export: the node's own function gives the results. */
export const verbatimOp: Op<Inputs, { readonly opType: string; readonly attributes: readonly AttributeProto[] }> = {
  name: "verbatim",
  infer: () => [],
};

/** `prepare` must be for a node that means the same in the opset that is exported. */
export function verbatim(prepare: (node: OnnxNode) => Evaluate): (node: OnnxNode) => Evaluate {
  return (node) => {
    const evaluate = prepare(node);
    const attrs = { opType: node.opType, attributes: node.attributes.protos };
    const named = Array.from({ length: node.inputCount }, (_, i) => node.hasInput(i));
    return (values) => {
      const lowering = mode.tracer?.lowering;
      // An input that the operator took at load is no longer at hand.
      if (!lowering || named.some((isNamed, i) => isNamed && !values[i])) return evaluate(values);
      const use = { op: verbatimOp, inputs: values.slice(0, named.length), attrs, place: mode.place };
      return lowering.recordAsOne(use, () => [evaluate(values)].flat() as Value[]);
    };
  };
}
