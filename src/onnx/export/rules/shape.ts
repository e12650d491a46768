import { copyOp } from "../../../ops/copy.js";
import { catOp, padOp, splitOp } from "../../../ops/join.js";
import { expandOp, permuteOp, sliceOp } from "../../../ops/view.js";
import type { GraphWriter, Wire } from "../graph.js";
import { type RuleEntry, rule } from "../rule.js";
import { combine, type Size, sameSize, sameSizes } from "../sizes.js";

/** Past the end of any dimension. */
const FAR = 2 ** 31 - 1;

/** Sizes that `x` has already are left to broadcasting, so that they need not be computed. */
function broadcast(graph: GraphWriter, x: Wire, shape: readonly Size[]): Wire {
  if (sameSizes(x.shape, shape)) return x;
  const added = shape.length - x.shape.length;
  const target = shape.map((size, dim) => (sameSize(size, x.shape[dim - added]) ? 1 : size));
  return { name: graph.node("Expand", [x, graph.vector(target)]), dtype: x.dtype, shape };
}

export const SHAPE: readonly RuleEntry[] = [
  rule(copyOp, ({ graph, inputs: [x], outputs: [{ dtype, shape }] }) =>
    broadcast(graph, { name: graph.cast(x, x.dtype, dtype), dtype, shape: x.shape }, shape),
  ),
  rule(expandOp, ({ graph, inputs: [x], outputs: [{ shape }] }) => broadcast(graph, x, shape)),

  rule(permuteOp, ({ graph, inputs: [x], outputs: [y], attrs: { dims } }) => {
    if (dims.every((dim, i) => dim === i)) return x;
    if (x.transposed) return x.transposed;
    return { ...y, name: graph.node("Transpose", [x], { perm: dims }), transposed: dims.length === 2 ? x : undefined };
  }),

  rule(sliceOp, (call) => {
    const { graph, inputs } = call;
    const [dim, step] = call.fixed(({ dim, step }) => [dim, step]);
    const bounds = call
      .sizes(({ bounds }) => bounds)
      .map((bound) => combine([bound], (at) => Math.min(Math.max(at, -FAR), FAR)));
    if (bounds[0] === 0 && bounds[1] === FAR && step === 1) return inputs[0];
    return graph.node("Slice", [inputs[0], ...[...bounds, dim, step].map((size) => graph.vector([size]))]);
  }),

  rule(splitOp, (call) => {
    const { graph, inputs, outputs } = call;
    const sizes = graph.vector(call.sizes(({ sizes }) => sizes));
    return graph.nodeWith(outputs.length, "Split", [inputs[0], sizes], { axis: call.fixed(({ dim }) => dim) });
  }),

  rule(catOp, ({ graph, inputs, attrs }) => graph.node("Concat", inputs, { axis: attrs.dim })),

  rule(padOp, (call) => {
    const { graph, inputs } = call;
    const pads = graph.vector(call.sizes(({ before, after }) => [...before, ...after]));
    const element = call.fixed(({ element }) => element);
    return graph.node("Pad", [inputs[0], pads, graph.literal(inputs[0].dtype, [], [element])]);
  }),
];
