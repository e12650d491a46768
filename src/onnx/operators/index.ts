import { fail } from "../../core/errors.js";
import type { GraphProto, NodeProto } from "../format/proto.js";
import { allNodes } from "../format/walk.js";
import type { Operator, OperatorFamilies } from "../operator.js";
import { CONTROL } from "./control.js";
import { CREATION } from "./creation.js";
import { ELEMENTWISE } from "./elementwise.js";
import { INDEXING } from "./indexing.js";
import { LINEAR } from "./linear.js";
import { NORMALIZATION } from "./normalization.js";
import { QUANTIZED } from "./quantized.js";
import { QUANTIZED_MICROSOFT } from "./quantized-microsoft.js";
import { REDUCTION } from "./reduction.js";
import { RESIZE } from "./resize.js";
import { SEQUENCE } from "./sequence.js";
import { SHAPE } from "./shape.js";
import { STORED } from "./stored.js";
import { WINDOWS } from "./windows.js";

/** The newest version of the standard operator set. */
export const MAX_OPSET = 27;

/** For nodes that a pass makes. */
const PRIVATE_DOMAIN = "lanewise";

const FAMILIES: OperatorFamilies = {
  Elementwise: ELEMENTWISE,
  "Creation and random": CREATION,
  Shape: SHAPE,
  Indexing: INDEXING,
  Reduction: REDUCTION,
  "Linear algebra": LINEAR,
  "Convolution and pooling": WINDOWS,
  Normalization: NORMALIZATION,
  Resizing: RESIZE,
  Quantized: { ...QUANTIZED, ...QUANTIZED_MICROSOFT, ...STORED },
  "Control flow": CONTROL,
  "Sequences and optionals": SEQUENCE,
};

/** Bundlers make a file of each, which are fetched in turn until they cover a model's operators. */
const ON_DEMAND = [() => import("./layers.js"), () => import("./rare.js"), () => import("../ml/index.js")];

function entriesOf(families: OperatorFamilies): [string, Operator][] {
  return Object.values(families).flatMap((family) => Object.entries(family));
}

const OPERATORS = new Map(entriesOf(FAMILIES));

/** Makes `operatorFor` know all of the graph's operators that are supported. */
export async function loadOperators(graph: GraphProto): Promise<void> {
  const isClassical = graph.node.some(({ domain }) => domain === "ai.onnx.ml");
  for (const load of isClassical ? ON_DEMAND.toReversed() : ON_DEMAND) {
    const missing = unsupportedOperators(graph);
    if (missing.length === 0) return;
    const { FAMILIES: more } = await load().catch((error) =>
      fail(
        "IO",
        `ONNX: the script with the rarer operators did not load, and the model has ${missing.join(", ")}`,
        error,
      ),
    );
    for (const [name, operator] of entriesOf(more)) OPERATORS.set(name, operator);
  }
}

/** "" for the standard domain, which has two names. */
export function canonicalDomain(domain: string): string {
  return domain === "ai.onnx" ? "" : domain;
}

export function qualifiedName({ domain, opType }: NodeProto): string {
  return canonicalDomain(domain) ? `${domain}.${opType}` : opType;
}

export function operatorFor(node: NodeProto): Operator | undefined {
  return OPERATORS.get(qualifiedName(node));
}

/** Each once, in order of name. */
export function unsupportedOperators(graph: GraphProto): string[] {
  const nodes = [...allNodes(graph.node)].filter((node) => !operatorFor(node));
  return [...new Set(nodes.map(qualifiedName))].sort();
}

export interface SupportedOperator {
  /** With its domain in front, unless it is a standard one. */
  readonly name: string;
  readonly family: string;
}

/** In the order of the families, then by name. */
export async function supportedOperators(): Promise<SupportedOperator[]> {
  const modules = [{ FAMILIES }, ...(await Promise.all(ON_DEMAND.map((load) => load())))];
  return modules
    .flatMap((module) => Object.entries(module.FAMILIES))
    .flatMap(([family, table]) =>
      Object.keys(table)
        .filter((name) => !name.startsWith(`${PRIVATE_DOMAIN}.`))
        .sort()
        .map((name) => ({ name, family })),
    );
}
