import type { BufferRole, PlanBuffer, Program } from "../core/backend.js";
import type { Counted } from "../core/counted.js";
import { ITEM_SIZE } from "../core/dtype.js";
import { locate } from "../core/errors.js";
import { sameLayout } from "../core/layout.js";
import type { Node } from "../core/op.js";
import type { Storage } from "../core/storage.js";
import type { Value } from "../core/value.js";
import { movedTo } from "../graph/descriptors.js";
import type { Lifetime } from "./arena.js";
import { ArenaGuards } from "./arena-guards.js";
import type { Machine } from "./machine.js";
import { type Prepared, type PreparedCache, recipeOf } from "./prepared.js";
import type { Pointer, Region } from "./step-code.js";
import { type Preparation, Steps, type StepTarget } from "./steps.js";

/** A region of the arena. */
export type ArenaRegion = Region & Lifetime;

/** Rounded to a cache line. The pool's readable bytes after the arena serve for its last region. */
function arenaBytesFor(bytes: number): number {
  return Math.ceil(bytes / 64) * 64;
}

const STABLE_ROLES: readonly BufferRole[] = ["weight", "constant", "state"];

/** The same recipe, on other storages of the same sizes. */
function onStorages({ key, bytes, sources, fill, restore }: Preparation, storages: readonly Storage[]): Preparation {
  return {
    key,
    bytes,
    restore,
    sources: sources.map((source, i) => movedTo(source, storages[i])),
    fill(steps, target) {
      for (const [i, { storage }] of sources.entries()) steps.alias(storage, storages[i]);
      fill(steps, target);
    },
  };
}

/** The steps of a whole program, with the live range of every region that they use. */
export class PlannedSteps extends Steps {
  /** In order of first use. */
  readonly arenaRegions: ArenaRegion[] = [];
  readonly parameterRegions: Region[];
  /** What is prepared from state, and so must follow its writes. */
  readonly preparations: Prepared[] = [];
  /** The regions that hold a weight, or what is prepared from weights, and how to find each for a run's own. */
  readonly weightRegions: { readonly region: Region; find(weights: readonly Storage[]): Region }[] = [];
  /** The counts that the plan holds on what its steps point at. */
  readonly held: Counted[] = [];
  /** Where each node's steps and host calls begin, and then where the last node's end. */
  readonly firstWords: number[] = [0];
  readonly firstCalls: number[] = [0];

  readonly #regions = new Map<Storage, Region>();
  readonly #guards = this.settings.guardArena ? new ArenaGuards() : undefined;
  #node = 0;

  constructor(
    target: StepTarget,
    private readonly machine: Machine,
    private readonly cache: PreparedCache,
    private readonly program: Program,
  ) {
    super(target);
    this.parameterRegions = program.parameters.map((storage) => {
      const region = { address: 0 };
      this.#regions.set(storage, region);
      return region;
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
    const buffer = this.program.buffers.get(storage);
    return buffer !== undefined && !buffer.isWritten && STABLE_ROLES.includes(buffer.role);
  }

  override prepared(preparation: Preparation): Pointer {
    const { sources } = preparation;
    if (!sources.every((source) => this.isStable(source))) return super.prepared(preparation);
    const roles = sources.map(({ storage }) => this.#bufferOf(storage).role);
    for (const { storage } of sources) if (!storage.traced) this.held.push(storage.retain());
    if (roles.includes("weight")) {
      if (roles.includes("state")) return super.prepared(preparation);
      return { region: this.#weightRegion(this.#finderOf(preparation)), offset: 0 };
    }
    const prepared = this.cache.acquire(preparation);
    this.held.push(prepared);
    if (roles.includes("state")) this.preparations.push(prepared);
    return prepared.pointer;
  }

  override mayOverwrite(node: Node, input: Value): void {
    // An emitted node, such as the copy that a scatter starts with, is followed by steps that may read the input again.
    if (node !== this.program.nodes[this.#node]) return;
    const [output] = node.outputs;
    const { storage } = input;
    const [source, target] = [this.program.buffers.get(storage), this.#bufferOf(output.storage)];
    if (source?.role !== "temporary" || source.last !== this.#node) return;
    if (target.role !== "temporary" || this.#regions.has(output.storage)) return;
    if (storage.bytes !== output.storage.bytes || ITEM_SIZE[input.dtype] !== ITEM_SIZE[output.dtype]) return;
    if (![input, ...node.inputs].every((other) => other?.storage !== storage || sameLayout(other, output))) return;

    const region = this.regionOf(storage) as ArenaRegion;
    if (region.last > this.#node) return;
    region.last = target.last;
    this.#regions.set(output.storage, region);
  }

  protected regionOf(storage: Storage): Region {
    let region = this.#regions.get(storage);
    if (region) return region;
    const { role, number, last } = this.#bufferOf(storage);
    if (role === "temporary") region = this.#newRegion(storage.bytes, last);
    else if (role === "weight") region = this.#weightRegion((weights) => this.machine.pin(weights[number]));
    else {
      region = this.machine.pin(storage);
      this.held.push(storage.retain());
    }
    this.#regions.set(storage, region);
    return region;
  }

  #bufferOf(storage: Storage): PlanBuffer {
    return this.program.buffers.get(storage) as PlanBuffer;
  }

  #weightRegion(find: (weights: readonly Storage[]) => Region): Region {
    const region = { address: 0 };
    this.weightRegions.push({ region, find });
    return region;
  }

  /** What is prepared from constants stays for as long as they do, so nobody needs a count on it. */
  #finderOf(preparation: Preparation): (weights: readonly Storage[]) => Region {
    const recipe = recipeOf(preparation);
    const buffers = preparation.sources.map(({ storage }) => this.#bufferOf(storage));
    return (weights) => {
      const storages = buffers.map(({ role, number }, i) =>
        role === "weight" ? weights[number] : preparation.sources[i].storage,
      );
      let prepared = this.cache.find(recipe, storages);
      if (!prepared) {
        prepared = this.cache.acquire(onStorages(preparation, storages));
        prepared.release();
      }
      return prepared.pointer.region;
    };
  }

  #newRegion(bytes: number, last: number): ArenaRegion {
    const region = { address: 0, bytes: arenaBytesFor(bytes), first: this.#node, last, offset: 0 };
    this.#guards?.add(region, bytes);
    this.arenaRegions.push(region);
    return region;
  }
}
