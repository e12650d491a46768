// A product of one row reads each weight once, so it waits for memory. It unpacks codes in registers, and walks through
// the two halves of its tile side by side, since two distant streams keep more reads in flight than one does.

import { finishRow } from "../gemm/epilogue";
import { bytes } from "../gemm/loops";
import { HAS_RELAXED_SIMD, multiplyAdd } from "../simd/lanes";
import { INTEGERS_AT, PanelProductArgs, RunDot, recordBytes, START_AT, SUM_AT } from "./input";
import {
  decodeTerms,
  highMaskOf,
  lowMaskOf,
  OFFSETS_AT,
  panelOf,
  quadOf,
  runCount,
  TERM_BYTES,
  termRoom,
} from "./panel";
import { addDot, addRun, LOW_BYTES, ONES } from "./run";

/** One row times the codes of two panels. Their terms follow it in the scratch, and then the tile's sums. */
@unmanaged
class Pass {
  left: usize;
  right: usize;
  records: usize;
  leftSums: usize;
  rightSums: usize;
}

/** @shared */
export const PASS_BYTES: i32 = 64;

/** Takes a few rows one at a time. @kernel */
export function panelsByRow(args: PanelProductArgs, tile: i32, scratch: usize): void {
  const first = tile * args.tileColumns;
  const count = min(args.tileColumns, args.columns - first);
  const half = ((count + 7) >> 3) << 2;
  const pass = changetype<Pass>(scratch);
  const terms = scratch + PASS_BYTES;
  const sums = terms + termRoom(args);
  for (let column = 0; column < half; column += 4) {
    const left = panelOf(args, first + column);
    const right = panelOf(args, first + column + half);
    decodeTerms(args, left, args.centre, terms);
    decodeTerms(args, right, args.centre, terms + 16);
    pass.left = left + args.codesAt;
    pass.right = right + args.codesAt;
    for (let row = 0; row < args.rows; row++) {
      pass.records = args.records + recordBytes(args.dot) * runCount(args) * row;
      pass.leftSums = sums + bytes(row * args.tileColumns + column);
      pass.rightSums = pass.leftSums + bytes(half);
      if (HAS_RELAXED_SIMD && args.dot === RunDot.Pairs) passInPairs(args, pass);
      else passInWords(args, pass);
    }
  }
  for (let row = 0; row < args.rows; row++) {
    const place = args.output + bytes(row * args.columns + first);
    finishRow(args, sums + bytes(row * args.tileColumns), place, first, count, scratch);
  }
}

function passInPairs(args: PanelProductArgs, pass: Pass): void {
  if (args.bits === 4) pairsOfFour(args, pass);
  else if (args.bits === 5) pairsOfFive(args, pass);
  else if (args.bits === 6) pairsOfSix(args, pass);
  else if (args.bits === 3) pairsOfThree(args, pass);
  else pairsOfTwo(args, pass);
}

function passInWords(args: PanelProductArgs, pass: Pass): void {
  if (args.levels) wordsOfLevels(args, pass);
  else if (args.bits === 8) wordsOfEight(args, pass);
  else if (args.bits === 4) wordsOfFour(args, pass);
  else if (args.bits === 5) wordsOfFive(args, pass);
  else if (args.bits === 6) wordsOfSix(args, pass);
  else if (args.bits === 3) wordsOfThree(args, pass);
  else wordsOfTwo(args, pass);
}

// Each kind is a function of its own. Expanded side by side, the optimizer would merge them before it folds constants.
function pairsOfTwo(args: PanelProductArgs, pass: Pass): void {
  multiply(RunDot.Pairs, 2, false, args, pass);
}

function pairsOfThree(args: PanelProductArgs, pass: Pass): void {
  multiply(RunDot.Pairs, 3, false, args, pass);
}

function pairsOfFour(args: PanelProductArgs, pass: Pass): void {
  multiply(RunDot.Pairs, 4, false, args, pass);
}

function pairsOfFive(args: PanelProductArgs, pass: Pass): void {
  multiply(RunDot.Pairs, 5, false, args, pass);
}

function pairsOfSix(args: PanelProductArgs, pass: Pass): void {
  multiply(RunDot.Pairs, 6, false, args, pass);
}

function wordsOfTwo(args: PanelProductArgs, pass: Pass): void {
  multiply(RunDot.Words, 2, false, args, pass);
}

function wordsOfThree(args: PanelProductArgs, pass: Pass): void {
  multiply(RunDot.Words, 3, false, args, pass);
}

function wordsOfFour(args: PanelProductArgs, pass: Pass): void {
  multiply(RunDot.Words, 4, false, args, pass);
}

function wordsOfFive(args: PanelProductArgs, pass: Pass): void {
  multiply(RunDot.Words, 5, false, args, pass);
}

function wordsOfSix(args: PanelProductArgs, pass: Pass): void {
  multiply(RunDot.Words, 6, false, args, pass);
}

function wordsOfEight(args: PanelProductArgs, pass: Pass): void {
  multiply(RunDot.Words, 8, false, args, pass);
}

function wordsOfLevels(args: PanelProductArgs, pass: Pass): void {
  multiply(RunDot.Words, 4, true, args, pass);
}

/** The first three arguments are constants. @inline */
function multiply(dot: RunDot, bits: i32, hasLevels: bool, args: PanelProductArgs, pass: Pass): void {
  const low = lowMaskOf(args.bits);
  // Levels come with no high plane, so they take the place of its mask.
  const high = hasLevels ? v128.load(args.levels) : highMaskOf(args.bits);
  const filler = v128.load32_splat(dot === RunDot.Pairs ? ONES : LOW_BYTES);
  let left = pass.left;
  let right = pass.right;
  let record = pass.records;
  let terms = changetype<usize>(pass) + PASS_BYTES;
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
  v128.store(pass.leftSums, leftTotal);
  v128.store(pass.rightSums, rightTotal);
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
  if (dot === RunDot.Pairs) {
    sums = addDot(dot, sums, quadOf(bits, unit, j, low, high), v128.load32_splat(integers));
    sums = addDot(dot, sums, quadOf(bits, unit, j + 1, low, high), v128.load32_splat(integers, 4));
    sums = addDot(dot, sums, quadOf(bits, unit, j + 2, low, high), v128.load32_splat(integers, 8));
    return addDot(dot, sums, quadOf(bits, unit, j + 3, low, high), v128.load32_splat(integers, 12));
  }
  sums = addWords(hasLevels, sums, quadOf(bits, unit, j, low, high), integers, high, lowBytes);
  sums = addWords(hasLevels, sums, quadOf(bits, unit, j + 1, low, high), integers + 8, high, lowBytes);
  sums = addWords(hasLevels, sums, quadOf(bits, unit, j + 2, low, high), integers + 16, high, lowBytes);
  return addWords(hasLevels, sums, quadOf(bits, unit, j + 3, low, high), integers + 24, high, lowBytes);
}

/** A quad's even bytes, and then its odd ones. @inline */
function addWords(hasLevels: bool, sums: v128, codes: v128, integers: usize, levels: v128, lowBytes: v128): v128 {
  if (hasLevels) codes = i8x16.swizzle(levels, codes);
  sums = addDot(RunDot.Words, sums, v128.and(codes, lowBytes), v128.load32_splat(integers));
  return addDot(RunDot.Words, sums, i16x8.shr_u(codes, 8), v128.load32_splat(integers, 4));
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
