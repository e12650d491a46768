// Operations on short runs of floats, where a call to `memory.copy` or `memory.fill` would cost more than the work.

import { multiplyAdd, storeLanes } from "../simd/lanes";
import { bytes } from "./loops";

/** Copies whole vectors, so it reads and writes up to 12 bytes past the end. @inline */
export function copyVectors(from: usize, to: usize, size: usize): void {
  let at: usize = 0;
  for (; at + 16 < size; at += 32) {
    v128.store(to + at, v128.load(from + at));
    v128.store(to + at, v128.load(from + at, 16), 16);
  }
  if (at < size) v128.store(to + at, v128.load(from + at));
}

export function copyRow(from: usize, to: usize, count: i32): void {
  const whole = bytes(count & ~3);
  copyVectors(from, to, whole);
  if (count & 3) storeLanes(to + whole, v128.load(from + whole), count & 3);
}

export function clearRow(to: usize, count: i32): void {
  for (; count >= 4; count -= 4, to += 16) v128.store(to, f32x4.splat(0));
  storeLanes(to, f32x4.splat(0), count);
}

export function addRow(from: usize, to: usize, count: i32): void {
  for (; count >= 4; count -= 4, from += 16, to += 16) v128.store(to, f32x4.add(v128.load(to), v128.load(from)));
  if (count > 0) storeLanes(to, f32x4.add(v128.load(to), v128.load(from)), count);
}

/** Adds whole vectors, so `to` must have room for them. */
export function addWeightedRow(weight: f32, from: usize, to: usize, count: i32): void {
  const weights = f32x4.splat(weight);
  for (const end = to + bytes(count); to < end; to += 16, from += 16) {
    v128.store(to, multiplyAdd(weights, v128.load(from), v128.load(to)));
  }
}

/**
 * WebAssembly has no prefetch, but one load for each cache line keeps several times more misses in flight than a copy
 * does. The word stored at `spare` keeps the loads from being optimized away. @inline
 */
export function prefetch(from: usize, size: usize, spare: usize): void {
  let seen = 0;
  for (const end = from + size; from < end; from += 64) seen |= load<i32>(from);
  store<i32>(spare, seen);
}
