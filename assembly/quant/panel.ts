// The 8-bit micro-kernel: rows of codes times one panel of packed weights, into 32-bit sums.

import { Flag } from "../runtime/types";
import { byteDot, evenBytes, oddBytes } from "../simd/byte-dot";

/** How the micro-kernel multiplies. @shared */
export enum DotKind {
  /** Codes and weights widened to 16 bits, two products a lane. It is exact on every engine. */
  Wide,
  /** `byteDot`, on an engine that reads codes as unsigned. */
  Unsigned,
  /** `byteDot`, on an engine that reads codes as signed. */
  Signed,
  /** As `Wide`, but each step's weights are widened as they are read: for too few rows to pay for widening a panel. */
  Widening,
  /** `saturatedPairs`, kept exact as narrow.ts explains. */
  Narrow,
}

/** 4x8 leaves room for both weight vectors and a splat in x86's 16 registers. @shared */
export const CODE_PANEL_COLUMNS: i32 = 8;

/** The rows that the micro-kernel takes at a time. @shared */
export const CODE_GROUP_ROWS: i32 = 4;

/** A step is four signed weights of each column in turn. */
export const BYTE_STEP: usize = 32;

/** @shared */
export const CODE_PANEL_HEADER: i32 = 64;

/** The header of a panel, which its steps follow. */
@unmanaged
export class CodePanel {
  /** The sum of each column. */
  sums0: v128;
  sums1: v128;
  /** From `measureRuns`. */
  squares: v128;
  /** Whether some pair of weights is -128 twice: no other can take the signed dot's 16-bit sums past 32767. */
  couldWrap: Flag;

  @inline get steps(): usize {
    return changetype<usize>(this) + CODE_PANEL_HEADER;
  }
}

/** One call's operands. */
@unmanaged
export class PanelJob {
  /** What the sums of each column start from. */
  start0: v128;
  start1: v128;
  /** Rows of codes, in the form that the dot reads. Past their end they meet weights of zero. */
  rows: usize;
  rowStride: usize;
  rowCount: i32;
  weights: usize;
  weightsEnd: usize;
  out: usize;
  outStride: usize;
}

/** In this file's inlined functions `dot` is a constant, so the tests on it compile away. @inline */
function addProducts(dot: DotKind, weights: v128, codes: v128, sums: v128): v128 {
  if (dot === DotKind.Unsigned) return byteDot(weights, codes, sums);
  return i32x4.add(sums, i32x4.dot_i16x8_s(weights, codes));
}

/** @inline */
export function storePair(out: usize, left: v128, right: v128): void {
  v128.store(out, left);
  v128.store(out, right, 16);
}

/** Computes the rows from `first` up to `end`, `height` at a time, which is the constant 1 or 4. @inline */
function multiplyGroups(dot: DotKind, height: i32, job: PanelJob, first: i32, end: i32): void {
  const widens = dot === DotKind.Widening;
  // A step's even weights are the odd ones of a load that starts a byte earlier, so `Widening` reads each step twice.
  const lead = widens ? 1 : 0;
  const weightsEnd = job.weightsEnd - lead;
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
    let gap = BYTE_STEP - lead;
    for (let weights = job.weights - lead; weights < weightsEnd; weights += gap, a0 += 4, a1 += 4, a2 += 4, a3 += 4) {
      if (widens) gap = BYTE_STEP - gap;
      const left = widens ? oddBytes(v128.load(weights)) : v128.load(weights);
      const right = widens ? oddBytes(v128.load(weights, 16)) : v128.load(weights, 16);
      let codes = v128.load32_splat(a0);
      s00 = addProducts(dot, left, codes, s00);
      s01 = addProducts(dot, right, codes, s01);
      if (height === 1) continue;
      codes = v128.load32_splat(a1);
      s10 = addProducts(dot, left, codes, s10);
      s11 = addProducts(dot, right, codes, s11);
      codes = v128.load32_splat(a2);
      s20 = addProducts(dot, left, codes, s20);
      s21 = addProducts(dot, right, codes, s21);
      codes = v128.load32_splat(a3);
      s30 = addProducts(dot, left, codes, s30);
      s31 = addProducts(dot, right, codes, s31);
    }
    const stride = job.outStride;
    const out = job.out + stride * row;
    storePair(out, s00, s01);
    if (height === 1) continue;
    storePair(out + stride, s10, s11);
    storePair(out + 2 * stride, s20, s21);
    storePair(out + 3 * stride, s30, s31);
  }
}

/** @inline */
function multiplyWith(dot: DotKind, job: PanelJob): void {
  const grouped = job.rowCount & -CODE_GROUP_ROWS;
  multiplyGroups(dot, CODE_GROUP_ROWS, job, 0, grouped);
  multiplyGroups(dot, 1, job, grouped, job.rowCount);
}

// Each dot has a function of its own, or the optimizer would fold the copies back into one that tests `dot` as it runs.

/** The codes and the weights are 16 bits already. */
export function multiplyWide(job: PanelJob): void {
  multiplyWith(DotKind.Wide, job);
}

export function multiplyBytes(job: PanelJob): void {
  multiplyWith(DotKind.Unsigned, job);
}

/** Only the codes are 16 bits. */
export function multiplyWidening(job: PanelJob): void {
  multiplyWith(DotKind.Widening, job);
}

/** Moves the job's weights to `target` in 16 bits. Each step becomes two: its even weights, and then its odd ones. */
export function widenWeights(job: PanelJob, target: usize): void {
  let to = target;
  for (let from = job.weights, end = job.weightsEnd; from < end; from += BYTE_STEP, to += 2 * BYTE_STEP) {
    const left = v128.load(from);
    const right = v128.load(from, 16);
    storePair(to, evenBytes(left), evenBytes(right));
    storePair(to + BYTE_STEP, oddBytes(left), oddBytes(right));
  }
  job.weights = target;
  job.weightsEnd = to;
}

/** Stores 16 unsigned codes in 16 bits, in the order of `widenWeights`. @inline */
export function storeWidened(to: usize, codes: v128): void {
  const even = i16x8.shr_u(i16x8.shl(codes, 8), 8);
  const odd = i16x8.shr_u(codes, 8);
  storePair(to, v128.shuffle<i32>(even, odd, 0, 4, 1, 5), v128.shuffle<i32>(even, odd, 2, 6, 3, 7));
}
