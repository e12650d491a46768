// A product of many rows unpacks two panels at a time into the cache, and passes all its rows by them in strips of 4.
// The micro-kernel thus knows nothing of formats.

import { finishRow } from "../gemm/epilogue";
import { bytes } from "../gemm/loops";
import { ceilDiv } from "../runtime/types";
import { HAS_RELAXED_SIMD, multiplyAdd, storeLanes } from "../simd/lanes";
import { INTEGERS_AT, PanelProductArgs, RunDot, recordBytes, START_AT, SUM_AT } from "./input";
import { decodeTerms, OFFSETS_AT, panelOf, runCount, TERM_BYTES, termRoom, unpackQuads } from "./panel";
import { addDot, addRun, LOW_BYTES, ONES } from "./run";

/** @shared */
export const RUN_STRIP_ROWS: i32 = 4;

/** The float totals of a strip, 8 to a row. @shared */
export const TOTALS_BYTES: i32 = 128;

/** Scratch: the totals, the terms of two panels, and their codes as bytes or words. @kernel */
export function panelsByStrip(args: PanelProductArgs, tile: i32, scratch: usize): void {
  const rowTiles = ceilDiv(args.rows, args.tileRows);
  const firstRow = (tile % rowTiles) * args.tileRows;
  const endRow = min(firstRow + args.tileRows, args.rows);
  const firstColumn = (tile / rowTiles) * args.tileColumns;
  const endColumn = min(firstColumn + args.tileColumns, args.columns);
  const terms = scratch + TOTALS_BYTES;
  const codes = terms + termRoom(args);
  for (let column = firstColumn; column < endColumn; column += 8) {
    unpackPair(args, column, terms, codes);
    const width = endColumn - column;
    for (let row = firstRow; row < endRow; row += RUN_STRIP_ROWS) {
      const records = args.records + recordBytes(args.dot) * runCount(args) * row;
      if (HAS_RELAXED_SIMD && args.dot === RunDot.Pairs) stripInPairs(args, records, scratch);
      else if (args.dot === RunDot.Quads) stripInQuads(args, records, scratch);
      else stripInWords(args, records, scratch);
      for (let i = 0; i < min(RUN_STRIP_ROWS, endRow - row); i++) {
        const place = args.output + bytes((row + i) * args.columns + column);
        storeLanes(place, v128.load(scratch + (i << 5)), width);
        if (width > 4) storeLanes(place + 16, v128.load(scratch + (i << 5), 16), width - 4);
      }
    }
  }
  for (let row = firstRow; row < endRow; row++) {
    const place = args.output + bytes(row * args.columns + firstColumn);
    finishRow(args, place, place, firstColumn, endColumn - firstColumn, scratch);
  }
}

/** A step of the micro-kernel takes a vector of each panel: a quad, or as words its even bytes and then its odd ones. */
function unpackPair(args: PanelProductArgs, column: i32, terms: usize, codes: usize): void {
  const step: usize = args.dot === RunDot.Words ? 64 : 32;
  for (let side = 0; side < 2; side++) {
    const panel = panelOf(args, column + 4 * side);
    decodeTerms(args, panel, args.centre, terms + 16 * side);
    unpackQuads(args, panel, codes + 16 * side, step);
  }
  const end = codes + step * runCount(args) * (args.runSize >> 2);
  if (args.dot === RunDot.Words) {
    const lowBytes = v128.load32_splat(LOW_BYTES);
    for (let at = codes; at !== end; at += 64) {
      const left = v128.load(at);
      const right = v128.load(at, 16);
      v128.store(at, v128.and(left, lowBytes));
      v128.store(at, v128.and(right, lowBytes), 16);
      v128.store(at, i16x8.shr_u(left, 8), 32);
      v128.store(at, i16x8.shr_u(right, 8), 48);
    }
  } else if (args.signsCodes) {
    const signs = i8x16.splat(-128);
    for (let at = codes; at !== end; at += 16) v128.store(at, v128.xor(v128.load(at), signs));
  }
}

function stripInPairs(args: PanelProductArgs, records: usize, totals: usize): void {
  multiplyStrip<i8>(RunDot.Pairs, args, records, totals);
}

function stripInQuads(args: PanelProductArgs, records: usize, totals: usize): void {
  multiplyStrip<i8>(RunDot.Quads, args, records, totals);
}

function stripInWords(args: PanelProductArgs, records: usize, totals: usize): void {
  multiplyStrip<i16>(RunDot.Words, args, records, totals);
}

/** 4 rows by 8 columns. The integer sums fill the registers, so the totals stay in memory. `dot` is a constant. @inline */
function multiplyStrip<Integer>(dot: RunDot, args: PanelProductArgs, record: usize, totals: usize): void {
  // This is `recordBytes(dot)`, in a form that can be the offset of a load.
  const pitch = INTEGERS_AT + 32 * sizeof<Integer>();
  const runCodes = <usize>args.runSize * (dot === RunDot.Words ? 16 : 8);
  const ones = v128.load32_splat(ONES);
  const termsEnd = totals + TOTALS_BYTES + TERM_BYTES * runCount(args);
  for (let at = totals; at !== totals + TOTALS_BYTES; at += 16) v128.store(at, f32x4.splat(0));
  let codes = totals + TOTALS_BYTES + termRoom(args);
  for (let terms = totals + TOTALS_BYTES; terms !== termsEnd; terms += TERM_BYTES, record += RUN_STRIP_ROWS * pitch) {
    let left0 = v128.load32_splat(record, START_AT);
    let left1 = v128.load32_splat(record, START_AT + pitch);
    let left2 = v128.load32_splat(record, START_AT + 2 * pitch);
    let left3 = v128.load32_splat(record, START_AT + 3 * pitch);
    let right0 = left0;
    let right1 = left1;
    let right2 = left2;
    let right3 = left3;
    const end = codes + runCodes;
    let integers = record + INTEGERS_AT;
    do {
      const left = v128.load(codes);
      const right = v128.load(codes, 16);
      const a0 = v128.load32_splat(integers);
      left0 = addDot(dot, left0, left, a0);
      right0 = addDot(dot, right0, right, a0);
      const a1 = v128.load32_splat(integers, pitch);
      left1 = addDot(dot, left1, left, a1);
      right1 = addDot(dot, right1, right, a1);
      const a2 = v128.load32_splat(integers, 2 * pitch);
      left2 = addDot(dot, left2, left, a2);
      right2 = addDot(dot, right2, right, a2);
      const a3 = v128.load32_splat(integers, 3 * pitch);
      left3 = addDot(dot, left3, left, a3);
      right3 = addDot(dot, right3, right, a3);
      codes += 32;
      integers += 4;
    } while (codes !== end);
    const leftScales = v128.load(terms);
    const rightScales = v128.load(terms, 16);
    finishRun(dot, totals, left0, right0, leftScales, rightScales, v128.load32_splat(record), ones);
    finishRun(dot, totals + 32, left1, right1, leftScales, rightScales, v128.load32_splat(record, pitch), ones);
    finishRun(dot, totals + 64, left2, right2, leftScales, rightScales, v128.load32_splat(record, 2 * pitch), ones);
    finishRun(dot, totals + 96, left3, right3, leftScales, rightScales, v128.load32_splat(record, 3 * pitch), ones);
    if (!args.hasOffsets) continue;
    for (let at = totals, from = record; at !== totals + TOTALS_BYTES; at += 32, from += pitch) {
      const sum = v128.load32_splat(from, SUM_AT);
      v128.store(at, multiplyAdd(v128.load(terms, OFFSETS_AT), sum, v128.load(at)));
      v128.store(at, multiplyAdd(v128.load(terms, OFFSETS_AT + 16), sum, v128.load(at, 16)), 16);
    }
  }
}

/** @inline */
function finishRun(
  dot: RunDot,
  totals: usize,
  left: v128,
  right: v128,
  leftScales: v128,
  rightScales: v128,
  inputScale: v128,
  ones: v128,
): void {
  v128.store(totals, addRun(dot, v128.load(totals), left, leftScales, inputScale, ones));
  v128.store(totals, addRun(dot, v128.load(totals, 16), right, rightScales, inputScale, ones), 16);
}
