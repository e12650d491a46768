// Gives each value of a plan an offset in one arena, such that values that are live together do not overlap.

import type { Heap } from "./heap.js";

/** Bytes that are needed from the node at index `first` to that at `last`. */
export interface Lifetime {
  bytes: number;
  first: number;
  last: number;
  offset: number;
}

/** Placing a value looks at all the others of its batch, so batches keep the time for a long plan linear. */
const BATCH = 512;

/** The lowest offset at which `value` meets none of `placed`, which is sorted by offset. */
function lowestGap(value: Lifetime, placed: readonly Lifetime[]): number {
  let offset = 0;
  for (const other of placed) {
    if (other.offset >= offset + value.bytes) break;
    if (other.first <= value.last && value.first <= other.last) offset = Math.max(offset, other.offset + other.bytes);
  }
  return offset;
}

/** What of `placed` a batch from node `first` to `last` can meet, with neighbours that outlast it joined. */
function obstacles(placed: readonly Lifetime[], first: number, last: number): Lifetime[] {
  const joined: Lifetime[] = [];
  for (const value of placed) {
    if (value.last < first) continue;
    const below = joined.at(-1);
    if (below && below.last >= last && value.last >= last && below.offset + below.bytes === value.offset) {
      joined[joined.length - 1] = { first, last, offset: below.offset, bytes: below.bytes + value.bytes };
    } else joined.push(value);
  }
  return joined;
}

type Order = (a: Lifetime, b: Lifetime) => number;

const largestFirst: Order = (a, b) => b.bytes - a.bytes || b.last - a.last;
const longestFirst: Order = (a, b) => b.last - b.first - (a.last - a.first) || b.bytes - a.bytes;

function placeInOrder(values: readonly Lifetime[], order: Order): number {
  let size = 0;
  let earlier: Lifetime[] = [];
  for (let start = 0; start < values.length; start += BATCH) {
    const batch = values.slice(start, start + BATCH);
    const [first, last] = [batch[0].first, batch[batch.length - 1].first];
    const placed = obstacles(earlier, first, last);
    for (const value of batch.sort(order)) {
      value.offset = lowestGap(value, placed);
      placed.splice(placed.findLastIndex((other) => other.offset <= value.offset) + 1, 0, value);
      size = Math.max(size, value.offset + value.bytes);
    }
    earlier = [...earlier.filter((value) => value.last >= last), ...batch].sort((a, b) => a.offset - b.offset);
  }
  return size;
}

/** Sets each offset, and returns the arena's size, which cannot be below `least`. `values` are in order of `first`. */
export function placeInArena(values: readonly Lifetime[], least: number): number {
  const size = placeInOrder(values, largestFirst);
  if (size <= 1.02 * least) return size;
  // Residual blocks leave holes in that order, which the other one often avoids.
  const other = placeInOrder(values, longestFirst);
  return other <= size ? other : placeInOrder(values, largestFirst);
}

/** The most bytes that are live at any one node: no arena can be smaller. */
export function mostLiveBytes(values: readonly Lifetime[], nodeCount: number): number {
  const changes = new Float64Array(nodeCount + 1);
  for (const { first, last, bytes } of values) {
    changes[first] += bytes;
    changes[last + 1] -= bytes;
  }
  let [live, most] = [0, 0];
  for (const change of changes) {
    live += change;
    most = Math.max(most, live);
  }
  return most;
}

export interface Lease {
  readonly address: number;
  readonly bytes: number;
  /** The executable that last wrote its steps here. */
  holdsCodeOf?: object;
}

/** The memory that all of a device's plans run in. A run that finds it taken, by one that is paused, gets its own. */
export class SharedArena {
  #spare: Lease | undefined;

  constructor(private readonly heap: Heap) {}

  take(bytes: number): Lease {
    const spare = this.#spare;
    if (spare && spare.bytes >= bytes) {
      this.#spare = undefined;
      return spare;
    }
    this.trim();
    return { address: this.heap.allocate(bytes), bytes };
  }

  giveBack(lease: Lease): void {
    this.trim();
    this.#spare = lease;
  }

  /** Frees the memory until the next run. */
  trim(): void {
    if (this.#spare) this.heap.free(this.#spare.address);
    this.#spare = undefined;
  }
}
