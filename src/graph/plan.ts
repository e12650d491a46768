import type { Backend, Executable, PlaceOf, PlanBuffer, Run } from "../core/backend.js";
import { Counted, releaseAll } from "../core/counted.js";
import { mode } from "../core/mode.js";
import type { Node } from "../core/op.js";
import type { Storage } from "../core/storage.js";
import type { Value } from "../core/value.js";
import { type Boundary, buffersOf } from "./buffers.js";
import { mapValues, movedTo } from "./descriptors.js";
import { HoistCache, type HoistedNode } from "./hoisted.js";
import { keepLive } from "./liveness.js";
import { rewriteAll } from "./rewrites/index.js";

/** A trace, rewritten and compiled. It runs once it is bound to weights. */
export class Plan extends Counted {
  readonly nodes: readonly Node[];
  /** The nodes that read only weights and constants. Their results are further weights. */
  readonly hoisted: readonly Node[];
  readonly boundary: Boundary;
  readonly buffers: ReadonlyMap<Storage, PlanBuffer>;
  readonly executable: Executable;
  /** The constants that it reads, with a count on each. */
  readonly constants: readonly Storage[];

  constructor(backend: Backend, trace: readonly Node[], boundary: Boundary, rewrites = true) {
    super();
    const { nodes, hoisted } = rewrites
      ? rewriteAll(backend, keepLive(trace, boundary), boundary)
      : { nodes: trace, hoisted: [] };
    const derived = hoisted.flatMap(({ outputs }) => outputs.map(({ storage }) => storage));
    this.nodes = nodes;
    this.hoisted = hoisted;
    this.boundary = { ...boundary, weights: [...boundary.weights, ...derived] };
    this.buffers = buffersOf(nodes, this.boundary);

    const parameters = [...boundary.inputs, ...boundary.outputs];
    this.executable = backend.compile({ nodes, buffers: this.buffers, parameters, weights: this.boundary.weights });
    const constants = new Set<Storage>();
    for (const [storage, { role }] of this.buffers) if (role === "constant") constants.add(storage);
    for (const { inputs } of hoisted)
      for (const input of inputs) if (input?.storage.constant) constants.add(input.storage);
    this.constants = Array.from(constants, (storage) => storage.retain());
  }

  /** Where an input or an output is among a run's parameters. */
  parameterIndexOf({ role, number }: PlanBuffer): number {
    return role === "input" ? number : this.boundary.inputs.length + number;
  }

  protected free(): void {
    this.executable.release();
    releaseAll(this.constants);
  }
}

/** A plan with the weights of one of the layers that share it. */
export class BoundPlan extends Counted {
  readonly weights: Storage[];
  readonly hoisted: HoistedNode[] = [];

  /** The `weights` are constants, and must outlast it. `placeOf` says what this layer calls a node. */
  constructor(
    readonly plan: Plan,
    weights: readonly Storage[] = [],
    readonly placeOf: PlaceOf = ({ place }) => place,
    cache = new HoistCache(),
  ) {
    super();
    plan.retain();
    this.weights = [...weights];
    const actual = (value: Value): Value => {
      const buffer = plan.buffers.get(value.storage);
      return buffer?.role === "weight" ? movedTo(value, this.weights[buffer.number]) : value;
    };
    try {
      for (const node of plan.hoisted) {
        const hoisted = cache.compute({ ...node, inputs: mapValues(node.inputs, actual), place: placeOf(node) });
        this.hoisted.push(hoisted);
        for (const { storage } of hoisted.node.outputs) this.weights.push(storage);
      }
    } catch (error) {
      this.release();
      throw error;
    }
  }

  /** Runs on `parameters`, the inputs and then the outputs, without a pause. */
  run(parameters: readonly Value[]): void {
    const run = this.start(parameters);
    try {
      this.advance(run, Infinity);
    } finally {
      run.close();
    }
  }

  start(parameters: readonly Value[]): Run {
    return this.plan.executable.start(parameters, this.weights, this.placeOf);
  }

  /** Takes `run` on until `deadline`, and says whether it has ended. A profile takes all of it, node by node. */
  advance(run: Run, deadline: number): boolean {
    const { profiler } = mode;
    if (!profiler) return run.advance(this.plan.nodes.length, deadline);
    for (const [i, node] of this.plan.nodes.entries()) {
      profiler({ ...node, place: this.placeOf(node) }, () => run.advance(i + 1, Infinity));
    }
    return true;
  }

  protected free(): void {
    releaseAll(this.hoisted);
    this.plan.release();
  }
}
