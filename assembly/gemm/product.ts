// The product of some rows of A and some panels of B, on one thread. Every dense kernel is built on it:
//
//   packMatrix(b, depthStride, columnStride, depth, columns, panels, scratch);  // pack.ts; `panels` holds packedBytes
//   const product = beginProduct(scratch, stripRows);                           // `scratch` holds PRODUCT_SCRATCH
//   setLeft(product, a, aStride, rows);
//   setRight(product, panels, depth, columns);
//   multiply(product, c, cStride, accumulate);
//
// Strides are in bytes. The rows of A and C are contiguous, and any size may be 0. Only C's own elements are written.
// The setters and `multiply` may be repeated in any order, and `packMatrix` may borrow the same scratch in between.

import { Opcode } from "../elementwise/opcode";
import { unaryRow } from "../elementwise/vector";
import { ceilDiv } from "../runtime/types";
import { storeTransposed } from "../simd/lanes";
import { biasFrom, Epilogue, residualFor, scaleFrom } from "./epilogue";
import { bytes, listed } from "./loops";
import { copyVectors, prefetch } from "./rows";
import { multiplyStrip, PANEL_STEP, Pass, STRIP_DEPTH, STRIP_PITCH, touchesOf } from "./strip";

/** A `Product`, the edge and the strip. @shared */
export const PRODUCT_SCRATCH: i32 = 33792;

/** From this many floats on, a run is worth fetching before it is copied. */
const LONG_RUN = 128;

/** A float32 sum drifts as it outgrows its terms, so a lone row is cut into passes too. */
const LONE_DEPTH = 8192;

/** Touches that are further apart than this outrun the memory. */
const LONGEST_AHEAD_STEP: usize = 32;

const EDGE_AT: usize = 256;
export const STRIP_AT: usize = 512;

@unmanaged
export class Product extends Pass {
  /** 4, 6 or 8, as `stripRows` in the bindings chooses, which never changes the result. 1 for a lone row. */
  stripRows: i32;
  a: usize;
  rows: i32;
  aStride: usize;
  /** If not 0, a list of each row's offset from `a`, in place of `aStride`. */
  rowOffsets: usize;
  /** If not 0, a list of where in a row each run of `runLength` floats starts. */
  runOffsets: usize;
  runLength: i32;
  /** If not 0, A lies by columns, this far apart, and `aStride` is one float. A lone row cannot. */
  columnStride: usize;
  b: usize;
  wholeDepth: i32;
  /** If not 0, the epilogue, and the channel of C's first column. */
  epilogue: usize;
  channel: i32;
  /** Where the touches must stop. */
  aheadEnd: usize;
}

export function beginProduct(scratch: usize, stripRows: i32): Product {
  const product = changetype<Product>(scratch);
  product.edge = scratch + EDGE_AT;
  product.strip = scratch + STRIP_AT;
  product.stripRows = stripRows;
  product.rowOffsets = 0;
  product.runOffsets = 0;
  product.columnStride = 0;
  product.epilogue = 0;
  product.ahead = scratch;
  product.aheadStep = 0;
  product.aheadEnd = scratch;
  return product;
}

/** @inline */
export function setLeft(product: Product, a: usize, aStride: usize, rows: i32): void {
  product.a = a;
  product.aStride = aStride;
  product.rows = rows;
}

/** To use only the first part of deeper panels, set `product.panelStride` afterwards. @inline */
export function setRight(product: Product, panels: usize, depth: i32, columns: i32): void {
  product.b = panels;
  product.panelStride = PANEL_STEP * depth;
  product.wholeDepth = depth;
  product.columns = columns;
}

/** Has the next `multiply` bring `size` bytes into the cache over its first `depth` terms. Call it after the setters. */
export function fetchMeanwhile(product: Product, from: usize, size: usize, depth: i32): void {
  const touches = touchesOf(depth, product.columns) * ceilDiv(product.rows, product.stripRows);
  product.ahead = from;
  product.aheadStep = min<usize>((size + touches) / (touches + 1), LONGEST_AHEAD_STEP);
  product.aheadEnd = from + size;
}

/** C = A @ B, through the epilogue if there is one, or else C += A @ B if `accumulate`. */
export function multiply(product: Product, c: usize, cStride: usize, accumulate: bool): void {
  const epilogue = changetype<Epilogue>(product.epilogue);
  const hasEpilogue = product.epilogue !== 0;
  const depth = product.wholeDepth;
  // A lone row that is contiguous needs no strip, and so takes the panels whole.
  const isLone = product.stripRows === 1 && !product.runOffsets;
  const passDepth = passDepthOf(depth, isLone ? LONE_DEPTH : STRIP_DEPTH);
  const hasShortRuns = product.runOffsets !== 0 && product.runLength < LONG_RUN && passDepth === depth;
  // Rows that already lie as a strip's do are read where they are.
  const isInStrips = isLone || (product.aStride === STRIP_PITCH && !product.rowOffsets && !product.runOffsets);
  const ownStrip = product.strip;
  product.cStride = cStride;
  // Each pass scales its own sum. The bias is not to be scaled, and so comes after a scale.
  const bias = hasEpilogue ? biasFrom(epilogue, product.channel) : 0;
  product.scale = hasEpilogue ? scaleFrom(epilogue, product.channel) : 0;
  product.shift = bias;
  product.bias = product.scale ? 0 : bias;
  product.clamps = 0;
  let addend = hasEpilogue ? residualFor(epilogue, c) : accumulate ? c : 0;
  let done = 0;
  do {
    product.depth = min(passDepth, depth - done);
    product.panels = product.b + PANEL_STEP * done;
    const isLast = done + product.depth === depth;
    if (isLast && hasEpilogue) {
      product.low = epilogue.low;
      product.high = epilogue.high;
      product.clamps = <i32>(epilogue.low > -Infinity || epilogue.high < Infinity);
    }
    const curves = isLast && hasEpilogue && epilogue.curve !== Opcode.copy;
    const touches = touchesOf(product.depth, product.columns);
    for (let row = 0; row < product.rows; ) {
      const rows = nextStripRows(product.rows - row, product.stripRows);
      const offset = cStride * row;
      if (isInStrips) product.strip = rowAddress(product, row) + bytes(done);
      else if (product.columnStride) copyColumns(product, row, rows, done);
      else if (hasShortRuns) copyShortRuns(product, row, rows);
      else copyStrip(product, row, rows, done);
      if (product.aheadStep * touches > product.aheadEnd - product.ahead) product.aheadStep = 0;
      multiplyStrip(product, rows, c + offset, addend ? addend + offset : 0);
      product.ahead += product.aheadStep * touches;
      if (curves) curveStrip(product, rows, c + offset);
      row += rows;
    }
    product.bias = 0;
    product.shift = 0;
    addend = c;
    done += passDepth;
  } while (done < depth);
  product.strip = ownStrip;
}

/** The depth of the fewest even passes of at most `most`. @inline */
export function passDepthOf(depth: i32, most: i32): i32 {
  return depth > most ? ceilDiv(depth, ceilDiv(depth, most)) : depth;
}

/** Strips of 4 and 5 make up what whole strips leave, since a single row takes as long as three in a strip. @inline */
function nextStripRows(left: i32, most: i32): i32 {
  if (left < 4) return 1;
  if (left <= min(most, 6)) return left;
  return left < most || (most === 6 && (left === 8 || left === 9 || left === 13)) ? 4 : most;
}

/** @inline */
function rowAddress(product: Product, row: i32): usize {
  return product.a + (product.rowOffsets ? listed(product.rowOffsets, row) : product.aStride * row);
}

/** Copies the floats of the current pass, which starts `skipped` floats into each row. */
function copyStrip(product: Product, firstRow: i32, rows: i32, skipped: i32): void {
  const length = product.runOffsets ? product.runLength : product.wholeDepth;
  let run = skipped ? skipped / length : 0;
  skipped -= run * length;
  for (let copied = 0; copied < product.depth; run++, skipped = 0) {
    const count = min(length - skipped, product.depth - copied);
    const offset = (product.runOffsets ? listed(product.runOffsets, run) : 0) + bytes(skipped);
    if (count >= LONG_RUN) {
      for (let row = 0; row < rows; row++)
        prefetch(rowAddress(product, firstRow + row) + offset, bytes(count), product.edge);
    }
    for (let row = 0, to = product.strip + bytes(copied); row < rows; row++, to += STRIP_PITCH) {
      copyVectors(rowAddress(product, firstRow + row) + offset, to, bytes(count));
    }
    copied += count;
  }
}

/** `copyStrip` for a lone pass over short runs, such as a first layer has, where the loops would cost more than the copy. */
function copyShortRuns(product: Product, firstRow: i32, rows: i32): void {
  const size = bytes(product.runLength);
  const total = bytes(product.depth);
  const runs = product.runOffsets;
  // Two rows at a time share the loops. An odd last row pairs with itself, and its twin lands in an unused row.
  for (let row = 0, start = product.strip; row < rows; row += 2, start += 2 * STRIP_PITCH) {
    const first = rowAddress(product, firstRow + row);
    const second = rowAddress(product, firstRow + min(row + 1, rows - 1));
    for (let list = runs, run = start; run < start + total; list += 4, run += size) {
      for (let at = load<usize>(list), to = run; to < run + size; at += 16, to += 16) {
        v128.store(to, v128.load(first + at));
        v128.store(to, v128.load(second + at), STRIP_PITCH);
      }
    }
  }
}

/** `copyStrip` for an A that lies by columns. It turns blocks of 4 by 4, so it may fill rows that go unused. */
function copyColumns(product: Product, firstRow: i32, rows: i32, skipped: i32): void {
  const stride = product.columnStride;
  let first = rowAddress(product, firstRow) + stride * skipped;
  const last = first + stride * (product.depth - 1);
  for (let to = product.strip; to < product.strip + bytes(product.depth); to += 16, first += 4 * stride) {
    const second = min(first + stride, last);
    const third = min(second + stride, last);
    const fourth = min(third + stride, last);
    for (let at: usize = 0; at < bytes(rows); at += 16) {
      const a = v128.load(first + at);
      const b = v128.load(second + at);
      storeTransposed(a, b, v128.load(third + at), v128.load(fourth + at), to + (STRIP_PITCH / 4) * at, STRIP_PITCH);
    }
  }
}

function curveStrip(product: Product, rows: i32, c: usize): void {
  const epilogue = changetype<Epilogue>(product.epilogue);
  for (; rows > 0; rows--, c += product.cStride) unaryRow(epilogue.curve, c, product.columns, product.edge);
}
