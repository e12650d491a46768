// Layers that exporters spell out in many nodes, each put back as one at load. A plan fuses these too, however they are
// spelled, but it does so for every new shape, and in a transformer they are most of the nodes to trace and rewrite.

import { isFloat } from "../core/dtype.js";
import type { Value } from "../core/value.js";
import { isNear } from "../graph/rewrites/algebra.js";
import { GELU_TANH } from "../ops/activation.js";
import { type AttributeContent, makeNode } from "./format/build.js";
import type { GraphProto, NodeProto } from "./format/proto.js";
import { GraphIndex, intAttribute } from "./graph-index.js";
import type { PassContext } from "./passes.js";

/** An operator and its inputs, a scalar constant, or a name that stands for the same value wherever it occurs. */
type Pattern = readonly [opType: string, first: Pattern, second?: Pattern] | number | string;

type Bindings = Readonly<Record<string, string>>;

interface Spelling {
  readonly pattern: Pattern;
  /** Undefined if the values do not allow it after all. */
  nodeFor(
    names: Bindings,
    constant: (name: string) => Value | undefined,
  ): readonly [opType: string, inputs: string[], attributes?: Record<string, AttributeContent>] | undefined;
}

const deviation: Pattern = ["Sub", "x", ["ReduceMean", "x"]];
const standardized: Pattern = ["Div", deviation, ["Sqrt", ["Add", ["ReduceMean", ["Pow", deviation, 2]], "epsilon"]]];
const erfGate: Pattern = ["Add", ["Erf", ["Div", "x", Math.SQRT2]], 1];
const cubic: Pattern = ["Add", "x", ["Mul", ["Pow", "x", 3], GELU_TANH.cubic]];
const tanhGate: Pattern = ["Add", ["Tanh", ["Mul", cubic, GELU_TANH.scale]], 1];

const SPELLINGS: readonly Spelling[] = [
  {
    pattern: ["Add", ["Mul", standardized, "scale"], "bias"],
    nodeFor({ x, scale, bias, epsilon }, constant) {
      const float = scalarIn(constant(epsilon));
      const isAffine = [scale, bias].every((name) => constant(name)?.rank === 1);
      if (float === undefined || float < 0 || !isAffine) return undefined;
      return ["LayerNormalization", [x, scale, bias], { epsilon: { float } }];
    },
  },
  { pattern: ["Mul", ["Mul", "x", erfGate], 0.5], nodeFor: ({ x }) => ["Gelu", [x]] },
  { pattern: ["Mul", ["Mul", "x", 0.5], erfGate], nodeFor: ({ x }) => ["Gelu", [x]] },
  { pattern: ["Mul", ["Mul", "x", 0.5], tanhGate], nodeFor: ({ x }) => ["Gelu", [x], { approximate: "tanh" }] },
  {
    pattern: ["Add", ["MatMul", "x", "weight"], "bias"],
    nodeFor(names, constant) {
      const [weight, bias] = [constant(names.weight), constant(names.bias)];
      const fits = weight?.rank === 2 && bias?.rank === 1 && weight.shape[1] === bias.numel;
      return fits ? ["lanewise.Linear", [names.x, names.weight, names.bias]] : undefined;
    },
  },
];

/** In float64 the digits that exporters drop from their constants would show. */
function scalarIn(value: Value | undefined): number | undefined {
  return value?.rank === 0 && isFloat(value.dtype) && value.dtype !== "float64" ? Number(value.literal) : undefined;
}

class Matcher {
  readonly #index: GraphIndex;

  constructor(
    graph: GraphProto,
    private readonly context: PassContext,
  ) {
    this.#index = new GraphIndex(graph);
  }

  match(pattern: Pattern, name: string, bound: Bindings): Bindings | undefined {
    if (typeof pattern === "number") return isNear(scalarIn(this.context.constant(name)), pattern) ? bound : undefined;
    if (typeof pattern === "string")
      return (bound[pattern] ?? name) === name ? { ...bound, [pattern]: name } : undefined;
    const [opType, first, second] = pattern;
    const node = this.#index.producer(name, opType);
    if (!node || !this.#isPlain(node)) return undefined;
    const matchInputs = ([a = "", b = ""]: readonly string[]): Bindings | undefined => {
      const partly = this.match(first, a, bound);
      return partly && second !== undefined ? this.match(second, b, partly) : partly;
    };
    const commutes = opType === "Add" || opType === "Mul";
    return matchInputs(node.input) ?? (commutes ? matchInputs(node.input.toReversed()) : undefined);
  }

  /** A mean is over the last axis, and a product is not needed apart from its bias. */
  #isPlain(node: NodeProto): boolean {
    if (node.opType !== "ReduceMean") {
      const isShared = node.opType === "MatMul" && !this.#index.soleReader(node.output[0], "Add");
      return node.attribute.length === 0 && node.input.length <= 2 && !isShared;
    }
    const axes =
      node.attribute.find(({ name }) => name === "axes")?.ints ?? this.context.constant(node.input[1])?.literal;
    return `${axes}` === "-1" && intAttribute(node, "keepdims", 1) === 1;
  }
}

export function joinSpellings(graph: GraphProto, context: PassContext): boolean {
  const matcher = new Matcher(graph, context);
  const joined = (node: NodeProto): NodeProto => {
    for (const { pattern, nodeFor } of SPELLINGS) {
      const names = node.output.length === 1 ? matcher.match(pattern, node.output[0], {}) : undefined;
      const found = names && nodeFor(names, context.constant);
      if (!found) continue;
      const [opType, domain = ""] = found[0].split(".").reverse();
      return makeNode(opType, found[1], node.output, found[2], { name: node.name, domain });
    }
    return node;
  };
  const before = graph.node;
  graph.node = before.map(joined);
  return graph.node.some((node, i) => node !== before[i]);
}
