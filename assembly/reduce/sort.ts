// The indices that sort each line, or just the first few of them. Equal elements keep their order.

import { Flag } from "../runtime/types";
import { AxisArgs, blockEnd, firstInner, firstOuter, lineAt, lineStep } from "./axis";
import { sortKey } from "./scalar";

/** An entry is a 64-bit key and then an index, moved as one vector. @shared */
export const SORT_ENTRY_BYTES: i32 = 16;

@unmanaged
export class SortArgs extends AxisArgs {
  descending: Flag;
  /** How many indices are wanted from each line. */
  count: i32;
  /** How many entries are gathered before the best `count` are picked out: more than `count`, or the whole line. */
  capacity: i32;
  /** Room for twice `capacity` entries for each tile. */
  workspace: usize;
}

/** A merge sort of the `bytes` at `entries`, back and forth to `spare`. Returns whichever holds the result. */
function mergeSort(entries: usize, spare: usize, bytes: usize): usize {
  for (let width: usize = SORT_ENTRY_BYTES; width < bytes; width <<= 1) {
    const end = entries + bytes;
    for (let left = entries, to = spare; left < end; ) {
      const middle = left + min(width, end - left);
      const stop = middle + min(width, end - middle);
      let right = middle;
      for (; left < middle && right < stop; to += SORT_ENTRY_BYTES) {
        // Arithmetic in place of a branch, which would be wrong half of the time.
        const takesRight = <usize>(load<u64>(right) < load<u64>(left));
        v128.store(to, v128.load(left + (right - left) * takesRight));
        right += takesRight * SORT_ENTRY_BYTES;
        left += (takesRight ^ 1) * SORT_ENTRY_BYTES;
      }
      for (; left < middle; left += SORT_ENTRY_BYTES, to += SORT_ENTRY_BYTES) v128.store(to, v128.load(left));
      for (; right < stop; right += SORT_ENTRY_BYTES, to += SORT_ENTRY_BYTES) v128.store(to, v128.load(right));
      left = stop;
    }
    const sorted = spare;
    spare = entries;
    entries = sorted;
  }
  return entries;
}

/** Once `count` entries are known to be good, most elements cost one comparison with the worst of them. */
function sortLine(args: SortArgs, source: usize, target: usize, entries: usize): void {
  const type = args.type;
  const step = lineStep(args);
  const flip: u64 = args.descending ? u64.MAX_VALUE : 0;
  const full = <usize>args.capacity * SORT_ENTRY_BYTES;
  const wanted = <usize>args.count * SORT_ENTRY_BYTES;
  let filled: usize = 0;
  let worst: u64 = 0;
  for (let i = 0, length = args.length, capacity = args.capacity; i < length; i++, source += step) {
    const key = sortKey(type, source) ^ flip;
    if (i > capacity && key >= worst) continue;
    if (filled === full) {
      memory.copy(entries, mergeSort(entries, entries + full, filled), wanted);
      filled = wanted;
      worst = load<u64>(entries + wanted - SORT_ENTRY_BYTES);
    }
    v128.store(entries + filled, i64x2(key, i));
    filled += SORT_ENTRY_BYTES;
  }
  const sorted = mergeSort(entries, entries + full, filled);
  for (let at: usize = 0; at < wanted; at += SORT_ENTRY_BYTES, target += (<usize>args.inner) << 3) {
    store<i64>(target, load<i64>(sorted + at, 8));
  }
}

/** The target is int64 [outer, count, inner]. @kernel */
export function sortLines(args: SortArgs, tile: i32, _scratch: usize): void {
  const entries = args.workspace + <usize>tile * args.capacity * SORT_ENTRY_BYTES * 2;
  const first = firstOuter(args, tile);
  const left = firstInner(args, tile);
  for (let outer = first, end = blockEnd(first, args.outerPerTile, args.outer); outer < end; outer++) {
    for (let inner = left, right = blockEnd(left, args.innerPerTile, args.inner); inner < right; inner++) {
      const target = args.target + ((<usize>outer * args.count * args.inner + inner) << 3);
      sortLine(args, lineAt(args, outer, inner), target, entries);
    }
  }
}
