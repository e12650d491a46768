// Normalization of contiguous rows: layer norm, RMS norm, and group norm of row-major input.

import { Flag } from "../runtime/types";
import { multiplyAdd, sumLanes } from "../simd/lanes";
import { blockEnd, floats, RowArgs, rescaleRow, rowSum, storeInRow, tileEnd, withinRow } from "./rows";

/** The kernels here keep one in their scratch. A row is normalized as `(x - center) * scale + shift`. */
@unmanaged
class Moments {
  /** The mean, rounded to float32. `shift` makes up for the rounding, which matters when the mean is large. */
  center: f32;
  scale: f32;
  shift: f32;
  variance: f32;
}

/** Takes the variance about the mean, in a second pass. Without `centered` the mean counts as zero. */
function measureRow(row: usize, size: i32, centered: bool, eps: f32, moments: Moments): void {
  const bytes = floats(size);
  const center = centered ? <f32>(rowSum(row, bytes) / size) : <f32>0;
  const centers = f32x4.splat(center);
  let total: f64 = 0;
  let totalOfSquares: f64 = 0;
  for (let at: usize = 0; at < bytes; ) {
    const end = blockEnd(at, bytes);
    let sum = f32x4.splat(0);
    let lowSquares = sum;
    let highSquares = sum;
    for (; at + 32 <= end; at += 32) {
      const low = f32x4.sub(v128.load(row + at), centers);
      const high = f32x4.sub(v128.load(row + at, 16), centers);
      sum = f32x4.add(sum, f32x4.add(low, high));
      lowSquares = multiplyAdd(low, low, lowSquares);
      highSquares = multiplyAdd(high, high, highSquares);
    }
    for (; at < end; at += 16) {
      const last = withinRow(f32x4.sub(v128.load(row + at), centers), at, bytes);
      sum = f32x4.add(sum, last);
      lowSquares = multiplyAdd(last, last, lowSquares);
    }
    total += sumLanes(sum);
    totalOfSquares += sumLanes(f32x4.add(lowSquares, highSquares));
  }
  const pastCenter = centered ? total / size : 0;
  const variance = max(totalOfSquares / size - pastCenter * pastCenter, 0);
  const scale = 1 / sqrt(variance + eps);
  moments.center = center;
  moments.scale = <f32>scale;
  moments.shift = <f32>(-pastCenter * scale);
  moments.variance = <f32>variance;
}

@unmanaged
export class NormArgs extends RowArgs {
  weight: usize;
  bias: usize;
  eps: f32;
  centered: Flag;
}

/** The weight and the bias are rows too, and either may be absent. @kernel */
export function normalizeRows(args: NormArgs, tile: i32, scratch: usize): void {
  const moments = changetype<Moments>(scratch);
  const bytes = floats(args.size);
  const weight = args.weight;
  const bias = args.bias;
  const first = tile * args.rowsPerTile;
  for (let row = first, end = tileEnd(first, args.rowsPerTile, args.rows); row < end; row++) {
    const input = args.input + bytes * row;
    const output = args.output + bytes * row;
    measureRow(input, args.size, args.centered !== 0, args.eps, moments);
    const center = f32x4.splat(moments.center);
    const scale = f32x4.splat(moments.scale);
    const shift = f32x4.splat(moments.shift);
    for (let at: usize = 0; at < bytes; at += 16) {
      let y = multiplyAdd(f32x4.sub(v128.load(input + at), center), scale, shift);
      if (weight) y = f32x4.mul(y, v128.load(weight + at));
      if (bias) y = f32x4.add(y, v128.load(bias + at));
      storeInRow(output, at, bytes, y);
    }
  }
}

/** A row is one group of one item: `groupChannels` runs, each with one weight and one bias. */
@unmanaged
export class GroupRowsArgs extends RowArgs {
  weight: usize;
  bias: usize;
  mean: usize;
  variance: usize;
  groups: i32;
  groupChannels: i32;
  eps: f32;
}

/** @kernel */
export function normalizeGroupRows(args: GroupRowsArgs, tile: i32, scratch: usize): void {
  const moments = changetype<Moments>(scratch);
  const runBytes = floats(args.size / args.groupChannels);
  const first = tile * args.rowsPerTile;
  for (let row = first, end = tileEnd(first, args.rowsPerTile, args.rows); row < end; row++) {
    let at = floats(args.size) * row;
    measureRow(args.input + at, args.size, true, args.eps, moments);
    store<f32>(args.mean + floats(row), moments.center);
    store<f32>(args.variance + floats(row), moments.variance);
    for (let run = 0; run < args.groupChannels; run++, at += runBytes) {
      const channel = floats((row % args.groups) * args.groupChannels + run);
      const weight = args.weight ? load<f32>(args.weight + channel) : <f32>1;
      const shift = moments.shift * weight + (args.bias ? load<f32>(args.bias + channel) : <f32>0);
      rescaleRow(args.input + at, args.output + at, runBytes, moments.center, moments.scale * weight, shift);
    }
  }
}

/** Each tile adds up its rows' gradients of the weight and the bias in two rows of `partials`, `pitch` bytes each. */
@unmanaged
export class NormBackwardArgs extends RowArgs {
  grad: usize;
  weight: usize;
  partials: usize;
  pitch: u32;
  eps: f32;
  centered: Flag;
}

/** @kernel */
export function normalizeRowsBackward(args: NormBackwardArgs, tile: i32, scratch: usize): void {
  const moments = changetype<Moments>(scratch);
  const bytes = floats(args.size);
  const weight = args.weight;
  const weightSums = args.partials + 2 * args.pitch * tile;
  const biasSums = weightSums + args.pitch;
  memory.fill(weightSums, 0, 2 * args.pitch);
  const first = tile * args.rowsPerTile;
  for (let row = first, end = tileEnd(first, args.rowsPerTile, args.rows); row < end; row++) {
    const input = args.input + bytes * row;
    const grad = args.grad + bytes * row;
    const output = args.output + bytes * row;
    measureRow(input, args.size, args.centered !== 0, args.eps, moments);
    const center = f32x4.splat(moments.center);
    const scale = f32x4.splat(moments.scale);
    const shift = f32x4.splat(moments.shift);

    let sum = f32x4.splat(0);
    let along = sum;
    for (let at: usize = 0; at < bytes; at += 16) {
      const normalized = multiplyAdd(f32x4.sub(v128.load(input + at), center), scale, shift);
      let g = v128.load(grad + at);
      v128.store(weightSums + at, multiplyAdd(g, normalized, v128.load(weightSums + at)));
      v128.store(biasSums + at, f32x4.add(g, v128.load(biasSums + at)));
      if (weight) g = f32x4.mul(g, v128.load(weight + at));
      sum = f32x4.add(sum, withinRow(g, at, bytes));
      along = f32x4.add(along, withinRow(f32x4.mul(g, normalized), at, bytes));
    }

    const meanGrad = f32x4.splat(args.centered ? sumLanes(sum) / <f32>args.size : 0);
    const minusMeanAlong = f32x4.splat(-sumLanes(along) / <f32>args.size);
    for (let at: usize = 0; at < bytes; at += 16) {
      const normalized = multiplyAdd(f32x4.sub(v128.load(input + at), center), scale, shift);
      const g = weight ? f32x4.mul(v128.load(grad + at), v128.load(weight + at)) : v128.load(grad + at);
      storeInRow(output, at, bytes, f32x4.mul(multiplyAdd(normalized, minusMeanAlong, f32x4.sub(g, meanGrad)), scale));
    }
  }
}
