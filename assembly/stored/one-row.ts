// A product of one row reads each weight once, so it waits for memory. It unpacks codes in registers, and walks through
// the two halves of its tile side by side, since two distant streams keep more reads in flight than one does.

import { finishRow } from "../gemm/epilogue";
import { bytes } from "../gemm/loops";
import { HAS_RELAXED_SIMD, multiplyAdd } from "../simd/lanes";
import { INTEGERS_AT, PanelProductArgs, RunDot, recordBytes, START_AT, SUM_AT } from "./input";
import { decodeTerms, highMaskOf, lowMaskOf, OFFSETS_AT, panelOf, quadOf, runCount, TERM_BYTES } from "./panel";
import { addDot, addRun } from "./run";

/** Takes a few rows one at a time. Scratch: the terms of two panels, and then the tile's sums. @kernel */
export function panelsByRow(args: PanelProductArgs, tile: i32, scratch: usize): void {
  const first = tile * args.tileColumns;
  const count = min(args.tileColumns, args.columns - first);
  const half = ((count + 7) >> 3) << 2;
  const sums = scratch + TERM_BYTES * runCount(args);
  for (let column = 0; column < half; column += 4) {
    const left = panelOf(args, first + column);
    const right = panelOf(args, first + column + half);
    decodeTerms(args, left, args.centre, scratch);
    decodeTerms(args, right, args.centre, scratch + 16);
    for (let row = 0; row < args.rows; row++) {
      const records = args.records + recordBytes(args.dot) * runCount(args) * row;
      const to = sums + bytes(row * args.tileColumns + column);
      multiplyByKind(args, left + args.codesAt, right + args.codesAt, records, scratch, to, to + bytes(half));
    }
  }
  for (let row = 0; row < args.rows; row++) {
    const place = args.output + bytes(row * args.columns + first);
    finishRow(args, sums + bytes(row * args.tileColumns), place, first, count, scratch);
  }
}

function multiplyByKind(
  args: PanelProductArgs,
  left: usize,
  right: usize,
  records: usize,
  terms: usize,
  leftTo: usize,
  rightTo: usize,
): void {
  const bits = args.bits;
  // biome-ignore format: a table, one kind to a line
  if (HAS_RELAXED_SIMD && args.dot === RunDot.Pairs) {
    if (bits === 4) multiply(RunDot.Pairs, 4, false, args, left, right, records, terms, leftTo, rightTo);
    else if (bits === 5) multiply(RunDot.Pairs, 5, false, args, left, right, records, terms, leftTo, rightTo);
    else if (bits === 6) multiply(RunDot.Pairs, 6, false, args, left, right, records, terms, leftTo, rightTo);
    else if (bits === 3) multiply(RunDot.Pairs, 3, false, args, left, right, records, terms, leftTo, rightTo);
    else multiply(RunDot.Pairs, 2, false, args, left, right, records, terms, leftTo, rightTo);
  } else if (args.levels) multiply(RunDot.Words, 4, true, args, left, right, records, terms, leftTo, rightTo);
  else if (bits === 8) multiply(RunDot.Words, 8, false, args, left, right, records, terms, leftTo, rightTo);
  else if (bits === 4) multiply(RunDot.Words, 4, false, args, left, right, records, terms, leftTo, rightTo);
  else if (bits === 5) multiply(RunDot.Words, 5, false, args, left, right, records, terms, leftTo, rightTo);
  else if (bits === 6) multiply(RunDot.Words, 6, false, args, left, right, records, terms, leftTo, rightTo);
  else if (bits === 3) multiply(RunDot.Words, 3, false, args, left, right, records, terms, leftTo, rightTo);
  else multiply(RunDot.Words, 2, false, args, left, right, records, terms, leftTo, rightTo);
}

/** One row times the codes of two panels. The first three arguments are constants. @inline */
function multiply(
  dot: RunDot,
  bits: i32,
  hasLevels: bool,
  args: PanelProductArgs,
  left: usize,
  right: usize,
  record: usize,
  terms: usize,
  leftTo: usize,
  rightTo: usize,
): void {
  const low = lowMaskOf(bits);
  // Levels come with no high plane, so they take the place of its mask.
  const high = hasLevels ? v128.load(args.levels) : highMaskOf(bits);
  const filler = i16x8.splat(dot === RunDot.Pairs ? 1 : 0xff);
  const hasShortRuns = args.runSize === 16;
  const hasOffsets = args.hasOffsets;
  const halfUnit: usize = dot === RunDot.Pairs ? 16 : 32;
  let leftTotal = f32x4.splat(0);
  let rightTotal = leftTotal;
  for (const end = terms + TERM_BYTES * runCount(args); terms !== end; left += bits << 4, right += bits << 4) {
    let leftSums = v128.load32_splat(record, START_AT);
    let integers = record + INTEGERS_AT;
    let rightSums = addHalfUnit(dot, bits, hasLevels, 0, leftSums, right, integers, low, high, filler);
    leftSums = addHalfUnit(dot, bits, hasLevels, 0, leftSums, left, integers, low, high, filler);
    integers += halfUnit;
    if (hasShortRuns) {
      leftTotal = finishRun(dot, leftTotal, leftSums, terms, record, hasOffsets, filler);
      rightTotal = finishRun(dot, rightTotal, rightSums, terms + 16, record, hasOffsets, filler);
      terms += TERM_BYTES;
      record += recordBytes(dot);
      leftSums = rightSums = v128.load32_splat(record, START_AT);
      integers = record + INTEGERS_AT;
    }
    leftSums = addHalfUnit(dot, bits, hasLevels, 4, leftSums, left, integers, low, high, filler);
    rightSums = addHalfUnit(dot, bits, hasLevels, 4, rightSums, right, integers, low, high, filler);
    leftTotal = finishRun(dot, leftTotal, leftSums, terms, record, hasOffsets, filler);
    rightTotal = finishRun(dot, rightTotal, rightSums, terms + 16, record, hasOffsets, filler);
    terms += TERM_BYTES;
    record += recordBytes(dot);
  }
  v128.store(leftTo, leftTotal);
  v128.store(rightTo, rightTotal);
}

/** Quads `j` to `j + 3`. @inline */
function addHalfUnit(
  dot: RunDot,
  bits: i32,
  hasLevels: bool,
  j: i32,
  sums: v128,
  unit: usize,
  integers: usize,
  low: v128,
  high: v128,
  lowBytes: v128,
): v128 {
  sums = addQuad(dot, hasLevels, 0, sums, quadOf(bits, unit, j, low, high), integers, high, lowBytes);
  sums = addQuad(dot, hasLevels, 1, sums, quadOf(bits, unit, j + 1, low, high), integers, high, lowBytes);
  sums = addQuad(dot, hasLevels, 2, sums, quadOf(bits, unit, j + 2, low, high), integers, high, lowBytes);
  return addQuad(dot, hasLevels, 3, sums, quadOf(bits, unit, j + 3, low, high), integers, high, lowBytes);
}

/** @inline */
function addQuad(
  dot: RunDot,
  hasLevels: bool,
  index: usize,
  sums: v128,
  codes: v128,
  integers: usize,
  levels: v128,
  lowBytes: v128,
): v128 {
  if (dot === RunDot.Pairs) return addDot(dot, sums, codes, v128.load32_splat(integers + 4 * index));
  if (hasLevels) codes = i8x16.swizzle(levels, codes);
  sums = addDot(dot, sums, v128.and(codes, lowBytes), v128.load32_splat(integers + 8 * index));
  return addDot(dot, sums, i16x8.shr_u(codes, 8), v128.load32_splat(integers + 8 * index + 4));
}

/** @inline */
function finishRun(
  dot: RunDot,
  total: v128,
  sums: v128,
  terms: usize,
  record: usize,
  hasOffsets: i32,
  ones: v128,
): v128 {
  total = addRun(dot, total, sums, v128.load(terms), v128.load32_splat(record), ones);
  return hasOffsets ? multiplyAdd(v128.load(terms, OFFSETS_AT), v128.load32_splat(record, SUM_AT), total) : total;
}
