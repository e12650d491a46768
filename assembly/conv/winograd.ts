// Winograd convolution. A square patch of the input is transformed to points; at each point the channels are mixed by
// a matrix product; and the points are transformed back to a smaller square of the output.

import { Epilogue, finishRow } from "../gemm/epilogue";
import { bytes, offsetAt } from "../gemm/loops";
import { packedBytes } from "../gemm/pack";
import { beginProduct, multiply, PRODUCT_SCRATCH, setLeft, setRight } from "../gemm/product";
import { ceilDiv, Flag } from "../runtime/types";
import { inputsToPoints, outputsOf, outputsToPoints, pointsToOutputs } from "./winograd-transforms";

/** The patches of an image that is channels-last and padded to whole patches. The binding writes it as a table. */
@unmanaged
class Patches {
  image: usize;
  loops: usize;
  rowStride: u32;
  pixelStride: u32;
  channels: i32;
  count: i32;
  /** The side of a patch, and the table of its pairs of points. */
  points: i32;
  pairs: usize;
}

@unmanaged
export class WinogradArgs extends Epilogue {
  patches: usize;
  /** For each point, a packed matrix of [channels][filters]. */
  panels: usize;
  filters: i32;
  height: i32;
  width: i32;
  tilePatches: i32;
  /** A multiple of the panel's width. */
  tileFilters: i32;
  /** In the scratch, the bytes from one point's matrix to the next: before the products, and after them. */
  inputPlane: u32;
  outputPlane: u32;
  stripRows: i32;
}

/**
 * A tile takes a few patches through all three stages while they are in L2.
 * Scratch: a product's, the planes before and after, and one patch half transformed. @kernel
 */
export function winograd(args: WinogradArgs, tile: i32, scratch: usize): void {
  const patches = changetype<Patches>(args.patches);
  const channels = patches.channels;
  const patchBlocks = ceilDiv(patches.count, args.tilePatches);
  const first = (tile % patchBlocks) * args.tilePatches;
  const filter = (tile / patchBlocks) * args.tileFilters;
  const count = min(args.tilePatches, patches.count - first);
  const filters = min(args.tileFilters, args.filters - filter);
  const planes = patches.points * patches.points;
  const before = scratch + PRODUCT_SCRATCH;
  const after = before + args.inputPlane * planes;
  const halfway = after + args.outputPlane * planes;

  const beforeStride = vectorBytes(channels);
  for (let i = 0; i < count; i++)
    transformInputs(patches, first + i, halfway, before + beforeStride * i, args.inputPlane);

  const afterStride = vectorBytes(filters);
  const product = beginProduct(scratch, args.stripRows);
  const panels = args.panels + packedBytes(channels, filter);
  for (let plane = 0; plane < planes; plane++) {
    setLeft(product, before + args.inputPlane * plane, beforeStride, count);
    // Whole vectors of filters: the panels have them, and they leave no lane of the scratch undefined.
    setRight(product, panels + packedBytes(channels, args.filters) * plane, channels, (filters + 3) & ~3);
    multiply(product, after + args.outputPlane * plane, afterStride, false);
  }

  for (let i = 0; i < count; i++) finishPatch(args, first + i, after + afterStride * i, halfway, filter, filters);
}

/** @inline */
function vectorBytes(count: i32): usize {
  return bytes((count + 3) & ~3);
}

function transformInputs(patches: Patches, patch: i32, halfway: usize, to: usize, plane: usize): void {
  const points = patches.points;
  const size = vectorBytes(patches.channels);
  const from = patches.image + offsetAt(patches.loops, patch);
  for (let y = 0; y < points; y++) {
    const row = from + patches.rowStride * y;
    inputsToPoints(points, patches.pairs, row, patches.pixelStride, halfway + size * points * y, size, size);
  }
  for (let x = 0; x < points; x++) {
    inputsToPoints(points, patches.pairs, halfway + size * x, size * points, to + plane * x, plane * points, size);
  }
}

function transformOutputs(patches: Patches, patch: i32, halfway: usize, to: usize, plane: usize): void {
  const points = patches.points;
  const size = vectorBytes(patches.channels);
  const from = patches.image + offsetAt(patches.loops, patch);
  for (let y = 0; y < outputsOf(points); y++) {
    const row = from + patches.rowStride * y;
    outputsToPoints(points, patches.pairs, row, patches.pixelStride, halfway + size * points * y, size, size);
  }
  for (let x = 0; x < points; x++) {
    outputsToPoints(points, patches.pairs, halfway + size * x, size * points, to + plane * x, plane * points, size);
  }
}

function finishPatch(args: WinogradArgs, patch: i32, from: usize, halfway: usize, filter: i32, filters: i32): void {
  const points = changetype<Patches>(args.patches).points;
  const pairs = changetype<Patches>(args.patches).pairs;
  const outputs = outputsOf(points);
  const size = vectorBytes(filters);
  for (let x = 0; x < points; x++) {
    const column = from + args.outputPlane * x;
    pointsToOutputs(points, pairs, column, args.outputPlane * points, halfway + size * x, size * points, size);
  }

  const across = ceilDiv(args.width, outputs);
  const down = ceilDiv(args.height, outputs);
  const left = (patch % across) * outputs;
  const top = ((patch / across) % down) * outputs;
  const corner = ((patch / (across * down)) * args.height + top) * args.width + left;
  const sums = halfway + size * points * outputs;
  for (let y = 0; y < min(outputs, args.height - top); y++) {
    pointsToOutputs(points, pairs, halfway + size * points * y, size, sums, size, size);
    for (let x = 0; x < min(outputs, args.width - left); x++) {
      const place = args.output + bytes((corner + y * args.width + x) * args.filters + filter);
      finishRow(args, sums + size * x, place, filter, filters, sums);
    }
  }
}

@unmanaged
export class WinogradPointsArgs {
  patches: usize;
  /** Whether the image is the gradient of the output rather than the input. */
  ofOutput: Flag;
  /** [points][patches][channels, in whole vectors], with `plane` bytes for each point. */
  to: usize;
  plane: u32;
  tilePatches: i32;
}

/** The first stage alone, for the gradient of a filter. Scratch: one patch half transformed. @kernel */
export function winogradPoints(args: WinogradPointsArgs, tile: i32, scratch: usize): void {
  const patches = changetype<Patches>(args.patches);
  const end = min((tile + 1) * args.tilePatches, patches.count);
  for (let patch = tile * args.tilePatches; patch < end; patch++) {
    const to = args.to + vectorBytes(patches.channels) * patch;
    if (args.ofOutput) transformOutputs(patches, patch, scratch, to, args.plane);
    else transformInputs(patches, patch, scratch, to, args.plane);
  }
}
