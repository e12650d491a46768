import type { Program } from "../core/backend.js";
import type { Counted } from "../core/counted.js";
import { ITEM_SIZE } from "../core/dtype.js";
import { locate } from "../core/errors.js";
import { sameLayout } from "../core/layout.js";
import type { Node } from "../core/op.js";
import type { Storage } from "../core/storage.js";
import type { Value } from "../core/value.js";
import type { Lifetime } from "./arena.js";
import { ArenaGuards } from "./arena-guards.js";
import type { Machine } from "./machine.js";
import type { Prepared, PreparedCache } from "./prepared.js";
import type { Pointer, Region } from "./step-code.js";
import { type Preparation, Steps, type StepTarget } from "./steps.js";

/** A region of the arena. */
export type ArenaRegion = Region & Lifetime;

/** Rounded to a cache line. The pool's readable bytes after the arena serve for its last region. */
function arenaBytesFor(bytes: number): number {
  return Math.ceil(bytes / 64) * 64;
}

/** The steps of a whole program, with the live range of every region that they use. */
export class PlannedSteps extends Steps {
  /** In order of first use. */
  readonly arenaRegions: ArenaRegion[] = [];
  readonly parameterRegions: Region[];
  readonly preparations: Prepared[] = [];
  /** The counts that the plan holds on what its steps point at. */
  readonly held: Counted[] = [];
  /** Where each node's steps and host calls begin, and then where the last node's end. */
  readonly firstWords: number[] = [0];
  readonly firstCalls: number[] = [0];

  readonly #regions = new Map<Storage, Region>();
  readonly #written = new Set<Storage>();
  readonly #lastUses = new Map<Storage, number>();
  readonly #parameters: ReadonlySet<Storage>;
  readonly #guards = this.settings.guardArena ? new ArenaGuards() : undefined;
  #node = 0;

  constructor(
    target: StepTarget,
    private readonly machine: Machine,
    private readonly cache: PreparedCache,
    private readonly program: Program,
  ) {
    super(target);
    this.#parameters = new Set(program.parameters);
    this.parameterRegions = program.parameters.map((storage) => {
      const region = { address: 0 };
      this.#regions.set(storage, region);
      return region;
    });
    program.nodes.forEach(({ inputs, outputs }, index) => {
      for (const input of inputs) if (input) this.#lastUses.set(input.storage, index);
      for (const { storage } of outputs) {
        this.#lastUses.set(storage, index);
        if (!storage.traced) this.#written.add(storage);
      }
    });
  }

  prepareAll(): void {
    for (const node of this.program.nodes) {
      try {
        this.#guards?.beforeNode(this);
        this.target.prepare(this, node);
        this.#guards?.afterNode(this, node, this.#node);
      } catch (error) {
        throw locate(error, node.place);
      }
      this.firstWords.push(this.length);
      this.firstCalls.push(this.hostCalls.length);
      this.#node++;
    }
  }

  workspace(bytes: number): Pointer {
    return { region: this.#newRegion(bytes, this.#node), offset: 0 };
  }

  override isStable({ storage }: Value): boolean {
    return (
      !storage.traced && !this.#written.has(storage) && !this.#parameters.has(storage) && !this.isTemporary(storage)
    );
  }

  override prepared(preparation: Preparation): Pointer {
    if (!preparation.sources.every((source) => this.isStable(source))) return super.prepared(preparation);
    const prepared = this.cache.acquire(preparation);
    this.held.push(prepared, ...preparation.sources.map(({ storage }) => storage.retain()));
    if (!preparation.sources.every(({ storage }) => storage.constant)) this.preparations.push(prepared);
    return prepared.pointer;
  }

  override mayOverwrite(node: Node, input: Value): void {
    // An emitted node, such as the copy that a scatter starts with, is followed by steps that may read the input again.
    if (node !== this.program.nodes[this.#node]) return;
    const [output] = node.outputs;
    const { storage } = input;
    const diesHere = storage.traced && !this.#parameters.has(storage) && this.#lastUses.get(storage) === this.#node;
    if (!diesHere || !output.storage.traced || this.#regions.has(output.storage)) return;
    if (storage.bytes !== output.storage.bytes || ITEM_SIZE[input.dtype] !== ITEM_SIZE[output.dtype]) return;
    if (![input, ...node.inputs].every((other) => other?.storage !== storage || sameLayout(other, output))) return;

    const region = this.regionOf(storage) as ArenaRegion;
    if (region.last > this.#node) return;
    region.last = this.#lastUses.get(output.storage) as number;
    this.#regions.set(output.storage, region);
    this.#lastUses.delete(storage);
  }

  protected regionOf(storage: Storage): Region {
    let region = this.#regions.get(storage);
    if (region) return region;
    if (storage.traced) region = this.#newRegion(storage.bytes, this.#lastUses.get(storage) as number);
    else {
      const block = this.machine.blockOf(storage);
      block.pinned = true;
      this.held.push(storage.retain());
      region = block;
    }
    this.#regions.set(storage, region);
    return region;
  }

  #newRegion(bytes: number, last: number): ArenaRegion {
    const region = { address: 0, bytes: arenaBytesFor(bytes), first: this.#node, last, offset: 0 };
    this.#guards?.add(region, bytes);
    this.arenaRegions.push(region);
    return region;
  }
}
