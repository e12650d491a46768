// Exact 8-bit products on x86 without VNNI, whose byte dot adds pairs of products in 16 bits and saturates there. It does
// twice the wide dot's work for as long as its sums stay in 16 bits, so each code is taken apart:
//
//   code = mean + deviation
//
// The mean is that of the code's channel in this tile, and is multiplied once for all rows. Deviations are the dot's
// signed operand, and the weights plus 128 its unsigned one. No weights can saturate it while two deviations add up to at
// most 128. The few that do not are outliers, and are multiplied singly.
//
// Deviations are small, and so are their sums. By Cauchy and Schwarz, a sum is at most the norm of its deviations times
// that of its weights, which says how many steps a run may have before its sums are widened. That bears on speed alone.

import { touch } from "../gemm/strip";
import { ceilDiv } from "../runtime/types";
import { saturatedPairs, saturatingByteDot } from "../simd/byte-dot";
import { storeTransposed } from "../simd/lanes";
import { fillLoosely } from "./codes";
import { BYTE_STEP, CODE_GROUP_ROWS, CodePanel, PanelJob, storePair } from "./panel";

/** From one row of sums to the next. Two panels lie side by side, which makes a vector of codes. */
export const SUMS_STRIDE: usize = 64;

/** A step of a group: four deviations of each of its rows. */
const GROUP_STEP: usize = 16;

/** Past one outlier in this many codes, the wide dot is faster. */
const CODES_PER_OUTLIER: usize = 24;

/** Means of 16 rows leave the deviations 3% wider, which shows in the length of the runs. */
const MOST_SAMPLES = 64;

/** Fewer would ask for the next panel faster than memory gives it. */
const TOUCHING_GROUPS = 4;

/** A little under (32767 / 4)^2, since the product that meets it is rounded. */
const MOST_SQUARES: f32 = 67100000;

@unmanaged
class Outlier {
  /** Where its row's sums lie. `addOutliers` splats this with the deviation, and shifts it out. */
  sums: u16;
  deviation: i16;
  /** Where its channel's first weight lies in a panel's steps. */
  weights: u32;
}

/**
 * Four rows of deviations. Their steps follow, and then a vector of offsets for each 4 steps. An offset is what the
 * weights' extra 128 takes from a row's 16-bit sums, from the first step on.
 */
@unmanaged
class Group {
  /** From `measureRuns`. */
  squares: v128;
  /** The offset of all the steps, in 32 bits. */
  offset: v128;

  @inline get steps(): usize {
    return changetype<usize>(this) + offsetof<Group>();
  }
}

/** A tile's rows, taken apart. */
@unmanaged
export class NarrowRows {
  /** These are in memory, since V8 would rebuild a constant at each use. */
  wordOnes: v128;
  byteOnes: v128;
  topBits: v128;
  pairLimit: v128;
  halfLimit: v128;
  mostSquares: v128;
  /** Half of each channel's mean, which is even. */
  halves: usize;
  groups: usize;
  stepsBytes: usize;
  groupBytes: usize;
  outliers: usize;
  outliersEnd: usize;
  /** The present panel's weights plus 128. */
  weights: usize;
  weightsEnd: usize;
  /** Where the next panel is touched, and how far each step moves on. */
  ahead: usize;
  aheadStep: usize;
}

/** The squares of half of each signed byte, rounded up, in pairs. @inline */
function squaresAt(step: usize): v128 {
  const half = i8x16.avgr_u(i8x16.abs(v128.load(step)), i8x16.splat(0));
  return saturatedPairs(half, half);
}

/** The greater of each two neighbouring words of `a`, and then of `b`, in each of their 16-bit halves. @inline */
function greaterWords(a: v128, b: v128): v128 {
  return i16x8.max_u(v128.shuffle<i32>(a, b, 0, 2, 4, 6), v128.shuffle<i32>(a, b, 1, 3, 5, 7));
}

/**
 * For runs of 4, 8, 16 and 32 steps, at least a quarter of the greatest sum of squares that a 16-bit lane meets. There is
 * a vector at each `stride` for every 4 of `depth`, with zeros up to a multiple of 16.
 */
export function measureRuns(step: usize, stride: usize, depth: usize): v128 {
  let most4 = i16x8.splat(0);
  let most8 = most4;
  let most16 = most4;
  let most32 = most4;
  let sum8 = most4;
  let sum16 = most4;
  let sum32 = most4;
  for (let k: usize = 0; k < depth; k += 16, step += 4 * stride) {
    const half = i16x8.add(squaresAt(step), squaresAt(step + stride));
    const sum4 = i16x8.add(half, i16x8.add(squaresAt(step + 2 * stride), squaresAt(step + 3 * stride)));
    sum8 = k & 16 ? i16x8.add_sat_u(sum8, sum4) : sum4;
    sum16 = k & 48 ? i16x8.add_sat_u(sum16, sum4) : sum4;
    sum32 = k & 112 ? i16x8.add_sat_u(sum32, sum4) : sum4;
    most4 = i16x8.max_u(most4, sum4);
    most8 = i16x8.max_u(most8, sum8);
    most16 = i16x8.max_u(most16, sum16);
    most32 = i16x8.max_u(most32, sum32);
  }
  const halves = greaterWords(greaterWords(most4, most8), greaterWords(most16, most32));
  const most = i32x4.shr_u(i16x8.max_u(halves, i32x4.shl(halves, 16)), 16);
  // One that saturated may be as much as 64 squares of 64.
  return f32x4.convert_i32x4_s(i32x4.add(most, i32x4.shl(i32x4.shr_u(i32x4.add(most, i32x4.splat(1)), 16), 18)));
}

/** Any numbers would give the same sums, so a sample of the rows will do. */
function estimateMeans(job: PanelJob, depth: usize, flips: v128, halves: usize): void {
  const gap = ceilDiv(job.rowCount, MOST_SAMPLES);
  const samples = ceilDiv(job.rowCount, gap);
  const stride = job.rowStride * gap;
  // 1 / (2 * samples), in 15 bits.
  const share = i16x8.splat(<i16>(16384 / samples));
  for (let k: usize = 0; k < depth; k += 16) {
    let low = i16x8.splat(0);
    let high = low;
    for (let at = job.rows + k, left = samples; left > 0; left--, at += stride) {
      const codes = v128.xor(v128.load(at), flips);
      low = i16x8.add(low, i16x8.extend_low_i8x16_u(codes));
      high = i16x8.add(high, i16x8.extend_high_i8x16_u(codes));
    }
    v128.store(halves + k, i8x16.narrow_i16x8_s(i16x8.q15mulr_sat_s(low, share), i16x8.q15mulr_sat_s(high, share)));
  }
}

/**
 * Marks the signed codes that are no outliers. Of two deviations that add up to more than 128, each that is past 64 is
 * one, and so is any that does not fit in a byte. @inline
 */
function inliersOf(narrow: NarrowRows, codes: v128, means: v128): v128 {
  const deviations = i8x16.sub_sat_s(codes, means);
  const isLargePair = i16x8.gt_s(i16x8.abs(saturatedPairs(deviations, narrow.byteOnes)), narrow.pairLimit);
  const isSmall = i8x16.le_u(i8x16.abs(deviations), narrow.halfLimit);
  return v128.andnot(i8x16.eq(deviations, i8x16.sub(codes, means)), v128.andnot(isLargePair, isSmall));
}

/** @inline */
function bitsOf(inliers: v128, row: i32): u64 {
  return (<u64>i8x16.bitmask(inliers)) << (16 * row);
}

function writeOffsets(narrow: NarrowRows, group: Group): void {
  const ones = narrow.byteOnes;
  const offsets = group.steps + narrow.stepsBytes;
  let running = i16x8.splat(0);
  let total = running;
  for (let step = group.steps; step < offsets; step += 4 * GROUP_STEP) {
    const half = i16x8.add(saturatedPairs(v128.load(step), ones), saturatedPairs(v128.load(step, 16), ones));
    const rest = i16x8.add(saturatedPairs(v128.load(step, 32), ones), saturatedPairs(v128.load(step, 48), ones));
    const sums = i16x8.add(half, rest);
    running = i16x8.sub(running, i16x8.shl(sums, 7));
    total = i32x4.sub(total, i32x4.dot_i16x8_s(sums, narrow.wordOnes));
    v128.store(offsets + (step - group.steps) / 4, running);
  }
  group.offset = i32x4.shl(total, 7);
}

/**
 * Takes the job's rows apart, with `flip` to make them unsigned. `space` has twice the room of whole groups of them, if
 * each is 16 bytes longer than whole vectors. Returns false if they have too many outliers.
 */
export function narrowRows(job: PanelJob, narrow: NarrowRows, depth: usize, flip: i32, space: usize): bool {
  const padded = (depth + 15) & ~15;
  const groups = (job.rowCount + 3) >> 2;
  const stepsBytes = CODE_GROUP_ROWS * padded;
  narrow.wordOnes = i16x8.splat(1);
  narrow.byteOnes = i8x16.splat(1);
  narrow.topBits = i8x16.splat(-128);
  narrow.pairLimit = i16x8.splat(128);
  narrow.halfLimit = i8x16.splat(64);
  narrow.mostSquares = f32x4.splat(MOST_SQUARES);
  narrow.halves = space;
  narrow.groups = space + padded;
  narrow.stepsBytes = stepsBytes;
  narrow.groupBytes = offsetof<Group>() + stepsBytes + padded;
  narrow.outliers = narrow.groups + narrow.groupBytes * groups;
  estimateMeans(job, depth, i8x16.splat(<i8>flip), space);

  const signs = i8x16.splat(<i8>(flip ^ 0x80));
  let outliers = narrow.outliers;
  const allowance = (stepsBytes / CODES_PER_OUTLIER) * offsetof<Outlier>();
  // Each group adds its allowance to a small reserve, so that a tile with too many fails early.
  let outliersLimit = outliers + allowance * (groups >> 3);
  const stride = job.rowStride;
  const lastRow = job.rows + stride * (job.rowCount - 1);
  for (let row = 0; row < job.rowCount; row += CODE_GROUP_ROWS) {
    const group = changetype<Group>(narrow.groups + narrow.groupBytes * (row >> 2));
    outliersLimit += allowance;
    // The spare rows of a short group repeat the last one.
    const a0 = job.rows + stride * row;
    const a1 = min(a0 + stride, lastRow);
    const a2 = min(a1 + stride, lastRow);
    const a3 = min(a2 + stride, lastRow);
    for (let k: usize = 0; k < depth; k += 16) {
      const halves = v128.load(space + k);
      const means = v128.xor(i8x16.add(halves, halves), narrow.topBits);
      const x0 = v128.xor(v128.load(a0 + k), signs);
      const x1 = v128.xor(v128.load(a1 + k), signs);
      const x2 = v128.xor(v128.load(a2 + k), signs);
      const x3 = v128.xor(v128.load(a3 + k), signs);
      const in0 = inliersOf(narrow, x0, means);
      const in1 = inliersOf(narrow, x1, means);
      const in2 = inliersOf(narrow, x2, means);
      const in3 = inliersOf(narrow, x3, means);
      const d0 = v128.and(i8x16.sub(x0, means), in0);
      const d1 = v128.and(i8x16.sub(x1, means), in1);
      const d2 = v128.and(i8x16.sub(x2, means), in2);
      const d3 = v128.and(i8x16.sub(x3, means), in3);
      storeTransposed(d0, d1, d2, d3, group.steps + CODE_GROUP_ROWS * k, GROUP_STEP);
      let found = ~(bitsOf(in0, 0) | bitsOf(in1, 1) | bitsOf(in2, 2) | bitsOf(in3, 3));
      for (; found; found &= found - 1) {
        const channel = k + <usize>(ctz(found) & 15);
        const line = <i32>(ctz(found) >> 4);
        if (channel >= depth || row + line >= job.rowCount) continue;
        if (outliers === outliersLimit) return false;
        const code = <i32>load<u8>(a0 + stride * line + channel) ^ flip;
        const outlier = changetype<Outlier>(outliers);
        outlier.deviation = <i16>(code - 2 * <i32>load<u8>(space + channel));
        outlier.sums = <u16>(SUMS_STRIDE * (row + line));
        outlier.weights = <u32>((channel >> 2) * BYTE_STEP + (channel & 3));
        outliers += offsetof<Outlier>();
      }
    }
    const used = CODE_GROUP_ROWS * ((depth + 3) & ~3);
    fillLoosely(group.steps + used, i8x16.splat(0), <i32>(stepsBytes - used));
    writeOffsets(narrow, group);
    group.squares = measureRuns(group.steps, GROUP_STEP, depth);
  }
  narrow.outliersEnd = outliers;
  return true;
}

/** Starts every row's sums from the means' products, and writes the weights plus 128 to `unsigned`. */
function multiplyMeans(job: PanelJob, narrow: NarrowRows, unsigned: usize): void {
  const twos = i16x8.add(narrow.wordOnes, narrow.wordOnes);
  const topBits = narrow.topBits;
  narrow.weights = unsigned;
  let start0 = job.start0;
  let start1 = job.start1;
  for (let from = job.weights, end = job.weightsEnd, halves = narrow.halves; from < end; from += BYTE_STEP) {
    const left = v128.load(from);
    const right = v128.load(from, 16);
    const half = v128.load32_splat(halves);
    start0 = saturatingByteDot(left, half, start0, twos);
    start1 = saturatingByteDot(right, half, start1, twos);
    storePair(unsigned, v128.xor(left, topBits), v128.xor(right, topBits));
    unsigned += BYTE_STEP;
    halves += 4;
  }
  narrow.weightsEnd = unsigned;
  for (let row = 0, out = job.out; row < job.rowCount; row++, out += SUMS_STRIDE) storePair(out, start0, start1);
}

/** `widens` is a constant. @inline */
function addStep(widens: bool, sums: v128, deviations: v128, weights: v128, ones: v128): v128 {
  if (widens) return saturatingByteDot(deviations, weights, sums, ones);
  return i16x8.add(sums, saturatedPairs(deviations, weights));
}

/** @inline */
function addToRow(isWide: bool, sums: usize, left: v128, right: v128, factors: v128): void {
  v128.store(sums, i32x4.add(v128.load(sums), isWide ? left : i32x4.dot_i16x8_s(left, factors)));
  v128.store(sums, i32x4.add(v128.load(sums, 16), isWide ? right : i32x4.dot_i16x8_s(right, factors)), 16);
}

/** How `multiplyGroup` goes through a panel. */
enum Pace {
  /** The 16-bit sums of a run start from its offset, and so may wrap on the way. */
  Runs,
  /** The same, while it touches the next panel, which costs a few percent. */
  TouchingRuns,
  /** Each step is widened at once, and the whole panel is one run. The touches are free here. */
  Steps,
}

/** `pace` is a constant. @inline */
function multiplyGroup(pace: Pace, narrow: NarrowRows, group: Group, runBytes: usize, out: usize): void {
  const widens = pace === Pace.Steps;
  const ones = narrow.wordOnes;
  const aheadStep = narrow.aheadStep;
  const first = narrow.weights;
  const end = narrow.weightsEnd;
  const offsets = group.steps + narrow.stepsBytes;
  let step = group.steps;
  let weights = first;
  let ahead = narrow.ahead;
  let before = i16x8.splat(0);
  // V8 adds the offset of a splat to the memory's address at each turn, unless that sum is at hand already.
  v128.load32_splat(step, 4);
  v128.load32_splat(step, 8);
  v128.load32_splat(step, 12);
  do {
    const runEnd = widens ? end : min(weights + runBytes, end);
    const upToEnd = widens ? group.offset : v128.load(offsets + 16 * ((runEnd - first - 1) / (4 * BYTE_STEP)));
    const offset = i16x8.sub(upToEnd, before);
    before = upToEnd;
    let s00 = v128.shuffle<i32>(offset, offset, 0, 0, 0, 0);
    let s10 = v128.shuffle<i32>(offset, offset, 1, 1, 1, 1);
    let s20 = v128.shuffle<i32>(offset, offset, 2, 2, 2, 2);
    let s30 = v128.shuffle<i32>(offset, offset, 3, 3, 3, 3);
    let s01 = s00;
    let s11 = s10;
    let s21 = s20;
    let s31 = s30;
    do {
      if (pace !== Pace.Runs) ahead = touch(ahead, aheadStep);
      const left = v128.load(weights);
      const right = v128.load(weights, 16);
      let deviations = v128.load32_splat(step);
      s00 = addStep(widens, s00, deviations, left, ones);
      s01 = addStep(widens, s01, deviations, right, ones);
      deviations = v128.load32_splat(step, 4);
      s10 = addStep(widens, s10, deviations, left, ones);
      s11 = addStep(widens, s11, deviations, right, ones);
      deviations = v128.load32_splat(step, 8);
      s20 = addStep(widens, s20, deviations, left, ones);
      s21 = addStep(widens, s21, deviations, right, ones);
      deviations = v128.load32_splat(step, 12);
      s30 = addStep(widens, s30, deviations, left, ones);
      s31 = addStep(widens, s31, deviations, right, ones);
      step += GROUP_STEP;
      weights += BYTE_STEP;
    } while (weights < runEnd);
    addToRow(widens, out, s00, s01, ones);
    addToRow(widens, out + SUMS_STRIDE, s10, s11, ones);
    addToRow(widens, out + 2 * SUMS_STRIDE, s20, s21, ones);
    addToRow(widens, out + 3 * SUMS_STRIDE, s30, s31, ones);
  } while (!widens && weights < end);
  if (pace !== Pace.Runs) narrow.ahead = ahead;
}

// Each has a function of its own, or the optimizer would fold the copies back into one that tests `pace` as it runs.

function multiplyInRuns(narrow: NarrowRows, group: Group, runBytes: usize, out: usize): void {
  multiplyGroup(Pace.Runs, narrow, group, runBytes, out);
}

function multiplyInTouchingRuns(narrow: NarrowRows, group: Group, runBytes: usize, out: usize): void {
  multiplyGroup(Pace.TouchingRuns, narrow, group, runBytes, out);
}

function multiplyInSteps(narrow: NarrowRows, group: Group, out: usize): void {
  multiplyGroup(Pace.Steps, narrow, group, 0, out);
}

/** One row of a group, with each step widened. */
function multiplyLine(narrow: NarrowRows, group: Group, line: i32, out: usize): void {
  const ones = narrow.wordOnes;
  let left = v128.load32_splat(changetype<usize>(group) + offsetof<Group>("offset") + 4 * line);
  let right = left;
  let step = group.steps + 4 * line;
  for (let weights = narrow.weights, end = narrow.weightsEnd; weights < end; weights += BYTE_STEP, step += GROUP_STEP) {
    const deviations = v128.load32_splat(step);
    left = saturatingByteDot(deviations, v128.load(weights), left, ones);
    right = saturatingByteDot(deviations, v128.load(weights, 16), right, ones);
  }
  addToRow(true, out, left, right, ones);
}

function addOutliers(job: PanelJob, narrow: NarrowRows): void {
  // A load from 3 bytes before a channel's first weight has each column's at the top of a lane.
  const steps = job.weights - 3;
  const out = job.out;
  for (let at = narrow.outliers, end = narrow.outliersEnd; at < end; at += offsetof<Outlier>()) {
    const outlier = changetype<Outlier>(at);
    const weights = steps + outlier.weights;
    const deviation = i32x4.shr_u(v128.load32_splat(at), 16);
    const left = i32x4.shr_s(v128.load(weights), 24);
    addToRow(false, out + outlier.sums, left, i32x4.shr_s(v128.load(weights, 16), 24), deviation);
  }
}

/**
 * Writes up to whole groups of rows, `SUMS_STRIDE` apart. `space` has as much room as the panel's steps take. Meanwhile the
 * first groups touch the steps at `next`, so that `multiplyMeans` need not wait for them.
 */
export function multiplyNarrow(job: PanelJob, narrow: NarrowRows, panel: CodePanel, space: usize, next: usize): void {
  multiplyMeans(job, narrow, space);
  // One or two rows that are left over take less time than a group would.
  const groups = (job.rowCount + 1) >> 2;
  narrow.ahead = next;
  narrow.aheadStep = BYTE_STEP / min(groups, TOUCHING_GROUPS);
  let out = job.out;
  let at = narrow.groups;
  for (let i = 0; i < groups; i++, out += CODE_GROUP_ROWS * SUMS_STRIDE, at += narrow.groupBytes) {
    if (i === TOUCHING_GROUPS) narrow.aheadStep = 0;
    const group = changetype<Group>(at);
    const fits = i32x4.bitmask(f32x4.le(f32x4.mul(group.squares, panel.squares), narrow.mostSquares));
    const runBytes = (2 * BYTE_STEP) << popcnt(fits);
    if (!fits) multiplyInSteps(narrow, group, out);
    else if (i < TOUCHING_GROUPS) multiplyInTouchingRuns(narrow, group, runBytes, out);
    else multiplyInRuns(narrow, group, runBytes, out);
  }
  for (let line = 0; line < job.rowCount - CODE_GROUP_ROWS * groups; line++) {
    multiplyLine(narrow, changetype<Group>(at), line, out + SUMS_STRIDE * line);
  }
  addOutliers(job, narrow);
}
