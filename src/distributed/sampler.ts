import { checkChoice, checkInteger, checkOptions } from "../core/arguments.js";
import { range } from "../core/shape.js";
import type { Sampler } from "../data/loader.js";
import { shuffledIndices } from "../data/shuffle.js";
import { checkGroup, type ProcessGroup } from "./group.js";

export interface DistributedSamplerOptions {
  /** Whether each epoch has a new order. By default, yes. */
  shuffle?: boolean;
  /** Fixes the orders, and must be the same on all ranks. 0, by default. */
  seed?: number;
  /** Evens the shards by leaving out the last few samples, and not by repeating the first few. */
  dropLast?: boolean;
}

const WHO = "DistributedSampler";

/** Deals each epoch's samples out to the ranks in turn. All get equally many, and so take equally many steps. */
export class DistributedSampler implements Sampler {
  /** How many samples this rank gets in an epoch. */
  readonly length: number;
  readonly #group: ProcessGroup;
  readonly #orderOf: (epoch: number) => ArrayLike<number>;

  constructor(dataset: { readonly length: number }, group: ProcessGroup, options?: DistributedSamplerOptions) {
    const { shuffle = true, seed = 0, dropLast = false } = checkOptions(WHO, options, ["shuffle", "seed", "dropLast"]);
    const total = checkInteger(WHO, "the dataset's length", dataset?.length, 0);
    checkChoice(WHO, "shuffle", shuffle, [true, false]);
    checkChoice(WHO, "dropLast", dropLast, [true, false]);
    checkInteger(WHO, "seed", seed);
    this.#group = checkGroup(WHO, group);
    this.#orderOf = (epoch) => (shuffle ? shuffledIndices(total, seed, epoch) : range(total));
    this.length = (dropLast ? Math.floor : Math.ceil)(total / group.size);
  }

  /** This rank's samples in an epoch. */
  indices(epoch: number): number[] {
    const { rank, size } = this.#group;
    const order = this.#orderOf(checkInteger(WHO, "epoch", epoch, 0));
    return range(this.length).map((turn) => order[(turn * size + rank) % order.length]);
  }
}
