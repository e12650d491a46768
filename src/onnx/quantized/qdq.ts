// A QDQ graph is a float graph with DequantizeLinear before each operator and QuantizeLinear after it. This pass has
// the operators work on the codes themselves. A pair that is then unread is dropped with the other dead nodes.

import type { Value } from "../../core/value.js";
import { fullRange, isByte } from "../../ops/quantized/convert.js";
import { fromHost, toNumbers } from "../../ops/transfer.js";
import { makeAttribute } from "../format/build.js";
import type { GraphProto, NodeProto } from "../format/proto.js";
import { floatAttribute, GraphIndex, intAttribute, isStandard } from "../graph-index.js";
import type { PassContext } from "../passes.js";
import { CODE_BOUNDS } from "./parameters.js";

/** A QuantizeLinear or DequantizeLinear node with 8-bit codes and constant, valid parameters. */
interface Conversion {
  readonly node: NodeProto;
  readonly dtype: Value["dtype"];
  readonly scales: readonly number[];
  readonly zeros: readonly number[];
  /** The names of its first input, scale and zero point. */
  readonly names: readonly string[];
}

/** The QuantizeLinear that takes a node's result, and the codes that the clamps on the way leave it. */
interface Ending extends Conversion {
  readonly bounds?: readonly number[];
}

/** They only move or choose elements of their first input, so they may as well do that with its codes. */
export const MOVERS = new Set(
  "MaxPool Reshape Flatten Transpose Squeeze Unsqueeze Slice Gather Expand Tile Identity DepthToSpace SpaceToDepth".split(
    " ",
  ),
);

export function fuseQdq(graph: GraphProto, context: PassContext): boolean {
  if (!graph.node.some(({ opType }) => opType === "DequantizeLinear")) return false;
  const fusion = new QdqFusion(new GraphIndex(graph), context);
  const replacements = new Map<NodeProto, NodeProto>();
  for (const node of graph.node.filter(isStandard)) {
    const [replaced, fused] = fusion.fuse(node) ?? [];
    if (replaced && fused && !replacements.has(replaced)) replacements.set(replaced, fused);
  }
  graph.node = graph.node.map((node) => replacements.get(node) ?? node);
  return replacements.size > 0;
}

/** The node that gives way, and the one that gives its output instead. */
type Replacement = readonly [NodeProto, NodeProto] | undefined;

class QdqFusion {
  constructor(
    private readonly index: GraphIndex,
    private readonly context: PassContext,
  ) {}

  fuse(node: NodeProto): Replacement {
    const x = this.#dequantized(node.input[0]);
    if (x?.scales.length !== 1 || node.output.slice(1).some(Boolean)) return undefined;
    const ending = this.#ending(node);
    const { opType } = node;
    if (opType === "Conv" || opType === "MatMul" || opType === "Gemm") return this.#product(node, x, ending);
    if (!ending) return undefined;

    const outputNames = ending.names.slice(1);
    const operands = node.input.map((name) => this.#dequantized(name));
    const arePerTensor = operands.every((each) => each?.scales.length === 1);
    const names = (): string[] => operands.flatMap((each) => (each ? this.#withZero(each) : []));
    if (MOVERS.has(opType) && !ending.bounds && sameParameters(x, ending)) {
      return [ending.node, { ...node, input: [x.names[0], ...node.input.slice(1)], output: ending.node.output }];
    }
    if (opType === "Concat" && arePerTensor) {
      if (ending.bounds || !operands.every((each) => each && sameParameters(each, ending))) {
        return replacing(node, ending, "com.microsoft", "QLinearConcat", [...outputNames, ...names()]);
      }
      const input = operands.map((each) => each?.names[0] ?? "");
      return [ending.node, { ...node, input, output: ending.node.output }];
    }
    if (arePerTensor && (opType === "Add" || opType === "AveragePool" || opType === "GlobalAveragePool")) {
      return replacing(node, ending, "com.microsoft", `QLinear${opType}`, [...names(), ...outputNames]);
    }
    const clamped = opType === "Relu" || opType === "Clip" ? this.#ending(x.node, node) : undefined;
    const bare = { ...node, attribute: [] };
    return clamped && replacing(bare, clamped, "lanewise", "Requantize", [...x.names, ...clamped.names.slice(1)]);
  }

  #product(node: NodeProto, x: Conversion, ending: Ending | undefined): Replacement {
    const weight = this.#dequantized(node.input[1]);
    const isGemm = node.opType === "Gemm";
    if (!weight || (isGemm && ["alpha", "beta"].some((name) => floatAttribute(node, name, 1) !== 1))) return undefined;
    const shape = this.#shapeOf(weight);
    const axis = node.opType === "Conv" || intAttribute(node, "transB", 0) ? 0 : (shape?.length ?? 0) - 1;
    if (weight.scales.length > 1) {
      const declared = intAttribute(weight.node, "axis", 1);
      if (!shape || shape.length < 2 || (declared < 0 ? declared + shape.length : declared) !== axis) return undefined;
    }
    const bias = node.input[2] ? this.#bias(node.input[2], x, weight, shape?.[axis]) : "";
    if (bias === undefined) return undefined;

    const [factors, output] = [[...x.names, ...weight.names], ending?.names.slice(1) ?? ["", ""]];
    if (!isGemm) return replacing(node, ending, "lanewise", `Quantized${node.opType}`, [...factors, ...output, bias]);
    const gemm = { ...node, attribute: node.attribute.filter(({ name }) => name !== "beta") };
    const fused = replacing(gemm, ending, "com.microsoft", "QGemm", [...factors, bias, ...output]);
    return ending ? fused : [node, fused[1]];
  }

  /**
   * The name of a constant bias, in the units of the integer sums. Quantizers let that of a dead channel fill an int32,
   * and it would overflow there, so such a bias is in floats.
   */
  #bias(name: string, x: Conversion, weight: Conversion, columns: number | undefined): string | undefined {
    const source = this.index.producer(name, "DequantizeLinear");
    const [stored, scale, zero] = (source?.input ?? [name]).map((input) => this.context.constant(input));
    if (stored?.rank !== 1 || stored.shape[0] !== columns) return undefined;
    const [numbers, scales = [1], zeros = [0]] = [stored, scale, zero].map(
      (each) => each && toNumbers("loadOnnx", each),
    );
    if (source && (!scale || (source.input[2] && !zero) || intAttribute(source, "block_size", 0))) return undefined;
    const at = (list: readonly number[], column: number): number => list[list.length > 1 ? column : 0];
    if (!numbers || !scales.every((each) => each > 0) || ![1, columns].includes(scales.length)) return undefined;
    const floats = numbers.map((number, column) => (number - at(zeros, column)) * at(scales, column));
    const sums = floats.map((each, column) => Math.round(each / Math.fround(x.scales[0] * at(weight.scales, column))));
    const [dtype, elements] = sums.every((sum) => Math.abs(sum) < 2 ** 30)
      ? (["int32", sums] as const)
      : (["float32", floats] as const);
    const defined = this.index.freshName(`${name}_${dtype}`);
    this.context.define(defined, fromHost(this.context.backend, dtype, [columns], elements));
    return defined;
  }

  /** Models from quantization-aware training hold float weights, and quantize them in the graph. */
  #shapeOf({ names: [codes] }: Conversion): readonly number[] | undefined {
    return this.context.constant(this.index.producer(codes, "QuantizeLinear")?.input[0] ?? codes)?.shape;
  }

  #dequantized(name: string | undefined): Conversion | undefined {
    const node = this.index.producer(name ?? "", "DequantizeLinear");
    const codes = node && this.context.constant(node.input[0]);
    const source = node && this.index.producer(node.input[0], "QuantizeLinear");
    return node && this.#conversion(node, codes?.dtype ?? (source && this.#conversion(source, "uint8")?.dtype));
  }

  /** Follows the output of `from` through clamps, the first of which may be given, to a QuantizeLinear. */
  #ending(from: NodeProto, firstClamp?: NodeProto): Ending | undefined {
    let [low, high] = [-Infinity, Infinity];
    let last = from;
    const clampAfter = ({ output }: NodeProto): NodeProto | undefined =>
      this.index.soleReader(output[0], "Relu", "Clip");
    for (let clamp = firstClamp ?? clampAfter(from); clamp; clamp = clampAfter(clamp)) {
      const [least, most] = this.#limitsOf(clamp);
      if (clamp.input[0] !== last.output[0] || !(least <= most)) return undefined;
      [low, high] = [low, high].map((bound) => Math.min(Math.max(bound, least), most));
      last = clamp;
    }
    const node = this.index.soleReader(last.output[0], "QuantizeLinear");
    const conversion = node?.input[0] === last.output[0] ? this.#conversion(node, "uint8") : undefined;
    if (conversion?.scales.length !== 1) return undefined;
    const ending = { ...conversion, names: this.#withZero(conversion) };
    const { least, most } = fullRange(ending.dtype);
    const codeOf = (x: number): number => roundToEven(Math.fround(x / ending.scales[0])) + ending.zeros[0];
    const bounds = [low, high].map((bound) => Math.min(Math.max(codeOf(bound), least), most));
    return bounds[0] === least && bounds[1] === most ? ending : { ...ending, bounds };
  }

  /** NaN for a limit that is not known at load. */
  #limitsOf(clamp: NodeProto): number[] {
    if (clamp.opType === "Relu") return [0, Infinity];
    return [-Infinity, Infinity].map((unbounded, side) => {
      if (!clamp.input[1 + side]) return floatAttribute(clamp, side ? "max" : "min", unbounded);
      const limit = this.context.constant(clamp.input[1 + side]);
      return limit?.numel === 1 ? toNumbers("loadOnnx", limit)[0] : NaN;
    });
  }

  /** Fused nodes need their zero points, from which they also learn their output's dtype. */
  #withZero({ names, dtype }: Conversion): readonly string[] {
    if (names[2]) return names;
    const zero = this.index.freshName("zero_point");
    this.context.define(zero, fromHost(this.context.backend, dtype, [], [0]));
    return [names[0], names[1], zero];
  }

  /** `implied` is the dtype of the codes if there is no zero point. Bad parameters are left for the node to refuse. */
  #conversion(node: NodeProto, implied: Value["dtype"] | undefined): Conversion | undefined {
    const names = [0, 1, 2].map((place) => node.input[place] ?? "");
    const [scale, zero] = names.slice(1).map((name) => this.context.constant(name));
    const dtype = names[2] ? zero?.dtype : implied;
    const isPlain = ["block_size", "output_dtype", "precision"].every((name) => !intAttribute(node, name, 0));
    if (!isPlain || !dtype || !isByte(dtype) || scale?.dtype !== "float32" || scale.rank > 1) return undefined;
    const scales = toNumbers("loadOnnx", scale);
    const zeros = zero ? toNumbers("loadOnnx", zero) : scales.map(() => 0);
    const isValid = zeros.length === scales.length && scales.every((each) => each > 0 && each < Infinity);
    return isValid ? { node, dtype, scales, zeros, names } : undefined;
  }
}

function sameParameters(a: Conversion, b: Conversion): boolean {
  return a.dtype === b.dtype && a.scales[0] === b.scales[0] && a.zeros[0] === b.zeros[0];
}

function roundToEven(x: number): number {
  const nearest = Math.round(x);
  return nearest - x === 0.5 && nearest % 2 !== 0 ? nearest - 1 : nearest;
}

/** `node` as another operator, which takes the place of its ending if it has one. */
function replacing(
  node: NodeProto,
  ending: Ending | undefined,
  domain: string,
  opType: string,
  input: string[],
): readonly [NodeProto, NodeProto] {
  const replaced = ending?.node ?? node;
  const attribute = [...node.attribute, ...(ending?.bounds ? [makeAttribute(CODE_BOUNDS, ending.bounds)] : [])];
  return [replaced, { ...node, domain, opType, input, attribute, output: replaced.output }];
}
