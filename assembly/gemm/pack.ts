// Packing turns a matrix of any strides into panels: [ceil(columns / 8)][depth][8]. A narrow last panel repeats its
// last column.

import { ceilDiv, Flag } from "../runtime/types";
import { bytes, listEvenOffsets, listed, listOffsets, offsetAt } from "./loops";
import { STRIP_AT } from "./product";
import { PANEL_COLUMNS, PANEL_STEP } from "./strip";

/** The depth and the columns that are packed at a time: 64 KB, read and written in runs of 512 bytes or more. @shared */
export const PACK_BLOCK: i32 = 128;

/** @inline */
export function packedBytes(depth: i32, columns: i32): usize {
  return PANEL_STEP * depth * ceilDiv(columns, PANEL_COLUMNS);
}

/** Packs the matrix whose element (k, n) is at `from + k * depthStride + n * columnStride`. Borrows a product's scratch. */
export function packMatrix(
  from: usize,
  depthStride: usize,
  columnStride: usize,
  depth: i32,
  columns: i32,
  panels: usize,
  scratch: usize,
): void {
  const depthOffsets = scratch + STRIP_AT;
  const columnOffsets = depthOffsets + bytes(PACK_BLOCK);
  for (let column = 0; column < columns; column += PACK_BLOCK) {
    const width = min(PACK_BLOCK, columns - column);
    listEvenOffsets(columnStride * column, columnStride, width, columnOffsets);
    for (let k = 0; k < depth; k += PACK_BLOCK) {
      const count = min(PACK_BLOCK, depth - k);
      listEvenOffsets(depthStride * k, depthStride, count, depthOffsets);
      const to = panels + packedBytes(depth, column) + PANEL_STEP * k;
      packListed(from, depthOffsets, count, columnOffsets, width, to, PANEL_STEP * depth, PANEL_STEP);
    }
  }
}

/**
 * Packs the matrix whose element (k, n) is at `from + depthOffsets[k] + columnOffsets[n]`. The list of columns must
 * have room for whole panels. With a `panelStride` of one PANEL_STEP and a wide `step`, the result is row-major.
 */
export function packListed(
  from: usize,
  depthOffsets: usize,
  depth: i32,
  columnOffsets: usize,
  columns: i32,
  panels: usize,
  panelStride: usize,
  step: usize,
): void {
  listEvenOffsets(listed(columnOffsets, columns - 1), 0, -columns & 7, columnOffsets + bytes(columns));
  const end = columnOffsets + bytes(columns);
  // Rows of B that lie far apart are read a few at a time, from end to end, so that no cache line is fetched twice.
  const band = columns >= 4 && areAdjacent(columnOffsets) ? 16 : depth;
  for (let k = 0; k < depth; k += band) {
    const count = min(band, depth - k);
    for (let list = columnOffsets, to = panels + step * k; list < end; list += 32, to += panelStride) {
      packQuad(from, depthOffsets + bytes(k), count, list, to, step);
      packQuad(from, depthOffsets + bytes(k), count, list + 16, to + 16, step);
    }
  }
}

/** Whether four listed offsets are those of consecutive floats. @inline */
function areAdjacent(list: usize): bool {
  return i32x4.all_true(i32x4.eq(i32x4.sub(v128.load(list), v128.load32_splat(list)), i32x4(0, 4, 8, 12)));
}

/** Packs four columns: half of a panel. */
function packQuad(from: usize, depthOffsets: usize, depth: i32, columnOffsets: usize, to: usize, step: usize): void {
  const end = depthOffsets + bytes(depth);
  const first = from + listed(columnOffsets, 0);
  if (areAdjacent(columnOffsets)) {
    for (let list = depthOffsets; list < end; list += 4, to += step) {
      v128.store(to, v128.load(first + load<usize>(list)));
    }
    return;
  }
  const second = from + listed(columnOffsets, 1);
  const third = from + listed(columnOffsets, 2);
  const fourth = from + listed(columnOffsets, 3);
  let list = depthOffsets;
  for (; list + 16 <= end && areAdjacent(list); list += 16, to += 4 * step) {
    const at = load<usize>(list);
    storeTransposed(
      v128.load(first + at),
      v128.load(second + at),
      v128.load(third + at),
      v128.load(fourth + at),
      to,
      step,
    );
  }
  for (; list < end; list += 4, to += step) {
    const at = load<usize>(list);
    const pair = v128.load32_lane(second + at, v128.load32_zero(first + at), 1);
    v128.store(to, v128.load32_lane(fourth + at, v128.load32_lane(third + at, pair, 2), 3));
  }
}

/** @inline */
function storeTransposed(a: v128, b: v128, c: v128, d: v128, to: usize, step: usize): void {
  const abLow = v128.shuffle<f32>(a, b, 0, 4, 1, 5);
  const cdLow = v128.shuffle<f32>(c, d, 0, 4, 1, 5);
  const abHigh = v128.shuffle<f32>(a, b, 2, 6, 3, 7);
  const cdHigh = v128.shuffle<f32>(c, d, 2, 6, 3, 7);
  v128.store(to, v128.shuffle<f64>(abLow, cdLow, 0, 2));
  v128.store(to + step, v128.shuffle<f64>(abLow, cdLow, 1, 3));
  v128.store(to + 2 * step, v128.shuffle<f64>(abHigh, cdHigh, 0, 2));
  v128.store(to + 3 * step, v128.shuffle<f64>(abHigh, cdHigh, 1, 3));
}

@unmanaged
export class PackArgs {
  matrices: usize;
  batchLoops: usize;
  depthLoops: usize;
  columnLoops: usize;
  depth: i32;
  columns: i32;
  panels: usize;
  /** Makes rows of whole panels' width instead of panels: how a column-major A is transposed. */
  rowMajor: Flag;
  /** Writes the matrices from the panels instead. */
  unpack: Flag;
}

/** Packs a batch of matrices, one after another. A tile is a square of PACK_BLOCK; its two lists are the scratch. @kernel */
export function packPanels(args: PackArgs, tile: i32, scratch: usize): void {
  const depthBlocks = ceilDiv(args.depth, PACK_BLOCK);
  const columnBlocks = ceilDiv(args.columns, PACK_BLOCK);
  const k = (tile % depthBlocks) * PACK_BLOCK;
  const column = ((tile / depthBlocks) % columnBlocks) * PACK_BLOCK;
  const item = tile / (depthBlocks * columnBlocks);
  const depth = min(PACK_BLOCK, args.depth - k);
  const columns = min(PACK_BLOCK, args.columns - column);

  const depthOffsets = scratch;
  const columnOffsets = scratch + bytes(PACK_BLOCK);
  listOffsets(args.depthLoops, k, depth, depthOffsets);
  listOffsets(args.columnLoops, column, columns, columnOffsets);
  const matrix = args.matrices + offsetAt(args.batchLoops, item);
  const panelStride = args.rowMajor ? PANEL_STEP : PANEL_STEP * args.depth;
  const step = args.rowMajor ? packedBytes(1, args.columns) : PANEL_STEP;
  const corner = panelStride * (column / PANEL_COLUMNS) + step * k;
  const panels = args.panels + packedBytes(args.depth, args.columns) * item + corner;
  if (!args.unpack) {
    packListed(matrix, depthOffsets, depth, columnOffsets, columns, panels, panelStride, step);
    return;
  }
  for (let n = 0; n < columns; n++) {
    const from = panels + panelStride * (n / PANEL_COLUMNS) + bytes(n % PANEL_COLUMNS);
    const to = matrix + listed(columnOffsets, n);
    for (let i = 0; i < depth; i++) store<u32>(to + listed(depthOffsets, i), load<u32>(from + step * i));
  }
}
