// Attention for a few queries, as in decoding. Each reads the keys and values once, where they are.

import { multiplyAdd } from "../simd/lanes";
import { AttentionArgs, applyMask, locateHead, maskLanes, visibleKeys } from "./attention-head";
import { blendLines } from "./resample";
import { exponentiateRow, floats, rescaleRow, rowMaximum, withinRow } from "./rows";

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

/** A tile is one query of one head. The scratch takes 80 bytes, and a float for each key. @kernel */
export function attendByRow(args: AttentionArgs, tile: i32, scratch: usize): void {
  const head = locateHead(args, tile / args.queries, scratch);
  const index = tile % args.queries;
  const query = head.query + <usize>args.queryPitch * index;
  const mask = head.mask + <usize>args.maskQueryPitch * index;
  const isBool = args.maskIsBool !== 0;
  const count = visibleKeys(args, index);
  const scores = scratch + 64;
  const scale = f32x4.splat(args.scale);
  const hidden = f32x4.splat(-Infinity);
  for (let key = 0; key < count; key += 4) {
    const keys = head.key + <usize>args.keyPitch * key;
    let score = f32x4.mul(dotFour(query, floats(args.keyWidth), keys, args.keyPitch, count - key), scale);
    if (mask) score = applyMask(score, maskLanes(mask + (isBool ? <usize>key : floats(key)), isBool), isBool, hidden);
    v128.store(scores + floats(key), score);
  }

  const maximum = rowMaximum(scores, floats(count));
  const total = exponentiateRow(scores, scores, floats(count), maximum > -Infinity ? maximum : 0);
  const bytes = floats(args.valueWidth);
  const output = head.output + bytes * args.heads * index;
  blendLines(output, bytes, head.value, args.valuePitch, count, scores, 4);
  rescaleRow(output, output, bytes, 0, total === 0 && args.zeroMaskedRows ? 0 : 1 / total, 0);
}
