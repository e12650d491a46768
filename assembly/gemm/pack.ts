// Packing turns a matrix of any strides into panels: [ceil(columns / 8)][depth][8]. A narrow last panel repeats its
// last column.

import { ceilDiv, Flag } from "../runtime/types";
import { storeTransposed } from "../simd/lanes";
import { bytes, listEvenOffsets, listed, listOffsets, offsetAt } from "./loops";
import { STRIP_AT } from "./product";
import { PANEL_COLUMNS, PANEL_STEP } from "./strip";

/** The depth and the columns that `packMatrix` lists at a time. */
const PACK_BLOCK = 128;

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
  const run = contiguousRun(columnOffsets, columns) & ~7;
  copyPanels(from + listed(columnOffsets, 0), depthOffsets, depth, run, panels, panelStride, step);

  const depthRun = contiguousRun(depthOffsets, depth) & ~3;
  for (let column = run; column < columns; column += PANEL_COLUMNS) {
    const list = columnOffsets + bytes(column);
    const to = panels + panelStride * (column / PANEL_COLUMNS);
    packQuad(from, depthOffsets, depth, depthRun, list, to, step);
    packQuad(from, depthOffsets, depth, depthRun, list + 16, to + 16, step);
  }
}

/** How many of the listed offsets, from the first on, are those of consecutive floats. */
function contiguousRun(list: usize, count: i32): i32 {
  let run = 0;
  while (run < count && listed(list, run) === listed(list, 0) + bytes(run)) run++;
  return run;
}

/** Rows of B are read this many at a time, from end to end. If they are 4 KB apart, L1 holds a line of no more. */
const BAND = 8;

/** Packs whole panels of contiguous columns. */
function copyPanels(
  from: usize,
  depthOffsets: usize,
  depth: i32,
  columns: i32,
  panels: usize,
  panelStride: usize,
  step: usize,
): void {
  for (let k = 0; k < depth; k += BAND) {
    const band = depthOffsets + bytes(k);
    const end = band + bytes(min(BAND, depth - k));
    for (
      let at = from, panel = panels + step * k;
      at !== from + bytes(columns);
      at += PANEL_STEP, panel += panelStride
    ) {
      for (let list = band, to = panel; list !== end; list += 4, to += step) {
        const row = at + load<usize>(list);
        v128.store(to, v128.load(row));
        v128.store(to, v128.load(row, 16), 16);
      }
    }
  }
}

/** Packs four columns: half of a panel. The first `depthRun` floats of each are contiguous. */
function packQuad(
  from: usize,
  depthOffsets: usize,
  depth: i32,
  depthRun: i32,
  columnOffsets: usize,
  to: usize,
  step: usize,
): void {
  const first = from + listed(columnOffsets, 0);
  const second = from + listed(columnOffsets, 1);
  const third = from + listed(columnOffsets, 2);
  const fourth = from + listed(columnOffsets, 3);
  const runEnd = listed(depthOffsets, 0) + bytes(depthRun);
  for (let at = listed(depthOffsets, 0); at !== runEnd; at += 16, to += 4 * step) {
    storeTransposed(
      v128.load(first + at),
      v128.load(second + at),
      v128.load(third + at),
      v128.load(fourth + at),
      to,
      step,
    );
  }
  const end = depthOffsets + bytes(depth);
  let list = depthOffsets + bytes(depthRun);
  if (contiguousRun(columnOffsets, 4) === 4) {
    for (; list < end; list += 4, to += step) v128.store(to, v128.load(first + load<usize>(list)));
  }
  for (; list < end; list += 4, to += step) {
    const at = load<usize>(list);
    const pair = v128.load32_lane(second + at, v128.load32_zero(first + at), 1);
    v128.store(to, v128.load32_lane(fourth + at, v128.load32_lane(third + at, pair, 2), 3));
  }
}

@unmanaged
export class PackArgs {
  matrices: usize;
  batchLoops: usize;
  depthLoops: usize;
  columnLoops: usize;
  depth: i32;
  columns: i32;
  tileDepth: i32;
  /** A multiple of the panel's width. */
  tileColumns: i32;
  panels: usize;
  /** Makes rows of whole panels' width instead of panels: how a column-major A is transposed. */
  rowMajor: Flag;
  /** Writes the matrices from the panels instead. */
  unpack: Flag;
}

/** Packs a batch of matrices, one after another. The scratch holds a list for each side of a tile. @kernel */
export function packPanels(args: PackArgs, tile: i32, scratch: usize): void {
  const depthBlocks = ceilDiv(args.depth, args.tileDepth);
  const columnBlocks = ceilDiv(args.columns, args.tileColumns);
  const k = (tile % depthBlocks) * args.tileDepth;
  const column = ((tile / depthBlocks) % columnBlocks) * args.tileColumns;
  const item = tile / (depthBlocks * columnBlocks);
  const depth = min(args.tileDepth, args.depth - k);
  const columns = min(args.tileColumns, args.columns - column);

  const depthOffsets = scratch;
  const columnOffsets = scratch + bytes(args.tileDepth);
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
