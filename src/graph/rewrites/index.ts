import type { Backend } from "../../core/backend.js";
import type { Node } from "../../core/op.js";
import type { Boundary } from "../buffers.js";
import { Graph } from "../graph.js";
import { recognizeActivation } from "./activations.js";
import { recognizeAttention } from "./attention.js";
import { fuseChain } from "./chains.js";
import { fuseCodeSum } from "./code-sums.js";
import { readThroughCopies, reuseResults, writeThroughCopies } from "./copies.js";
import { fuseEpilogue, fusePlanarCopy } from "./epilogues.js";
import { absorbAffine, recognizeNorm } from "./norms.js";

/** Larger patterns go first, before a smaller fusion takes a piece out of them. */
export function rewriteAll(
  backend: Backend,
  nodes: readonly Node[],
  boundary: Boundary,
): { nodes: readonly Node[]; hoisted: readonly Node[] } {
  const passes = [
    [readThroughCopies, recognizeActivation, recognizeNorm, absorbAffine, recognizeAttention, reuseResults()],
    [fuseEpilogue, fuseCodeSum, fusePlanarCopy, writeThroughCopies, fuseChain],
  ];
  const weights = new Set(boundary.weights);
  const hoisted: Node[] = [];
  for (const pass of passes) {
    const graph = new Graph(backend, nodes, boundary, weights);
    nodes = graph.rewrite(pass);
    hoisted.push(...graph.hoisted);
  }
  return { nodes, hoisted };
}
