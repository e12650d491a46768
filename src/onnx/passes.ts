// Changes to a model's main graph at load: after its weights are read, and before anything is folded.

import type { Backend } from "../core/backend.js";
import { framed } from "../core/frame.js";
import { foldingConstants } from "../core/mode.js";
import type { Value } from "../core/value.js";
import type { GraphProto, TensorProto } from "./format/proto.js";
import { create } from "./format/schema.js";
import { DataType, holdsStrings } from "./format/tensor-data.js";
import type { Pausing } from "./operator.js";
import { orderGraph } from "./order.js";
import { mustPause } from "./pacing.js";
import { QUANTIZED_PASSES } from "./quantized/passes.js";
import type { Weights } from "./weights.js";

export interface PassContext {
  readonly backend: Backend;
  /** Lends the value of an initializer or of a Constant node's tensor. */
  constant(name: string): Value | undefined;
  /** Adds an initializer with a value that the pass computed. */
  define(name: string, value: Value): void;
  /** Lets go of a constant at once. Nothing may read it after the pass. */
  forget(name: string): void;
}

/**
 * Runs in a frame, edits the graph in place and says whether it did. The nodes are in order before it; after it they are
 * ordered again, and those that nothing reads are dropped. Nodes of its own making belong in the domain "lanewise".
 */
export type GraphPass = (graph: GraphProto, context: PassContext) => boolean;

const PASSES: readonly GraphPass[] = [...QUANTIZED_PASSES];

export function* runPasses(graph: GraphProto, weights: Weights): Pausing<void> {
  const tensors = new Map<string, TensorProto | undefined>(graph.initializer.map((tensor) => [tensor.name, tensor]));
  for (const { opType, output, attribute } of graph.node) {
    if (opType === "Constant") tensors.set(output[0], attribute[0]?.t);
  }
  const context: PassContext = {
    backend: weights.backend,
    constant(name) {
      const tensor = tensors.get(name);
      return tensor && !holdsStrings(tensor) ? weights.get(tensor) : undefined;
    },
    define(name, value) {
      const tensor = create("tensor", { name, dataType: DataType[value.dtype], dims: [...value.shape] });
      weights.set(tensor, value);
      tensors.set(name, tensor);
      graph.initializer.push(tensor);
    },
    forget(name) {
      const tensor = tensors.get(name);
      if (tensor) weights.forget(tensor);
    },
  };
  for (const pass of PASSES) {
    if (mustPause()) yield;
    if (framed(() => foldingConstants(() => pass(graph, context)))) orderGraph(graph);
  }
}
