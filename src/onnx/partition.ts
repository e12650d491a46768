// One graph's segments. They are cut further, once and for all, where a trace meets what no plan can hold.

import { cutsOf, isLargeProduct } from "./cuts.js";
import type { GraphProgram } from "./program.js";
import { Segment } from "./segment.js";

/** A guard that has had this many values is likely a counter, and a light node runs sooner than it is planned. */
const MOST_GUARDED_TRACES = 32;

export class Partition {
  /** By the index of their first instruction. */
  readonly segments: (Segment | undefined)[] = [];
  /** The instructions that run alone, with no plan. */
  readonly unplanned = new Set<number>();
  readonly #cuts: Set<number>;
  readonly #results: ReadonlySet<number>;
  /** For an instruction that is a segment by itself, the slots that it reads on the host. */
  readonly #guarded = new Map<number, readonly number[]>();

  constructor(private readonly program: GraphProgram) {
    this.#cuts = cutsOf(program);
    this.#results = new Set(program.outputs);
  }

  segmentAt(first: number): Segment {
    let segment = this.segments[first];
    if (!segment) {
      let end = first + 1;
      while (!this.#cuts.has(end)) end++;
      segment = new Segment(this.program, first, end, this.#results, this.#guarded.get(first) ?? []);
      this.segments[first] = segment;
    }
    return segment;
  }

  /**
   * The instruction at `index` reads a value on the host, or takes or gives what is no tensor. It first becomes a
   * segment by itself. Then it gets a guard on `slot`, if that is what it reads, and otherwise no plan.
   */
  setApart(segment: Segment, index: number, slot?: number): void {
    if (segment.instructions.length > 1) this.#cuts.add(index).add(index + 1);
    else if (slot === undefined) this.unplanned.add(index);
    else this.#guarded.set(index, [...(this.#guarded.get(index) ?? []), slot]);
    this.#forget(segment);
  }

  /** A light segment whose guards have had too many values gets no more plans. */
  noteTrace(segment: Segment): void {
    if (segment.guards.length === 0 || isLargeProduct(segment.instructions[0])) return;
    if (++segment.traces >= MOST_GUARDED_TRACES) this.unplanned.add(segment.first);
  }

  clear(): void {
    for (const segment of this.segments) if (segment) this.#forget(segment);
  }

  #forget(segment: Segment): void {
    segment.latest?.release();
    segment.latest = undefined;
    this.segments[segment.first] = undefined;
  }
}
