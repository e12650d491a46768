// The patches of a channels-last image, and their way to Winograd's points.
//
// A patch serves outputs that lie one dilation apart. A filter that is too long for one transform, or that has a
// stride, is cut into parts. Each part reads a patch of its own, and the product takes the parts as further channels.

import { bytes } from "../gemm/loops";
import { clearRow, copyVectors } from "../gemm/rows";
import { Flag, wordAt } from "../runtime/types";
import { inputsToPoints, outputsToPoints } from "./winograd-transforms";

/** One side of the patches. The binding writes it as a table. Strides are in bytes, and steps in pixels. */
@unmanaged
export class Side {
  /** The outer side may have a single point, and then needs no transform. */
  points: i32;
  outputs: i32;
  pairs: usize;
  patches: i32;
  /** How much a patch's index grows from one patch along this side to the next. */
  indexStep: i32;
  dilation: i32;
  inputStep: i32;
  inputSize: i32;
  inputStride: u32;
  /** A transposed convolution has a filter for each phase of its stride, and `crop` outputs before the first. */
  phases: i32;
  crop: i32;
  outputSize: i32;
  outputStride: u32;
}

@unmanaged
export class Patches {
  image: usize;
  itemStride: u32;
  /** In one group. */
  channels: i32;
  itemPatches: i32;
  count: i32;
  /** Where each part's first patch starts, along the outer side and along the inner. */
  starts: usize;
  parts: i32;
  outer: Side;
  inner: Side;
}

/** @inline */
export function vectorBytes(count: i32): usize {
  return bytes((count + 3) & ~3);
}

/** The first of the outputs that a patch serves along one side. */
export function firstOutput(side: Side, patch: i32): i32 {
  const index = (patch / side.indexStep) % side.patches;
  const phase = index % side.dilation;
  return (index - phase) * side.outputs + phase;
}

/**
 * Writes a row of [parts][channels] to each plane, and up to 12 bytes after it. With `ofOutput` the image is the gradient
 * of the output, whose patches are smaller. `halfway` holds a row of channels for each point, and 8 more.
 */
export function transformPatch(
  patches: Patches,
  patch: i32,
  group: i32,
  ofOutput: Flag,
  halfway: usize,
  to: usize,
  plane: usize,
): void {
  const outer = patches.outer;
  const inner = patches.inner;
  const size = vectorBytes(patches.channels);
  const line = halfway + size * outer.points * inner.points;
  const image = patches.image + patches.itemStride * (patch / patches.itemPatches) + bytes(group * patches.channels);
  const top = firstOutput(outer, patch) * outer.inputStep;
  const left = firstOutput(inner, patch) * inner.inputStep;
  const height = ofOutput ? outer.outputs : outer.points;
  const width = ofOutput ? inner.outputs : inner.points;
  const step = inner.inputStep * inner.dilation;

  for (let part = 0; part < patches.parts; part++, to += bytes(patches.channels)) {
    const x = left + wordAt(patches.starts, 2 * part + 1);
    const fitsAcross = x >= 0 && x + (width - 1) * step < inner.inputSize;
    for (let row = 0; row < height; row++) {
      const y = top + wordAt(patches.starts, 2 * part) + row * outer.inputStep * outer.dilation;
      const isRowInside = <u32>y < <u32>outer.inputSize;
      let from = image + outer.inputStride * y + inner.inputStride * x;
      let fromStep: usize = inner.inputStride * step;
      if (!fitsAcross || !isRowInside) {
        for (let i = 0; i < width; i++, from += fromStep) {
          if (isRowInside && <u32>(x + i * step) < <u32>inner.inputSize) copyVectors(from, line + size * i, size);
          else clearRow(line + size * i, <i32>(size >> 2));
        }
        from = line;
        fromStep = size;
      }
      if (outer.points === 1) lineToPoints(inner, ofOutput, from, fromStep, to, plane, size);
      else lineToPoints(inner, ofOutput, from, fromStep, halfway + size * inner.points * row, size, size);
    }
    for (let i = 0; outer.points > 1 && i < inner.points; i++) {
      const column = halfway + size * i;
      lineToPoints(outer, ofOutput, column, size * inner.points, to + plane * i, plane * inner.points, size);
    }
  }
}

/** @inline */
function lineToPoints(
  side: Side,
  ofOutput: Flag,
  from: usize,
  fromStep: usize,
  to: usize,
  toStep: usize,
  size: usize,
): void {
  if (ofOutput) outputsToPoints(side.points, side.pairs, from, fromStep, to, toStep, size);
  else inputsToPoints(side.points, side.pairs, from, fromStep, to, toStep, size);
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
    transformPatch(patches, patch, 0, args.ofOutput, scratch, to, args.plane);
  }
}
