import { numel, type Shape } from "../../../core/shape.js";
import type { Value } from "../../../core/value.js";
import * as kernels from "../../generated/kernels.js";
import { PANEL_COLUMNS, PLANE_BLOCK, PRODUCT_SCRATCH } from "../../generated/kernels.js";
import type { Pointer } from "../../step-code.js";
import type { Settings, Steps } from "../../steps.js";
import type { ConvNode } from "./conv-node.js";
import { epilogueOf } from "./epilogue.js";
import { paddedImage, pixelLoops } from "./image.js";
import { evenBlock, FLOAT, floatBits, loopTable, roundUp } from "./loops.js";
import { stripRows } from "./tiling.js";
import { filterMatrix, filterPoints, filterTaps, matrixTable } from "./winograd-filters.js";
import { keepsTaps, type Winograd } from "./winograd-rule.js";

/** The floats of a tile's points, before and after the products, which stay in L2. */
const TILE_FLOATS = 96 * 1024;

/** Where the filters are transformed on each run, the channels and the filters of a block, whose points stay in L2. */
const BLOCK_CHANNELS = 64;
const BLOCK_FILTERS = 64;

/** The patches that a tile has if it can: enough to pay for fetching the filters' points, or for making them. */
const PATCHES_TO_FETCH = 24;
const PATCHES_TO_TRANSFORM = 54;

/** With a stride of 1, a transposed convolution is a convolution with the filter turned round. */
export function prepareWinograd(steps: Steps, node: ConvNode, variant: Winograd, transposed: boolean): void {
  const [x, weight] = node.inputs;
  const [, filters, height, width] = node.outputs[0].shape;
  const channels = x.shape[1];
  const padBefore = node.attrs.padBefore.map((pad) => (transposed ? variant.taps - 1 - pad : pad));
  const patches = patchesOf(steps, x, variant, [height, width], variant.points, padBefore);
  const planes = variant.points ** 2;
  const fromTaps = keepsTaps(variant, channels, filters);
  const fitting = TILE_FLOATS / (planes * (channels + filters));
  const fewest = fromTaps ? PATCHES_TO_TRANSFORM : PATCHES_TO_FETCH;
  const { tilePatches, tileFilters } = tileWinograd(steps.settings, patches.count, fitting, fewest, filters);
  const blockFilters = fromTaps ? evenBlock(tileFilters, BLOCK_FILTERS, PANEL_COLUMNS) : tileFilters;
  const inputPlane = planeBytes(tilePatches, channels);
  const filterPlane = fromTaps ? planeBytes(BLOCK_CHANNELS, blockFilters) : 0;
  const outputPlane = planeBytes(tilePatches, blockFilters);
  const halfwayPlane = planeBytes(1, Math.max(channels, blockFilters, PLANE_BLOCK));
  const panels = (fromTaps ? filterTaps : filterPoints)(steps, weight, variant, transposed);
  kernels.winograd(
    steps,
    {
      tiles: Math.ceil(patches.count / tilePatches) * Math.ceil(filters / tileFilters),
      work: 2 * patches.count * planes * channels * filters,
      scratch: PRODUCT_SCRATCH + planes * (inputPlane + filterPlane + outputPlane + halfwayPlane),
    },
    {
      ...epilogueOf(steps, node),
      patches: patches.table,
      panels: panels.first,
      panelsPlane: panels.stride,
      filterMatrix: fromTaps ? matrixTable(steps, filterMatrix(variant)) : undefined,
      filters,
      height,
      width,
      tilePatches,
      tileFilters,
      blockFilters,
      blockChannels: fromTaps ? BLOCK_CHANNELS : channels,
      inputPlane,
      filterPlane,
      outputPlane,
      stripRows: stripRows(steps.settings),
    },
  );
}

/** An odd number of cache lines, so that the planes fall in different sets. */
export function planeBytes(patches: number, channels: number): number {
  return roundUp(patches * roundUp(channels, 4) * FLOAT, 128) + 64;
}

/** The `Patches` of assembly/conv/winograd.ts: squares of `side` pixels of `x`, one for each square of the output. */
export function patchesOf(
  steps: Steps,
  x: Value,
  { outputs, points, pairs }: Winograd,
  outputSizes: Shape,
  side: number,
  padBefore: readonly number[],
): { table: Pointer; count: number } {
  const grid = outputSizes.map((size) => Math.ceil(size / outputs));
  const stride = [outputs, outputs];
  const image = paddedImage(steps, x, grid, [side, side], { stride, dilation: [1, 1], padBefore });
  const count = x.shape[0] * numel(grid);
  const table = steps.table([
    steps.at(image),
    loopTable(steps, pixelLoops(image, grid, stride)),
    image.strides[2] * FLOAT,
    image.strides[3] * FLOAT,
    x.shape[1],
    count,
    points,
    steps.table(floatBits(pairs.flatMap((point) => [point, point * point, -point * point]))),
  ]);
  return { table, count };
}

/** Each block of filters transforms its patches again, so the filters are cut only to give every thread its share. */
function tileWinograd(
  settings: Settings,
  patches: number,
  fitting: number,
  fewest: number,
  filters: number,
): { tilePatches: number; tileFilters: number } {
  const { threads } = settings;
  const most = Math.min(fitting, patches / (threads > 1 ? 4 * threads : 1));
  const tilePatches = evenBlock(patches, Math.max(most, fewest), 2);
  const patchBlocks = Math.ceil(patches / tilePatches);
  let filterBlocks = 1;
  const idleShare = (tiles: number): number => 1 - tiles / roundUp(tiles, threads);
  while (idleShare(patchBlocks * filterBlocks) > 0.1 && filters / (filterBlocks + 1) >= 32) filterBlocks++;
  return { tilePatches, tileFilters: roundUp(filters / filterBlocks, PANEL_COLUMNS) };
}
