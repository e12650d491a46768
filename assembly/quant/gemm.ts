// The 8-bit matrix product. A tile is a block of rows times a run of panels.

import { ceilDiv, Flag } from "../runtime/types";
import { ENCODER_BYTES, Encoder, encode, flipOf, scaled, storeCodes, zeroPointAt } from "./codes";
import { addRows } from "./elementwise";
import { multiplyNarrow, NarrowRows, narrowRows, SUMS_STRIDE } from "./narrow";
import {
  CODE_PANEL_COLUMNS,
  CodePanel,
  DotKind,
  multiplyBytes,
  multiplyWide,
  multiplyWidening,
  PanelJob,
  storePair,
  storeWidened,
  widenWeights,
} from "./panel";
import { CodeProductArgs, encoderFor, SumOutput, scalesAt, signedWeightZero, wordsAt } from "./product";

/** `items` products of [rows, depth] and [depth, columns]: the matrices of a batch, or the groups of a convolution. */
@unmanaged
export class CodeGemmArgs extends CodeProductArgs {
  /** Both zero points are int32, and may lie outside the codes, which are unsigned. */
  wideZeros: Flag;
  dot: DotKind;
  rows: i32;
  depth: i32;
  columns: i32;
  /** Whole groups. */
  tileRows: i32;
  tilePanels: i32;
  panelBytes: u32;
  /** Strides count bytes. */
  inputRowStride: u32;
  inputItemStride: u32;
  weightItemStride: u32;
  outRowStride: u32;
  outItemStride: u32;
  /** How far each item moves on in the arrays that have a number for each column. */
  columnItemStride: i32;
  /** The distance between rows that are copied to scratch. */
  scratchRowStride: u32;
}

/** The most rows in a tile. @shared */
export const CODE_TILE_ROWS: i32 = 240;

const JOB: usize = ENCODER_BYTES;
const NARROW_ROWS: usize = JOB + 64;
const WEIGHT_ZEROS: usize = NARROW_ROWS + 192;
const ROW_SUMS: usize = 512;
const SUMS: usize = ROW_SUMS + 4 * CODE_TILE_ROWS;

/**
 * What those take. Then come a tile's rows as a convolution gathers them, twice as much room for them in the form that the
 * dot reads, and twice a panel's. @shared
 */
export const CODE_GEMM_SCRATCH: i32 = 512 + 68 * CODE_TILE_ROWS;

/** @inline */
function columnTiles(args: CodeGemmArgs): i32 {
  return ceilDiv(args.columns, args.tilePanels * CODE_PANEL_COLUMNS);
}

export function firstRowOf(args: CodeGemmArgs, tile: i32): i32 {
  return ((tile / columnTiles(args)) % ceilDiv(args.rows, args.tileRows)) * args.tileRows;
}

export function itemOf(args: CodeGemmArgs, tile: i32): i32 {
  return tile / columnTiles(args) / ceilDiv(args.rows, args.tileRows);
}

/** The sum of each row's codes as unsigned ones, less `offset` for each. */
function sumRows(job: PanelJob, depth: i32, flip: i32, offset: i32, target: usize): void {
  const flips = i8x16.splat(<i8>flip);
  for (let row = 0; row < job.rowCount; row++) {
    const from = job.rows + job.rowStride * row;
    let sums = i32x4.splat(0);
    let k = 0;
    for (; k + 16 <= depth; k += 16) {
      const pairs = i16x8.extadd_pairwise_i8x16_u(v128.xor(v128.load(from + k), flips));
      sums = i32x4.add(sums, i32x4.extadd_pairwise_i16x8_s(pairs));
    }
    sums = i32x4.add(sums, v128.shuffle<i32>(sums, sums, 2, 3, 0, 1));
    let sum = i32x4.extract_lane(sums, 0) + i32x4.extract_lane(sums, 1);
    for (; k < depth; k++) sum += <i32>load<u8>(from + k) ^ flip;
    store<i32>(target + (row << 2), sum - offset * depth);
  }
}

/** Copies the job's rows to `target`, flipped, and perhaps in 16 bits. */
function convertRows(job: PanelJob, depth: i32, flip: i32, widens: bool, target: usize, stride: usize): void {
  const flips = i8x16.splat(<i8>flip);
  for (let row = 0; row < job.rowCount; row++) {
    const from = job.rows + job.rowStride * row;
    const to = target + stride * row;
    for (let k = 0; k < depth; k += 16) {
      const codes = v128.xor(v128.load(from + k), flips);
      if (widens) storeWidened(to + 2 * k, codes);
      else v128.store(to + k, codes);
    }
  }
  job.rows = target;
  job.rowStride = stride;
}

function weightZeroOf(args: CodeGemmArgs, column: i32): i32 {
  if (args.wideZeros) return load<i32>(args.weightZero) - 128;
  return signedWeightZero(args.weightZero, args.weightZeroPerColumn, args.weightSigned, column);
}

function hasWeightZero(args: CodeGemmArgs, first: i32, end: i32): bool {
  for (let column = first; column < (args.weightZeroPerColumn ? end : first + 1); column++) {
    if (weightZeroOf(args, column)) return true;
  }
  return false;
}

/** What the rows' zero point adds to the sums of four columns, whose weights add up to `sums`. @inline */
function shareOfZero(zero: i32, sums: v128, weightZero: v128, depth: i32): v128 {
  return i32x4.mul(i32x4.sub(sums, i32x4.mul(weightZero, i32x4.splat(depth))), i32x4.splat(zero));
}

function subtractWeightZeros(job: PanelJob, scratch: usize): void {
  for (let row = 0, out = job.out; row < job.rowCount; row++, out += SUMS_STRIDE) {
    const rowSum = v128.load32_splat(scratch + ROW_SUMS + (row << 2));
    const left = i32x4.sub(v128.load(out), i32x4.mul(rowSum, v128.load(scratch + WEIGHT_ZEROS)));
    storePair(out, left, i32x4.sub(v128.load(out, 16), i32x4.mul(rowSum, v128.load(scratch + WEIGHT_ZEROS, 16))));
  }
}

/** Stores the sums of up to 16 columns, from `column` on, as the output asks. */
function finishSums(args: CodeGemmArgs, scratch: usize, rows: i32, column: i32, end: i32, out: usize): void {
  const scale0 = scalesAt(args, column, end);
  const scale1 = scalesAt(args, column + 4, end);
  const scale2 = scalesAt(args, column + 8, end);
  const scale3 = scalesAt(args, column + 12, end);
  const shift0 = wordsAt(args.shift, column, end);
  const shift1 = wordsAt(args.shift, column + 4, end);
  const shift2 = wordsAt(args.shift, column + 8, end);
  const shift3 = wordsAt(args.shift, column + 12, end);
  const count = end - column;
  const output = args.output;
  const stride = args.outRowStride;
  for (let sums = scratch + SUMS; rows > 0; rows--, sums += SUMS_STRIDE, out += stride) {
    let x0 = v128.load(sums);
    let x1 = v128.load(sums, 16);
    let x2 = v128.load(sums, 32);
    let x3 = v128.load(sums, 48);
    if (output !== SumOutput.Integers) {
      x0 = scaled(x0, scale0, shift0);
      x1 = scaled(x1, scale1, shift1);
      x2 = scaled(x2, scale2, shift2);
      x3 = scaled(x3, scale3, shift3);
    }
    if (output === SumOutput.Codes) {
      storeCodes(out, encode(changetype<Encoder>(scratch), x0, x1, x2, x3), count);
      continue;
    }
    const to = count < 16 ? sums : out;
    storePair(to, x0, x1);
    storePair(to + 32, x2, x3);
    if (count < 16) memory.copy(out, sums, count << 2);
  }
}

/** With fewer rows, it does not pay to multiply a panel by their means, or to widen it. */
const LEAST_NARROW_ROWS = 3;
const LEAST_WIDE_ROWS = 24;

function anyCouldWrap(first: CodePanel, panelBytes: usize, columns: i32): bool {
  for (let panel = changetype<usize>(first); columns > 0; columns -= CODE_PANEL_COLUMNS, panel += panelBytes) {
    if (changetype<CodePanel>(panel).couldWrap) return true;
  }
  return false;
}

/** Computes a tile from its rows of input codes, which may lie in scratch from `CODE_GEMM_SCRATCH` on. */
export function multiplyRows(args: CodeGemmArgs, tile: i32, scratch: usize, rows: usize, rowStride: usize): void {
  const item = itemOf(args, tile);
  const firstRow = firstRowOf(args, tile);
  const firstPanel = (tile % columnTiles(args)) * args.tilePanels;
  const itemStart = item * args.columnItemStride;
  const first = itemStart + firstPanel * CODE_PANEL_COLUMNS;
  const end = min(first + args.tilePanels * CODE_PANEL_COLUMNS, itemStart + args.columns);
  const depth = args.depth;
  const converted = scratch + CODE_GEMM_SCRATCH + args.scratchRowStride * args.tileRows;
  const panelSpace = converted + 2 * args.scratchRowStride * args.tileRows;
  let panel = changetype<CodePanel>(args.weights + args.weightItemStride * item + args.panelBytes * firstPanel);

  encoderFor(args, scratch);
  const job = changetype<PanelJob>(scratch + JOB);
  const narrow = changetype<NarrowRows>(scratch + NARROW_ROWS);
  job.rows = rows;
  job.rowStride = rowStride;
  job.rowCount = min(args.tileRows, args.rows - firstRow);
  job.outStride = SUMS_STRIDE;
  const flip = flipOf(args.inputSigned);
  let dot = args.dot;
  if (dot === DotKind.Signed && anyCouldWrap(panel, args.panelBytes, end - first)) dot = DotKind.Wide;
  if (dot === DotKind.Narrow && job.rowCount < LEAST_NARROW_ROWS) dot = DotKind.Wide;
  if (dot === DotKind.Narrow && !narrowRows(job, narrow, depth, flip, converted)) dot = DotKind.Wide;
  const widens = dot === DotKind.Wide;
  if (widens && job.rowCount < LEAST_WIDE_ROWS) dot = DotKind.Widening;

  const offset = dot === DotKind.Signed ? 128 : 0;
  const zero = (args.wideZeros ? load<i32>(args.inputZero) : zeroPointAt(args.inputZero, args.inputSigned)) - offset;
  const hasZeros = hasWeightZero(args, first, end);
  if (hasZeros) sumRows(job, depth, flip, offset, scratch + ROW_SUMS);
  if (widens || (dot !== DotKind.Narrow && flip !== offset)) {
    convertRows(job, depth, flip ^ offset, widens, converted, 2 * args.scratchRowStride - 16);
  }

  const itemSize = args.output === SumOutput.Codes ? 1 : 4;
  const out = args.out + args.outItemStride * item + args.outRowStride * firstRow;
  const weightZeros = scratch + WEIGHT_ZEROS;
  storePair(weightZeros, i32x4.splat(0), i32x4.splat(0));
  for (let column = first; column < end; column += CODE_PANEL_COLUMNS) {
    for (let i = 0; hasZeros && i < min(CODE_PANEL_COLUMNS, end - column); i++) {
      store<i32>(weightZeros + (i << 2), weightZeroOf(args, column + i));
    }
    const share0 = shareOfZero(zero, panel.sums0, v128.load(weightZeros), depth);
    const share1 = shareOfZero(zero, panel.sums1, v128.load(weightZeros, 16), depth);
    job.start0 = i32x4.sub(wordsAt(args.bias, column, end), share0);
    job.start1 = i32x4.sub(wordsAt(args.bias, column + 4, end), share1);
    const next = changetype<usize>(panel) + args.panelBytes;
    const before = (column - first) & CODE_PANEL_COLUMNS;
    job.weights = panel.steps;
    job.weightsEnd = next;
    job.out = scratch + SUMS + (before << 2);

    const isLast = column + CODE_PANEL_COLUMNS >= end;
    if (dot === DotKind.Narrow) multiplyNarrow(job, narrow, panel, panelSpace, isLast ? panel.steps : next);
    else if (dot === DotKind.Wide) {
      widenWeights(job, panelSpace);
      multiplyWide(job);
    } else if (dot === DotKind.Widening) multiplyWidening(job);
    else multiplyBytes(job);
    if (hasZeros) subtractWeightZeros(job, scratch);
    if (before || isLast) {
      finishSums(args, scratch, job.rowCount, column - before, end, out + (column - before - itemStart) * itemSize);
    }
    panel = changetype<CodePanel>(next);
  }
  if (args.aRatio)
    addRows(args, scratch, out - args.out + first - itemStart, job.rowCount, args.outRowStride, end - first);
}

/** Also serves a convolution whose patches are single pixels. @kernel */
export function codeGemm(args: CodeGemmArgs, tile: i32, scratch: usize): void {
  const rows = args.input + args.inputItemStride * itemOf(args, tile) + args.inputRowStride * firstRowOf(args, tile);
  multiplyRows(args, tile, scratch, rows, args.inputRowStride);
}
