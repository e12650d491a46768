import type { Op } from "../../../core/op.js";
import type { Value } from "../../../core/value.js";
import { gatherOp, indexSelectOp, type Scattering, scatterOp, scatterReduceOp } from "../../../ops/indexing.js";
import { argsortOp } from "../../../ops/sort.js";
import type { Wire } from "../graph.js";
import { type RuleEntry, rule } from "../rule.js";
import { countOf } from "../sizes.js";

const REDUCTIONS = { replace: "none", sum: "add", prod: "mul", amax: "max", amin: "min" };

function scatter(op: Op<readonly [Value, Value, Value], Scattering>): RuleEntry {
  return rule(op, ({ graph, inputs, attrs }) =>
    graph.node("ScatterElements", inputs, { axis: attrs.dim, reduction: REDUCTIONS[attrs.reduce] }),
  );
}

export const INDEXING: readonly RuleEntry[] = [
  rule(indexSelectOp, ({ graph, inputs, attrs }) => graph.node("Gather", inputs, { axis: attrs.dim })),
  rule(gatherOp, ({ graph, inputs, attrs }) => graph.node("GatherElements", inputs, { axis: attrs.dim })),
  scatter(scatterOp),
  scatter(scatterReduceOp),

  rule(argsortOp, (call) => {
    const { graph, inputs } = call;
    const count = call.size(({ count }) => count);
    // TopK takes no count of zero.
    if (count === 0) return graph.node("Expand", [graph.scalar(0, "int64"), graph.vector(call.outputs[0].shape)]);
    const attributes = call.fixed(({ dim, descending }) => ({ axis: dim, largest: Number(descending) }));
    return graph.nodeWith(2, "TopK", [inputs[0], graph.vector([count])], attributes)[1];
  }),

  // A write through a view. The same view of each element's place in the whole says where the new elements go.
  rule("places", ({ graph, outputs: [{ dtype, shape }] }) => {
    const length = countOf(shape);
    return graph.reshape({ name: graph.count(length), dtype, shape: [length] }, shape);
  }),
  rule("put", ({ graph, inputs }) => {
    const flat = inputs.map((input): Wire => graph.reshape(input, [countOf(input.shape)]));
    return graph.reshape(
      { ...flat[0], constant: undefined, name: graph.node("ScatterElements", flat) },
      inputs[0].shape,
    );
  }),
];
