// Operations on short runs of floats, where a call to `memory.copy` or `memory.fill` would cost more than the work.

import { storeLanes } from "../simd/lanes";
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
