import { copyOp } from "../../../ops/copy.js";
import { catOp, padOp, splitOp } from "../../../ops/join.js";
import { padFromInsideOp, rollOp, tileOp } from "../../../ops/rearrange.js";
import { expandOp, permuteOp, sliceOp } from "../../../ops/view.js";
import type { GraphWriter, Wire } from "../graph.js";
import { type RuleEntry, rule } from "../rule.js";
import { combine, isFixed, type Size, sameSize, sameSizes } from "../sizes.js";

/** Past the end of any dimension. */
const FAR = 2 ** 31 - 1;

const PAD_MODES = { reflect: "reflect", replicate: "edge", circular: "wrap" };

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

  rule(tileOp, (call) =>
    call.graph.node("Tile", [call.inputs[0], call.graph.vector(call.sizes(({ counts }) => counts))]),
  ),

  rule(rollOp, (call) => {
    const { graph, inputs } = call;
    const axis = call.fixed(({ dim }) => dim);
    const size = inputs[0].shape[axis];
    if (size === 0) return inputs[0];
    const places = graph.node("Sub", [graph.count(size), graph.vector([call.size(({ shift }) => shift)])]);
    return graph.node("Gather", [inputs[0], graph.node("Mod", [places, graph.vector([size])])], { axis });
  }),

  rule(padOp, (call) => {
    const { graph, inputs } = call;
    const pads = graph.vector(call.sizes(({ before, after }) => [...before, ...after]));
    const element = call.fixed(({ element }) => element);
    return graph.node("Pad", [inputs[0], pads, graph.literal(inputs[0].dtype, [], [element])]);
  }),

  rule(padFromInsideOp, (call) => {
    const { graph, inputs, outputs } = call;
    const mode = call.fixed(({ mode }) => mode);
    const [before, after] = [call.sizes(({ before }) => before), call.sizes(({ after }) => after)];
    const { shape } = inputs[0];
    const isPlain = [...before, ...after].every((count) => isFixed(count) && count >= 0);
    const reach = (dim: number): number => Math.max(before[dim] as number, after[dim] as number);
    if (
      isPlain &&
      shape.every((size, dim) => mode === "replicate" || !isFixed(size) || reach(dim) < Math.max(size, 1))
    ) {
      return graph.node("Pad", [inputs[0], graph.vector([...before, ...after])], { mode: PAD_MODES[mode] });
    }
    // By indices, since runtimes refuse to reflect past the far edge, and differ on padding that also crops.
    return shape.reduce((x: string, size, dim) => {
      if (before[dim] === 0 && after[dim] === 0) return x;
      const number = (of: Size): string => graph.scalar(of, "int64");
      const place = graph.node("Sub", [graph.count(outputs[0].shape[dim]), number(before[dim])]);
      const last = graph.node("Sub", [number(size), number(1)]);
      let source = graph.node("Mod", [place, number(size)]);
      if (mode === "replicate") source = graph.node("Clip", [place, number(0), last]);
      if (mode === "reflect") {
        const period = graph.node("Max", [graph.node("Add", [last, last]), number(1)]);
        const fromFarEdge = graph.node("Abs", [graph.node("Sub", [graph.node("Mod", [place, period]), last])]);
        source = graph.node("Sub", [last, fromFarEdge]);
      }
      return graph.node("Gather", [x, source], { axis: dim });
    }, inputs[0].name);
  }),
];
