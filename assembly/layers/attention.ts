// Attention over blocks of keys, with a running softmax, so that no more than one block of scores ever exists.

import { packedBytes, packMatrix } from "../gemm/pack";
import { beginProduct, multiply, PRODUCT_SCRATCH, setLeft, setRight } from "../gemm/product";
import { PANEL_STEP, STRIP_PITCH } from "../gemm/strip";
import { ceilDiv } from "../runtime/types";
import {
  AttentionArgs,
  beginRunning,
  dropoutFactors,
  endOfSeen,
  finishQuery,
  firstSeen,
  locateHead,
  outputOf,
  Running,
  weighKeys,
} from "./attention-query";
import { floats, multiplyRow, rescaleRow, tileEnd } from "./rows";

/** `keysPerBlock` is a multiple of 16, and at most STRIP_DEPTH. */
@unmanaged
export class AttentionBlockArgs extends AttentionArgs {
  queriesPerTile: i32;
  keysPerBlock: i32;
  stripRows: i32;
}

/**
 * A tile is some queries of all the heads that share one head of keys, so that it packs each block once for them all.
 * The scores of one strip of queries exist at a time. They lie as a strip's rows do, so they stay in the first-level
 * cache and are never copied. The sums gather in the output. The scratch holds a product's, as much again for the
 * scores, 64 bytes, a block of keys and one of values in panels, and two floats for each query of each head.
 *
 * Blocks end at multiples of their size, and keys before a window are skipped 16 at a time. Sums are therefore taken
 * in one order however the queries are cut into tiles.
 * @kernel
 */
export function attendInBlocks(args: AttentionBlockArgs, tile: i32, scratch: usize): void {
  const product = beginProduct(scratch, args.stripRows);
  const blocks = ceilDiv(args.queries, args.queriesPerTile);
  const scores = scratch + PRODUCT_SCRATCH;
  const firstHead = (tile / blocks) * args.headsPerKeyHead;
  const head = locateHead(args, firstHead, scores + PRODUCT_SCRATCH);
  const keys = scores + PRODUCT_SCRATCH + 64;
  const values = keys + packedBytes(args.keyWidth, args.keysPerBlock);
  // Under a causal mask the last queries take longest, so they go first.
  const firstQuery = (blocks - 1 - (tile % blocks)) * args.queriesPerTile;
  const endQuery = tileEnd(firstQuery, args.queriesPerTile, args.queries);
  const allStates = values + packedBytes(args.keysPerBlock, args.valueWidth);
  const outputBytes = floats(args.valueWidth);
  const outputPitch = outputBytes * args.heads;

  const startKey = firstSeen(args, head, firstQuery) & ~15;
  const endKey = endOfSeen(args, head, endQuery - 1);
  let firstKey = startKey;
  do {
    const inBlock = min(args.keysPerBlock - (firstKey % args.keysPerBlock), endKey - firstKey);
    const isFirst = firstKey === startKey;
    packMatrix(head.key + args.keyPitch * firstKey, 4, args.keyPitch, args.keyWidth, inBlock, keys, scratch);
    packMatrix(head.value + args.valuePitch * firstKey, args.valuePitch, 4, inBlock, args.valueWidth, values, scratch);
    for (let member = 0; member < args.headsPerKeyHead; member++) {
      locateHead(args, firstHead + member, changetype<usize>(head));
      const states = allStates + offsetof<Running>() * (member * args.queriesPerTile - firstQuery);
      for (let strip = firstQuery; strip < endQuery; strip += args.stripRows) {
        const endStrip = tileEnd(strip, args.stripRows, endQuery);
        const skipped = max((firstSeen(args, head, strip) & ~15) - firstKey, 0);
        const count = max(min(inBlock, endOfSeen(args, head, endStrip - 1) - firstKey) - skipped, 0);
        if (count === 0 && !isFirst) continue;
        setLeft(product, head.query + args.queryPitch * strip, args.queryPitch, endStrip - strip);
        setRight(product, keys + packedBytes(args.keyWidth, skipped), args.keyWidth, (count + 7) & ~7);
        multiply(product, scores, STRIP_PITCH, false);
        for (let query = strip, row = scores; query < endStrip; query++, row += STRIP_PITCH) {
          const state = states + offsetof<Running>() * query;
          if (isFirst) beginRunning(state);
          const keep = weighKeys(args, head, query, firstKey + skipped, count, row, changetype<Running>(state));
          if (args.generator) {
            const factors = dropoutFactors(args, firstHead + member, query, firstKey + skipped, count, product.strip);
            multiplyRow(row, factors, floats(count));
          }
          const output = outputOf(args, head, query);
          if (keep !== 1) rescaleRow(output, output, outputBytes, 0, keep, 0);
        }
        setLeft(product, scores, STRIP_PITCH, endStrip - strip);
        setRight(product, values + PANEL_STEP * skipped, count, args.valueWidth);
        product.panelStride = PANEL_STEP * inBlock;
        multiply(product, outputOf(args, head, strip), outputPitch, !isFirst);
      }
      if (firstKey + inBlock < endKey) continue;
      for (let query = firstQuery; query < endQuery; query++) {
        finishQuery(args, head, query, changetype<Running>(states + offsetof<Running>() * query));
      }
    }
    firstKey += inBlock;
  } while (firstKey < endKey);
}
