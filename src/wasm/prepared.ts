// Packed weights live outside the plans, keyed by storage and version, so that a new shape costs no packing.

import { Counted } from "../core/counted.js";
import type { Storage } from "../core/storage.js";
import { coversStorage } from "../core/value.js";
import type { Block } from "./block.js";
import type { Machine } from "./machine.js";
import type { Pointer } from "./step-code.js";
import type { Preparation } from "./steps.js";

/**
 * The bytes of one preparation. Each plan that reads them holds a count, and so do constant sources, and a source whose
 * own bytes were freed in their favour.
 */
export class Prepared extends Counted {
  readonly pointer: Pointer;
  #versions: number[] = [];
  /** How many runs must pass before the original goes again. It doubles, so that a weight in frequent use stays. */
  #patience = 0;
  #runsLeft = 0;

  constructor(
    private readonly machine: Machine,
    private readonly preparation: Preparation,
    private readonly forget: () => void,
  ) {
    super();
    this.pointer = { region: { address: machine.heap.allocate(preparation.bytes) }, offset: 0 };
  }

  /** Fills the bytes if they are new, or if a source was written since. Returns whether they now replace the original. */
  refresh(): boolean {
    const { sources, fill } = this.preparation;
    if (sources.some(({ storage }, i) => storage.version !== this.#versions[i])) {
      this.machine.runNow((steps) => fill(steps, this.pointer));
      this.#versions = sources.map(({ storage }) => storage.version);
    }
    return this.#replaceOriginal();
  }

  /** Frees the source's own bytes, if these can give them back. Any other read or write of it then brings them back. */
  #replaceOriginal(): boolean {
    const { sources, restore } = this.preparation;
    const block = sources[0].storage.memory as Block | undefined;
    if (!restore || !block || block.pinned || block.restore || !coversStorage(sources[0])) return false;
    if (this.#runsLeft-- > 0) return false;
    const letGo = keepWhileAllLive(this, [block]);
    this.machine.evict(block, () => {
      this.machine.runNow((steps) => restore(steps, this.pointer, { region: block, offset: 0 }));
      this.#runsLeft = this.#patience;
      this.#patience = 2 * this.#patience + 1;
      letGo();
    });
    return true;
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
    try {
      const replacesOriginal = prepared.refresh();
      const isConstant = storages.every((storage) => storage.constant);
      if (isConstant) keepWhileAllLive(prepared, replacesOriginal ? [blocks[0]] : blocks);
    } catch (error) {
      prepared.release();
      throw error;
    }
    return prepared;
  }
}

/** Holds a count until one of the blocks is freed, or the returned function is called. */
function keepWhileAllLive(prepared: Prepared, blocks: readonly Block[]): () => void {
  const letGo = (): void => {
    for (const block of blocks) block.dependents?.delete(letGo);
    prepared.release();
  };
  prepared.retain();
  for (const block of blocks) block.dependents = (block.dependents ?? new Set()).add(letGo);
  return letGo;
}
