// Max pooling of [items, depth, height, width, channels]. The scratch lists the places in one window.

import { moveBlock } from "../elementwise/block";
import { ceilDiv, Flag } from "../runtime/types";
import { choose } from "../simd/lanes";
import { floats, lanesLeft, storeInRow, tileEnd } from "./rows";
import { countOf, firstOf, Windows } from "./windows";

/** `depth`, `height` and `width` are `Windows`, none of them empty. */
@unmanaged
export class PoolArgs {
  input: usize;
  output: usize;
  depth: usize;
  height: usize;
  width: usize;
  channels: i32;
}

/** Lists the byte offset of each place that output `pixel` reads, in row-major order. Returns the list's end. */
function listWindow(args: PoolArgs, pixel: u32, list: usize): usize {
  const depth = changetype<Windows>(args.depth);
  const height = changetype<Windows>(args.height);
  const width = changetype<Windows>(args.width);
  const row = pixel / <u32>width.outputSize;
  const plane = row / <u32>height.outputSize;
  const item = plane / <u32>depth.outputSize;
  const x = pixel - row * width.outputSize;
  const y = row - plane * height.outputSize;
  const z = plane - item * depth.outputSize;
  const placeBytes = floats(args.channels);
  const step = placeBytes * width.step;
  let inputPlane = item * depth.inputSize + firstOf(depth, z);
  for (let planes = countOf(depth, z); planes > 0; planes--, inputPlane += depth.step) {
    let inputRow = inputPlane * height.inputSize + firstOf(height, y);
    for (let rows = countOf(height, y); rows > 0; rows--, inputRow += height.step) {
      let place = placeBytes * (inputRow * width.inputSize + firstOf(width, x));
      for (let places = countOf(width, x); places > 0; places--, place += step, list += 4) store<usize>(list, place);
    }
  }
  return list;
}

/**
 * `listWindow`, given the end of the list of the pixel before, or 0. Along a row most windows are the last one moved
 * on. The list must have room for whole vectors.
 * @inline
 */
export function nextWindow(args: PoolArgs, pixel: u32, list: usize, lastEnd: usize): usize {
  const width = changetype<Windows>(args.width);
  const x = pixel % <u32>width.outputSize;
  if (!lastEnd || !x || countOf(width, x) !== countOf(width, x - 1)) return listWindow(args, pixel, list);
  const distance = i32x4.splat(<i32>floats(args.channels) * (firstOf(width, x) - firstOf(width, x - 1)));
  for (; list < lastEnd; list += 16) v128.store(list, i32x4.add(v128.load(list), distance));
  return lastEnd;
}

/** `pmax` keeps a NaN in `held` but skips one in `x`. The comparison's all ones are a NaN in its place. @inline */
function larger<T>(held: v128, x: v128): v128 {
  return v128.or(v128.pmax<T>(held, x), v128.ne<T>(x, x));
}

@unmanaged
export class MaxPoolArgs extends PoolArgs {
  pixels: i32;
  pixelsPerTile: i32;
}

/** Writes the maxima of the runs of `bytes` that begin at the listed offsets from `input`. */
function maximaOfRuns<T>(input: usize, list: usize, listEnd: usize, output: usize, bytes: usize): void {
  let at: usize = 0;
  for (; at + 64 <= bytes; at += 64) {
    let place = input + at + load<usize>(list);
    let a = v128.load(place);
    let b = v128.load(place, 16);
    let c = v128.load(place, 32);
    let d = v128.load(place, 48);
    for (let entry = list + 4; entry < listEnd; entry += 4) {
      place = input + at + load<usize>(entry);
      a = larger<T>(a, v128.load(place));
      b = larger<T>(b, v128.load(place, 16));
      c = larger<T>(c, v128.load(place, 32));
      d = larger<T>(d, v128.load(place, 48));
    }
    v128.store(output + at, a);
    v128.store(output + at, b, 16);
    v128.store(output + at, c, 32);
    v128.store(output + at, d, 48);
  }
  for (; at < bytes; at += 16) {
    let a = v128.load(input + at + load<usize>(list));
    for (let entry = list + 4; entry < listEnd; entry += 4) {
      a = larger<T>(a, v128.load(input + at + load<usize>(entry)));
    }
    storeInRow(output, at, bytes, a);
  }
}

/** `channels` counts the words of a pixel, of which a float64 takes two. */
@unmanaged
export class FloatMaxPoolArgs extends MaxPoolArgs {
  isFloat64: Flag;
  /** `RowWindows` if the input is planar. A pixel is then one of its rows, and the three axes are those before it. */
  across: usize;
}

/** How windows slide along a row, in bytes. The offset of each tap follows it. */
@unmanaged
class RowWindows {
  outputs: i32;
  /** A long row is cut into parts with this many outputs, each of which reads `paddedBytes`. */
  outputsPerPart: i32;
  stride: i32;
  padBefore: i32;
  paddedBytes: i32;
  taps: i32;
}

/** @inline */
function maximaOf(args: FloatMaxPoolArgs, input: usize, list: usize, listEnd: usize, to: usize, bytes: usize): void {
  if (args.isFloat64) maximaOfRuns<f64>(input, list, listEnd, to, bytes);
  else maximaOfRuns<f32>(input, list, listEnd, to, bytes);
}

/** @kernel */
export function maxPool(args: FloatMaxPoolArgs, tile: i32, scratch: usize): void {
  if (args.across) {
    poolRows(args, changetype<RowWindows>(args.across), tile, scratch);
    return;
  }
  const bytes = floats(args.channels);
  const first = tile * args.pixelsPerTile;
  let listEnd: usize = 0;
  for (let pixel = first, end = tileEnd(first, args.pixelsPerTile, args.pixels); pixel < end; pixel++) {
    listEnd = nextWindow(args, pixel, scratch, listEnd);
    maximaOf(args, args.input, scratch, listEnd, args.output + bytes * pixel, bytes);
  }
}

/**
 * Takes the maxima of whole rows, and then those along the one that is left. With a stride, it finds every window's maximum
 * and keeps some. The scratch has two padded parts of a row before the list.
 */
function poolRows(args: FloatMaxPoolArgs, across: RowWindows, tile: i32, padded: usize): void {
  const shift: usize = args.isFloat64 ? 3 : 2;
  const size = 1 << (<i32>shift);
  const parts = ceilDiv(across.outputs, across.outputsPerPart);
  const firstOutput = (tile % parts) * across.outputsPerPart;
  const outputs = min(across.outputsPerPart, across.outputs - firstOutput);
  const start = firstOutput * across.stride - across.padBefore;
  const skipped = max(start, 0);
  const bytes = min(<i32>floats(args.channels), start + across.paddedBytes) - skipped;
  const list = padded + 2 * across.paddedBytes;
  const taps = args.across + offsetof<RowWindows>();
  const least = args.isFloat64 ? f64x2.splat(-Infinity) : f32x4.splat(-Infinity);
  for (let at = 0; at < across.paddedBytes; at += 16) v128.store(padded + at, least);
  const first = (tile / parts) * args.pixelsPerTile;
  let listEnd: usize = 0;
  for (let row = first, end = tileEnd(first, args.pixelsPerTile, args.pixels); row < end; row++) {
    listEnd = nextWindow(args, row, list, listEnd);
    maximaOf(args, args.input + skipped, list, listEnd, padded + skipped - start, bytes);
    const output = args.output + ((<usize>row * across.outputs + firstOutput) << shift);
    const maxima = across.stride === size ? output : padded + across.paddedBytes;
    maximaOf(args, padded, taps, taps + floats(across.taps), maxima, across.stride * (outputs - 1) + size);
    if (maxima !== output) moveBlock(maxima, 0, across.stride, output, 0, size, 1, outputs, shift);
  }
}

/** The maximum is the first of equal values, or the last NaN. @inline */
function beats(x: v128, best: v128): v128 {
  return v128.or(f32x4.gt(x, best), f32x4.ne(x, x));
}

/** In each lane, the byte offset of the place with the maximum. @inline */
function findMaxima(input: usize, list: usize, listEnd: usize): v128 {
  let best = v128.load(input + load<usize>(list));
  let places = v128.load32_splat(list);
  for (let entry = list + 4; entry < listEnd; entry += 4) {
    const x = v128.load(input + load<usize>(entry));
    const wins = beats(x, best);
    best = choose(wins, x, best);
    places = choose(wins, v128.load32_splat(entry), places);
  }
  return places;
}

/** Writes each maximum's row-major index within its item, as int64. @kernel */
export function maxPoolIndices(args: MaxPoolArgs, tile: i32, scratch: usize): void {
  const bytes = floats(args.channels);
  const area = inputPlaces(args);
  const first = tile * args.pixelsPerTile;
  let output = args.output + 2 * bytes * first;
  let listEnd: usize = 0;
  for (let pixel = first, end = tileEnd(first, args.pixelsPerTile, args.pixels); pixel < end; pixel++) {
    listEnd = nextWindow(args, pixel, scratch, listEnd);
    for (let at: usize = 0; at < bytes; at += 16) {
      let places = findMaxima(args.input + at, scratch, listEnd);
      for (let lanes = min(lanesLeft(at, bytes), 4); lanes > 0; lanes--, output += 8) {
        store<u64>(output, <u64>((<usize>i32x4.extract_lane(places, 0) / bytes) % <usize>area));
        places = v128.shuffle<u32>(places, places, 1, 2, 3, 0);
      }
    }
  }
}

/** @inline */
function inputPlaces(args: PoolArgs): i32 {
  const plane = changetype<Windows>(args.height).inputSize * changetype<Windows>(args.width).inputSize;
  return changetype<Windows>(args.depth).inputSize * plane;
}

/** Windows may overlap, so a tile is every pixel of one item, for `channelsPerTile` channels. */
@unmanaged
export class MaxPoolBackwardArgs extends PoolArgs {
  grad: usize;
  itemPixels: i32;
  channelsPerTile: i32;
}

/** @kernel */
export function maxPoolBackward(args: MaxPoolBackwardArgs, tile: i32, scratch: usize): void {
  const tilesAcross = ceilDiv(args.channels, args.channelsPerTile);
  const item = tile / tilesAcross;
  const firstChannel = (tile % tilesAcross) * args.channelsPerTile;
  const bytes = floats(min(args.channelsPerTile, args.channels - firstChannel));
  const placeBytes = floats(args.channels);
  const input = args.input + floats(firstChannel);
  const output = args.output + floats(firstChannel);

  const itemBytes = placeBytes * inputPlaces(args);
  if (tilesAcross === 1) memory.fill(output + itemBytes * item, 0, itemBytes);
  else for (let at: usize = 0; at < itemBytes; at += placeBytes) memory.fill(output + itemBytes * item + at, 0, bytes);

  let listEnd: usize = 0;
  for (let pixel = item * args.itemPixels, end = pixel + args.itemPixels; pixel < end; pixel++) {
    listEnd = nextWindow(args, pixel, scratch, listEnd);
    const grad = args.grad + placeBytes * pixel + floats(firstChannel);
    let at: usize = listEnd === scratch + 16 ? routeAmongFour(input, grad, output, scratch, bytes) : 0;
    for (; at < bytes; at += 16) {
      const places = findMaxima(input + at, scratch, listEnd);
      const terms = v128.load(grad + at);
      for (let entry = scratch; entry < listEnd; entry += 4) {
        const place = output + load<usize>(entry);
        const won = v128.and(terms, i32x4.eq(places, v128.load32_splat(entry)));
        storeInRow(place, at, bytes, f32x4.add(v128.load(place + at), won));
      }
    }
  }
}

/** The usual 2 × 2 window with its loops written out, which saves a third. Returns the bytes of whole vectors. */
function routeAmongFour(input: usize, grad: usize, output: usize, list: usize, bytes: usize): usize {
  const first = load<usize>(list);
  const second = load<usize>(list, 4);
  const third = load<usize>(list, 8);
  const fourth = load<usize>(list, 12);
  const whole = bytes & ~15;
  for (const end = grad + whole; grad < end; grad += 16, input += 16, output += 16) {
    const a = v128.load(input + first);
    const b = v128.load(input + second);
    const c = v128.load(input + third);
    const bWins = beats(b, a);
    const bestOfTwo = choose(bWins, b, a);
    const cWins = beats(c, bestOfTwo);
    const dWins = beats(v128.load(input + fourth), choose(cWins, c, bestOfTwo));
    const terms = v128.load(grad);
    const amongThree = v128.andnot(terms, dWins);
    const amongTwo = v128.andnot(amongThree, cWins);
    addTo(output + first, v128.andnot(amongTwo, bWins));
    addTo(output + second, v128.and(amongTwo, bWins));
    addTo(output + third, v128.and(amongThree, cWins));
    addTo(output + fourth, v128.and(terms, dWins));
  }
  return whole;
}

/** @inline */
function addTo(sums: usize, terms: v128): void {
  v128.store(sums, f32x4.add(v128.load(sums), terms));
}
