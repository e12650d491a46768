import { numel } from "../../../core/shape.js";
import type { Value } from "../../../core/value.js";
import type { ConvGeometry } from "../../../ops/conv-geometry.js";
import * as kernels from "../../generated/kernels.js";
import { PANEL_COLUMNS, PLANE_BLOCK, PRODUCT_SCRATCH, WINOGRAD_FAR, WINOGRAD_NEAR } from "../../generated/kernels.js";
import type { Pointer } from "../../step-code.js";
import type { Steps } from "../../steps.js";
import type { ConvNode } from "./conv-node.js";
import { epilogueOf } from "./epilogue.js";
import { type Matrices, pack, packedBytes, packedSize } from "./gemm.js";
import { paddedImage, pixelLoops } from "./image.js";
import { evenBlock, FLOAT, loopsOf, loopTable, roundUp } from "./loops.js";
import { stripRows } from "./tiling.js";

/** F(outputs x outputs, taps x taps), which works on patches of `points` = outputs + taps - 1 on a side. */
export interface Winograd {
  readonly outputs: number;
  readonly taps: number;
  readonly points: number;
}

const VARIANTS: readonly Winograd[] = [
  { outputs: 4, taps: 3, points: 6 },
  { outputs: 2, taps: 3, points: 4 },
  { outputs: 2, taps: 5, points: 6 },
];

// Costs, in multiply-adds of a matrix product: to take one channel of one point through a transform, and to make or
// fetch one weight. The second keeps Winograd, whose weights are up to four times larger, off the smallest images.
const TRANSFORM_COST = 8;
const WEIGHT_COST = 8;

/** Winograd must win by this much to be worth its rounding error and its memory. */
const LEAST_GAIN = 1.25;

/** The floats of a tile's points, before and after the products, which stay in L2. */
const TILE_FLOATS = 96 * 1024;

/** The variant that pays best for a convolution with this result, if any does. It depends on the shapes alone. */
export function chooseWinograd({ inputs: [x, weight], attrs, outputs: [output] }: ConvNode): Winograd | undefined {
  const isPlain = attrs.groups === 1 && [...attrs.stride, ...attrs.dilation].every((step) => step === 1);
  if (!isPlain || weight.rank !== 4 || weight.shape[2] !== weight.shape[3]) return undefined;
  const [items, filters, height, width] = output.shape;
  const channels = x.shape[1];
  const weights = packedSize(channels, filters);
  let best: Winograd | undefined;
  let least = (weight.shape[2] ** 2 * weights * (items * height * width + WEIGHT_COST)) / LEAST_GAIN;
  for (const variant of VARIANTS) {
    const patches = items * Math.ceil(height / variant.outputs) * Math.ceil(width / variant.outputs);
    const transforms = TRANSFORM_COST * (roundUp(channels, 4) + roundUp(filters, 4) + 16);
    const cost = variant.points ** 2 * (patches * (weights + transforms) + WEIGHT_COST * weights);
    if (variant.taps === weight.shape[2] && cost < least) [best, least] = [variant, cost];
  }
  return best;
}

/** With a stride of 1, a transposed convolution is a convolution with the filter turned round. */
export function prepareWinograd(steps: Steps, node: ConvNode, variant: Winograd, transposed: boolean): void {
  const [x, weight] = node.inputs;
  const { outputs, taps, points } = variant;
  const [items, filters, height, width] = node.outputs[0].shape;
  const channels = x.shape[1];
  const grid = [Math.ceil(height / outputs), Math.ceil(width / outputs)];
  const padBefore = node.attrs.padBefore.map((pad) => (transposed ? taps - 1 - pad : pad));
  const patching: ConvGeometry = { ...node.attrs, padBefore, stride: [outputs, outputs] };
  const image = paddedImage(steps, x, grid, [points, points], patching);

  const patches = items * numel(grid);
  const planes = points * points;
  const { tilePatches, tileFilters } = tileWinograd(steps, patches, planes, channels, filters);
  // An odd number of cache lines, so that the planes fall in different sets.
  const planeBytes = (floats: number): number => roundUp(tilePatches * roundUp(floats, 4) * FLOAT, 128) + 64;
  const [inputPlane, outputPlane] = [planeBytes(channels), planeBytes(tileFilters)];
  const halfway = planes * roundUp(Math.max(channels, tileFilters), 4) * FLOAT;
  kernels.winograd(
    steps,
    {
      tiles: Math.ceil(patches / tilePatches) * Math.ceil(filters / tileFilters),
      work: 2 * patches * planes * channels * filters,
      scratch: PRODUCT_SCRATCH + planes * (inputPlane + outputPlane) + halfway,
    },
    {
      ...epilogueOf(steps, node),
      input: steps.at(image),
      patchLoops: loopTable(steps, pixelLoops(image, grid, patching.stride)),
      inputRowStride: image.strides[2] * FLOAT,
      inputPixelStride: image.strides[3] * FLOAT,
      panels: filterPoints(steps, weight, variant, transposed),
      channels,
      filters,
      height,
      width,
      points,
      outputs,
      patches,
      tilePatches,
      tileFilters,
      inputPlane,
      outputPlane,
      stripRows: stripRows(steps.settings),
    },
  );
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
function filterPoints(steps: Steps, weight: Value, { taps, points }: Winograd, transposed: boolean): Pointer {
  const [first, second, tapLoops] = [loopsOf(weight, 0, 1), loopsOf(weight, 1, 2), loopsOf(weight, 2)];
  const matrices: Matrices = {
    batch: tapLoops,
    depth: transposed ? first : second,
    columns: transposed ? second : first,
  };
  const count = packedBytes(matrices) / (taps * taps * FLOAT);
  return steps.prepared({
    key: `winograd ${points} ${transposed}`,
    sources: [weight],
    bytes: points * points * count * FLOAT,
    fill(steps, to) {
      const from = steps.workspace(packedBytes(matrices));
      pack(steps, steps.at(weight), matrices, from);
      const rows = filterTransform(taps, points).flatMap((row) => (transposed ? row.toReversed() : row));
      const matrix = steps.table(new Int32Array(Float32Array.from(rows).buffer));
      kernels.transformPlanes(
        steps,
        {
          tiles: Math.ceil(count / PLANE_BLOCK),
          work: 8 * points * points * count,
          scratch: taps * points * PLANE_BLOCK * FLOAT,
        },
        { from, inputs: taps, to, outputs: points, count, matrix },
      );
    },
  });
}

/** Evaluates a filter, as a polynomial, at each point, over the denominator of Lagrange's interpolation there. */
function filterTransform(taps: number, points: number): number[][] {
  const finite = points === 4 ? [0, 1, -1] : [0, WINOGRAD_NEAR, -WINOGRAD_NEAR, WINOGRAD_FAR, -WINOGRAD_FAR];
  const rows = finite.map((point) => {
    const denominator = finite.reduce((product, other) => product * (point - other || 1), 1);
    return Array.from({ length: taps }, (_, power) => point ** power / denominator);
  });
  return [...rows, Array.from({ length: taps }, (_, power) => (power === taps - 1 ? 1 : 0))];
}
