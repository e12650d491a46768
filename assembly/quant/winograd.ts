// Winograd's F(4x4, 3x3) on integers: 36 products for 16 outputs instead of 144. Its points are 0, 1, -1, 2, -1/2 and
// infinity. Without their denominators they all fit in 16 bits, and each result is 900 times the direct sum, modulo 2^32.
// An odd factor has an inverse there, so only the factor 4 costs bits. The usual points would cost six.

import { ceilDiv } from "../runtime/types";
import { oddBytes } from "../simd/byte-dot";
import { ENCODER_BYTES, Encoder, encode, fillLoosely, flipOf, scaled, zeroPointAt } from "./codes";
import { slideAt } from "./conv";
import { BYTE_STEP, CODE_PANEL_COLUMNS, CodePanel, multiplyWide, PanelJob, storePair } from "./panel";
import { CodeProductArgs, encoderFor, SumOutput, scalesAt, signedWeightZero, wordsAt } from "./product";

/** The outputs along each side of a patch. @shared */
export const CODE_PATCH_OUTPUTS: i32 = 4;

/** The inputs along each side of a patch, and its points. */
const SIDE: i32 = 6;

/** @shared */
export const CODE_POINTS: i32 = 36;

/** The most patches in a tile. @shared */
export const CODE_TILE_PATCHES: i32 = 32;

/** Times 225 this is 1, modulo 2^32. */
const INVERSE_OF_225: i32 = -2023406815;

// Scratch, after the encoder. Then come a pixel of padding, the points of a panel of filters, and those of the patches.
const PRODUCT_JOB: usize = ENCODER_BYTES;
const FILTERS: usize = PRODUCT_JOB + 64;
const PLACE: usize = FILTERS + 144;
const UNWANTED: usize = PLACE + 16;
const PIXELS: usize = UNWANTED + 32;
const HALFWAY: usize = PIXELS + 4 * CODE_POINTS;
/** `HALFWAY` takes up to 768 bytes. */
const SUMS: usize = 1344;

/** The sums of one point: a panel's worth for each patch, and a cache line more so that points fall in different sets. */
const SUMS_PLANE: usize = CODE_TILE_PATCHES * 32 + 64;

/** @shared */
export const CODE_WINOGRAD_SCRATCH: i32 = 1344 + CODE_POINTS * (CODE_TILE_PATCHES * 32 + 64);

/** Channels and filters are multiples of 8. Patches are counted through all the images. */
@unmanaged
export class CodeWinogradArgs extends CodeProductArgs {
  slides: usize;
  channels: i32;
  filters: i32;
  patches: i32;
  tilePatches: i32;
  tilePanels: i32;
  panelBytes: u32;
  /** The bytes from one point to the next in scratch, for the patches and for a panel of filters. */
  patchPlane: u32;
  filterPlane: u32;
}

/** The numbers of one panel's filters. */
@unmanaged
class Filters {
  /** Each zero point twice, in 16 bits. */
  zeros0: v128;
  zeros1: v128;
  bias0: v128;
  bias1: v128;
  scale0: v128;
  scale1: v128;
  shift0: v128;
  shift1: v128;
  /** This is in memory, since V8 would rebuild a constant at each use. */
  inverse: v128;
}

/** Where a patch lies. It steps along the rows of patches, and on through the images. */
@unmanaged
class Place {
  image: i32;
  y: i32;
  x: i32;

  @inline moveTo(patch: i32, height: i32, width: i32): void {
    const row = patch / ceilDiv(width, CODE_PATCH_OUTPUTS);
    this.image = row / ceilDiv(height, CODE_PATCH_OUTPUTS);
    this.y = CODE_PATCH_OUTPUTS * (row % ceilDiv(height, CODE_PATCH_OUTPUTS));
    this.x = CODE_PATCH_OUTPUTS * (patch % ceilDiv(width, CODE_PATCH_OUTPUTS));
  }

  @inline advance(height: i32, width: i32): void {
    this.x += CODE_PATCH_OUTPUTS;
    if (this.x < width) return;
    this.x = 0;
    this.y += CODE_PATCH_OUTPUTS;
    if (this.y < height) return;
    this.y = 0;
    this.image++;
  }
}

/** 2 * (a + b) - c, in 16 bits. @inline */
function twiceLess(a: v128, b: v128, c: v128): v128 {
  return i16x8.sub(i16x8.shl(i16x8.add(a, b), 1), c);
}

/** @inline */
function storeFilterPoints(to: usize, stride: usize, first: v128, middle: v128, last: v128): void {
  const ends = i16x8.add(first, last);
  const atOne = i16x8.add(ends, middle);
  const atMinusOne = i16x8.sub(ends, middle);
  v128.store(to, first);
  v128.store(to + stride, atOne);
  v128.store(to + 2 * stride, atMinusOne);
  v128.store(to + 3 * stride, twiceLess(atOne, last, first));
  v128.store(to + 4 * stride, twiceLess(atMinusOne, first, last));
  v128.store(to + 5 * stride, last);
}

/** @inline */
function weightsAt(address: usize, zeros: v128): v128 {
  return i16x8.sub(oddBytes(v128.load(address)), zeros);
}

/** Each point gets the steps that `widenWeights` would give it. Keeping them would take 8 times the filters' memory. */
function transformFilters(args: CodeWinogradArgs, panel: CodePanel, scratch: usize, to: usize): void {
  const tapBytes = <usize>args.channels * CODE_PANEL_COLUMNS;
  const plane = args.filterPlane;
  for (let at: usize = 0; at < 2 * tapBytes; at += 16) {
    const zeros = v128.load(scratch + FILTERS + (at & 16));
    // The even bytes are the odd ones of a load that starts a byte earlier.
    let from = panel.steps + (at / (2 * BYTE_STEP)) * BYTE_STEP + (at & 16) - (at & BYTE_STEP ? 0 : 1);
    for (let y = 0; y < 3; y++, from += 3 * tapBytes) {
      const first = weightsAt(from, zeros);
      const middle = weightsAt(from + tapBytes, zeros);
      storeFilterPoints(scratch + HALFWAY + 16 * SIDE * y, 16, first, middle, weightsAt(from + 2 * tapBytes, zeros));
    }
    for (let x = 0, column = scratch + HALFWAY; x < SIDE; x++, column += 16) {
      const first = v128.load(column);
      storeFilterPoints(to + at + plane * x, SIDE * plane, first, v128.load(column, 96), v128.load(column, 192));
    }
  }
}

/** 2c - 3b - 2a, which is 0 at the points 2 and -1/2. @inline */
function quadratic(a: v128, b: v128, c: v128): v128 {
  return i16x8.sub(i16x8.shl(i16x8.sub(i16x8.sub(c, a), b), 1), b);
}

/** @inline */
function storeInputPoints(to: usize, stride: usize, a: v128, b: v128, c: v128, d: v128, e: v128, f: v128): void {
  const second = quadratic(b, c, d);
  const third = quadratic(c, d, e);
  const odd = i16x8.sub(d, b);
  const even = i16x8.sub(e, c);
  v128.store(to, i16x8.sub(third, quadratic(a, b, c)));
  v128.store(to + stride, i16x8.add(third, second));
  v128.store(to + 2 * stride, i16x8.sub(third, second));
  v128.store(to + 3 * stride, i16x8.add(i16x8.shl(even, 1), odd));
  v128.store(to + 4 * stride, i16x8.sub(even, i16x8.shl(odd, 1)));
  v128.store(to + 5 * stride, i16x8.sub(quadratic(d, e, f), second));
}

/** Eight codes less their zero point, in the order of `widenWeights`. @inline */
function centredAt(address: usize, flips: v128, zero: v128): v128 {
  const codes = v128.load8x8_u(address);
  return i16x8.sub(v128.xor(v128.shuffle<i16>(codes, codes, 0, 2, 1, 3, 4, 6, 5, 7), flips), zero);
}

function transformPatch(args: CodeWinogradArgs, place: Place, scratch: usize, to: usize): void {
  const down = slideAt(args.slides, 0);
  const across = slideAt(args.slides, 1);
  const channels = <usize>args.channels;
  for (let i = 0; i < CODE_POINTS; i++) {
    const y = down.startOf(place.y) + i / SIDE;
    const x = across.startOf(place.x) + (i % SIDE);
    const pixel = args.input + channels * ((place.image * down.inputSize + y) * across.inputSize + x);
    store<usize>(scratch + PIXELS + 4 * i, down.holds(y) && across.holds(x) ? pixel : scratch + CODE_WINOGRAD_SCRATCH);
  }
  const flips = i16x8.splat(<i16>flipOf(args.inputSigned));
  const zero = i16x8.splat(<i16>zeroPointAt(args.inputZero, args.inputSigned));
  const plane = args.patchPlane;
  for (let channel: usize = 0; channel < channels; channel += 8, to += 16) {
    for (let y = 0, row = scratch + PIXELS; y < SIDE; y++, row += 4 * SIDE) {
      const a = centredAt(load<usize>(row) + channel, flips, zero);
      const b = centredAt(load<usize>(row, 4) + channel, flips, zero);
      const c = centredAt(load<usize>(row, 8) + channel, flips, zero);
      const d = centredAt(load<usize>(row, 12) + channel, flips, zero);
      const e = centredAt(load<usize>(row, 16) + channel, flips, zero);
      const f = centredAt(load<usize>(row, 20) + channel, flips, zero);
      storeInputPoints(scratch + HALFWAY + 16 * y, 16 * SIDE, a, b, c, d, e, f);
    }
    for (let x = 0, column = scratch + HALFWAY; x < SIDE; x++, column += 16 * SIDE) {
      const a = v128.load(column);
      const b = v128.load(column, 16);
      const c = v128.load(column, 32);
      const d = v128.load(column, 48);
      storeInputPoints(to + plane * x, SIDE * plane, a, b, c, d, v128.load(column, 64), v128.load(column, 80));
    }
  }
}

/** a + b * 2^shift. @inline */
function addShifted(a: v128, b: v128, shift: i32): v128 {
  return i32x4.add(a, i32x4.shl(b, shift));
}

/** @inline */
function times15(x: v128): v128 {
  return i32x4.sub(i32x4.shl(x, 4), x);
}

/** From the sums of six points, `stride` apart, 30 times their four outputs. `to` may be `from`. @inline */
function storeOutputs(from: usize, stride: usize, to: usize, toStride: usize): void {
  const atOne = v128.load(from + stride);
  const atMinusOne = v128.load(from + 2 * stride);
  const atTwo = v128.load(from + 3 * stride);
  const atHalf = v128.load(from + 4 * stride);
  const difference = i32x4.sub(atMinusOne, atOne);
  const sum = i32x4.add(atMinusOne, atOne);
  const even = addShifted(difference, difference, 2);
  const odd = addShifted(sum, sum, 2);
  const first = i32x4.add(times15(v128.load(from)), even);
  const last = i32x4.sub(times15(v128.load(from + 5 * stride)), odd);
  v128.store(to, i32x4.add(first, i32x4.sub(atTwo, i32x4.shl(atHalf, 3))));
  v128.store(to + toStride, i32x4.sub(i32x4.shl(addShifted(atTwo, atHalf, 1), 1), odd));
  v128.store(to + 2 * toStride, addShifted(even, i32x4.sub(i32x4.shl(atTwo, 1), atHalf), 1));
  v128.store(to + 3 * toStride, i32x4.add(last, addShifted(atHalf, atTwo, 3)));
}

/** @inline */
function sumAt(address: usize, inverse: v128, bias: v128): v128 {
  return i32x4.add(i32x4.shr_s(i32x4.mul(v128.load(address), inverse), 2), bias);
}

/** Turns a patch's `sums` for one panel into the pixels that lie within the output. */
function finishPatch(args: CodeWinogradArgs, place: Place, scratch: usize, sums: usize, filter: i32): void {
  const rowBytes = 32 * SIDE;
  for (let i = 0; i < 2 * SIDE; i++) {
    const column = sums + SUMS_PLANE * (i >> 1) + 16 * (i & 1);
    storeOutputs(column, SIDE * SUMS_PLANE, scratch + HALFWAY + 16 * i, rowBytes);
  }
  for (let i = 0; i < 2 * CODE_PATCH_OUTPUTS; i++) {
    const row = scratch + HALFWAY + rowBytes * (i >> 1) + 16 * (i & 1);
    storeOutputs(row, 32, row, 32);
  }
  const filters = changetype<Filters>(scratch + FILTERS);
  const height = slideAt(args.slides, 0).outputSize;
  const width = slideAt(args.slides, 1).outputSize;
  const output = args.output;
  const itemSize: usize = output === SumOutput.Codes ? 1 : 4;
  const pixelBytes = itemSize * args.filters;
  const columns = min(CODE_PATCH_OUTPUTS, width - place.x);
  const inverse = filters.inverse;
  for (let y = 0, rows = min(CODE_PATCH_OUTPUTS, height - place.y); y < rows; y++) {
    let left = args.out + pixelBytes * ((place.image * height + place.y + y) * width + place.x) + itemSize * filter;
    for (let x = 0, at = scratch + HALFWAY + rowBytes * y; x < columns; x += 2, at += 64, left += 2 * pixelBytes) {
      const right = x + 1 < columns ? left + pixelBytes : scratch + UNWANTED;
      let s0 = sumAt(at, inverse, filters.bias0);
      let s1 = sumAt(at + 16, inverse, filters.bias1);
      let s2 = sumAt(at + 32, inverse, filters.bias0);
      let s3 = sumAt(at + 48, inverse, filters.bias1);
      if (output !== SumOutput.Integers) {
        s0 = scaled(s0, filters.scale0, filters.shift0);
        s1 = scaled(s1, filters.scale1, filters.shift1);
        s2 = scaled(s2, filters.scale0, filters.shift0);
        s3 = scaled(s3, filters.scale1, filters.shift1);
      }
      if (output === SumOutput.Codes) {
        const codes = encode(changetype<Encoder>(scratch), s0, s1, s2, s3);
        v128.store64_lane(left, codes, 0);
        v128.store64_lane(right, codes, 1);
      } else {
        storePair(left, s0, s1);
        storePair(right, s2, s3);
      }
    }
  }
}

function readFilters(args: CodeWinogradArgs, filter: i32, filters: Filters): void {
  for (let i = 0; i < 2 * CODE_PANEL_COLUMNS; i++) {
    const zero = signedWeightZero(args.weightZero, args.weightZeroPerColumn, args.weightSigned, filter + (i >> 1));
    store<i16>(changetype<usize>(filters) + 2 * i, <i16>zero);
  }
  const end = args.filters;
  filters.bias0 = wordsAt(args.bias, filter, end);
  filters.bias1 = wordsAt(args.bias, filter + 4, end);
  filters.scale0 = scalesAt(args, filter, end);
  filters.scale1 = scalesAt(args, filter + 4, end);
  filters.shift0 = wordsAt(args.shift, filter, end);
  filters.shift1 = wordsAt(args.shift, filter + 4, end);
  filters.inverse = i32x4.splat(INVERSE_OF_225);
}

/** A tile transforms its patches, and then takes them through one panel of filters at a time. @kernel */
export function codeWinograd(args: CodeWinogradArgs, tile: i32, scratch: usize): void {
  const filterTiles = ceilDiv(args.filters, args.tilePanels * CODE_PANEL_COLUMNS);
  const first = (tile / filterTiles) * args.tilePatches;
  const count = min(args.tilePatches, args.patches - first);
  const height = slideAt(args.slides, 0).outputSize;
  const width = slideAt(args.slides, 1).outputSize;
  const place = changetype<Place>(scratch + PLACE);
  const padding = scratch + CODE_WINOGRAD_SCRATCH;
  const filterPoints = padding + ((args.channels + 63) & ~63);
  const patchPoints = filterPoints + CODE_POINTS * args.filterPlane;

  fillLoosely(padding, i8x16.splat(args.inputZero ? load<i8>(args.inputZero) : 0), args.channels);
  place.moveTo(first, height, width);
  for (let i = 0; i < count; i++, place.advance(height, width)) {
    transformPatch(args, place, scratch, patchPoints + 2 * args.channels * i);
  }

  const product = changetype<PanelJob>(scratch + PRODUCT_JOB);
  product.start0 = product.start1 = i32x4.splat(0);
  product.rowStride = 2 * args.channels;
  product.rowCount = count;
  product.outStride = 32;
  encoderFor(args, scratch);

  const firstFilter = (tile % filterTiles) * args.tilePanels * CODE_PANEL_COLUMNS;
  const end = min(firstFilter + args.tilePanels * CODE_PANEL_COLUMNS, args.filters);
  for (let filter = firstFilter; filter < end; filter += CODE_PANEL_COLUMNS) {
    const panel = changetype<CodePanel>(args.weights + args.panelBytes * (filter / CODE_PANEL_COLUMNS));
    readFilters(args, filter, changetype<Filters>(scratch + FILTERS));
    transformFilters(args, panel, scratch, filterPoints);
    for (let point = 0; point < CODE_POINTS; point++) {
      product.rows = patchPoints + args.patchPlane * point;
      product.weights = filterPoints + args.filterPlane * point;
      product.weightsEnd = product.weights + args.channels * CODE_PANEL_COLUMNS * 2;
      product.out = scratch + SUMS + SUMS_PLANE * point;
      multiplyWide(product);
    }
    place.moveTo(first, height, width);
    for (let i = 0; i < count; i++, place.advance(height, width)) {
      finishPatch(args, place, scratch, scratch + SUMS + 32 * i, filter);
    }
  }
}
