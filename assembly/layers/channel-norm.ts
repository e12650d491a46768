// Batch and group normalization of channels-last input, [items, places, channels], in three steps in both directions:
// sums over chunks of places, coefficients for each item and channel, and one affine pass.

import { ceilDiv } from "../runtime/types";
import { multiplyAdd } from "../simd/lanes";
import { floats, storeInRow, tileEnd } from "./rows";

/** `grad` is absent in the forward pass. The tables have one float for each channel in a row of `pitch` bytes. */
@unmanaged
export class ChannelArgs {
  input: usize;
  grad: usize;
  /** Two rows for each chunk of each item. */
  sums: usize;
  /** Four rows for each item: the result is `(input - center) * scale + shift + grad * gradScale`. */
  coefficients: usize;
  pitch: u32;
  items: i32;
  places: i32;
  channels: i32;
  chunkPlaces: i32;
}

/** Sums stay in registers over this many places: few enough rows at a time for the prefetcher to follow. */
const PLACES_AT_ONCE = 8;

/** The byte offset of a place. @inline */
function placeAt(args: ChannelArgs, item: i32, place: i32): usize {
  return floats((item * args.places + place) * args.channels);
}

/**
 * Over one chunk, the sums of `a` and `a * d`. Here `d` is the input less the chunk's first place, which keeps a large
 * mean out of the sums, and `a` is the gradient or else `d`.
 * @kernel
 */
export function sumChannels(args: ChannelArgs, tile: i32, _scratch: usize): void {
  const chunks = ceilDiv(args.places, args.chunkPlaces);
  const first = (tile % chunks) * args.chunkPlaces;
  const bytes = floats(args.channels);
  const start = placeAt(args, tile / chunks, first);
  const height = bytes * min(args.chunkPlaces, args.places - first);
  const input = args.input + start;
  const grad = args.grad ? args.grad + start : 0;
  const sums = args.sums + 2 * args.pitch * tile;
  const products = sums + args.pitch;
  memory.fill(sums, 0, 2 * args.pitch);
  for (let top: usize = 0, bottom: usize = 0; top < height; top = bottom) {
    bottom = top + min(height - top, bytes * PLACES_AT_ONCE);
    for (let at: usize = 0; at < bytes; at += 16) {
      const pivot = v128.load(input + at);
      let sum = f32x4.splat(0);
      let product = sum;
      for (let element = top + at; element < bottom; element += bytes) {
        const d = f32x4.sub(v128.load(input + element), pivot);
        const a = grad ? v128.load(grad + element) : d;
        sum = f32x4.add(sum, a);
        product = multiplyAdd(a, d, product);
      }
      v128.store(sums + at, f32x4.add(v128.load(sums + at), sum));
      v128.store(products + at, f32x4.add(v128.load(products + at), product));
    }
  }
}

/** A tile is one group. `mean` and `variance` are [items, groups]: written going forward, and read going backward. */
@unmanaged
export class GroupArgs extends ChannelArgs {
  weight: usize;
  mean: usize;
  variance: usize;
  groups: i32;
  eps: f32;
}

@unmanaged
export class GroupForwardArgs extends GroupArgs {
  bias: usize;
}

@unmanaged
export class GroupBackwardArgs extends GroupArgs {
  gradWeight: usize;
  gradBias: usize;
}

/** The sums of `a` and `a * (input - center)` over one channel of one item. Going forward, `a` is `input - center`. */
function channelTotals(args: ChannelArgs, item: i32, channel: i32, center: f64): v128 {
  const chunks = ceilDiv(args.places, args.chunkPlaces);
  let total: f64 = 0;
  let totalProduct: f64 = 0;
  for (let chunk = 0; chunk < chunks; chunk++) {
    const first = chunk * args.chunkPlaces;
    const sums = args.sums + 2 * args.pitch * (item * chunks + chunk) + floats(channel);
    const moved = <f64>load<f32>(args.input + placeAt(args, item, first) + floats(channel)) - center;
    let sum = <f64>load<f32>(sums);
    totalProduct += <f64>load<f32>(sums + args.pitch) + moved * sum;
    if (!args.grad) {
      sum += moved * min(args.chunkPlaces, args.places - first);
      totalProduct += moved * sum;
    }
    total += sum;
  }
  return f64x2(total, totalProduct);
}

/** @inline */
function weightOf(args: GroupArgs, channel: i32): f64 {
  return args.weight ? <f64>load<f32>(args.weight + floats(channel)) : 1;
}

/** @inline */
function setCoefficient(args: ChannelArgs, item: i32, row: i32, channel: i32, value: f64): void {
  store<f32>(args.coefficients + args.pitch * (4 * item + row) + floats(channel), <f32>value);
}

const CENTER = 0;
const SCALE = 1;
const SHIFT = 2;
const GRAD_SCALE = 3;

/** @kernel */
export function groupCoefficients(args: GroupForwardArgs, group: i32, _scratch: usize): void {
  const width = args.channels / args.groups;
  const first = group * width;
  const count = <f64>width * args.places;
  for (let item = 0; item < args.items; item++) {
    // About any one element, the squares are small enough for float64 to take the mean out afterwards.
    const pivot = <f64>load<f32>(args.input + placeAt(args, item, 0) + floats(first));
    let totals = f64x2.splat(0);
    for (let channel = first; channel < first + width; channel++) {
      totals = f64x2.add(totals, channelTotals(args, item, channel, pivot));
    }
    const pastPivot = f64x2.extract_lane(totals, 0) / count;
    const variance = max(f64x2.extract_lane(totals, 1) / count - pastPivot * pastPivot, 0);
    const mean = pivot + pastPivot;
    const center = <f32>mean;
    store<f32>(args.mean + floats(item * args.groups + group), center);
    store<f32>(args.variance + floats(item * args.groups + group), <f32>variance);
    const inverseDeviation = 1 / sqrt(variance + args.eps);
    for (let channel = first; channel < first + width; channel++) {
      const scale = weightOf(args, channel) * inverseDeviation;
      const bias = args.bias ? <f64>load<f32>(args.bias + floats(channel)) : 0;
      setCoefficient(args, item, CENTER, channel, center);
      setCoefficient(args, item, SCALE, channel, scale);
      setCoefficient(args, item, SHIFT, channel, bias - (mean - center) * scale);
    }
  }
}

/** @inline */
function accumulate(address: usize, isFirst: bool, term: f64): void {
  store<f32>(address, <f32>(isFirst ? term : term + load<f32>(address)));
}

/** @kernel */
export function groupCoefficientsBackward(args: GroupBackwardArgs, group: i32, _scratch: usize): void {
  const width = args.channels / args.groups;
  const first = group * width;
  const count = <f64>width * args.places;
  for (let item = 0; item < args.items; item++) {
    const center = <f64>load<f32>(args.mean + floats(item * args.groups + group));
    const inverseDeviation = 1 / sqrt(<f64>load<f32>(args.variance + floats(item * args.groups + group)) + args.eps);
    let meanGrad: f64 = 0;
    let meanAlong: f64 = 0;
    for (let channel = first; channel < first + width; channel++) {
      const totals = channelTotals(args, item, channel, center);
      const sum = f64x2.extract_lane(totals, 0);
      const along = f64x2.extract_lane(totals, 1) * inverseDeviation;
      accumulate(args.gradWeight + floats(channel), item === 0, along);
      accumulate(args.gradBias + floats(channel), item === 0, sum);
      meanGrad += (sum * weightOf(args, channel)) / count;
      meanAlong += (along * weightOf(args, channel)) / count;
    }
    for (let channel = first; channel < first + width; channel++) {
      setCoefficient(args, item, CENTER, channel, center);
      setCoefficient(args, item, SCALE, channel, -meanAlong * inverseDeviation * inverseDeviation);
      setCoefficient(args, item, SHIFT, channel, -meanGrad * inverseDeviation);
      setCoefficient(args, item, GRAD_SCALE, channel, weightOf(args, channel) * inverseDeviation);
    }
  }
}

@unmanaged
export class RescaleChannelsArgs extends ChannelArgs {
  output: usize;
}

/** Applies the coefficients to one chunk. @kernel */
export function rescaleChannels(args: RescaleChannelsArgs, tile: i32, _scratch: usize): void {
  const chunks = ceilDiv(args.places, args.chunkPlaces);
  const item = tile / chunks;
  const first = (tile % chunks) * args.chunkPlaces;
  const bytes = floats(args.channels);
  const coefficients = args.coefficients + 4 * args.pitch * item;
  const centers = coefficients + CENTER * args.pitch;
  const scales = coefficients + SCALE * args.pitch;
  const shifts = coefficients + SHIFT * args.pitch;
  const gradScales = coefficients + GRAD_SCALE * args.pitch;
  for (let place = first, end = tileEnd(first, args.chunkPlaces, args.places); place < end; place++) {
    const start = placeAt(args, item, place);
    const input = args.input + start;
    const grad = args.grad ? args.grad + start : 0;
    const output = args.output + start;
    for (let at: usize = 0; at < bytes; at += 16) {
      const deviation = f32x4.sub(v128.load(input + at), v128.load(centers + at));
      let y = multiplyAdd(deviation, v128.load(scales + at), v128.load(shifts + at));
      if (grad) y = multiplyAdd(v128.load(grad + at), v128.load(gradScales + at), y);
      storeInRow(output, at, bytes, y);
    }
  }
}
