// Winograd's F(2x2, 3x3) on integers: 16 products for 4 outputs instead of 36. With the filter's transform doubled along
// each axis, every point is a 16-bit integer and each result is exactly 4 times the direct sum.

import { ceilDiv, Flag } from "../runtime/types";
import { ENCODER_BYTES, Encoder, encode, fillLoosely, flipOf, scaled, zeroPointAt } from "./codes";
import { slideAt } from "./conv";
import { CODE_PANEL_COLUMNS, multiplyWide, PanelJob, storePair } from "./panel";
import { CodeProductArgs, encoderFor, SumOutput, scalesAt, signedWeightZero, wordsAt } from "./product";

/** A patch of the input is 4x4, and so are its points. @shared */
export const CODE_POINTS: i32 = 16;

/** The most patches in a tile. @shared */
export const CODE_TILE_PATCHES: i32 = 64;

// Scratch, after the encoder. Then come a pixel of padding and the patches' points.
const PRODUCT_JOB: usize = ENCODER_BYTES;
const FILTERS: usize = PRODUCT_JOB + 256;
const PIXELS: usize = FILTERS + 256;
const HALFWAY: usize = PIXELS + 64;
const UNWANTED: usize = HALFWAY + 256;
const SUMS: usize = 1024;

/** The sums of one point: a panel's worth for each patch, and a cache line more so that points fall in different sets. */
const SUMS_PLANE: usize = CODE_TILE_PATCHES * 32 + 64;

/** @shared */
export const CODE_WINOGRAD_SCRATCH: i32 = 1024 + CODE_POINTS * (CODE_TILE_PATCHES * 32 + 64);

@unmanaged
export class PackWinogradCodesArgs {
  /** Row-major [filters, channels, 3, 3]. */
  source: usize;
  signed: Flag;
  zero: usize;
  zeroPerChannel: Flag;
  channels: i32;
  target: usize;
}

/** @inline */
function storeFilterPoints(to: usize, stride: usize, first: i32, middle: i32, last: i32): void {
  store<i16>(to, <i16>(2 * first));
  store<i16>(to + stride, <i16>(first + middle + last));
  store<i16>(to + 2 * stride, <i16>(first - middle + last));
  store<i16>(to + 3 * stride, <i16>(2 * last));
}

/** Packs one panel of filters: for each point, two channels of each filter in turn. @kernel */
export function packWinogradCodes(args: PackWinogradCodesArgs, tile: i32, scratch: usize): void {
  const plane = <usize>args.channels * CODE_PANEL_COLUMNS * 2;
  const flip = flipOf(args.signed);
  for (let column = 0; column < CODE_PANEL_COLUMNS; column++) {
    const filter = tile * CODE_PANEL_COLUMNS + column;
    const zero = signedWeightZero(args.zero, args.zeroPerChannel, args.signed, filter) + 128;
    let from = args.source + <usize>filter * args.channels * 9;
    for (let channel = 0; channel < args.channels; channel++) {
      for (let y = 0; y < 3; y++, from += 3) {
        const first = (<i32>load<u8>(from) ^ flip) - zero;
        const middle = (<i32>load<u8>(from, 1) ^ flip) - zero;
        storeFilterPoints(scratch + 8 * y, 2, first, middle, (<i32>load<u8>(from, 2) ^ flip) - zero);
      }
      const to = args.target + plane * CODE_POINTS * tile + (channel >> 1) * 32 + column * 4 + (channel & 1) * 2;
      for (let x = 0, at = scratch; x < 4; x++, at += 2) {
        storeFilterPoints(to + plane * x, 4 * plane, load<i16>(at), load<i16>(at, 8), load<i16>(at, 16));
      }
    }
  }
}

/** Channels and filters are multiples of 8. Patches are counted through all the images. */
@unmanaged
export class CodeWinogradArgs extends CodeProductArgs {
  slides: usize;
  channels: i32;
  filters: i32;
  patches: i32;
  tilePatches: i32;
  tilePanels: i32;
  /** The bytes from one point of a patch to the next, in scratch. */
  pointsPlane: u32;
}

/** Where a patch lies. It steps along the rows of patches, and on through the images. */
@unmanaged
class Place {
  image: i32;
  y: i32;
  x: i32;

  @inline moveTo(patch: i32, height: i32, width: i32): void {
    const row = patch / ceilDiv(width, 2);
    this.image = row / ceilDiv(height, 2);
    this.y = 2 * (row % ceilDiv(height, 2));
    this.x = 2 * (patch % ceilDiv(width, 2));
  }

  @inline advance(height: i32, width: i32): void {
    this.x += 2;
    if (this.x < width) return;
    this.x = 0;
    this.y += 2;
    if (this.y < height) return;
    this.y = 0;
    this.image++;
  }
}

/** @inline */
function storeInputPoints(to: usize, stride: usize, a: v128, b: v128, c: v128, d: v128): void {
  v128.store(to, i16x8.sub(a, c));
  v128.store(to + stride, i16x8.add(b, c));
  v128.store(to + 2 * stride, i16x8.sub(c, b));
  v128.store(to + 3 * stride, i16x8.sub(b, d));
}

/** @inline */
function centredAt(address: usize, flips: v128, zero: v128): v128 {
  return i16x8.sub(v128.xor(v128.load8x8_u(address), flips), zero);
}

function transformPatch(args: CodeWinogradArgs, place: Place, scratch: usize, to: usize): void {
  const down = slideAt(args.slides, 0);
  const across = slideAt(args.slides, 1);
  const channels = <usize>args.channels;
  for (let i = 0; i < CODE_POINTS; i++) {
    const y = down.startOf(place.y) + (i >> 2);
    const x = across.startOf(place.x) + (i & 3);
    const pixel = args.input + channels * ((place.image * down.inputSize + y) * across.inputSize + x);
    store<usize>(scratch + PIXELS + 4 * i, down.holds(y) && across.holds(x) ? pixel : scratch + CODE_WINOGRAD_SCRATCH);
  }
  const flips = i16x8.splat(<i16>flipOf(args.inputSigned));
  const zero = i16x8.splat(<i16>zeroPointAt(args.inputZero, args.inputSigned));
  const plane = args.pointsPlane;
  for (let channel: usize = 0; channel < channels; channel += 8, to += 16) {
    for (let y = 0, row = scratch + PIXELS; y < 4; y++, row += 16) {
      const a = centredAt(load<usize>(row) + channel, flips, zero);
      const b = centredAt(load<usize>(row, 4) + channel, flips, zero);
      const c = centredAt(load<usize>(row, 8) + channel, flips, zero);
      const d = centredAt(load<usize>(row, 12) + channel, flips, zero);
      storeInputPoints(scratch + HALFWAY + 64 * y, 16, a, b, c, d);
    }
    for (let x = 0, at = scratch + HALFWAY; x < 4; x++, at += 16) {
      const points = to + plane * x;
      storeInputPoints(points, 4 * plane, v128.load(at), v128.load(at, 64), v128.load(at, 128), v128.load(at, 192));
    }
  }
}

/** One of the two outputs that four points give. @inline */
function outputOf(second: bool, points: usize, stride: usize): v128 {
  const b = v128.load(points + stride);
  const c = v128.load(points + 2 * stride);
  if (second) return i32x4.sub(i32x4.sub(b, c), v128.load(points + 3 * stride));
  return i32x4.add(i32x4.add(b, c), v128.load(points));
}

/** @inline */
function sumOf(second: bool, points: usize, start: v128): v128 {
  return i32x4.add(i32x4.shr_s(outputOf(second, points, 32), 2), start);
}

/** The numbers of one panel's filters. */
@unmanaged
class Filters {
  bias0: v128;
  bias1: v128;
  scale0: v128;
  scale1: v128;
  shift0: v128;
  shift1: v128;
}

/** Turns a patch's `sums` for one panel into the pixels that lie within the output. */
function finishPatch(args: CodeWinogradArgs, place: Place, scratch: usize, sums: usize, filter: i32): void {
  for (let i = 0; i < 8; i++) {
    const column = sums + SUMS_PLANE * (i >> 1) + 16 * (i & 1);
    const upper = outputOf(false, column, 4 * SUMS_PLANE);
    const lower = outputOf(true, column, 4 * SUMS_PLANE);
    v128.store(scratch + HALFWAY + 16 * i, upper);
    v128.store(scratch + HALFWAY + 16 * i, lower, 128);
  }
  const filters = changetype<Filters>(scratch + FILTERS);
  const height = slideAt(args.slides, 0).outputSize;
  const width = slideAt(args.slides, 1).outputSize;
  const itemSize: usize = args.output === SumOutput.Codes ? 1 : 4;
  for (let y = place.y, row = scratch + HALFWAY; y < min(place.y + 2, height); y++, row += 128) {
    const left = args.out + itemSize * (((place.image * height + y) * width + place.x) * args.filters + filter);
    const right = place.x + 1 < width ? left + itemSize * args.filters : scratch + UNWANTED;
    let s0 = sumOf(false, row, filters.bias0);
    let s1 = sumOf(false, row + 16, filters.bias1);
    let s2 = sumOf(true, row, filters.bias0);
    let s3 = sumOf(true, row + 16, filters.bias1);
    if (args.output !== SumOutput.Integers) {
      s0 = scaled(s0, filters.scale0, filters.shift0);
      s1 = scaled(s1, filters.scale1, filters.shift1);
      s2 = scaled(s2, filters.scale0, filters.shift0);
      s3 = scaled(s3, filters.scale1, filters.shift1);
    }
    if (args.output === SumOutput.Codes) {
      const codes = encode(changetype<Encoder>(scratch), s0, s1, s2, s3);
      v128.store64_lane(left, codes, 0);
      v128.store64_lane(right, codes, 1);
    } else {
      storePair(left, s0, s1);
      storePair(right, s2, s3);
    }
  }
}

/** A tile transforms its patches, and then takes them through one panel of filters at a time. @kernel */
export function codeWinograd(args: CodeWinogradArgs, tile: i32, scratch: usize): void {
  const filterTiles = ceilDiv(args.filters, args.tilePanels * CODE_PANEL_COLUMNS);
  const first = (tile / filterTiles) * args.tilePatches;
  const count = min(args.tilePatches, args.patches - first);
  const height = slideAt(args.slides, 0).outputSize;
  const width = slideAt(args.slides, 1).outputSize;
  const place = changetype<Place>(scratch + UNWANTED + 32);
  const padding = scratch + CODE_WINOGRAD_SCRATCH;
  const points = padding + ((args.channels + 15) & ~15);

  fillLoosely(padding, i8x16.splat(args.inputZero ? load<i8>(args.inputZero) : 0), args.channels);
  place.moveTo(first, height, width);
  for (let i = 0; i < count; i++, place.advance(height, width)) {
    transformPatch(args, place, scratch, points + 2 * args.channels * i);
  }

  const product = changetype<PanelJob>(scratch + PRODUCT_JOB);
  product.start0 = product.start1 = i32x4.splat(0);
  product.rowStride = 2 * args.channels;
  product.rowCount = count;
  product.outStride = 32;
  const filters = changetype<Filters>(scratch + FILTERS);
  encoderFor(args, scratch);

  const firstFilter = (tile % filterTiles) * args.tilePanels * CODE_PANEL_COLUMNS;
  const end = min(firstFilter + args.tilePanels * CODE_PANEL_COLUMNS, args.filters);
  product.weightsEnd = args.weights + <usize>firstFilter * args.channels * 2 * CODE_POINTS;
  for (let filter = firstFilter; filter < end; filter += CODE_PANEL_COLUMNS) {
    for (let point = 0; point < CODE_POINTS; point++) {
      product.rows = points + args.pointsPlane * point;
      product.weights = product.weightsEnd;
      product.weightsEnd += args.channels * CODE_PANEL_COLUMNS * 2;
      product.out = scratch + SUMS + SUMS_PLANE * point;
      multiplyWide(product);
    }
    filters.bias0 = wordsAt(args.bias, filter, end);
    filters.bias1 = wordsAt(args.bias, filter + 4, end);
    filters.scale0 = scalesAt(args, filter, end);
    filters.scale1 = scalesAt(args, filter + 4, end);
    filters.shift0 = wordsAt(args.shift, filter, end);
    filters.shift1 = wordsAt(args.shift, filter + 4, end);
    place.moveTo(first, height, width);
    for (let i = 0; i < count; i++, place.advance(height, width)) {
      finishPatch(args, place, scratch, scratch + SUMS + 32 * i, filter);
    }
  }
}
