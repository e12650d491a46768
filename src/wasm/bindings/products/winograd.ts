import { numel, type Shape } from "../../../core/shape.js";
import type { Value } from "../../../core/value.js";
import * as kernels from "../../generated/kernels.js";
import { PANEL_COLUMNS, PLANE_BLOCK, PRODUCT_SCRATCH } from "../../generated/kernels.js";
import type { Pointer } from "../../step-code.js";
import type { Steps } from "../../steps.js";
import type { ConvNode } from "./conv-node.js";
import { epilogueOf } from "./epilogue.js";
import { type Matrices, pack, packedBytes } from "./gemm.js";
import { paddedImage, pixelLoops } from "./image.js";
import { evenBlock, FLOAT, loopsOf, loopTable, roundUp } from "./loops.js";
import { stripRows } from "./tiling.js";
import type { Winograd } from "./winograd-rule.js";

/** The floats of a tile's points, before and after the products, which stay in L2. */
const TILE_FLOATS = 96 * 1024;

/** With a stride of 1, a transposed convolution is a convolution with the filter turned round. */
export function prepareWinograd(steps: Steps, node: ConvNode, variant: Winograd, transposed: boolean): void {
  const [x, weight] = node.inputs;
  const [, filters, height, width] = node.outputs[0].shape;
  const channels = x.shape[1];
  const padBefore = node.attrs.padBefore.map((pad) => (transposed ? variant.taps - 1 - pad : pad));
  const patches = patchesOf(steps, x, variant, [height, width], variant.points, padBefore);
  const planes = variant.points ** 2;
  const { tilePatches, tileFilters } = tileWinograd(steps, patches.count, planes, channels, filters);
  const [inputPlane, outputPlane] = [planeBytes(tilePatches, channels), planeBytes(tilePatches, tileFilters)];
  kernels.winograd(
    steps,
    {
      tiles: Math.ceil(patches.count / tilePatches) * Math.ceil(filters / tileFilters),
      work: 2 * patches.count * planes * channels * filters,
      scratch: PRODUCT_SCRATCH + planes * (inputPlane + outputPlane + planeBytes(1, Math.max(channels, tileFilters))),
    },
    {
      ...epilogueOf(steps, node),
      patches: patches.table,
      panels: filterPoints(steps, weight, variant, transposed),
      filters,
      height,
      width,
      tilePatches,
      tileFilters,
      inputPlane,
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
    floatTable(
      steps,
      pairs.flatMap((point) => [point, point * point, -point * point]),
    ),
  ]);
  return { table, count };
}

/** Each block of filters transforms its patches again, so the filters are cut only to give every thread its share. */
function tileWinograd(
  { settings }: Steps,
  patches: number,
  planes: number,
  channels: number,
  filters: number,
): { tilePatches: number; tileFilters: number } {
  const { threads } = settings;
  const fitting = Math.min(TILE_FLOATS / (planes * (channels + filters)), patches / (threads > 1 ? 4 * threads : 1));
  const tilePatches = evenBlock(patches, Math.max(fitting, 25), stripRows(settings));
  const patchBlocks = Math.ceil(patches / tilePatches);
  let filterBlocks = 1;
  const idleShare = (tiles: number): number => 1 - tiles / roundUp(tiles, threads);
  while (idleShare(patchBlocks * filterBlocks) > 0.1 && filters / (filterBlocks + 1) >= 32) filterBlocks++;
  return { tilePatches, tileFilters: roundUp(filters / filterBlocks, PANEL_COLUMNS) };
}

/** For each point, the packed matrix of [channels][filters]. */
function filterPoints(steps: Steps, weight: Value, variant: Winograd, transposed: boolean): Pointer {
  const [first, second] = [loopsOf(weight, 0, 1), loopsOf(weight, 1, 2)];
  const [depth, columns] = transposed ? [first, second] : [second, first];
  const matrices: Matrices = { batch: loopsOf(weight, 2), depth, columns };
  const count = packedBytes(matrices) / (variant.taps ** 2 * FLOAT);
  return steps.prepared({
    key: `winograd ${variant.points} ${transposed}`,
    sources: [weight],
    bytes: variant.points ** 2 * count * FLOAT,
    fill(steps, target) {
      const taps = steps.workspace(packedBytes(matrices));
      pack(steps, steps.at(weight), matrices, taps);
      const matrix = filterMatrix(variant).map((row) => (transposed ? row.toReversed() : row));
      transformPlanes(steps, matrix, taps, target, count);
    },
  });
}

/** Each row evaluates a filter, as a polynomial, at one point, over the denominator of Lagrange's interpolation there. */
export function filterMatrix({ taps, pairs }: Winograd): number[][] {
  const finite = [0, ...pairs.flatMap((point) => [point, -point])];
  const rows = finite.map((point) => {
    const denominator = finite.reduce((product, other) => product * (point - other || 1), 1);
    return Array.from({ length: taps }, (_, power) => point ** power / denominator);
  });
  return [...rows, Array.from({ length: taps }, (_, power) => (power === taps - 1 ? 1 : 0))];
}

/** Applies `matrix` along both sides of a square of planes, each of `count` floats. */
export function transformPlanes(
  steps: Steps,
  matrix: readonly number[][],
  from: Pointer,
  to: Pointer,
  count: number,
): void {
  const [outputs, inputs] = [matrix.length, matrix[0].length];
  const scratch = inputs * outputs * PLANE_BLOCK * FLOAT;
  const launch = {
    tiles: Math.ceil(count / PLANE_BLOCK),
    work: 4 * inputs * outputs * (inputs + outputs) * count,
    scratch,
  };
  kernels.transformPlanes(steps, launch, {
    from,
    inputs,
    to,
    outputs,
    count,
    matrix: floatTable(steps, matrix.flat()),
  });
}

function floatTable(steps: Steps, floats: readonly number[]): Pointer {
  return steps.table(new Int32Array(Float32Array.from(floats).buffer));
}
