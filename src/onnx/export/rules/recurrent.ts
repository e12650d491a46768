import { range } from "../../../core/shape.js";
import { recurrentOp } from "../../../ops/recurrent.js";
import type { NodeAttributes, Wire } from "../graph.js";
import { type RuleEntry, rule } from "../rule.js";

/** `gates` says where each of ONNX's gates is among PyTorch's. */
const KINDS: Record<string, { opType: string; gates: number[]; attributes?: NodeAttributes }> = {
  lstm: { opType: "LSTM", gates: [0, 3, 1, 2] },
  gru: { opType: "GRU", gates: [1, 0, 2], attributes: { linear_before_reset: 1 } },
  tanh: { opType: "RNN", gates: [0] },
  relu: { opType: "RNN", gates: [0], attributes: { activations: { strings: ["Relu"] } } },
};

export const RECURRENT: readonly RuleEntry[] = [
  rule(recurrentOp, ({ graph, inputs, outputs, attrs: { kind, reverse } }) => {
    const [x, inputWeight, hiddenWeight, inputBias, hiddenBias, lengths, ...initial] = inputs;
    const { opType, gates, attributes } = KINDS[kind];
    const size = hiddenWeight.shape[1] as number;
    const withDirection = (source: Wire | string): string => graph.node("Unsqueeze", [source, graph.vector([0])]);
    // The weights keep their keys and PyTorch's order; a runtime folds the reordering when it loads them.
    const rows = graph.vector(gates.flatMap((gate) => range(size).map((row) => gate * size + row)));
    const reordered = (weight: Wire): string => withDirection(graph.node("Gather", [weight, rows]));
    const bias = inputBias && graph.node("Concat", [inputBias, hiddenBias].map(reordered), { axis: 1 });
    const steps = lengths && graph.cast(lengths, lengths.dtype, "int32");

    const state = initial.map((part) => part && withDirection(part));
    const sources = [x, reordered(inputWeight), reordered(hiddenWeight), bias, steps, ...state];
    const settings = { ...attributes, hidden_size: size, direction: reverse ? "reverse" : "forward" };
    const [sequence, ...last] = graph
      .nodeWith(outputs.length, opType, sources, settings)
      .map((result, i) => graph.node("Squeeze", [result, graph.vector([i === 0 ? 1 : 0])]));
    if (!steps) return [sequence, ...last];
    // ONNX Runtime gives zeros as the last state of an item of no length.
    const isEmpty = graph.node("Equal", [
      graph.node("Unsqueeze", [steps, graph.vector([1])]),
      graph.scalar(0, "int32"),
    ]);
    return [sequence, ...last.map((part, i) => (initial[i] ? graph.node("Where", [isEmpty, initial[i], part]) : part))];
  }),
];
