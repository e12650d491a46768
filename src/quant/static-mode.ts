// Static int8, in the QDQ form: the float graph stays, with a QuantizeLinear and a DequantizeLinear on each value that
// is to be 8 bits. Activations are uint8, and weights symmetric int8.

import type { HostElements } from "../core/host-array.js";
import type { NodeProto } from "../onnx/format/proto.js";
import { floatAttribute, intAttribute, isStandard } from "../onnx/graph-index.js";
import { MOVERS } from "../onnx/quantized/qdq.js";
import { type Editor, labelOf, type WeightedNode } from "./editor.js";
import { keepOrQuantizeTable } from "./weight-modes.js";
import { coverRange, roundToInt8 } from "./weights.js";

const PRODUCTS = ["Conv", "MatMul", "Gemm"];
const CLAMPS = ["Relu", "Clip"];
const COMBINERS = ["Add", "Concat", "AveragePool", "GlobalAveragePool"];

/** Before this opset, DequantizeLinear has one scale for a whole tensor. */
const PER_CHANNEL_OPSET = 13;

/** A bias may take this much of an int32, which leaves the rest to the sums. */
const MOST_BIAS = 2 ** 29;

export interface StaticPlan {
  readonly products: ReadonlySet<NodeProto>;
  /** The values that are made in 8 bits, so that all their readers get them so. */
  readonly encoded: ReadonlySet<string>;
  /** For each value that is quantized, the one whose range it takes: itself, unless its elements were only moved. */
  readonly rangeSources: ReadonlyMap<string, string>;
}

export type Ranges = ReadonlyMap<string, readonly [low: number, high: number]>;

/** Moves each BatchNormalization that follows a Conv into its weight and bias, so that no floats are left between. */
export function foldBatchNorms(editor: Editor): void {
  const folded = new Set<NodeProto>();
  editor.rewrite((node) => {
    if (folded.has(node)) return;
    const norm = editor.index.soleReader(node.output[0], "BatchNormalization");
    const isPlain =
      norm?.input[0] === node.output[0] && norm.output.length === 1 && !intAttribute(norm, "training_mode", 0);
    const layer = isPlain ? editor.layerOf(node, "Conv") : undefined;
    const names = layer && norm ? [...norm.input.slice(1), ...node.input.slice(2).filter(Boolean)] : [];
    const lists = names.map((name) => editor.floats(name)?.data ?? new Float32Array());
    if (!layer || !norm || lists.length < 4 || lists.some((list) => list.length !== layer.weight.shape[0])) {
      editor.keep(node);
      return;
    }
    const [gain, shift, mean, variance, bias] = lists;
    const { shape, data } = layer.weight;
    const epsilon = floatAttribute(norm, "epsilon", 1e-5);
    const factors = gain.map((each, channel) => each / Math.sqrt(variance[channel] + epsilon));
    const run = data.length / shape[0];
    const weights = data.map((weight, i) => weight * factors[Math.floor(i / run)]);
    const biases = factors.map((factor, channel) => ((bias?.[channel] ?? 0) - mean[channel]) * factor + shift[channel]);
    const weight = editor.store(`${layer.weightName}_normalized`, "float32", shape, weights);
    const input = [layer.input, weight, editor.store(`${weight}_bias`, "float32", [shape[0]], biases)];
    editor.keep({ ...node, name: labelOf(node), input, output: norm.output });
    folded.add(norm);
  });
}

/** A value is made in 8 bits if its node can do that, and a product is going to read it, or what comes of it. */
export function planStatic(editor: Editor): StaticPlan {
  editor.requireOpset(10);
  const nodes = editor.model.graph.node;
  const products = new Set(nodes.filter((node) => editor.layerOf(node, ...PRODUCTS)));
  const operandsOf = (node: NodeProto): string[] => {
    if (!isStandard(node) || node.output.length !== 1 || editor.settings.exclude.has(labelOf(node))) return [];
    if (MOVERS.has(node.opType) || CLAMPS.includes(node.opType)) return [node.input[0]];
    return COMBINERS.includes(node.opType) ? node.input : [];
  };

  const possible = new Set<string>();
  for (const node of nodes) {
    const operands = operandsOf(node);
    if (products.has(node) || (operands.length > 0 && operands.every((name) => possible.has(name)))) {
      possible.add(node.output[0]);
    }
  }
  const wanted = new Set([...products].map(({ input }) => input[0]));
  for (const node of nodes.toReversed()) {
    if (wanted.has(node.output[0]) && possible.has(node.output[0]))
      for (const name of operandsOf(node)) wanted.add(name);
  }

  const encoded = new Set<string>();
  const rangeSources = new Map([...products].map(({ input }) => [input[0], input[0]]));
  for (const { opType, input, output } of nodes) {
    const [name] = output;
    if (!wanted.has(name) || !possible.has(name)) continue;
    // A clamp becomes part of the node before it, whose own range would waste codes.
    if (!MOVERS.has(opType) && editor.index.soleReader(name, ...CLAMPS) && !rangeSources.has(name)) continue;
    encoded.add(name);
    rangeSources.set(name, MOVERS.has(opType) ? (rangeSources.get(input[0]) ?? name) : name);
  }
  return { products, encoded, rangeSources };
}

export function quantizeStatically(editor: Editor, plan: StaticPlan, ranges: Ranges): void {
  const gridOf = (name: string): { scale: number; names: string[] } => {
    const source = plan.rangeSources.get(name) as string;
    return editor.once(["grid", source], () => {
      const { scale, zero } = coverRange(...(ranges.get(source) as [number, number]));
      const names = [
        editor.store(`${source}_scale`, "float32", [], [scale]),
        editor.store(`${source}_zero`, "uint8", [], [zero]),
      ];
      return { scale, names };
    });
  };
  const throughCodes = (name: string): string =>
    editor.once(["codes", name], () => {
      const { names } = gridOf(name);
      const codes = editor.emit("QuantizeLinear", [name, ...names], `${name}_codes`);
      return editor.emit("DequantizeLinear", [codes, ...names], `${name}_dequantized`);
    });

  editor.rewrite((node) => {
    const input = node.input.map((name) => (plan.encoded.has(name) ? throughCodes(name) : name));
    const layer = plan.products.has(node) ? editor.layerOf(node, ...PRODUCTS) : undefined;
    if (!layer) keepOrQuantizeTable(editor, { ...node, input });
    else
      editor.keep({
        ...node,
        input: [throughCodes(layer.input), ...parametersOf(editor, layer, gridOf(layer.input).scale)],
      });
  });
}

/** The names of a layer's weight and bias, dequantized. */
function parametersOf(editor: Editor, layer: WeightedNode, inputScale: number): string[] {
  const { node, weight, weightName, axis } = layer;
  const columns = weight.shape[axis];
  const perChannel = editor.settings.perChannel && editor.opset >= PER_CHANNEL_OPSET;
  const floats = node.input[2] ? editor.floats(node.input[2]) : undefined;
  const bias =
    floats?.shape.length === 1 && floats.shape[0] === columns && floats.data.every(Number.isFinite)
      ? floats.data
      : undefined;

  const dequantized = (stem: string, dtype: "int8" | "int32", codes: HostElements, scales: Float32Array) => {
    const [shape, along] = dtype === "int8" ? [weight.shape, axis] : [[columns], 0];
    const listed = perChannel ? [columns] : [];
    const names = [
      editor.store(`${stem}_codes`, dtype, shape, codes),
      editor.store(`${stem}_scale`, "float32", listed, scales),
      editor.store(`${stem}_zero`, dtype, listed, new Int8Array(scales.length)),
    ];
    return {
      names,
      output: editor.emit("DequantizeLinear", names, `${stem}_dequantized`, perChannel ? { axis: along } : {}),
    };
  };
  const roundWeight = () => {
    const sizes = bias?.map(Math.abs);
    const largest = sizes?.reduce((a, b) => Math.max(a, b)) ?? 0;
    const leastScale = (channel: number): number =>
      (perChannel ? (sizes?.[channel] ?? 0) : largest) / inputScale / MOST_BIAS;
    const { codes, scales, error } = roundToInt8(weight, perChannel ? axis : undefined, leastScale);
    return { ...dequantized(weightName, "int8", codes, scales), scales, error };
  };
  // A bias can widen the weight's scales, so only layers without one share a weight's codes.
  const stored = bias ? roundWeight() : editor.once(["static", weightName, axis], roundWeight);
  editor.record(layer, stored);
  if (!bias) return [stored.output, ...node.input.slice(2)];
  const units = stored.scales.map((scale) => scale * inputScale);
  const sums = Int32Array.from(bias, (each, channel) => Math.round(each / units[perChannel ? channel : 0]));
  return [stored.output, dequantized(node.input[2], "int32", sums, units).output];
}
