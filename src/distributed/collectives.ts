// Collectives as ops, so that a compiled step runs them between its kernels.

import { applyInto } from "../core/apply.js";
import type { Backend } from "../core/backend.js";
import type { DType } from "../core/dtype.js";
import { fail } from "../core/errors.js";
import { bytesOf } from "../core/host-array.js";
import type { Op } from "../core/op.js";
import type { Shape } from "../core/shape.js";
import { allocate, unownedValue, type Value } from "../core/value.js";
import { cast } from "../ops/copy.js";
import { padConstant } from "../ops/join.js";
import { amax, amin, mean, sum, widened } from "../ops/reduce.js";
import { narrow, reshape } from "../ops/view.js";
import type { Transport } from "./mpi.js";
import { agree } from "./world.js";

/** How `allReduce` combines the ranks' elements. */
export type ReduceOp = "sum" | "avg" | "min" | "max";

export const REDUCTIONS: Readonly<Record<ReduceOp, typeof sum>> = { sum, avg: mean, min: amin, max: amax };

/** Why data is sent, and whether. */
export interface Occasion {
  /** In words that follow "rank 1 is". The ranks compare them. */
  readonly doing: string;
  /** A flag that is the same on all ranks. While it is false nothing is sent, and the result means nothing. */
  readonly when?: Value;
}

interface Exchange {
  readonly shape: Shape;
  readonly doing: string;
  readonly channel: Channel;
  /** Returns how many bytes it sent to other ranks. */
  move(outgoing: Uint8Array, incoming: Uint8Array): number;
}

/** Each exchange also writes the channel's baton, so that no plan drops, merges, folds or reorders one. */
const exchangeOp: Op<readonly [x: Value, baton: Value, when: Value | undefined], Exchange> = {
  name: "exchange",
  infer: ([x, baton], { shape }) => [{ dtype: x.dtype, shape }, baton],
  borrowsMemory: true,
  host([x, , when], [result], { doing, channel, move }) {
    if (when && !when.data[0]) return;
    agree(channel.world, doing);
    channel.bytesSent += move(bytesOf(x.data), bytesOf(result.data));
  },
  flops: () => 0,
};

/** A group's way to the other ranks. */
export class Channel {
  bytesSent = 0;
  readonly #batons = new Map<Backend, Value>();
  #world: Transport | undefined;

  constructor(world: Transport) {
    this.#world = world;
  }

  get world(): Transport {
    return this.#world ?? fail("DISPOSED", "the process group was disposed");
  }

  /** The root's `x`. */
  broadcast(x: Value, root: number, occasion: Occasion): Value {
    return this.#exchange(x, x.shape, occasion, (outgoing, incoming) => {
      const { world } = this;
      if (world.rank === root) incoming.set(outgoing);
      world.broadcast(incoming, root);
      return world.rank === root ? (world.size - 1) * incoming.length : 0;
    });
  }

  /** Every rank's `x`, along a new first dimension. */
  allGather(x: Value, occasion: Occasion): Value {
    return this.#exchange(x, [this.world.size, ...x.shape], occasion, (outgoing, incoming) => {
      this.world.allGather(outgoing, incoming);
      return incoming.length - outgoing.length;
    });
  }

  /**
   * Each rank reduces one shard and hands it to the rest. That sends no more than a ring does, and unlike MPI_Allreduce
   * it takes 16-bit floats, and is sure to give all ranks the same bits, since each element is computed once.
   */
  allReduce(x: Value, op: ReduceOp, occasion: Occasion, wire: DType = x.dtype): Value {
    const { size } = this.world;
    const shard = Math.ceil(x.numel / size);
    const flat = cast(reshape(x, [x.numel]), wire);
    const padded = size * shard === x.numel ? flat : padConstant(flat, [0], [size * shard - x.numel]);
    const shards = this.#exchange(padded, [size, shard], occasion, (outgoing, incoming) => {
      this.world.allToAll(outgoing, incoming);
      return outgoing.length - outgoing.length / size;
    });
    const whole = this.allGather(cast(REDUCTIONS[op](widened(shards), 0), wire), occasion);
    return reshape(narrow(reshape(whole, [size * shard]), 0, 0, x.numel), x.shape);
  }

  dispose(): void {
    for (const baton of this.#batons.values()) baton.release();
    this.#batons.clear();
    this.#world = undefined;
  }

  #exchange(x: Value, shape: Shape, { doing, when }: Occasion, move: Exchange["move"]): Value {
    const [baton, result] = [this.#batonOn(x.backend), allocate(x.backend, { dtype: x.dtype, shape })];
    applyInto(exchangeOp, [x, baton, when], { shape, doing, channel: this, move }, [result, baton]);
    return result;
  }

  #batonOn(backend: Backend): Value {
    let baton = this.#batons.get(backend);
    if (!baton) {
      baton = unownedValue(backend, { dtype: "uint8", shape: [] });
      backend.write(baton.storage, 0, new Uint8Array(1));
      this.#batons.set(backend, baton);
    }
    return baton;
  }
}
