// The 8-bit micro-kernel: rows of codes times one panel of packed weights.

import { Flag } from "../runtime/types";
import { byteDot, saturatedPairs, saturatingByteDot, splitByteDot } from "../simd/byte-dot";
import { Encoder, encode, scaled } from "./codes";

/** How the micro-kernel multiplies. @shared */
export enum DotKind {
  /** Codes widened to 16 bits, two products a lane. It is exact on every engine. */
  Wide,
  /** `byteDot`, on an engine that reads codes as unsigned. */
  Unsigned,
  /** `byteDot`, on an engine that reads codes as signed. A word after each panel's steps says whether it could wrap. */
  Signed,
  /** `splitByteDot`, which stands in for the signed dot in a panel where that could wrap. */
  Split,
  /** `saturatingByteDot`, kept exact: the few steps whose weights could saturate it are widened instead. */
  Saturating,
  /** Codes and weights that are both 16 bits already, as Winograd's points are. */
  Points,
}

/** Two products of 255 and this still fit in 16 bits. @shared */
export const NARROW_WEIGHT: i32 = 64;

/** What becomes of the integer sums. @shared */
export enum SumOutput {
  Integers,
  Floats,
  Codes,
}

/** 4x8 leaves room for both weight vectors and a splat in x86's 16 registers. @shared */
export const CODE_PANEL_COLUMNS: i32 = 8;

/** The size of a step of a byte dot: four codes of each column. */
export const BYTE_STEP: usize = 32;

/** A panel starts with the sum of each of its columns. @shared */
export const CODE_PANEL_HEADER: i32 = 32;

/**
 * The saturating dot has its steps sorted, with this after them. First come couples whose products fit in 16 bits
 * together, then steps that fit alone, and last those that could saturate.
 */
@unmanaged
export class StepTable {
  coupled: u16;
  /** With the coupled ones. */
  safe: u16;

  /** The depth of each step, as a u16. */
  @inline get entries(): usize {
    return changetype<usize>(this) + offsetof<StepTable>();
  }
}

/** One call's operands. Each pair of vectors holds a number for each of the panel's columns. */
@unmanaged
export class PanelJob {
  /** What each sum starts from: the bias, less the share of the rows' zero point. */
  start0: v128;
  start1: v128;
  weightZero0: v128;
  weightZero1: v128;
  scale0: v128;
  scale1: v128;
  shift0: v128;
  shift1: v128;
  /** For `saturatingByteDot`: its ones, and a mask for the steps that it cannot take. */
  ones: v128;
  evenBytes: v128;
  dot: DotKind;
  output: SumOutput;
  encoder: Encoder;
  /** Rows of codes, in the form that `dot` reads. Past their end they meet weights of zero. */
  rows: usize;
  rowStride: usize;
  rowCount: i32;
  /** The sum of each row's codes, or 0 if the weights' zero points are all zero. */
  rowSums: usize;
  weights: usize;
  weightsEnd: usize;
  out: usize;
  outStride: usize;
}

/** In this file's inlined functions `dot` is a constant, so the tests on it compile away. @inline */
function addProducts(dot: DotKind, weights: v128, codes: v128, sums: v128, ones: v128): v128 {
  if (dot === DotKind.Unsigned) return byteDot(weights, codes, sums);
  if (dot === DotKind.Split) return splitByteDot(weights, codes, sums);
  if (dot === DotKind.Saturating) return saturatingByteDot(weights, codes, sums, ones);
  return i32x4.add(sums, i32x4.dot_i16x8_s(weights, codes));
}

/** Two steps are widened as one, which saves a quarter of the multiplications. @inline */
function addCouple(first: v128, firstCodes: v128, second: v128, secondCodes: v128, sums: v128, ones: v128): v128 {
  const pairs = i16x8.add(saturatedPairs(first, firstCodes), saturatedPairs(second, secondCodes));
  return i32x4.add(sums, i32x4.dot_i16x8_s(pairs, ones));
}

/** Engines widen each vector once, however many products it is in. @inline */
function addWidened(weights: v128, codes: v128, sums: v128, evenBytes: v128): v128 {
  const even = i32x4.dot_i16x8_s(i16x8.shr_s(i16x8.shl(weights, 8), 8), v128.and(codes, evenBytes));
  return i32x4.add(i32x4.add(sums, even), i32x4.dot_i16x8_s(i16x8.shr_s(weights, 8), i16x8.shr_u(codes, 8)));
}

/** @inline */
function storeWords(job: PanelJob, out: usize, left: v128, right: v128): void {
  if (job.output === SumOutput.Floats) {
    left = scaled(left, job.scale0, job.shift0);
    right = scaled(right, job.scale1, job.shift1);
  }
  v128.store(out, left);
  v128.store(out, right, 16);
}

/** Finishes the sums of two rows, which may be the same one. @inline */
export function storeTwoRows(job: PanelJob, upper: usize, lower: usize, s0: v128, s1: v128, s2: v128, s3: v128): void {
  if (job.output === SumOutput.Codes) {
    const leftScale = job.scale0;
    const leftShift = job.shift0;
    const rightScale = job.scale1;
    const rightShift = job.shift1;
    const x0 = scaled(s0, leftScale, leftShift);
    const x1 = scaled(s1, rightScale, rightShift);
    const codes = encode(job.encoder, x0, x1, scaled(s2, leftScale, leftShift), scaled(s3, rightScale, rightShift));
    v128.store64_lane(upper, codes, 0);
    v128.store64_lane(lower, codes, 1);
  } else {
    storeWords(job, upper, s0, s1);
    storeWords(job, lower, s2, s3);
  }
}

/** @inline */
function lessWeightZero(sums: v128, rowSum: usize, weightZero: v128): v128 {
  return i32x4.sub(sums, i32x4.mul(v128.load32_splat(rowSum), weightZero));
}

/** Computes the rows from `first` up to `end`, `height` at a time, which is the constant 1, 3 or 4. @inline */
function multiplyGroups(dot: DotKind, height: i32, job: PanelJob, first: i32, end: i32): void {
  for (let row = first; row < end; row += height) {
    let a0 = job.rows + job.rowStride * row;
    let a1 = a0 + job.rowStride;
    let a2 = a1 + job.rowStride;
    let a3 = a2 + job.rowStride;
    let s00 = job.start0;
    let s01 = job.start1;
    let s10 = s00;
    let s11 = s01;
    let s20 = s00;
    let s21 = s01;
    let s30 = s00;
    let s31 = s01;

    const isSorted = dot === DotKind.Saturating;
    const table = changetype<StepTable>(job.weightsEnd);
    const ones = isSorted ? job.ones : s00;
    let weights = job.weights;
    let depths = table.entries;
    const couplesEnd = isSorted ? weights + BYTE_STEP * table.coupled : 0;
    for (; isSorted && weights < couplesEnd; weights += 2 * BYTE_STEP, depths += 4) {
      const k: usize = load<u16>(depths);
      const nextK: usize = load<u16>(depths, 2);
      const left = v128.load(weights);
      const right = v128.load(weights, 16);
      const nextLeft = v128.load(weights, 32);
      const nextRight = v128.load(weights, 48);
      let codes = v128.load32_splat(a0 + k);
      let nextCodes = v128.load32_splat(a0 + nextK);
      s00 = addCouple(left, codes, nextLeft, nextCodes, s00, ones);
      s01 = addCouple(right, codes, nextRight, nextCodes, s01, ones);
      if (height === 1) continue;
      codes = v128.load32_splat(a1 + k);
      nextCodes = v128.load32_splat(a1 + nextK);
      s10 = addCouple(left, codes, nextLeft, nextCodes, s10, ones);
      s11 = addCouple(right, codes, nextRight, nextCodes, s11, ones);
      codes = v128.load32_splat(a2 + k);
      nextCodes = v128.load32_splat(a2 + nextK);
      s20 = addCouple(left, codes, nextLeft, nextCodes, s20, ones);
      s21 = addCouple(right, codes, nextRight, nextCodes, s21, ones);
    }

    const safeEnd = isSorted ? job.weights + BYTE_STEP * table.safe : job.weightsEnd;
    for (; weights < safeEnd; weights += dot === DotKind.Wide ? 16 : BYTE_STEP, depths += 2) {
      const k: usize = isSorted ? load<u16>(depths) : 0;
      const left = dot === DotKind.Wide ? v128.load8x8_s(weights) : v128.load(weights);
      const right = dot === DotKind.Wide ? v128.load8x8_s(weights, 8) : v128.load(weights, 16);
      let codes = v128.load32_splat(a0 + k);
      s00 = addProducts(dot, left, codes, s00, ones);
      s01 = addProducts(dot, right, codes, s01, ones);
      if (height > 1) {
        codes = v128.load32_splat(a1 + k);
        s10 = addProducts(dot, left, codes, s10, ones);
        s11 = addProducts(dot, right, codes, s11, ones);
        codes = v128.load32_splat(a2 + k);
        s20 = addProducts(dot, left, codes, s20, ones);
        s21 = addProducts(dot, right, codes, s21, ones);
      }
      if (height > 3) {
        codes = v128.load32_splat(a3 + k);
        s30 = addProducts(dot, left, codes, s30, ones);
        s31 = addProducts(dot, right, codes, s31, ones);
      }
      if (isSorted) continue;
      a0 += 4;
      a1 += 4;
      a2 += 4;
      a3 += 4;
    }
    // Steps that could saturate take the wide dot, on the even bytes and on the odd ones.
    for (; isSorted && weights < job.weightsEnd; weights += BYTE_STEP, depths += 2) {
      const k: usize = load<u16>(depths);
      const mask = job.evenBytes;
      const left = v128.load(weights);
      const right = v128.load(weights, 16);
      let codes = v128.load32_splat(a0 + k);
      s00 = addWidened(left, codes, s00, mask);
      s01 = addWidened(right, codes, s01, mask);
      if (height === 1) continue;
      codes = v128.load32_splat(a1 + k);
      s10 = addWidened(left, codes, s10, mask);
      s11 = addWidened(right, codes, s11, mask);
      codes = v128.load32_splat(a2 + k);
      s20 = addWidened(left, codes, s20, mask);
      s21 = addWidened(right, codes, s21, mask);
    }

    if (job.rowSums) {
      const rowSums = job.rowSums + (row << 2);
      s00 = lessWeightZero(s00, rowSums, job.weightZero0);
      s01 = lessWeightZero(s01, rowSums, job.weightZero1);
      if (height > 1) {
        s10 = lessWeightZero(s10, rowSums + 4, job.weightZero0);
        s11 = lessWeightZero(s11, rowSums + 4, job.weightZero1);
        s20 = lessWeightZero(s20, rowSums + 8, job.weightZero0);
        s21 = lessWeightZero(s21, rowSums + 8, job.weightZero1);
      }
      if (height > 3) {
        s30 = lessWeightZero(s30, rowSums + 12, job.weightZero0);
        s31 = lessWeightZero(s31, rowSums + 12, job.weightZero1);
      }
    }

    const stride = job.outStride;
    const out = job.out + stride * row;
    if (height === 1) storeTwoRows(job, out, out, s00, s01, s00, s01);
    else storeTwoRows(job, out, out + stride, s00, s01, s10, s11);
    if (height === 3) storeTwoRows(job, out + 2 * stride, out + 2 * stride, s20, s21, s20, s21);
    if (height === 4) storeTwoRows(job, out + 2 * stride, out + 3 * stride, s20, s21, s30, s31);
  }
}

/** @inline */
function multiplyWith(dot: DotKind, height: i32, job: PanelJob): void {
  const grouped = job.rowCount - (job.rowCount % height);
  multiplyGroups(dot, height, job, 0, grouped);
  multiplyGroups(dot, 1, job, grouped, job.rowCount);
}

// Each dot has a function of its own, or the optimizer would fold the copies back into one that tests `dot` as it runs.
function multiplyWide(job: PanelJob): void {
  multiplyWith(DotKind.Wide, 4, job);
}

function multiplyBytes(job: PanelJob): void {
  multiplyWith(DotKind.Unsigned, 4, job);
}

function multiplySplit(job: PanelJob): void {
  multiplyWith(DotKind.Split, 4, job);
}

// Its ones take a register, and a fourth row would spill on Node 22.
function multiplySaturating(job: PanelJob): void {
  multiplyWith(DotKind.Saturating, 3, job);
}

function multiplyPoints(job: PanelJob): void {
  multiplyWith(DotKind.Points, 4, job);
}

/** Writes all 8 columns of every row. */
export function multiplyPanel(job: PanelJob): void {
  if (job.dot === DotKind.Wide) multiplyWide(job);
  else if (job.dot === DotKind.Saturating) multiplySaturating(job);
  else if (job.dot === DotKind.Points) multiplyPoints(job);
  else if (job.dot === DotKind.Signed && load<Flag>(job.weightsEnd)) multiplySplit(job);
  else multiplyBytes(job);
}
