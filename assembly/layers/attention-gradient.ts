// The gradients of attention. The weights are computed again, for one block of queries at a time.

import { packedBytes, packMatrix } from "../gemm/pack";
import { beginProduct, multiply, PRODUCT_SCRATCH, setLeft, setRight } from "../gemm/product";
import { clearRow } from "../gemm/rows";
import { PANEL_STEP } from "../gemm/strip";
import {
  AttentionArgs,
  beginRunning,
  dropoutFactors,
  endOfSeen,
  locateHead,
  outputOf,
  weighKeys,
} from "./attention-query";
import { floats, multiplyRow, rescaleRow, rowDot, tileEnd } from "./rows";

/** The queries in a block. Strips of every height fill it, and under a causal mask a larger one wastes more. @shared */
export const GRADIENT_BLOCK: i32 = 24;

/** `output` holds the output's gradient. The three results lie in its order, and have a head for each query head. */
@unmanaged
export class AttentionGradientArgs extends AttentionArgs {
  gradQuery: usize;
  gradKey: usize;
  gradValue: usize;
  items: i32;
  /** A head's blocks are dealt out to this many tiles. Each has its own items of `gradKey` and `gradValue` to add to. */
  parts: i32;
  /** The bytes of a query's scores, with room for 32 floats more. */
  scoresPitch: u32;
  stripRows: i32;
}

/** The first row of a head in a result of [B, rows, H, width]. */
function firstRowOf(args: AttentionArgs, result: usize, head: i32, rows: i32, width: i32): usize {
  return result + floats(((head / args.heads) * rows * args.heads + (head % args.heads)) * width);
}

/**
 * A tile is a part of one head. The scratch holds a product's, 64 bytes, one row of scores and two blocks of them. Then
 * come panels: the keys twice, the values, and a block of the queries or of the output's gradient.
 * @kernel
 */
export function attentionGradient(args: AttentionGradientArgs, tile: i32, scratch: usize): void {
  const product = beginProduct(scratch, args.stripRows);
  const index = tile % (args.items * args.heads);
  const part = tile / (args.items * args.heads);
  const head = locateHead(args, index, scratch + PRODUCT_SCRATCH);
  const keys = args.keys;
  const keyWidth = args.keyWidth;
  const valueWidth = args.valueWidth;
  const pitch = args.scoresPitch;
  const spareRow = scratch + PRODUCT_SCRATCH + 64;
  const weights = spareRow + pitch;
  const slopes = weights + pitch * GRADIENT_BLOCK;
  const keyColumns = slopes + pitch * GRADIENT_BLOCK;
  const valueColumns = keyColumns + packedBytes(keyWidth, keys);
  const keyRows = valueColumns + packedBytes(valueWidth, keys);
  const blockRows = keyRows + packedBytes(keys, keyWidth);
  packMatrix(head.key, 4, args.keyPitch, keyWidth, keys, keyColumns, scratch);
  packMatrix(head.value, 4, args.valuePitch, valueWidth, keys, valueColumns, scratch);
  packMatrix(head.key, args.keyPitch, 4, keys, keyWidth, keyRows, scratch);

  const gradQuery = firstRowOf(args, args.gradQuery, index, args.queries, keyWidth);
  const gradKey = firstRowOf(args, args.gradKey, tile, keys, keyWidth);
  const gradValue = firstRowOf(args, args.gradValue, tile, keys, valueWidth);
  const gradKeyPitch = floats(args.heads * keyWidth);
  const gradValuePitch = floats(args.heads * valueWidth);
  for (let key = 0; key < keys; key++) {
    clearRow(gradKey + gradKeyPitch * key, keyWidth);
    clearRow(gradValue + gradValuePitch * key, valueWidth);
  }

  for (let first = GRADIENT_BLOCK * part; first < args.queries; first += GRADIENT_BLOCK * args.parts) {
    const count = tileEnd(first, GRADIENT_BLOCK, args.queries) - first;
    const seen = endOfSeen(args, head, first + count - 1);
    const queries = head.query + args.queryPitch * first;
    const gradOutput = outputOf(args, head, first);
    product.columnStride = 0;
    setRight(product, keyColumns, keyWidth, seen);
    setLeft(product, queries, args.queryPitch, count);
    multiply(product, weights, pitch, false);
    setRight(product, valueColumns, valueWidth, seen);
    setLeft(product, gradOutput, gradValuePitch, count);
    multiply(product, slopes, pitch, false);

    // The scores become the weights that met the values, and the weights' gradients those of the dot products.
    for (let row = 0, bytes = floats(seen); row < count; row++) {
      const weight = weights + pitch * row;
      const slope = slopes + pitch * row;
      const running = beginRunning(spareRow);
      weighKeys(args, head, first + row, 0, seen, weight, running);
      rescaleRow(weight, weight, bytes, 0, running.total === 0 && args.zeroMaskedRows ? 0 : 1 / running.total, 0);
      const factors = args.generator ? dropoutFactors(args, index, first + row, 0, seen, spareRow) : 0;
      if (factors) multiplyRow(slope, factors, bytes);
      rescaleRow(slope, slope, bytes, <f32>rowDot(weight, slope, bytes), args.scale, 0);
      multiplyRow(slope, weight, bytes);
      if (factors) multiplyRow(weight, factors, bytes);
    }

    setRight(product, keyRows, seen, keyWidth);
    product.panelStride = PANEL_STEP * keys;
    setLeft(product, slopes, pitch, count);
    multiply(product, gradQuery + gradKeyPitch * first, gradKeyPitch, false);

    // The keys and the values gather from the transposes.
    product.columnStride = pitch;
    packMatrix(queries, args.queryPitch, 4, count, keyWidth, blockRows, scratch);
    setRight(product, blockRows, count, keyWidth);
    setLeft(product, slopes, 4, seen);
    multiply(product, gradKey, gradKeyPitch, true);
    packMatrix(gradOutput, gradValuePitch, 4, count, valueWidth, blockRows, scratch);
    setRight(product, blockRows, count, valueWidth);
    setLeft(product, weights, 4, seen);
    multiply(product, gradValue, gradValuePitch, true);
  }
}
