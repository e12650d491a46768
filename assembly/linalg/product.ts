// The float64 matrix product, which also does most of the work of the factorizations.

import { offsetAt } from "../gemm/loops";
import { ceilDiv } from "../runtime/types";
import { multiplyAddDoubles } from "../simd/lanes";
import { addMultiple, clear, DOUBLE, dot, doubles, get, put } from "./vectors";

/** Both operands are packed in panels this wide, so that the sums of a pair fill eight registers. */
const PANEL = 4;
const BLOCK_DEPTH = 128;

/** A packed block of B, this wide, stays in L2. @shared */
export const DOUBLE_TILE_COLUMNS: i32 = 256;

/** @shared */
export const DOUBLE_TILE_ROWS: i32 = 128;

/** A block of B, a panel of A, and the sums at an edge. @shared */
export const DOUBLE_PRODUCT_SCRATCH: i32 = 8 * (128 * (256 + 4) + 16);

/** Where there are fewer than four `lines`, the last is repeated. */
function packPanel(from: usize, across: usize, along: usize, lines: i32, depth: i32, to: usize): void {
  const second = across * min(1, lines - 1);
  const third = across * min(2, lines - 1);
  const fourth = across * min(3, lines - 1);
  for (const end = to + doubles(PANEL * depth); to < end; to += 32, from += along) {
    v128.store(to, v128.load64_lane(from + second, v128.load64_zero(from), 1));
    v128.store(to, v128.load64_lane(from + fourth, v128.load64_zero(from + third), 1), 16);
  }
}

/** @inline */
function addToRow(row: usize, factor: v128, low: v128, high: v128): void {
  v128.store(row, multiplyAddDoubles(low, factor, v128.load(row)));
  v128.store(row, multiplyAddDoubles(high, factor, v128.load(row, 16)), 16);
}

function multiplyPanels(c: usize, pitch: usize, sign: f64, a: usize, b: usize, depth: i32): void {
  let low0 = f64x2.splat(0);
  let high0 = low0;
  let low1 = low0;
  let high1 = low0;
  let low2 = low0;
  let high2 = low0;
  let low3 = low0;
  let high3 = low0;
  const end = a + doubles(PANEL * depth);
  do {
    const low = v128.load(b);
    const high = v128.load(b, 16);
    let x = v128.load64_splat(a);
    low0 = multiplyAddDoubles(x, low, low0);
    high0 = multiplyAddDoubles(x, high, high0);
    x = v128.load64_splat(a, 8);
    low1 = multiplyAddDoubles(x, low, low1);
    high1 = multiplyAddDoubles(x, high, high1);
    x = v128.load64_splat(a, 16);
    low2 = multiplyAddDoubles(x, low, low2);
    high2 = multiplyAddDoubles(x, high, high2);
    x = v128.load64_splat(a, 24);
    low3 = multiplyAddDoubles(x, low, low3);
    high3 = multiplyAddDoubles(x, high, high3);
    a += 32;
    b += 32;
  } while (a < end);
  const signs = f64x2.splat(sign);
  addToRow(c, signs, low0, high0);
  addToRow(c + pitch, signs, low1, high1);
  addToRow(c + 2 * pitch, signs, low2, high2);
  addToRow(c + 3 * pitch, signs, low3, high3);
}

/** A panel of A times a block of B. */
function multiplyStrip(c: usize, pitch: usize, sign: f64, a: usize, b: usize, rows: i32, depth: i32, width: i32): void {
  const edge = a + doubles(PANEL * BLOCK_DEPTH);
  for (; width > 0; width -= PANEL, c += doubles(PANEL), b += doubles(PANEL * depth)) {
    if (rows >= PANEL && width >= PANEL) {
      multiplyPanels(c, pitch, sign, a, b, depth);
      continue;
    }
    for (let at: usize = 0; at < doubles(PANEL * PANEL); at += 16) v128.store(edge + at, f64x2.splat(0));
    multiplyPanels(edge, doubles(PANEL), sign, a, b, depth);
    for (let row = 0; row < min(rows, PANEL); row++) {
      addMultiple(c + pitch * row, 1, edge + doubles(PANEL * row), min(width, PANEL));
    }
  }
}

/** `C += sign * A B`. Each of A and B comes with the strides between its rows and between its columns. */
export function addProduct(
  c: usize,
  pitch: usize,
  sign: f64,
  a: usize,
  aPitch: usize,
  aStride: usize,
  b: usize,
  bPitch: usize,
  bStride: usize,
  rows: i32,
  depth: i32,
  columns: i32,
  scratch: usize,
): void {
  // With one row or one column, nothing is read twice, so packing would not pay.
  if (min(rows, columns) === 1 && aStride === DOUBLE && bPitch === DOUBLE) {
    for (let row = 0; row < rows; row++, c += pitch, a += aPitch) {
      for (let j = 0; j < columns; j++) put(c, j, get(c, j) + sign * dot(a, b + bStride * j, depth));
    }
    return;
  }
  if (rows === 1 && bStride === DOUBLE) {
    for (let k = 0; k < depth; k++) addMultiple(c, sign * load<f64>(a + aStride * k), b + bPitch * k, columns);
    return;
  }
  const strip = scratch + doubles(BLOCK_DEPTH * DOUBLE_TILE_COLUMNS);
  for (let column = 0; column < columns && rows > 0; column += DOUBLE_TILE_COLUMNS) {
    const width = min(columns - column, DOUBLE_TILE_COLUMNS);
    for (let k = 0; k < depth; k += BLOCK_DEPTH) {
      const part = min(depth - k, BLOCK_DEPTH);
      for (let j = 0; j < width; j += PANEL) {
        packPanel(
          b + bPitch * k + bStride * (column + j),
          bStride,
          bPitch,
          width - j,
          part,
          scratch + doubles(j * part),
        );
      }
      for (let row = 0; row < rows; row += PANEL) {
        packPanel(a + aPitch * row + aStride * k, aPitch, aStride, rows - row, part, strip);
        multiplyStrip(c + pitch * row + doubles(column), pitch, sign, strip, scratch, rows - row, part, width);
      }
    }
  }
}

/** A batch of products, of operands with any strides. The output is row-major. */
@unmanaged
export class DoubleGemmArgs {
  a: usize;
  aBatchLoops: usize;
  aPitch: u32;
  aStride: u32;
  b: usize;
  bBatchLoops: usize;
  bPitch: u32;
  bStride: u32;
  output: usize;
  rows: i32;
  depth: i32;
  columns: i32;
}

/** @kernel */
export function doubleGemm(args: DoubleGemmArgs, tile: i32, scratch: usize): void {
  const rowBlocks = ceilDiv(args.rows, DOUBLE_TILE_ROWS);
  const columnBlocks = ceilDiv(args.columns, DOUBLE_TILE_COLUMNS);
  const row = (tile % rowBlocks) * DOUBLE_TILE_ROWS;
  const column = ((tile / rowBlocks) % columnBlocks) * DOUBLE_TILE_COLUMNS;
  const item = tile / (rowBlocks * columnBlocks);
  const rows = min(args.rows - row, DOUBLE_TILE_ROWS);
  const columns = min(args.columns - column, DOUBLE_TILE_COLUMNS);

  const a = args.a + offsetAt(args.aBatchLoops, item) + args.aPitch * row;
  const b = args.b + offsetAt(args.bBatchLoops, item) + args.bStride * column;
  const pitch = doubles(args.columns);
  const c = args.output + pitch * (item * args.rows + row) + doubles(column);
  for (let i = 0; i < rows; i++) clear(c + pitch * i, columns);
  addProduct(
    c,
    pitch,
    1,
    a,
    args.aPitch,
    args.aStride,
    b,
    args.bPitch,
    args.bStride,
    rows,
    args.depth,
    columns,
    scratch,
  );
}
