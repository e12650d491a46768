// The gradient of a filter is a sum over every output pixel. The pixels are cut into parts, at places that the shape
// alone fixes; each part has its own partial sums, and `sumParts` adds those in order.

import { bytes, listEvenOffsets, listed, listOffsets, offsetAt } from "../gemm/loops";
import { packListed } from "../gemm/pack";
import { beginProduct, multiply, PRODUCT_SCRATCH, setLeft, setRight } from "../gemm/product";
import { clearRow } from "../gemm/rows";
import { PANEL_STEP } from "../gemm/strip";
import { ceilDiv } from "../runtime/types";
import { multiplyAdd, storeLanes } from "../simd/lanes";

/** How many pixels, and how many filters, are packed at a time. @shared */
export const GRADIENT_PIXELS: i32 = 256;
/** @shared */
export const GRADIENT_FILTERS: i32 = 80;

/** The rows of the transposed gradient, a cache line longer than they need be so that they fall in different sets. */
const GRADIENT_PITCH: usize = GRADIENT_PIXELS * 4 + 64;

@unmanaged
export class FilterGradientArgs {
  /** Padded, and channels-last. */
  input: usize;
  inputGroupStride: u32;
  /** Where each output pixel's window starts in the input. */
  pixelLoops: usize;
  /** Where each weight of a filter reads in a window. For a depthwise filter, each tap. */
  windowLoops: usize;
  window: i32;
  /** Channels-last. */
  grad: usize;
  gradGroupStride: u32;
  gradPixelStride: u32;
  pixels: i32;
  partPixels: i32;
  groups: i32;
  /** In one group. */
  filters: i32;
  /** [parts][groups][filters][window], or for a depthwise filter [parts][window][groups]. */
  sums: usize;
  /** A multiple of the panel's width. */
  tileColumns: i32;
  stripRows: i32;
}

/**
 * A tile is some columns of one group in one part.
 * Scratch: a product's, the transposed gradient, lists of pixels and of filters, the panels, a list of columns. @kernel
 */
export function filterGradient(args: FilterGradientArgs, tile: i32, scratch: usize): void {
  const columnBlocks = ceilDiv(args.window, args.tileColumns);
  const column = (tile % columnBlocks) * args.tileColumns;
  const group = (tile / columnBlocks) % args.groups;
  const part = tile / (columnBlocks * args.groups);
  const columns = min(args.tileColumns, args.window - column);

  const product = beginProduct(scratch, args.stripRows);
  const transposed = scratch + PRODUCT_SCRATCH;
  const pixelOffsets = transposed + GRADIENT_PITCH * GRADIENT_FILTERS;
  const filterOffsets = pixelOffsets + bytes(GRADIENT_PIXELS);
  const panels = filterOffsets + bytes(GRADIENT_FILTERS);
  const columnOffsets = panels + bytes(GRADIENT_PIXELS * args.tileColumns);
  listOffsets(args.windowLoops, column, columns, columnOffsets);
  listEvenOffsets(0, 4, GRADIENT_FILTERS, filterOffsets);
  const input = args.input + args.inputGroupStride * group;
  const grad = args.grad + args.gradGroupStride * group;
  const sums = args.sums + bytes((part * args.groups + group) * args.filters * args.window + column);

  const first = part * args.partPixels;
  const end = first + min(args.partPixels, args.pixels - first);
  let pixel = first;
  do {
    const depth = min(GRADIENT_PIXELS, end - pixel);
    listOffsets(args.pixelLoops, pixel, depth, pixelOffsets);
    packListed(input, pixelOffsets, depth, columnOffsets, columns, panels, PANEL_STEP * depth, PANEL_STEP);
    setRight(product, panels, depth, columns);
    listEvenOffsets(args.gradPixelStride * pixel, args.gradPixelStride, depth, pixelOffsets);
    for (let filter = 0; filter < args.filters; filter += GRADIENT_FILTERS) {
      const rows = min(GRADIENT_FILTERS, args.filters - filter);
      packListed(
        grad + bytes(filter),
        filterOffsets,
        rows,
        pixelOffsets,
        depth,
        transposed,
        PANEL_STEP,
        GRADIENT_PITCH,
      );
      setLeft(product, transposed, GRADIENT_PITCH, rows);
      multiply(product, sums + bytes(filter * args.window), bytes(args.window), pixel > first);
    }
    pixel += depth;
  } while (pixel < end);
}

/** Few enough that all the taps find their input, and the gradient, in cache. */
const DEPTHWISE_PIXELS = 32;

/** A tile is one part. The scratch holds a list of GRADIENT_PIXELS. @kernel */
export function depthwiseFilterGradient(args: FilterGradientArgs, part: i32, scratch: usize): void {
  const channels = args.groups;
  const sums = args.sums + bytes(part * args.window * channels);
  clearRow(sums, args.window * channels);
  const first = part * args.partPixels;
  const end = first + min(args.partPixels, args.pixels - first);
  for (let pixel = first; pixel < end; pixel += DEPTHWISE_PIXELS) {
    const count = min(DEPTHWISE_PIXELS, end - pixel);
    listOffsets(args.pixelLoops, pixel, count, scratch);
    const grad = args.grad + bytes(pixel * channels);
    for (let tap = 0; tap < args.window; tap++) {
      const input = args.input + offsetAt(args.windowLoops, tap);
      addProducts(input, scratch, count, grad, channels, sums + bytes(tap * channels));
    }
  }
}

/**
 * For each channel, adds the products of the listed input pixels and consecutive pixels of `grad` to `sums`. They are
 * summed apart first, since one long float32 sum would drift.
 */
function addProducts(input: usize, offsets: usize, count: i32, grad: usize, channels: i32, sums: usize): void {
  let channel = 0;
  for (; channel + 16 <= channels; channel += 16) {
    const at = bytes(channel);
    let sum0 = f32x4.splat(0);
    let sum1 = sum0;
    let sum2 = sum0;
    let sum3 = sum0;
    for (let i = 0, right = grad + at; i < count; i++, right += bytes(channels)) {
      const left = input + at + listed(offsets, i);
      sum0 = multiplyAdd(v128.load(left), v128.load(right), sum0);
      sum1 = multiplyAdd(v128.load(left, 16), v128.load(right, 16), sum1);
      sum2 = multiplyAdd(v128.load(left, 32), v128.load(right, 32), sum2);
      sum3 = multiplyAdd(v128.load(left, 48), v128.load(right, 48), sum3);
    }
    v128.store(sums + at, f32x4.add(sum0, v128.load(sums + at)));
    v128.store(sums + at, f32x4.add(sum1, v128.load(sums + at, 16)), 16);
    v128.store(sums + at, f32x4.add(sum2, v128.load(sums + at, 32)), 32);
    v128.store(sums + at, f32x4.add(sum3, v128.load(sums + at, 48)), 48);
  }
  for (; channel < channels; channel += 4) {
    const at = bytes(channel);
    let sum = f32x4.splat(0);
    for (let i = 0, right = grad + at; i < count; i++, right += bytes(channels)) {
      sum = multiplyAdd(v128.load(input + at + listed(offsets, i)), v128.load(right), sum);
    }
    storeLanes(sums + at, f32x4.add(sum, v128.load(sums + at)), channels - channel);
  }
}
