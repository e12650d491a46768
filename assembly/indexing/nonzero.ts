// The coordinates of the flags that are set.

import { wordAt } from "../runtime/types";

@unmanaged
export class FlagsArgs {
  /** Row-major booleans, of which exactly `count` are true. */
  flags: usize;
  count: i32;
  /** A table of their `rank` sizes. There is at least one. */
  sizes: usize;
  rank: i32;
  /** Int64 [count, rank], with these steps in bytes. */
  target: usize;
  countStep: u32;
  rankStep: u32;
}

/** One tile. Needs 4 bytes of scratch for each dimension, which hold the coordinates of the current row. @kernel */
export function locateFlags(args: FlagsArgs, _tile: i32, scratch: usize): void {
  const last = args.rank - 1;
  const width = wordAt(args.sizes, last);
  const countStep = args.countStep;
  const rankStep = args.rankStep;
  let target = args.target;
  let rowStart = -width;
  for (let first = 0, left = args.count; left > 0; first += 16) {
    let flags = i8x16.bitmask(i8x16.ne(v128.load(args.flags + first), i8x16.splat(0)));
    for (; flags && left > 0; flags &= flags - 1, left--, target += countStep) {
      const position = first + ctz(flags);
      if (position - rowStart >= width) {
        let row = position / width;
        rowStart = row * width;
        for (let dim = last - 1; dim >= 0; row /= wordAt(args.sizes, dim--)) {
          store<i32>(scratch + (dim << 2), row % wordAt(args.sizes, dim));
        }
      }
      let to = target;
      for (let dim = 0; dim < last; dim++, to += rankStep) store<i64>(to, wordAt(scratch, dim));
      store<i64>(to, position - rowStart);
    }
  }
}
