import { channelNormOp, normalizeByOp } from "../../../ops/channel-norm.js";
import { matmulOp } from "../../../ops/matmul.js";
import { layerNormOp } from "../../../ops/norm.js";
import { logSoftmaxOp, softmaxOp } from "../../../ops/softmax.js";
import type { GraphWriter, Wire } from "../graph.js";
import { type RuleEntry, rule } from "../rule.js";
import { combine, countOf, isFixed, type Size } from "../sizes.js";

/** Runtimes pack, and quantizers round, only a weight that is an initializer itself, so a view of one is stored anew. */
export function asWeight(graph: GraphWriter, wire: Wire): string {
  const { name, constant } = wire;
  return constant && constant.label !== name ? graph.store(constant.value, constant.label) : name;
}

/** For a parameter that ONNX requires and the layer lacks. */
function filled(graph: GraphWriter, { dtype }: Wire, shape: readonly Size[], element: number): string {
  if (!shape.every(isFixed)) return graph.node("Expand", [graph.scalar(element, dtype), graph.vector(shape)]);
  return graph.literal(dtype, shape, Array(countOf(shape) as number).fill(element));
}

/** ONNX wants the parameters in the dtype of the input. */
function matching(graph: GraphWriter, x: Wire, parameter: Wire | undefined): string | undefined {
  return parameter && graph.cast(parameter, parameter.dtype, x.dtype);
}

function softmax(op: typeof softmaxOp, opType: string): RuleEntry {
  return rule(op, ({ graph, inputs: [x], attrs }) => {
    const row = graph.reshape(x, x.shape.length === 0 ? [1] : x.shape);
    const name = graph.node(opType, [row], { axis: attrs.dim });
    return graph.reshape({ name, dtype: x.dtype, shape: row.shape }, x.shape);
  });
}

export const LAYERS: readonly RuleEntry[] = [
  rule(matmulOp, ({ graph, inputs: [a, b, , bias] }) => {
    if (a.shape.length === 2 && b.shape.length === 2 && (bias || b.transposed) && a.dtype === "float32") {
      return graph.node("Gemm", [a, asWeight(graph, b.transposed ?? b), bias], { transB: b.transposed && 1 });
    }
    const product = graph.node("MatMul", [a, asWeight(graph, b)]);
    return bias ? graph.node("Add", [product, bias]) : product;
  }),

  softmax(softmaxOp, "Softmax"),
  softmax(logSoftmaxOp, "LogSoftmax"),

  rule(layerNormOp, ({ graph, inputs: [x, weight, bias], attrs: { dims, eps } }) => {
    const scale = matching(graph, x, weight) ?? filled(graph, x, x.shape.slice(-dims), 1);
    return graph.node("LayerNormalization", [x, scale, matching(graph, x, bias)], {
      axis: -dims,
      epsilon: { float: eps },
    });
  }),

  rule(normalizeByOp, ({ graph, inputs: [x, center, variance, weight, bias], attrs: { eps } }) => {
    const scale = matching(graph, x, weight) ?? filled(graph, x, center.shape, 1);
    const shift = matching(graph, x, bias) ?? filled(graph, x, center.shape, 0);
    const moments = [center, variance].map((moment) => matching(graph, x, moment));
    return graph.node("BatchNormalization", [x, scale, shift, ...moments], { epsilon: { float: eps } });
  }),

  // Opset 20's GroupNormalization has a scale for each group, not each channel, and is deprecated.
  rule(channelNormOp, ({ graph, inputs: [x, weight, bias], attrs: { groups, acrossBatch, eps } }) => {
    const [batch, channels, ...places] = x.shape;
    const dims = acrossBatch ? [0, 2] : [2];
    const grouped = graph.reshape(x, [batch, groups, combine([countOf(x.shape.slice(1))], (count) => count / groups)]);
    const average = (of: Wire | string): string => graph.node("ReduceMean", [of, graph.vector(dims)]);
    const deviations = graph.node("Sub", [grouped, average(grouped)]);
    const variance = average(graph.node("Mul", [deviations, deviations]));
    const moments = [average(grouped), variance].map((moment) => graph.node("Flatten", [moment], { axis: 1 }));

    const normalize = (of: Wire, scale?: Wire, shift?: Wire): string => {
      const parameters = [scale, shift].map((each, i) => matching(graph, x, each) ?? filled(graph, x, [groups], 1 - i));
      return graph.node("InstanceNormalization", [of, ...parameters], { epsilon: { float: eps } });
    };
    if (!acrossBatch && groups === channels && places.length > 0) return [normalize(x, weight, bias), ...moments];
    const deviation = (): string => graph.node("Sqrt", [graph.node("Add", [variance, graph.scalar(eps, x.dtype)])]);
    const normalized = acrossBatch ? graph.node("Div", [deviations, deviation()]) : normalize(grouped);
    let y = graph.reshape({ name: normalized, dtype: x.dtype, shape: grouped.shape }, x.shape).name;
    for (const [opType, parameter] of [
      ["Mul", weight],
      ["Add", bias],
    ] as const) {
      if (!parameter) continue;
      y = graph.node(opType, [y, matching(graph, x, graph.reshape(parameter, [channels, ...places.map(() => 1)]))]);
    }
    return [y, ...moments];
  }),
];
