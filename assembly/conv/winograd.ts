// Winograd convolution. A patch of the input is transformed to points; at each point the channels are mixed by a matrix
// product; and the points are transformed back to a smaller patch of the output.

import { Epilogue, finishRow } from "../gemm/epilogue";
import { bytes } from "../gemm/loops";
import { packedBytes } from "../gemm/pack";
import { beginProduct, fetchMeanwhile, multiply, PRODUCT_SCRATCH, setLeft, setRight } from "../gemm/product";
import { PANEL_COLUMNS, PANEL_STEP } from "../gemm/strip";
import { ceilDiv } from "../runtime/types";
import { Matrix, transformRectangles } from "./winograd-filters";
import { firstOutput, Patches, Side, transformPatch, vectorBytes } from "./winograd-patches";
import { pointsToOutputs } from "./winograd-transforms";

@unmanaged
export class WinogradArgs extends Epilogue {
  patches: usize;
  /**
   * For each point, or for each tap, `panelsPlane` bytes apart: a packed matrix of [parts][channels] by [filters] for
   * each group and phase.
   */
  panels: usize;
  panelsPlane: i32;
  /** For taps, the `Matrix` of each side that takes them to points, a block at a time. Otherwise 0. */
  outerMatrix: usize;
  innerMatrix: usize;
  /** In one group. */
  filters: i32;
  outputItemStride: u32;
  tilePatches: i32;
  /** A multiple of the panel's width, as `blockFilters` is. */
  tileFilters: i32;
  blockFilters: i32;
  blockDepth: i32;
  /** In the scratch, the bytes from one point's matrix to the next, for the two factors and for their product. */
  inputPlane: u32;
  filterPlane: u32;
  outputPlane: u32;
  stripRows: i32;
}

/**
 * A tile takes a few patches, of one group and phase, through all three stages while they are in cache.
 * Scratch: a product's, the planes of inputs, filters and outputs, and room for what is half transformed. @kernel
 */
export function winograd(args: WinogradArgs, tile: i32, scratch: usize): void {
  const patches = changetype<Patches>(args.patches);
  const depth = patches.parts * patches.channels;
  const patchBlocks = ceilDiv(patches.count, args.tilePatches);
  const filterBlocks = ceilDiv(args.filters, args.tileFilters);
  const first = (tile % patchBlocks) * args.tilePatches;
  const count = min(args.tilePatches, patches.count - first);
  const firstFilter = ((tile / patchBlocks) % filterBlocks) * args.tileFilters;
  const endFilter = min(firstFilter + args.tileFilters, args.filters);
  const matrix = tile / (patchBlocks * filterBlocks);
  const group = matrix / (patches.outer.phases * patches.inner.phases);
  const planes = patches.outer.points * patches.inner.points;
  const inputPoints = scratch + PRODUCT_SCRATCH;
  const filterPoints = inputPoints + args.inputPlane * planes;
  const outputPoints = filterPoints + args.filterPlane * planes;
  const halfway = outputPoints + args.outputPlane * planes;

  const inputStride = vectorBytes(depth);
  for (let i = 0; i < count; i++) {
    transformPatch(patches, first + i, group, 0, halfway, inputPoints + inputStride * i, args.inputPlane);
  }

  const product = beginProduct(scratch, args.stripRows);
  for (let filter = firstFilter; filter < endFilter; filter += args.blockFilters) {
    const filters = min(args.blockFilters, endFilter - filter);
    const outputStride = vectorBytes(filters);
    const panels = args.panels + packedBytes(depth, args.filters) * matrix + packedBytes(depth, filter);
    for (let done = 0; done < depth; done += args.blockDepth) {
      const some = min(args.blockDepth, depth - done);
      if (args.innerMatrix) transformFilters(args, panels + PANEL_STEP * done, some, filters, filterPoints, halfway);
      for (let plane = 0; plane < planes; plane++) {
        const right = args.innerMatrix ? filterPoints + args.filterPlane * plane : panels + args.panelsPlane * plane;
        setLeft(product, inputPoints + args.inputPlane * plane + bytes(done), inputStride, count);
        // Whole vectors of filters: the panels have them, and they leave no lane of the scratch undefined.
        setRight(product, right, some, (filters + 3) & ~3);
        if (!args.innerMatrix && plane < planes - 1) {
          fetchMeanwhile(product, right + args.panelsPlane, packedBytes(depth, filters), depth);
        }
        multiply(product, outputPoints + args.outputPlane * plane, outputStride, done > 0);
      }
    }
    const channel = group * args.filters + filter;
    for (let i = 0; i < count; i++) {
      finishPatch(args, first + i, matrix, outputPoints + outputStride * i, halfway, channel, filters);
    }
  }
}

function transformFilters(args: WinogradArgs, taps: usize, depth: i32, filters: i32, to: usize, halfway: usize): void {
  const outer = changetype<Matrix>(args.outerMatrix);
  const inner = changetype<Matrix>(args.innerMatrix);
  const patches = changetype<Patches>(args.patches);
  const panelStride = PANEL_STEP * patches.parts * patches.channels;
  for (; filters > 0; filters -= PANEL_COLUMNS, taps += panelStride, to += PANEL_STEP * depth) {
    transformRectangles(outer, inner, taps, args.panelsPlane, to, args.filterPlane, PANEL_COLUMNS * depth, halfway);
  }
}

/** Where along one side the first output of a patch goes. It may lie outside. @inline */
function firstPlace(side: Side, patch: i32, phase: i32): i32 {
  return firstOutput(side, patch) * side.phases + (phase % side.phases) - side.crop;
}

function finishPatch(
  args: WinogradArgs,
  patch: i32,
  matrix: i32,
  from: usize,
  halfway: usize,
  channel: i32,
  filters: i32,
): void {
  const patches = changetype<Patches>(args.patches);
  const outer = patches.outer;
  const inner = patches.inner;
  const size = vectorBytes(filters);
  const rowBytes = size * inner.points;
  let step: usize = args.outputPlane;
  if (outer.points > 1) {
    for (let i = 0; i < inner.points; i++) {
      const to = halfway + size * i;
      pointsToOutputs(
        outer.points,
        outer.outputs,
        outer.pairs,
        from + step * i,
        step * inner.points,
        to,
        rowBytes,
        size,
      );
    }
    from = halfway;
    step = size;
  }

  const image = args.output + args.outputItemStride * (patch / patches.itemPatches) + bytes(channel);
  const left = firstPlace(inner, patch, matrix);
  const sums = halfway + rowBytes * outer.outputs;
  let y = firstPlace(outer, patch, matrix / inner.phases);
  for (let row = 0; row < outer.outputs; row++, y += outer.dilation * outer.phases) {
    if (<u32>y >= <u32>outer.outputSize) continue;
    pointsToOutputs(inner.points, inner.outputs, inner.pairs, from + rowBytes * row, step, sums, size, size);
    for (let i = 0, x = left; i < inner.outputs; i++, x += inner.dilation * inner.phases) {
      const place = image + outer.outputStride * y + inner.outputStride * x;
      if (<u32>x < <u32>inner.outputSize) finishRow(args, sums + size * i, place, channel, filters, sums);
    }
  }
}
