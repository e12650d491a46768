import { contiguousStrides } from "../../../core/layout.js";
import { numel, range } from "../../../core/shape.js";
import type { Value } from "../../../core/value.js";
import * as kernels from "../../generated/kernels.js";
import { PANEL_COLUMNS, PLANAR_PATCH } from "../../generated/kernels.js";
import type { Pointer } from "../../step-code.js";
import type { Steps } from "../../steps.js";
import { type ConvAxis, type ConvNode, type ConvShape, modulo } from "./conv-node.js";
import { epilogueOf, NO_EPILOGUE } from "./epilogue.js";
import { gemm, packedSize } from "./gemm.js";
import { FLOAT, floatBits, loop, ONCE } from "./loops.js";
import { extentOf, type PlanarTiles, tilePlanar } from "./planar-tiles.js";
import { stripRows, tileWork } from "./tiling.js";
import { filterMatrix, pairsTable, pointsOfOnes } from "./winograd-filters.js";

/** A tap, and where in a tile's planes it reads. */
interface Read {
  readonly tap: number;
  readonly phase: number;
  readonly shift: number;
}

/** The weights as the kernel reads them, and for each plane of sums their reads along the width. */
interface Filters {
  readonly weights: Pointer;
  readonly strides: readonly number[];
  readonly reads: readonly Read[][];
}

/** For each phase of the output along an axis, the taps that reach it. */
function readsOf(axis: ConvAxis, transposed: boolean): Read[][] {
  const { stride, dilation, padBefore } = axis;
  const { start, outputPhases } = extentOf(axis, transposed);
  const reads = range(outputPhases).map((): Read[] => []);
  for (let tap = 0, at = 0; tap < axis.taps; tap++, at += dilation) {
    if (transposed) {
      const shift = Math.ceil((padBefore - at) / stride) - start;
      reads[modulo(at - padBefore, stride)].push({ tap, phase: 0, shift });
    } else reads[0].push({ tap, phase: at % stride, shift: Math.floor(at / stride) });
  }
  return reads;
}

/**
 * Winograd's filters. Each segment of a row has a new tap for each point, a blend of the old ones. Only the last segment
 * has five taps, and with fewer a segment is zero at infinity, which saves that term.
 */
function filtersAtPoints(steps: Steps, weight: Value, shape: ConvShape, points: number, lastSegment: number): Filters {
  const { transposed, axes } = shape;
  const { taps, stride, dilation, padBefore } = axes[1];
  const phases = transposed ? 1 : stride;
  const blends: number[][] = [];
  const reads = filterMatrix({ taps: points - PLANAR_PATCH + 1, points }).flatMap((factors, point) =>
    readsOf(axes[1], transposed).map((plain) => {
      const found = new Map<number, Read>();
      for (const { tap, phase, shift } of plain) {
        const segment = Math.min(Math.floor(shift / dilation / PLANAR_PATCH), lastSegment);
        const factor = factors[shift / dilation - segment * PLANAR_PATCH];
        if (factor === 0) continue;
        const key = segment * phases + phase;
        const read = found.get(key) ?? {
          tap: blends.push([]) - 1,
          phase: (point * phases + phase) * dilation,
          shift: segment,
        };
        found.set(key, read);
        blends[read.tap][tap] = factor;
      }
      return [...found.values()];
    }),
  );
  const rows = weight.numel / taps;
  const weights = steps.prepared({
    key: `planar ${[stride, dilation, padBefore, transposed]}`,
    sources: [weight],
    bytes: rows * blends.length * FLOAT,
    fill(steps, output) {
      const panels = range(packedSize(taps, blends.length)).map((at) => {
        const step = Math.floor(at / PANEL_COLUMNS);
        return blends[Math.floor(step / taps) * PANEL_COLUMNS + (at % PANEL_COLUMNS)]?.[step % taps] ?? 0;
      });
      gemm(
        steps,
        {
          a: steps.at(steps.arranged(weight, contiguousStrides(weight.shape))),
          aLoops: { batch: ONCE, rows: loop(rows, taps), depth: loop(taps, 1) },
          panels: steps.table(floatBits(panels)),
          panelBatch: ONCE,
          columns: blends.length,
          grouped: false,
        },
        { ...NO_EPILOGUE, output },
      );
    },
  });
  return { weights, strides: contiguousStrides(weight.shape.with(-1, blends.length)), reads };
}

/** The `terms` of assembly/conv/planar.ts. */
function termsOf(
  { strides, reads }: Filters,
  { transposed, channels, axes }: ConvShape,
  { extents, planePitch }: PlanarTiles,
  points: number,
): Int32Array {
  const [height, width] = extents;
  const channelStride = strides[transposed ? 0 : 1];
  const [rowStride, tapStride] = strides.slice(-2);
  const shares = floatBits(pointsOfOnes(points));
  const downs = readsOf(axes[0], transposed);
  const words = new Int32Array(2 * (downs.length * reads.length + channels * axes[0].taps * reads.flat().length));
  let at = 0;
  for (const down of downs) {
    for (const [index, across] of reads.entries()) {
      words[at++] = channels * down.length * across.length;
      words[at++] = shares[Math.floor((index * points) / reads.length)];
      for (let channel = 0; channel < channels; channel++) {
        for (const y of down) {
          for (const x of across) {
            const plane = (channel * height.inputPhases + y.phase) * (width.inputPhases | 1) + x.phase;
            const pixel = plane * planePitch + y.shift * (width.tileSize + width.halo) + x.shift;
            words[at++] = pixel * FLOAT;
            words[at++] = (channel * channelStride + y.tap * rowStride + x.tap * tapStride) * FLOAT;
          }
        }
      }
    }
  }
  return words;
}

/** Reads any layout where it lies, and writes any. */
export function preparePlanar(steps: Steps, node: ConvNode, shape: ConvShape, points: number): void {
  const [x, weight] = node.inputs;
  const [y] = node.outputs;
  const { transposed, groups, channels, filters, axes } = shape;
  const work = 2 * shape.windows * weight.numel;
  const tiling = tilePlanar(shape, points, Math.max(work / tileWork(steps.settings, work), 1));
  const { extents, planes, sumPlanes, planePitch, linePitch, tiles } = tiling;
  const blockFilters = Math.min(stripRows(steps.settings), 6, filters);
  const [height, width] = axes.map((axis, dim) => {
    const { start, inputStep, inputPhases, tileSize, halo, tiles, outputPhases } = extents[dim];
    const input = [axis.inputSize, axis.inputStride, start, inputStep, inputPhases];
    return steps.table([...input, tileSize, tileSize + halo, tiles, outputPhases, axis.outputSize, axis.outputStride]);
  });
  const bank: Filters =
    points > 1
      ? filtersAtPoints(steps, weight, shape, points, extents[1].halo)
      : { weights: steps.at(weight), strides: weight.strides, reads: readsOf(axes[1], transposed) };
  const [outerStride, innerStride] = bank.strides;
  const stream = (blockFilters + 1) * channels * numel(weight.shape.slice(2));
  const scratch = (2 * linePitch + (blockFilters * sumPlanes + planes + 3) * planePitch + 16 + stream) * FLOAT;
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
      weights: bank.weights,
      weightGroupStride: (transposed ? channels : filters) * outerStride * FLOAT,
      weightFilterStride: (transposed ? innerStride : outerStride) * FLOAT,
      terms: steps.table(termsOf(bank, shape, tiling, points)),
      planePitch,
      linePitch,
      sumPlanes,
      twins: sumPlanes / bank.reads.length,
      points,
      pairs: pairsTable(steps, points),
      blockFilters,
    },
  );
}
