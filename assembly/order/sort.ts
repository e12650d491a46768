// The indices that sort each line, or those at some places of that order. Every dtype is sorted as float32: rounding
// keeps the order, and the ties that it makes are settled afterwards by the elements themselves.

import { sizeShift } from "../elementwise/convert";
import { isFloatType, sortKey } from "../reduce/scalar";
import { ElementType } from "../runtime/types";
import { collectEntries, entryAt, keyOf, keyOfFloat, keysOfFloats, SORT_ENTRY_BYTES, sortEntries } from "./entries";

/** The key of 2^24. Float32 holds every whole number below that. */
const FIRST_ROUNDED_KEY: i32 = 0x4b800000;

/** A shorter line is sorted whole, however little of its order is wanted. */
const LEAST_SAMPLED: i32 = 48;

/** A line this long stays in the first-level cache, where a second pass over it costs less than a sample does. */
const MOST_FOLDED: i32 = 4096;

@unmanaged
export class SortArgs {
  /** Float32 [lines, length]. */
  rounded: usize;
  /** The same in their own `type`, or 0 if float32 holds all of that. */
  exact: usize;
  type: ElementType;
  lines: i32;
  length: i32;
  linesPerTile: i32;
  /** All ones for a descending order, and otherwise 0. */
  flip: i32;
  /** Int64 [lines / inner, count, inner], of which only the places from `first` up to `end` are written. */
  target: usize;
  count: i32;
  inner: i32;
  first: i32;
  end: i32;
  /** Each tile has twice `capacity` entries here, and that is at least `length + 8`. */
  workspace: usize;
  capacity: i32;
}

/** Sorts each run of equal keys again, by the 32 bits from `shift` up of the exact keys, and then by those below. */
function settleTies(
  args: SortArgs,
  line: usize,
  entries: usize,
  count: i32,
  spare: usize,
  shift: i32,
  scratch: usize,
): void {
  const type = args.type;
  for (let first = 0, end = 1; first < count; first = end++) {
    const run = entryAt(entries, first);
    const key = keyOf(run);
    while (end < count && keyOf(entryAt(entries, end)) === key) end++;
    const length = end - first;
    if (length === 1 || (shift > 0 && !isFloatType(type) && abs(key) < FIRST_ROUNDED_KEY)) continue;
    for (let entry = run; entry < entryAt(entries, end); entry += SORT_ENTRY_BYTES) {
      const bits = <i32>(sortKey(type, line + (load<usize>(entry) << sizeShift(type))) >> shift);
      store<i32>(entry, bits ^ i32.MIN_VALUE ^ args.flip, 4);
    }
    const sorted = sortEntries(run, length, spare, scratch);
    for (let i = 0; i < length; i++) store<i64>(entryAt(run, i), load<i64>(entryAt(sorted, i)));
    if (shift > 0) settleTies(args, line, run, length, spare, 0, scratch);
  }
}

/**
 * The key three standard deviations to one `side`, -1 or 1, of where a share of the line should end in its sorted
 * sample. Past the sample's ends there is no bound.
 */
function boundOf(sample: usize, size: i32, share: f32, side: i32): i32 {
  const mean = share * <f32>size;
  const place = <i32>floor(mean + <f32>side * (3 * sqrt(mean * (1 - share)) + 1));
  return <u32>place < <u32>size ? keyOf(entryAt(sample, place)) : side * i32.MAX_VALUE;
}

/**
 * A key that at least `wanted` of a line's are not above, and few more. It folds the line into twice that many columns,
 * and takes the `wanted`-th of their least keys.
 */
function boundOfFew(
  floats: usize,
  length: i32,
  flip: i32,
  wanted: i32,
  entries: usize,
  spare: usize,
  scratch: usize,
): i32 {
  const columns = (2 * wanted + 3) & ~3;
  const flips = i32x4.splat(flip);
  for (let column = 0; column < columns; column += 4) {
    let least = i32x4.splat(i32.MAX_VALUE);
    for (let i = column; i + 4 <= length; i += columns) {
      least = i32x4.min_s(least, keysOfFloats(v128.load(floats + (i << 2)), flips));
    }
    v128.store(entryAt(entries, column), v128.shuffle<i32>(least, least, 0, 0, 1, 1));
    v128.store(entryAt(entries, column), v128.shuffle<i32>(least, least, 2, 2, 3, 3), 16);
  }
  return keyOf(entryAt(sortEntries(entries, columns, spare, scratch), wanted - 1));
}

/** As in Floyd and Rivest's selection, a sample gives bounds on the wanted keys, and only those between are sorted. */
function sortLine(args: SortArgs, line: i32, entries: usize, scratch: usize): void {
  const length = args.length;
  const first = args.first;
  const end = args.end;
  const floats = args.rounded + ((<usize>line * length) << 2);
  const spare = entryAt(entries, args.capacity);
  let low = i32.MIN_VALUE;
  let high = i32.MAX_VALUE;
  if (length <= MOST_FOLDED && end <= length >> 3) {
    high = boundOfFew(floats, length, args.flip, end, entries, spare, scratch);
  } else if (length >= LEAST_SAMPLED && end - first < length / 2) {
    const size = 1 << ((2 * (31 - clz(length))) / 3);
    for (let i = 0; i < size; i++) {
      // Steps of the golden ratio cover the line evenly, and keep time with no period in it.
      const index = <usize>((<u64>(<u32>i * 0x9e3779b9) * <u64>length) >> 32);
      store<i32>(entryAt(entries, i), keyOfFloat(floats + (index << 2), args.flip), 4);
    }
    const sample = sortEntries(entries, size, spare, scratch);
    low = boundOf(sample, size, <f32>first / <f32>length, -1);
    high = boundOf(sample, size, <f32>end / <f32>length, 1);
  }
  let count = 0;
  let below = 0;
  // If the sample misled, the second turn takes everything.
  do {
    count = collectEntries(floats, length, args.flip, low, high, entries, scratch);
    below = load<i32>(scratch);
    low = i32.MIN_VALUE;
    high = i32.MAX_VALUE;
  } while (below > first || below + count < end);

  const sorted = sortEntries(entries, count, spare, scratch);
  if (args.exact) {
    const elements = args.exact + ((<usize>line * length) << sizeShift(args.type));
    settleTies(args, elements, sorted, count, sorted === spare ? entries : spare, 32, scratch);
  }
  const inner = args.inner;
  let target = args.target + ((<usize>((line / inner) * args.count + first) * inner + (line % inner)) << 3);
  for (let place = first; place < end; place++, target += (<usize>inner) << 3) {
    store<i64>(target, load<u32>(entryAt(sorted, place - below)));
  }
}

/** Needs `SORT_SCRATCH_BYTES`. @kernel */
export function sortLines(args: SortArgs, tile: i32, scratch: usize): void {
  const entries = entryAt(args.workspace, 2 * tile * args.capacity);
  const first = tile * args.linesPerTile;
  for (let line = first; line < min(first + args.linesPerTile, args.lines); line++) {
    sortLine(args, line, entries, scratch);
  }
}
