// Winograd convolution. A square patch of the input is transformed to points; at each point the channels are mixed by
// a matrix product; and the points are transformed back to a smaller square of the output. A tile takes a few patches
// through all three stages while they are in L2.

import { Epilogue, finishRow } from "../gemm/epilogue";
import { bytes, offsetAt } from "../gemm/loops";
import { packedBytes } from "../gemm/pack";
import { beginProduct, multiply, PRODUCT_SCRATCH, setLeft, setRight } from "../gemm/product";
import { clearRow } from "../gemm/rows";
import { addWeightedRow } from "../gemm/skinny";
import { ceilDiv } from "../runtime/types";
import { fromPoints, toPoints } from "./winograd-transforms";

@unmanaged
export class WinogradArgs extends Epilogue {
  /** Channels-last, and padded to whole patches. */
  input: usize;
  patchLoops: usize;
  inputRowStride: u32;
  inputPixelStride: u32;
  /** For each point, a packed matrix of [channels][filters]. */
  panels: usize;
  channels: i32;
  filters: i32;
  height: i32;
  width: i32;
  /** The side of a patch, and of the square of outputs that it gives. */
  points: i32;
  outputs: i32;
  patches: i32;
  tilePatches: i32;
  /** A multiple of the panel's width. */
  tileFilters: i32;
  /** In the scratch, the bytes from one point's matrix to the next: before the products, and after them. */
  inputPlane: u32;
  outputPlane: u32;
  stripRows: i32;
}

/** Scratch: a product's, the planes before and after, and one patch and one row of it half transformed. @kernel */
export function winograd(args: WinogradArgs, tile: i32, scratch: usize): void {
  const patchBlocks = ceilDiv(args.patches, args.tilePatches);
  const first = (tile % patchBlocks) * args.tilePatches;
  const filter = (tile / patchBlocks) * args.tileFilters;
  const patches = min(args.tilePatches, args.patches - first);
  const filters = min(args.tileFilters, args.filters - filter);
  const planes = args.points * args.points;
  const before = scratch + PRODUCT_SCRATCH;
  const after = before + args.inputPlane * planes;
  const halfway = after + args.outputPlane * planes;

  const beforeStride = vectorBytes(args.channels);
  for (let i = 0; i < patches; i++) transformPatch(args, first + i, halfway, before + beforeStride * i);

  const afterStride = vectorBytes(filters);
  const product = beginProduct(scratch, args.stripRows);
  const panels = args.panels + packedBytes(args.channels, filter);
  for (let plane = 0; plane < planes; plane++) {
    setLeft(product, before + args.inputPlane * plane, beforeStride, patches);
    // Whole vectors of filters: the panels have them, and they leave no lane of the scratch undefined.
    setRight(product, panels + packedBytes(args.channels, args.filters) * plane, args.channels, (filters + 3) & ~3);
    multiply(product, after + args.outputPlane * plane, afterStride, false);
  }

  for (let i = 0; i < patches; i++) finishPatch(args, first + i, after + afterStride * i, halfway, filter, filters);
}

/** @inline */
function vectorBytes(count: i32): usize {
  return bytes((count + 3) & ~3);
}

function transformPatch(args: WinogradArgs, patch: i32, halfway: usize, to: usize): void {
  const points = args.points;
  const size = vectorBytes(args.channels);
  const from = args.input + offsetAt(args.patchLoops, patch);
  for (let y = 0; y < points; y++) {
    toPoints(points, from + args.inputRowStride * y, args.inputPixelStride, halfway + size * points * y, size, size);
  }
  for (let x = 0; x < points; x++) {
    toPoints(points, halfway + size * x, size * points, to + args.inputPlane * x, args.inputPlane * points, size);
  }
}

function finishPatch(args: WinogradArgs, patch: i32, from: usize, halfway: usize, filter: i32, filters: i32): void {
  const points = args.points;
  const outputs = args.outputs;
  const size = vectorBytes(filters);
  for (let x = 0; x < points; x++) {
    const column = from + args.outputPlane * x;
    fromPoints(points, outputs, column, args.outputPlane * points, halfway + size * x, size * points, size);
  }

  const across = ceilDiv(args.width, outputs);
  const down = ceilDiv(args.height, outputs);
  const left = (patch % across) * outputs;
  const top = ((patch / across) % down) * outputs;
  const corner = ((patch / (across * down)) * args.height + top) * args.width + left;
  const sums = halfway + size * points * outputs;
  for (let y = 0; y < min(outputs, args.height - top); y++) {
    fromPoints(points, outputs, halfway + size * points * y, size, sums, size, size);
    for (let x = 0; x < min(outputs, args.width - left); x++) {
      const place = args.output + bytes((corner + y * args.width + x) * args.filters + filter);
      finishRow(args, sums + size * x, place, filter, filters, sums);
    }
  }
}

/** How many floats of each plane one tile of `transformPlanes` takes. @shared */
export const PLANE_BLOCK: i32 = 128;

@unmanaged
export class TransformPlanesArgs {
  /** [inputs][inputs][count], where `count` is a multiple of 4. */
  from: usize;
  inputs: i32;
  /** [outputs][outputs][count] */
  to: usize;
  outputs: i32;
  count: i32;
  /** [outputs][inputs] floats. */
  matrix: usize;
}

/** to = matrix @ from @ matrix.T, for each of `count` squares: how filters become points. Scratch: the first product. @kernel */
export function transformPlanes(args: TransformPlanesArgs, tile: i32, scratch: usize): void {
  const first = tile * PLANE_BLOCK;
  const count = min(PLANE_BLOCK, args.count - first);
  const plane = bytes(args.count);
  const block = bytes(PLANE_BLOCK);
  for (let y = 0; y < args.inputs; y++) {
    const from = args.from + plane * args.inputs * y + bytes(first);
    transformLine(args, from, plane, scratch + block * args.outputs * y, block, count);
  }
  for (let x = 0; x < args.outputs; x++) {
    const to = args.to + plane * x + bytes(first);
    transformLine(args, scratch + block * x, block * args.outputs, to, plane * args.outputs, count);
  }
}

function transformLine(
  args: TransformPlanesArgs,
  from: usize,
  fromStep: usize,
  to: usize,
  toStep: usize,
  count: i32,
): void {
  for (let output = 0; output < args.outputs; output++, to += toStep) {
    clearRow(to, count);
    for (let input = 0; input < args.inputs; input++) {
      const weight = load<f32>(args.matrix + bytes(output * args.inputs + input));
      if (weight !== 0) addWeightedRow(weight, from + fromStep * input, to, count);
    }
  }
}
