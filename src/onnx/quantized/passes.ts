import type { Value } from "../../core/value.js";
import { toNumbers } from "../../ops/transfer.js";
import { reshape } from "../../ops/view.js";
import { makeAttribute } from "../format/build.js";
import type { GraphProto, NodeProto } from "../format/proto.js";
import { DataType, isFourBit } from "../format/tensor-data.js";
import { allNodes, subgraphsOf } from "../format/walk.js";
import { GraphIndex, intAttribute } from "../graph-index.js";
import type { GraphPass, PassContext } from "../passes.js";
import { keepStoredWidths } from "../stored-weights.js";
import { FOUR_BIT_DATA } from "./parameters.js";
import { fuseQdq } from "./qdq.js";

/** 4-bit tensors load as 8-bit ones, after which their readers could not tell what they were. */
function declareFourBitTypes(graph: GraphProto): boolean {
  const nodes = [...allNodes(graph.node)];
  const types = new Map<string, number>();
  for (const { initializer } of [graph, ...nodes.flatMap(subgraphsOf)]) {
    for (const { name, dataType } of initializer) types.set(name, dataType);
  }
  for (const { opType, input, output, attribute } of nodes) {
    if (opType === "Constant") types.set(output[0], attribute[0]?.t?.dataType ?? 0);
    if (opType === "GatherBlockQuantized" && isFourBit(types.get(input[0]) ?? 0)) {
      attribute.push(makeAttribute(FOUR_BIT_DATA, 1));
    }
    const type = opType === "QuantizeLinear" ? (types.get(input[2]) ?? 0) : 0;
    if (!isFourBit(type) || attribute.some(({ name, i }) => name === "output_dtype" && i)) continue;
    attribute.push(makeAttribute("output_dtype", type));
  }
  return false;
}

/** Dynamic quantization leaves `float(product(x, w)) * (xScale * wScale) + bias`, all of which the product's kernel does. */
function fuseScaledProducts(graph: GraphProto, context: PassContext): boolean {
  if (!graph.node.some(({ opType }) => opType === "DynamicQuantizeLinear")) return false;
  const index = new GraphIndex(graph);
  const replacements = new Map(graph.node.flatMap((node) => scaledProduct(node, index, context)));
  graph.node = graph.node.map((node) => replacements.get(node) ?? node);
  return replacements.size > 0;
}

function otherInput({ input }: NodeProto, name: string): string {
  return input[0] === name ? input[1] : input[0];
}

/** If the pattern ends at some node, that node and the one to take its place. */
function scaledProduct(node: NodeProto, index: GraphIndex, context: PassContext): [NodeProto, NodeProto][] {
  if (index.producer(node.output[0], "MatMulInteger", "ConvInteger") !== node) return [];
  const [x, weight, xZero = "", weightZero = ""] = node.input;
  const [, xScale, dynamicZero] = index.producer(x, "DynamicQuantizeLinear")?.output ?? [];
  const cast = index.soleReader(node.output[0], "Cast");
  if (!xScale || xZero !== dynamicZero || !cast || intAttribute(cast, "to", 0) !== DataType.float32) return [];
  const scaling = index.soleReader(cast.output[0], "Mul");
  const scales = scaling && index.producer(otherInput(scaling, cast.output[0]), "Mul");
  const shape = context.constant(weight)?.shape;
  if (!scaling || !scales?.input.includes(xScale) || !shape || shape.length < 2) return [];

  const isConv = node.opType === "ConvInteger";
  const [columns, trailing] = isConv ? [shape[0], shape.length - 2] : [shape[shape.length - 1], 0];
  /** The name of a constant as a list, if it broadcasts along the columns and adds no dimension to the product. */
  const asList = (name: string, sizes: readonly number[]): string | undefined => {
    const value = floatsOf(name, index, context);
    if (!value || !sizes.includes(value.numel) || value.rank > (isConv ? shape.length : 1)) return undefined;
    if (value.numel > 1 && value.shape.at(-1 - trailing) !== columns) return undefined;
    const list = index.freshName(`${name}_list`);
    context.define(list, reshape(value, [value.numel]));
    return list;
  };
  const weightScale = asList(otherInput(scales, xScale), [1, columns]);
  if (!weightScale) return [];
  const sum = index.soleReader(scaling.output[0], "Add");
  const bias = sum && asList(otherInput(sum, scaling.output[0]), [columns]);
  const last = sum && bias ? sum : scaling;
  const input = [x, xScale, xZero, weight, weightScale, weightZero, "", "", bias ?? ""];
  const opType = isConv ? "QuantizedConv" : "QuantizedMatMul";
  return [[last, { ...node, domain: "lanewise", opType, input, output: last.output }]];
}

/** A float32 constant, which may be seen through a Reshape, as the bias of a ConvInteger is. */
function floatsOf(name: string, index: GraphIndex, context: PassContext): Value | undefined {
  const [source, sizes] = (index.producer(name, "Reshape")?.input ?? [name]).map((input) => context.constant(input));
  if (source?.dtype !== "float32") return undefined;
  if (!index.producer(name, "Reshape")) return source;
  const shape = sizes && toNumbers("loadOnnx", sizes);
  return shape && !shape.includes(0) ? reshape(source, shape) : undefined;
}

export const QUANTIZED_PASSES: readonly GraphPass[] = [
  declareFourBitTypes,
  fuseScaledProducts,
  fuseQdq,
  keepStoredWidths,
];
