// Counter-based random numbers: Philox4x32-10 (Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as
// 1, 2, 3", 2011). Each word depends only on the seed, the number of the draw and the word's place in it, so tiles
// need no order.

import { storeLanes } from "./simd/lanes";
import { cos, log, sin } from "./simd/math";

/** @shared */
export enum Distribution {
  Bits,
  Uniform,
  Normal,
  Bernoulli,
}

/** @shared */
export const RANDOM_WORDS_PER_TILE: i32 = 8192;

@unmanaged
export class RandomArgs {
  /** Two 64-bit integers: the seed, and how many draws came before. */
  state: usize;
  target: usize;
  words: u32;
  distribution: Distribution;
  /** Uniform gives `a + b * u`, Normal `a + b * z`, and Bernoulli `b` with probability `a` and otherwise 0. */
  a: f32;
  b: f32;
}

/** Loaded, since V8 would rebuild a vector literal in every round. */
const MULTIPLIERS = memory.data<u32>([0xd2511f53, 0xcd9e8d57]);
const KEY_STEPS = memory.data<u32>([0x9e3779b9, 0xbb67ae85]);

/** The high halves of the 64-bit products. @inline */
function multiplyHigh(x: v128, y: v128): v128 {
  return v128.shuffle<i32>(i64x2.extmul_low_i32x4_u(x, y), i64x2.extmul_high_i32x4_u(x, y), 1, 3, 5, 7);
}

/** Four Philox blocks, one in each lane, with counters (block, draw). Stores word 0 of each, then word 1... @inline */
function philox(state: usize, firstBlock: u64, target: usize): void {
  const multiplier0 = v128.load32_splat(MULTIPLIERS);
  const multiplier1 = v128.load32_splat(MULTIPLIERS, 4);
  const step0 = v128.load32_splat(KEY_STEPS);
  const step1 = v128.load32_splat(KEY_STEPS, 4);
  let key0 = v128.load32_splat(state);
  let key1 = v128.load32_splat(state, 4);
  let x0 = i32x4.add(i32x4.splat(<i32>firstBlock), i32x4(0, 1, 2, 3));
  let x1 = i32x4.splat(<i32>(firstBlock >> 32));
  let x2 = v128.load32_splat(state, 8);
  let x3 = v128.load32_splat(state, 12);
  for (let round = 0; round < 10; round++) {
    const next0 = v128.xor(multiplyHigh(x2, multiplier1), v128.xor(x1, key0));
    const next2 = v128.xor(multiplyHigh(x0, multiplier0), v128.xor(x3, key1));
    x1 = i32x4.mul(x2, multiplier1);
    x3 = i32x4.mul(x0, multiplier0);
    x0 = next0;
    x2 = next2;
    key0 = i32x4.add(key0, step0);
    key1 = i32x4.add(key1, step1);
  }
  v128.store(target, x0);
  v128.store(target, x1, 16);
  v128.store(target, x2, 32);
  v128.store(target, x3, 48);
}

/** Stores `count` words of a draw, and up to 15 more, from word `first` on, which is a multiple of 16. */
function drawWords(state: usize, first: u64, count: i32, target: usize): void {
  for (let word = 0; word < count; word += 16) philox(state, (first + word) >> 2, target + (word << 2));
}

/** A multiple of 2^-24 in [0, 1). @inline */
function unitInterval(bits: v128): v128 {
  return f32x4.mul(f32x4.convert_i32x4_s(i32x4.shr_u(bits, 8)), f32x4.splat(1.0 / 16777216));
}

/** `value` with probability `share`, and otherwise 0. @inline */
function bernoulli(bits: v128, share: v128, value: v128): v128 {
  return v128.and(f32x4.lt(unitInterval(bits), share), value);
}

/**
 * Draws `count` elements of a Bernoulli mask, from element `first` on, without the rest of it. Returns where they are
 * in `room`, which takes 32 floats more.
 */
export function drawMaskPart(state: usize, first: u64, count: i32, share: f32, value: f32, room: usize): usize {
  const lead = <i32>first & 15;
  drawWords(state, first - lead, lead + count, room);
  for (let at = room; at < room + ((lead + count) << 2); at += 16) {
    v128.store(at, bernoulli(v128.load(at), f32x4.splat(share), f32x4.splat(value)));
  }
  return room + (lead << 2);
}

/** Box and Muller's transform, in place, from pairs of vectors of bits to pairs of standard normal numbers. */
function makeNormal(start: usize, end: usize): void {
  for (let at = start; at < end; at += 32) {
    const radius = f32x4.sqrt(f32x4.mul(f32x4.splat(-2), log(f32x4.sub(f32x4.splat(1), unitInterval(v128.load(at))))));
    const angle = f32x4.mul(unitInterval(v128.load(at, 16)), f32x4.splat(2 * Mathf.PI));
    v128.store(at, f32x4.mul(radius, cos(angle)));
    v128.store(at, f32x4.mul(radius, sin(angle)), 16);
  }
}

/** Needs scratch for a tile's words. @kernel */
export function fillRandom(args: RandomArgs, tile: i32, scratch: usize): void {
  const first = <u32>tile * RANDOM_WORDS_PER_TILE;
  const count = <i32>min<u32>(RANDOM_WORDS_PER_TILE, args.words - first);
  const distribution = args.distribution;
  drawWords(args.state, first, count, scratch);
  if (distribution === Distribution.Normal) makeNormal(scratch, scratch + (count << 2));
  const a = f32x4.splat(args.a);
  const b = f32x4.splat(args.b);
  const target = args.target + (first << 2);
  for (let word = 0; word < count; word += 4) {
    let x = v128.load(scratch + (word << 2));
    if (distribution === Distribution.Bernoulli) x = bernoulli(x, a, b);
    else if (distribution === Distribution.Uniform) x = f32x4.add(a, f32x4.mul(b, unitInterval(x)));
    else if (distribution === Distribution.Normal) x = f32x4.add(a, f32x4.mul(b, x));
    storeLanes(target + (word << 2), x, count - word);
  }
}

@unmanaged
export class GeneratorArgs {
  state: usize;
}

/** @kernel */
export function countDraw(args: GeneratorArgs, _tile: i32, _scratch: usize): void {
  store<u64>(args.state, load<u64>(args.state, 8) + 1, 8);
}
