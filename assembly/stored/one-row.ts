// A product of one row reads each weight once, so it waits for memory. It unpacks codes in registers, and walks through
// the two halves of its tile side by side, since two distant streams keep more reads in flight than one does.

import { finishRow } from "../gemm/epilogue";
import { bytes } from "../gemm/loops";
import { Flag } from "../runtime/types";
import { areNormal, WIDENING, widenNormal } from "../simd/half";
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

/** One row times two panels. Their terms follow it in the scratch, and then the tile's sums. */
@unmanaged
class Pass {
  left: usize;
  right: usize;
  /** Otherwise the scales are normal float16s and all that the runs have, so they are widened in registers. */
  hasTerms: Flag;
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
  const hasOnlyScales = args.hasHalfScales && args.runsPerBlock === 1 && !args.hasOffsets;
  for (let column = 0; column < half; column += 4) {
    pass.left = panelOf(args, first + column);
    pass.right = panelOf(args, first + column + half);
    pass.hasTerms = <Flag>(
      !(hasOnlyScales && areNormal(pass.left, 4 * args.blocks) && areNormal(pass.right, 4 * args.blocks))
    );
    if (pass.hasTerms) {
      decodeTerms(args, pass.left, args.centre, terms);
      decodeTerms(args, pass.right, args.centre, terms + 16);
    }
    for (let row = 0; row < args.rows; row++) {
      pass.records = args.records + recordBytes(args.dot) * runCount(args) * row;
      pass.leftSums = sums + bytes(row * args.tileColumns + column);
      pass.rightSums = pass.leftSums + bytes(half);
      if (HAS_RELAXED_SIMD && args.dot === RunDot.Pairs) passInPairs(args, pass);
      else passInWords(args, pass);
      if (args.hasOffsets) addOffsets(args, pass, terms);
    }
  }
  for (let row = 0; row < args.rows; row++) {
    const place = args.output + bytes(row * args.columns + first);
    finishRow(args, sums + bytes(row * args.tileColumns), place, first, count, scratch);
  }
}

function addOffsets(args: PanelProductArgs, pass: Pass, terms: usize): void {
  const step = recordBytes(args.dot);
  let left = v128.load(pass.leftSums);
  let right = v128.load(pass.rightSums);
  for (let record = pass.records, end = record + step * runCount(args); record !== end; record += step) {
    const sum = v128.load32_splat(record, SUM_AT);
    left = multiplyAdd(v128.load(terms, OFFSETS_AT), sum, left);
    right = multiplyAdd(v128.load(terms, OFFSETS_AT + 16), sum, right);
    terms += TERM_BYTES;
  }
  v128.store(pass.leftSums, left);
  v128.store(pass.rightSums, right);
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

/** The first three arguments are constants. Codes of 2, 3 and 6 bits come in runs of 16, and the others of 32. @inline */
function multiply(dot: RunDot, bits: i32, hasLevels: bool, args: PanelProductArgs, pass: Pass): void {
  const low = lowMaskOf(args.bits);
  // Levels come with no high plane, so they take the place of its mask.
  const high = hasLevels ? v128.load(args.levels) : highMaskOf(args.bits);
  const filler = v128.load32_splat(dot === RunDot.Pairs ? ONES : LOW_BYTES);
  const highBits = v128.load32_splat(WIDENING, 4);
  const rebias = v128.load32_splat(WIDENING, 8);
  const hasShortRuns = bits < 4 || bits === 6;
  const hasTerms = hasShortRuns || pass.hasTerms;
  const toRight = pass.right - pass.left;
  const end = pass.left + args.panelBytes;
  let left = pass.left + args.codesAt;
  let record = pass.records;
  let scales = hasTerms ? changetype<usize>(pass) + PASS_BYTES : pass.left;
  let leftTotal = f32x4.splat(0);
  let rightTotal = leftTotal;
  do {
    const right = left + toRight;
    let leftSums = v128.load32_splat(record, START_AT);
    let rightSums = addHalfUnit(dot, bits, hasLevels, 0, leftSums, right, record, low, high, filler);
    leftSums = addHalfUnit(dot, bits, hasLevels, 0, leftSums, left, record, low, high, filler);
    // A branch here also keeps older V8 from moving all the loads to the top, where they would not fit in registers.
    let leftScales: v128;
    let rightScales: v128;
    if (hasTerms) {
      leftScales = v128.load(scales);
      rightScales = v128.load(scales, 16);
      scales += TERM_BYTES;
    } else {
      leftScales = widenNormal(scales, highBits, rebias);
      rightScales = widenNormal(scales + toRight, highBits, rebias);
      scales += 8;
    }
    let later = record + (dot === RunDot.Pairs ? 16 : 32);
    if (hasShortRuns) {
      leftTotal = addRun(dot, leftTotal, leftSums, leftScales, v128.load32_splat(record), filler);
      rightTotal = addRun(dot, rightTotal, rightSums, rightScales, v128.load32_splat(record), filler);
      leftScales = v128.load(scales);
      rightScales = v128.load(scales, 16);
      scales += TERM_BYTES;
      later = record += recordBytes(dot);
      leftSums = rightSums = v128.load32_splat(record, START_AT);
    }
    leftSums = addHalfUnit(dot, bits, hasLevels, 4, leftSums, left, later, low, high, filler);
    rightSums = addHalfUnit(dot, bits, hasLevels, 4, rightSums, right, later, low, high, filler);
    leftTotal = addRun(dot, leftTotal, leftSums, leftScales, v128.load32_splat(record), filler);
    rightTotal = addRun(dot, rightTotal, rightSums, rightScales, v128.load32_splat(record), filler);
    record += recordBytes(dot);
    left += bits << 4;
  } while (left !== end);
  v128.store(pass.leftSums, leftTotal);
  v128.store(pass.rightSums, rightTotal);
}

/** Quads `j` to `j + 3`, with the first integers of `record`. @inline */
function addHalfUnit(
  dot: RunDot,
  bits: i32,
  hasLevels: bool,
  j: i32,
  sums: v128,
  unit: usize,
  record: usize,
  low: v128,
  high: v128,
  lowBytes: v128,
): v128 {
  if (dot === RunDot.Pairs) {
    sums = addDot(dot, sums, quadOf(bits, unit, j, low, high), v128.load32_splat(record, INTEGERS_AT));
    sums = addDot(dot, sums, quadOf(bits, unit, j + 1, low, high), v128.load32_splat(record, INTEGERS_AT + 4));
    sums = addDot(dot, sums, quadOf(bits, unit, j + 2, low, high), v128.load32_splat(record, INTEGERS_AT + 8));
    return addDot(dot, sums, quadOf(bits, unit, j + 3, low, high), v128.load32_splat(record, INTEGERS_AT + 12));
  }
  sums = addWords(hasLevels, sums, quadOf(bits, unit, j, low, high), record, high, lowBytes);
  sums = addWords(hasLevels, sums, quadOf(bits, unit, j + 1, low, high), record + 8, high, lowBytes);
  sums = addWords(hasLevels, sums, quadOf(bits, unit, j + 2, low, high), record + 16, high, lowBytes);
  return addWords(hasLevels, sums, quadOf(bits, unit, j + 3, low, high), record + 24, high, lowBytes);
}

/** A quad's even bytes, and then its odd ones. @inline */
function addWords(hasLevels: bool, sums: v128, codes: v128, record: usize, levels: v128, lowBytes: v128): v128 {
  if (hasLevels) codes = i8x16.swizzle(levels, codes);
  sums = addDot(RunDot.Words, sums, v128.and(codes, lowBytes), v128.load32_splat(record, INTEGERS_AT));
  return addDot(RunDot.Words, sums, i16x8.shr_u(codes, 8), v128.load32_splat(record, INTEGERS_AT + 4));
}
