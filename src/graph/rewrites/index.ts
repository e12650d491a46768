import type { Backend } from "../../core/backend.js";
import type { Node } from "../../core/op.js";
import type { Storage } from "../../core/storage.js";
import { Graph } from "../graph.js";
import type { Boundary } from "../liveness.js";
import { recognizeActivation } from "./activations.js";
import { recognizeAttention } from "./attention.js";
import { fuseChain } from "./chains.js";
import { readThroughCopies, reuseResults } from "./copies.js";
import { fuseEpilogue } from "./epilogues.js";
import { absorbAffine, recognizeNorm } from "./norms.js";

/** Larger patterns go first, before a smaller fusion takes a piece out of them. */
export function rewriteAll(
  backend: Backend,
  nodes: readonly Node[],
  boundary: Boundary,
  folded: Storage[],
): readonly Node[] {
  const passes = [
    [readThroughCopies, recognizeActivation, recognizeNorm, absorbAffine, recognizeAttention, reuseResults()],
    [fuseEpilogue],
    [fuseChain],
  ];
  return passes.reduce((current, pass) => new Graph(backend, current, boundary, folded).rewrite(pass), nodes);
}
