// Has products and row lookups read their weights in the stored width: blocks are repacked once, here, and 16-bit floats
// are kept from being widened. A weight that several nodes read, as a tied embedding is, stays one.

import { isFloat, isHalf } from "../core/dtype.js";
import { locate } from "../core/errors.js";
import { framed } from "../core/frame.js";
import { isContiguous } from "../core/layout.js";
import { sameShape } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { scalar } from "../ops/copy.js";
import {
  type BlockFormat,
  type BlockwiseParts,
  blockCount,
  checkBlockSize,
  checkBlockwise,
  repackBlockwise,
} from "../ops/quantized/blockwise.js";
import type { StoredMatrix } from "../ops/stored/matrix.js";
import { toNumbers } from "../ops/transfer.js";
import { bitcast, reshape, transpose } from "../ops/view.js";
import { Attributes } from "./attributes.js";
import { makeAttribute } from "./format/build.js";
import type { GraphProto, NodeProto } from "./format/proto.js";
import { allNodes, subgraphsOf } from "./format/walk.js";
import { floatAttribute, GraphIndex, intAttribute, isStandard } from "./graph-index.js";
import { nBitsOf, type WeightReading } from "./operators/stored.js";
import { placeOf } from "./order.js";
import type { PassContext } from "./passes.js";
import { FOUR_BIT_DATA } from "./quantized/parameters.js";

/** A smaller matrix of 16-bit floats is widened: that costs little memory, and lets it be folded. */
const LEAST_KEPT_ELEMENTS = 4096;

/** How a node can read a stored matrix. */
interface Match {
  /** The inputs that the matrix takes the place of. */
  readonly parts: readonly string[];
  /** Equal for two nodes that can share one matrix. */
  readonly key: string;
  matrix(): StoredMatrix;
  /** For a product. */
  readonly bias?: string;
  readonly precise?: boolean;
  /** For a lookup: the dtype of its result. */
  readonly rowType?: Value["dtype"];
}

export function keepStoredWidths(graph: GraphProto, context: PassContext): boolean {
  const weights = new WeightFinder(graph, context);
  const stored = new Map<string, { name: string; form: Omit<WeightReading, "opType"> }>();
  const define = (wanted: string, value: Value): string => {
    const name = weights.index.freshName(wanted);
    context.define(name, value);
    return name;
  };

  const rewrite = (node: NodeProto): void => {
    const match = matchOf(node, weights);
    if (!match) return;
    const { parts, key, bias = "", precise, rowType } = match;
    let weight = stored.get(key);
    if (!weight) {
      const { data, ...form } = match.matrix();
      const name = define(`${parts[0]}_stored`, form.layout ? data : bitcast(data, "uint16"));
      weight = { name, form: { ...form, dtype: data.dtype } };
      stored.set(key, weight);
    }
    const reading: WeightReading = { ...weight.form, opType: node.opType, precise };
    node.attribute = [makeAttribute("reading", JSON.stringify(reading))];
    node.domain = "lanewise";
    node.opType = rowType ? "StoredGather" : "StoredMatMul";
    node.input = rowType
      ? [weight.name, node.input[1], define(`${weight.name}_type`, scalar(context.backend, rowType, 0))]
      : [node.input[0], weight.name, bias];
    for (const part of parts) weights.countRead(part);
  };

  for (const node of allNodes(graph.node)) {
    try {
      framed(() => rewrite(node));
    } catch (error) {
      throw locate(error, placeOf(node));
    }
  }
  return stored.size > 0;
}

/** Finds the main graph's constants behind reshapes and transposes, and lets go of each after its last read. */
class WeightFinder {
  readonly index: GraphIndex;
  readonly #readsLeft = new Map<string, number>();

  constructor(
    graph: GraphProto,
    private readonly context: PassContext,
  ) {
    this.index = new GraphIndex(graph);
    const nodes = [...allNodes(graph.node)];
    const results = [graph, ...nodes.flatMap(subgraphsOf)].flatMap(({ output }) => output.map(({ name }) => name));
    for (const name of [...nodes.flatMap(({ input }) => input), ...results]) {
      this.#readsLeft.set(name, (this.#readsLeft.get(name) ?? 0) + 1);
    }
  }

  find(name: string): Value | undefined {
    const view = this.#viewAt(name);
    if (!view) return this.context.constant(name);
    const [source, sizes] = view.input.map((input) => this.context.constant(input));
    if (!source || view.opType === "Identity") return source;
    if (view.opType === "Transpose") {
      const isSwap = source.rank === 2 && view.attribute.every(({ ints }) => `${ints}` === "1,0");
      return isSwap ? transpose(source, 0, 1) : undefined;
    }
    const shape = sizes && toNumbers("loadOnnx", sizes);
    return shape && !shape.includes(0) ? reshape(source, shape) : undefined;
  }

  countRead(name: string): void {
    const left = (this.#readsLeft.get(name) ?? 0) - 1;
    this.#readsLeft.set(name, left);
    if (left > 0) return;
    const view = this.#viewAt(name);
    if (view) this.countRead(view.input[0]);
    else this.context.forget(name);
  }

  #viewAt(name: string): NodeProto | undefined {
    return this.index.producer(name, "Identity", "Transpose", "Reshape");
  }
}

function matchOf(node: NodeProto, weights: WeightFinder): Match | undefined {
  const { opType, domain, input } = node;
  if (domain === "com.microsoft" && opType === "MatMulNBits") return nBitsProduct(node, weights);
  if (domain === "com.microsoft" && opType === "GatherBlockQuantized") return blockwiseLookup(node, weights);
  if (!isStandard(node)) return undefined;
  if (opType === "MatMul" && input.length === 2) return halves(input[1], weights, true);
  if (opType === "Gather" && input.length === 2 && intAttribute(node, "axis", 0) === 0) {
    const match = halves(input[0], weights, false);
    return match && { ...match, rowType: match.matrix().data.dtype };
  }
  if (opType !== "Gemm" || intAttribute(node, "transA", 0)) return undefined;
  const match = halves(input[1], weights, !intAttribute(node, "transB", 0));
  if (!match || ["alpha", "beta"].some((name) => floatAttribute(node, name, 1) !== 1)) return undefined;
  const isBias = !input[2] || sameShape(weights.find(input[2])?.shape ?? [], [match.matrix().rows]);
  return isBias ? { ...match, bias: input[2] } : undefined;
}

function halves(name: string, weights: WeightFinder, isTransposed: boolean): Match | undefined {
  const weight = weights.find(name);
  if (weight?.rank !== 2 || !isHalf(weight.dtype) || weight.numel < LEAST_KEPT_ELEMENTS) return undefined;
  const data = isTransposed ? transpose(weight, 0, 1) : weight;
  const [rows, depth] = data.shape;
  return {
    parts: [name],
    key: `${data.storage.serial} ${data} ${data.strides}`,
    matrix: () => ({ rows, depth, data }),
  };
}

/** The codes, the scales and any zero points, if they are all constants. */
function partsOf(names: readonly string[], weights: WeightFinder): BlockwiseParts | undefined {
  const [codes, scales, zeros] = names.map((name) => weights.find(name ?? ""));
  return codes && scales && (zeros || !names[2]) ? [codes, scales, zeros] : undefined;
}

function blocks(names: readonly string[], parts: BlockwiseParts, format: BlockFormat): Match {
  const { columns, depth, bits, blockSize } = format;
  const sources = parts.map((part) => part && `${part.storage.serial} ${isContiguous(part) || part.serial}`);
  return {
    parts: names.filter(Boolean),
    key: `${sources} ${[columns, depth, bits, blockSize]}`,
    matrix: () => repackBlockwise(parts, format),
  };
}

function nBitsProduct({ opType, input, attribute }: NodeProto, weights: WeightFinder): Match | undefined {
  const names = input.slice(1, 4);
  const parts = input[4] || input.length > 6 ? undefined : partsOf(names, weights);
  if (!parts) return undefined;
  const attributes = new Attributes(opType, attribute);
  const { precise, ...format } = nBitsOf(attributes);
  attributes.checkAllRead();
  checkBlockwise(opType, parts, format);
  return { ...blocks(names, parts, format), bias: input[5], precise };
}

/** Any other form, and one that is wrong, is left to the operator. */
function blockwiseLookup(node: NodeProto, weights: WeightFinder): Match | undefined {
  const names = [node.input[0], ...node.input.slice(2)];
  const parts = names.length <= 3 ? partsOf(names, weights) : undefined;
  const isByRows = intAttribute(node, "gather_axis", 0) === 0 && Math.abs(intAttribute(node, "quantize_axis", 1)) === 1;
  if (!parts || !isByRows || parts[0].rank !== 2 || parts[0].numel === 0) return undefined;
  const [codes, scales, zeros] = parts;
  const isUnpacked = intAttribute(node, FOUR_BIT_DATA, 0) === 1;
  const bits = intAttribute(node, "bits", 4);
  const blockSize = checkBlockSize(node.opType, intAttribute(node, "block_size", 128));
  const perByte = isUnpacked ? 1 : 8 / bits;
  const format = { columns: codes.shape[0], depth: codes.shape[1] * perByte, bits, blockSize, isUnpacked };
  const hasShape = (part: Value, each: number): boolean =>
    sameShape(part.shape, [format.columns, Math.ceil(blockCount(format) / each)]);
  const hasCodes = isUnpacked ? bits === 4 : codes.dtype === "uint8" && [2, 4, 8].includes(bits);
  const hasZeros = !zeros || (zeros.dtype === codes.dtype && hasShape(zeros, perByte));
  const fits = hasCodes && hasZeros && isFloat(scales.dtype) && hasShape(scales, 1);
  return fits ? { ...blocks(names, parts, format), rowType: scales.dtype } : undefined;
}
