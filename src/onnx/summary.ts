// What `lanewise inspect` shows: a model described without reading its weights or running it.

import { LanewiseError } from "../core/errors.js";
import { numel } from "../core/shape.js";
import type { Source } from "../io/source.js";
import { type Model, withModelFile } from "./format/file.js";
import type { GraphProto, TensorProto, ValueInfoProto } from "./format/proto.js";
import { byteLengthOf, isLoadable } from "./format/tensor-data.js";
import { allNodes, allTensors } from "./format/walk.js";
import { inlineFunctions } from "./functions.js";
import { checkSupport } from "./load.js";
import { canonicalDomain, qualifiedName, unsupportedOperators } from "./operators/index.js";
import { declaredShape, inputsOf, typeName } from "./signature.js";

export interface ValueSummary {
  readonly name: string;
  /** ONNX's types too that Lanewise lacks, and what is not a tensor as `ValueInfo` spells it. */
  readonly dtype: string;
  readonly shape: readonly (number | string)[] | undefined;
}

/** What a node computes. Its dtype and shape are known only where the file declares them. */
export interface ComputedValue extends Partial<ValueSummary> {
  readonly name: string;
  readonly operator: string;
  readonly node: string;
}

export interface ModelSummary {
  readonly producer: string;
  readonly irVersion: number;
  /** Versions by domain. The standard one is "ai.onnx". */
  readonly opsets: Record<string, number>;
  readonly inputs: ValueSummary[];
  readonly outputs: ValueSummary[];
  /** Those of the main graph, in the file's order. A model can be cut at any of them. */
  readonly values: ComputedValue[];
  /** How many nodes use each operator, most used first. */
  readonly operators: Record<string, number>;
  readonly unsupported: string[];
  /** Why `loadOnnx` would refuse the model before it reads a weight. */
  readonly refusal: string | undefined;
  /** The elements and the bytes of all its tensors. */
  readonly parameters: number;
  readonly parameterBytes: number;
}

export function summarizeOnnx(who: string, source: Source): Promise<ModelSummary> {
  return withModelFile(who, source, {}, async (model) => {
    const tensors = allTensors(model).filter(isLoadable);
    const total = (measure: (tensor: TensorProto) => number) => tensors.reduce((sum, each) => sum + measure(each), 0);
    inlineFunctions(model);
    const counts = new Map<string, number>();
    for (const node of allNodes(model.graph.node)) {
      counts.set(qualifiedName(node), (counts.get(qualifiedName(node)) ?? 0) + 1);
    }
    return {
      producer: `${model.producerName} ${model.producerVersion}`.trim(),
      irVersion: model.irVersion,
      opsets: Object.fromEntries(
        model.opsetImport.map((set) => [canonicalDomain(set.domain) || "ai.onnx", set.version]),
      ),
      inputs: inputsOf(model.graph).map(summarizeValue),
      outputs: model.graph.output.map(summarizeValue),
      values: computedValues(model.graph),
      operators: Object.fromEntries([...counts].sort((a, b) => b[1] - a[1])),
      unsupported: unsupportedOperators(model.graph),
      refusal: refusalOf(model),
      parameters: total(({ dims }) => numel(dims)),
      parameterBytes: total(byteLengthOf),
    };
  });
}

function computedValues(graph: GraphProto): ComputedValue[] {
  const typed = [...graph.valueInfo, ...graph.output].filter(({ type }) => type);
  const declared = new Map(typed.map((info) => [info.name, summarizeValue(info)]));
  return graph.node.flatMap((node) =>
    node.output
      .filter((name) => name !== "")
      .map((name) => ({ name, ...declared.get(name), operator: qualifiedName(node), node: node.name })),
  );
}

function refusalOf(model: Model): string | undefined {
  try {
    checkSupport(model, "the model");
    return undefined;
  } catch (error) {
    if (error instanceof LanewiseError) return error.message;
    throw error;
  }
}

function summarizeValue(info: ValueInfoProto): ValueSummary {
  return { name: info.name, dtype: typeName(info.type), shape: declaredShape(info) };
}
