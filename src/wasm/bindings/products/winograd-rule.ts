// Which of Winograd's algorithms suits a convolution, and what it costs. The answer depends on the shapes alone.

import { numel } from "../../../core/shape.js";
import { type ConvAxis, type ConvShape, modulo } from "./conv-node.js";
import { packedSize } from "./gemm.js";
import { roundUp } from "./loops.js";

/** F(outputs, taps) along one axis, on `points` = outputs + taps - 1. With one point, nothing is transformed. */
export interface WinogradSide {
  readonly points: number;
  readonly taps: number;
  readonly outputs: number;
  /** The taps that lie a stride apart are cut into this many runs of `taps`, and the last is filled with zeros. */
  readonly segments: number;
  /** The stride's phases: of the input, which are further parts of the filter, or if transposed of the output. */
  readonly inputPhases: number;
  readonly outputPhases: number;
  readonly patches: number;
}

export interface Winograd {
  readonly sides: readonly WinogradSide[];
  readonly planes: number;
  /** The rows of each matrix, and how many matrices each point has. */
  readonly depth: number;
  readonly matrices: number;
  /** Whether the filter is kept as taps, which are about as quick to transform again as its larger points are to fetch. */
  readonly keepsTaps: boolean;
  readonly cost: number;
}

type Choices = readonly (readonly [points: number, taps: number])[];

// A filter has few candidates, since a model keeps the points of each one that some size of its input chooses. Along
// two sides the errors multiply, and so does the filter's growth.
// biome-ignore format: a table
const ALONG_ONE_SIDE: readonly Choices[] = [[[8, 2], [8, 3], [8, 4], [8, 5]]];
// biome-ignore format: a table
const ALONG_TWO_SIDES: readonly Choices[] = [[[4, 2], [6, 3], [8, 4], [8, 5]], [[4, 3]]];

// Costs, in multiply-adds of a matrix product: to take one channel of one point through a transform, to
// fetch one weight from memory, and to make one from the taps. The last two keep Winograd off the smallest images.
const TRANSFORM_COST = 8;
export const WEIGHT_COST = 8;
const FROM_TAPS_COST = 5;

/** To start a sum and to store it. */
export const FINISH_COST = 4;

/** The calls of a transform cost about as much as this many more channels. */
const CALL_CHANNELS = 16;

/** Winograd must win by this much to be worth its rounding error and its memory. */
export const LEAST_GAIN = 1.25;

/** From this many channels times filters on, the points of a 3x3 filter would take over 14 MB. */
const LARGE_FILTER = 100_000;

/** Points of more floats than this must be at most `MOST_GROWTH` times the filter. */
const MANY_POINTS = 5e6;
const MOST_GROWTH = 3;

/** The floats of one patch's points, past which a tile would leave the cache. */
const MOST_PATCH_FLOATS = 128 * 1024;

function sideOf(axis: ConvAxis, choices: Choices, transposed: boolean): WinogradSide {
  const { stride, dilation } = axis;
  const length = Math.ceil(axis.taps / stride);
  const products = ([points, taps]: Choices[number]): number =>
    (Math.ceil(length / taps) * points) / (points - taps + 1);
  const [points, taps] = length > 1 ? choices.reduce((a, b) => (products(b) < products(a) ? b : a)) : [1, 1];
  const outputs = points - taps + 1;
  const size = transposed ? Math.ceil((axis.outputSize + modulo(axis.padBefore, stride)) / stride) : axis.outputSize;
  const span = outputs * dilation;
  return {
    points,
    taps,
    outputs,
    segments: Math.ceil(length / taps),
    inputPhases: transposed ? 1 : Math.min(stride, axis.taps),
    outputPhases: transposed ? stride : 1,
    patches: Math.floor(size / span) * dilation + Math.min(size % span, dilation),
  };
}

/** The variants that could compute a convolution, the one with the largest patches first. */
export function winogradVariants({ transposed, items, groups, channels, filters, axes }: ConvShape): Winograd[] {
  const longSides = axes.filter(({ taps, stride }) => taps > stride).length;
  const hasGaps = transposed && axes.some(({ stride, dilation }) => stride > 1 && dilation > 1);
  if (axes.length > 2 || longSides === 0 || hasGaps || channels === 0) return [];
  return (longSides === 1 ? ALONG_ONE_SIDE : ALONG_TWO_SIDES).flatMap((choices) => {
    const sides = axes.map((axis) => sideOf(axis, choices, transposed));
    const product = (factor: (side: WinogradSide) => number): number => numel(sides.map(factor));
    const planes = product((side) => side.points);
    const parts = product((side) => side.segments * side.inputPhases);
    const matrices = groups * product((side) => side.outputPhases);
    const depth = parts * channels;
    const weights = packedSize(depth, filters);
    const isWhole = sides.every((side, dim) => side.taps === axes[dim].taps && axes[dim].stride === 1);
    const hasThreeTaps = sides.every(({ points, taps }) => points === 1 || (points > 4 && taps === 3));
    const keepsTaps = isWhole && hasThreeTaps && channels * filters >= LARGE_FILTER;
    const filterSize = groups * channels * filters * numel(axes.map(({ taps }) => taps));
    const grows = !keepsTaps && planes * matrices * weights > Math.max(MANY_POINTS, MOST_GROWTH * filterSize);
    if (grows || planes * depth > MOST_PATCH_FLOATS) return [];

    const transformed = parts * (roundUp(channels, 4) + CALL_CHANNELS) + roundUp(filters, 4) + CALL_CHANNELS;
    const patchCost = weights + (longSides === 1 ? 0.75 : 1) * TRANSFORM_COST * transformed + FINISH_COST * filters;
    const weightCost = (keepsTaps ? FROM_TAPS_COST : WEIGHT_COST) * weights;
    const cost = planes * matrices * (items * product((side) => side.patches) * patchCost + weightCost);
    return { sides, planes, depth, matrices, keepsTaps, cost };
  });
}
