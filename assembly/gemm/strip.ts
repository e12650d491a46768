// The micro-kernels. A strip is a few rows of A, copied to a fixed pitch so that one pointer reaches them all. A panel
// is 8 columns of B, stored depth first. Each output starts from its bias and takes its terms in order of depth, so a
// result does not depend on how the rows are cut into strips.

import { ceilDiv, Flag } from "../runtime/types";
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

/** c = clamp((bias + strip @ panels) * scale + shift + addend), for one strip. */
@unmanaged
export class Pass {
  strip: usize;
  depth: i32;
  panels: usize;
  panelStride: usize;
  columns: i32;
  cStride: usize;
  /** Each is a float for each column, or 0. There is no shift without a scale. */
  bias: usize;
  scale: usize;
  shift: usize;
  clamps: Flag;
  low: f32;
  high: f32;
  /** Room for 8 rows of one panel, where a last panel that is narrow leaves its results. */
  edge: usize;
  /** Where a pass of several rows starts to touch memory, and how far it moves on after each touch. */
  ahead: usize;
  aheadStep: usize;
}

/** Runs a pass on 1, 4, 5, 6 or 8 rows. `addend` is laid out as `c` is, and may be `c` or 0. @inline */
export function multiplyStrip(pass: Pass, rows: i32, c: usize, addend: usize): void {
  if (rows === 6) multiplySixRows(pass, c, addend);
  else if (rows === 4) multiplyFourRows(pass, c, addend);
  else if (rows === 5) multiplyFiveRows(pass, c, addend);
  else if (rows === 8) multiplyEightRows(pass, c, addend);
  else multiplyOneRow(pass, c, addend);
}

// With 4 rows, the sums, both vectors of B and every splat fit in x86's 16 registers, in any order of loads.
function multiplyFourRows(pass: Pass, c: usize, addend: usize): void {
  multiplyRows(4, pass, c, addend);
}

function multiplyFiveRows(pass: Pass, c: usize, addend: usize): void {
  multiplyRows(5, pass, c, addend);
}

// Twelve sums keep two FMA units 98% busy, against 91% for eight, but fit only if each splat is used as it is loaded.
function multiplySixRows(pass: Pass, c: usize, addend: usize): void {
  multiplyRows(6, pass, c, addend);
}

// For ARM's 32 registers and up to four FMA units.
function multiplyEightRows(pass: Pass, c: usize, addend: usize): void {
  multiplyRows(8, pass, c, addend);
}

/** `rows` is a constant, so the tests on it compile away. @inline */
function multiplyRows(rows: i32, pass: Pass, c: usize, addend: usize): void {
  let ahead = pass.ahead;
  const aheadStep = pass.aheadStep;
  for (let column = 0, panel = pass.panels; column < pass.columns; column += PANEL_COLUMNS, panel += pass.panelStride) {
    let left0 = leftAt(pass.bias, column);
    let right0 = rightAt(pass, pass.bias, column);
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
      /** @once */
      ahead = touch(ahead, aheadStep);
      const bLeft = v128.load(b);
      const bRight = v128.load(b, 16);
      const a0 = v128.load32_splat(a, 0 * STRIP_PITCH);
      left0 = multiplyAdd(a0, bLeft, left0);
      right0 = multiplyAdd(a0, bRight, right0);
      const a1 = v128.load32_splat(a, 1 * STRIP_PITCH);
      left1 = multiplyAdd(a1, bLeft, left1);
      right1 = multiplyAdd(a1, bRight, right1);
      const a2 = v128.load32_splat(a, 2 * STRIP_PITCH);
      left2 = multiplyAdd(a2, bLeft, left2);
      right2 = multiplyAdd(a2, bRight, right2);
      const a3 = v128.load32_splat(a, 3 * STRIP_PITCH);
      left3 = multiplyAdd(a3, bLeft, left3);
      right3 = multiplyAdd(a3, bRight, right3);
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
    if (pass.scale) {
      const leftScale = leftAt(pass.scale, column);
      const leftShift = leftAt(pass.shift, column);
      left0 = multiplyAdd(left0, leftScale, leftShift);
      left1 = multiplyAdd(left1, leftScale, leftShift);
      left2 = multiplyAdd(left2, leftScale, leftShift);
      left3 = multiplyAdd(left3, leftScale, leftShift);
      left4 = multiplyAdd(left4, leftScale, leftShift);
      left5 = multiplyAdd(left5, leftScale, leftShift);
      left6 = multiplyAdd(left6, leftScale, leftShift);
      left7 = multiplyAdd(left7, leftScale, leftShift);
      const rightScale = rightAt(pass, pass.scale, column);
      const rightShift = rightAt(pass, pass.shift, column);
      right0 = multiplyAdd(right0, rightScale, rightShift);
      right1 = multiplyAdd(right1, rightScale, rightShift);
      right2 = multiplyAdd(right2, rightScale, rightShift);
      right3 = multiplyAdd(right3, rightScale, rightShift);
      right4 = multiplyAdd(right4, rightScale, rightShift);
      right5 = multiplyAdd(right5, rightScale, rightShift);
      right6 = multiplyAdd(right6, rightScale, rightShift);
      right7 = multiplyAdd(right7, rightScale, rightShift);
    }
    if (addend) {
      const from = addend + bytes(column);
      const half = rightHalfAt(pass, column);
      const stride = pass.cStride;
      left0 = f32x4.add(left0, v128.load(from));
      right0 = f32x4.add(right0, v128.load(from + half));
      left1 = f32x4.add(left1, v128.load(from + stride));
      right1 = f32x4.add(right1, v128.load(from + half + stride));
      left2 = f32x4.add(left2, v128.load(from + 2 * stride));
      right2 = f32x4.add(right2, v128.load(from + half + 2 * stride));
      left3 = f32x4.add(left3, v128.load(from + 3 * stride));
      right3 = f32x4.add(right3, v128.load(from + half + 3 * stride));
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
    storeRow(left1, right1, to + toStride);
    storeRow(left2, right2, to + 2 * toStride);
    storeRow(left3, right3, to + 3 * toStride);
    if (rows > 4) storeRow(left4, right4, to + 4 * toStride);
    if (rows > 5) storeRow(left5, right5, to + 5 * toStride);
    if (rows > 6) storeRow(left6, right6, to + 6 * toStride);
    if (rows > 7) storeRow(left7, right7, to + 7 * toStride);
    if (width < PANEL_COLUMNS) storeEdge(pass, rows, c + bytes(column), width);
  }
}

/**
 * WebAssembly has no prefetch, and a load that misses soon stops the arithmetic. But loads that creep through memory
 * lead the processor's own prefetcher on, and so seldom miss. @inline
 */
export function touch(address: usize, step: usize): usize {
  load<u8>(address);
  return address + step;
}

/** How many touches a pass of several rows makes: one in each turn of the unrolled loop. @inline */
export function touchesOf(depth: i32, columns: i32): usize {
  return ceilDiv(depth, 4) * ceilDiv(columns, PANEL_COLUMNS);
}

/**
 * V8 adds a splat's constant offset to the memory's address with an instruction of its own, which it repeats on every
 * turn of a loop unless it has met the same sum before the loop. @inline
 */
function keepRowAddresses(rows: i32, strip: usize): void {
  v128.load32_splat(strip, 1 * STRIP_PITCH);
  v128.load32_splat(strip, 2 * STRIP_PITCH);
  v128.load32_splat(strip, 3 * STRIP_PITCH);
  if (rows > 4) v128.load32_splat(strip, 4 * STRIP_PITCH);
  if (rows > 5) v128.load32_splat(strip, 5 * STRIP_PITCH);
  if (rows > 6) v128.load32_splat(strip, 6 * STRIP_PITCH);
  if (rows > 7) v128.load32_splat(strip, 7 * STRIP_PITCH);
}

/**
 * One row waits for memory, which gives several distant streams more than it gives one, or several that are near. So
 * this walks through the four quarters of the panels at once. Past the last panel, the first of the four stands in.
 */
function multiplyOneRow(pass: Pass, c: usize, addend: usize): void {
  const quarter = PANEL_COLUMNS * ceilDiv(pass.columns, 4 * PANEL_COLUMNS);
  for (let column0 = 0; column0 < quarter; column0 += PANEL_COLUMNS) {
    const column1 = columnOr(pass, column0 + quarter, column0);
    const column2 = columnOr(pass, column0 + 2 * quarter, column0);
    const column3 = columnOr(pass, column0 + 3 * quarter, column0);
    let left0 = leftAt(pass.bias, column0);
    let right0 = rightAt(pass, pass.bias, column0);
    let left1 = leftAt(pass.bias, column1);
    let right1 = rightAt(pass, pass.bias, column1);
    let left2 = leftAt(pass.bias, column2);
    let right2 = rightAt(pass, pass.bias, column2);
    let left3 = leftAt(pass.bias, column3);
    let right3 = rightAt(pass, pass.bias, column3);

    let a = pass.strip;
    let b0 = panelAt(pass, column0);
    let b1 = panelAt(pass, column1);
    let b2 = panelAt(pass, column2);
    let b3 = panelAt(pass, column3);
    const end = a + bytes(pass.depth);
    /** @unroll */
    while (a !== end) {
      const factor = v128.load32_splat(a);
      left0 = multiplyAdd(factor, v128.load(b0), left0);
      right0 = multiplyAdd(factor, v128.load(b0, 16), right0);
      left1 = multiplyAdd(factor, v128.load(b1), left1);
      right1 = multiplyAdd(factor, v128.load(b1, 16), right1);
      left2 = multiplyAdd(factor, v128.load(b2), left2);
      right2 = multiplyAdd(factor, v128.load(b2, 16), right2);
      left3 = multiplyAdd(factor, v128.load(b3), left3);
      right3 = multiplyAdd(factor, v128.load(b3, 16), right3);
      a += 4;
      b0 += PANEL_STEP;
      b1 += PANEL_STEP;
      b2 += PANEL_STEP;
      b3 += PANEL_STEP;
    }
    finishPanel(pass, left0, right0, column0, c, addend);
    if (column1 !== column0) finishPanel(pass, left1, right1, column1, c, addend);
    if (column2 !== column0) finishPanel(pass, left2, right2, column2, c, addend);
    if (column3 !== column0) finishPanel(pass, left3, right3, column3, c, addend);
  }
}

/** @inline */
function columnOr(pass: Pass, column: i32, standIn: i32): i32 {
  return select<i32>(column, standIn, column < pass.columns);
}

/** @inline */
function panelAt(pass: Pass, column: i32): usize {
  return pass.panels + pass.panelStride * (<u32>column / PANEL_COLUMNS);
}

/** Where only the left half of a panel exists, reading the right half of an operand could leave the memory. @inline */
function rightHalfAt(pass: Pass, column: i32): usize {
  return pass.columns - column > 4 ? 16 : 0;
}

/** The left half of a panel's floats in `row`, or zeros if that is 0. @inline */
function leftAt(row: usize, column: i32): v128 {
  return row ? v128.load(row + bytes(column)) : f32x4.splat(0);
}

/** @inline */
function rightAt(pass: Pass, row: usize, column: i32): v128 {
  return row ? v128.load(row + bytes(column) + rightHalfAt(pass, column)) : f32x4.splat(0);
}

/** What `multiplyRows` does after its loop, for one row. */
function finishPanel(pass: Pass, left: v128, right: v128, column: i32, c: usize, addend: usize): void {
  if (pass.scale) {
    left = multiplyAdd(left, leftAt(pass.scale, column), leftAt(pass.shift, column));
    right = multiplyAdd(right, rightAt(pass, pass.scale, column), rightAt(pass, pass.shift, column));
  }
  if (addend) {
    left = f32x4.add(left, leftAt(addend, column));
    right = f32x4.add(right, rightAt(pass, addend, column));
  }
  if (pass.clamps) {
    left = clamp(left, f32x4.splat(pass.low), f32x4.splat(pass.high));
    right = clamp(right, f32x4.splat(pass.low), f32x4.splat(pass.high));
  }
  const width = pass.columns - column;
  storeLanes(c + bytes(column), left, width);
  if (width > 4) storeLanes(c + bytes(column) + 16, right, width - 4);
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
