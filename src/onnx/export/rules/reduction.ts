import { amaxOp, aminOp, argmaxOp, argminOp, meanOp, prodOp, type ReductionOp, sumOp } from "../../../ops/reduce.js";
import { cumsumOp } from "../../../ops/scan.js";
import { type RuleEntry, rule } from "../rule.js";

function reduction(op: ReductionOp, opType: string): RuleEntry {
  return rule(op, ({ graph, inputs: [x], outputs: [y], attrs: { dims, keepdim } }) => {
    const wide = graph.cast(x, x.dtype, y.dtype);
    return dims.length === 0 ? wide : graph.node(opType, [wide, graph.vector(dims)], { keepdims: Number(keepdim) });
  });
}

function place(op: ReductionOp, opType: string): RuleEntry {
  return rule(op, ({ graph, inputs: [x], outputs: [y], attrs: { dims, keepdim } }) => {
    if (dims.length === 0) return graph.node("Expand", [graph.scalar(0, "int64"), graph.vector(y.shape)]);
    return graph.node(opType, [x], { axis: dims[0], keepdims: Number(keepdim) });
  });
}

export const REDUCTION: readonly RuleEntry[] = [
  reduction(sumOp, "ReduceSum"),
  reduction(meanOp, "ReduceMean"),
  reduction(prodOp, "ReduceProd"),
  reduction(amaxOp, "ReduceMax"),
  reduction(aminOp, "ReduceMin"),
  place(argmaxOp, "ArgMax"),
  place(argminOp, "ArgMin"),
  rule(cumsumOp, ({ graph, inputs: [x], outputs: [y], attrs }) =>
    graph.node("CumSum", [graph.cast(x, x.dtype, y.dtype), graph.scalar(attrs.dim, "int64")]),
  ),
];
