import { ceilDiv } from "../runtime/types";
import { Epilogue } from "./epilogue";
import { bytes, listed, listOffsets, offsetAt } from "./loops";
import { packedBytes } from "./pack";
import { beginProduct, fetchMeanwhile, multiply, PRODUCT_SCRATCH, passDepthOf, setLeft, setRight } from "./product";
import { STRIP_DEPTH } from "./strip";

/**
 * A batch of products with packed B. Row `m` of A starts at `offsetAt(rowLoops, m)` and is made of runs, so a
 * convolution is one too: its rows are the output pixels, its runs the filter's taps, and its batch the groups.
 */
@unmanaged
export class GemmArgs extends Epilogue {
  a: usize;
  aBatchLoops: usize;
  rowLoops: usize;
  /** A list, or 0 when each row is contiguous. */
  runOffsets: usize;
  runLength: i32;
  /** If not 0, the rows are adjacent instead, and this is the stride of the depth. */
  columnStride: u32;
  panels: usize;
  bBatchLoops: usize;
  rows: i32;
  depth: i32;
  columns: i32;
  outputStride: u32;
  outputBatchStride: u32;
  /** How many channels of the epilogue lie between one item of the batch and the next. */
  batchChannels: i32;
  tileRows: i32;
  /** A multiple of the panel's width. */
  tileColumns: i32;
  stripRows: i32;
}

/** Tiles go down the rows first, so that a block of B stays in L2. Scratch: a product's, and a word for each row. @kernel */
export function gemm(args: GemmArgs, tile: i32, scratch: usize): void {
  const rowBlocks = ceilDiv(args.rows, args.tileRows);
  const columnBlocks = ceilDiv(args.columns, args.tileColumns);
  const row = (tile % rowBlocks) * args.tileRows;
  const column = ((tile / rowBlocks) % columnBlocks) * args.tileColumns;
  const item = tile / (rowBlocks * columnBlocks);
  const rows = min(args.tileRows, args.rows - row);

  const product = beginProduct(scratch, args.stripRows);
  setLeft(product, args.a + offsetAt(args.aBatchLoops, item), 0, rows);
  product.rowOffsets = scratch + PRODUCT_SCRATCH;
  listOffsets(args.rowLoops, row, rows, product.rowOffsets);
  product.runOffsets = args.runOffsets;
  product.runLength = args.runLength;
  product.columnStride = args.columnStride;

  const panels = args.panels + offsetAt(args.bBatchLoops, item) + packedBytes(args.depth, column);
  setRight(product, panels, args.depth, min(args.tileColumns, args.columns - column));
  // The operand with more bytes to come is fetched ahead: this tile's share of B's next block, or its own later rows.
  const nextColumns = min(args.tileColumns, args.columns - column - product.columns);
  if (nextColumns > 0 && args.tileColumns > args.rows) {
    const share = packedBytes(args.depth, nextColumns) / rowBlocks;
    const block = panels + packedBytes(args.depth, args.tileColumns);
    fetchMeanwhile(product, block + share * (tile % rowBlocks), share, args.depth);
  } else if (rows > args.stripRows && !args.columnStride) {
    const first = listed(product.rowOffsets, args.stripRows);
    const size = <i32>(listed(product.rowOffsets, rows - 1) - first);
    if (size > 0) fetchMeanwhile(product, product.a + first, size, passDepthOf(args.depth, STRIP_DEPTH));
  }
  product.epilogue = changetype<usize>(args);
  product.channel = item * args.batchChannels + column;
  const c = args.output + args.outputBatchStride * item + args.outputStride * row + bytes(column);
  multiply(product, c, args.outputStride, false);
}
