// What `lanewise inspect` shows: a model described without reading its weights or running it.

import { numel } from "../core/shape.js";
import type { Source } from "../io/source.js";
import { withModelFile } from "./format/file.js";
import type { TensorProto, ValueInfoProto } from "./format/proto.js";
import { byteLengthOf, dataTypeName, isLoadable } from "./format/tensor-data.js";
import { allNodes, allTensors } from "./format/walk.js";
import { inlineFunctions } from "./functions.js";
import { canonicalDomain, qualifiedName, unsupportedOperators } from "./operators/index.js";
import { declaredShape, inputsOf } from "./signature.js";

export interface ValueSummary {
  readonly name: string;
  /** ONNX's types too that Lanewise lacks, and "other" for what is not a tensor. */
  readonly dtype: string;
  readonly shape: readonly (number | string)[] | undefined;
}

export interface ModelSummary {
  readonly producer: string;
  readonly irVersion: number;
  /** Versions by domain. The standard one is "ai.onnx". */
  readonly opsets: Record<string, number>;
  readonly inputs: ValueSummary[];
  readonly outputs: ValueSummary[];
  /** How many nodes use each operator, most used first. */
  readonly operators: Record<string, number>;
  readonly unsupported: string[];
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
      operators: Object.fromEntries([...counts].sort((a, b) => b[1] - a[1])),
      unsupported: unsupportedOperators(model.graph),
      parameters: total(({ dims }) => numel(dims)),
      parameterBytes: total(byteLengthOf),
    };
  });
}

function summarizeValue(info: ValueInfoProto): ValueSummary {
  const tensorType = info.type?.tensorType;
  return {
    name: info.name,
    dtype: tensorType ? dataTypeName(tensorType.elemType) : "other",
    shape: declaredShape(info),
  };
}
