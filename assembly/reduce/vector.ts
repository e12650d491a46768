// Vector folds. Those of float32 are inlined with a constant combiner, so that no loop holds a branch.

import { choose, firstLanes, loadApart, storeLanes } from "../simd/lanes";
import { Combiner, combineReals } from "./scalar";

/** A row is summed in float32 over blocks this long, and the blocks in float64, so error does not grow with length. */
const BLOCK_BYTES: usize = 2048;

/** How many rows a column fold reads side by side: few enough for the prefetcher to follow each. */
const ROWS_AT_ONCE: i32 = 8;

/** @inline */
function identityOf(combiner: Combiner): f32 {
  if (combiner === Combiner.Add) return 0;
  if (combiner === Combiner.Multiply) return 1;
  return combiner === Combiner.Max ? <f32>-Infinity : <f32>Infinity;
}

/** `pmax` keeps a NaN in `total`, and a lane of all ones, which is a NaN, records one in `x`. @inline */
function combine(combiner: Combiner, total: v128, x: v128): v128 {
  if (combiner === Combiner.Add) return f32x4.add(total, x);
  if (combiner === Combiner.Multiply) return f32x4.mul(total, x);
  return v128.or(combiner === Combiner.Max ? f32x4.pmax(total, x) : f32x4.pmin(total, x), f32x4.ne(x, x));
}

/** Folds `length` adjacent elements. @inline */
function foldRow(combiner: Combiner, source: usize, length: i32): f32 {
  const identity = f32x4.splat(identityOf(combiner));
  let total = <f64>identityOf(combiner);
  for (let left = (<usize>length) << 2; left > 0; ) {
    const bytes = min(left, BLOCK_BYTES);
    const end = source + bytes;
    let a = identity;
    let b = identity;
    let c = identity;
    let d = identity;
    for (; source + 64 <= end; source += 64) {
      a = combine(combiner, a, v128.load(source));
      b = combine(combiner, b, v128.load(source, 16));
      c = combine(combiner, c, v128.load(source, 32));
      d = combine(combiner, d, v128.load(source, 48));
    }
    for (; source < end; source += 16) {
      a = combine(combiner, a, choose(firstLanes(<i32>(end - source) >> 2), v128.load(source), identity));
    }
    a = combine(combiner, combine(combiner, a, b), combine(combiner, c, d));
    a = combine(combiner, a, v128.shuffle<f32>(a, a, 2, 3, 0, 1));
    a = combine(combiner, a, v128.shuffle<f32>(a, a, 1, 0, 3, 2));
    total = combineReals(combiner, total, f32x4.extract_lane(a, 0));
    left -= bytes;
  }
  return <f32>total;
}

/** Folds `rows` rows, at least one, that lie `step` bytes apart, into one of `columns` elements. @inline */
function foldColumns(combiner: Combiner, source: usize, step: usize, rows: i32, target: usize, columns: i32): void {
  const identity = f32x4.splat(identityOf(combiner));
  for (let row = 0; row < rows; row += ROWS_AT_ONCE) {
    const count = min(ROWS_AT_ONCE, rows - row);
    let from = source + step * row;
    let to = target;
    let left = columns;
    for (; left >= 16; left -= 16, from += 64, to += 64) {
      let a = identity;
      let b = identity;
      let c = identity;
      let d = identity;
      for (let i = 0, at = from; i < count; i++, at += step) {
        a = combine(combiner, a, v128.load(at));
        b = combine(combiner, b, v128.load(at, 16));
        c = combine(combiner, c, v128.load(at, 32));
        d = combine(combiner, d, v128.load(at, 48));
      }
      if (row > 0) {
        a = combine(combiner, a, v128.load(to));
        b = combine(combiner, b, v128.load(to, 16));
        c = combine(combiner, c, v128.load(to, 32));
        d = combine(combiner, d, v128.load(to, 48));
      }
      v128.store(to, a);
      v128.store(to, b, 16);
      v128.store(to, c, 32);
      v128.store(to, d, 48);
    }
    for (; left > 0; left -= 4, from += 16, to += 16) {
      let a = identity;
      for (let i = 0, at = from; i < count; i++, at += step) a = combine(combiner, a, v128.load(at));
      storeLanes(to, row > 0 ? combine(combiner, a, v128.load(to)) : a, left);
    }
  }
}

/** Folds each of `count` neighbouring rows, at least 4, in a lane of its own. The last four may overlap. */
export function foldShortRows(combiner: Combiner, source: usize, length: i32, count: i32, target: usize): void {
  const bytes = (<usize>length) << 2;
  const identity = f32x4.splat(identityOf(combiner));
  for (let next = 0; next < count; next += 4) {
    const row = <usize>min(next, count - 4);
    let total = identity;
    for (let at = source + row * bytes, end = at + bytes; at < end; at += 4) {
      total = combine(combiner, total, loadApart(at, bytes));
    }
    v128.store(target + (row << 2), total);
  }
}

export function foldRowBy(combiner: Combiner, source: usize, length: i32): f32 {
  if (combiner === Combiner.Add) return foldRow(Combiner.Add, source, length);
  if (combiner === Combiner.Max) return foldRow(Combiner.Max, source, length);
  if (combiner === Combiner.Min) return foldRow(Combiner.Min, source, length);
  return foldRow(Combiner.Multiply, source, length);
}

export function foldColumnsBy(
  combiner: Combiner,
  source: usize,
  step: usize,
  rows: i32,
  target: usize,
  columns: i32,
): void {
  if (combiner === Combiner.Add) foldColumns(Combiner.Add, source, step, rows, target, columns);
  else if (combiner === Combiner.Max) foldColumns(Combiner.Max, source, step, rows, target, columns);
  else if (combiner === Combiner.Min) foldColumns(Combiner.Min, source, step, rows, target, columns);
  else foldColumns(Combiner.Multiply, source, step, rows, target, columns);
}

/** How many of `length` adjacent booleans are true. */
export function countFlags(source: usize, length: i32): i32 {
  let count = 0;
  for (; length > 0; length -= 16, source += 16) {
    const flags = i8x16.bitmask(i8x16.ne(v128.load(source), i8x16.splat(0)));
    count += popcnt(length < 16 ? flags & ((1 << length) - 1) : flags);
  }
  return count;
}
