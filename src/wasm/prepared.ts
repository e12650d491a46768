// Packed weights live outside the plans, keyed by storage and version, so that a new shape costs no packing.

import { Counted } from "../core/counted.js";
import type { Storage } from "../core/storage.js";
import { coversStorage } from "../core/value.js";
import type { Block } from "./block.js";
import type { Machine } from "./machine.js";
import type { Pointer } from "./step-code.js";
import type { Preparation } from "./steps.js";

/** The bytes of one preparation. Each plan that reads them holds a count, and so do constant sources. */
export class Prepared extends Counted {
  readonly pointer: Pointer;
  #versions: number[] = [];

  constructor(
    private readonly machine: Machine,
    private readonly preparation: Preparation,
    private readonly forget: () => void,
  ) {
    super();
    this.pointer = { region: { address: machine.heap.allocate(preparation.bytes) }, offset: 0 };
  }

  /** Fills the bytes if they are new, or if a source was written since. */
  refresh(): void {
    const { sources, fill } = this.preparation;
    if (sources.every(({ storage }, i) => storage.version === this.#versions[i])) return;
    this.machine.runNow((steps) => fill(steps, this.pointer));
    this.#versions = sources.map(({ storage }) => storage.version);
  }

  protected free(): void {
    this.machine.heap.free(this.pointer.region.address);
    this.forget();
  }
}

/** All that makes two preparations the same, but for the storages of their sources. */
export function recipeOf({ key, sources }: Preparation): string {
  return `${key} ${sources.map(({ dtype, shape, strides, offset }) => `${dtype} ${shape} ${strides} ${offset}`)}`;
}

function keyOf(recipe: string, storages: readonly Storage[]): string {
  return `${recipe} ${storages.map(({ serial }) => serial)}`;
}

export class PreparedCache {
  readonly #entries = new Map<string, Prepared>();

  constructor(private readonly machine: Machine) {}

  /** What was prepared by `recipe` from these storages, if it is still there. */
  find(recipe: string, storages: readonly Storage[]): Prepared | undefined {
    return this.#entries.get(keyOf(recipe, storages));
  }

  /** The caller gets a count, and must hold the sources for as long as it holds that. */
  acquire(preparation: Preparation): Prepared {
    const { sources } = preparation;
    const storages = sources.map(({ storage }) => storage);
    const key = keyOf(recipeOf(preparation), storages);
    const found = this.#entries.get(key);
    if (found) return found.retain();

    const blocks = storages.map((storage) => (storage.memory as Block | undefined) ?? this.machine.blockOf(storage));
    const prepared = new Prepared(this.machine, preparation, () => this.#entries.delete(key));
    this.#entries.set(key, prepared);
    if (!sources.every(({ storage }) => storage.constant)) return prepared;
    try {
      prepared.refresh();
    } catch (error) {
      prepared.release();
      throw error;
    }
    const replacesOriginal = this.#replaceOriginal(preparation, prepared, blocks[0]);
    keepWhileAllLive(prepared, replacesOriginal ? [blocks[0]] : blocks);
    return prepared;
  }

  /** Frees a constant's own bytes when the packed copy can give them back. */
  #replaceOriginal({ sources: [source], restore }: Preparation, prepared: Prepared, block: Block): boolean {
    if (!restore || block.pinned || block.restore || !coversStorage(source)) return false;
    const original = { region: block, offset: 0 };
    this.machine.evict(block, () => this.machine.runNow((steps) => restore(steps, prepared.pointer, original)));
    return true;
  }
}

function keepWhileAllLive(prepared: Prepared, blocks: readonly Block[]): void {
  const letGo = (): void => {
    for (const block of blocks) block.dependents?.delete(letGo);
    prepared.release();
  };
  prepared.retain();
  for (const block of blocks) block.dependents = (block.dependents ?? new Set()).add(letGo);
}
