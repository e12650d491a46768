// Rounding weights to 8 or 4 bits, on the host.

import { numel, type Shape } from "../core/shape.js";
import type { BlockFormat } from "../ops/quantized/blockwise.js";

export interface FloatTensor {
  readonly shape: Shape;
  readonly data: Float32Array;
}

export interface Rounded<Codes> {
  readonly codes: Codes;
  readonly scales: Float32Array;
  /** The root mean square of the rounding error, over that of the weights. */
  readonly error: number;
}

/** Products of two scales must stay normal numbers, and a bias divided by one must stay finite. */
const LEAST_SCALE = 1e-12;

/** The scale that spreads `width` over `steps`. If there is only zero to stand for, any will do. */
function scaleFor(width: number, steps: number): number {
  return width > 0 ? Math.fround(Math.max(width / steps, LEAST_SCALE)) : 1;
}

export function relativeError(squaredError: number, squaredSize: number): number {
  return squaredError === 0 ? 0 : Math.sqrt(squaredError / squaredSize);
}

/** The scale and the uint8 zero point that cover a range and 0. */
export function coverRange(low: number, high: number): { scale: number; zero: number } {
  const scale = scaleFor(Math.max(high, 0) - Math.min(low, 0), 255);
  return { scale, zero: Math.min(Math.round(Math.max(-low, 0) / scale), 255) };
}

/**
 * Symmetric codes from -127 to 127, with a scale for each place along `axis`, or one in all if that is undefined.
 * No scale is less than `leastScale` of its place.
 */
export function roundToInt8(
  { shape, data }: FloatTensor,
  axis: number | undefined,
  leastScale: (channel: number) => number = () => 0,
): Rounded<Int8Array> {
  const channels = axis === undefined ? 1 : shape[axis];
  const run = numel(shape.slice((axis ?? -1) + 1));
  const forEachRun = (visit: (channel: number, start: number, end: number) => void): void => {
    for (let start = 0, i = 0; start < data.length; start += run, i++) visit(i % channels, start, start + run);
  };
  const peaks = new Float32Array(channels);
  forEachRun((channel, start, end) => {
    for (let i = start; i < end; i++) peaks[channel] = Math.max(peaks[channel], Math.abs(data[i]));
  });
  // A channel of zeros gets fine steps, since its bias is counted in them too.
  const scales = peaks.map((peak, channel) => Math.max(peak / 127, LEAST_SCALE, leastScale(channel)));
  const codes = new Int8Array(data.length);
  let [squaredError, squaredSize] = [0, 0];
  forEachRun((channel, start, end) => {
    for (let i = start; i < end; i++) {
      codes[i] = Math.round(data[i] / scales[channel]);
      squaredError += (codes[i] * scales[channel] - data[i]) ** 2;
      squaredSize += data[i] ** 2;
    }
  });
  return { codes, scales, error: relativeError(squaredError, squaredSize) };
}

/** With 16 codes it often pays to clip a block's extremes for the sake of finer steps. These shares are tried. */
const RANGE_SHARES = [1, 0.95, 0.9, 0.85];

interface BlockGrid {
  readonly scale: number;
  readonly zero: number;
  readonly steps: number;
}

function codeOf(weight: number, { scale, zero, steps }: BlockGrid): number {
  return Math.min(Math.max(Math.floor(weight / scale + 0.5) + zero, 0), steps);
}

function bestGrid(block: Float32Array, bits: number): BlockGrid & { squaredError: number } {
  let [low, high] = [0, 0];
  for (let i = 0; i < block.length; i++) {
    low = Math.min(low, block[i]);
    high = Math.max(high, block[i]);
  }
  const steps = 2 ** bits - 1;
  const zero = high > low ? Math.round((-steps * low) / (high - low)) : 0;
  let best = { scale: 1, zero, steps, squaredError: Infinity };
  for (const share of bits === 4 ? RANGE_SHARES : [1]) {
    const grid = { scale: scaleFor(share * (high - low), steps), zero, steps, squaredError: 0 };
    for (let i = 0; i < block.length; i++) {
      const miss = (codeOf(block[i], grid) - zero) * grid.scale - block[i];
      grid.squaredError += miss * miss;
    }
    if (grid.squaredError < best.squaredError) best = grid;
  }
  return best;
}

/** Rounds [columns, depth] as MatMulNBits stores it: codes and zero points packed into bytes, and a scale for each block. */
export function roundInBlocks(
  { shape, data }: FloatTensor,
  { bits, blockSize }: Pick<BlockFormat, "bits" | "blockSize">,
): Rounded<Uint8Array> & { zeros: Uint8Array } {
  const [columns, depth] = shape;
  const blocks = Math.ceil(depth / blockSize);
  const zeroBytes = Math.ceil((blocks * bits) / 8);
  const codes = new Uint8Array((columns * blocks * blockSize * bits) / 8);
  const scales = new Float32Array(columns * blocks);
  const zeros = new Uint8Array(columns * zeroBytes);
  let [squaredError, squaredSize] = [0, 0];
  for (let column = 0; column < columns; column++) {
    const weights = data.subarray(column * depth, (column + 1) * depth);
    for (let index = 0; index < blocks; index++) {
      const block = weights.subarray(index * blockSize, (index + 1) * blockSize);
      const grid = bestGrid(block, bits);
      const first = ((column * blocks + index) * blockSize * bits) / 8;
      for (let i = 0; i < block.length; i++) {
        codes[first + ((i * bits) >> 3)] |= codeOf(block[i], grid) << ((i * bits) & 7);
        squaredSize += block[i] * block[i];
      }
      scales[column * blocks + index] = grid.scale;
      zeros[column * zeroBytes + ((index * bits) >> 3)] |= grid.zero << ((index * bits) & 7);
      squaredError += grid.squaredError;
    }
  }
  return { codes, scales, zeros, error: relativeError(squaredError, squaredSize) };
}

export function transposed({ shape: [rows, columns], data }: FloatTensor): FloatTensor {
  const result = new Float32Array(data.length);
  // In strips, so that the rows being read stay in cache.
  for (let top = 0; top < rows; top += 16) {
    const bottom = Math.min(top + 16, rows);
    for (let column = 0; column < columns; column++) {
      for (let row = top; row < bottom; row++) result[column * rows + row] = data[row * columns + column];
    }
  }
  return { shape: [columns, rows], data: result };
}
