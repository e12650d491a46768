// The 8-bit matrix product. A tile is a block of rows times a run of panels.

import { ceilDiv, Flag } from "../runtime/types";
import { ENCODER_BYTES, flipOf, zeroPointAt } from "./codes";
import { PACKED_CODES_HEADER } from "./pack";
import { CODE_PANEL_COLUMNS, CODE_PANEL_HEADER, DotKind, multiplyPanel, PanelJob, SumOutput } from "./panel";
import { CodeProductArgs, describeColumns, encoderFor, signedWeightZero } from "./product";

/** `items` products of [rows, depth] and [depth, columns]: the matrices of a batch, or the groups of a convolution. */
@unmanaged
export class CodeGemmArgs extends CodeProductArgs {
  /** Both zero points are int32, and may lie outside the codes, which are unsigned. */
  wideZeros: Flag;
  rows: i32;
  depth: i32;
  columns: i32;
  tileRows: i32;
  tilePanels: i32;
  panelBytes: i32;
  stepsBytes: u32;
  /** Strides count bytes. */
  inputRowStride: u32;
  inputItemStride: u32;
  weightItemStride: u32;
  outRowStride: u32;
  outItemStride: u32;
  /** How far each item moves on in the arrays that have a number for each column. */
  columnItemStride: i32;
  /** The distance between rows that are copied to scratch, with room for them to be widened. */
  scratchRowStride: u32;
}

/** The most rows in a tile. @shared */
export const CODE_TILE_ROWS: i32 = 240;

const JOB: usize = ENCODER_BYTES;
const ROW_SUMS: usize = 512;
const EDGE_PANEL: usize = ROW_SUMS + 4 * CODE_TILE_ROWS;

/** Where a tile's rows go in scratch, after the three above. @shared */
export const CODE_GEMM_SCRATCH: i32 = 512 + 36 * CODE_TILE_ROWS;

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
function sumRows(job: PanelJob, depth: i32, flip: i32, offset: i32): void {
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
    store<i32>(job.rowSums + (row << 2), sum - offset * depth);
  }
}

/** Brings the rows into the form that the dot reads. It works backwards, since they may be at `target` already. */
function convertRows(job: PanelJob, depth: i32, flip: i32, target: usize, stride: usize): void {
  const flips = i8x16.splat(<i8>flip);
  const wide = job.dot === DotKind.Wide;
  for (let row = 0; row < job.rowCount; row++) {
    const from = job.rows + job.rowStride * row;
    const to = target + stride * row;
    for (let k = (depth - 1) & ~15; k >= 0; k -= 16) {
      const codes = v128.xor(v128.load(from + k), flips);
      if (wide) {
        v128.store(to + 2 * k, i16x8.extend_low_i8x16_u(codes));
        v128.store(to + 2 * k, i16x8.extend_high_i8x16_u(codes), 16);
      } else v128.store(to + k, codes);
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

/** Computes a tile from its rows of input codes, which may lie in scratch from `CODE_GEMM_SCRATCH` on. */
export function multiplyRows(args: CodeGemmArgs, tile: i32, scratch: usize, rows: usize, rowStride: usize): void {
  const item = itemOf(args, tile);
  const firstRow = firstRowOf(args, tile);
  const itemStart = item * args.columnItemStride;
  const itemEnd = itemStart + args.columns;
  const first = itemStart + (tile % columnTiles(args)) * args.tilePanels * CODE_PANEL_COLUMNS;
  const end = min(first + args.tilePanels * CODE_PANEL_COLUMNS, itemEnd);

  const job = changetype<PanelJob>(scratch + JOB);
  job.dot = load<DotKind>(args.weights);
  job.ones = i16x8.splat(1);
  job.evenBytes = i16x8.splat(0xff);
  job.output = args.output;
  job.encoder = encoderFor(args, scratch);
  job.rows = rows;
  job.rowStride = rowStride;
  job.rowCount = min(args.tileRows, args.rows - firstRow);
  job.weightZero0 = job.weightZero1 = i32x4.splat(0);

  const offset = job.dot === DotKind.Signed ? 128 : 0;
  const zero = (args.wideZeros ? load<i32>(args.inputZero) : zeroPointAt(args.inputZero, args.inputSigned)) - offset;
  job.rowSums = hasWeightZero(args, first, end) ? scratch + ROW_SUMS : 0;
  if (job.rowSums) sumRows(job, args.depth, flipOf(args.inputSigned), offset);
  const flip = flipOf(args.inputSigned) ^ offset;
  if (flip || job.dot === DotKind.Wide) {
    convertRows(job, args.depth, flip, scratch + CODE_GEMM_SCRATCH, args.scratchRowStride);
  }

  const panels = args.weights + PACKED_CODES_HEADER + args.weightItemStride * item;
  const itemSize = args.output === SumOutput.Codes ? 1 : 4;
  for (let column = first; column < end; column += CODE_PANEL_COLUMNS) {
    const count = min(CODE_PANEL_COLUMNS, end - column);
    const index = <usize>(column - itemStart);
    const panel = panels + (index / CODE_PANEL_COLUMNS) * args.panelBytes;
    job.weights = panel + CODE_PANEL_HEADER;
    job.weightsEnd = job.weights + args.stepsBytes;
    for (let i = 0; job.rowSums && i < count; i++) {
      store<i32>(changetype<usize>(job) + (i << 2), weightZeroOf(args, column + i), offsetof<PanelJob>("weightZero0"));
    }
    describeColumns(args, job, column, itemEnd);
    job.start0 = i32x4.sub(job.start0, shareOfZero(zero, v128.load(panel), job.weightZero0, args.depth));
    job.start1 = i32x4.sub(job.start1, shareOfZero(zero, v128.load(panel, 16), job.weightZero1, args.depth));

    const out = args.out + args.outItemStride * item + args.outRowStride * firstRow + index * itemSize;
    const isWhole = count === CODE_PANEL_COLUMNS;
    job.out = isWhole ? out : scratch + EDGE_PANEL;
    job.outStride = isWhole ? args.outRowStride : 32;
    multiplyPanel(job);
    for (let row = 0; !isWhole && row < job.rowCount; row++) {
      memory.copy(out + args.outRowStride * row, job.out + 32 * row, count * itemSize);
    }
  }
}

/** Also serves a convolution whose patches are single pixels. @kernel */
export function codeGemm(args: CodeGemmArgs, tile: i32, scratch: usize): void {
  const rows = args.input + args.inputItemStride * itemOf(args, tile) + args.inputRowStride * firstRowOf(args, tile);
  multiplyRows(args, tile, scratch, rows, args.inputRowStride);
}
