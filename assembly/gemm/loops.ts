// Nested loops turn an index into a byte offset, so that one kernel serves any strides, any batch and any filter.
// Their table holds the number of loops, at least one, then the size and the byte stride of each, innermost first.

import { wordAt } from "../runtime/types";

export function offsetAt(loops: usize, index: i32): usize {
  let offset = 0;
  for (let loop = 0; index > 0 && loop < wordAt(loops, 0); loop++) {
    const size = wordAt(loops, 2 * loop + 1);
    offset += (index % size) * wordAt(loops, 2 * loop + 2);
    index /= size;
  }
  return <usize>offset;
}

/** Writes the offsets of `count` indices, from `first` on, to `list`. */
export function listOffsets(loops: usize, first: i32, count: i32, list: usize): void {
  const innerSize = wordAt(loops, 1);
  for (let done = 0; done < count; ) {
    const run = min(count - done, innerSize - ((first + done) % innerSize));
    listEvenOffsets(offsetAt(loops, first + done), wordAt(loops, 2), run, list + bytes(done));
    done += run;
  }
}

/** @inline */
export function listEvenOffsets(offset: usize, stride: usize, count: i32, list: usize): void {
  for (const end = list + bytes(count); list < end; list += 4, offset += stride) store<usize>(list, offset);
}

/** @inline */
export function listed(list: usize, index: i32): usize {
  return load<usize>(list + bytes(index));
}

/** The size of `count` floats, or offsets. @inline */
export function bytes(count: i32): usize {
  return (<usize>count) << 2;
}
