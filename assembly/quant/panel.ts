// The 8-bit micro-kernel: rows of codes times one panel of packed weights.

import { byteDot } from "../simd/byte-dot";
import { multiplyAdd } from "../simd/lanes";
import { Encoder, encode, scaled } from "./codes";

/** How the micro-kernel multiplies. @shared */
export enum DotKind {
  /** Codes widened to 16 bits, two products a lane. It is exact on every engine. */
  Wide,
  /** `byteDot`, on an engine that reads codes as unsigned. */
  Unsigned,
  /** `byteDot`, on an engine that reads codes as signed. */
  Signed,
}

/** What becomes of the integer sums. @shared */
export enum SumOutput {
  Integers,
  Floats,
  Codes,
}

/** 4x8 leaves room for both weight vectors and a splat in x86's 16 registers. @shared */
export const CODE_PANEL_COLUMNS: i32 = 8;

/** A panel starts with the sum of each of its columns. @shared */
export const CODE_PANEL_HEADER: i32 = 32;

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

/** @inline */
function wideDot(weights: v128, codes: v128, sums: v128): v128 {
  return i32x4.add(sums, i32x4.dot_i16x8_s(weights, codes));
}

/** @inline */
function storeWords(job: PanelJob, out: usize, left: v128, right: v128): void {
  if (job.output === SumOutput.Floats) {
    left = multiplyAdd(f32x4.convert_i32x4_s(left), job.scale0, job.shift0);
    right = multiplyAdd(f32x4.convert_i32x4_s(right), job.scale1, job.shift1);
  }
  v128.store(out, left);
  v128.store(out, right, 16);
}

/** @inline */
function storeTwoRows(job: PanelJob, upper: usize, lower: usize, s0: v128, s1: v128, s2: v128, s3: v128): void {
  const left = job.scale0;
  const right = job.scale1;
  const codes = encode(job.encoder, scaled(s0, left), scaled(s1, right), scaled(s2, left), scaled(s3, right));
  v128.store64_lane(upper, codes, 0);
  v128.store64_lane(lower, codes, 1);
}

/** Writes all 8 columns of every row. The spare rows of the last group of four repeat the last row. */
export function multiplyPanel(job: PanelJob): void {
  for (let r0 = 0; r0 < job.rowCount; r0 += 4) {
    const last = job.rowCount - 1;
    const r1 = min(r0 + 1, last);
    const r2 = min(r0 + 2, last);
    const r3 = min(r0 + 3, last);
    let a0 = job.rows + job.rowStride * r0;
    let a1 = job.rows + job.rowStride * r1;
    let a2 = job.rows + job.rowStride * r2;
    let a3 = job.rows + job.rowStride * r3;
    let s00 = job.start0;
    let s01 = job.start1;
    let s10 = s00;
    let s11 = s01;
    let s20 = s00;
    let s21 = s01;
    let s30 = s00;
    let s31 = s01;

    let weights = job.weights;
    const end = job.weightsEnd;
    if (job.dot === DotKind.Wide) {
      do {
        const left = v128.load8x8_s(weights);
        const right = v128.load8x8_s(weights, 8);
        let codes = v128.load32_splat(a0);
        s00 = wideDot(left, codes, s00);
        s01 = wideDot(right, codes, s01);
        codes = v128.load32_splat(a1);
        s10 = wideDot(left, codes, s10);
        s11 = wideDot(right, codes, s11);
        codes = v128.load32_splat(a2);
        s20 = wideDot(left, codes, s20);
        s21 = wideDot(right, codes, s21);
        codes = v128.load32_splat(a3);
        s30 = wideDot(left, codes, s30);
        s31 = wideDot(right, codes, s31);
        a0 += 4;
        a1 += 4;
        a2 += 4;
        a3 += 4;
        weights += 16;
      } while (weights < end);
    } else {
      do {
        const left = v128.load(weights);
        const right = v128.load(weights, 16);
        let codes = v128.load32_splat(a0);
        s00 = byteDot(left, codes, s00);
        s01 = byteDot(right, codes, s01);
        codes = v128.load32_splat(a1);
        s10 = byteDot(left, codes, s10);
        s11 = byteDot(right, codes, s11);
        codes = v128.load32_splat(a2);
        s20 = byteDot(left, codes, s20);
        s21 = byteDot(right, codes, s21);
        codes = v128.load32_splat(a3);
        s30 = byteDot(left, codes, s30);
        s31 = byteDot(right, codes, s31);
        a0 += 4;
        a1 += 4;
        a2 += 4;
        a3 += 4;
        weights += 32;
      } while (weights < end);
    }

    const rowSums = job.rowSums;
    if (rowSums) {
      const left = job.weightZero0;
      const right = job.weightZero1;
      let sum = v128.load32_splat(rowSums + (r0 << 2));
      s00 = i32x4.sub(s00, i32x4.mul(sum, left));
      s01 = i32x4.sub(s01, i32x4.mul(sum, right));
      sum = v128.load32_splat(rowSums + (r1 << 2));
      s10 = i32x4.sub(s10, i32x4.mul(sum, left));
      s11 = i32x4.sub(s11, i32x4.mul(sum, right));
      sum = v128.load32_splat(rowSums + (r2 << 2));
      s20 = i32x4.sub(s20, i32x4.mul(sum, left));
      s21 = i32x4.sub(s21, i32x4.mul(sum, right));
      sum = v128.load32_splat(rowSums + (r3 << 2));
      s30 = i32x4.sub(s30, i32x4.mul(sum, left));
      s31 = i32x4.sub(s31, i32x4.mul(sum, right));
    }

    const out = job.out;
    const stride = job.outStride;
    if (job.output === SumOutput.Codes) {
      storeTwoRows(job, out + stride * r0, out + stride * r1, s00, s01, s10, s11);
      storeTwoRows(job, out + stride * r2, out + stride * r3, s20, s21, s30, s31);
    } else {
      storeWords(job, out + stride * r0, s00, s01);
      storeWords(job, out + stride * r1, s10, s11);
      storeWords(job, out + stride * r2, s20, s21);
      storeWords(job, out + stride * r3, s30, s31);
    }
  }
}
