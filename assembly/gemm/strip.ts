// The micro-kernels. A strip is a few rows of A, copied to a fixed pitch so that one pointer reaches them all. A panel
// is 8 columns of B, stored depth first. Each output starts from its bias and takes its terms in order of depth, so a
// result does not depend on how the rows are cut into strips. Only a product of one row, which is never cut, differs.

import { Flag } from "../runtime/types";
import { clamp, multiplyAdd, storeLanes } from "../simd/lanes";
import { bytes } from "./loops";

/** @shared */
export const PANEL_COLUMNS: i32 = 8;

/** The bytes of one step of depth in a panel. */
export const PANEL_STEP: usize = 32;

/** The most depth in one pass: a strip of x86 then takes 24 KB of L1. @shared */
export const STRIP_DEPTH: i32 = 1024;

/** One cache line more than a row, so that the rows fall in different sets. */
export const STRIP_PITCH: usize = STRIP_DEPTH * 4 + 64;

/** c = clamp(bias + strip @ panels + addend), for one strip. */
@unmanaged
export class Pass {
  strip: usize;
  depth: i32;
  panels: usize;
  panelStride: usize;
  columns: i32;
  cStride: usize;
  /** A float for each column, or 0. */
  bias: usize;
  clamps: Flag;
  low: f32;
  high: f32;
  /** Room for 8 rows of one panel, where a last panel that is narrow leaves its results. */
  edge: usize;
}

/** Runs a pass on 1, 4, 6 or 8 rows. `addend` is laid out as `c` is, and may be `c` or 0. @inline */
export function multiplyStrip(pass: Pass, rows: i32, c: usize, addend: usize): void {
  if (rows === 6) multiplySixRows(pass, c, addend);
  else if (rows === 4) multiplyFourRows(pass, c, addend);
  else if (rows === 8) multiplyEightRows(pass, c, addend);
  else multiplySpareRow(pass, c, addend);
}

// With 4 rows, the sums, both vectors of B and every splat fit in x86's 16 registers, in any order of loads.
function multiplyFourRows(pass: Pass, c: usize, addend: usize): void {
  multiplyRows(4, pass, 0, c, addend);
}

// Twelve sums keep two FMA units 98% busy, against 91% for eight, but fit only if each splat is used as it is loaded.
function multiplySixRows(pass: Pass, c: usize, addend: usize): void {
  multiplyRows(6, pass, 0, c, addend);
}

// For ARM's 32 registers and up to four FMA units.
function multiplyEightRows(pass: Pass, c: usize, addend: usize): void {
  multiplyRows(8, pass, 0, c, addend);
}

/** `rows` is a constant, so the tests on it compile away. @inline */
function multiplyRows(rows: i32, pass: Pass, firstColumn: i32, c: usize, addend: usize): void {
  let panel = pass.panels + pass.panelStride * (firstColumn / PANEL_COLUMNS);
  for (let column = firstColumn; column < pass.columns; column += PANEL_COLUMNS, panel += pass.panelStride) {
    // Where only the left half of a panel exists, reading the right half of an operand could leave the memory.
    const half: usize = pass.columns - column > 4 ? 16 : 0;
    let left0 = biasAt(pass, bytes(column));
    let right0 = biasAt(pass, bytes(column) + half);
    let left1 = left0;
    let right1 = right0;
    let left2 = left0;
    let right2 = right0;
    let left3 = left0;
    let right3 = right0;
    let left4 = left0;
    let right4 = right0;
    let left5 = left0;
    let right5 = right0;
    let left6 = left0;
    let right6 = right0;
    let left7 = left0;
    let right7 = right0;

    let a = pass.strip;
    let b = panel;
    const end = panel + PANEL_STEP * pass.depth;
    keepRowAddresses(rows, a);
    /** @unroll */
    while (b !== end) {
      const bLeft = v128.load(b);
      const bRight = v128.load(b, 16);
      const a0 = v128.load32_splat(a, 0 * STRIP_PITCH);
      left0 = multiplyAdd(a0, bLeft, left0);
      right0 = multiplyAdd(a0, bRight, right0);
      if (rows > 1) {
        const a1 = v128.load32_splat(a, 1 * STRIP_PITCH);
        left1 = multiplyAdd(a1, bLeft, left1);
        right1 = multiplyAdd(a1, bRight, right1);
      }
      if (rows > 2) {
        const a2 = v128.load32_splat(a, 2 * STRIP_PITCH);
        left2 = multiplyAdd(a2, bLeft, left2);
        right2 = multiplyAdd(a2, bRight, right2);
      }
      if (rows > 3) {
        const a3 = v128.load32_splat(a, 3 * STRIP_PITCH);
        left3 = multiplyAdd(a3, bLeft, left3);
        right3 = multiplyAdd(a3, bRight, right3);
      }
      if (rows > 4) {
        const a4 = v128.load32_splat(a, 4 * STRIP_PITCH);
        left4 = multiplyAdd(a4, bLeft, left4);
        right4 = multiplyAdd(a4, bRight, right4);
      }
      if (rows > 5) {
        const a5 = v128.load32_splat(a, 5 * STRIP_PITCH);
        left5 = multiplyAdd(a5, bLeft, left5);
        right5 = multiplyAdd(a5, bRight, right5);
      }
      if (rows > 6) {
        const a6 = v128.load32_splat(a, 6 * STRIP_PITCH);
        left6 = multiplyAdd(a6, bLeft, left6);
        right6 = multiplyAdd(a6, bRight, right6);
      }
      if (rows > 7) {
        const a7 = v128.load32_splat(a, 7 * STRIP_PITCH);
        left7 = multiplyAdd(a7, bLeft, left7);
        right7 = multiplyAdd(a7, bRight, right7);
      }
      a += 4;
      b += PANEL_STEP;
    }

    // One test for all the rows: in a shallow product, a branch for each row shows.
    if (addend) {
      const from = addend + bytes(column);
      const stride = pass.cStride;
      left0 = f32x4.add(left0, v128.load(from));
      right0 = f32x4.add(right0, v128.load(from + half));
      if (rows > 1) left1 = f32x4.add(left1, v128.load(from + stride));
      if (rows > 1) right1 = f32x4.add(right1, v128.load(from + half + stride));
      if (rows > 2) left2 = f32x4.add(left2, v128.load(from + 2 * stride));
      if (rows > 2) right2 = f32x4.add(right2, v128.load(from + half + 2 * stride));
      if (rows > 3) left3 = f32x4.add(left3, v128.load(from + 3 * stride));
      if (rows > 3) right3 = f32x4.add(right3, v128.load(from + half + 3 * stride));
      if (rows > 4) left4 = f32x4.add(left4, v128.load(from + 4 * stride));
      if (rows > 4) right4 = f32x4.add(right4, v128.load(from + half + 4 * stride));
      if (rows > 5) left5 = f32x4.add(left5, v128.load(from + 5 * stride));
      if (rows > 5) right5 = f32x4.add(right5, v128.load(from + half + 5 * stride));
      if (rows > 6) left6 = f32x4.add(left6, v128.load(from + 6 * stride));
      if (rows > 6) right6 = f32x4.add(right6, v128.load(from + half + 6 * stride));
      if (rows > 7) left7 = f32x4.add(left7, v128.load(from + 7 * stride));
      if (rows > 7) right7 = f32x4.add(right7, v128.load(from + half + 7 * stride));
    }
    if (pass.clamps) {
      const low = f32x4.splat(pass.low);
      const high = f32x4.splat(pass.high);
      left0 = clamp(left0, low, high);
      right0 = clamp(right0, low, high);
      left1 = clamp(left1, low, high);
      right1 = clamp(right1, low, high);
      left2 = clamp(left2, low, high);
      right2 = clamp(right2, low, high);
      left3 = clamp(left3, low, high);
      right3 = clamp(right3, low, high);
      left4 = clamp(left4, low, high);
      right4 = clamp(right4, low, high);
      left5 = clamp(left5, low, high);
      right5 = clamp(right5, low, high);
      left6 = clamp(left6, low, high);
      right6 = clamp(right6, low, high);
      left7 = clamp(left7, low, high);
      right7 = clamp(right7, low, high);
    }
    const width = pass.columns - column;
    const to = select<usize>(pass.edge, c + bytes(column), width < PANEL_COLUMNS);
    const toStride = select<usize>(PANEL_STEP, pass.cStride, width < PANEL_COLUMNS);
    storeRow(left0, right0, to);
    if (rows > 1) storeRow(left1, right1, to + toStride);
    if (rows > 2) storeRow(left2, right2, to + 2 * toStride);
    if (rows > 3) storeRow(left3, right3, to + 3 * toStride);
    if (rows > 4) storeRow(left4, right4, to + 4 * toStride);
    if (rows > 5) storeRow(left5, right5, to + 5 * toStride);
    if (rows > 6) storeRow(left6, right6, to + 6 * toStride);
    if (rows > 7) storeRow(left7, right7, to + 7 * toStride);
    if (width < PANEL_COLUMNS) storeEdge(pass, rows, c + bytes(column), width);
  }
}

/**
 * V8 adds a splat's constant offset to the memory's address with an instruction of its own, which it repeats on every
 * turn of a loop unless it has met the same sum before the loop. @inline
 */
function keepRowAddresses(rows: i32, strip: usize): void {
  if (rows > 1) v128.load32_splat(strip, 1 * STRIP_PITCH);
  if (rows > 2) v128.load32_splat(strip, 2 * STRIP_PITCH);
  if (rows > 3) v128.load32_splat(strip, 3 * STRIP_PITCH);
  if (rows > 4) v128.load32_splat(strip, 4 * STRIP_PITCH);
  if (rows > 5) v128.load32_splat(strip, 5 * STRIP_PITCH);
  if (rows > 6) v128.load32_splat(strip, 6 * STRIP_PITCH);
  if (rows > 7) v128.load32_splat(strip, 7 * STRIP_PITCH);
}

// A row that the strips leave over takes four panels at a time, for eight independent sums.
function multiplySpareRow(pass: Pass, c: usize, addend: usize): void {
  const stride = pass.panelStride;
  let column = 0;
  for (let panel = pass.panels; column + 32 <= pass.columns; column += 32, panel += 4 * stride) {
    const at = bytes(column);
    let left0 = biasAt(pass, at);
    let right0 = biasAt(pass, at + 16);
    let left1 = biasAt(pass, at + 32);
    let right1 = biasAt(pass, at + 48);
    let left2 = biasAt(pass, at + 64);
    let right2 = biasAt(pass, at + 80);
    let left3 = biasAt(pass, at + 96);
    let right3 = biasAt(pass, at + 112);
    const end = panel + PANEL_STEP * pass.depth;
    for (let a = pass.strip, b = panel; b !== end; a += 4, b += PANEL_STEP) {
      const factor = v128.load32_splat(a);
      left0 = multiplyAdd(factor, v128.load(b), left0);
      right0 = multiplyAdd(factor, v128.load(b, 16), right0);
      left1 = multiplyAdd(factor, v128.load(b + stride), left1);
      right1 = multiplyAdd(factor, v128.load(b + stride, 16), right1);
      left2 = multiplyAdd(factor, v128.load(b + 2 * stride), left2);
      right2 = multiplyAdd(factor, v128.load(b + 2 * stride, 16), right2);
      left3 = multiplyAdd(factor, v128.load(b + 3 * stride), left3);
      right3 = multiplyAdd(factor, v128.load(b + 3 * stride, 16), right3);
    }
    const low = f32x4.splat(pass.low);
    const high = f32x4.splat(pass.high);
    storeSums(left0, right0, c + at, addend ? addend + at : 0, 16, pass.clamps, low, high);
    storeSums(left1, right1, c + at + 32, addend ? addend + at + 32 : 0, 16, pass.clamps, low, high);
    storeSums(left2, right2, c + at + 64, addend ? addend + at + 64 : 0, 16, pass.clamps, low, high);
    storeSums(left3, right3, c + at + 96, addend ? addend + at + 96 : 0, 16, pass.clamps, low, high);
  }
  multiplyRows(1, pass, column, c, addend);
}

/**
 * A product of one row waits for memory, which gives one stream a third more than it gives four. So this reads the
 * panels in order, and finds its eight independent sums along the depth.
 */
export function multiplyLoneRow(pass: Pass, c: usize, addend: usize): void {
  for (let column = 0, panel = pass.panels; column < pass.columns; column += PANEL_COLUMNS, panel += pass.panelStride) {
    const width = pass.columns - column;
    const half: usize = width > 4 ? 16 : 0;
    let left0 = biasAt(pass, bytes(column));
    let right0 = biasAt(pass, bytes(column) + half);
    let left1 = f32x4.splat(0);
    let right1 = left1;
    let left2 = left1;
    let right2 = left1;
    let left3 = left1;
    let right3 = left1;
    let a = pass.strip;
    let b = panel;
    for (const end = panel + PANEL_STEP * (pass.depth & ~3); b !== end; a += 16, b += 4 * PANEL_STEP) {
      // Loads are the limit here, so the four factors share one.
      const factors = v128.load(a);
      const a0 = v128.shuffle<f32>(factors, factors, 0, 0, 0, 0);
      left0 = multiplyAdd(a0, v128.load(b), left0);
      right0 = multiplyAdd(a0, v128.load(b, 16), right0);
      const a1 = v128.shuffle<f32>(factors, factors, 1, 1, 1, 1);
      left1 = multiplyAdd(a1, v128.load(b, 32), left1);
      right1 = multiplyAdd(a1, v128.load(b, 48), right1);
      const a2 = v128.shuffle<f32>(factors, factors, 2, 2, 2, 2);
      left2 = multiplyAdd(a2, v128.load(b, 64), left2);
      right2 = multiplyAdd(a2, v128.load(b, 80), right2);
      const a3 = v128.shuffle<f32>(factors, factors, 3, 3, 3, 3);
      left3 = multiplyAdd(a3, v128.load(b, 96), left3);
      right3 = multiplyAdd(a3, v128.load(b, 112), right3);
    }
    for (const end = panel + PANEL_STEP * pass.depth; b !== end; a += 4, b += PANEL_STEP) {
      const a0 = v128.load32_splat(a);
      left0 = multiplyAdd(a0, v128.load(b), left0);
      right0 = multiplyAdd(a0, v128.load(b, 16), right0);
    }
    const left = f32x4.add(f32x4.add(left0, left1), f32x4.add(left2, left3));
    const right = f32x4.add(f32x4.add(right0, right1), f32x4.add(right2, right3));
    const to = width < PANEL_COLUMNS ? pass.edge : c + bytes(column);
    const from = addend ? addend + bytes(column) : 0;
    storeSums(left, right, to, from, half, pass.clamps, f32x4.splat(pass.low), f32x4.splat(pass.high));
    if (width < PANEL_COLUMNS) storeEdge(pass, 1, c + bytes(column), width);
  }
}

/** @inline */
function biasAt(pass: Pass, offset: usize): v128 {
  return pass.bias ? v128.load(pass.bias + offset) : f32x4.splat(0);
}

/** @inline */
function storeSums(
  left: v128,
  right: v128,
  to: usize,
  addend: usize,
  half: usize,
  clamps: Flag,
  low: v128,
  high: v128,
): void {
  if (addend) {
    left = f32x4.add(left, v128.load(addend));
    right = f32x4.add(right, v128.load(addend + half));
  }
  if (clamps) {
    left = clamp(left, low, high);
    right = clamp(right, low, high);
  }
  storeRow(left, right, to);
}

/** @inline */
function storeRow(left: v128, right: v128, to: usize): void {
  v128.store(to, left);
  v128.store(to, right, 16);
}

function storeEdge(pass: Pass, rows: i32, c: usize, width: i32): void {
  for (let from = pass.edge; rows > 0; rows--, from += PANEL_STEP, c += pass.cStride) {
    storeLanes(c, v128.load(from), width);
    if (width > 4) storeLanes(c + 16, v128.load(from, 16), width - 4);
  }
}
