import type { GraphProto, NodeProto } from "../format/proto.js";
import { allNodes } from "../format/walk.js";
import { CLASSICAL, TEXTUAL } from "../ml/index.js";
import type { Operator, OperatorTable } from "../operator.js";
import { ATTENTION } from "./attention.js";
import { ATTENTION_MICROSOFT } from "./attention-microsoft.js";
import { CONTROL } from "./control.js";
import { CREATION } from "./creation.js";
import { DETECTION } from "./detection.js";
import { ELEMENTWISE } from "./elementwise.js";
import { EXPERTS_MICROSOFT } from "./experts-microsoft.js";
import { EXTRAS_MICROSOFT } from "./extras-microsoft.js";
import { FUSED_MICROSOFT } from "./fused-microsoft.js";
import { INDEXING } from "./indexing.js";
import { LINEAR } from "./linear.js";
import { LOSSES } from "./losses.js";
import { NORMALIZATION } from "./normalization.js";
import { QUANTIZED } from "./quantized.js";
import { QUANTIZED_LAYERS } from "./quantized-layers.js";
import { QUANTIZED_MICROSOFT } from "./quantized-microsoft.js";
import { RECURRENT } from "./recurrent.js";
import { REDUCTION } from "./reduction.js";
import { RESIZE } from "./resize.js";
import { SAMPLING } from "./sampling.js";
import { SEQUENCE } from "./sequence.js";
import { SHAPE } from "./shape.js";
import { SIGNAL } from "./signal.js";
import { STORED } from "./stored.js";
import { WINDOWS } from "./windows.js";

/** The newest version of the standard operator set. */
export const MAX_OPSET = 27;

/** For nodes that a pass makes. */
const PRIVATE_DOMAIN = "lanewise";

/** By the title under which the docs list them. */
const FAMILIES: Readonly<Record<string, OperatorTable>> = {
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
  Recurrent: RECURRENT,
  Attention: { ...ATTENTION, ...ATTENTION_MICROSOFT },
  "Fused by onnxruntime": FUSED_MICROSOFT,
  "Quantized layers": QUANTIZED_LAYERS,
  Sampling: SAMPLING,
  Detection: DETECTION,
  "Mixtures of experts": EXPERTS_MICROSOFT,
  Signal: SIGNAL,
  Losses: LOSSES,
  "Written by exporters": EXTRAS_MICROSOFT,
  "Classical models": CLASSICAL,
  Text: TEXTUAL,
};

const OPERATORS = new Map(Object.values(FAMILIES).flatMap((family) => Object.entries(family)));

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
export function supportedOperators(): SupportedOperator[] {
  return Object.entries(FAMILIES).flatMap(([family, table]) =>
    Object.keys(table)
      .filter((name) => !name.startsWith(`${PRIVATE_DOMAIN}.`))
      .sort()
      .map((name) => ({ name, family })),
  );
}
