// Runs a model's graphs segment by segment. A plan is keyed by its segment's structure and inputs alone, so a new shape
// plans only the segments that see it, once for all twins, and a branch or a loop's body finds its plans again.

import type { Backend } from "../core/backend.js";
import { type Counted, releaseAll } from "../core/counted.js";
import { foldingConstants } from "../core/mode.js";
import type { Inputs, Node } from "../core/op.js";
import { Value } from "../core/value.js";
import { HoistCache } from "../graph/hoisted.js";
import { BoundPlan } from "../graph/plan.js";
import { PlanCache } from "../graph/plan-cache.js";
import { HostRead, keyOf, PurePlan } from "../graph/pure-plan.js";
import type { PlanCall } from "../graph/summary.js";
import { contiguous } from "../ops/copy.js";
import { isKnown, MOST_KNOWN_ELEMENTS } from "../ops/transfer.js";
import type { Item, Pausing, Planner } from "./operator.js";
import { fetched, mustPause, pauseTime } from "./pacing.js";
import { Partition } from "./partition.js";
import { clear, evaluate, execute, type GraphProgram, gather } from "./program.js";
import type { LatestPlan, Segment } from "./segment.js";

/** What a model's plans may hold beyond those that its segments ran last. */
export const MOST_PLAN_BYTES = 16 * 2 ** 20;

/** Measured: the JavaScript heap that a twin's weights and packed addresses take, for each plan. */
const HEAP_BYTES_PER_TWIN = 768;

/** A plan, and each twin that has used it. */
class SharedPlan {
  isCached = true;
  readonly #bound = new Map<Segment, BoundPlan>();
  #bytes = 0;

  constructor(
    readonly pure: PurePlan,
    /** The segment that it was traced on, whose names its nodes have. */
    private readonly origin: Segment,
    private readonly plans: ModelPlans,
  ) {
    this.#charge(pure.bytes);
  }

  heldFor(segment: Segment): LatestPlan {
    const bound = this.#boundTo(segment).retain();
    const pure = this.pure.retain();
    const { hoisted } = this.plans;
    hoisted.pin(bound.hoisted);
    const release = (): void => {
      hoisted.unpin(bound.hoisted);
      releaseAll([bound, pure]);
    };
    return { pure, bound, release };
  }

  #boundTo(segment: Segment): BoundPlan {
    let bound = this.#bound.get(segment);
    if (!bound) {
      const placeOf = ({ place }: Node): string | undefined =>
        segment.instructions[this.origin.instructions.findIndex((each) => each.place === place)]?.place;
      bound = new BoundPlan(this.pure.plan, segment.weightStorages, placeOf, this.plans.hoisted);
      this.#bound.set(segment, bound);
      this.#charge(HEAP_BYTES_PER_TWIN);
    }
    return bound;
  }

  release(): void {
    this.isCached = false;
    releaseAll([...this.#bound.values(), this.pure]);
    this.#charge(-this.#bytes);
  }

  #charge(bytes: number): void {
    this.#bytes += bytes;
    this.plans.bytes += bytes;
  }
}

/** The segments that have one structure. */
interface Family {
  readonly id: number;
  latest: SharedPlan | undefined;
}

/** The plans of one model, for all of its graphs. */
export class ModelPlans {
  /** What the cached plans hold, but for hoisted results, which several may share. */
  bytes = 0;
  readonly hoisted = new HoistCache();
  readonly #cache = new PlanCache<SharedPlan>(() => this.bytes + this.hoisted.bytes > MOST_PLAN_BYTES);
  readonly #partitions = new Map<GraphProgram, Partition>();
  readonly #families = new Map<string, Family>();

  constructor(
    private readonly backend: Backend,
    private readonly main: GraphProgram,
  ) {}

  /** For one run of the model. `calls` gets the first call of each segment. */
  planner(calls: Map<Segment, PlanCall>): Planner {
    return { runSegment: (program, first, slots) => this.#run(program, first, slots, calls) };
  }

  dispose(): void {
    for (const partition of this.#partitions.values()) partition.clear();
    this.#cache.clear();
  }

  /** Returns the index of the next instruction to run: `first` again, if the segment had to change. */
  *#run(program: GraphProgram, first: number, slots: Item[], calls: Map<Segment, PlanCall>): Pausing<number> {
    const partition = this.#partitionOf(program);
    const segment = partition.segmentAt(first);
    if (partition.unplanned.has(first)) {
      yield* this.#runAlone(segment, slots, calls);
      return segment.end;
    }
    const inputs = gather(slots, segment.inputs);
    if (!inputs.every((input) => input instanceof Value)) {
      const others = new Set(segment.inputs.filter((slot) => !(slots[slot] instanceof Value)));
      const isBlocked = (slot: number): boolean => others.has(slot);
      partition.setApart(segment, first + segment.instructions.findIndex(({ inputs }) => inputs.some(isBlocked)));
      return first;
    }

    const held: Counted[] = [];
    try {
      for (const i of segment.guards) {
        if (inputs[i].numel > MOST_KNOWN_ELEMENTS || isKnown(inputs[i])) continue;
        inputs[i] = yield* fetched("ONNX", inputs[i]);
        held.push(inputs[i]);
      }
      // Another run may have changed the partition during a wait.
      if (partition.segments[first] !== segment) return first;
      const isNew = !segment.latest?.pure.accepts(inputs);
      if (isNew && !this.#select(partition, segment, inputs)) return first;

      const { pure, bound } = segment.latest as LatestPlan;
      const parameters = pure.parametersFor(inputs);
      held.push(pure.retain(), bound.retain());
      for (const parameter of parameters) held.push(parameter);
      // Planning may have used the slice up, and the first run also packs the weights.
      if (isNew && mustPause()) yield;
      if (bound.plan.nodes.length > 0) {
        const run = bound.start(parameters);
        try {
          while (!bound.advance(run, pauseTime())) yield;
        } finally {
          run.close();
        }
      }
      for (let i = 0; i < segment.outputs.length; i++) slots[segment.outputs[i]] = pure.result(i, bound, parameters);
      if (!calls.has(segment)) calls.set(segment, { ran: bound, parameters: parameters.map(({ storage }) => storage) });
    } finally {
      releaseAll(held);
    }
    clear(slots, segment.dead);
    return segment.end;
  }

  /** It may read anything on the host. Where that needs a wait, its inputs are fetched first. */
  *#runAlone(segment: Segment, slots: Item[], calls: Map<Segment, PlanCall>): Pausing<void> {
    const [instruction] = segment.instructions;
    const inputs = gather(slots, instruction.inputs);
    const computed = gather(slots, segment.inputs);
    for (const slot of segment.inputs) {
      const input = slots[slot];
      if (!(input instanceof Value) || this.backend.canRead(input)) continue;
      slots[slot] = yield* fetched("ONNX", input);
      input.release();
    }
    foldingConstants(() => execute(instruction, slots));
    // A summary has only tensors, so it leaves out a node of sequences, maps, strings or empty optionals.
    const outputs = gather(slots, segment.outputs);
    const isValue = (item: Item): item is Value => item instanceof Value;
    if (calls.has(segment) || outputs.length === 0 || !outputs.every(isValue)) return;
    if (!computed.every(isValue) || inputs.some((input) => input && !isValue(input))) return;
    const op = { name: instruction.opType, infer: () => outputs };
    const node = { op, inputs: inputs as Inputs, attrs: undefined, outputs, place: instruction.place };
    calls.set(segment, { ran: node, parameters: [...computed, ...outputs].map(({ storage }) => storage) });
  }

  #partitionOf(program: GraphProgram): Partition {
    let partition = this.#partitions.get(program);
    if (!partition) {
      partition = new Partition(program);
      this.#partitions.set(program, partition);
    }
    return partition;
  }

  /** Makes the plan for these inputs the segment's latest. False if the trace changed the partition instead. */
  #select(partition: Partition, segment: Segment, inputs: readonly Value[]): boolean {
    const family = this.#familyOf(segment);
    // A twin has most often just found the plan, and then no key is built.
    if (family.latest?.isCached && family.latest.pure.accepts(inputs)) this.#cache.touch(family.latest);
    else {
      const key = `${family.id} ${inputs.map(keyOf)}`;
      family.latest = this.#cache.find(key) ?? this.#trace(partition, segment, inputs, key);
    }
    const shared = family.latest;
    if (!shared) return false;
    const before = segment.latest;
    segment.latest = shared.heldFor(segment);
    before?.release();
    return true;
  }

  #familyOf(segment: Segment): Family {
    const { structure } = segment;
    if (!this.#families.has(structure)) this.#families.set(structure, { id: this.#families.size, latest: undefined });
    return this.#families.get(structure) as Family;
  }

  #trace(partition: Partition, segment: Segment, inputs: readonly Value[], key: string): SharedPlan | undefined {
    const { program, instructions, first } = segment;
    const operandSlots = [...segment.inputs, ...segment.weights];
    let index = 0;
    const body = (operands: readonly Value[]): Value[] => {
      // A copy of all the graph's slots would make a graph of many segments quadratic.
      const slots = new Map<number, Item>(operands.map((operand, i) => [operandSlots[i], operand]));
      const itemAt = (slot: number): Item => slots.get(slot) ?? program.initial[slot];
      for (; index < instructions.length; index++) {
        const instruction = instructions[index];
        const results = evaluate(instruction, instruction.inputs.map(itemAt));
        const { outputs } = instruction;
        for (let i = 0; i < outputs.length; i++) {
          slots.set(outputs[i], results[i]);
          if (!(results[i] instanceof Value) && segment.outputs.includes(outputs[i])) throw new HostRead(-1);
        }
      }
      return segment.outputs.map((slot) => {
        const output = slots.get(slot) as Value;
        // The model's results are row-major. Here that copy may join the kernel before it.
        return program === this.main && segment.results.has(slot) ? contiguous(output) : output;
      });
    };

    try {
      const pure = new PurePlan(this.backend, inputs, gather(program.initial, segment.weights) as Value[], body);
      partition.noteTrace(segment);
      return this.#cache.add(key, new SharedPlan(pure, segment, this));
    } catch (error) {
      if (!(error instanceof HostRead)) throw error;
      const { operand } = error;
      const canGuard = operand >= inputs.length || (operand >= 0 && inputs[operand].numel <= MOST_KNOWN_ELEMENTS);
      partition.setApart(segment, first + index, canGuard ? operandSlots[operand] : undefined);
      return undefined;
    }
  }
}
