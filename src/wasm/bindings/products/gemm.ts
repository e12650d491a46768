// Packing, and the product of rows with packed matrices: the two steps behind matmul and dense convolution.

import { numel } from "../../../core/shape.js";
import type { Value } from "../../../core/value.js";
import * as kernels from "../../generated/kernels.js";
import { PANEL_COLUMNS, PRODUCT_SCRATCH } from "../../generated/kernels.js";
import type { Pointer } from "../../step-code.js";
import type { Steps } from "../../steps.js";
import type { Epilogue } from "./epilogue.js";
import { batchTable, evenBlock, FLOAT, type Loops, loopTable, loopWords, roundUp } from "./loops.js";
import { productWork, stripRows, tileProduct } from "./tiling.js";

/** The floats of a tile of packing, and of its longer side. */
const PACK_TILE = 32 * 1024;
const PACK_RUN = 512;

/** A batch of matrices, as loops over the elements of a value. */
export interface Matrices {
  readonly batch: Loops;
  readonly depth: Loops;
  readonly columns: Loops;
}

/** The floats of one packed matrix. */
export function packedSize(depth: number, columns: number): number {
  return depth * roundUp(columns, PANEL_COLUMNS);
}

export function packedBytes({ batch, depth, columns }: Matrices): number {
  return numel(batch.sizes) * packedSize(numel(depth.sizes), numel(columns.sizes)) * FLOAT;
}

/** "rows" writes [depth][columns, in whole panels] instead of panels, and "unpack" undoes "panels". */
export function pack(
  steps: Steps,
  source: Pointer,
  matrices: Matrices,
  panels: Pointer,
  form: "panels" | "rows" | "unpack" = "panels",
): void {
  const depth = numel(matrices.depth.sizes);
  const columns = numel(matrices.columns.sizes);
  // Memory is quick only in long runs, so a tile is wide where rows are read or written, and otherwise deep.
  const isWide = form === "rows" || matrices.columns.strides.at(-1) === 1;
  const tileDepth = evenBlock(depth, isWide ? PACK_TILE / Math.min(columns, PACK_RUN) : PACK_RUN, 4);
  const tileColumns = evenBlock(columns, Math.min(PACK_TILE / tileDepth, PACK_RUN), PANEL_COLUMNS);
  const tiles = numel(matrices.batch.sizes) * Math.ceil(depth / tileDepth) * Math.ceil(columns / tileColumns);
  kernels.packPanels(
    steps,
    { tiles, work: packedBytes(matrices), scratch: (tileDepth + tileColumns) * FLOAT },
    {
      matrices: source,
      batchLoops: batchTable(steps, matrices.batch),
      depthLoops: loopTable(steps, matrices.depth),
      columnLoops: loopTable(steps, matrices.columns),
      depth,
      columns,
      tileDepth,
      tileColumns,
      panels,
      rowMajor: form === "rows",
      unpack: form === "unpack",
    },
  );
}

/** The panels of `matrices`, whose loops must reach every element of `source`. A model's weights are packed once. */
export function packed(steps: Steps, source: Value, matrices: Matrices): Pointer {
  const { batch, depth, columns } = matrices;
  return steps.prepared({
    // Only what is kept is looked up, and a key would cost an eager call more than a small product does.
    key: steps.isStable(source) ? `panels ${[batch, depth, columns].map(loopWords).join(" ")}` : "",
    sources: [source],
    bytes: packedBytes(matrices),
    fill: (steps, panels) => pack(steps, steps.at(source), matrices, panels),
    restore: (steps, panels, original) => pack(steps, original, matrices, panels, "unpack"),
  });
}

/** A batch of products. Strides are in floats. */
export interface Gemm {
  readonly a: Pointer;
  /** The innermost loop of the depth must be contiguous. */
  readonly aLoops: { readonly batch: Loops; readonly rows: Loops; readonly depth: Loops };
  /** For an A that lies by columns, their stride. Its rows must be adjacent, and more than one. */
  readonly columnStride?: number;
  readonly panels: Pointer;
  readonly panelBatch: Loops;
  readonly columns: number;
  /** Whether the items of the batch are groups of channels, side by side, rather than one after another. */
  readonly grouped: boolean;
}

export function gemm(
  steps: Steps,
  { a, aLoops, columnStride = 0, panels, panelBatch, columns, grouped }: Gemm,
  epilogue: Epilogue,
): void {
  const batch = numel(aLoops.batch.sizes);
  const rows = numel(aLoops.rows.sizes);
  const depth = numel(aLoops.depth.sizes);
  const size = { batch, rows, depth, columns };
  const { tileRows, tileColumns } = tileProduct(steps.settings, size);
  const tiles = batch * Math.ceil(rows / tileRows) * Math.ceil(columns / tileColumns);
  const runs = depth > 0 ? runsOf(aLoops.depth) : [0];
  kernels.gemm(
    steps,
    { tiles, work: productWork(size), scratch: PRODUCT_SCRATCH + tileRows * FLOAT },
    {
      ...epilogue,
      a,
      aBatchLoops: batchTable(steps, aLoops.batch),
      rowLoops: loopTable(steps, aLoops.rows),
      runOffsets: runs.length > 1 ? steps.table(runs) : undefined,
      runLength: depth / runs.length,
      columnStride: columnStride * FLOAT,
      panels,
      bBatchLoops: batchTable(steps, panelBatch),
      rows,
      depth,
      columns,
      outputStride: (grouped ? batch : 1) * columns * FLOAT,
      outputBatchStride: (grouped ? 1 : rows) * columns * FLOAT,
      batchChannels: grouped ? columns : 0,
      tileRows,
      tileColumns,
      stripRows: rows === 1 ? 1 : stripRows(steps.settings),
    },
  );
}

/** The byte offset of each contiguous run of a row: at most one for each tap of a filter. */
function runsOf(depth: Loops): number[] {
  const words = loopWords(depth);
  const offsets = [0];
  for (let at = words[2] === FLOAT ? 3 : 1; at < words.length; at += 2) {
    const inner = offsets.length;
    for (let i = inner; i < inner * words[at]; i++) offsets.push(offsets[i - inner] + words[at + 1]);
  }
  return offsets;
}
