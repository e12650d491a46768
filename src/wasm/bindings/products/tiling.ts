// How products are cut for registers, caches and threads. None of it changes the order of any sum.

import { PANEL_COLUMNS, STRIP_DEPTH } from "../../generated/kernels.js";
import type { Settings } from "../../steps.js";
import { evenBlock } from "./loops.js";

/** The floats of B that a tile reads for each strip. What does not fit in L2 streams from L3 about as fast. */
const CACHED_FLOATS = 256 * 1024;

/** A tile's work, in floating-point operations: about 2 ms at most, and 8 µs at least. */
const MOST_TILE_WORK = 1e8;
const LEAST_TILE_WORK = 4e5;

/** With this many tiles each, threads finish within a few percent of one another. */
const TILES_PER_THREAD = 12;

/** Fetching B takes as long as multiplying it by this many rows. */
const ROWS_TO_FETCH = 6;
const FEW_ROWS = 16 * ROWS_TO_FETCH;

/** Only x86 gives a NaN a sign. The typed array keeps the engine from folding the subtraction. */
function isX86(): boolean {
  const probe = Float32Array.of(Infinity);
  probe[0] -= probe[0];
  return new Int32Array(probe.buffer)[0] < 0;
}

/** Before version 13, in Chrome 130, V8 moves all the loads of a loop ahead of its arithmetic, which takes more registers. */
function hoistsLoads(): boolean {
  const chrome = /Chrome\/(\d+)/.exec(globalThis.navigator?.userAgent ?? "")?.[1];
  return Number(chrome) < 130 || Number.parseInt(globalThis.process?.versions?.v8 ?? "", 10) < 13;
}

let machineStripRows: readonly [plain: number, relaxed: number] | undefined;

/**
 * The height of the micro-kernel: the most rows that do not spill. Without FMA, each product needs a register too.
 * Tests set it, to run the kernels of other processors.
 */
export function stripRows(settings: Settings & { readonly stripRows?: number }): number {
  machineStripRows ??= isX86() ? [4, hoistsLoads() ? 4 : 6] : [8, 8];
  return settings.stripRows ?? machineStripRows[settings.relaxed ? 1 : 0];
}

/** How much of a step's `work` one tile should have. */
export function tileWork({ threads }: Settings, work: number): number {
  if (threads === 1) return MOST_TILE_WORK;
  return Math.min(Math.max(work / (threads * TILES_PER_THREAD), LEAST_TILE_WORK), MOST_TILE_WORK);
}

export interface ProductSize {
  readonly batch: number;
  readonly rows: number;
  readonly depth: number;
  readonly columns: number;
}

export function productWork({ batch, rows, depth, columns }: ProductSize): number {
  return 2 * batch * Math.max(rows, ROWS_TO_FETCH) * Math.max(depth, 1) * columns;
}

/**
 * Each strip of A is copied once for each tile across, so a tile is as wide as the cache allows, and threads share the
 * rows out. Few rows would not pay for each thread fetching all of B, so then they share the columns.
 */
export function tileProduct(settings: Settings, size: ProductSize): { tileRows: number; tileColumns: number } {
  const { rows, columns } = size;
  const depth = Math.max(size.depth, 1);
  const outputs = tileWork(settings, productWork(size)) / (2 * depth);
  const share = rows > FEW_ROWS ? columns : Math.max(outputs / Math.max(rows, ROWS_TO_FETCH), 64);
  const widest = Math.min(CACHED_FLOATS / Math.min(depth, STRIP_DEPTH), share);
  // A spare row takes four panels at a time.
  const tileColumns = evenBlock(columns, widest, rows < 4 ? 4 * PANEL_COLUMNS : PANEL_COLUMNS);
  const tallest = Math.min(Math.max(outputs / tileColumns, rows > FEW_ROWS ? 1 : 32), 1024);
  return { tileRows: evenBlock(rows, tallest, stripRows(settings)), tileColumns };
}
