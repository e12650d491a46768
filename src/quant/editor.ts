// What the three modes share: finding the layers of a float model, and writing nodes and initializers in their place.

import type { DType } from "../core/dtype.js";
import { describe, fail } from "../core/errors.js";
import type { HostElements } from "../core/host-array.js";
import type { Shape } from "../core/shape.js";
import { type AttributeContent, makeNode, makeTensor } from "../onnx/format/build.js";
import type { Model } from "../onnx/format/file.js";
import type { NodeProto, TensorProto } from "../onnx/format/proto.js";
import { byteLengthOf, DataType, hostTensorOf } from "../onnx/format/tensor-data.js";
import { floatAttribute, GraphIndex, intAttribute, isStandard } from "../onnx/graph-index.js";
import { orderGraph } from "../onnx/order.js";
import { type FloatTensor, transposed } from "./weights.js";

export interface QuantizerSettings {
  readonly perChannel: boolean;
  readonly blockSize: number;
  readonly exclude: ReadonlySet<string>;
}

/** A node with a constant float32 weight. */
export interface WeightedNode {
  readonly node: NodeProto;
  readonly input: string;
  readonly weightName: string;
  readonly weight: FloatTensor;
  /** The weight's dimension along which the outputs lie, or for a Gather the entries. */
  readonly axis: number;
}

/** The initializers that stand for a weight. */
export interface StoredWeight {
  readonly names: readonly string[];
  readonly error: number;
}

export interface RewrittenLayer {
  readonly name: string;
  readonly opType: string;
  readonly output: string;
  readonly floatBytes: number;
  readonly quantizedBytes: number;
  readonly weightError: number;
}

/** A smaller table, such as that of token types, saves nothing that counts. */
const LEAST_TABLE_ELEMENTS = 4096;

/** What `exclude` and the report call a node. */
export function labelOf({ name, output }: NodeProto): string {
  return name || output[0];
}

export class Editor {
  readonly layers: RewrittenLayer[] = [];
  /** The graph before any edit. */
  readonly index: GraphIndex;
  readonly opset: number;
  readonly #tensors = new Map<string, TensorProto>();
  readonly #made = new Map<string, unknown>();
  #nodes: NodeProto[] = [];

  constructor(
    readonly model: Model,
    readonly settings: QuantizerSettings,
  ) {
    const { graph, opsetImport } = model;
    this.index = new GraphIndex(graph);
    this.opset = opsetImport.find(isStandard)?.version ?? 0;
    for (const tensor of graph.initializer) this.#tensors.set(tensor.name, tensor);
    for (const { opType, output, attribute } of graph.node) {
      if (opType === "Constant" && attribute[0]?.t) this.#tensors.set(output[0], attribute[0].t);
    }
  }

  requireOpset(least: number): void {
    if (this.opset >= least) return;
    const advice = "export it again, or raise it with onnx.version_converter";
    fail("UNSUPPORTED", `quantizeOnnx: this mode needs opset ${least}, and the model has ${this.opset}; ${advice}`);
  }

  /** A float32 constant. Exporters reach a weight that two layers share through an Identity or a Transpose. */
  floats(name: string): FloatTensor | undefined {
    let isTransposed = false;
    let source = name;
    for (let node = this.#aliasOf(source); node; node = this.#aliasOf(source)) {
      if (node.opType === "Transpose" && node.attribute[0]?.ints[0] !== 0n) isTransposed = !isTransposed;
      source = node.input[0];
    }
    const tensor = this.#tensors.get(source);
    if (tensor?.dataType !== DataType.float32) return undefined;
    if (tensor.dims.length !== 2 && this.index.producer(name, "Transpose")) return undefined;
    const floats = hostTensorOf(tensor) as FloatTensor;
    return isTransposed ? (floats.shape.length === 2 ? transposed(floats) : undefined) : floats;
  }

  #aliasOf(name: string): NodeProto | undefined {
    return this.index.producer(name, "Identity", "Transpose");
  }

  /** `node` as a layer, if it is one of `opTypes` in a form that can be quantized, and is not excluded. */
  layerOf(node: NodeProto, ...opTypes: string[]): WeightedNode | undefined {
    const { opType } = node;
    if (!isStandard(node) || !opTypes.includes(opType) || this.settings.exclude.has(labelOf(node))) return undefined;
    const [input, weightName] = opType === "Gather" ? node.input.toReversed() : node.input;
    const weight = this.floats(weightName);
    if (!weight || weight.data.length === 0 || (opType !== "Conv" && weight.shape.length !== 2)) return undefined;
    if (opType === "Gather" && (intAttribute(node, "axis", 0) || weight.data.length < LEAST_TABLE_ELEMENTS)) return;
    if (intAttribute(node, "transA", 0) || ["alpha", "beta"].some((name) => floatAttribute(node, name, 1) !== 1))
      return;
    if (!Number.isFinite(sumOf(weight.data))) {
      fail(
        "ARGUMENT",
        `quantizeOnnx: the weight ${describe(weightName)} is not finite; exclude ${describe(labelOf(node))}`,
      );
    }
    const axis = opType === "MatMul" || (opType === "Gemm" && !intAttribute(node, "transB", 0)) ? 1 : 0;
    return { node, input, weightName, weight, axis };
  }

  /** Has `visit` write what takes the place of each node, with `keep` and `emit`. Then drops what nothing reads. */
  rewrite(visit: (node: NodeProto) => void): void {
    const { graph } = this.model;
    this.#nodes = [];
    for (const node of graph.node) visit(node);
    graph.node = this.#nodes;
    orderGraph(graph);
    const computed = new Set(graph.node.flatMap(({ output }) => output));
    graph.valueInfo = graph.valueInfo.filter(({ name }) => computed.has(name));
  }

  keep(node: NodeProto): void {
    this.#nodes.push(node);
  }

  /** Adds a node, and returns the name of its one output, which is made from `stem`. */
  emit(opType: string, inputs: readonly string[], stem: string, attributes?: Record<string, AttributeContent>): string {
    const output = this.index.freshName(stem);
    this.keep(makeNode(opType, inputs, [output], attributes));
    return output;
  }

  /** Adds an initializer, and returns its name. */
  store(stem: string, dtype: DType, shape: Shape, elements: HostElements): string {
    const tensor = makeTensor(this.index.freshName(stem), dtype, shape, elements);
    this.model.graph.initializer.push(tensor);
    this.#tensors.set(tensor.name, tensor);
    return tensor.name;
  }

  /** For what several layers may share: an input's codes, or a weight's. */
  once<Made>(key: readonly unknown[], make: () => Made): Made {
    const text = JSON.stringify(key);
    if (!this.#made.has(text)) this.#made.set(text, make());
    return this.#made.get(text) as Made;
  }

  record({ node, weight }: WeightedNode, { names, error }: StoredWeight): void {
    this.layers.push({
      name: labelOf(node),
      opType: node.opType,
      output: node.output[0],
      floatBytes: weight.data.byteLength,
      quantizedBytes: names.reduce((bytes, name) => bytes + byteLengthOf(this.#tensors.get(name) as TensorProto), 0),
      weightError: error,
    });
  }
}

function sumOf(floats: Float32Array): number {
  let sum = 0;
  for (let i = 0; i < floats.length; i++) sum += floats[i];
  return sum;
}
