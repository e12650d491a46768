import { numel } from "../../../core/shape.js";
import type { Value } from "../../../core/value.js";
import * as kernels from "../../generated/kernels.js";
import { PLANAR_RUN } from "../../generated/kernels.js";
import type { Steps } from "../../steps.js";
import { type ConvAxis, type ConvNode, type ConvShape, modulo } from "./conv-node.js";
import { epilogueOf } from "./epilogue.js";
import { evenBlock, FLOAT, roundUp } from "./loops.js";
import { stripRows, tileWork } from "./tiling.js";

/** A tile's planes stay in L2 if they can, and its sums in L1. Memory is quick only in runs of some length. */
const TILE_FLOATS = 48 * 1024;
const MOST_TILE_PIXELS = 2048;
const FEWEST_TILE_PIXELS = 256;

/** How one axis is cut into tiles and phases. See `Extent` in assembly/conv/planar.ts. */
interface Extent {
  readonly start: number;
  readonly inputPhases: number;
  readonly outputPhases: number;
  /** The sums of each phase of the output, and how many more pixels than sums a tile reads. */
  readonly sums: number;
  readonly halo: number;
}

export interface PlanarTiles {
  readonly extents: readonly (Extent & { readonly tileSize: number; readonly tiles: number })[];
  /** Of one tile: how many planes it copies, their pitch in floats, and the sums of a filter, junk between rows included. */
  readonly planes: number;
  readonly planePitch: number;
  readonly run: number;
  readonly tiles: number;
}

function extentOf({ taps, stride, dilation, padBefore, outputSize }: ConvAxis, transposed: boolean): Extent {
  const reach = (taps - 1) * dilation;
  if (!transposed) {
    const inputPhases = Math.min(stride, reach + 1);
    return { start: -padBefore, inputPhases, outputPhases: 1, sums: outputSize, halo: Math.floor(reach / stride) };
  }
  const start = Math.ceil((padBefore - reach) / stride);
  const halo = Math.floor((padBefore + stride - 1) / stride) - start;
  return { start, inputPhases: 1, outputPhases: stride, sums: Math.ceil(outputSize / stride), halo };
}

/** No cut changes the order of a sum. */
export function tilePlanar({ transposed, items, groups, channels, axes }: ConvShape, fewestTiles = 1): PlanarTiles {
  const [height, width] = axes.map((axis) => extentOf(axis, transposed));
  const planes = channels * height.inputPhases * width.inputPhases;
  const share = (items * groups * height.sums * width.sums) / fewestTiles;
  const pixels = Math.max(Math.min(TILE_FLOATS / planes, MOST_TILE_PIXELS, share), FEWEST_TILE_PIXELS);
  // Neighbouring tiles both copy the pixels of a halo.
  const fewestRows = Math.max(2 * height.halo, 1);
  const columns = evenBlock(
    width.sums,
    Math.max(pixels / fewestRows, FEWEST_TILE_PIXELS / 2, 4 * width.halo),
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
    // An odd number of cache lines, so that the planes fall in different sets.
    planePitch: roundUp((extents[0].tileSize + height.halo) * pitch + PLANAR_RUN - 16, 32) + 16,
    run: extents[0].tileSize * pitch - width.halo,
    tiles: items * groups * extents[0].tiles * extents[1].tiles,
  };
}

/** For each phase of the output along an axis, the taps that reach it, and where each reads in a tile's planes. */
function readsOf(
  axis: ConvAxis,
  extent: Extent,
  transposed: boolean,
): { tap: number; phase: number; shift: number }[][] {
  const { stride, dilation, padBefore } = axis;
  const reads = Array.from({ length: extent.outputPhases }, (): { tap: number; phase: number; shift: number }[] => []);
  for (let tap = 0, at = 0; tap < axis.taps; tap++, at += dilation) {
    if (transposed) {
      const shift = Math.ceil((padBefore - at) / stride) - extent.start;
      reads[modulo(at - padBefore, stride)].push({ tap, phase: 0, shift });
    } else reads[0].push({ tap, phase: at % stride, shift: Math.floor(at / stride) });
  }
  return reads;
}

/** The `terms` of assembly/conv/planar.ts. */
function termsOf(
  weight: Value,
  { transposed, channels, axes }: ConvShape,
  { extents, planePitch }: PlanarTiles,
): number[] {
  const [height, width] = extents;
  const [downs, acrosses] = axes.map((axis, dim) => readsOf(axis, extents[dim], transposed));
  const channelStride = weight.strides[transposed ? 0 : 1];
  const [rowStride, tapStride] = weight.strides.slice(-2);
  const words: number[] = [];
  for (const down of downs) {
    for (const across of acrosses) {
      words.push(channels * down.length * across.length);
      for (let channel = 0; channel < channels; channel++) {
        for (const y of down) {
          for (const x of across) {
            const plane = (channel * height.inputPhases + y.phase) * width.inputPhases + x.phase;
            const pixel = plane * planePitch + y.shift * (width.tileSize + width.halo) + x.shift;
            words.push(pixel * FLOAT, (channel * channelStride + y.tap * rowStride + x.tap * tapStride) * FLOAT);
          }
        }
      }
    }
  }
  return words;
}

/** Reads any layout where it lies, and writes any. */
export function preparePlanar(steps: Steps, node: ConvNode, shape: ConvShape): void {
  const [x, weight] = node.inputs;
  const [y] = node.outputs;
  const { transposed, groups, channels, filters, axes } = shape;
  const work = 2 * shape.windows * weight.numel;
  const tiling = tilePlanar(shape, Math.max(work / tileWork(steps.settings, work), 1));
  const { extents, planes, planePitch, tiles } = tiling;
  const blockFilters = Math.min(stripRows(steps.settings), 6);
  const [height, width] = axes.map((axis, dim) => {
    const { start, inputPhases, tileSize, halo, tiles, outputPhases } = extents[dim];
    const input = [axis.inputSize, axis.inputStride, start, transposed ? 1 : axis.stride, inputPhases];
    return steps.table([...input, tileSize, tileSize + halo, tiles, outputPhases, axis.outputSize, axis.outputStride]);
  });
  const [outerStride, innerStride] = weight.strides;
  const depth = channels * numel(weight.shape.slice(2));
  const scratch = ((blockFilters + 1) * (planePitch + depth) + planes * planePitch + 16) * FLOAT;
  kernels.convolvePlanar(
    steps,
    { tiles, work, scratch },
    {
      ...epilogueOf(steps, node),
      input: steps.at(x),
      itemStride: x.strides[0] * FLOAT,
      channelStride: x.strides[1] * FLOAT,
      outputItemStride: y.strides[0] * FLOAT,
      filterStride: y.strides[1] * FLOAT,
      height,
      width,
      groups,
      channels,
      filters,
      weights: steps.at(weight),
      weightGroupStride: (transposed ? channels : filters) * outerStride * FLOAT,
      weightFilterStride: (transposed ? innerStride : outerStride) * FLOAT,
      terms: steps.table(termsOf(weight, shape, tiling)),
      planePitch,
      blockFilters,
    },
  );
}
