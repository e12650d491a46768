import type { Backend, Executable } from "../core/backend.js";
import { mode } from "../core/mode.js";
import type { Node } from "../core/op.js";
import type { Storage } from "../core/storage.js";
import type { Value } from "../core/value.js";
import { flopsOf } from "./cost.js";
import { type Boundary, keepLive } from "./liveness.js";
import { planToDot, planToText } from "./print.js";
import { rewriteAll } from "./rewrites/index.js";

/** What a compiled function or a model runs, for one set of input shapes. */
export interface PlanSummary {
  /** The name of each op, in the order that they run. */
  readonly ops: readonly string[];
  /** The memory that all intermediate values share. */
  readonly arenaBytes: number;
  /** The most bytes of intermediate values that are needed at once: no arena could be smaller. */
  readonly liveBytes: number;
  /** One line for each node. */
  toString(): string;
  /** The graph in Graphviz's DOT language. */
  toDot(): string;
}

/** About a millisecond of work. */
const FLOPS_BETWEEN_PAUSES = 40e6;

/** A trace, rewritten and compiled. */
export class Plan {
  readonly #nodes: readonly Node[];
  readonly #executable: Executable;
  /** The nodes after which a run may pause. */
  readonly #pauses: number[] = [];

  constructor(
    backend: Backend,
    trace: readonly Node[],
    private readonly boundary: Boundary,
    rewrites = true,
  ) {
    const folded: Storage[] = [];
    try {
      this.#nodes = rewrites ? rewriteAll(backend, keepLive(trace, boundary), boundary, folded) : trace;
      this.#executable = backend.compile({ nodes: this.#nodes, parameters: [...boundary.inputs, ...boundary.outputs] });
    } finally {
      for (const storage of folded) storage.release();
    }
    let flops = 0;
    this.#nodes.forEach((node, index) => {
      flops += flopsOf(node);
      if (flops < FLOPS_BETWEEN_PAUSES && index < this.#nodes.length - 1) return;
      this.#pauses.push(index + 1);
      flops = 0;
    });
  }

  /** Runs on `bound`, the inputs and then the outputs, and yields wherever it can pause. */
  *run(bound: readonly Value[]): Generator<void, void> {
    const run = this.#executable.start(bound);
    try {
      const { profiler } = mode;
      if (profiler) for (const [index, node] of this.#nodes.entries()) profiler(node, () => run.advance(index + 1));
      else {
        for (const end of this.#pauses) {
          run.advance(end);
          yield;
        }
      }
    } finally {
      run.close();
    }
  }

  runNow(bound: readonly Value[]): void {
    for (const _pause of this.run(bound));
  }

  summary(): PlanSummary {
    const { arenaBytes, liveBytes } = this.#executable;
    return {
      ops: this.#nodes.map((node) => node.op.name),
      arenaBytes,
      liveBytes,
      toString: () => planToText(this.#nodes, this.boundary),
      toDot: () => planToDot(this.#nodes, this.boundary),
    };
  }

  /** A run that is paused goes on to its end. */
  dispose(): void {
    this.#executable.release();
  }
}
