// How the planar method cuts a convolution into phases and tiles. No cut into tiles changes the order of a sum.

import { PLANAR_PATCH, PLANAR_RUN } from "../../generated/kernels.js";
import type { ConvAxis, ConvShape } from "./conv-node.js";
import { evenBlock, FLOAT, inOddCacheLines, roundUp } from "./loops.js";

// A tile's planes and its sums stay in L2 if they can. Memory is quick only in runs of some length.
const TILE_FLOATS = 128 * 1024;
const MOST_SUMS = 16 * 1024;
const FEWEST_SUMS = 256;

/** The matrix that takes a row of the filter to its points grows with the square of its length. */
const MOST_WINOGRAD_TAPS = 64;

/** See `Extent` in assembly/conv/planar.ts. */
export interface Extent {
  readonly start: number;
  readonly inputStep: number;
  readonly inputPhases: number;
  readonly outputPhases: number;
  /** The sums of each phase of the output, and how many more pixels than sums a tile reads. */
  readonly sums: number;
  readonly halo: number;
}

export interface PlanarTiles {
  readonly extents: readonly (Extent & { readonly tileSize: number; readonly tiles: number })[];
  /** Of one tile: the planes that it copies, those that it sums for each filter, and their pitch in floats. */
  readonly planes: number;
  readonly sumPlanes: number;
  readonly planePitch: number;
  readonly linePitch: number;
  readonly tiles: number;
}

export function extentOf({ taps, stride, dilation, padBefore, outputSize }: ConvAxis, transposed: boolean): Extent {
  const reach = (taps - 1) * dilation;
  if (!transposed) {
    const inputPhases = Math.min(stride, reach + 1);
    const halo = Math.floor(reach / stride);
    return { start: -padBefore, inputStep: stride, inputPhases, outputPhases: 1, sums: outputSize, halo };
  }
  const start = Math.ceil((padBefore - reach) / stride);
  const halo = Math.floor((padBefore + stride - 1) / stride) - start;
  return { start, inputStep: 1, inputPhases: 1, outputPhases: stride, sums: Math.ceil(outputSize / stride), halo };
}

/** The points that Winograd would have along the width, or 1 where it cannot serve. */
export function planarPoints({ axes, transposed }: ConvShape): number {
  const { taps, stride, dilation } = axes[1];
  if (taps <= stride || taps > MOST_WINOGRAD_TAPS || (stride > 1 && dilation > 1)) return 1;
  return extentOf(axes[1], transposed).halo < 3 * dilation ? 6 : 8;
}

/**
 * The extent whose pixels are Winograd's patches, of which each phase of the dilation has its own. A long filter is cut
 * into segments that lie one patch apart, so that they all read the same points.
 */
function inPatches(extent: Extent, dilation: number, points: number): Extent {
  const span = PLANAR_PATCH * dilation;
  return {
    start: extent.start,
    inputStep: extent.inputStep * span,
    inputPhases: extent.inputPhases * dilation * points,
    outputPhases: extent.outputPhases * span,
    sums: Math.ceil(extent.sums / span),
    halo: Math.ceil(extent.halo / span) - 1,
  };
}

export function tilePlanar(shape: ConvShape, points: number, fewestTiles = 1): PlanarTiles {
  const { transposed, items, groups, channels, axes } = shape;
  const [height, plain] = axes.map((axis) => extentOf(axis, transposed));
  const width = points > 1 ? inPatches(plain, axes[1].dilation, points) : plain;
  // With an odd number of planes for each channel, one phase of all the channels is spread over the cache's sets.
  const planes = channels * height.inputPhases * (width.inputPhases | 1);
  const sumPlanes = points > 1 ? (width.outputPhases / PLANAR_PATCH) * points : width.outputPhases;
  const share = (items * groups * height.sums * width.sums) / fewestTiles;
  const fewest = FEWEST_SUMS / (points > 1 ? axes[1].dilation : 1);
  const pixels = Math.max(Math.min(TILE_FLOATS / planes, MOST_SUMS / sumPlanes, share), fewest);
  // Neighbouring tiles both copy the pixels of a halo.
  const fewestRows = Math.max(Math.min(2 * height.halo, height.sums), 1);
  const columns = evenBlock(
    width.sums,
    Math.max(pixels / fewestRows, FEWEST_SUMS / width.inputStep, 4 * width.halo),
    PLANAR_RUN,
  );
  const pitch = Math.min(columns, width.sums) + width.halo;
  const rows = evenBlock(height.sums, Math.max(pixels / pitch, fewestRows));
  const extents = [height, width].map((extent, dim) => {
    const tileSize = Math.min([rows, columns][dim], extent.sums);
    return { ...extent, tileSize, tiles: Math.ceil(extent.sums / tileSize) };
  });
  return {
    extents,
    planes,
    sumPlanes,
    // The line that is added is part of the room for a run past the end.
    planePitch: inOddCacheLines(((extents[0].tileSize + height.halo) * pitch + PLANAR_RUN - 16) * FLOAT) / FLOAT,
    linePitch: roundUp((pitch + 5) * Math.max(width.inputStep, width.outputPhases), 16),
    tiles: items * groups * extents[0].tiles * extents[1].tiles,
  };
}
