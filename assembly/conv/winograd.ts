// Winograd convolution. A square patch of the input is transformed to points; at each point the channels are mixed by
// a matrix product; and the points are transformed back to a smaller square of the output.

import { Epilogue, finishRow } from "../gemm/epilogue";
import { bytes, offsetAt } from "../gemm/loops";
import { packedBytes } from "../gemm/pack";
import { beginProduct, multiply, PRODUCT_SCRATCH, setLeft, setRight } from "../gemm/product";
import { PANEL_COLUMNS, PANEL_STEP } from "../gemm/strip";
import { ceilDiv, Flag } from "../runtime/types";
import { Matrix, transformSquares } from "./winograd-filters";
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
  /** Packed matrices of [channels][filters], `panelsPlane` bytes apart: one for each point, or for each tap. */
  panels: usize;
  panelsPlane: i32;
  /** For taps, the `Matrix` that takes them to points, a block of channels and filters at a time. Otherwise 0. */
  filterMatrix: usize;
  filters: i32;
  height: i32;
  width: i32;
  tilePatches: i32;
  /** A multiple of the panel's width, as `blockFilters` is. */
  tileFilters: i32;
  blockFilters: i32;
  blockChannels: i32;
  /** In the scratch, the bytes from one point's matrix to the next, for the two factors and for their product. */
  inputPlane: u32;
  filterPlane: u32;
  outputPlane: u32;
  stripRows: i32;
}

/**
 * A tile takes a few patches through all three stages while they are in cache.
 * Scratch: a product's, the planes of inputs, filters and outputs, and room for what is half transformed. @kernel
 */
export function winograd(args: WinogradArgs, tile: i32, scratch: usize): void {
  const patches = changetype<Patches>(args.patches);
  const channels = patches.channels;
  const patchBlocks = ceilDiv(patches.count, args.tilePatches);
  const first = (tile % patchBlocks) * args.tilePatches;
  const count = min(args.tilePatches, patches.count - first);
  const firstFilter = (tile / patchBlocks) * args.tileFilters;
  const endFilter = min(firstFilter + args.tileFilters, args.filters);
  const planes = patches.points * patches.points;
  const inputPoints = scratch + PRODUCT_SCRATCH;
  const filterPoints = inputPoints + args.inputPlane * planes;
  const outputPoints = filterPoints + args.filterPlane * planes;
  const halfway = outputPoints + args.outputPlane * planes;

  const inputStride = vectorBytes(channels);
  for (let i = 0; i < count; i++) {
    transformInputs(patches, first + i, halfway, inputPoints + inputStride * i, args.inputPlane);
  }

  const product = beginProduct(scratch, args.stripRows);
  for (let filter = firstFilter; filter < endFilter; filter += args.blockFilters) {
    const filters = min(args.blockFilters, endFilter - filter);
    const outputStride = vectorBytes(filters);
    const panels = args.panels + packedBytes(channels, filter);
    for (let channel = 0; channel < channels; channel += args.blockChannels) {
      const depth = min(args.blockChannels, channels - channel);
      if (args.filterMatrix)
        transformFilters(args, panels + PANEL_STEP * channel, depth, filters, filterPoints, halfway);
      for (let plane = 0; plane < planes; plane++) {
        const right = args.filterMatrix ? filterPoints + args.filterPlane * plane : panels + args.panelsPlane * plane;
        setLeft(product, inputPoints + args.inputPlane * plane + bytes(channel), inputStride, count);
        // Whole vectors of filters: the panels have them, and they leave no lane of the scratch undefined.
        setRight(product, right, depth, (filters + 3) & ~3);
        multiply(product, outputPoints + args.outputPlane * plane, outputStride, channel > 0);
      }
    }
    for (let i = 0; i < count; i++)
      finishPatch(args, first + i, outputPoints + outputStride * i, halfway, filter, filters);
  }
}

function transformFilters(args: WinogradArgs, taps: usize, depth: i32, filters: i32, to: usize, halfway: usize): void {
  const matrix = changetype<Matrix>(args.filterMatrix);
  const panelStride = PANEL_STEP * changetype<Patches>(args.patches).channels;
  for (; filters > 0; filters -= PANEL_COLUMNS, taps += panelStride, to += PANEL_STEP * depth) {
    transformSquares(matrix, taps, args.panelsPlane, to, args.filterPlane, PANEL_COLUMNS * depth, halfway);
  }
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
