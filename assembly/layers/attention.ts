// Attention over blocks of keys, with a running softmax, so that no more than one block of scores ever exists.

import { packedBytes, packMatrix } from "../gemm/pack";
import { beginProduct, multiply, PRODUCT_SCRATCH, setLeft, setRight } from "../gemm/product";
import { PANEL_STEP, STRIP_PITCH } from "../gemm/strip";
import { ceilDiv } from "../runtime/types";
import { multiplyAdd } from "../simd/lanes";
import {
  AttentionArgs,
  finishQuery,
  locateHead,
  outputOf,
  Running,
  sumValues,
  visibleKeys,
  weighKeys,
} from "./attention-query";
import { floats, rescaleRow, tileEnd, withinRow } from "./rows";

/** `keysPerBlock` is a multiple of 16, and at most STRIP_DEPTH. */
@unmanaged
export class AttentionBlockArgs extends AttentionArgs {
  queriesPerTile: i32;
  keysPerBlock: i32;
  stripRows: i32;
}

/**
 * The scores of one strip of queries exist at a time. They lie as a strip's rows do, so they stay in the first-level
 * cache and are never copied. The sums gather in the output. The scratch holds a product's, as much again for the
 * scores, 64 bytes, a block of keys and one of values in panels, and two floats for each query of the tile.
 * @kernel
 */
export function attendInBlocks(args: AttentionBlockArgs, tile: i32, scratch: usize): void {
  const product = beginProduct(scratch, args.stripRows);
  const blocks = ceilDiv(args.queries, args.queriesPerTile);
  const scores = scratch + PRODUCT_SCRATCH;
  const head = locateHead(args, tile / blocks, scores + PRODUCT_SCRATCH);
  const keys = scores + PRODUCT_SCRATCH + 64;
  const values = keys + packedBytes(args.keyWidth, args.keysPerBlock);
  // Under a causal mask the last queries take longest, so they go first.
  const firstQuery = (blocks - 1 - (tile % blocks)) * args.queriesPerTile;
  const endQuery = tileEnd(firstQuery, args.queriesPerTile, args.queries);
  const states = values + packedBytes(args.keysPerBlock, args.valueWidth) - offsetof<Running>() * firstQuery;
  const outputBytes = floats(args.valueWidth);
  const outputPitch = outputBytes * args.heads;

  const endKey = visibleKeys(args, endQuery - 1);
  let firstKey = 0;
  do {
    const inBlock = min(args.keysPerBlock, endKey - firstKey);
    packMatrix(head.key + args.keyPitch * firstKey, 4, args.keyPitch, args.keyWidth, inBlock, keys, scratch);
    packMatrix(head.value + args.valuePitch * firstKey, args.valuePitch, 4, inBlock, args.valueWidth, values, scratch);
    for (let group = firstQuery; group < endQuery; group += args.stripRows) {
      const endGroup = tileEnd(group, args.stripRows, endQuery);
      const count = min(inBlock, visibleKeys(args, endGroup - 1) - firstKey);
      if (count <= 0 && firstKey > 0) continue;
      setLeft(product, head.query + args.queryPitch * group, args.queryPitch, endGroup - group);
      setRight(product, keys, args.keyWidth, (count + 7) & ~7);
      multiply(product, scores, STRIP_PITCH, false);
      for (let query = group; query < endGroup; query++) {
        const running = changetype<Running>(states + offsetof<Running>() * query);
        const keep = weighKeys(args, head, query, firstKey, count, scores + STRIP_PITCH * (query - group), running);
        const output = outputOf(args, head, query);
        if (keep !== 1) rescaleRow(output, output, outputBytes, 0, keep, 0);
      }
      setLeft(product, scores, STRIP_PITCH, endGroup - group);
      setRight(product, values, count, args.valueWidth);
      product.panelStride = PANEL_STEP * inBlock;
      multiply(product, outputOf(args, head, group), outputPitch, firstKey > 0);
    }
    firstKey += inBlock;
  } while (firstKey < endKey);

  for (let query = firstQuery; query < endQuery; query++) {
    finishQuery(args, head, query, changetype<Running>(states + offsetof<Running>() * query));
  }
}

/** The dot products of `query` with four keys. Where fewer keys are `left`, the last one repeats. @inline */
function dotFour(query: usize, bytes: usize, keyA: usize, pitch: usize, left: i32): v128 {
  const keyB = keyA + (left > 1 ? pitch : 0);
  const keyC = keyB + (left > 2 ? pitch : 0);
  const keyD = keyC + (left > 3 ? pitch : 0);
  let a = f32x4.splat(0);
  let b = a;
  let c = a;
  let d = a;
  let at: usize = 0;
  for (; at + 16 <= bytes; at += 16) {
    const q = v128.load(query + at);
    a = multiplyAdd(q, v128.load(keyA + at), a);
    b = multiplyAdd(q, v128.load(keyB + at), b);
    c = multiplyAdd(q, v128.load(keyC + at), c);
    d = multiplyAdd(q, v128.load(keyD + at), d);
  }
  if (at < bytes) {
    const q = v128.load(query + at);
    a = f32x4.add(a, withinRow(f32x4.mul(q, v128.load(keyA + at)), at, bytes));
    b = f32x4.add(b, withinRow(f32x4.mul(q, v128.load(keyB + at)), at, bytes));
    c = f32x4.add(c, withinRow(f32x4.mul(q, v128.load(keyC + at)), at, bytes));
    d = f32x4.add(d, withinRow(f32x4.mul(q, v128.load(keyD + at)), at, bytes));
  }
  return addPairs(addPairs(a, b), addPairs(c, d));
}

/** The sums of neighbouring lanes: two from `x`, then two from `y`. @inline */
function addPairs(x: v128, y: v128): v128 {
  return f32x4.add(v128.shuffle<f32>(x, y, 0, 2, 4, 6), v128.shuffle<f32>(x, y, 1, 3, 5, 7));
}

/**
 * For a few queries, as in decoding: a tile is one query of one head, and reads the keys and values where they are.
 * The scratch takes 64 bytes, and a float for each key, rounded up to 16.
 * @kernel
 */
export function attendByRow(args: AttentionArgs, tile: i32, scratch: usize): void {
  const head = locateHead(args, tile / args.queries, scratch);
  const running = changetype<Running>(scratch + 32);
  const scores = scratch + 64;
  const query = tile % args.queries;
  const row = head.query + args.queryPitch * query;
  const count = visibleKeys(args, query);
  for (let key = 0; key < count; key += 4) {
    const keys = head.key + args.keyPitch * key;
    v128.store(scores + floats(key), dotFour(row, floats(args.keyWidth), keys, args.keyPitch, count - key));
  }
  weighKeys(args, head, query, 0, count, scores, running);
  sumValues(args, head, count, scores, 4, outputOf(args, head, query));
  finishQuery(args, head, query, running);
}
