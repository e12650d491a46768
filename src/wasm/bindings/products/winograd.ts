import { range } from "../../../core/shape.js";
import type { Value } from "../../../core/value.js";
import * as kernels from "../../generated/kernels.js";
import { PANEL_COLUMNS, PLANE_BLOCK, PRODUCT_SCRATCH } from "../../generated/kernels.js";
import type { Pointer } from "../../step-code.js";
import type { Settings, Steps } from "../../steps.js";
import { type ConvNode, type ConvShape, convShape, modulo } from "./conv-node.js";
import { epilogueOf } from "./epilogue.js";
import { withChannelsLast } from "./image.js";
import { evenBlock, FLOAT, inOddCacheLines, roundUp } from "./loops.js";
import { stripRows } from "./tiling.js";
import { filterMatrix, filterPlanes, matrixTable, outerFirst, pairsTable } from "./winograd-filters.js";
import type { Winograd, WinogradSide } from "./winograd-rule.js";

/** The floats of a tile's points, before and after the products, which stay in L2. */
const TILE_FLOATS = 96 * 1024;

/** A run can pause only between tiles, so one has about 3 ms of work, unless that leaves it too few filters. */
const TILE_WORK = 1.5e8;
const FEWEST_FILTERS = 256;

/** Where the filters are transformed on each run: the filters of a block, and its depth in all planes, which stay in L2. */
const BLOCK_FILTERS = 64;
const BLOCK_ROWS = 36 * 64;

/** Where they are kept as points: the floats of a block at one point, which stay in L2 from one strip to the next. */
const BLOCK_FLOATS = 128 * 1024;

/** The patches that a tile has if it can: enough to pay for fetching the filters' points, or for making them. */
const PATCHES_TO_FETCH = 24;
const PATCHES_TO_TRANSFORM = 54;

/** Each phase of a transposed convolution is a convolution with some of the taps, turned round. */
export function prepareWinograd(steps: Steps, node: ConvNode, variant: Winograd, transposed: boolean): void {
  const [x, weight] = node.inputs;
  const [y] = node.outputs;
  const { sides, planes, depth, matrices, keepsTaps } = variant;
  const image = withChannelsLast(steps, x);
  const shape = convShape(image, weight, y, node.attrs, transposed);
  const { channels, filters } = shape;
  const patches = patchesOf(steps, image, shape, sides);
  const { tilePatches, tileFilters } = tileWinograd(steps.settings, variant, patches.count, filters);
  const mostFilters = Math.max(BLOCK_FILTERS, keepsTaps ? 0 : BLOCK_FLOATS / depth);
  const blockFilters = evenBlock(tileFilters, mostFilters, PANEL_COLUMNS);
  const blockDepth = keepsTaps ? BLOCK_ROWS / planes : depth;
  const inputPlane = planeBytes(tilePatches, depth);
  const filterPlane = keepsTaps ? planeBytes(blockDepth, blockFilters) : 0;
  const outputPlane = planeBytes(tilePatches, blockFilters);
  const halfway = (planes + 8) * planeBytes(1, Math.max(channels, blockFilters, PLANE_BLOCK));
  const panels = filterPlanes(steps, weight, shape, variant);
  const [outerMatrix, innerMatrix] = keepsTaps
    ? outerFirst(sides, sides).map((side) => matrixTable(steps, filterMatrix(side)))
    : [];
  kernels.winograd(
    steps,
    {
      tiles: matrices * Math.ceil(patches.count / tilePatches) * Math.ceil(filters / tileFilters),
      work: 2 * matrices * patches.count * planes * depth * filters,
      scratch: PRODUCT_SCRATCH + planes * (inputPlane + filterPlane + outputPlane) + halfway,
    },
    {
      ...epilogueOf(steps, node),
      patches: patches.table,
      panels: panels.first,
      panelsPlane: panels.stride,
      outerMatrix,
      innerMatrix,
      filters,
      outputItemStride: y.strides[0] * FLOAT,
      tilePatches,
      tileFilters,
      blockFilters,
      blockDepth,
      inputPlane,
      filterPlane,
      outputPlane,
      stripRows: stripRows(steps.settings),
    },
  );
}

export function planeBytes(patches: number, channels: number): number {
  return inOddCacheLines(patches * roundUp(channels, 4) * FLOAT);
}

/** The `Patches` of assembly/conv/winograd-patches.ts, for a channels-last `image` that is the input of `shape`. */
export function patchesOf(
  steps: Steps,
  image: Value,
  { transposed, items, channels, axes }: ConvShape,
  sides: readonly WinogradSide[],
): { table: Pointer; count: number } {
  const [tops, lefts] = sides.map(({ segments, taps, inputPhases }, dim) => {
    const { stride, dilation, padBefore } = axes[dim];
    return range(segments * inputPhases).map((part) => {
      const skipped = Math.floor(part / inputPhases) * taps;
      if (transposed) return Math.floor(padBefore / stride) - (skipped + taps - 1) * dilation;
      return (skipped * stride + (part % inputPhases)) * dilation - padBefore;
    });
  });
  const sideTables = sides.map(({ points, outputs, patches, outputPhases }, dim) => {
    const axis = axes[dim];
    return steps.table([
      points,
      outputs,
      pairsTable(steps, points),
      patches,
      dim === 0 ? sides[1].patches : 1,
      axis.dilation,
      transposed ? 1 : axis.stride,
      axis.inputSize,
      axis.inputStride,
      outputPhases,
      modulo(axis.padBefore, outputPhases),
      axis.outputSize,
      axis.outputStride,
    ]);
  });
  const itemPatches = sides[0].patches * sides[1].patches;
  const table = steps.table([
    steps.at(image),
    image.strides[0] * FLOAT,
    channels,
    itemPatches,
    items * itemPatches,
    steps.table(tops.flatMap((top) => lefts.flatMap((left) => outerFirst(sides, [top, left])))),
    tops.length * lefts.length,
    ...outerFirst(sides, sideTables),
  ]);
  return { table, count: items * itemPatches };
}

/** Each block of filters transforms its patches again, so the filters are cut only for threads, or if a tile would be long. */
function tileWinograd(
  { threads }: Settings,
  { planes, depth, matrices, keepsTaps }: Winograd,
  patches: number,
  filters: number,
): { tilePatches: number; tileFilters: number } {
  const fitting = TILE_FLOATS / (planes * (depth + filters));
  const most = Math.min(fitting, threads > 1 ? (patches * matrices) / (4 * threads) : patches);
  const tilePatches = evenBlock(patches, Math.max(most, keepsTaps ? PATCHES_TO_TRANSFORM : PATCHES_TO_FETCH), 2);
  const patchBlocks = matrices * Math.ceil(patches / tilePatches);
  let filterBlocks = Math.ceil(filters / Math.max(TILE_WORK / (2 * tilePatches * planes * depth), FEWEST_FILTERS));
  const idleShare = (tiles: number): number => 1 - tiles / roundUp(tiles, threads);
  while (idleShare(patchBlocks * filterBlocks) > 0.1 && filters / (filterBlocks + 1) >= 32) filterBlocks++;
  return { tilePatches, tileFilters: roundUp(filters / filterBlocks, PANEL_COLUMNS) };
}
